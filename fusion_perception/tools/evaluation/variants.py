"""The runs of the detector that `eval`'s repeatable options ask for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.files import validated
from fusion_perception.frames import KINDS, Kind
from fusion_perception.ingest.discovery import parse_kinds


@dataclass(frozen=True)
class Variant:
    name: str
    settings: DetectorSettings
    kinds: tuple[Kind, ...]
    beam_step: int
    track_score: float  # tracking and safety are scored from this score up


def variants(
    options: dict[str, object],
    models: Sequence[str],
    sensors: Sequence[str],
    stages: Sequence[str],
    beam_steps: Sequence[int],
    track_score: float | None,
) -> list[Variant]:
    """Every combination. A name tells the model, and of the rest what differs between runs."""
    named = zip(short_names([Path(model) for model in models]), models, strict=True)
    kinds_asked = list(dict.fromkeys(map(parse_kinds, sensors))) or [KINDS]
    track_score = DetectorSettings().min_score if track_score is None else track_score
    found = []
    stages_asked = stages or [DetectorSettings().stages]
    for (name, model), kinds, chosen, step in product(named, kinds_asked, stages_asked, beam_steps or [1]):
        settings = validated(DetectorSettings, options | {"model": model, "stages": chosen}, "Options")
        parts = [
            name,
            "+".join(kinds) if len(kinds_asked) > 1 else "",
            f"stages {settings.stages.replace(',', '+')}" if len(stages) > 1 else "",
            f"1 beam in {step}" if step > 1 else "",
        ]
        found.append(Variant(", ".join(filter(None, parts)), settings, kinds, step, track_score))
    return found


def short_names(paths: Sequence[Path]) -> list[str]:
    """As few of their last parts as tell them apart."""
    parts = [path.absolute().parts for path in paths]
    depth = next((n for n in range(1, 9) if len({each[-n:] for each in parts}) == len(set(parts))), 0)
    return [str(Path(*each[-depth:])) for each in parts]
