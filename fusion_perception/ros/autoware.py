"""Tracks as Autoware's three kinds of object. A twist is in the object's own axes, and over ground."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

import numpy as np

from fusion_perception.config.classes import AutowareLabel
from fusion_perception.frames import Tracks
from fusion_perception.recordings.interfaces import AUTOWARE
from fusion_perception.recordings.messages import covariances, new, pose
from fusion_perception.tracking.motion import rotations
from fusion_perception.tracking.paths import STEP_S, predict_paths

CLASSIFICATIONS = get_args(AutowareLabel)  # in the order of ObjectClassification's constants
BOX = 0
POLYGON = 2
NO_ORIENTATION = 0
SIGN_UNKNOWN = 1
ORIENTED = 2
# Tracked objects cannot say "unknown" but by a zero with a large variance. Acceleration is never estimated.
SPEED_VARIANCE = 10.0**2
TURN_VARIANCE = 0.5**2
ACCELERATION_VARIANCE = 2.0**2


class _Parts(NamedTuple):
    score: float
    classification: list[Any]
    shape: Any
    pose: Any
    twist: Any
    orientation: int
    has_twist: bool


def detected_objects(head: Any, seen: Tracks) -> Any:
    objects = []
    for each in _parts(seen):
        known = each.has_twist
        kinematics = _new("DetectedObjectKinematics", each.pose, True, each.orientation, each.twist, known, known)
        objects.append(_new("DetectedObject", each.score, each.classification, kinematics, each.shape))
    return _new("DetectedObjects", head, objects)


def tracked_objects(head: Any, tracks: Tracks, run: int) -> Any:
    objects = []
    still = _no_acceleration()
    for each, uuid, stationary in zip(_parts(tracks), _uuids(tracks, run), tracks.stationary.tolist(), strict=True):
        kinematics = _new("TrackedObjectKinematics", each.pose, each.twist, still, each.orientation, stationary)
        objects.append(_new("TrackedObject", uuid, each.score, each.classification, kinematics, each.shape))
    return _new("TrackedObjects", head, objects)


def predicted_objects(head: Any, tracks: Tracks, run: int) -> Any:
    objects = []
    still = _no_acceleration()
    step = new("builtin_interfaces/Duration", *divmod(round(STEP_S * 1e9), 10**9))
    for each, uuid, path in zip(_parts(tracks), _uuids(tracks, run), predict_paths(tracks).tolist(), strict=True):
        start = each.pose.pose
        poses = [start if at == path[0] else pose(at[0], at[1], start.position.z, at[2]) for at in path]
        paths = [_new("PredictedPath", poses, step, 1.0)]
        kinematics = _new("PredictedObjectKinematics", each.pose, each.twist, still, paths)
        objects.append(_new("PredictedObject", uuid, each.score, each.classification, kinematics, each.shape))
    return _new("PredictedObjects", head, objects)


def _parts(tracks: Tracks) -> Iterator[_Parts]:
    boxes = tracks.boxes
    known = np.isfinite(tracks.velocity[:, 0])
    own_from_frame = rotations(-boxes.yaw)
    velocity = (own_from_frame @ np.nan_to_num(tracks.velocity)[:, :, None])[:, :, 0]
    spread = own_from_frame @ tracks.covariance[:, 2:, 2:] @ own_from_frame.swapaxes(1, 2)
    spread[~known] = SPEED_VARIANCE * np.eye(2)
    twist_spread = covariances(spread, np.nan_to_num(tracks.yaw_rate_variance, nan=TURN_VARIANCE))
    pose_spread = covariances(tracks.covariance[:, :2, :2], tracks.yaw_variance)
    rate = np.nan_to_num(tracks.yaw_rate)
    for i, ((x, y, z), size) in enumerate(zip(boxes.center.tolist(), boxes.size.tolist(), strict=True)):
        row = boxes.classes.rows[boxes.label[i]]
        outline = tracks.outline[i]
        corners = [] if outline is None else [new("geometry_msgs/Point32", u, v, 0.0) for u, v in outline.tolist()]
        twist = new("geometry_msgs/Twist", _vector(*velocity[i], 0), _vector(0, 0, rate[i]))
        yield _Parts(
            float(boxes.score[i]),
            [_new("ObjectClassification", CLASSIFICATIONS.index(row.autoware), 1.0)],
            _new("Shape", POLYGON if corners else BOX, new("geometry_msgs/Polygon", corners), _vector(*size)),
            new("geometry_msgs/PoseWithCovariance", pose(x, y, z, boxes.yaw[i]), pose_spread[i]),
            new("geometry_msgs/TwistWithCovariance", twist, twist_spread[i]),
            NO_ORIENTATION if row.name == "unknown" else ORIENTED if tracks.heading_known[i] else SIGN_UNKNOWN,
            bool(known[i]),
        )


def _uuids(tracks: Tracks, run: int) -> list[Any]:
    """The id leads, since Autoware shows a UUID by its first bytes. `run` keeps ids apart when they begin again."""
    table = np.column_stack([tracks.ids, np.full(len(tracks.ids), run)]).astype("<i8").view(np.uint8)
    return [new("unique_identifier_msgs/UUID", row) for row in table]


def _no_acceleration() -> Any:
    none = new("geometry_msgs/Accel", _vector(0, 0, 0), _vector(0, 0, 0))
    return new("geometry_msgs/AccelWithCovariance", none, ACCELERATION_VARIANCE * np.eye(6).ravel())


def _vector(*xyz: float) -> Any:
    return new("geometry_msgs/Vector3", *map(float, xyz))


def _new(name: str, *fields: Any) -> Any:
    return new(f"{AUTOWARE}/{name}", *fields)
