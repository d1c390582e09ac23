"""Which of the things near a LiDAR are parts of its vehicle, by their shape and their place."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array

# The vehicle spans its LiDARs and its base frame's origin. What touches the lines between them is attached to it.
TOUCHING_M = 0.2
MAX_ATTACHED_M = 1.3
# A vehicle's size goes with its LiDAR's height, up to a car's. These are shares of that height.
CAR_LIDAR_M = 1.8
ROOF_REACH = 0.5
BONNET_REACH = 1.55
HALF_WIDTH = 0.58
MIN_PANEL_HEIGHT = 0.35
MAX_PANEL_SIGMA_M = 0.1  # of a roof's or a bonnet's heights. A person's vary far more.
MIN_BODY_POINTS = 100
# Nothing that stands can keep so near the line that the vehicle drives.
LANE_HALF_WIDTH_M = 1.25
MIN_CAB_WIDTH_M = 1.2  # a cab or a trailer is wider than a person who follows


@dataclass(frozen=True, eq=False)
class Part:
    """Touching cells that have held returns since the LiDAR's first sweeps."""

    xy: Array  # (N, 2) from the LiDAR
    points: float  # in one sweep
    height_m: float  # their mean, above the ground
    sigma_m: float
    travels: bool  # it has kept its place while the vehicle drove

    @property
    def ranges_m(self) -> Array:
        return np.asarray(np.hypot(*self.xy.T))


@dataclass(frozen=True, eq=False)
class Vehicle:
    """What is known of it with no `body`."""

    lidar_height_m: float
    anchors: Array  # (N, 2) the base frame's origin and the LiDARs, from this LiDAR
    ahead: Array | None  # (2,) the way that it drives, where that is known

    @property
    def scale_m(self) -> float:
        return min(self.lidar_height_m, CAR_LIDAR_M)

    def owns(self, parts: list[Part]) -> list[bool]:
        carrying = [self._is_attached(part) or self._is_roof(part) for part in parts]
        # Where the driver leaves the roof's returns in, it leaves the bonnet's in too.
        in_view = sum(part.points for part, own in zip(parts, carrying, strict=True) if own) >= MIN_BODY_POINTS
        return [
            own or (in_view and self.may_be_bonnet(part)) or self._drives_along(part)
            for part, own in zip(parts, carrying, strict=True)
        ]

    def may_be_bonnet(self, part: Part) -> bool:
        return self._is_panel(part) and self._aside_m(part) < HALF_WIDTH * self.scale_m

    def keeps_pace(self, part: Part) -> bool:
        return part.travels and self._aside_m(part) < LANE_HALF_WIDTH_M

    def _drives_along(self, part: Part) -> bool:
        """A person who keeps pace is upright and narrow, and so is never the body."""
        if self.ahead is None or not self.keeps_pace(part):
            return False
        behind = (part.xy @ self.ahead).max() < 0
        wide = np.ptp(part.xy @ (-self.ahead[1], self.ahead[0])) > MIN_CAB_WIDTH_M
        return bool(self._is_panel(part) or (behind and wide) or part.ranges_m.max() < ROOF_REACH * self.scale_m)

    def _is_attached(self, part: Part) -> bool:
        shares = part.xy @ self.anchors.T / np.maximum((self.anchors**2).sum(axis=1), 1e-9)
        nearest = shares.clip(0, 1)[:, :, None] * self.anchors
        gaps_m = np.linalg.norm(part.xy[:, None] - nearest, axis=2).min(axis=1)
        return bool(gaps_m.min() < TOUCHING_M and gaps_m.max() < MAX_ATTACHED_M)

    def _is_roof(self, part: Part) -> bool:
        return self._is_panel(part) and bool(part.ranges_m.min() < ROOF_REACH * self.scale_m)

    def _is_panel(self, part: Part) -> bool:
        level = part.sigma_m < MAX_PANEL_SIGMA_M
        raised = MIN_PANEL_HEIGHT * self.scale_m < part.height_m < self.lidar_height_m
        return level and raised and bool(part.ranges_m.max() < BONNET_REACH * self.scale_m)

    def _aside_m(self, part: Part) -> float:
        """How far it reaches from the vehicle's middle. With no TF, either of the LiDAR's axes may point ahead."""
        xy = part.xy - self.anchors[0]
        if self.ahead is None:
            return float(abs(xy).max(axis=0).min())
        return float(abs(xy @ (-self.ahead[1], self.ahead[0])).max())
