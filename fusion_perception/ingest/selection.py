"""The messages that were chosen for a frame, and their decoding."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fusion_perception.config.rig import SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Reading, RigSensors, SyncedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest import discovery
from fusion_perception.ingest.camera_info import decode_intrinsics, fit_intrinsics, reduced_intrinsics
from fusion_perception.ingest.clouds import decode_radar, decode_sweep
from fusion_perception.ingest.images import decode_image, image_size, reduction

FARTHEST_USUAL_M = 250.0


@dataclass(frozen=True)
class Chosen:
    sensor: str
    entry: SensorEntry
    stamp_ns: int
    message: Any
    info: Any  # a camera's CameraInfo, or None
    correction_ns: int = 0
    stated_pose: Transform | None = None


@dataclass(frozen=True)
class Selection:
    """A frame's messages, still encoded."""

    stamp_ns: int
    epoch: int
    chosen: tuple[Chosen, ...]
    diagnostics: tuple[Diagnostic, ...]
    rig_sensors: RigSensors = ()


def decode(selection: Selection) -> SyncedFrame:
    """A message that cannot be read costs only its own sensor, in this frame."""
    readings = []
    diagnostics = list(selection.diagnostics)
    for chosen in selection.chosen:
        if chosen.entry.kind == "camera" and not chosen.entry.lens and chosen.info is None:
            diagnostics.append(_no_intrinsics(chosen))
            continue
        try:
            readings.append(_reading(chosen))
        except PerceptionError as error:
            diagnostics.append(Diagnostic(chosen.sensor, Code.UNDECODABLE, f"{chosen.entry.topic}: {error}"))
    return SyncedFrame(selection.stamp_ns, selection.epoch, tuple(readings), tuple(diagnostics), selection.rig_sensors)


def _reading(chosen: Chosen) -> Reading:
    sensor = chosen.entry
    frame_id = chosen.message.header.frame_id.lstrip("/")
    reading = partial(
        Reading, chosen.sensor, sensor.kind, frame_id, chosen.stamp_ns, correction_ns=chosen.correction_ns
    )
    if sensor.kind == "radar":
        return reading(decode_radar(chosen.message) * np.array([1, 1, 1, sensor.doppler_sign], np.float32))
    if sensor.kind == "lidar":
        points, times_s = decode_sweep(chosen.message)
        _check_sweep(points)
        deskew = not discovery.is_deskewed(sensor.topic) if sensor.deskew is None else sensor.deskew
        return reading(points, times_s=times_s if deskew else None)
    size = image_size(chosen.message)
    if sensor.lens:
        intrinsics = sensor.lens.camera_model()
        shift = None
    else:
        rectified = discovery.is_rectified(sensor.topic) if sensor.rectified is None else sensor.rectified
        intrinsics, shift = decode_intrinsics(chosen.info, rectified, frame_id, size)
    intrinsics = fit_intrinsics(intrinsics, *size)
    image = decode_image(chosen.message, factor := reduction(chosen.message, intrinsics))
    pose = chosen.stated_pose and Transform(chosen.stated_pose.dst, frame_id, chosen.stated_pose.matrix)
    return reading(
        image, reduced_intrinsics(intrinsics, factor, image.shape[1], image.shape[0]), shift, stated_pose=pose
    )


def _check_sweep(points: Array) -> None:
    if not len(points):
        raise PerceptionError("The sweep holds no valid point. Check that the LiDAR is uncovered and spinning.")
    if (usual_m := np.median(abs(points[:: len(points) // 100 + 1, :3]).max(axis=1))) > FARTHEST_USUAL_M:
        raise PerceptionError(
            f"Its points lie about {usual_m:.0f} m away, as millimetres, centimetres or a map's do. "
            "Publish them in metres, in the LiDAR's frame."
        )


def _no_intrinsics(chosen: Chosen) -> Diagnostic:
    expected = chosen.entry.info_topic or f"{discovery.camera_namespace(chosen.entry.topic)}/camera_info"
    text = f"No CameraInfo has come on {expected}. Publish it, or give info_topic, lens or calibration in a rig file."
    return Diagnostic(chosen.sensor, Code.NO_INTRINSICS, text)
