"""Autoware's two ONNX files and their YAML, checked tensor by tensor and joined into one graph."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import onnx
from onnx import version_converter
from pydantic import BaseModel, Field, PositiveInt

from fusion_perception.detectors.centerpoint.card import CenterPointCard
from fusion_perception.detectors.centerpoint.source import ENCODER, encoders_in
from fusion_perception.detectors.imported.card import Converted, PillarGrid
from fusion_perception.detectors.imported.graph import MIN_OPSET, PillarGraph
from fusion_perception.detectors.imported.source_files import check_shape, class_of
from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_text, read_values, validated
from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import Shape
from fusion_perception.runtime.onnx_backend import OnnxNetwork

HEAD = "pts_backbone_neck_head"
MAX_POINTS = 32
PROBE_PILLARS = 7
CODE_CHANNELS = {"reg": 2, "height": 1, "dim": 3, "rot": 2}
HEAD_OUTPUTS = ("heatmap", *CODE_CHANNELS, "vel")


class ModelParams(BaseModel):
    class_names: Annotated[list[str], Field(min_length=1)]
    max_voxel_size: int
    point_cloud_range: list[float]
    voxel_size: list[float]
    downsample_factor: PositiveInt
    encoder_in_feature_size: Literal[9, 10, 11]
    has_variance: bool = False


def convert(folder: Path, variant: str | None, config: Path | None) -> Converted:
    encoder_file, head_file, found_config = _files(folder, variant)
    config = config or found_config
    params = _read_params(config)
    encoder = _load(encoder_file)
    head = _load(head_file)
    geometry = {
        "range_m": params.point_cloud_range,
        "pillar_m": params.voxel_size,
        "max_pillars": params.max_voxel_size,
        "max_points": MAX_POINTS,
        "features": params.encoder_in_feature_size,
    }
    fixed_pillars = next(iter(_input_of(encoder, encoder_file)[1]), 0)
    if fixed_pillars:
        geometry |= {"max_pillars": fixed_pillars, "pillar_step": fixed_pillars}
    grid = validated(PillarGrid, geometry, config)

    pillars = fixed_pillars or PROBE_PILLARS
    name, features = next(iter(_probe(encoder, encoder_file, (pillars, MAX_POINTS, grid.features)).items()))
    channels = features.shape[-1]
    expected = (pillars, channels) if features.ndim == 2 else (pillars, 1, channels)
    check_shape(encoder_file, name, features.shape, expected)
    maps = _probe(head, head_file, (1, channels, grid.rows, grid.columns))
    names = _head_outputs(maps, head_file, params, grid)

    opset = max(MIN_OPSET, _opset(encoder), _opset(head))
    graph = PillarGraph(grid, opset)
    encoded = graph.embed(_at_opset(encoder, opset, encoder_file), "encoder/", graph.point_features())[name]
    outputs = graph.embed(_at_opset(head, opset, head_file), "head/", graph.scattered(encoded, channels))
    code = [graph.sliced(outputs[names[role]], 1, 0, count) for role, count in CODE_CHANNELS.items()]
    values = {
        "architecture": "centerpoint",
        "grid": grid,
        "centred_on": "base",
        "ground_z_m": 0.0,
        "stride": params.downsample_factor,
        "box_code": "autoware",
    }
    classes = [class_of(kind) for kind in params.class_names]
    joined = graph.with_output([outputs[names["heatmap"]], *code])
    return Converted(CenterPointCard, values, classes, joined, _licence(folder), ({"box_code": "mmdetection3d"},))


def _files(folder: Path, variant: str | None) -> tuple[Path, Path, Path]:
    """Newer releases have a folder for each variant. Older ones are flat, with the variant in each file's name."""
    layouts = {}
    for encoder in encoders_in(folder):
        suffix = encoder.stem.removeprefix(ENCODER)
        name = suffix.lstrip("_")
        config = encoder.with_name(f"{name}_ml_package.param.yaml".lstrip("_"))
        layouts[name or encoder.parent.name] = encoder, encoder.with_name(f"{HEAD}{suffix}.onnx"), config
    usual = [name for name in layouts if name in ("base", "centerpoint") or len(layouts) == 1]
    chosen = variant or next(iter(usual), None)
    if chosen not in layouts:
        raise PerceptionError(f"{folder} holds the variants {', '.join(layouts)}. Name one with --variant.")
    return layouts[chosen]


def _read_params(config: Path) -> ModelParams:
    try:
        values = next(iter(read_values(config).values()))["ros__parameters"]["model_params"]
    except (KeyError, TypeError, StopIteration):
        raise PerceptionError(f"{config} has no ros__parameters.model_params. Give the ml_package file.") from None
    return validated(ModelParams, values, config)


def _load(file: Path) -> onnx.ModelProto:
    data = file.read_bytes()
    try:
        OnnxNetwork(data)
    except Exception as error:  # ONNX Runtime has an error class for each cause
        raise PerceptionError(f"{file} does not load as plain ONNX: {error!s:.200}. Download it again.") from None
    return onnx.load_from_string(data)


def _input_of(model: onnx.ModelProto, file: Path) -> tuple[str, Shape]:
    """Its name and shape, in which a free axis is 0."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in constants]
    if len(inputs) != 1:
        names = [each.name for each in inputs]
        raise PerceptionError(f"{file} has the inputs {names}, where one is expected. Give Autoware's own export.")
    return inputs[0].name, tuple(max(axis.dim_value, 0) for axis in inputs[0].type.tensor_type.shape.dim)


def _probe(model: onnx.ModelProto, file: Path, shape: Shape) -> dict[str, Array]:
    """Its outputs for an input of zeros. Only a run shows the sizes of their free axes."""
    name, stated = _input_of(model, file)
    filled = tuple(own or size for own, size in zip(stated, shape, strict=False))
    check_shape(file, name, filled if len(stated) == len(shape) else stated, shape)
    try:
        return OnnxNetwork(model.SerializeToString()).outputs(np.zeros(shape, np.float32))
    except Exception as error:
        raise PerceptionError(
            f"{file} does not run with {name} as float32 {shape}: {error!s:.200}. Give the files of one model."
        ) from None


def _head_outputs(maps: dict[str, Array], file: Path, params: ModelParams, grid: PillarGrid) -> dict[str, str]:
    """The file's name for each output. Where they are not the usual names, the order counts, as it does in Autoware."""
    channels = {role: count * (2 if params.has_variance else 1) for role, count in CODE_CHANNELS.items()}
    channels["heatmap"] = len(params.class_names)
    by_name = channels.keys() <= maps.keys()
    if not by_name and len(maps) != len(HEAD_OUTPUTS):
        found = ", ".join(f"{name} {value.shape}" for name, value in maps.items())
        raise PerceptionError(f"{file} has the outputs {found}. Give a head with {', '.join(HEAD_OUTPUTS)}.")
    names = dict(zip(HEAD_OUTPUTS, HEAD_OUTPUTS if by_name else maps, strict=True))
    size = grid.rows // params.downsample_factor, grid.columns // params.downsample_factor
    for role, count in channels.items():
        check_shape(file, names[role], maps[names[role]].shape, (1, count, *size))
    return names


def _opset(model: onnx.ModelProto) -> int:
    return int(max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")))


def _at_opset(model: onnx.ModelProto, opset: int, file: Path) -> onnx.ModelProto:
    try:
        return model if _opset(model) == opset else version_converter.convert_version(model, opset)
    except RuntimeError:
        raise PerceptionError(f"{file} has opset {_opset(model)}. Export it again at opset {opset}.") from None


def _licence(folder: Path) -> str | None:
    """As a Hugging Face model card states it."""
    card = folder / "README.md"
    stated = re.search(r"^license: *(\S+)", read_text(card), re.MULTILINE) if card.is_file() else None
    return stated[1] if stated else None
