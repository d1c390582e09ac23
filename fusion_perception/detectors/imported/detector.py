"""An imported network proposes, and our refiner, cameras and radars follow it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fusion_perception.detectors.imported.card import ImportedCard, fusion_pack_of
from fusion_perception.detectors.imported.proposals import propose
from fusion_perception.detectors.imported.session import Session
from fusion_perception.detectors.pack import Pack
from fusion_perception.detectors.pillar_fusion.detector import PillarFusionDetector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.geometry.arrays import Array
from fusion_perception.timer import Timer


class ImportedDetector:
    def __init__(
        self,
        card: ImportedCard,
        pack: Pack,
        settings: DetectorSettings,
        report: Callable[[str], None],
        timer: Timer,
    ) -> None:
        self._card = card
        self._file = pack.folder / self._card.network.name
        self._session = Session(self._card, pack, settings, report)
        self._fusion = PillarFusionDetector(fusion_pack_of(pack), settings, report, timer)
        self._timer = timer

    @property
    def backend(self) -> str:
        return " and ".join(dict.fromkeys([self._session.name, self._fusion.backend]))

    def detect(self, frame: CalibratedFrame) -> Detections:
        """Without a LiDAR, or with boxes from elsewhere, the imported network has nothing to do."""
        if frame.ground is None or not len(frame.points) or frame.external_boxes is not None:
            return self._fusion.detect(frame)
        boxes = propose(self._card, self._checked_run, frame)
        self._timer("imported network")
        found = self._fusion.detect(replace(frame, external_boxes=boxes))
        return replace(found, frame=frame, diagnostics=(*found.diagnostics, *self._session.diagnostics))

    def warm_up(self) -> None:
        self._card.decode(self._checked_run(self._card.encode(np.zeros((1, 4))))[0])
        self._fusion.warm_up()

    def _checked_run(self, inputs: Array) -> Array:
        """NaN would pass no threshold, and so read as a clear road."""
        output = self._session(inputs)
        if not np.isfinite(output).all():
            raise PerceptionError(f"{self._file} gave NaN or infinity. Check its weights, and import them again.")
        return output
