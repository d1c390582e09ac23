"""From a pack's architecture to its detector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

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

Report = Callable[[str], None]
Loader = Callable[[Pack, DetectorSettings, Report, Timer], Detector]


def load_detector(settings: DetectorSettings, report: Report, timer: Timer = untimed) -> Detector:
    pack = load_pack(settings.model)
    return _loader_of(pack)(pack, settings, report, timer)


def imported_card(pack: Pack) -> ImportedCard | None:
    """None for an architecture that runs its own networks."""
    loader = _loader_of(pack)
    return loader.card(pack) if isinstance(loader, _Imported) else None


def _loader_of(pack: Pack) -> Loader:
    """A new architecture adds its arm here."""
    match pack.card.architecture:
        case "pillar_fusion":
            return lambda pack, *others: PillarFusionDetector(PillarFusionPack.of(pack), *others)
        case "centerpoint":
            return _Imported(CenterPointCard)
        case "pointpillars":
            return _Imported(PointPillarsCard)
        case other:
            raise PerceptionError(
                f"{pack.folder / CARD} has the architecture {other!r}, and this release knows pillar_fusion, "
                "centerpoint and pointpillars. Install the release that wrote the pack."
            )


@dataclass(frozen=True)
class _Imported:
    """The loader of a pillar network that `import-model` has converted."""

    card_type: type[ImportedCard]

    def card(self, pack: Pack) -> ImportedCard:
        return validated(self.card_type, pack.card.model_dump(), pack.folder / CARD)

    def __call__(self, pack: Pack, settings: DetectorSettings, report: Report, timer: Timer) -> Detector:
        return ImportedDetector(self.card(pack), pack, settings, report, timer)
