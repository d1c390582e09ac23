"""Faults of a LiDAR's cloud. Its other fields, such as each point's time, stay as they are."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.ingest.clouds import DATATYPES, decode_lidar
from fusion_perception.recordings.kitti_files import beam_indices
from fusion_perception.tools.evaluation.faults.clean_run import FaultContext

BLOCKED_DEG = 30
BEAM_FIELDS = ("ring", "channel", "line", "laser_id", "laser_number")
LAYER_DEG = 0.4


def _column(cloud: Any, name: str) -> Array | None:
    """A view of the message's bytes."""
    field = next((field for field in cloud.fields if field.name.lower() == name), None)
    if field is None or field.datatype not in DATATYPES:
        return None
    dtype = (">" if cloud.is_bigendian else "<") + DATATYPES[field.datatype]
    row_step = max(min(cloud.row_step, len(cloud.data) // cloud.height), cloud.width * cloud.point_step)
    return np.ndarray((cloud.height, cloud.width), dtype, cloud.data, field.offset, (row_step, cloud.point_step))


def points_of(cloud: Any) -> Array:
    """(N, 3) in the order they are stored, with zeros for no return."""
    if not len(decode_lidar(cloud)):  # which also refuses a cloud whose header does not fit its bytes
        return np.zeros((0, 3), np.float32)
    points = np.stack([np.asarray(_column(cloud, axis)).ravel() for axis in "xyz"], axis=1).astype(np.float32)
    points[~np.isfinite(points).all(axis=1)] = 0
    return points


def rescaled(cloud: Any, factors: Array) -> Any:
    """Each point moved along its ray. A factor of 0 is no return, as drivers mark it."""
    if not len(factors):
        return cloud
    cloud = copy.copy(cloud)
    cloud.data = np.frombuffer(cloud.data, np.uint8).copy()
    for axis in "xyz":
        if (column := _column(cloud, axis)) is not None:
            with np.errstate(invalid="ignore"):
                column[:] = column * factors.reshape(column.shape)
    return cloud


def blocked(cloud: Any, context: FaultContext) -> Any:
    x, y = (points_of(cloud) @ context.sensor.base_from_sensor[:2].T).T
    return rescaled(cloud, np.abs(np.arctan2(y, x)) > np.radians(BLOCKED_DEG / 2))


def thinned(step: int, cloud: Any, _: FaultContext) -> Any:
    points = points_of(cloud)
    return rescaled(cloud, _beams(cloud, points) % step == 0) if len(points) else cloud


def _beams(cloud: Any, points: Array) -> Array:
    """By a field, or by the order of a cloud that is stored beam after beam, or else by layers of elevation."""
    for name in BEAM_FIELDS:
        if (column := _column(cloud, name)) is not None:
            return column.ravel()
    real = points.any(axis=1)
    beams = np.zeros(len(points), int)
    elevation = np.degrees(np.arctan2(points[real, 2], np.hypot(*points[real, :2].T)))
    by_order = beam_indices(points[real])
    if by_order.max() >= 3 and elevation.std() > 0 and abs(np.corrcoef(by_order, elevation)[0, 1]) > 0.9:
        beams[real] = by_order
    else:
        beams[real] = np.unique(np.round((elevation - elevation.min()) / LAYER_DEG), return_inverse=True)[1]
    return beams
