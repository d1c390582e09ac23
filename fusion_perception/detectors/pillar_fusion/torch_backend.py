"""A pack's weights run by torch, on the GPU where there is one."""

from __future__ import annotations

import torch
from safetensors.torch import load

from fusion_perception.detectors.pack import Pack, Role
from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.geometry.arrays import Array


def new_module(role: Role, width: float = 1.0) -> torch.nn.Module:
    return FusionNetwork(width) if role == "fusion" else CameraNetwork() if role == "camera" else RefinerNetwork()


def load_module(pack: Pack, role: Role) -> torch.nn.Module:
    module = new_module(role, pack.card.width)
    module.load_state_dict(load(pack.read(pack.weights(role))))
    return module


class TorchNetwork:
    def __init__(self, module: torch.nn.Module) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._module = module.to(self._device).eval()

    def __call__(self, *inputs: Array) -> Array:
        with torch.inference_mode():
            peaks: Array = self._module(*(torch.from_numpy(part).to(self._device) for part in inputs)).cpu().numpy()
        return peaks
