"""`doctor --gpu`: each precision's boxes against the CPU's on the sample drive, and its latency."""

from __future__ import annotations

import platform
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module, metadata
from importlib.util import find_spec
from itertools import islice

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion.backends import UNUSABLE
from fusion_perception.detectors.protocol import Detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.health.codes import Code
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.runner import OfflineRunner
from fusion_perception.runtime import Backend, ExactPrecision
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.builder import tensorrt_module

# How far a box may lie from the CPU's at fp32, in metres, and how far its score.
LIMITS: dict[ExactPrecision, tuple[float, float]] = {"fp32": (0.05, 0.03), "fp16": (0.1, 0.05), "int8": (0.3, 0.15)}
CONFIDENT_SCORE = 0.6
MIN_AGREEING_SHARE = 0.9  # rounding may swap two peaks of one object, or tip a class
COMPARED_FRAMES = 5
UNTIMED_RUNS = 10  # a new shape runs plainly, is recorded, and is specialised
TIMED_RUNS = 200
CAMERA_COUNTS = (1, 6)
_PACKAGES = re.compile("tensorrt.*|torch|cuda-bindings|nvidia-cuda-nvrtc.*|onnx|onnxruntime|numpy")


class Latency(Strict):
    cameras: int
    p50_ms: float
    p99_ms: float


class PrecisionResult(Strict):
    precision: ExactPrecision
    backend: str = ""
    load_s: float = 0.0  # with the building of engines that were not cached
    boxes: int = 0
    agreeing: int = 0
    latencies: list[Latency] = []
    error: str | None = None

    def line(self) -> str:
        times = "".join(
            f"; {each.cameras} camera{'s' * (each.cameras > 1)} p50 {each.p50_ms:.1f} ms, p99 {each.p99_ms:.1f} ms"
            for each in self.latencies
        )
        ran = f"{self.backend}, ready in {self.load_s:.0f} s; {self.agreeing} of {self.boxes} boxes agree{times}"
        parts = [f"FAILED. {self.error}" if self.error else "ok.", ran if self.backend else ""]
        return f"{self.precision}: {' '.join(parts).strip()}"


class GpuReport(Strict):
    system: dict[str, str]
    results: list[PrecisionResult]
    notes: list[str]

    @property
    def errors(self) -> list[str]:
        return [result.error for result in self.results if result.error]

    def text(self) -> str:
        system = (f"{name}: {value}" for name, value in self.system.items())
        return "\n".join([*system, "", *(result.line() for result in self.results), *self.notes])


def examine_gpu(model: str, version: str, report: Callable[[str], None]) -> GpuReport:
    try:
        cases = _cases()
        system = {"fusion_perception": version, "model": model, **_describe_system()}
    except UNUSABLE as error:
        raise PerceptionError(f"There is no GPU to examine, so the networks run on the CPU. {error}") from None
    frames = list(islice(OfflineRunner(open_recording(SAMPLE_DRIVE), Rig()).calibrated(), COMPARED_FRAMES))
    report("Finding the CPU's boxes")
    cpu = load_detector(DetectorSettings(model=model, backend="onnxruntime", precision="fp32"), report)
    expected = [_all_boxes(cpu.detect(frame)) for frame in frames]
    notes: list[str] = []

    def note(line: str) -> None:
        report(line)
        if line.startswith("warning") or "without a CUDA graph" in line:
            notes.append(line)

    results = []
    for backend, precision in cases:
        report(f"Trying {backend} at {precision}")
        settings = DetectorSettings(model=model, backend=backend, precision=precision)
        try:
            results.append(_try(settings, precision, frames, expected, note))
        except (PerceptionError, *UNUSABLE) as error:
            results.append(PrecisionResult(precision=precision, error=str(error)))
    return GpuReport(system=system, results=results, notes=notes)


def count_agreeing(got: Boxes, expected: Boxes, precision: ExactPrecision) -> tuple[int, int]:
    """How many of either's confident boxes have a twin among the other's, and how many there are."""
    within_m, within_score = LIMITS[precision]
    agreeing = 0
    total = 0
    for own, other in ((expected, got), (got, expected)):
        wanted = own[own.score > CONFIDENT_SCORE]
        total += len(wanted)
        if not len(wanted) or not len(other):
            continue
        distance_m = np.linalg.norm(wanted.center[:, None] - other.center, axis=2)
        twins = other[distance_m.argmin(axis=1)]
        swing_m = abs(np.sin(twins.yaw - wanted.yaw)) * wanted.size[:, 0] / 2
        resized_m = abs(twins.size - wanted.size).max(axis=1) / 2
        near = np.max([distance_m.min(axis=1), swing_m, resized_m], axis=0) < within_m
        agreeing += int((near & (twins.label == wanted.label) & (abs(twins.score - wanted.score) < within_score)).sum())
    return agreeing, total


def _cases() -> list[tuple[Backend, ExactPrecision]]:
    """TensorRT's precisions, or else torch, where that has the GPU."""
    try:
        tensorrt_module()
    except GpuError:
        if find_spec("torch") and import_module("torch").cuda.is_available():
            return [("torch", "fp32")]
        raise
    return [("tensorrt", precision) for precision in LIMITS]


def _try(
    settings: DetectorSettings,
    precision: ExactPrecision,
    frames: Sequence[CalibratedFrame],
    expected: Sequence[Boxes],
    report: Callable[[str], None],
) -> PrecisionResult:
    began = time.monotonic()
    detector = load_detector(settings, report)
    backend = detector.backend
    load_s = time.monotonic() - began
    found = [_all_boxes(_on_gpu(detector, frame)) for frame in frames]
    counts = [count_agreeing(got, wanted, precision) for got, wanted in zip(found, expected, strict=True)]
    agreeing, boxes = np.sum(counts, axis=0).tolist()
    error = None
    if not boxes or agreeing < MIN_AGREEING_SHARE * boxes:
        error = f"Expected {MIN_AGREEING_SHARE:.0%} of the boxes to agree with the CPU's. Do not use this precision."
    latencies = [_latency(detector, replace(frames[0], cameras=frames[0].cameras[:1] * n)) for n in CAMERA_COUNTS]
    return PrecisionResult(
        precision=precision,
        backend=backend,
        load_s=load_s,
        boxes=boxes,
        agreeing=agreeing,
        latencies=latencies,
        error=error,
    )


def _on_gpu(detector: Detector, frame: CalibratedFrame) -> Detections:
    """The CPU takes over from a GPU that fails, and would then be compared with itself."""
    detections = detector.detect(frame)
    for diagnostic in detections.diagnostics:
        if diagnostic.code == Code.GPU_LOST:
            raise GpuError(diagnostic.text)
    return detections


def _all_boxes(detections: Detections) -> Boxes:
    assert detections.boxes is not None  # the sample drive has a LiDAR
    return detections.boxes


def _latency(detector: Detector, frame: CalibratedFrame) -> Latency:
    """From a preprocessed frame to its boxes."""
    times_ms = []
    for _ in range(UNTIMED_RUNS + TIMED_RUNS):
        began = time.perf_counter()
        _on_gpu(detector, frame)
        times_ms.append(1e3 * (time.perf_counter() - began))
    p50_ms, p99_ms = np.percentile(times_ms[UNTIMED_RUNS:], (50, 99))
    return Latency(cameras=len(frame.cameras), p50_ms=p50_ms, p99_ms=p99_ms)


def _describe_system() -> dict[str, str]:
    from fusion_perception.runtime.gpu.cuda import driver_version, first_gpu

    _, name, architecture = first_gpu()
    gpu = f"{name}, sm{architecture}, with a driver for CUDA {driver_version()}"
    installed = {each.name.lower().replace("_", "-"): each.version for each in metadata.distributions()}
    packages = (f"{name} {version}" for name, version in sorted(installed.items()) if _PACKAGES.fullmatch(name))
    return {
        "GPU": gpu,
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "packages": ", ".join(packages),
    }
