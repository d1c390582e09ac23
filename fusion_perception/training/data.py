"""Which labelled frames are trained on, and how often each is drawn."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample import Sample


@dataclass(frozen=True)
class TrainingData:
    train: list[Sample]
    held_out: list[Sample]


def gather(datasets: list[Path], splits: list[Path], hold_out: list[str]) -> TrainingData:
    """Labelled frames, each once, parted by drive. The first split belongs to the first data set, and so on."""
    if len(splits) > len(datasets):
        raise PerceptionError(f"There are {len(splits)} splits for {len(datasets)} data sets. Give each at most one.")
    samples: dict[Path, Sample] = {}
    for path, split in zip_longest(datasets, splits):
        found = [sample for sample in read_dataset(path, split) if sample.labels is not None]
        if not found:
            raise PerceptionError(f"{path} has no labelled frame. Name a data set with 3D labels.")
        samples |= {sample.file.resolve(): sample for sample in found}
    drives = sorted({sample.drive for sample in samples.values()})
    for name in hold_out:
        if not any(name in drive for drive in drives):
            raise PerceptionError(f"--hold-out {name} matches no drive. There are: {', '.join(drives)}.")
    held = {drive for drive in drives if any(name in drive for name in hold_out)} if hold_out else set(drives[1::10])
    if len(held) == len(drives):
        raise PerceptionError(f"--hold-out leaves none of {', '.join(drives)} to train on. Hold out less.")
    return TrainingData(
        [sample for sample in samples.values() if sample.drive not in held],
        [sample for sample in samples.values() if sample.drive in held],
    )


def with_images(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.cameras]


def frame_weights(samples: list[Sample]) -> Array:
    """Frames of one drive resemble each other, so a long drive counts for little more than a short one."""
    counts = Counter(sample.drive for sample in samples)
    return np.array([counts[sample.drive] ** -0.6 for sample in samples])
