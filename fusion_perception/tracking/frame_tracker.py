"""The tracker on whole frames: it joins a detector's boxes with the obstacles, and brings in the radars' Doppler."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.frames import Detections, Obstacles
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tracking.doppler import DopplerEstimator
from fusion_perception.tracking.tracker import Tracker, Update


class FrameTracker:
    def __init__(self) -> None:
        self._epoch: int | None = None
        self._frame_id: str | None = None

    def update(self, detections: Detections, obstacles: Obstacles) -> Update:
        frame = detections.frame
        if frame.epoch != self._epoch:
            self._epoch = frame.epoch
            self._frame_id = None
            self._tracker = Tracker()
        if frame.frame_id != self._frame_id:
            self._frame_id = frame.frame_id
            self._doppler = DopplerEstimator()
            self._tracker.forget()

        boxes = Boxes.join([part for part in (detections.boxes, detections.weak, obstacles.boxes) if part is not None])
        doppler = self._doppler.measure(frame, boxes)
        outlines = obstacles.outlines
        if outlines is not None:  # another detector's `unknown` boxes come first, and have none
            outlines = np.append(np.full((boxes.label == UNKNOWN).sum() - len(outlines), None), outlines)
        update = self._tracker.update(frame.stamp_ns, frame.ego, boxes, detections.min_score, doppler, outlines)
        self._doppler.learn(frame, update.seen)
        return _at_their_tracks(update) if frame.depths and not len(frame.points) else update


def _at_their_tracks(update: Update) -> Update:
    """Depth's range for a far object jumps by metres between frames, so its box takes its track's place."""
    seen = update.seen
    _, in_seen, in_tracks = np.intersect1d(seen.ids, update.tracks.ids, return_indices=True)
    center = seen.boxes.center.copy()
    center[in_seen, :2] = update.tracks.boxes.center[in_tracks, :2]
    return replace(update, seen=replace(seen, boxes=replace(seen.boxes, center=center)))
