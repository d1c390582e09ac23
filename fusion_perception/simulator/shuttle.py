"""A heavy rig for `bench`: two LiDARs, four 1080p cameras and a radar, none of them in step."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.simulator.sensors import SimulatedCamera, SimulatedLidar, SimulatedRadar

_INTRINSICS = CameraModel(1920, 1080, 1100.0, 1100.0, 959.5, 539.5)
_CAMERAS = [(100, "image_raw"), (100, "image_raw"), (66, "image_raw"), (50, "image_raw/compressed")]


def _extrinsics(frame: str, yaw_deg: float, xyz: tuple[float, float, float], axes: Array | None = None) -> Transform:
    pose = Transform.from_rpy("base_link", frame, (0, 0, np.radians(yaw_deg)), xyz)
    return pose if axes is None else Transform.from_parts("base_link", frame, pose.rotation @ axes, xyz)


SHUTTLE: list[SimulatedLidar | SimulatedCamera | SimulatedRadar] = [
    SimulatedLidar("/lidar/front/points", _extrinsics("front", 10, (1.5, 0.4, 2.0))),
    SimulatedLidar("/lidar/rear/points", _extrinsics("rear", 170, (-1.0, -0.4, 2.0)), phase_ms=45),
    SimulatedRadar("/radar/front/scan", _extrinsics("radar", 0, (2.2, 0, 0.6)), 77, 5),
    *(
        SimulatedCamera(
            f"/camera{i}/{topic}",
            _extrinsics(f"camera{i}", 90 * i, (0, 0, 1.8), BODY_FROM_OPTICAL),
            period_ms,
            7 + 9 * i,
            intrinsics=_INTRINSICS,
            rays_per_px=0.25,
            jpeg_quality=80,
        )
        for i, (period_ms, topic) in enumerate(_CAMERAS)
    ),
]
