"""A node's settings as ROS parameters, with descriptors."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.node import Node

from fusion_perception.files import Model, validated
from fusion_perception.ros.settings import DETECTOR_DESCRIPTIONS

_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


def declare_settings(node: Node, model: type[Model], changeable: Collection[str] = ()) -> Model:
    """The node must have declared its overrides by itself, which is how an unknown one is found."""
    declared = node.get_parameters_by_prefix("")
    given = {name: declared[name].value for name in declared if not name.startswith(_ROS_PARAMETERS)}
    settings = validated(model, given, f"Parameters of {node.get_name()}")
    for name in given:
        node.undeclare_parameter(name)
    schemas = model.model_json_schema()["properties"]
    for name, value in settings.model_dump().items():
        descriptor = _descriptor(name, schemas[name], read_only=name not in changeable)
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return settings


def _descriptor(name: str, schema: dict[str, Any], read_only: bool) -> ParameterDescriptor:
    description = schema.get("description") or DETECTOR_DESCRIPTIONS.get(name, "")
    descriptor = ParameterDescriptor(description=description, read_only=read_only)
    constraints = [f"One of {', '.join(schema['enum'])}."] if "enum" in schema else []
    if read_only:
        constraints.append("To change it, start the nodes again.")
    descriptor.additional_constraints = " ".join(constraints)
    if schema.get("type") == "number" and {"minimum", "maximum"} <= schema.keys():
        limits = FloatingPointRange(from_value=float(schema["minimum"]), to_value=float(schema["maximum"]))
        descriptor.floating_point_range = [limits]
    return descriptor
