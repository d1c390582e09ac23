"""A torch module as a network, on the GPU where there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from fusion_perception.geometry.arrays import Array


@contextmanager
def true_fp32() -> Iterator[None]:
    """On a GPU, torch's convolutions default to TF32, whose ten bits are too few for the heads."""
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


class TorchNetwork:
    def __init__(self, module: torch.nn.Module, on_cpu: bool = False) -> None:
        self._device = "cuda" if not on_cpu and torch.cuda.is_available() else "cpu"
        self._module = module.to(self._device).eval()

    def __call__(self, *inputs: Array) -> Any:
        with true_fp32():
            output = self._module(*(torch.from_numpy(part).to(self._device) for part in inputs))
        return tuple(part.cpu().numpy() for part in output) if isinstance(output, tuple) else output.cpu().numpy()
