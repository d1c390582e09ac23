"""Which topics are this robot's, where several robots or several instances share a ROS domain."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from fusion_perception.config.rig import Rig
from fusion_perception.frames import OPTICAL_KINDS
from fusion_perception.ingest.discovery import CAMERA_INFO, TF, choose_sensors
from fusion_perception.ros.settings import NAMESPACE

ROOT = PurePosixPath("/")
GLOBAL_TF = ("/tf", "/tf_static")


def foreign_topics(namespace: str, types: Mapping[str, str], instances: Collection[str], rig: Rig) -> dict[str, str]:
    """Why an instance in this namespace leaves a topic alone, by topic. `instances` are the namespaces of all.

    It keeps to the innermost namespace round it that holds a sensor. If none does, it takes all but other robots'.
    An instance in the default namespace takes everything.
    """
    own = _enclosing(namespace)
    if not own:
        return {}
    optional = _not_in_rig(types, rig)
    if home := _home(own, types, rig):
        outside = (topic for topic in optional if not _lies_in(topic, home) and topic not in GLOBAL_TF)
        return dict.fromkeys(outside, f"it lies outside {home}")

    # A namespace is a robot's if it has an instance or a TF of its own.
    robots = {_robot(each) for each in instances}
    robots |= {_folder(topic) for topic in types if types[topic] == TF}
    with_our_sensors = {parent for sensor in rig.sensors.values() for parent in PurePosixPath(sensor.topic).parents}
    others = robots - {ROOT, *own, *with_our_sensors}
    return {topic: f"it belongs to {other}" for topic in optional for other in others if _lies_in(topic, other)}


def replayed_topics(namespace: str, types: Mapping[str, str], rig: Rig) -> dict[str, str]:
    """A recording may hold several robots. One that has no sensor in this namespace is played whole."""
    if _home(_enclosing(namespace), types, rig) is None:
        return dict(types)
    foreign = foreign_topics(namespace, types, (), rig)
    return {topic: kind for topic, kind in types.items() if topic not in foreign}


def tf_topics(namespace: str, types: Mapping[str, str], rig: Rig) -> set[str]:
    """The global ones, and those of a namespace that holds this instance or one of its sensors.

    The instance's own `tf` and `tf_static` each take the place of the global one.
    """
    own = _enclosing(namespace)
    namespaced = {topic for topic in types if types[topic] == TF and topic not in GLOBAL_TF}
    if len({_folder(topic) for topic in types if types[topic] == TF}) > 1:  # a lone one is ours wherever it lies
        sensors = choose_sensors(rig, types).values()
        ours = {*own, *(parent for sensor in sensors for parent in PurePosixPath(sensor.topic).parents)}
        namespaced = {topic for topic in namespaced if _folder(topic) in ours}
    replaced = {topic for topic in GLOBAL_TF for each in own if f"{each}{topic}" in namespaced}
    return namespaced | (set(GLOBAL_TF) - replaced)


def _robot(namespace: str) -> PurePosixPath:
    """Both /robot_a and /robot_a/fusion_perception are on the robot /robot_a."""
    path = PurePosixPath(namespace)
    return path.parent if path.name == NAMESPACE else path


def _enclosing(namespace: str) -> list[PurePosixPath]:
    """Innermost first, and without the root."""
    robot = _robot(namespace)
    return [robot, *robot.parents][:-1]


def _home(enclosing: list[PurePosixPath], types: Mapping[str, str], rig: Rig) -> PurePosixPath | None:
    for namespace in enclosing:
        inside = {topic: kind for topic, kind in types.items() if _lies_in(topic, namespace)}
        if any(_lies_in(sensor.topic, namespace) for sensor in choose_sensors(rig, inside).values()):
            return namespace
    return None


def _not_in_rig(types: Mapping[str, str], rig: Rig) -> list[str]:
    """What a rig file names is always taken, and so is the CameraInfo beside a camera's images."""
    named = {rig.motion_topic}
    for sensor in rig.sensors.values():
        named |= {sensor.topic, sensor.info_topic}
    cameras = [sensor.topic for sensor in rig.sensors.values() if sensor.kind in OPTICAL_KINDS]
    for topic in types:
        if types[topic] == CAMERA_INFO and any(_lies_in(camera, _folder(topic)) for camera in cameras):
            named.add(topic)
    return [topic for topic in types if topic not in named]


def _folder(topic: str) -> PurePosixPath:
    return PurePosixPath(topic).parent


def _lies_in(topic: str, namespace: PurePosixPath) -> bool:
    return namespace in PurePosixPath(topic).parents
