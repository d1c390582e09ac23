"""The checks of what the sensors' data shows, once the vehicle's motion is known."""

from __future__ import annotations

from fusion_perception.frames import PlacedFrame
from fusion_perception.health.blank_image import check_images
from fusion_perception.health.codes import Diagnostic
from fusion_perception.health.frozen import FrozenCheck
from fusion_perception.health.rules import unusable
from fusion_perception.health.sweep_age import SweepAgeCheck
from fusion_perception.health.travel_check import TravelCheck
from fusion_perception.preprocess.extrinsics import Extrinsics


class DataChecks:
    def __init__(self, extrinsics: Extrinsics) -> None:
        self.frozen = FrozenCheck()
        self._extrinsics = extrinsics
        self._epoch: int | None = None

    def check(self, placed: PlacedFrame) -> list[Diagnostic]:
        if placed.epoch != self._epoch:
            self._epoch = placed.epoch
            self._travel = TravelCheck(self._extrinsics)
            self._age = SweepAgeCheck()
        evidence = check_images(placed)
        evidence += self.frozen.check(placed.without(unusable(evidence)))  # a black image repeats too
        sound = placed.without(unusable(evidence))
        return evidence + self._travel.check(sound) + self._age.check(sound)
