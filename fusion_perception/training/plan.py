"""What `train` was asked for."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fusion_perception.config.rig import Rig


@dataclass(frozen=True)
class Plan:
    datasets: list[Path]
    splits: list[Path]
    rig: Rig
    crops: Path | None
    small_objects: Path | None
    backgrounds: list[Path]
    images: list[Path]
    simulated: int  # how many sweeps
    hold_out: list[str]
    max_frames: int
    own_classes: list[str]
    start: str | None
    networks: tuple[str, ...] | None  # None stands for those that the data can teach
    width: float | None
    pruned_share: float  # of the camera network's channels
    replay_share: float
    rounds: int
    minutes: float
    loaders: int
    command: str
