"""Checks each camera's extrinsics: what it finds in its images, the LiDAR should find in the same place."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from fusion_perception.config.classes import STANDARD
from fusion_perception.frames import CameraImage, Detections, ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.iou import iou_2d
from fusion_perception.geometry.projection import project_whole_boxes
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.slips import slips

EVERY_NS = 300_000_000
KEPT = 12
# Only an image box so sure and so near must have a twin.
SURE_SCORE = 0.6
NEAR_M = 25.0
SAMPLED_POINTS = 3_000
MIN_POINTS = 2
SAME_IOU = 0.3
MIN_BOXES = 8
MIN_SHARE = 0.25
GOOD_SHARE = 0.6
MOVED_M = 2.0  # one lone box counts again only from another place: it may be a poster


@dataclass(frozen=True, eq=False)
class _Look:
    intrinsics: CameraModel
    base_from_camera: Transform
    base_from_lidar: Transform
    in_image: Array  # (N, 4)
    boxes: Boxes

    def matched(self, base_from_camera: Transform) -> int:
        projected = project_whole_boxes(self.boxes, self.intrinsics, base_from_camera.inverse())
        return int((iou_2d(self.in_image, projected) > SAME_IOU).any(axis=1).sum())


@dataclass
class _Camera:
    looks: deque[tuple[_Look, int]] = field(default_factory=lambda: deque(maxlen=KEPT))
    at_m: Array | None = None
    diagnostic: Diagnostic | None = None


class ImageCheck:
    def __init__(self) -> None:
        self._cameras: dict[str, _Camera] = {}
        self._at_ns: int | None = None

    def tally(self, sensor: str) -> tuple[int, int]:
        """How many of a camera's recent sure boxes had a twin, and how many there were."""
        looks = self._cameras[sensor].looks if sensor in self._cameras else ()
        return sum(matched for _, matched in looks), sum(len(look.in_image) for look, _ in looks)

    def update(self, detected: Detections) -> list[Diagnostic]:
        frame = detected.frame
        if (
            detected.boxes is not None
            and detected.image_boxes
            and len(frame.points)
            and (self._at_ns is None or abs(frame.stamp_ns - self._at_ns) >= EVERY_NS)
        ):
            self._at_ns = frame.stamp_ns
            for view, found in zip(frame.cameras, detected.image_boxes, strict=False):
                self._look(detected, view, found)
        cameras = (self._cameras.get(view.sensor) for view in frame.cameras)
        return [camera.diagnostic for camera in cameras if camera and camera.diagnostic]

    def _look(self, detected: Detections, view: CameraImage, found: ImageBoxes) -> None:
        frame = detected.frame
        camera = self._cameras.setdefault(view.sensor, _Camera())
        in_image = _sure(found, view, frame.points)
        at_m = frame.ego.odom_from_base.translation_m if frame.ego else None
        moved = at_m is not None and (camera.at_m is None or np.linalg.norm(at_m - camera.at_m) > MOVED_M)
        if len(in_image) < (1 if moved else 2):
            return
        lidar = next(placed.base_from_sensor for placed in frame.sensor_poses if placed.kind == "lidar")
        boxes = Boxes.join([each for each in (detected.boxes, detected.weak) if each is not None])
        look = _Look(view.intrinsics, view.camera_from_base.inverse(), lidar, in_image, boxes)
        camera.at_m = at_m
        camera.looks.append((look, look.matched(look.base_from_camera)))
        matched, count = self.tally(view.sensor)
        if count < MIN_BOXES or matched >= MIN_SHARE * count:
            camera.diagnostic = None
        elif camera.diagnostic is None:
            cause = _cause([look for look, _ in camera.looks], count)
            text = (
                f"Only {matched} of {count} near objects in its images are where the LiDAR finds one{cause}. "
                "Correct its extrinsics, its intrinsics or its clock: `doctor` draws the points on its image, "
                "and `calibrate` refines extrinsics that are nearly right."
            )
            camera.diagnostic = Diagnostic(view.sensor, Code.IMAGE_MISMATCH, text)


def _sure(found: ImageBoxes, camera: CameraImage, points: Array) -> Array:
    """The boxes that are sure, near, not our own bonnet, and in a direction that a LiDAR covers."""
    corners: Array = found.corners_px
    intrinsics = camera.intrinsics
    if not len(corners):
        return corners
    near = (corners[:, 3] - corners[:, 1]) * NEAR_M > STANDARD.size_m[found.scores.argmax(axis=1), 2] * intrinsics.fy
    corners = corners[near & (found.scores.max(axis=1) > SURE_SCORE) & (corners[:, 3] < 0.98 * intrinsics.height)]
    pixels = intrinsics.project(camera.camera_from_base.apply(points[:: len(points) // SAMPLED_POINTS | 1, :3]))
    columns = pixels[intrinsics.sees(pixels), 0]
    return np.asarray(corners[((columns > corners[:, :1]) & (columns < corners[:, 2:3])).sum(axis=1) >= MIN_POINTS])


def _cause(looks: Sequence[_Look], count: int) -> str:
    tried = [
        (sum(look.matched(change @ look.base_from_camera) for look in looks), text)
        for text, change in _changes(looks[-1])
    ]
    # A slip is believed before a bare turn that does little better.
    best, text = max(tried, key=lambda pair: pair[0] * (1.25 if "link" in pair[1] else 1))
    return f", and {best} would be if {text}" if best >= GOOD_SHARE * count else ""


def _changes(look: _Look) -> Iterator[tuple[str, Transform]]:
    """Moves of the camera in the base frame."""
    pose = look.base_from_camera
    base = look.base_from_camera.dst
    for parent in (Transform.identity(base), look.base_from_lidar):
        for axes in (np.eye(3), BODY_FROM_OPTICAL):
            own = Transform.from_parts("camera", pose.src, axes, (0, 0, 0))
            for slip in slips(parent.inverse() @ pose @ own.inverse()):
                yield f"its link from {parent.src} {slip.what}", parent @ slip.meant @ own @ pose.inverse()
    turns = [(f"{yaw} degrees further left", (0, 0, yaw)) for yaw in range(-175, 185, 5)]
    turns += [(f"{pitch} degrees further down", tuple(-pitch * pose.rotation[:, 0])) for pitch in range(-20, 24, 4)]
    for text, vector_deg in turns:
        turn = Rotation.from_rotvec(vector_deg, degrees=True).as_matrix()
        yield (
            f"it looks {text} than is given",
            Transform.from_parts(base, base, turn, (np.eye(3) - turn) @ pose.translation_m),
        )
