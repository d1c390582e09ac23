"""What need not be done twice when the same frames are run many times."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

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
from fusion_perception.runtime import Network, each_output

MAX_KEPT_BYTES = 2**30
MAX_KEPT_OUTPUT_BYTES = 2**28  # of each network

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
    """On a CPU, each network runs once for inputs that are byte for byte the same."""
    if load_pack(settings.model).card.architecture != "pillar_fusion":
        return load_detector(settings, report)
    pack = load_pillar_fusion_pack(settings.model)
    side = grid_side(settings.range_m)
    finder = load_finder(pack, settings.backend, settings.precision, side, report)
    if isinstance(finder, HostFinder):
        finder = replace(finder, networks={role: _NetworkCache(network) for role, network in finder.networks.items()})
    return PillarFusionDetector(pack, settings, report, finder=finder)


class _NetworkCache:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._outputs: dict[object, Array] = {}
        self._free_bytes = MAX_KEPT_OUTPUT_BYTES

    def __call__(self, *inputs: Array) -> Array:
        key = tuple((each.shape, hashlib.sha256(np.ascontiguousarray(each).data).digest()) for each in inputs)
        if key in self._outputs:
            return deepcopy(self._outputs[key])
        output = self._network(*inputs)
        self._free_bytes -= sum(part.nbytes for part in each_output(output))
        if self._free_bytes >= 0:
            self._outputs[key] = deepcopy(output)
        return output
