"""A stereo baseline counts once.

By CameraInfo's rules both cameras name the left one's frame, and P holds the baseline. Many drivers also give the
right camera a frame of its own, and then TF holds the baseline too.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fusion_perception.frames import Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.pose_sources import Lookup

MIN_BASELINE_M = 0.01
MAX_BASELINE_ERROR = 0.15  # as a share of it
_RIGHT = re.compile("(?<![a-z])right(?![a-z])")


class BaselineCheck:
    def __init__(self, tree: TransformTree) -> None:
        self._tree = tree
        self._in_tf: dict[tuple[str, str], tuple[int, bool]] = {}  # by sensor and frame, with TF's size then

    def counted_once(self, readings: Sequence[Reading], lookup: Lookup, diagnostics: list[Diagnostic]) -> list[Reading]:
        result = []
        for reading in readings:
            shift = reading.rectified_from_sensor
            baseline_m = np.linalg.norm(shift.translation_m) if shift else 0
            shared = sum(other.frame_id == reading.frame_id for other in readings) > 1
            stated = reading.stated_pose is not None  # a calibration file's pose and P belong together
            if shift and baseline_m > MIN_BASELINE_M and not (shared or stated) and self._is_in_tf(reading, lookup):
                text = (
                    f"Its stereo baseline of {baseline_m:.2f} m is both in P of its CameraInfo and in its own frame "
                    f"{reading.frame_id!r}, so only TF's counts. Nothing needs doing."
                )
                diagnostics.append(Diagnostic(reading.sensor, Code.BASELINE_IN_TF, text))
                turn = Transform.from_parts(shift.dst, shift.src, shift.rotation, (0, 0, 0))
                reading = replace(reading, rectified_from_sensor=turn)
            result.append(reading)
        return result

    def _is_in_tf(self, reading: Reading, lookup: Lookup) -> bool:
        frames = self._tree.frames()
        key = reading.sensor, reading.frame_id
        if key not in self._in_tf or self._in_tf[key][0] != len(frames):
            self._in_tf[key] = len(frames), _has_own_frame(reading, frames, lookup)
        return self._in_tf[key][1]


def _has_own_frame(reading: Reading, frames: set[str], lookup: Lookup) -> bool:
    """TF then has the other camera where P puts it. With no second camera in TF, the frame's name decides."""
    shift = reading.rectified_from_sensor
    assert shift is not None
    tolerance_m = MAX_BASELINE_ERROR * np.linalg.norm(shift.translation_m)
    for frame in sorted(frames - {reading.frame_id}):
        with suppress(NoTransform):
            place_m = shift.rotation @ lookup(reading.frame_id, frame, reading.stamp_ns).translation_m
            if np.linalg.norm(place_m - shift.translation_m) < tolerance_m:
                return True
    name = reading.frame_id.lower()
    return bool(_RIGHT.search(name)) and "left" not in name and shift.translation_m[0] < 0
