"""Which labelled frames are trained on, and how often each is drawn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings import ground_truth, messages
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import bags_under, open_recording
from fusion_perception.recordings.sample import Sample
from fusion_perception.simulator.sweeps import city_sweep
from fusion_perception.tools.evaluation.bag_truth import read_bag_truth
from fusion_perception.training.backgrounds import read_backgrounds
from fusion_perception.training.loaders import mapped
from fusion_perception.training.plan import Plan

MANY_DRIVES = 5
HELD_SHARE = 0.1
SPARE_EVERY = 6
SIMULATED_DRIVE = "simulated streets"
GAP_NS = 2_000_000_000  # frames so near a held-out stretch show its objects


@dataclass(frozen=True)
class TrainingData:
    train: list[Sample]
    held_out: list[Sample]
    spare: tuple[Sample, ...] = ()  # held-out backgrounds. They calibrate the scores, and are not scored.


def gather(datasets: list[Path], splits: list[Path], hold_out: list[str], rig: Rig | None = None) -> TrainingData:
    """Labelled frames, each once. The first split belongs to the first data set, and so on."""
    if len(splits) > len(datasets):
        raise PerceptionError(f"There are {len(splits)} splits for {len(datasets)} data sets. Give each at most one.")
    samples: dict[tuple[Path, int], Sample] = {}
    for path, split in zip_longest(datasets, splits):
        bags = bags_under(path)
        if bags:
            frames = [sample for bag in bags for sample in _from_bag(bag, split, rig or Rig())]
        else:
            frames = read_dataset(path, split)
        found = [sample for sample in frames if sample.labels is not None]
        if not found:
            raise PerceptionError(f"{path} has no labelled frame. Run `label` on it, and train on what that writes.")
        samples |= {(sample.file.resolve(), sample.stamp_ns if bags else 0): sample for sample in found}
    return _parted(list(samples.values()), hold_out)


def with_extra_sweeps(data: TrainingData, plan: Plan, seed: int) -> TrainingData:
    """Real backgrounds and simulated streets are never validated on."""
    made = mapped(partial(city_sweep, seed), range(plan.simulated), plan.loaders)
    streets = [replace(sample, drive=SIMULATED_DRIVE) for sample in made]
    real = [sample for folder in plan.backgrounds for sample in read_backgrounds(folder)]
    spare = tuple(real[SPARE_EVERY - 1 :: SPARE_EVERY])
    return TrainingData([*data.train, *(one for one in real if one not in spare), *streets], data.held_out, spare)


def _from_bag(path: Path, split: Path | None, rig: Rig) -> list[Sample]:
    bag = open_recording(path, split)
    if bag.types.get(ground_truth.TOPIC) != messages.DETECTIONS:
        raise PerceptionError(
            f"{path} has no labels on {ground_truth.TOPIC}. Run `label` on it, and train on what that writes."
        )
    return read_bag_truth(path, bag, rig, ground_truth.TOPIC)


def _parted(samples: list[Sample], hold_out: list[str]) -> TrainingData:
    """Whole drives are held out where there are enough, and else the end of each."""
    drives = sorted({sample.drive for sample in samples})
    for name in hold_out:
        if not any(name in drive for drive in drives):
            raise PerceptionError(f"--hold-out {name} matches no drive. There are: {', '.join(drives)}.")
    if not hold_out and len(drives) < MANY_DRIVES:
        parts = [_end_held_out([sample for sample in samples if sample.drive == drive]) for drive in drives]
        return TrainingData([s for part in parts for s in part.train], [s for part in parts for s in part.held_out])
    held = {drive for drive in drives if any(name in drive for name in hold_out)} if hold_out else set(drives[1::10])
    if len(held) == len(drives):
        raise PerceptionError(f"--hold-out leaves none of {', '.join(drives)} to train on. Hold out less.")
    return TrainingData(
        [sample for sample in samples if sample.drive not in held],
        [sample for sample in samples if sample.drive in held],
    )


def _end_held_out(drive: list[Sample]) -> TrainingData:
    first = len(drive) - round(HELD_SHARE * len(drive))
    if first == len(drive):
        return TrainingData(drive, [])
    apart = [sample for sample in drive[:first] if abs(drive[first].stamp_ns - sample.stamp_ns) >= GAP_NS]
    return TrainingData(max(apart, drive[: len(drive) // 2], key=len), drive[first:])


def spread(samples: list[Sample], max_count: int) -> list[Sample]:
    """At most so many, evenly through the list. Corrected frames go before model-labelled ones."""
    kept: list[int] = []
    for by_model in (False, True):
        rows = [row for row, sample in enumerate(samples) if sample.source.by_model == by_model]
        room = min(max_count - len(kept), len(rows))
        kept += [rows[step * len(rows) // room] for step in range(room)]
    return [samples[row] for row in sorted(kept)]


def with_images(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.cameras]


def frame_weights(samples: list[Sample]) -> Array:
    """Frames of one drive resemble each other, so a long drive counts for little more than a short one."""
    # A drive's corrected frames are a group of their own, so that a few of them count for much.
    return group_weights([(sample.drive, sample.source.by_model) for sample in samples])


def group_weights(groups: Sequence[Hashable]) -> Array:
    counts = Counter(groups)
    return np.array([counts[group] ** -0.6 for group in groups])
