"""The messages that were chosen for a frame, and their decoding."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from fusion_perception.calibration.rig import SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Problem, Reading, SyncedFrame
from fusion_perception.ingest import discovery
from fusion_perception.ingest.clouds import decode_lidar, decode_radar
from fusion_perception.ingest.images import decode_image, decode_lens, fit_lens


@dataclass(frozen=True)
class Chosen:
    sensor: str
    entry: SensorEntry
    stamp_ns: int
    message: Any
    info: Any  # a camera's CameraInfo, or None
    correction_ns: int = 0


@dataclass(frozen=True)
class Selection:
    """A frame's messages, still encoded."""

    stamp_ns: int
    epoch: int
    chosen: tuple[Chosen, ...]
    problems: tuple[Problem, ...]


def decode(selection: Selection) -> SyncedFrame:
    """A message that cannot be read costs only its own sensor, in this frame."""
    readings, problems = [], list(selection.problems)
    for chosen in selection.chosen:
        try:
            readings.append(replace(_reading(chosen), correction_ns=chosen.correction_ns))
        except PerceptionError as error:
            problems.append(Problem(chosen.sensor, "decode", f"{chosen.entry.topic}: {error}"))
    return SyncedFrame(selection.stamp_ns, selection.epoch, tuple(readings), tuple(problems))


def _reading(chosen: Chosen) -> Reading:
    sensor, frame_id = chosen.entry, chosen.message.header.frame_id.lstrip("/")
    if sensor.kind != "camera":
        points = decode_lidar(chosen.message) if sensor.kind == "lidar" else decode_radar(chosen.message)
        if sensor.kind == "lidar" and not len(points):
            raise PerceptionError("The sweep holds no valid point. Check that the LiDAR is uncovered and spinning.")
        if sensor.doppler_sign < 0:
            points[:, 3] *= -1
        return Reading(chosen.sensor, sensor.kind, frame_id, chosen.stamp_ns, points)
    if sensor.lens:
        lens, shift = sensor.lens.lens(), None
    elif chosen.info is None:
        expected = sensor.info_topic or f"{discovery.camera_namespace(sensor.topic)}/camera_info"
        raise PerceptionError(
            f"No CameraInfo has come on {expected}. Publish it, or give info_topic or lens in a rig file."
        )
    else:
        rectified = discovery.is_rectified(sensor.topic) if sensor.rectified is None else sensor.rectified
        lens, shift = decode_lens(chosen.info, rectified, frame_id)
    image = decode_image(chosen.message)
    return Reading(chosen.sensor, "camera", frame_id, chosen.stamp_ns, image, fit_lens(lens, image), shift)
