"""Which boxes of a stretch are one object, by the live tracker run forwards and backwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion_perception.tools.autolabel.clips import ClipFrame
from fusion_perception.tracking.tracker import Tracker

WEAKEST = 0.1
Sight = tuple[int, int]  # a frame, and a row of its boxes


def link(moments: Sequence[ClipFrame]) -> list[list[Sight]]:
    """Every box is in one chain. A track is unsure of its speed as it begins, which is its end in the other run."""
    forwards = _links(moments, 1)
    backwards = _links(moments, -1)
    after: dict[Sight, Sight] = {}
    before: dict[Sight, Sight] = {}
    both = forwards & backwards
    for first, second in sorted(forwards | backwards, key=lambda p: (p not in both, p[1][0] - p[0][0], p)):
        if first not in after and second not in before:
            after[first] = second
            before[second] = first
    sights = [(at, row) for at, moment in enumerate(moments) for row in range(len(moment.boxes))]
    chains = [[sight] for sight in sights if sight not in before]
    for chain in chains:
        while chain[-1] in after:
            chain.append(after[chain[-1]])
    return chains


def _links(moments: Sequence[ClipFrame], direction: int) -> set[tuple[Sight, Sight]]:
    tracker = Tracker()
    last = dict[int, Sight]()
    links = set()
    for at, moment in list(enumerate(moments))[::direction]:
        ego = moment.frame.ego
        if ego and ego.twist is not None:
            ego = replace(ego, twist=direction * ego.twist)
        seen = tracker.update(direction * moment.frame.stamp_ns, ego, moment.boxes, WEAKEST).seen
        for number, center in zip(seen.ids.tolist(), seen.boxes.center, strict=True):
            sight = at, int(np.abs(moment.boxes.center - center).sum(axis=1).argmin())
            if number in last:
                links.add((min(last[number], sight), max(last[number], sight)))
            last[number] = sight
    return links
