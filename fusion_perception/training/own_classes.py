"""The user's own classes: which there are, what each is like, and how the network that names them learns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import RootModel

from fusion_perception.config.classes import STANDARD, ObjectClass
from fusion_perception.detectors.pack import own_class
from fusion_perception.detectors.pillar_fusion.heads import CLASSES, TYPICAL_SIZE_M
from fusion_perception.detectors.pillar_fusion.pack import Likes
from fusion_perception.detectors.pillar_fusion.refiner import CONTEXT_M, encode
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.labelled.label_files import class_name
from fusion_perception.recordings.sample import Sample
from fusion_perception.training.scenes import CLUTTER, TrainingScene, in_channels

MIN_EXAMPLES = 5
BATCH = 48


def choose(
    samples: Sequence[Sample],
    asked: Sequence[str],
    built_in: Sequence[str],
    before: Likes,
    report: Callable[[str], None],
) -> Likes:
    """The pack's, those asked for as NAME or NAME=LIKE, and all that a labelled set has."""
    sizes = defaultdict(list)
    found = set[str]()
    for labels in (sample.labels for sample in samples if sample.labels):
        found |= set(labels.boxes.names.tolist()) - {*built_in, "unknown"}
        for kind, size in zip(labels.kinds, labels.boxes.size, strict=True):
            sizes[class_name(kind)].append(size)
    wanted = {str(class_name(name)): str(class_name(like)) for name, _, like in (a.partition("=") for a in asked)}
    likes: dict[str, str] = dict(before)
    for name, like in (dict.fromkeys(sorted(found - set(before)), "") | wanted).items():
        if name in (*CLASSES, "unknown"):
            raise PerceptionError(f"--own-class {name} is a built-in class. Leave it out.")
        if len(sizes[name]) < MIN_EXAMPLES:
            text = f"The class {name} has {len(sizes[name])} boxes to learn from, and needs {MIN_EXAMPLES}."
            if name in wanted:
                raise PerceptionError(f"{text} The labels have: {', '.join(str(k) for k, v in sizes.items() if v)}.")
            report(f"warning: {text} They are ignored. Check its spelling, or label more.")
            continue
        likes[name] = like or CLASSES[abs(np.log(np.median(sizes[name], axis=0) / TYPICAL_SIZE_M)).sum(axis=1).argmin()]
        report(f"Own class {name}: {len(sizes[name])} boxes, found and tracked like a {likes[name]}.")
    return validated(RootModel[Likes], likes, "--own-class").root


def class_rows(
    built_in: Sequence[str], likes: Likes, known: Sequence[ObjectClass], samples: Sequence[Sample] = ()
) -> tuple[ObjectClass, ...]:
    """The pack's table. Known rows stay, since a user may have edited them; a new one gets its labels' median size."""
    rows = {name: STANDARD[name] for name in built_in} | {name: own_class(name, like) for name, like in likes.items()}
    labelled = Boxes.join([sample.labels.boxes for sample in samples if sample.labels])
    for name in likes:
        if len(sizes := labelled.size[labelled.names == name]):
            rows[name] = replace(rows[name], size_m=tuple(np.median(sizes, axis=0).round(2).tolist()))
    return tuple((rows | {row.name: row for row in known}).values())


def named(sample: Sample, likes: Likes) -> Sample:
    """Objects whose kind is one of the pack's own classes get that class."""
    assert sample.labels is not None
    boxes = sample.labels.boxes
    kinds = [str(class_name(kind)) for kind in sample.labels.kinds]
    names = [kind if kind in likes else name for kind, name in zip(kinds, boxes.names.tolist(), strict=True)]
    return replace(sample, labels=replace(sample.labels, boxes=boxes.named(names)))


def as_standard(sample: Sample, likes: Likes) -> Sample:
    """For the networks that know no own class: each is the one that it is like, and any other class is `unknown`."""
    assert sample.labels is not None
    boxes = replace(sample.labels.boxes, classes=STANDARD)
    names = [
        likes.get(name, name if name in STANDARD.names else "unknown") for name in sample.labels.boxes.names.tolist()
    ]
    return replace(sample, labels=replace(sample.labels, boxes=boxes.named(names)))


def as_proposed(sample: Sample, likes: Likes) -> Sample:
    """With the classes of the networks' channels alone. A cone has none, and is left out."""
    labels = as_standard(sample, likes).labels
    assert labels is not None
    labels = replace(labels, boxes=in_channels(labels.boxes))
    return replace(sample, labels=labels[labels.boxes.label != CLUTTER])


class NamerSamples:
    """As many of each class. `scenes` also hold plain objects of the classes that they are like."""

    def __init__(self, scenes: Sequence[TrainingScene], likes: Likes) -> None:
        self._like_of = likes
        self._likes = np.array([CLASSES.index(like) for like in likes.values()])
        self._objects: dict[str, list[tuple[Boxes, Array]]] = defaultdict(list)
        for scene in scenes:
            boxes = scene.boxes[np.isin(scene.boxes.names, [*likes, *likes.values()])]
            for row, near in enumerate(boxes.contains(scene.points, 2 * CONTEXT_M)):
                self._objects[str(boxes.names[row])].append((boxes[[row]], scene.points[near, :3]))
        self.present = np.isin(list(likes), list(self._objects))

    def batch(self, rng: np.random.Generator, progress: float, multiple: int = 1) -> dict[str, Array]:
        pools = list(self._objects.values())
        drawn = [pools[i % len(pools)] for i in rng.permutation(max(BATCH, len(pools)))]
        inputs = []
        boxes = []
        for box, points in (pool[rng.integers(len(pool))] for pool in drawn):
            # The detector's sizes lean towards those of the built-in class.
            size = box.size * (TYPICAL_SIZE_M[self._proposed_as(box)] / box.size) ** rng.uniform(-0.1, 0.6)
            center = box.center + rng.normal(0, 0.03, 3) * size
            yaw = box.yaw + rng.normal(0, 0.1)
            boxes.append(replace(box, center=center, size=size * np.exp(rng.normal(0, 0.05, 3)), yaw=yaw))
            inputs.append(encode(points[rng.random(len(points)) < rng.uniform(0.4, 1.3)], boxes[-1])[0][0])
        every = Boxes.join(boxes)
        numbers = {name: number for number, name in enumerate(self._like_of, 1)}
        return {
            "points": np.concatenate(inputs),
            "name": np.array([numbers.get(name, 0) for name in every.names.tolist()]),
            "possible": (self._proposed_as(every)[:, None] == self._likes) & self.present,
        }

    def _proposed_as(self, boxes: Boxes) -> Array:
        return np.array([CLASSES.index(self._like_of.get(name, name)) for name in boxes.names.tolist()])
