"""What a calibration file states."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.files import brief
from fusion_perception.geometry.transform import Transform

# What a camera's pose may be given from, where the file names no TF frame.
FROM_LIDAR = "<lidar>"
FROM_IMU = "<imu>"
FROM_FIRST_CAMERA = "<first camera>"
LONGEST_M = 50.0


@dataclass(frozen=True, eq=False)
class FileCamera:
    path: Path
    names: tuple[str, ...]  # by which its topic is known
    info: Any  # with the attributes of a CameraInfo. A size of 0 is the image's own.
    topic: str = ""
    pose: Transform | None = None  # of its optical frame
    time_offset_ns: int = 0
    default: bool = False  # meant for a rig's only camera, whatever that is called


@dataclass(frozen=True)
class FileCalibration:
    links: tuple[Transform, ...] = ()  # they win over TF
    implied: tuple[Transform, ...] = ()  # by convention, so TF wins over them
    cameras: tuple[FileCamera, ...] = ()


def numbers(values: Any, count: int, what: str) -> Any:
    try:
        if len(values) == count and np.isfinite(found := np.array([float(value) for value in values])).all():
            return found
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{what} is {brief(values)}, where {count} finite numbers with decimal points are expected")


def rigid(dst: str, src: str, matrix: ArrayLike, what: str) -> Transform:
    rows = np.asarray(matrix, float)
    rotation = rows[:3, :3]
    shift = rows[:3, 3]
    if abs(rotation @ rotation.T - np.eye(3)).max() > 0.01 or np.linalg.det(rotation) < 0:
        raise ValueError(f"{what} holds no rotation: {rotation.round(3).tolist()}")
    left, _, right = np.linalg.svd(rotation)  # files round their numbers
    return Transform.from_parts(dst, src, left @ right, _metres(shift, what))


def link(parent: str, child: str, xyz: Any, rpy: Any) -> Transform:
    what = f"{parent} -> {child}"
    angles = numbers(rpy, 3, f"the rotation of {what}")
    if abs(angles).max() > 2 * np.pi + 0.01:
        raise ValueError(f"the angles of {what} are {angles.tolist()}, which look like degrees; radians are expected")
    return Transform.from_rpy(parent, child, angles, _metres(numbers(xyz, 3, f"the position of {what}"), what))


def camera_info(size: Any, k: Any, model: str = "", d: Any = (), r: Any = None, p: Any = None) -> Any:
    width, height = numbers(size, 2, "the image size").astype(int).tolist()
    whole = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    r = np.zeros(9) if r is None else r
    p = np.zeros(12) if p is None else p
    d = numbers(d, len(d), "the distortion")
    return SimpleNamespace(width=width, height=height, k=k, distortion_model=model, d=d, r=r, p=p, roi=whole)


def _metres(shift: Any, what: str) -> Any:
    if abs(shift).max() > LONGEST_M:
        raise ValueError(f"the position of {what} is {shift.tolist()}; metres are expected, at most {LONGEST_M:g}")
    return shift
