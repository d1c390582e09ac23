"""What `Perception` returns: plain, typed values."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.frames import SensorStatus, TrackedFrame, Tracks
from fusion_perception.health.codes import Diagnostic


@dataclass(frozen=True, repr=False)
class DetectedObject:
    """In the result's frame, in metres, seconds and radians."""

    label: str
    score: float
    center: tuple[float, float, float]
    size: tuple[float, float, float]  # length, width and height
    yaw: float  # counter-clockwise from +x
    velocity: tuple[float, float] | None  # over ground
    id: int
    age_s: float  # since its first sighting
    confirmed: bool

    def __repr__(self) -> str:
        x, y, _ = self.center
        speed = "" if self.velocity is None else f", {np.hypot(*self.velocity):.1f} m/s"
        return f"<{self.label} {self.id} at ({x:.1f}, {y:.1f}), score {self.score:.2f}{speed}>"


class Result:
    def __init__(self, tracked: TrackedFrame) -> None:
        self._tracked = tracked
        self.stamp_ns: int = tracked.frame.stamp_ns
        self.frame_id: str = tracked.frame.frame_id
        self.health: dict[str, SensorStatus] = tracked.health.sensors
        self.diagnostics: tuple[Diagnostic, ...] = tracked.diagnostics
        self.planner: Literal["go", "stop"] = "stop" if tracked.tracks is None else "go"

    @cached_property
    def objects(self) -> list[DetectedObject]:
        """This frame's boxes. A blind frame raises PerceptionError, since an empty list would read as a clear road."""
        if self._tracked.seen is None:
            raise PerceptionError(" ".join(f"{each.source}: {each.text}" for each in self.diagnostics))
        return _objects(self._tracked.seen)

    @cached_property
    def tracks(self) -> list[DetectedObject] | None:
        """For a planner: smoothed, and with those that coast. None while it must stop."""
        return None if self._tracked.tracks is None else _objects(self._tracked.tracks)

    def __repr__(self) -> str:
        if self._tracked.seen is None:
            found = "blind"
        else:
            counts = Counter(each.label for each in self.objects).most_common()
            found = ", ".join(f"{count} {label}" for label, count in counts) or "no objects"
        return f"<Result in {self.frame_id}: {found}; planner {self.planner}>"


def _objects(tracks: Tracks) -> list[DetectedObject]:
    boxes = tracks.boxes
    return [
        DetectedObject(
            label=name,
            score=float(boxes.score[row]),
            center=tuple(boxes.center[row].tolist()),
            size=tuple(boxes.size[row].tolist()),
            yaw=float(boxes.yaw[row]),
            velocity=None if np.isnan(tracks.velocity[row, 0]) else tuple(tracks.velocity[row].tolist()),
            id=int(tracks.ids[row]),
            age_s=float(tracks.age_s[row]),
            confirmed=bool(tracks.confirmed[row]),
        )
        for row, name in enumerate(boxes.names.tolist())
    ]
