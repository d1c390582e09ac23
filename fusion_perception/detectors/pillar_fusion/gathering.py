"""From a calibrated frame to what the networks take: centred on the sensors, with its ground."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.assumed_ground import assume_ground
from fusion_perception.detectors.pillar_fusion.finder import Measurements
from fusion_perception.detectors.pillar_fusion.monocular import MEASURED, GroundSigma
from fusion_perception.detectors.pillar_fusion.radar import lines_up
from fusion_perception.frames import CalibratedFrame, Diagnostic
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import STEEPEST_DEG, Ground, find_ground
from fusion_perception.geometry.transform import Transform

OBSTACLE_M = (0.3, 3.0)


@dataclass(frozen=True, eq=False)
class Gathered:
    given: Measurements
    ground_sigma: GroundSigma
    base_from_cloud: Transform


def gather(frame: CalibratedFrame, cameras: bool, radar: bool) -> tuple[Gathered | None, list[Diagnostic]]:
    """None where no sensor is usable."""
    views = frame.cameras if cameras else ()
    returns = frame.radar if radar else frame.radar[:0]
    mounts = np.array([placed.base_from_sensor.translation_m for placed in frame.sensor_poses]).reshape(-1, 3)
    lidars = mounts[[placed.kind == "lidar" for placed in frame.sensor_poses]]
    radars = np.unique(returns[:, 4]).astype(int)
    eyes = np.array([camera.camera_from_base.inverse().translation_m for camera in views]).reshape(-1, 3)
    if not len(around := lidars if len(lidars) else np.vstack([mounts[radars], eyes])):
        return None, []

    # The network reads each pillar's direction from the sensor, so the grid is centred there.
    origin_m = around.mean(axis=0)
    base_from_cloud = Transform.from_parts(frame.frame_id, "cloud", np.eye(3), origin_m)
    points = frame.points[:, :3] if frame.earlier is None else np.vstack([frame.points[:, :3], frame.earlier])
    points, heard = (_centred(part, base_from_cloud) for part in (points, returns[:, :3]))
    ground = find_ground(points, "cloud")
    doubt = MEASURED
    diagnostics = []
    if ground is None:
        if len(lidars):
            text = (
                f"No ground within {STEEPEST_DEG:g} degrees of level among {len(points)} points in {frame.frame_id!r}."
            )
            advice = "Check that the LiDAR sees the road, in metres, and that its mount puts z up."
            diagnostics.append(Diagnostic("detector", "blind", f"{text} {advice}", error=True))
        if not (len(views) or len(heard)):
            return None, diagnostics
        points = points[:0]
        ground, doubt = assume_ground(origin_m, eyes - origin_m, mounts[radars] - origin_m, heard)
    elif len(heard):
        standing = _standing(points, ground)
        sound = [i for i in radars if lines_up(heard[returns[:, 4] == i], mounts[i] - origin_m, standing)]
        heard = heard[np.isin(returns[:, 4], sound)]
    moved = [replace(camera, camera_from_base=camera.camera_from_base @ base_from_cloud) for camera in views]
    return Gathered(Measurements(points, heard, ground, moved), doubt, base_from_cloud), diagnostics


def _centred(points: Array, base_from_cloud: Transform) -> Array:
    return base_from_cloud.inverse().apply(points) if len(points) else np.zeros((0, 3), np.float32)


def _standing(points: Array, ground: Ground) -> Array:
    height_m = ground.flatten(points)[:, 2]
    return points.compress((height_m > OBSTACLE_M[0]) & (height_m < OBSTACLE_M[1]), axis=0)
