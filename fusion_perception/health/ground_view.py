"""How a LiDAR stands over the ground that it sees."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground, find_ground
from fusion_perception.geometry.lane import lane_plane
from fusion_perception.geometry.transform import Transform

SAMPLED_POINTS = 8_000
RANGE_M = (1.5, 30.0)
VOXEL_M = 0.5
ON_M = 0.2
EITHER_SIDE = 0.1
MIN_HEIGHT_M = -0.3  # A merged point cloud has its origin on the ground.


@dataclass(frozen=True, eq=False)
class GroundView:
    pose: Transform  # base_from_sensor, as supposed
    up: Array  # the ground's normal, in the base frame
    height_m: float  # of the sensor
    share: float  # of the surfaces in view that are this ground
    one_sided: bool  # it lies to the left or to the right only, where verges and camber slope
    ground: Ground  # of points in the base frame's axes, with their origin at the sensor
    on_lane: bool = False  # whether `up` and `height_m` are the lane's, and not the whole ground's

    @property
    def tilt_deg(self) -> float:
        return float(np.degrees(np.arccos(min(self.up[2], 1))))

    @property
    def base_height_m(self) -> float:
        return float(self.height_m - self.up @ self.pose.translation_m)

    def levelled(self) -> Transform:
        """The pose, turned until the ground is level."""
        turn = Rotation.align_vectors([[0, 0, 1]], [self.up])[0].as_matrix()
        return Transform.from_parts(self.pose.dst, self.pose.src, turn @ self.pose.rotation, self.pose.translation_m)


def surfaces(points: Array) -> Array:
    """A few near points, one to a voxel, so that they count by area."""
    xyz = points[:: len(points) // SAMPLED_POINTS | 1, :3]
    reach = np.einsum("ij,ij->i", xyz, xyz)
    xyz = xyz[(reach > RANGE_M[0] ** 2) & (reach < RANGE_M[1] ** 2)]
    voxels = np.floor(xyz / VOXEL_M).astype(np.int64) @ (1, 1 << 10, 1 << 20)
    return np.ascontiguousarray(xyz[np.unique(voxels, return_index=True)[1]], np.float32)


def view_ground(sample: Array, pose: Transform) -> GroundView | None:
    """None where no ground lies below a sensor in this pose."""
    turned = Transform.from_parts("turned", pose.src, pose.rotation, (0, 0, 0)).apply(sample)
    if not len(sample) or (ground := find_ground(turned, "turned")) is None:
        return None
    level = ground.level_from_cloud
    on = abs(level.apply(turned)[:, 2]) < ON_M
    left = (turned[on, 1] > 0).sum() / max(on.sum(), 1)
    one_sided = bool(min(left, 1 - left) < EITHER_SIDE)
    height_m = float(level.translation_m[2])
    if height_m <= MIN_HEIGHT_M:
        return None
    return GroundView(pose, level.rotation[2], height_m, float(on.mean()), one_sided, ground)


def view_lane(points: Array, whole: GroundView) -> GroundView:
    """The same view by the plane on which the wheels run, as `calibrate` fits it, if the LiDAR sees that."""
    pose = whole.pose
    turned_from_base = Transform.from_parts("turned", pose.dst, np.eye(3), -pose.translation_m)
    in_base = replace(whole.ground, level_from_cloud=whole.ground.level_from_cloud @ turned_from_base)
    plane = lane_plane(pose.apply(points[:, :3]), in_base)
    if plane is None:
        return whole
    return replace(whole, up=plane[:3], height_m=float(plane @ (*pose.translation_m, 1)), on_lane=True)


def view_ground_any_way(sample: Array, pose: Transform) -> GroundView | None:
    """The best, whichever way the sensor has to be turned for it."""
    found = []
    for up in filter(any, product((-1, 0, 1), repeat=3)):
        turn = Rotation.align_vectors([[0, 0, 1]], [up])[0].as_matrix()
        found.append(
            view_ground(sample, Transform.from_parts(pose.dst, pose.src, turn @ pose.rotation, pose.translation_m))
        )
    return max(filter(None, found), key=lambda each: each.share, default=None)
