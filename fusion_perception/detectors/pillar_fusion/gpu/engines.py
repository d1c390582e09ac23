"""Which graph of a pack each TensorRT engine is built from."""

from __future__ import annotations

from fusion_perception.detectors.pillar_fusion.gpu.layouts import MAX_CAMERAS
from fusion_perception.detectors.pillar_fusion.pack import LOWERED_ON_GPU, NetworkCard, PillarFusionPack, Role
from fusion_perception.runtime import ExactPrecision, Precision, Shape
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.builder import Builder
from fusion_perception.runtime.gpu.cached_engine import CachedEngine, EngineGraph

USUAL_CAMERAS = 2


def built_engines(pack: PillarFusionPack, precision: Precision, builder: Builder) -> dict[Role, CachedEngine]:
    """Where INT8 is asked for and cannot be had, that network runs at fp16."""
    wanted: ExactPrecision = "fp16" if precision == "auto" else precision
    return {role: _built(pack, role, wanted, builder) for role in pack.roles}


def precision_of(engines: dict[Role, CachedEngine]) -> str:
    lowered = (engine.graph.precision for role, engine in engines.items() if role in LOWERED_ON_GPU)
    return " and ".join(dict.fromkeys(lowered))


def engine_graph(pack: PillarFusionPack, role: Role, precision: ExactPrecision) -> EngineGraph:
    card = pack.network(role)
    if role not in LOWERED_ON_GPU:
        precision = "fp32"
    exported = {"fp32": card.onnx, "fp16": card.fp16, "int8": card.int8}[precision]
    if precision == "int8" and exported is None:
        raise GpuError(f"{pack.folder} has no INT8 graph of it, which `export` adds to a pack that `train` calibrated")
    file = exported or card.onnx
    checksum = file.sha256 + (card.weights.sha256 if card.weights else "")
    return EngineGraph(pack.graph(card, file), checksum, precision, _shapes(card, role), lowered_here=exported is None)


def _built(pack: PillarFusionPack, role: Role, precision: ExactPrecision, builder: Builder) -> CachedEngine:
    try:
        engine = CachedEngine(role, engine_graph(pack, role, precision), builder)
        engine.plan()
    except GpuError as error:
        if precision != "int8":
            raise
        # JetPack 6's TensorRT 10.3 has failed to build INT8 networks that pick their own peaks.
        builder.report(f"warning: the {role} network runs at fp16, not int8: {str(error).partition('. ')[0]}.")
        return _built(pack, role, "fp16", builder)
    return engine


def _shapes(card: NetworkCard, role: Role) -> tuple[Shape, Shape, Shape]:
    shapes = card.input
    if role in ("refiner", "classifier"):
        return shapes.largest, shapes.largest, shapes.largest
    if role == "camera" and card.linked:
        return shapes.smallest, (USUAL_CAMERAS, *shapes.usual[1:]), (MAX_CAMERAS, *shapes.largest[1:])
    return shapes.smallest, shapes.usual, shapes.largest
