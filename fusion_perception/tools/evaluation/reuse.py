"""What need not be done twice when the same frames are run many times."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.pillar_fusion.backends import load_finder
from fusion_perception.detectors.pillar_fusion.bev import grid_side
from fusion_perception.detectors.pillar_fusion.detector import PillarFusionDetector
from fusion_perception.detectors.pillar_fusion.finder import HostFinder
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.protocol import Detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.sample import Sample, Sweep
from fusion_perception.runtime import Network

MAX_KEPT_BYTES = 2**30
MAX_KEPT_IMAGES = 20_000

Read = TypeVar("Read")


class CloudCache:
    """Keeps the clouds that are read first. Runs go through all frames in turn, so evicting any would gain nothing."""

    def __init__(self) -> None:
        self._kept: dict[int, Any] = {}
        self._free_bytes = MAX_KEPT_BYTES

    def holding(self, sample: Sample) -> Sample:
        radars = tuple(replace(radar, read=partial(self._once, radar.read)) for radar in sample.radars)
        return replace(sample, read=partial(self._once, sample.read), radars=radars)

    def _once(self, read: Callable[[], Read]) -> Read:
        if id(read) in self._kept:
            kept: Read = self._kept[id(read)]
            return kept
        value = read()
        arrays: list[Any] = [value.points, value.beams] if isinstance(value, Sweep) else [value]
        self._free_bytes -= sum(array.nbytes for array in arrays if array is not None)
        if self._free_bytes >= 0:
            self._kept[id(read)] = value
        return value


def caching_detector(settings: DetectorSettings, report: Callable[[str], None]) -> Detector:
    """On a CPU, its camera network runs once for inputs that are byte for byte the same."""
    if load_pack(settings.model).card.architecture != "pillar_fusion":
        return load_detector(settings, report)
    pack = load_pillar_fusion_pack(settings.model)
    side = grid_side(settings.range_m)
    finder = load_finder(pack, settings.backend, settings.precision, side, report)
    if isinstance(finder, HostFinder) and pack.card.camera:
        finder = replace(finder, networks=finder.networks | {"camera": partial(_recall, {}, finder.networks["camera"])})
    return PillarFusionDetector(pack, settings, report, finder=finder)


def _recall(known: dict[object, Array], network: Network, image: Array) -> Array:
    key = image.shape, hashlib.sha256(image.tobytes()).digest()
    found = known[key] if key in known else network(image)
    if len(known) < MAX_KEPT_IMAGES:
        known[key] = found
    return found.copy()
