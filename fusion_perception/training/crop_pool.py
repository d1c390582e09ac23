"""The crops for GT sampling, and how often each is drawn."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.geometry.arrays import Array
from fusion_perception.training.scenes import CAR, CLUTTER, Crop, Origin

CLASS_SHARES = {
    "car": 0.41,
    "van": 0.04,
    "truck": 0.14,
    "bus": 0.05,
    "pedestrian": 0.16,
    "cyclist": 0.1,
    "motorcyclist": 0.07,
    "traffic_cone": 0.03,
}
# Within a class, among the origins that it has. Real cars abound, and real trucks and riders are few and alike.
ORIGIN_SHARES: dict[str, dict[Origin, float]] = {
    "car": {"labelled": 0.94, "simulated": 0.06},
    "van": {"labelled": 0.7, "simulated": 0.3},
    "truck": {"labelled": 0.4, "simulated": 0.6},
    "bus": {"labelled": 0.25, "simulated": 0.75},
    "pedestrian": {"labelled": 0.52, "simulated": 0.3, "boxless": 0.18},
    "cyclist": {"labelled": 0.63, "simulated": 0.22, "boxless": 0.15},
    "motorcyclist": {"labelled": 0.4, "simulated": 0.4, "boxless": 0.25},
    "traffic_cone": {"labelled": 0.4, "simulated": 0.3, "boxless": 0.3},
}
VAN_HEIGHT_M = 1.9  # cars from here up have a share of their own, since they are what light trucks resemble
MAX_CROP_SHARE = 0.002  # a class with a handful of crops would be learnt by heart
CANDIDATES = 6  # for a neighbour, of which the one that was seen at the most similar range is taken


class CropPool:
    def __init__(self, crops: list[Crop], class_shares: Mapping[str, float]) -> None:
        self._clutter = [crop for crop in crops if crop.label == CLUTTER]
        self._crops = [crop for crop in crops if crop.label != CLUTTER]
        self._labels = np.array([crop.label for crop in self._crops], int)
        odds = _odds(self._crops, class_shares)
        self._cumulative = np.cumsum(odds)
        self._cumulative_by_label = {label: np.cumsum(odds * (self._labels == label)) for label in set(self._labels)}
        layouts = defaultdict[str, list[Crop]](list)
        layout_odds = defaultdict[str, float](float)
        for crop, share in zip(self._crops, odds, strict=True):
            if crop.origin == "labelled":
                layouts[crop.frame].append(crop)
                layout_odds[crop.frame] += share * (1 if crop.label == CAR else 0.3)
        self._layouts = list(layouts.values())
        self._cumulative_layouts = np.cumsum(list(layout_odds.values()))

    def objects(self, count: int, rng: np.random.Generator) -> list[Crop]:
        return [self._crops[i] for i in draw(self._cumulative, count, rng)]

    def layouts(self, count: int, rng: np.random.Generator) -> list[list[Crop]]:
        """Each holds the objects of one frame."""
        return [self._layouts[i] for i in draw(self._cumulative_layouts, count, rng)]

    def clutter(self, count: int, rng: np.random.Generator) -> list[Crop]:
        return [self._clutter[i] for i in rng.integers(len(self._clutter), size=count)] if self._clutter else []

    def group(self, label: int, count: int, rng: np.random.Generator) -> list[Crop]:
        """Of one class, and about as dense as each other. Empty where the pool lacks that class."""
        if label not in self._cumulative_by_label:
            return []
        drawn = draw(self._cumulative_by_label[label], 1 + CANDIDATES * (count - 1), rng)
        first, *others = (self._crops[i] for i in drawn)
        others.sort(key=lambda crop: abs(math.log(crop.range_m / first.range_m)))
        return [first, *others[: count - 1]]


def draw(cumulative_odds: Array, count: int, rng: np.random.Generator) -> list[int]:
    """Indices, with replacement. There are none where there is nothing to draw from."""
    if not len(cumulative_odds):
        return []
    return list(np.searchsorted(cumulative_odds, rng.random(count) * cumulative_odds[-1]))


def _odds(crops: list[Crop], class_shares: Mapping[str, float]) -> Array:
    # One object keeps its size through a drive. Its many crops count for little more than a few.
    sizes = [crop.box[3:6].tobytes() for crop in crops]
    repeats = Counter(sizes)
    odds = np.array([repeats[size] ** -0.5 for size in sizes])
    names = np.array([STANDARD.names[crop.label] for crop in crops], str)
    names = np.where((names == "car") & (np.array([crop.box[5] for crop in crops]) >= VAN_HEIGHT_M), "van", names)
    origins = np.array([crop.origin for crop in crops], str)
    for name, class_share in class_shares.items():
        parts = {origin: (names == name) & (origins == origin) for origin in ORIGIN_SHARES[name]}
        shares = {origin: share for origin, share in ORIGIN_SHARES[name].items() if parts[origin].any()}
        for origin, share in shares.items():
            wanted = class_share * share / sum(shares.values())
            odds[parts[origin]] *= min(wanted / odds[parts[origin]].sum(), MAX_CROP_SHARE)
    return odds
