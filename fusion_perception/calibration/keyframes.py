"""What is kept of a frame. Each sensor's part is in its own axes and on its own clock, whatever the calibration."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from fusion_perception.calibration.edge_images import EdgeImage, take_picture
from fusion_perception.calibration.lane import lane_plane
from fusion_perception.calibration.outlines import Outlines, find_outlines
from fusion_perception.frames import CalibratedFrame, CameraImage, Detections, ImageBoxes, Kind, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform

Mounted = Sequence[tuple[Reading, Transform]]  # each with its extrinsics as stated, before any correction
MAX_POINTS = 40_000  # of a kept cloud
SURE_BOX = 0.4
LOWEST_LIDAR_M = 0.15
SAME_MOUNT = 3.5e-4  # 0.02 degrees, or a third of a millimetre: TF may round a mount


@dataclass(frozen=True, eq=False)
class SensorCalibration:
    """One sensor's calibration."""

    kind: Kind
    base_from_sensor: Transform
    offset_s: float = 0.0  # added to its stamps, beyond the rig's own offset

    def changed(self, change: Array) -> SensorCalibration:
        """By a rotation vector and a shift in its own axes, and then seconds."""
        mount = self.base_from_sensor
        step = Transform.from_parts(mount.src, mount.src, cv2.Rodrigues(change[:3] + 0.0)[0], change[3:6])
        return SensorCalibration(self.kind, mount @ step, self.offset_s + float(change[6]))

    def change_to(self, other: SensorCalibration) -> Array:
        step = self.base_from_sensor.inverse() @ other.base_from_sensor
        return np.array([*step.twist(1)[3:], *step.translation_m, other.offset_s - self.offset_s])


Seats = Mapping[str, SensorCalibration]


def same_mount(one: Transform, other: Transform) -> bool:
    return (one.dst, one.src) == (other.dst, other.src) and bool(abs(one.matrix - other.matrix).max() < SAME_MOUNT)


@dataclass(eq=False)
class Scan:
    late_s: float  # its stamp, after the moment's
    points: Array  # (N, 4) x, y, z, and intensity or Doppler; none where the cloud was not kept
    outlines: Outlines | None = None


@dataclass(eq=False)
class Shot:
    late_s: float
    picture: EdgeImage
    intrinsics: CameraModel
    rectified_from_sensor: Array  # 4 x 4
    boxes: ImageBoxes | None = None
    flow: tuple[float, Array] | None = None  # seconds since the shot before, and the turn and heading over them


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

    def add_boxes(self, detected: Detections) -> None:
        if detected.boxes is not None:
            # One that rests on a camera or a radar alone would only confirm that sensor's present calibration.
            boxes = detected.boxes[detected.boxes.score > SURE_BOX]
            points = detected.frame.points
            self.boxes = boxes[boxes.contains(points[:: len(points) // 15_000 + 1, :3]).sum(axis=1) >= 3]
        for camera, found in zip(detected.frame.cameras, detected.image_boxes, strict=False):
            if camera.sensor in self.shots:
                sure = found.scores.max(axis=1, initial=0) > SURE_BOX
                self.shots[camera.sensor].boxes = ImageBoxes(found.corners_px[sure], found.scores[sure])

    def to_base(self, seat: SensorCalibration, late_s: float) -> Transform:
        """From a sensor at its own time to the vehicle at this moment."""
        mount = seat.base_from_sensor
        if self.twist is None:
            return mount
        return Transform.from_twist(mount.dst, self.twist, late_s + seat.offset_s) @ mount

    def has_cloud(self, name: str) -> bool:
        return name in self.scans and len(self.scans[name].points) > 0

    def cloud(self, name: str, seats: Seats) -> Array:
        """A scan's points in the base frame."""
        scan = self.scans[name]
        return self.to_base(seats[name], scan.late_s).apply(scan.points[:, :3])


def capture(
    frame: CalibratedFrame,
    mounted: Mounted,
    origin_ns: int,
    sensors: Collection[str],
    clouds: bool,
    lane: bool = True,
) -> Keyframe:
    """The named cameras and radars, and every LiDAR: as outlines where those cameras look, and as clouds if asked."""
    late_s = {r.sensor: (r.stamp_ns - r.correction_ns - frame.stamp_ns) / 1e9 for r, _ in mounted}
    ground = frame.ground
    keyframe = Keyframe((frame.stamp_ns - origin_ns) / 1e9, frame.ego.twist if frame.ego else None, ground)
    if lane and ground:
        leader = next(index for index, placed in enumerate(frame.sensor_poses) if placed.kind == "lidar")
        keyframe.lane = lane_plane(frame.points[: np.searchsorted(frame.points[:, 4], leader + 0.5)], ground)
    cameras = [camera for camera in frame.cameras if camera.sensor in sensors]
    for camera in cameras:
        shift = next(reading.rectified_from_sensor for reading, _ in mounted if reading.sensor == camera.sensor)
        picture = take_picture(camera.image, camera.intrinsics)
        keyframe.shots[camera.sensor] = Shot(
            late_s[camera.sensor], picture, camera.intrinsics, shift.matrix if shift else np.eye(4)
        )
    in_view = np.zeros(len(frame.points), bool)
    for camera in cameras:
        in_view |= _sees(
            keyframe.shots[camera.sensor].picture.pinhole, camera.camera_from_base.apply(frame.points[:, :3])
        )
    for index, placed in enumerate(frame.sensor_poses):
        table = frame.points if placed.kind == "lidar" else frame.radar
        pose = placed.base_from_sensor
        own = table[:, 4] == index
        scan = Scan(late_s[placed.sensor], np.zeros((0, 4), np.float32))
        if clouds if placed.kind == "lidar" else placed.sensor in sensors:
            rows = np.flatnonzero(own)
            rows = rows[:: len(rows) // MAX_POINTS + 1]
            scan.points = np.column_stack([pose.inverse().apply(table[rows, :3]), table[rows, 3]])
        if placed.kind == "lidar" and cameras and ground:
            seen = table.compress(own & in_view, axis=0)
            scan.outlines = _outlines(seen, pose, ground, cameras[0])
        keyframe.scans[placed.sensor] = scan
    return keyframe


def _outlines(points: Array, base_from_sensor: Transform, ground: Ground, camera: CameraImage) -> Outlines:
    eye = np.zeros(3, np.float32)
    if ground.flatten(base_from_sensor.translation_m[None])[0, 2] < LOWEST_LIDAR_M:
        # Its frame is the vehicle's, and so no viewpoint. The camera's is nearer the truth.
        eye += (camera.camera_from_base @ base_from_sensor).inverse().translation_m
    found = find_outlines(
        base_from_sensor.inverse().apply(points[:, :3]) - eye,
        points[:, 3],
        lambda edges: ground.flatten(base_from_sensor.apply(edges + eye))[:, 2],
    )
    return replace(found, points=found.points + eye)


def _sees(pinhole: CameraModel, optical: Array) -> Array:
    """With a margin, since the camera may look some degrees beside where it is believed to."""
    x, y, z = optical.T
    wide, high = (
        float(np.tan(np.arctan(max(centre, side - centre) / pinhole.fx) + 0.09))
        for centre, side in ((pinhole.cx, pinhole.width), (pinhole.cy, pinhole.height))
    )
    return np.asarray((abs(x) < wide * z) & (abs(y) < high * z))
