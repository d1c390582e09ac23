"""From a pack's architecture to its detector."""

from __future__ import annotations

from collections.abc import Callable

from fusion_perception.detectors.pack import CARD, load_pack
from fusion_perception.detectors.pillar_fusion.detector import PillarFusionDetector
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack
from fusion_perception.detectors.protocol import Detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.timer import Timer, untimed


def load_detector(settings: DetectorSettings, report: Callable[[str], None], timer: Timer = untimed) -> Detector:
    pack = load_pack(settings.model)
    match pack.card.architecture:
        case "pillar_fusion":
            return PillarFusionDetector(PillarFusionPack.of(pack), settings, report, timer)
        case other:
            raise PerceptionError(
                f"{pack.folder / CARD} has the architecture {other!r}, and this release knows pillar_fusion. "
                "Install the release that wrote the pack."
            )
