"""The Muon optimiser (Jordan and others): a matrix steps along its momentum, with the singular values evened out.

On a few thousand CPU steps it learns much more than AdamW. torch's own takes no convolutions, and works in bf16,
which is slow on most CPUs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
ADAM_RMS = 0.2  # steps are scaled to AdamW's usual size, so that one learning rate serves both
MIN_SIDE = 16
_QUINTIC = (3.4445, -4.775, 2.0315)


def suits_muon(parameter: Tensor) -> bool:
    """Output layers, biases and norms are left to AdamW."""
    return parameter.ndim > 1 and min(len(parameter), parameter[0].numel()) >= MIN_SIDE


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(parameters)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                direction = _evened(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(
                    direction.reshape(weight.shape), alpha=group["lr"] * ADAM_RMS * math.sqrt(max(direction.shape))
                )


def _evened(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps towards the nearest orthogonal matrix."""
    if len(matrix) > matrix.shape[1]:
        return _evened(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
