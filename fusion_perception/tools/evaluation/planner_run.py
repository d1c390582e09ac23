"""A run that also writes what a planner would get.

AP needs weak boxes, which a planner never sees. Leaving them out afterwards would not do, since they have claimed
points that would else be unknown obstacles. So the same detections go through a second scene, at the planner's score.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.protocol import Detector
from fusion_perception.detectors.settings import WEAK_SHARE
from fusion_perception.frames import Detections, Kind
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.ingest.selection import Selection
from fusion_perception.pipeline import Scene
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.results import Write
from fusion_perception.runner import OfflineRunner

PLANNER_LINES = "planner.jsonl"


class PlannerRunner(OfflineRunner):
    def __init__(
        self,
        recording: Recording,
        rig: Rig,
        kinds: Collection[Kind],
        min_score: float,
        write: Write,
        for_ap: bool = False,
    ) -> None:
        """`write` is given each frame with the planner's tracks in place of its boxes.

        `for_ap` spares the run's own frames their unknown obstacles, which no AP counts.
        """
        super().__init__(recording, rig.model_copy(update={"unknown_obstacles": False}) if for_ap else rig, kinds)
        self._scene = Scene(rig)
        self._min_score = min_score
        self._write = write

    def detect(self, detector: Detector, selections: Iterator[Selection] | None = None) -> Iterator[Detections]:
        for detections in super().detect(detector, selections):
            result = self._scene.update(with_min_score(detections, self._min_score))
            self._write(replace(result, seen=result.tracks or result.seen))
            yield detections


def with_min_score(detections: Detections, min_score: float) -> Detections:
    """As the detector would have given them, where that score is higher than its own."""
    if detections.boxes is None or min_score <= detections.min_score:
        return detections
    boxes = Boxes.join([part for part in (detections.boxes, detections.weak) if part is not None])
    strong = boxes.score >= min_score
    weak = ~strong & (boxes.score >= WEAK_SHARE * min_score)
    return replace(detections, boxes=boxes[strong], weak=boxes[weak], min_score=min_score)
