"""A training run that lasts a given time and resumes from its checkpoint."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fusion_perception.training import workers
from fusion_perception.training.checkpoint import Position, Stateful, load_checkpoint, save_checkpoint
from fusion_perception.training.loaders import Batches, Feed
from fusion_perception.training.muon import Muon, suits_muon

CHECKPOINT_COUNT = 20
CHECKPOINT_EVERY_S = (2.0, 60.0)
AVERAGING = 0.998
WARM_UP = 0.02
WEIGHT_DECAY = 0.05

Loss = Callable[[dict[str, Tensor]], Tensor]


@dataclass(frozen=True)
class Schedule:
    minutes: float
    learning_rate: float
    seed: int
    muon: bool
    loaders: int
    keeps_norms: bool = False  # the statistics of other data would undo what the network knows


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def has_bf16() -> bool:
    """Without hardware support, bf16 is several times slower than fp32."""
    return bool(torch.cuda.is_bf16_supported() if device() == "cuda" else torch.cpu._is_avx512_bf16_supported())


def describe_device() -> str:
    name = torch.cuda.get_device_name() if device() == "cuda" else f"{torch.get_num_threads()} CPU threads"
    shared = f", in {workers.count()} processes" if workers.count() > 1 else ""
    return f"with {name} at {'bf16' if has_bf16() else 'fp32'}{shared}"


def fit(
    network: torch.nn.Module,
    loss_of: Loss,
    batches: Batches,
    schedule: Schedule,
    checkpoint: Path,
    report: Callable[[Position, float], None],
) -> None:
    """Train until the schedule's time is used. The checkpoint holds the averaged weights to export."""
    place = device()
    bf16 = has_bf16()
    network.to(place, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for layer in network.modules():
        if schedule.keeps_norms and isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            layer.eval()
    averaged = copy.deepcopy(network)
    trained = [p for p in network.parameters() if p.requires_grad]
    matrices = {p: None for p in trained if schedule.muon and suits_muon(p)}  # an ordered set
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p.ndim > 1 and p not in matrices]},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0},
    ]
    optimisers = [
        torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True),
        Muon(matrices, WEIGHT_DECAY),
    ]
    live: dict[str, Stateful] = {"network": network, "adam": optimisers[0], "muon": optimisers[1]}
    at = load_checkpoint(checkpoint, averaged, live) if checkpoint.exists() else Position(0, 0.0)
    means = _float_tensors(averaged)
    latest = _float_tensors(network)

    budget_s = schedule.minutes * 60
    saved_s = at.seconds
    losses = []
    every_s = np.clip(budget_s / CHECKPOINT_COUNT, *CHECKPOINT_EVERY_S)
    feed = Feed(batches, (schedule.seed, workers.rank()), at.steps, schedule.loaders)
    workers.wait()  # all have read the checkpoint
    began = time.monotonic()
    while at.seconds < budget_s:
        progress = at.seconds / budget_s
        for group in (group for optimiser in optimisers for group in optimiser.param_groups):
            group["lr"] = schedule.learning_rate * _rate(progress)
        batch = {key: _placed(tensor, place) for key, tensor in feed.next(progress).items()}
        with torch.autocast(place, torch.bfloat16, enabled=bf16):
            loss = loss_of(batch)
        network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        # All processes go by one clock, so that they take the same rates and stop at the same step.
        shared = torch.tensor([loss.item(), time.monotonic() - began], device=place)
        began = time.monotonic()
        workers.average([shared, *(p.grad for p in trained if p.grad is not None)])
        if torch.nn.utils.clip_grad_norm_(trained, 10.0, foreach=True).isfinite():
            for optimiser in optimisers:
                optimiser.step()
        torch._foreach_lerp_(means, latest, max(1 - AVERAGING, 10 / (at.steps + 10)))
        losses.append(shared[0].item())
        at = Position(at.steps + 1, at.seconds + shared[1].item())
        if at.seconds >= min(saved_s + every_s, budget_s):
            if workers.rank() == 0:
                save_checkpoint(checkpoint, at, averaged, live)
                report(at, float(np.mean(losses)))
            saved_s = at.seconds
            losses = []
    workers.wait()


def _float_tensors(network: torch.nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _rate(progress: float) -> float:
    """The share of the learning rate: a short linear warm-up, then half a cosine."""
    return min(0.05 + progress / WARM_UP, 0.505 + 0.495 * math.cos(math.pi * progress))


def _placed(tensor: Tensor, place: str) -> Tensor:
    tensor = tensor.to(place, non_blocking=True)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
