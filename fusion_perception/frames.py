"""What the steps of the pipeline hand on, in their order."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.depth_image import DepthImage
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Diagnostic

Kind = Literal["lidar", "depth", "camera", "radar"]
KINDS: tuple[Kind, ...] = ("lidar", "depth", "camera", "radar")  # in the order in which they lead
OPTICAL_KINDS: tuple[Kind, ...] = ("depth", "camera")  # they have intrinsics, and a frame with z forward and y down
RigSensors = tuple[tuple[str, Kind], ...]  # the name and kind of each sensor found, whether or not it is in the frame
SensorState = Literal["ok", "degraded", "unused", "lost"]
MAP_FRAME = "map"
BOX_SOURCE = "boxes"  # the name under which health lists another detector, as it does a sensor
LONGEST_PERIOD_NS = 800_000_000  # with no poses to say otherwise, frames further apart are unrelated


@dataclass(frozen=True, eq=False)
class Reading:
    sensor: str
    kind: Kind
    frame_id: str
    stamp_ns: int
    # LiDAR: (N, 4) x, y, z, intensity. Radar: (N, 4) x, y, z, Doppler. Camera: (H, W, 3) RGB. Depth: (H, W) 1 / z.
    data: Array
    intrinsics: CameraModel | None = None
    rectified_from_sensor: Transform | None = None  # rectification turns and shifts a camera
    correction_ns: int = 0  # the part of its stamp that came from `Synchroniser.correct_clocks`
    times_s: Array | None = None  # (N,) float32: when each LiDAR point was measured, from the stamp
    stated_pose: Transform | None = None  # a camera's, where a calibration file gives it from no frame of TF
    body_frame_id: str = ""  # a depth cloud's, if it has x forward. `frame_id` then names that frame's optical twin.


@dataclass(frozen=True, eq=False)
class SyncedFrame:
    stamp_ns: int  # of the leading sensor
    epoch: int  # rises when time jumps back
    readings: tuple[Reading, ...]
    diagnostics: tuple[Diagnostic, ...]
    rig_sensors: RigSensors = ()


@dataclass(frozen=True, eq=False)
class SensorPose:
    """Where a LiDAR or radar was when it measured, seen from the vehicle at the frame's stamp."""

    sensor: str
    kind: Kind
    stamp_ns: int
    base_from_sensor: Transform


@dataclass(frozen=True, eq=False)
class CameraImage:
    sensor: str
    frame_id: str
    stamp_ns: int
    image: Array
    intrinsics: CameraModel
    camera_from_base: Transform  # from the vehicle at the frame's stamp to the camera at its own
    zoom: float = 1.0  # how much larger than usual the camera network sees it
    # How it has agreed with the LiDAR in the frames just before. Refuted, it has no say until it agrees again.
    record: Literal["none", "sound", "refuted"] = "none"


@dataclass(frozen=True, eq=False)
class Ego:
    """How the vehicle moves."""

    odom_from_base: Transform  # in a private ground-fixed frame, which never jumps
    since_ns: int  # when that frame was laid down: only poses with the same value can be compared
    source: str  # "tf", "lidar", a topic's name, or "" where the motion is unknown
    twist: Array | None = None  # (6,) m/s and rad/s in the vehicle's axes
    world_from_base: Transform | None = None  # TF's `map`, or else its root. It may jump.


@dataclass(frozen=True, eq=False)
class PoseFix:
    """What one source of ego motion says: the vehicle's pose in that source's own frame, by stamp."""

    source: str
    may_jump: bool
    poses: dict[int, Transform]


PlacedReadings = tuple[tuple[Reading, Transform], ...]  # each with its `base_from_sensor`


@dataclass(frozen=True, eq=False)
class PlacedFrame:
    """Each sensor's data, still in its own frame, with its extrinsics."""

    stamp_ns: int
    epoch: int
    frame_id: str
    readings: PlacedReadings
    diagnostics: tuple[Diagnostic, ...]
    rig_sensors: RigSensors = ()
    fixes: tuple[PoseFix, ...] = ()  # best first
    world_from_base: Transform | None = None
    ego: Ego | None = None  # until it has been estimated

    def of_kind(self, kind: Kind) -> PlacedReadings:
        return tuple(pair for pair in self.readings if pair[0].kind == kind)

    def without_kind(self, kind: Kind) -> PlacedFrame:
        return self.without([reading.sensor for reading, _ in self.of_kind(kind)])

    def without(self, sensors: Collection[str]) -> PlacedFrame:
        return replace(self, readings=tuple(pair for pair in self.readings if pair[0].sensor not in sensors))


@dataclass(frozen=True, eq=False)
class CalibratedFrame:
    stamp_ns: int
    epoch: int
    frame_id: str
    points: Array  # (N, 5) float32: x, y, z, intensity, index into sensor_poses
    radar: Array  # (N, 5) float32: x, y, z, Doppler as the driver gave it, index into sensor_poses
    sensor_poses: tuple[SensorPose, ...]
    cameras: tuple[CameraImage, ...]
    ego: Ego | None
    diagnostics: tuple[Diagnostic, ...]
    earlier: Array | None = None  # (N, 3) float32: points of earlier sweeps, moved into the present
    ground: Ground | None = None  # from the frame's own axes. None where neither a LiDAR nor depth shows one.
    rig_sensors: RigSensors = ()
    external_boxes: Boxes | None = None  # another detector's, which stand in for our proposals
    depths: tuple[DepthImage, ...] = ()  # of depth cameras and stereo pairs

    @property
    def present(self) -> dict[str, Kind]:
        """The kind of each sensor in the frame, by name."""
        cameras: dict[str, Kind] = {camera.sensor: "camera" for camera in self.cameras}
        depths: dict[str, Kind] = {name: "depth" for depth in self.depths for name in depth.sensors}
        return {pose.sensor: pose.kind for pose in self.sensor_poses} | depths | cameras

    @property
    def lidars_m(self) -> Array:
        """(N, 3) where the LiDARs are."""
        places = [pose.base_from_sensor.translation_m for pose in self.sensor_poses if pose.kind == "lidar"]
        return np.array(places).reshape(-1, 3)

    @property
    def viewpoint_m(self) -> Array:
        """The middle of the LiDARs, or with none of the depth images' cameras."""
        places = self.lidars_m if len(self.lidars_m) else [depth.position_m for depth in self.depths]
        return np.asarray(np.mean(places, axis=0))

    def without(self, sensors: Collection[str]) -> CalibratedFrame:
        cameras = tuple(camera for camera in self.cameras if camera.sensor not in sensors)
        depths = tuple(depth for depth in self.depths if not any(name in sensors for name in depth.sensors))
        frame = replace(self, cameras=cameras, depths=depths)
        kept = np.array([pose.sensor not in sensors for pose in self.sensor_poses], bool)
        if kept.all():
            return frame
        points, radar = (table[kept[table[:, 4].astype(int)]] for table in (self.points, self.radar))
        for table in (points, radar):
            table[:, 4] = (kept.cumsum() - 1)[table[:, 4].astype(int)]
        return replace(
            frame,
            points=points,
            radar=radar,
            sensor_poses=tuple(pose for pose in self.sensor_poses if pose.sensor not in sensors),
            earlier=self.earlier if len(points) == len(self.points) else None,
        )


@dataclass(frozen=True, eq=False)
class ImageBoxes:
    corners_px: Array  # (N, 4): left, top, right, bottom
    scores: Array  # (N, classes)
    solids: Array | None = None  # (N, 0 or more): the monocular head's codes, which only its detector reads
    parts: Array | None = None  # (rows, columns, channels): feature maps, to be pooled over regions of the image
    cell_px: Array | None = None  # the width and height of their cells


@dataclass(frozen=True, eq=False)
class Detections:
    frame: CalibratedFrame
    boxes: Boxes | None  # None is blind. No rows is "looked and saw nothing".
    sensors: tuple[Kind, ...]  # the kinds that shaped the boxes
    diagnostics: tuple[Diagnostic, ...]  # of all stages
    weak: Boxes | None = None  # under `min_score`: they come out only where a track vouches for them
    min_score: float = 0.0
    image_boxes: tuple[ImageBoxes, ...] = ()  # one for each of the frame's cameras


@dataclass(frozen=True, eq=False)
class Occupancy:
    """A grid round the vehicle that is fixed to the ground. The states have the values of nav_msgs/OccupancyGrid."""

    FREE: ClassVar[int] = 0
    OCCUPIED: ClassVar[int] = 100
    UNSEEN: ClassVar[int] = -1

    states: Array  # (rows, columns) int8, by the grid's y and x
    cell_m: float
    grid_from_level: Array  # (2, 3) in metres, to the grid's corner
    base_from_level: Transform  # the level frame lies on the ground under the LiDARs

    def resampled(self, base_from_pixel: Array, side: int) -> Array:
        """The states as a square image. The (2, 3) matrix takes a pixel's column and row to the frame's x and y."""
        level_from_base = self.base_from_level.rotation[:2, :2].T
        level_from_pixel = level_from_base @ base_from_pixel
        level_from_pixel[:, 2] -= level_from_base @ self.base_from_level.translation_m[:2]
        cell_from_pixel = self.grid_from_level @ np.vstack([level_from_pixel, (0, 0, 1)]) / self.cell_m
        cell_from_pixel[:, 2] -= 0.5
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        unseen = (self.UNSEEN % 256,)
        image = cv2.warpAffine(
            self.states.view(np.uint8), cell_from_pixel, (side, side), flags=flags, borderValue=unseen
        )
        return np.asarray(image).view(np.int8)


@dataclass(frozen=True, eq=False)
class Obstacles:
    """What stands in the way. Without a LiDAR or depth there are no points and no grid."""

    boxes: Boxes  # of what is in no detector's box
    outlines: Array | None = None  # objects: each one's convex footprint (K, 2) in its own axes, or None for its box
    points: Array | None = None  # (N, 3) float32: all that is solid, with no ground, own body or weather
    occupancy: Occupancy | None = None
    beams_m: Array | None = None  # by bin of the polar grid, the height of the LiDARs' lowest beam


@dataclass(frozen=True, eq=False)
class Doppler:
    """Speeds over ground along a radar's line of sight, for the boxes that have one."""

    rows: Array  # (N,) which boxes
    direction: Array  # (N, 2) from the radar
    speed_mps: Array  # (N,)


@dataclass(frozen=True, eq=False)
class Tracks:
    """One row for each object, in the frame's axes. NaN is unknown."""

    boxes: Boxes
    ids: Array  # (N,) from 1, never used again within an epoch
    velocity: Array  # (N, 2) over ground
    covariance: Array  # (N, 4, 4) of x, y, vx and vy
    yaw_variance: Array
    yaw_rate: Array
    yaw_rate_variance: Array
    stationary: Array  # False also where that is unknown
    heading_known: Array  # whether motion has told the front from the back
    unseen_s: Array  # since its last box: above 0 while it coasts
    outline: Array  # objects: an unknown obstacle's (K, 2) convex footprint in its box's axes, else None
    age_s: Array  # since its first box
    confirmed: Array  # whether enough boxes have agreed on it


@dataclass(frozen=True)
class SensorStatus:
    state: SensorState
    code: str  # "ok", or the code of its worst diagnostic
    message: str


@dataclass(frozen=True)
class Health:
    sensors: dict[str, SensorStatus] = field(default_factory=dict)
    may_drive: bool = True  # whether the planner topics go out
    diagnostics: tuple[Diagnostic, ...] = ()  # all the evidence


@dataclass(frozen=True, eq=False)
class TrackedFrame(Detections):
    """Its boxes are the detector's, plus the weak ones that tracks vouch for, and the unknown obstacles."""

    seen: Tracks | None = None  # row by row with the boxes
    # For a planner: smoothed, and with those that coast. None while it must not drive on them.
    tracks: Tracks | None = None
    health: Health = field(default_factory=Health)
    obstacles: Obstacles | None = None  # for a planner too, so None whenever `tracks` is
