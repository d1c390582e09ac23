"""From a pack's architecture to its detector."""

from __future__ import annotations

from collections.abc import Callable

from fusion_perception.detectors.centerpoint.card import CenterPointCard
from fusion_perception.detectors.imported.card import ImportedCard
from fusion_perception.detectors.imported.detector import ImportedDetector
from fusion_perception.detectors.pack import CARD, Pack, load_pack
from fusion_perception.detectors.pillar_fusion.detector import PillarFusionDetector
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack
from fusion_perception.detectors.pointpillars.card import PointPillarsCard
from fusion_perception.detectors.protocol import Detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.timer import Timer, untimed


def load_detector(settings: DetectorSettings, report: Callable[[str], None], timer: Timer = untimed) -> Detector:
    pack = load_pack(settings.model)
    if card := imported_card(pack):
        return ImportedDetector(card, pack, settings, report, timer)
    return PillarFusionDetector(PillarFusionPack.of(pack), settings, report, timer)


def imported_card(pack: Pack) -> ImportedCard | None:
    """None for our own architecture."""
    file = pack.folder / CARD
    match pack.card.architecture:
        case "pillar_fusion":
            return None
        case "centerpoint":
            return validated(CenterPointCard, pack.card.model_dump(), file)
        case "pointpillars":
            return validated(PointPillarsCard, pack.card.model_dump(), file)
        case other:
            raise PerceptionError(
                f"{file} has the architecture {other!r}, and this release knows pillar_fusion, centerpoint and "
                "pointpillars. Install the release that wrote the pack."
            )
