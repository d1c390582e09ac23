"""The rows of an image that are worth the camera network's time. From here on, they pass for the whole camera."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.frames import ImageBoxes, View
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground
from fusion_perception.inference.camera import MULTIPLE, SIDE_PX, STRIDE, Framing

TALLEST_M = 3.0
# From these ranges on, an object is in the band from head to foot. Nearer ones are cut, and a LiDAR sees them well.
WITH_LIDAR_M, ALONE_M = (22.0, 9.0), (12.0, 1.0)
_AROUND = np.exp(1j * np.radians(np.arange(0, 360, 5)))


@dataclass(frozen=True, eq=False)
class Band:
    view: View  # of the band alone
    top_px: int
    whole_height: int

    @staticmethod
    def of(view: View, ground: Ground, lidar: bool) -> Band:
        """It follows the road uphill and down."""
        lens, (heads_m, feet_m) = view.lens, WITH_LIDAR_M if lidar else ALONE_M
        camera_from_level = view.camera_from_base @ ground.level_from_cloud.inverse()

        def rows(nearest_m: float, height_m: float) -> Array:
            """Of all the far rings in view, and of the near one's middle: its ends curve away in a wide lens."""
            ring = np.outer((nearest_m, 30, 45, 70), _AROUND).ravel()
            points = ground.lift(np.column_stack([ring.real, ring.imag, np.full(len(ring), height_m)]))
            u, v = lens.project(camera_from_level.apply(points)).T
            shown, near = (u >= 0) & (u < lens.width), np.arange(len(ring)) < len(_AROUND)
            middle = [np.median(v[shown & near])] if (shown & near).any() else []
            return np.append(v[shown & ~near], middle).clip(0, lens.height)

        heads, feet = rows(heads_m, TALLEST_M), rows(feet_m, 0)
        if not (len(heads) and len(feet)) or lens.height > lens.width:  # an upright image is scaled by its height
            return Band(view, 0, lens.height)
        top, bottom = heads.min(), feet.max() if lidar else lens.height
        scale = Framing.of(view.image, lens.fy, view.zoom).resampled[0] / lens.width
        height = min(int(max(round((bottom - top) * scale / MULTIPLE) * MULTIPLE, SIDE_PX[0]) / scale), lens.height)
        top = min(max(round((top + bottom - height) / 2), 0), lens.height - height) if lidar else lens.height - height
        cut = replace(view, image=view.image[top : top + height], lens=replace(lens, height=height, cy=lens.cy - top))
        return Band(cut, top, lens.height)

    def in_whole_image(self, found: ImageBoxes) -> ImageBoxes:
        """A box that reaches the cut may go on beyond it, like one at the image's edge."""
        corners, lens = found.corners_px.copy(), self.view.lens
        margin = STRIDE / 2 * lens.width / Framing.of(self.view.image, lens.fy, self.view.zoom).resampled[0]
        corners[:, 1] = np.where(corners[:, 1] < margin, 0, corners[:, 1] + self.top_px)
        corners[:, 3] = np.where(corners[:, 3] > lens.height - margin, self.whole_height, corners[:, 3] + self.top_px)
        return replace(found, corners_px=corners)
