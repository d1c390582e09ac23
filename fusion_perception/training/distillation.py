"""Distillation losses, which hold a network to a teacher's answers. Replay uses them too."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from fusion_perception.detectors.pillar_fusion.bev import CODE, FORWARD, LOG_SIZE
from fusion_perception.detectors.pillar_fusion.cells import Cells
from fusion_perception.detectors.pillar_fusion.networks.camera import Maps as CameraMaps
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, Maps, SparseFusion

MIN_HEAT = 0.12  # the box code matters at cells whose heat is above this
HEAT_WEIGHT = 2.0
CODE_WEIGHT = 2.0
FEATURE_WEIGHTS = (3.0, 3.0, 12.0)  # of the camera network's maps, from the shallowest to the one under its heads


def camera_distillation_loss(maps: CameraMaps, theirs: CameraMaps) -> Tensor:
    """Pruning leaves these feature maps whole, and they tell far more of each image than its boxes do."""
    loss = heat_distillation_loss(maps.logits, theirs.logits)
    for weight, own, wanted in zip(FEATURE_WEIGHTS, maps.features, theirs.features, strict=True):
        loss = loss + weight * functional.mse_loss(own.float(), wanted.float()) / wanted.float().var()
    return loss


def fusion_distillation_loss(
    teacher: FusionNetwork, student: SparseFusion, maps: Maps, logits: Tensor, batch: dict[str, Tensor]
) -> Tensor:
    with torch.no_grad():
        theirs = SparseFusion(teacher)
        their_maps, their_logits = theirs.maps(*(batch[name] for name in Cells._fields))
        heat = their_logits.float().sigmoid().amax(dim=1)
        rows = (heat > MIN_HEAT).nonzero()[:, 0]
        wanted = theirs.codes(their_maps, batch["fine"], rows)
    code_loss = _code_loss(student.codes(maps, batch["fine"], rows), wanted, heat[rows] ** 2)
    return heat_distillation_loss(logits, their_logits) + code_loss


def heat_distillation_loss(logits: Tensor, theirs: Tensor) -> Tensor:
    """The Kullback-Leibler divergence, per object."""
    heat = theirs.float().sigmoid()
    entropy = functional.binary_cross_entropy_with_logits
    excess = entropy(logits.float(), heat, reduction="sum") - entropy(theirs.float(), heat, reduction="sum")
    return HEAT_WEIGHT * excess / (heat**2).sum().clamp(min=4)


def refiner_distillation_loss(output: Tensor, theirs: Tensor) -> Tensor:
    chances = theirs[:, :-CODE].softmax(dim=1)
    class_loss = functional.kl_div(output[:, :-CODE].log_softmax(dim=1), chances, reduction="batchmean")
    return HEAT_WEIGHT * class_loss + _code_loss(output[:, -CODE:], theirs[:, -CODE:], 1 - chances[:, -1])


def _code_loss(code: Tensor, wanted: Tensor, weight: Tensor) -> Tensor:
    scale = torch.ones(CODE, device=code.device)
    scale[FORWARD] = 0.05  # log odds run into the tens
    scale[LOG_SIZE] = 2.0  # sizes differ by hundredths
    return CODE_WEIGHT * ((code - wanted).abs() @ scale).float() @ weight / weight.sum().clamp(min=1)
