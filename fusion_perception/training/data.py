"""Which labelled frames are trained on, and how often each is drawn."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.kitti import KittiFrame, is_kitti, read_kitti


@dataclass(frozen=True)
class TrainingData:
    train: list[KittiFrame]
    held_out: list[KittiFrame]


def gather(datasets: list[Path], split: Path | None, hold_out: list[str]) -> TrainingData:
    """Labelled frames, each once, parted by drive. The split applies to object folders."""
    frames: dict[Path, KittiFrame] = {}
    for path in datasets:
        if not is_kitti(path):
            raise PerceptionError(f"{path} is no KITTI folder. Name an object folder or a tracking sequence.")
        found = read_kitti(path, split if any(path.glob("**/label_2")) else None)
        if any(frame.labels is None or np.isnan(frame.labels.image_boxes).any() for frame in found):
            raise PerceptionError(f"{path} lacks 2D and 3D labels. Name an object folder or a tracking sequence.")
        frames |= {frame.cloud.resolve(): frame for frame in found}
    drives = sorted({frame.drive for frame in frames.values()})
    for name in hold_out:
        if not any(name in drive for drive in drives):
            raise PerceptionError(f"--hold-out {name} matches no drive. There are: {', '.join(drives)}.")
    held = {drive for drive in drives if any(name in drive for name in hold_out)} if hold_out else set(drives[::10])
    data = TrainingData(
        [frame for frame in frames.values() if frame.drive not in held],
        [frame for frame in frames.values() if frame.drive in held],
    )
    if not with_images(data.train) or not with_images(data.held_out):
        raise PerceptionError(
            f"Training needs frames with images on both sides of the hold-out, and has {len(with_images(data.train))} "
            f"to train on and {len(with_images(data.held_out))} held out. Give more drives, or change --hold-out."
        )
    return data


def with_images(frames: list[KittiFrame]) -> list[KittiFrame]:
    return [frame for frame in frames if 2 in frame.images]


def frame_weights(frames: list[KittiFrame]) -> Array:
    """Frames of one drive resemble each other, so a long drive counts for little more than a short one."""
    counts = Counter(frame.drive for frame in frames)
    return np.array([counts[frame.drive] ** -0.6 for frame in frames])
