"""Which boxes of a clip are one object, by the live tracker run forwards and backwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion_perception.tools.autolabel.clips import ClipFrame
from fusion_perception.tracking.tracker import Tracker

MIN_TRACK_SCORE = 0.1
BoxIndex = tuple[int, int]  # a frame, and a row of its boxes


def link(clip: Sequence[ClipFrame]) -> list[list[BoxIndex]]:
    """Every box is in one chain. A track is unsure of its speed as it begins, which is its end in the other run."""
    forwards = _links(clip, 1)
    backwards = _links(clip, -1)
    after: dict[BoxIndex, BoxIndex] = {}
    before: dict[BoxIndex, BoxIndex] = {}
    both = forwards & backwards
    # Links that both runs made go first, and then those over the fewest frames.
    ranked = sorted(forwards | backwards, key=lambda pair: (pair not in both, pair[1][0] - pair[0][0], pair))
    for first, second in ranked:
        if first not in after and second not in before:
            after[first] = second
            before[second] = first
    indices = [(at, row) for at, clip_frame in enumerate(clip) for row in range(len(clip_frame.boxes))]
    chains = [[index] for index in indices if index not in before]
    for chain in chains:
        while chain[-1] in after:
            chain.append(after[chain[-1]])
    return chains


def _links(clip: Sequence[ClipFrame], direction: int) -> set[tuple[BoxIndex, BoxIndex]]:
    tracker = Tracker()
    last = dict[int, BoxIndex]()
    links = set()
    for at, clip_frame in list(enumerate(clip))[::direction]:
        ego = clip_frame.frame.ego
        if ego and ego.twist is not None:
            ego = replace(ego, twist=direction * ego.twist)
        seen = tracker.update(direction * clip_frame.frame.stamp_ns, ego, clip_frame.boxes, MIN_TRACK_SCORE).seen
        for number, center in zip(seen.ids.tolist(), seen.boxes.center, strict=True):
            index = at, int(np.abs(clip_frame.boxes.center - center).sum(axis=1).argmin())
            if number in last:
                links.add((min(last[number], index), max(last[number], index)))
            last[number] = index
    return links
