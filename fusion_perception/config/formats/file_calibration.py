"""What a calibration file states."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.files import brief
from fusion_perception.geometry.transform import Transform

# Where a file names no TF frame, a camera's pose is given from one of these.
FROM_LIDAR = "<lidar>"
FROM_IMU = "<imu>"
FROM_FIRST_CAMERA = "<first camera>"
MAX_OFFSET_M = 50.0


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
    with suppress(TypeError, ValueError):
        found = np.array([float(value) for value in values])
        if len(found) == count and np.isfinite(found).all():
            return found
    raise ValueError(f"{what} is {brief(values)}, where {count} finite numbers with decimal points are expected")


def rigid(dst: str, src: str, matrix: ArrayLike, what: str) -> Transform:
    rows = np.asarray(matrix, float)
    rotation = rows[:3, :3]
    translation = rows[:3, 3]
    if abs(rotation @ rotation.T - np.eye(3)).max() > 0.01 or np.linalg.det(rotation) < 0:
        raise ValueError(f"{what} holds no rotation: {rotation.round(3).tolist()}")
    # Files round their numbers, so the nearest true rotation is taken.
    left, _, right = np.linalg.svd(rotation)
    return Transform.from_parts(dst, src, left @ right, _metres(translation, what))


def link(parent: str, child: str, xyz: Any, rpy: Any) -> Transform:
    what = f"{parent} -> {child}"
    angles = numbers(rpy, 3, f"the rotation of {what}")
    if abs(angles).max() > 2 * np.pi + 0.01:
        raise ValueError(f"the angles of {what} are {angles.tolist()}, which look like degrees; radians are expected")
    position = numbers(xyz, 3, f"the position of {what}")
    return Transform.from_rpy(parent, child, angles, _metres(position, what))


def camera_info(size: Any, k: Any, model: str = "", d: Any = (), r: Any = None, p: Any = None) -> Any:
    width, height = numbers(size, 2, "the image size").astype(int).tolist()
    no_roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    r = np.zeros(9) if r is None else r
    p = np.zeros(12) if p is None else p
    d = numbers(d, len(d), "the distortion")
    return SimpleNamespace(width=width, height=height, k=k, distortion_model=model, d=d, r=r, p=p, roi=no_roi)


def _metres(translation: Any, what: str) -> Any:
    if abs(translation).max() > MAX_OFFSET_M:
        raise ValueError(
            f"the position of {what} is {translation.tolist()}; metres are expected, at most {MAX_OFFSET_M:g}"
        )
    return translation
