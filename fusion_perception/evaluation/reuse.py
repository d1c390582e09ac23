"""What need not be done twice when the same frames are run many times."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fusion_perception.recordings.sample import Sample, Sweep

MOST_KEPT_BYTES = 2**30

Read = TypeVar("Read")


class Shelf:
    """Keeps the clouds that are read first. Runs go through all frames in turn, so evicting any would gain nothing."""

    def __init__(self) -> None:
        self._kept: dict[int, Any] = {}
        self._room = MOST_KEPT_BYTES

    def holding(self, sample: Sample) -> Sample:
        radars = tuple(replace(radar, read=partial(self._once, radar.read)) for radar in sample.radars)
        return replace(sample, read=partial(self._once, sample.read), radars=radars)

    def _once(self, read: Callable[[], Read]) -> Read:
        if id(read) in self._kept:
            kept: Read = self._kept[id(read)]
            return kept
        value = read()
        arrays: list[Any] = [value.points, value.beams] if isinstance(value, Sweep) else [value]
        self._room -= sum(array.nbytes for array in arrays if array is not None)
        if self._room >= 0:
            self._kept[id(read)] = value
        return value
