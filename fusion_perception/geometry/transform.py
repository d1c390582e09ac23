"""Rigid transforms that know which frames they join."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from fusion_perception.geometry.arrays import Array

# REP-103: a body looks along x with z up, and an optical frame along z with y down.
BODY_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


@dataclass(frozen=True, eq=False)
class Transform:
    """`dst_from_src`: takes coordinates in frame `src` to frame `dst`. In TF's terms `dst` is the parent."""

    dst: str
    src: str
    matrix: Array  # 4 x 4, float64

    @staticmethod
    def identity(frame: str) -> Transform:
        return Transform(frame, frame, np.eye(4))

    @staticmethod
    def from_parts(dst: str, src: str, rotation: ArrayLike, translation_m: ArrayLike) -> Transform:
        matrix = np.eye(4)
        matrix[:3, :3] = rotation
        matrix[:3, 3] = translation_m
        return Transform(dst, src, matrix)

    @staticmethod
    def from_quaternion(dst: str, src: str, xyzw: ArrayLike, translation_m: ArrayLike) -> Transform:
        return Transform.from_parts(dst, src, Rotation.from_quat(xyzw).as_matrix(), translation_m)

    @staticmethod
    def from_rpy(dst: str, src: str, rpy_rad: ArrayLike, translation_m: ArrayLike) -> Transform:
        """Roll, pitch and yaw about the fixed x, y and z axes, as in URDF."""
        return Transform.from_parts(dst, src, Rotation.from_euler("xyz", rpy_rad).as_matrix(), translation_m)

    @staticmethod
    def from_twist(frame: str, twist: Array, seconds: float) -> Transform:
        """`before_from_after` for a body that keeps a twist (m/s and rad/s in its own axes) for a while."""
        half = cv2.Rodrigues(twist[3:] * (seconds / 2))[0]  # an arc's chord points midway between its ends' headings
        return Transform.from_parts(frame, frame, half @ half, half @ twist[:3] * seconds)

    def twist(self, seconds: float) -> Array:
        """The inverse of `from_twist`."""
        turn = _rotation_vector(self.rotation)
        return np.asarray(np.concatenate([self.translation_m @ cv2.Rodrigues(turn / 2)[0], turn]) / seconds)

    @property
    def rotation(self) -> Array:
        return self.matrix[:3, :3]

    @property
    def translation_m(self) -> Array:
        return self.matrix[:3, 3]

    @property
    def quaternion_xyzw(self) -> Array:
        return np.asarray(Rotation.from_matrix(self.rotation).as_quat())

    def __matmul__(self, other: Transform) -> Transform:
        if self.src != other.dst:
            raise ValueError(f"cannot chain {self.dst}<-{self.src} with {other.dst}<-{other.src}")
        return Transform(self.dst, other.src, self.matrix @ other.matrix)

    def inverse(self) -> Transform:
        return Transform.from_parts(self.src, self.dst, self.rotation.T, -self.rotation.T @ self.translation_m)

    def apply(self, points: Array) -> Array:
        """Move (..., 3) points. Float32 points stay float32."""
        # Not a matrix product: that wakes BLAS's threads, which then spin on every core.
        if points.ndim == 2 and points.dtype == np.float32 and not points.flags.c_contiguous:
            return np.asarray(_moved(points, self.matrix))
        rows = np.ascontiguousarray(points, np.result_type(points.dtype, np.float32)).reshape(-1, 1, 3)
        return (cv2.transform(rows, self.matrix[:3]) if len(rows) else rows).reshape(points.shape)

    def towards(self, other: Transform, fraction: float) -> Transform:
        """Interpolate as tf2 does: a straight line and the shortest arc. A fraction above 1 extrapolates."""
        turn = _rotation_vector(self.rotation.T @ other.rotation)
        rotation = self.rotation @ cv2.Rodrigues(turn * fraction)[0]
        translation = self.translation_m + (other.translation_m - self.translation_m) * fraction
        return Transform.from_parts(self.dst, self.src, rotation, translation)


@njit(cache=True, nogil=True)
def _moved(points: Array, matrix: Array) -> Array:
    """For columns of a wider array, which OpenCV would need copied first."""
    moved = np.empty((len(points), 3), np.float32)
    m = matrix.astype(np.float32)
    xx, xy, xz, dx = m[0]
    yx, yy, yz, dy = m[1]
    zx, zy, zz, dz = m[2]
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        moved[i, 0] = xx * x + xy * y + xz * z + dx
        moved[i, 1] = yx * x + yy * y + yz * z + dy
        moved[i, 2] = zx * x + zy * y + zz * z + dz
    return moved


def rpy_deg(rotation: Array) -> Array:
    """The angles of `from_rpy`. At a pitch of 90 degrees roll and yaw are one turn, and it is given as yaw."""
    level = math.hypot(rotation[0, 0], rotation[1, 0])
    pitch = math.atan2(-rotation[2, 0], level)
    if level < 1e-7:
        return np.degrees([0.0, pitch, math.atan2(-rotation[0, 1], rotation[1, 1])])
    return np.degrees([math.atan2(rotation[2, 1], rotation[2, 2]), pitch, math.atan2(rotation[1, 0], rotation[0, 0])])


def _rotation_vector(matrix: Array) -> Array:
    """SciPy is far slower, and is needed only near a half turn."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix.tolist()
    # The axis times the sine, and the cosine, both doubled.
    axis = (zy - yz, xz - zx, yx - xy)
    cos = xx + yy + zz - 1
    if cos < -1:
        return np.asarray(Rotation.from_matrix(matrix).as_rotvec())
    sin = math.hypot(*axis)
    return np.multiply(axis, math.atan2(sin, cos) / sin if sin else 0.0)
