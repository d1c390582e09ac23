"""A torch module as a network, on the GPU where there is one."""

import torch

from fusion_perception.geometry.arrays import Array


class TorchNetwork:
    def __init__(self, module: torch.nn.Module) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._module = module.to(self._device).eval()

    def __call__(self, *inputs: Array) -> Array:
        with torch.inference_mode():
            output: Array = self._module(*(torch.from_numpy(part).to(self._device) for part in inputs)).cpu().numpy()
        return output
