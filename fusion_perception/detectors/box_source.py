"""Another detector's boxes, matched to our frames by stamp. A frame that gets none stops the planner."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.frames import BOX_SOURCE, CalibratedFrame
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic

SLOP_NS = 50_000_000  # half the period of a 10 Hz LiDAR
MIN_SIZE_M = 0.05
_STOP = Diagnostic(
    "detector",
    Code.NO_BOXES,
    f"The box source gave nothing usable, so the planner topics have stopped. See the message of `{BOX_SOURCE}`.",
)


@dataclass(frozen=True, eq=False)
class StampedBoxes:
    stamp_ns: int
    frame_id: str
    boxes: Boxes


def is_finite(boxes: Boxes) -> bool:
    return bool(np.isfinite(np.column_stack([boxes.center, boxes.size, boxes.yaw, boxes.score])).all())


class BoxSource:
    def __init__(self, name: str, answers: Sequence[StampedBoxes] = ()) -> None:
        self.name = name
        self.answers = answers  # in order of stamp
        self._classes = STANDARD  # It only grows, so that a label means one class throughout a run.

    def attach(self, frame: CalibratedFrame) -> CalibratedFrame:
        """The frame with its boxes, or else with the reason why it has none."""
        found = self._boxes_of(frame)
        if isinstance(found, Diagnostic):
            return replace(frame, diagnostics=(*frame.diagnostics, found, _STOP))
        new_rows = (row for row in found.classes.rows if row.name not in self._classes.names)
        self._classes = self._classes.with_rows(new_rows)
        boxes = replace(found.in_table(self._classes), size=found.size.clip(min=MIN_SIZE_M), frame=frame.frame_id)
        return replace(frame, external_boxes=boxes)

    def _boxes_of(self, frame: CalibratedFrame) -> Boxes | Diagnostic:
        after = bisect_left(self.answers, frame.stamp_ns, key=lambda answer: answer.stamp_ns)
        neighbours = self.answers[max(after - 1, 0) : after + 1]
        if not neighbours:
            text = f"No boxes have come from {self.name}. Check that the detector runs, and the topic's name."
            return Diagnostic(BOX_SOURCE, Code.NO_DATA, text)
        answer = min(neighbours, key=lambda each: abs(each.stamp_ns - frame.stamp_ns))
        gap_ns = abs(answer.stamp_ns - frame.stamp_ns)
        if gap_ns >= SLOP_NS:
            text = (
                f"The nearest boxes of {self.name} are {gap_ns / 1e6:.0f} ms from the sweep, and under "
                f"{SLOP_NS / 1e6:.0f} ms is expected. Check that the detector answers every sweep, with its stamp."
            )
            return Diagnostic(BOX_SOURCE, Code.SILENT, text)
        boxes = answer.boxes
        if not is_finite(boxes) or ((boxes.score < 0) | (boxes.score > 1)).any():
            text = f"A box of {self.name} holds NaN or infinity, or a score outside 0 to 1. Correct the detector."
            return Diagnostic(BOX_SOURCE, Code.UNDECODABLE, text)
        transforms = _base_from_frames(frame, answer.stamp_ns)
        base_from_theirs = transforms.get(answer.frame_id.lstrip("/"))
        if base_from_theirs is None:
            text = f"The boxes of {self.name} are in {answer.frame_id!r}. Give them in {' or '.join(transforms)}."
            return Diagnostic(BOX_SOURCE, Code.NO_TRANSFORM, text)
        return replace(boxes, frame="").moved(base_from_theirs)


def _base_from_frames(frame: CalibratedFrame, stamp_ns: int) -> dict[str, Transform]:
    """From each frame that boxes may be in, as it lay at their stamp, to the vehicle at the frame's stamp."""
    ego = frame.ego
    twist = ego.twist if ego and ego.twist is not None else np.zeros(6)
    poses = [(frame.stamp_ns, Transform.identity(frame.frame_id))]
    poses += [(pose.stamp_ns, pose.base_from_sensor) for pose in frame.sensor_poses]
    transforms = [Transform.from_twist(frame.frame_id, twist, (stamp_ns - at_ns) / 1e9) @ pose for at_ns, pose in poses]
    if ego and ego.world_from_base:
        transforms.append(ego.world_from_base.inverse())
    return {transform.src: transform for transform in transforms}
