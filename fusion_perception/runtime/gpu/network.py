"""What a detector needs of TensorRT or torch."""

from __future__ import annotations

from typing import Protocol

from fusion_perception.runtime import Shape
from fusion_perception.runtime.gpu import GpuError
from fusion_perception.runtime.gpu.cuda import Buffer


class DeviceNetwork(Protocol):
    further_outputs: list[Buffer]  # of the last run, where it has more than one

    @property
    def largest_batch(self) -> int: ...

    def __call__(self, source: Buffer, shape: Shape) -> tuple[Buffer, tuple[int, ...]]:
        """Queues a run on the stream. Gives the buffer that will hold the first output, and its shape."""


def expect_shape(name: str, given: tuple[int, ...], expected: tuple[int, int]) -> None:
    """A kernel would read past the end of anything else."""
    if given != expected:
        raise GpuError(f"The {name} network's output has the shape {given}, not {expected}. Export the pack again.")
