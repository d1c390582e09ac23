"""Training checkpoints. They hold tensors and numbers only, so loading one runs no code."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from pathlib import Path

import torch

from fusion_perception.errors import PerceptionError

FORMAT_VERSION = 2
Stateful = torch.nn.Module | torch.optim.Optimizer


@dataclass(frozen=True)
class Position:
    steps: int
    seconds: float


def save_checkpoint(
    path: Path, at: Position, averaged: torch.nn.Module, live: dict[str, Stateful] | None = None
) -> None:
    """`live` is what a run needs to go on. Before the first step there is only `averaged`."""
    state = {name: part.state_dict() for name, part in {"averaged": averaged, **(live or {})}.items()}
    partial = path.with_suffix(".partial")
    torch.save({"format_version": FORMAT_VERSION, **vars(at), **state}, partial)
    partial.replace(path)


def finished(path: Path, minutes: float) -> bool:
    return path.exists() and load_checkpoint(path, None).seconds >= minutes * 60


def load_checkpoint(path: Path, averaged: torch.nn.Module | None, live: dict[str, Stateful] | None = None) -> Position:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["format_version"] != FORMAT_VERSION:
            raise ValueError(f"format version {state['format_version']}, where {FORMAT_VERSION} is expected")
        if averaged is not None:
            averaged.load_state_dict(state["averaged"])
        if live and not state["steps"]:
            live["network"].load_state_dict(state["averaged"])
        elif live:
            for name, part in live.items():
                part.load_state_dict(state[name])
    except (OSError, EOFError, RuntimeError, ValueError, KeyError, pickle.UnpicklingError) as error:
        reason = str(error).partition("\n")[0]
        raise PerceptionError(f"{path} is not a usable checkpoint ({reason}). Run `train` in a new folder.") from None
    return Position(state["steps"], state["seconds"])
