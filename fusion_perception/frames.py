"""What the stages hand to each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform

Kind = Literal["lidar", "camera", "radar"]
KINDS: tuple[Kind, ...] = ("lidar", "camera", "radar")
MAP_FRAME = "map"
LOST_LIDAR = "lost lidar"  # the check of a LiDAR that was heard, and is no longer
LONGEST_PERIOD_NS = 800_000_000  # with no poses to say otherwise, frames further apart are unrelated


@dataclass(frozen=True)
class Diagnostic:
    source: str  # a sensor's name, or what else is at fault
    check: str  # the same for every report of one fault, so that they can be counted
    text: str  # a sentence of evidence, and then the fix
    error: bool = False  # a planner gets nothing while it lasts


@dataclass(frozen=True, eq=False)
class Reading:
    sensor: str
    kind: Kind
    frame_id: str
    stamp_ns: int
    data: Array  # LiDAR: (N, 4) x, y, z, intensity. Radar: (N, 4) x, y, z, Doppler. Camera: (H, W, 3) RGB.
    intrinsics: CameraModel | None = None
    rectified_from_sensor: Transform | None = None  # rectification turns and shifts a camera
    correction_ns: int = 0  # the part of its stamp that came from `Intake.correct_clock`
    times_s: Array | None = None  # (N,) float32: when each LiDAR point was measured, from the stamp
    stated_pose: Transform | None = None  # a camera's, where a calibration file gives it from no frame of TF


@dataclass(frozen=True, eq=False)
class SyncedFrame:
    stamp_ns: int  # of the leading sensor
    epoch: int  # rises when time jumps back
    readings: tuple[Reading, ...]
    diagnostics: tuple[Diagnostic, ...]
    has_lidar: bool = False  # the rig has one, whether or not it is in this frame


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


@dataclass(frozen=True, eq=False)
class Ego:
    """How the vehicle moves."""

    odom_from_base: Transform  # in a private ground-fixed frame, which never jumps
    since_ns: int  # when that frame was laid down: only poses with the same value can be compared
    source: str  # "tf", "lidar", a topic's name, or "" where the motion is unknown
    twist: Array | None = None  # (6,) m/s and rad/s in the vehicle's axes
    world_from_base: Transform | None = None  # TF's `map`, or else its root. It may jump.


@dataclass(frozen=True, eq=False)
class CalibratedFrame:
    stamp_ns: int
    epoch: int
    frame_id: str
    points: Array  # (N, 5) float32: x, y, z, intensity, index into placements
    radar: Array  # (N, 5) float32: x, y, z, Doppler as the driver gave it, index into placements
    sensor_poses: tuple[SensorPose, ...]
    cameras: tuple[CameraImage, ...]
    ego: Ego | None
    diagnostics: tuple[Diagnostic, ...]
    earlier: Array | None = None  # (N, 3) float32: points of earlier sweeps, moved into the present


@dataclass(frozen=True, eq=False)
class ImageBoxes:
    corners_px: Array  # (N, 4): left, top, right, bottom
    scores: Array  # (N, classes)
    solids: Array | None = None  # (N, 0 or more): the monocular head's codes, which `fusion/monocular.py` reads


@dataclass(frozen=True, eq=False)
class Detections:
    frame: CalibratedFrame
    boxes: Boxes | None  # None is blind. No rows is "looked and saw nothing".
    sensors: tuple[Kind, ...]  # the kinds that shaped the boxes
    diagnostics: tuple[Diagnostic, ...]  # of all stages
    ground: Ground | None = None  # from the frame's own axes
    weak: Boxes | None = None  # under `min_score`: they come out only where a track vouches for them
    min_score: float = 0.0
    image_boxes: tuple[ImageBoxes, ...] = ()  # one for each of the frame's views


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


@dataclass(frozen=True, eq=False)
class TrackedFrame(Detections):
    """Its boxes are the detector's, plus the weak ones that tracks vouch for, and the unknown obstacles."""

    seen: Tracks | None = None  # row by row with the boxes
    tracks: Tracks | None = (
        None  # for a planner: smoothed, with those that coast. None while it must not drive on them.
    )
