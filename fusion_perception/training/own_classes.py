"""The user's own classes: which there are, what each is like, and how the network that names them learns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import RootModel

from fusion_perception.detectors.pack import Likes
from fusion_perception.detectors.pillar_fusion.refiner import CONTEXT_M, encode
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import CLASSES, NAME, TYPICAL_SIZE_M, Boxes
from fusion_perception.recordings.labelled.label_files import class_name
from fusion_perception.recordings.sample import Sample
from fusion_perception.training.scenes import TrainingScene

MIN_EXAMPLES = 5
BATCH = 48


def choose(samples: Sequence[Sample], asked: Sequence[str], before: Likes, report: Callable[[str], None]) -> Likes:
    """The pack's, those asked for as NAME or NAME=LIKE, and all that a labelled set has."""
    sizes = defaultdict(list)
    found = set[str]()
    for labels in (sample.labels for sample in samples if sample.labels):
        found |= set(labels.boxes.name.tolist()) - {""}
        for kind, size in zip(labels.kinds, labels.boxes.size, strict=True):
            sizes[class_name(kind)].append(size)
    wanted = {str(class_name(name)): str(class_name(like)) for name, _, like in (a.partition("=") for a in asked)}
    likes: dict[str, str] = dict(before)
    for name, like in (dict.fromkeys(sorted(found - set(before)), "") | wanted).items():
        if name in CLASSES:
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


def named(sample: Sample, likes: Likes) -> Sample:
    """Objects of an own class get its name, and the label that it is like."""
    assert sample.labels is not None
    boxes = sample.labels.boxes
    kinds = [str(class_name(kind)) for kind in sample.labels.kinds]
    label = [CLASSES.index(likes[kind]) if kind in likes else was for kind, was in zip(kinds, boxes.label, strict=True)]
    name = np.array([kind if kind in likes else "" for kind in kinds], NAME)
    return replace(sample, labels=replace(sample.labels, boxes=replace(boxes, label=np.array(label, int), name=name)))


class NamerSamples:
    """As many of each class. `scenes` also hold plain objects of the classes that they are like."""

    def __init__(self, scenes: Sequence[TrainingScene], likes: Likes) -> None:
        self._names = ["", *likes]
        self._likes = np.array([CLASSES.index(like) for like in likes.values()])
        self._objects: dict[tuple[int, str], list[tuple[Boxes, Array]]] = defaultdict(list)
        for scene in scenes:
            boxes = scene.boxes[np.isin(scene.boxes.label, self._likes)]
            for row, near in enumerate(boxes.contains(scene.points, 2 * CONTEXT_M)):
                self._objects[boxes.label[row], boxes.name[row]].append((boxes[[row]], scene.points[near, :3]))
        self.present = np.isin(list(likes), [name for _, name in self._objects])

    def batch(self, rng: np.random.Generator, progress: float) -> dict[str, Array]:
        pools = list(self._objects.values())
        drawn = [pools[i % len(pools)] for i in rng.permutation(max(BATCH, len(pools)))]
        inputs, boxes = [], []
        for box, points in (pool[rng.integers(len(pool))] for pool in drawn):
            # The detector's sizes lean towards those of the built-in class.
            size = box.size * (TYPICAL_SIZE_M[box.label] / box.size) ** rng.uniform(-0.1, 0.6)
            center = box.center + rng.normal(0, 0.03, 3) * size
            yaw = box.yaw + rng.normal(0, 0.1)
            boxes.append(replace(box, center=center, size=size * np.exp(rng.normal(0, 0.05, 3)), yaw=yaw))
            inputs.append(encode(points[rng.random(len(points)) < rng.uniform(0.4, 1.3)], boxes[-1])[0][0])
        every = Boxes.join(boxes)
        return {
            "points": np.concatenate(inputs),
            "name": np.array([self._names.index(name) for name in every.name]),
            "possible": (every.label[:, None] == self._likes) & self.present,
        }
