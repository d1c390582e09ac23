"""What is kept of a frame. Each sensor's part is in its own axes and on its own clock, whatever the calibration."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from fusion_perception.calibration.edge_images import EdgeImage, prepare_image
from fusion_perception.calibration.estimate import LATE, ROTATION, TRANSLATION
from fusion_perception.calibration.outlines import Outlines, find_outlines
from fusion_perception.frames import CalibratedFrame, CameraImage, Detections, ImageBoxes, Kind, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.lane import lane_plane
from fusion_perception.geometry.transform import Transform

# Each with its extrinsics as stated, before any correction.
PlacedReadings = Sequence[tuple[Reading, Transform]]
MAX_POINTS = 40_000
MIN_BOX_SCORE = 0.4
# A box counts as the LiDAR's if it holds this many points of a sample of the second number.
MIN_BOX_POINTS = 3
BOX_SAMPLE_POINTS = 15_000
MIN_LIDAR_HEIGHT_M = 0.15
# A camera may look this far beside where it is believed to.
VIEW_MARGIN_RAD = 0.09
# TF may round extrinsics. This is 0.02 degrees, or a third of a millimetre.
EXTRINSICS_TOLERANCE = 3.5e-4


@dataclass(frozen=True, eq=False)
class SensorCalibration:
    """One sensor's extrinsics and clock."""

    kind: Kind
    base_from_sensor: Transform
    offset_s: float = 0.0  # added to its stamps, beyond the rig's own offset

    def changed(self, change: Array) -> SensorCalibration:
        """By a rotation vector and a translation in its own axes, and then seconds."""
        frame = self.base_from_sensor.src
        rotation, _ = cv2.Rodrigues(np.array(change[ROTATION], float))
        step = Transform.from_parts(frame, frame, rotation, change[TRANSLATION])
        return SensorCalibration(self.kind, self.base_from_sensor @ step, self.offset_s + float(change[LATE]))

    def change_to(self, other: SensorCalibration) -> Array:
        step = self.base_from_sensor.inverse() @ other.base_from_sensor
        return np.array([*step.twist(1)[3:], *step.translation_m, other.offset_s - self.offset_s])

    def moved(self, shift: Transform) -> SensorCalibration:
        """By a transform within the base frame, which several sensors can share."""
        return replace(self, base_from_sensor=shift @ self.base_from_sensor)


Calibrations = Mapping[str, SensorCalibration]  # The leading LiDAR comes first.


def same_extrinsics(one: Transform, other: Transform) -> bool:
    same_frames = (one.dst, one.src) == (other.dst, other.src)
    return same_frames and bool(abs(one.matrix - other.matrix).max() < EXTRINSICS_TOLERANCE)


@dataclass(eq=False)
class Scan:
    """A LiDAR's or a radar's part of a keyframe."""

    late_s: float  # its stamp, after the keyframe's
    points: Array  # (N, 4) x, y, z, and intensity or Doppler; none where the point cloud was not kept
    outlines: Outlines | None = None


@dataclass(eq=False)
class Shot:
    """A camera's part of a keyframe."""

    late_s: float
    edge_image: EdgeImage
    intrinsics: CameraModel
    rectified_from_sensor: Array  # 4 x 4
    boxes: ImageBoxes | None = None
    flow: tuple[float, Array] | None = None  # seconds since the shot before, and `visual_step` over them


@dataclass(eq=False)
class Keyframe:
    time_s: float  # from any origin
    twist: Array | None  # (6,) in the base frame
    ground: Ground | None
    scans: dict[str, Scan] = field(default_factory=dict)
    shots: dict[str, Shot] = field(default_factory=dict)
    boxes: Boxes | None = None  # in the base frame
    lane: Array | None = None  # as `lane_plane`
    lidar_step_s: float = 0.0  # the time over which the LiDAR itself measured the twist; 0 if it did not

    @property
    def outline_points(self) -> int:
        return sum(len(scan.outlines.points) for scan in self.scans.values() if scan.outlines)

    def without_point_clouds(self) -> Keyframe:
        """A light copy, with all that a camera's estimator needs."""
        scans = {name: replace(scan, points=_no_points()) for name, scan in self.scans.items()}
        return replace(self, scans=scans, ground=None)

    def add_boxes(self, detections: Detections) -> None:
        if detections.boxes is not None:
            # A box that rests on a camera or a radar alone would only confirm that sensor's present calibration.
            boxes = detections.boxes[detections.boxes.score > MIN_BOX_SCORE]
            points = detections.frame.points
            sample = points[:: len(points) // BOX_SAMPLE_POINTS + 1, :3]
            self.boxes = boxes[boxes.contains(sample).sum(axis=1) >= MIN_BOX_POINTS]
        for camera, found in zip(detections.frame.cameras, detections.image_boxes, strict=False):
            if camera.sensor in self.shots:
                sure = found.scores.max(axis=1, initial=0) > MIN_BOX_SCORE
                self.shots[camera.sensor].boxes = ImageBoxes(found.corners_px[sure], found.scores[sure])

    def to_base(self, calibration: SensorCalibration, late_s: float) -> Transform:
        """From a sensor at its own time to the vehicle at this keyframe's."""
        extrinsics = calibration.base_from_sensor
        if self.twist is None:
            return extrinsics
        return Transform.from_twist(extrinsics.dst, self.twist, late_s + calibration.offset_s) @ extrinsics

    def has_cloud(self, name: str) -> bool:
        return name in self.scans and len(self.scans[name].points) > 0

    def cloud(self, name: str, calibrations: Calibrations) -> Array:
        """A scan's points in the base frame."""
        scan = self.scans[name]
        return self.to_base(calibrations[name], scan.late_s).apply(scan.points[:, :3])


def capture(
    frame: CalibratedFrame,
    readings: PlacedReadings,
    origin_ns: int,
    sensors: Collection[str],
    with_point_clouds: bool,
    with_lane: bool = True,
) -> Keyframe:
    """The named cameras and radars, and every LiDAR: its outlines where those cameras look, and its points if asked."""
    by_name = {reading.sensor: reading for reading, _ in readings}
    late_s = {name: (each.stamp_ns - each.correction_ns - frame.stamp_ns) / 1e9 for name, each in by_name.items()}
    keyframe = Keyframe((frame.stamp_ns - origin_ns) / 1e9, frame.ego.twist if frame.ego else None, frame.ground)
    if with_lane and frame.ground:
        keyframe.lane = lane_plane(_leaders_points(frame), frame.ground)

    cameras = [camera for camera in frame.cameras if camera.sensor in sensors]
    in_view = np.zeros(len(frame.points), bool)
    for camera in cameras:
        rectifying = by_name[camera.sensor].rectified_from_sensor
        rectified_from_sensor = rectifying.matrix if rectifying else np.eye(4)
        edge_image = prepare_image(camera.image, camera.intrinsics)
        keyframe.shots[camera.sensor] = Shot(
            late_s[camera.sensor], edge_image, camera.intrinsics, rectified_from_sensor
        )
        in_view |= _may_see(edge_image.pinhole, camera.camera_from_base.apply(frame.points[:, :3]))

    for index, placed in enumerate(frame.sensor_poses):
        is_lidar = placed.kind == "lidar"
        table = frame.points if is_lidar else frame.radar
        own = table[:, 4] == index
        scan = keyframe.scans[placed.sensor] = Scan(late_s[placed.sensor], _no_points())
        if with_point_clouds if is_lidar else placed.sensor in sensors:
            rows = np.flatnonzero(own)
            rows = rows[:: len(rows) // MAX_POINTS + 1]
            scan.points = np.column_stack([placed.base_from_sensor.inverse().apply(table[rows, :3]), table[rows, 3]])
        if is_lidar and cameras and frame.ground:
            visible = table.compress(own & in_view, axis=0)
            scan.outlines = _outlines(visible, placed.base_from_sensor, frame.ground, cameras[0])
    return keyframe


def _no_points() -> Array:
    return np.zeros((0, 4), np.float32)


def _leaders_points(frame: CalibratedFrame) -> Array:
    """The points are in the order of their sensors, so the leading LiDAR's come first."""
    leader = next(index for index, placed in enumerate(frame.sensor_poses) if placed.kind == "lidar")
    return frame.points[: np.searchsorted(frame.points[:, 4], leader + 0.5)]


def _outlines(points: Array, base_from_sensor: Transform, ground: Ground, camera: CameraImage) -> Outlines:
    viewpoint = np.zeros(3, np.float32)
    if ground.flatten(base_from_sensor.translation_m[None])[0, 2] < MIN_LIDAR_HEIGHT_M:
        # The point cloud's frame is the vehicle's, and so no viewpoint. The camera's is nearer the truth.
        viewpoint += (camera.camera_from_base @ base_from_sensor).inverse().translation_m

    def height_m(from_viewpoint: Array) -> Array:
        return ground.flatten(base_from_sensor.apply(from_viewpoint + viewpoint))[:, 2]

    found = find_outlines(base_from_sensor.inverse().apply(points[:, :3]) - viewpoint, points[:, 3], height_m)
    return replace(found, points=found.points + viewpoint)


def _may_see(pinhole: CameraModel, optical: Array) -> Array:
    def max_tangent(centre_px: float, size_px: int) -> float:
        half_view_rad = np.arctan(max(centre_px, size_px - centre_px) / pinhole.fx)
        return float(np.tan(half_view_rad + VIEW_MARGIN_RAD))

    x, y, z = optical.T
    within_width = abs(x) < max_tangent(pinhole.cx, pinhole.width) * z
    within_height = abs(y) < max_tangent(pinhole.cy, pinhole.height) * z
    return np.asarray(within_width & within_height)
