"""The rows of an image that are worth the camera network's time. From here on, they pass for the whole camera."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.camera import MULTIPLE, SIDE_PX, STRIDE, Framing
from fusion_perception.frames import CameraImage, ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground

TALLEST_M = 3.0
# From these ranges on, an object is in the RoI from head to foot. Nearer ones are cut, and a LiDAR sees them well.
WITH_LIDAR_M = (22.0, 9.0)
ALONE_M = (12.0, 1.0)
_AROUND = np.exp(1j * np.radians(np.arange(0, 360, 5)))


@dataclass(frozen=True, eq=False)
class ImageRoi:
    camera: CameraImage  # of the RoI alone
    top_px: int
    whole_height: int

    @staticmethod
    def of(camera: CameraImage, ground: Ground, lidar: bool) -> ImageRoi:
        """It follows the road uphill and down."""
        intrinsics = camera.intrinsics
        heads_m, feet_m = WITH_LIDAR_M if lidar else ALONE_M
        camera_from_level = camera.camera_from_base @ ground.level_from_cloud.inverse()

        def rows(nearest_m: float, height_m: float) -> Array:
            """Of all the far rings in view, and of the near one's middle: its ends curve away in a wide lens."""
            ring = np.outer((nearest_m, 30, 45, 70), _AROUND).ravel()
            points = ground.lift(np.column_stack([ring.real, ring.imag, np.full(len(ring), height_m)]))
            u, v = intrinsics.project(camera_from_level.apply(points)).T
            shown = (u >= 0) & (u < intrinsics.width)
            near = np.arange(len(ring)) < len(_AROUND)
            middle = [np.median(v[shown & near])] if (shown & near).any() else []
            return np.append(v[shown & ~near], middle).clip(0, intrinsics.height)

        heads = rows(heads_m, TALLEST_M)
        feet = rows(feet_m, 0)
        portrait = intrinsics.height > intrinsics.width  # it is scaled by its height, which a cut would change
        if portrait or not (len(heads) and len(feet)):
            return ImageRoi(camera, 0, intrinsics.height)
        bottom = feet.max() if lidar else intrinsics.height
        scale = Framing.of(camera.image, intrinsics.fy, camera.zoom).resampled[0] / intrinsics.width
        network_rows = max(round((bottom - heads.min()) * scale / MULTIPLE) * MULTIPLE, SIDE_PX[0])
        height = min(int(network_rows / scale), intrinsics.height)
        top = intrinsics.height - height
        if lidar:
            centred = round((heads.min() + bottom - height) / 2)
            top = min(max(centred, 0), top)
        return ImageRoi.at(camera, range(top, top + height))

    @staticmethod
    def at(camera: CameraImage, rows: range) -> ImageRoi:
        intrinsics = camera.intrinsics
        cut = replace(
            camera,
            image=camera.image[rows.start : rows.stop],
            intrinsics=replace(intrinsics, height=len(rows), cy=intrinsics.cy - rows.start),
        )
        return ImageRoi(cut, rows.start, intrinsics.height)

    @property
    def rows(self) -> range:
        return range(self.top_px, self.top_px + self.camera.intrinsics.height)

    def in_whole_image(self, found: ImageBoxes) -> ImageBoxes:
        """A box that reaches the cut may go on beyond it, like one at the image's edge."""
        corners = found.corners_px.copy()
        intrinsics = self.camera.intrinsics
        network_columns = Framing.of(self.camera.image, intrinsics.fy, self.camera.zoom).resampled[0]
        margin = STRIDE / 2 * intrinsics.width / network_columns
        cut_above = corners[:, 1] < margin
        cut_below = corners[:, 3] > intrinsics.height - margin
        corners[:, 1] = np.where(cut_above, 0, corners[:, 1] + self.top_px)
        corners[:, 3] = np.where(cut_below, self.whole_height, corners[:, 3] + self.top_px)
        return ImageBoxes(corners, found.scores, found.solids)  # the feature maps are of the RoI alone
