"""The frame's ground. It is fitted once, for the detector, the obstacles and the calibration alike."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.ground import STEEPEST_DEG, find_ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic


def with_ground(frame: CalibratedFrame) -> CalibratedFrame:
    """Its level frame lies under the LiDARs."""
    if not len(frame.lidars_m):
        return frame
    cloud_from_base = Transform.from_parts("cloud", frame.frame_id, np.eye(3), -frame.lidars_m.mean(axis=0))
    points = frame.points[:, :3] if frame.earlier is None else np.vstack([frame.points[:, :3], frame.earlier])
    if ground := find_ground(cloud_from_base.apply(points), "cloud"):
        return replace(frame, ground=replace(ground, level_from_cloud=ground.level_from_cloud @ cloud_from_base))
    text = (
        f"No ground within {STEEPEST_DEG:g} degrees of level among {len(points)} points in {frame.frame_id!r}. "
        "Check that the LiDAR sees the road, in metres, and that its extrinsics put z up."
    )
    found = (Diagnostic(name, Code.NO_GROUND, text) for name, kind in frame.present.items() if kind == "lidar")
    return replace(frame, ground=None, diagnostics=(*frame.diagnostics, *found))
