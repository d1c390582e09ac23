"""The protocols that `eval` knows, and one run scored by them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fusion_perception.errors import PerceptionError
from fusion_perception.tools.evaluation.centre_ap import BY_RANGE, CENTRE, FAR_CENTRE
from fusion_perception.tools.evaluation.kitti_ap import KITTI_AP
from fusion_perception.tools.evaluation.nuscenes_ap import NUSCENES_AP
from fusion_perception.tools.evaluation.pool import Case, Pool
from fusion_perception.tools.evaluation.safety import SAFETY
from fusion_perception.tools.evaluation.scores import Scores, ScoringProtocol
from fusion_perception.tools.evaluation.tracking import KITTI_TRACKING, TRACKING
from fusion_perception.tools.evaluation.waymo_ap import WAYMO_AP

PROTOCOLS = {
    p.name: p for p in (KITTI_AP, NUSCENES_AP, WAYMO_AP, CENTRE, FAR_CENTRE, BY_RANGE, TRACKING, KITTI_TRACKING, SAFETY)
}


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """One detector's boxes on all the frames."""

    name: str
    origin: dict[str, object]  # the results' path, or the detector's settings
    missing_frames: int  # frames for which it gave nothing, not even an empty list
    pool: Pool
    scores: dict[str, Scores]  # by protocol
    parts: list[dict[str, Scores]]  # the same for each data set, where several were pooled


def parse_protocols(text: str | None) -> list[ScoringProtocol] | None:
    if text is None:
        return None
    names = dict.fromkeys(name.strip().lower() for name in text.split(","))
    if not names.keys() <= PROTOCOLS.keys():
        raise PerceptionError(f"--protocol {text!r} is not known. Choose from {', '.join(PROTOCOLS)}, with commas.")
    return [PROTOCOLS[name] for name in names]


def score_pool(pool: Pool, asked: Sequence[ScoringProtocol] | None = None) -> dict[str, Scores]:
    """By the protocols asked for, or else by all that suit the frames."""
    for protocol in asked or ():
        if reason := protocol.lacks(pool):
            raise PerceptionError(f"--protocol {protocol.name} does not fit: {reason}. Leave it out.")
    chosen = asked or [each for each in PROTOCOLS.values() if each.usual(pool) and not each.lacks(pool)]
    return {protocol.name: protocol.score(pool) for protocol in chosen}


def score_run(
    name: str,
    origin: dict[str, object],
    missing_frames: int,
    parts: list[list[Case]],
    asked: Sequence[ScoringProtocol] | None,
) -> ScoredRun:
    pool = Pool([case for part in parts for case in part])
    each = [score_pool(Pool(part), asked) for part in parts] if len(parts) > 1 else []
    return ScoredRun(name, origin, missing_frames, pool, score_pool(pool, asked), each)
