"""Losses that hold a network to a teacher's answers: against forgetting, and for distilling."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from fusion_perception.detectors.pillar_fusion.bev import CODE, FORWARD, LOG_SIZE
from fusion_perception.detectors.pillar_fusion.cells import Cells
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, Maps, SparseFusion

NOTICED = 0.12  # the box code matters at cells whose heat is above this
HEAT_WEIGHT = 2.0
CODE_WEIGHT = 2.0


def like_fusion(
    teacher: FusionNetwork, student: SparseFusion, maps: Maps, logits: Tensor, batch: dict[str, Tensor]
) -> Tensor:
    with torch.no_grad():
        theirs = SparseFusion(teacher)
        their_maps, their_logits = theirs.maps(*(batch[name] for name in Cells._fields))
        heat = their_logits.float().sigmoid().amax(dim=1)
        rows = (heat > NOTICED).nonzero()[:, 0]
        wanted = theirs.codes(their_maps, batch["fine"], rows)
    code_loss = _code_loss(student.codes(maps, batch["fine"], rows), wanted, heat[rows] ** 2)
    return like_heat(logits, their_logits) + code_loss


def like_heat(logits: Tensor, theirs: Tensor) -> Tensor:
    """The Kullback-Leibler divergence, per object."""
    heat = theirs.float().sigmoid()
    entropy = functional.binary_cross_entropy_with_logits
    excess = entropy(logits.float(), heat, reduction="sum") - entropy(theirs.float(), heat, reduction="sum")
    return HEAT_WEIGHT * excess / (heat**2).sum().clamp(min=4)


def like_refiner(output: Tensor, theirs: Tensor) -> Tensor:
    chances = theirs[:, :-CODE].softmax(dim=1)
    class_loss = functional.kl_div(output[:, :-CODE].log_softmax(dim=1), chances, reduction="batchmean")
    return HEAT_WEIGHT * class_loss + _code_loss(output[:, -CODE:], theirs[:, -CODE:], 1 - chances[:, -1])


def _code_loss(code: Tensor, wanted: Tensor, weight: Tensor) -> Tensor:
    scale = torch.ones(CODE, device=code.device)
    # log odds run into the tens, and sizes differ by hundredths
    scale[FORWARD] = 0.05
    scale[LOG_SIZE] = 2.0
    return CODE_WEIGHT * ((code - wanted).abs() @ scale).float() @ weight / weight.sum().clamp(min=1)
