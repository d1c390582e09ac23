"""Which cameras are stereo pairs, by their extrinsics, intrinsics and stamps; and their rectification."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import cv2
import numpy as np

from fusion_perception.frames import PlacedFrame, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.depth_image import StereoImages, source_pixels
from fusion_perception.geometry.transform import Transform

MIN_BASELINE_M = 0.04
MAX_BASELINE_M = 1.5
MIN_PARALLEL = math.cos(math.radians(10))  # of the optical axes
MIN_SIDEWAYS = math.cos(math.radians(15))  # of the baseline, against the rows
MAX_FOCAL_RATIO = 1.25
MAX_SKEW_NS = 10_000_000  # cameras that fire further apart see what moves in two places
SAME_DEVICE_M = 0.3
SAME_POSE = 1e-4  # in any element of its matrix. A pixel is a thousandth of a radian.
MAX_SLOPE = 1.4  # of the rectified view's edges, to which a fisheye is cut
MAX_PIXELS = 1_000_000


@dataclass(frozen=True, eq=False)
class Eye:
    """One camera of a pair. Its pose is that of its image's frame, after any rectification by its driver."""

    sensor: str
    intrinsics: CameraModel
    base_from_camera: Transform

    @staticmethod
    def of(reading: Reading, base_from_sensor: Transform) -> Eye:
        assert reading.intrinsics is not None
        shift = reading.rectified_from_sensor
        pose = base_from_sensor @ shift.inverse() if shift else base_from_sensor
        return Eye(reading.sensor, reading.intrinsics, pose)

    def looks_like(self, other: Eye) -> bool:
        return bool(self.base_from_camera.rotation[:, 2] @ other.base_from_camera.rotation[:, 2] > MIN_PARALLEL)

    def distance_m(self, other: Eye) -> float:
        return float(np.linalg.norm(self.base_from_camera.translation_m - other.base_from_camera.translation_m))


@dataclass(frozen=True, eq=False)
class StereoPair:
    left: Eye
    right: Eye

    @property
    def sensors(self) -> tuple[str, str]:
        return self.left.sensor, self.right.sensor

    @cached_property
    def left_from_right(self) -> Transform:
        return self.left.base_from_camera.inverse() @ self.right.base_from_camera

    @property
    def baseline_m(self) -> float:
        return self.left.distance_m(self.right)

    @property
    def is_plausible(self) -> bool:
        if not (self.left.looks_like(self.right) and MIN_BASELINE_M <= self.baseline_m <= MAX_BASELINE_M):
            return False
        sideways = self.left_from_right.translation_m[0] > MIN_SIDEWAYS * self.baseline_m
        ratio = self.left.intrinsics.fx / self.right.intrinsics.fx
        return bool(sideways and 1 / MAX_FOCAL_RATIO < ratio < MAX_FOCAL_RATIO)

    def is_same(self, other: StereoPair) -> bool:
        intrinsics = (self.left.intrinsics, self.right.intrinsics) == (other.left.intrinsics, other.right.intrinsics)
        return intrinsics and np.allclose(self.left_from_right.matrix, other.left_from_right.matrix, atol=SAME_POSE)

    @cached_property
    def rectified_from_left(self) -> Transform:
        """Its x runs along the baseline, and its z lies midway between the optical axes."""
        across = self.left_from_right.translation_m / self.baseline_m
        down = np.cross(self.left_from_right.rotation[:, 2] + (0, 0, 1), across)
        down /= np.linalg.norm(down)
        frame = self.left.base_from_camera.src
        return Transform.from_parts(f"{frame}_stereo", frame, [across, down, np.cross(across, down)], (0, 0, 0))

    @cached_property
    def intrinsics(self) -> CameraModel:
        """Of the rectified images. `cv2.stereoRectify` would not take two cameras of different models."""
        own = self.left.intrinsics
        left, top = np.minimum((own.cx / own.fx, own.cy / own.fy), MAX_SLOPE)
        right, bottom = np.minimum(((own.width - own.cx) / own.fx, (own.height - own.cy) / own.fy), MAX_SLOPE)
        focal_px = min(own.fx, math.sqrt(MAX_PIXELS / ((left + right) * (top + bottom))))
        width = round(focal_px * (left + right))
        height = round(focal_px * (top + bottom))
        return CameraModel(width, height, focal_px, focal_px, float(focal_px * left), float(focal_px * top))

    @cached_property
    def _maps(self) -> list[Array]:
        left_from_rectified = self.rectified_from_left.rotation.T
        turns = left_from_rectified, self.left_from_right.rotation.T @ left_from_rectified
        eyes = self.left, self.right
        return [source_pixels(self.intrinsics, eye.intrinsics, turn) for eye, turn in zip(eyes, turns, strict=True)]

    def rectify(self, left_rgb: Array, right_rgb: Array, offset_px: Array) -> StereoImages:
        """Each column's offset is added to its disparities. Outside an image, its edge repeats."""
        left_map, right_map = self._maps
        shifted = right_map.copy()
        shifted[:, :, 0] += (offset_px * self.right.intrinsics.fx / self.intrinsics.fx).astype(np.float32)
        left = _grey_at(left_rgb, left_map)
        right = _grey_at(right_rgb, shifted)
        return StereoImages(left, right, self.intrinsics, self.baseline_m)


def _grey_at(rgb: Array, pixels: Array) -> Array:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return cv2.remap(grey, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


class PairFinder:
    """A pair stays known while one of its cameras is missing, so that its loss can be told."""

    def __init__(self) -> None:
        self.pairs: dict[tuple[str, str], StereoPair] = {}

    def update(self, stated: PlacedFrame) -> None:
        """With the extrinsics as stated: a drift correction of one camera is far coarser than a pair's calibration."""
        stamps_ns = {reading.sensor: reading.stamp_ns for reading, _ in stated.readings}
        eyes = {reading.sensor: Eye.of(reading, pose) for reading, pose in stated.of_kind("camera")}
        for (left, right), known in list(self.pairs.items()):
            if left in eyes and right in eyes and not known.is_same(now := StereoPair(eyes[left], eyes[right])):
                del self.pairs[left, right]
                self.pairs |= {now.sensors: now} if now.is_plausible else {}
        candidates = (StereoPair(*both) for both in permutations(eyes.values(), 2))
        for pair in sorted((each for each in candidates if each.is_plausible), key=lambda each: -each.baseline_m):
            together = abs(stamps_ns[pair.left.sensor] - stamps_ns[pair.right.sensor]) <= MAX_SKEW_NS
            if together and not any(_share_a_view(pair, known) for known in self.pairs.values()):
                self.pairs[pair.sensors] = pair
        # A depth camera's own imagers would only give its depth again.
        for reading, pose in stated.of_kind("depth"):
            device = Eye.of(reading, pose)
            self.pairs = {names: pair for names, pair in self.pairs.items() if not _is_part_of(pair, device)}


def _share_a_view(pair: StereoPair, other: StereoPair) -> bool:
    """One pair serves for each direction."""
    return bool(set(pair.sensors) & set(other.sensors)) or pair.left.looks_like(other.left)


def _is_part_of(pair: StereoPair, device: Eye) -> bool:
    return device.looks_like(pair.left) and max(map(device.distance_m, (pair.left, pair.right))) < SAME_DEVICE_M


def scaled(images: StereoImages, scale: float) -> StereoImages:
    size = round(images.intrinsics.width * scale), round(images.intrinsics.height * scale)
    left, right = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (images.left, images.right))
    return replace(images, left=left, right=right, intrinsics=images.intrinsics.resized(*size))
