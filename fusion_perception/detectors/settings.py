"""The settings that the commands and the nodes give to a detector."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator, Field

from fusion_perception.files import Strict
from fusion_perception.runtime import Backend, Precision

STAGES = ("early", "cascade", "feature", "late", "radar", "monocular")
DEFAULT_STAGES = "early,feature,late,radar,monocular"  # the cascade costs time, and has shown no gain
RANGE_M = (10.0, 120.0)  # least and most
DEFAULT_RANGE_M = 70.0
WEAK_SHARE = 0.5  # boxes down to this part of min_score are handed to the tracker


def parse_stages(text: str) -> str:
    """A list with commas, in a fixed order and spelling."""
    named = set(text.lower().replace(",", " ").split()) - {"none"}
    if unknown := named - set(STAGES):
        raise ValueError(f"{min(unknown)!r} is no stage. Choose from {', '.join(STAGES)}, or none")
    return ",".join(stage for stage in STAGES if stage in named) or "none"


class DetectorSettings(Strict):
    model: str = "default"
    backend: Backend = "auto"
    precision: Precision = "auto"
    stages: Annotated[str, AfterValidator(parse_stages)] = DEFAULT_STAGES
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.4
    range_m: Annotated[float, Field(ge=RANGE_M[0], le=RANGE_M[1])] = DEFAULT_RANGE_M
