"""Going on with the CPU when the GPU is lost."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from fusion_perception.detectors.pillar_fusion.finder import Finder, Findings, Measurements
from fusion_perception.detectors.pillar_fusion.windows import Windows
from fusion_perception.geometry.arrays import Array
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.timer import Timer

Result = TypeVar("Result")


def gpu_lost(error: GpuError) -> Diagnostic:
    text = f"The GPU was lost, so the CPU goes on, more slowly, until a restart. {error}"
    return Diagnostic("gpu", Code.GPU_LOST, text)


class Fallback:
    """A GPU's finder until it fails, and the CPU's from that very frame on. CUDA cannot recover within a process."""

    def __init__(self, gpu: Finder, make_cpu: Callable[[], Finder]) -> None:
        self._gpu = gpu  # kept even when lost: freeing the memory of a hung GPU would hang too
        self._make_cpu = make_cpu
        self._warming_up = False
        self.diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def name(self) -> str:
        return (self._cpu if self.diagnostics else self._gpu).name

    @cached_property
    def _cpu(self) -> Finder:
        return self._make_cpu()

    def warm_up_cpu(self) -> None:
        """The next frame runs on the CPU too, so that a loss costs no time for loading and compiling."""
        self._warming_up = True

    def find(self, given: Measurements, timer: Timer) -> Findings:
        if self._warming_up:
            self._warming_up = False
            self._cpu.find(given, lambda _: None)
        return self._on_either(lambda finder: finder.find(given, timer))

    def read_windows(self, points: Array, windows: Windows) -> Array:
        return self._on_either(lambda finder: finder.read_windows(points, windows))

    def _on_either(self, step: Callable[[Finder], Result]) -> Result:
        if not self.diagnostics:
            try:
                return step(self._gpu)
            except GpuError as error:
                self.diagnostics = (gpu_lost(error),)
        return step(self._cpu)
