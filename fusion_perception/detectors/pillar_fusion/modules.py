"""A pack's networks as torch modules."""

from __future__ import annotations

import torch
from safetensors.torch import load

from fusion_perception.detectors.pillar_fusion.networks.camera import CameraNetwork
from fusion_perception.detectors.pillar_fusion.networks.classifier import ClassifierNetwork
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack, Role


def new_module(role: Role, width: float = 1.0) -> torch.nn.Module:
    match role:
        case "camera":
            return CameraNetwork()
        case "fusion":
            return FusionNetwork(width)
        case "refiner":
            return RefinerNetwork()
        case "classifier":
            return ClassifierNetwork()


def load_module(pack: PillarFusionPack, role: Role) -> torch.nn.Module:
    module = new_module(role, pack.card.width)
    module.load_state_dict(load(pack.read(pack.weights(role))))
    return module
