"""The messages that were chosen for a frame, and their decoding."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusion_perception.config.rig import SensorEntry
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import OPTICAL_KINDS, Reading, RigSensors, SyncedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.frame_names import optical_twin
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest import discovery
from fusion_perception.ingest.assembly import AssembledSweep
from fusion_perception.ingest.camera_info import (
    decode_intrinsics,
    fit_intrinsics,
    reduced_intrinsics,
    shows_rectified,
    size_meant,
)
from fusion_perception.ingest.clouds import decode_radar, decode_timed, frame_id_of, stamp_of
from fusion_perception.ingest.depth_clouds import cloud_as_image
from fusion_perception.ingest.depth_images import decode_depth, depth_size, thinned
from fusion_perception.ingest.images import decode_image, image_size, reduction
from fusion_perception.ingest.point_times import PointTimes
from fusion_perception.limits import MAX_USUAL_RANGE_M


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
        is_image = chosen.entry.kind in OPTICAL_KINDS and not hasattr(chosen.message, "fields")
        if is_image and not chosen.entry.lens and chosen.info is None:
            diagnostics.append(_no_intrinsics(chosen))
            continue
        try:
            match chosen.entry.kind:
                case "lidar":
                    readings += _lidar(chosen, diagnostics)
                case "depth":
                    readings.append(_depth_image(chosen, diagnostics) if is_image else _depth_cloud(chosen))
                case "camera":
                    readings.append(_camera(chosen, diagnostics))
                case "radar":
                    signs = np.array([1, 1, 1, chosen.entry.doppler_sign], np.float32)
                    readings.append(_reading(chosen, chosen.message, decode_radar(chosen.message) * signs))
        except PerceptionError as error:
            diagnostics.append(Diagnostic(chosen.sensor, Code.UNDECODABLE, f"{chosen.entry.topic}: {error}"))
    return SyncedFrame(selection.stamp_ns, selection.epoch, tuple(readings), tuple(diagnostics), selection.rig_sensors)


def _reading(chosen: Chosen, message: Any, data: Array) -> Reading:
    frame_id = frame_id_of(message)
    return Reading(
        chosen.sensor, chosen.entry.kind, frame_id, chosen.stamp_ns, data, correction_ns=chosen.correction_ns
    )


def _lidar(chosen: Chosen, diagnostics: list[Diagnostic]) -> list[Reading]:
    """One reading for each part of the sweep. They may lie in different frames, so they are joined with TF."""
    sensor = chosen.entry
    deskew = not discovery.is_deskewed(sensor.topic) if sensor.deskew is None else sensor.deskew
    parts = chosen.message.parts if isinstance(chosen.message, AssembledSweep) else (chosen.message,)
    readings = []
    for part in parts:
        points, times = decode_timed(part)
        times_s = times.seconds if deskew else None
        if deskew and len(parts) == 1:
            diagnostics += _time_diagnostics(chosen, times, len(points))
        if late_s := np.float32((stamp_of(part) - stamp_of(chosen.message)) / 1e9):
            times_s = np.full(len(points), late_s) if times_s is None else times_s + late_s
        if len(points):
            readings.append(replace(_reading(chosen, part, points), times_s=times_s))
    if not readings:
        raise PerceptionError("The sweep holds no valid point. Check that the LiDAR is uncovered and spinning.")
    _check_units(readings[-1].data)
    return sorted(readings, key=lambda reading: reading.frame_id)


def _check_units(points: Array) -> None:
    sample = points[:: len(points) // 100 + 1, :3]
    spread_m = np.median(abs(sample - np.median(sample, axis=0)).max(axis=1))
    if spread_m > MAX_USUAL_RANGE_M:
        raise PerceptionError(
            f"Its points lie about {spread_m:.0f} m from their middle, as millimetres, centimetres or a map's do. "
            "Publish single sweeps, in metres."
        )


def _time_diagnostics(chosen: Chosen, times: PointTimes, count: int) -> list[Diagnostic]:
    topic = chosen.entry.topic
    if times.fault:
        text = (
            f"The point times on {topic} {times.fault}, so the sweep is not deskewed. "
            "Make its driver give times from the stamp, or set deskew: false in a rig file."
        )
        return [Diagnostic(chosen.sensor, Code.NO_DESKEW, text)]
    if times.strays:
        text = (
            f"{times.strays} of {count} point times on {topic} lie outside the sweep, so those points are deskewed "
            "with their neighbours' times. Report it to the driver's maker."
        )
        return [Diagnostic(chosen.sensor, Code.STRAY_POINT_TIMES, text)]
    return []


def _camera(chosen: Chosen, diagnostics: list[Diagnostic]) -> Reading:
    intrinsics, shift = _intrinsics(chosen, image_size(chosen.message), diagnostics)
    factor = reduction(chosen.message, intrinsics)
    image = decode_image(chosen.message, factor)
    return _image_reading(chosen, image, reduced_intrinsics(intrinsics, factor, image.shape[1], image.shape[0]), shift)


def _depth_image(chosen: Chosen, diagnostics: list[Diagnostic]) -> Reading:
    intrinsics, shift = _intrinsics(chosen, depth_size(chosen.message), diagnostics)
    return _image_reading(chosen, *thinned(decode_depth(chosen.message), intrinsics), shift)


def _depth_cloud(chosen: Chosen) -> Reading:
    image = cloud_as_image(chosen.message)
    reading = _image_reading(chosen, *thinned(image.inverse_depth, image.intrinsics), None)
    if image.in_body_axes:
        return replace(reading, frame_id=optical_twin(reading.frame_id), body_frame_id=reading.frame_id)
    return reading


def _image_reading(chosen: Chosen, image: Array, intrinsics: CameraModel, shift: Transform | None) -> Reading:
    reading = _reading(chosen, chosen.message, image)
    pose = chosen.stated_pose and Transform(chosen.stated_pose.dst, reading.frame_id, chosen.stated_pose.matrix)
    return replace(reading, intrinsics=intrinsics, rectified_from_sensor=shift, stated_pose=pose)


def _intrinsics(
    chosen: Chosen, size: tuple[int, int], diagnostics: list[Diagnostic]
) -> tuple[CameraModel, Transform | None]:
    """For an image of this size, with the turn and shift of its rectification."""
    sensor = chosen.entry
    frame_id = frame_id_of(chosen.message)
    if sensor.lens:
        intrinsics = sensor.lens.camera_model()
        shift = None
    else:
        rectified = discovery.is_rectified(sensor.topic) if sensor.rectified is None else sensor.rectified
        intrinsics, shift = decode_intrinsics(chosen.info, rectified, frame_id, size)
        if sensor.rectified is None and not rectified and shows_rectified(chosen.info, size):
            # kitti2bag does this, and its TF gives the rectified camera, so R and the baseline are in there already.
            intrinsics, _ = decode_intrinsics(chosen.info, True, frame_id, size)
            text = (
                f"The images on {sensor.topic} fit P of their CameraInfo and not K, so they are taken as rectified, "
                "in the frame that they name. If they are raw, set rectified: false in a rig file."
            )
            diagnostics.append(Diagnostic(chosen.sensor, Code.INTRINSICS_ADAPTED, text))
        if meant := size_meant(intrinsics, chosen.info, size):
            text = (
                f"Its CameraInfo gives the size {intrinsics.width} x {intrinsics.height}, but its principal point "
                f"({intrinsics.cx:.0f}, {intrinsics.cy:.0f}) is that of {meant[0]} x {meant[1]}, so that size is used. "
                "Make its driver publish the size that K was calibrated at."
            )
            diagnostics.append(Diagnostic(chosen.sensor, Code.INTRINSICS_ADAPTED, text))
            intrinsics = replace(intrinsics, width=meant[0], height=meant[1])
    return fit_intrinsics(intrinsics, *size), shift


def _no_intrinsics(chosen: Chosen) -> Diagnostic:
    expected = chosen.entry.info_topic or f"{discovery.camera_namespace(chosen.entry.topic)}/camera_info"
    text = f"No CameraInfo has come on {expected}. Publish it, or give info_topic, lens or calibration in a rig file."
    return Diagnostic(chosen.sensor, Code.NO_INTRINSICS, text)
