"""From a calibrated frame to what the networks take: centred on the sensors, with its ground."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.detectors.pillar_fusion.assumed_ground import assume_ground
from fusion_perception.detectors.pillar_fusion.finder import Measurements
from fusion_perception.detectors.pillar_fusion.monocular import MEASURED, MOUNTED, GroundSigma
from fusion_perception.detectors.pillar_fusion.radar import lines_up
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic

OBSTACLE_M = (0.3, 3.0)
_TURNED = (
    "Its returns would fit the LiDAR's obstacles better with the radar turned, so it is left out of this frame. "
    "If this lasts, check its mount and run `calibrate`."
)
ALONE_ZOOM = 1.5  # without a LiDAR the cameras must find far objects themselves, and have the time to


@dataclass(frozen=True, eq=False)
class Gathered:
    given: Measurements
    ground_sigma: GroundSigma
    base_from_cloud: Transform


def gather(frame: CalibratedFrame, cameras: bool, radar: bool) -> tuple[Gathered | None, list[Diagnostic]]:
    """None where no sensor is usable."""
    images = frame.cameras if cameras else ()
    returns = frame.radar if radar else frame.radar[:0]
    positions = np.array([placed.base_from_sensor.translation_m for placed in frame.sensor_poses]).reshape(-1, 3)
    lidars = frame.lidars_m
    radars = np.unique(returns[:, 4]).astype(int)
    eyes = np.array([camera.camera_from_base.inverse().translation_m for camera in images]).reshape(-1, 3)
    if not len(around := lidars if len(lidars) else np.vstack([positions[radars], eyes])):
        return None, []

    # The network reads each pillar's direction from the sensor, so the grid is centred there.
    origin_m = around.mean(axis=0)
    base_from_cloud = Transform.from_parts(frame.frame_id, "cloud", np.eye(3), origin_m)
    points = frame.points[:, :3] if frame.earlier is None else np.vstack([frame.points[:, :3], frame.earlier])
    points, heard = (_centred(part, base_from_cloud) for part in (points, returns[:, :3]))
    diagnostics = []
    if frame.ground is None:
        if not (len(images) or len(heard)):
            return None, []
        points = points[:0]
        ground, sigma = assume_ground(origin_m, eyes - origin_m, positions[radars] - origin_m, heard)
    else:
        ground = replace(frame.ground, level_from_cloud=frame.ground.level_from_cloud @ base_from_cloud)
        sigma = MEASURED if len(lidars) else MOUNTED  # depth shows only the near ground
        standing = _standing(points, ground) if len(heard) else points
        checked = radars if len(lidars) else ()
        turned = [i for i in checked if not lines_up(heard[returns[:, 4] == i], positions[i] - origin_m, standing)]
        heard = heard[~np.isin(returns[:, 4], turned)]
        diagnostics = [Diagnostic(frame.sensor_poses[i].sensor, Code.DISAGREES, _TURNED) for i in turned]
    moved = [replace(camera, camera_from_base=camera.camera_from_base @ base_from_cloud) for camera in images]
    if not len(points):
        moved = [replace(camera, zoom=ALONE_ZOOM * camera.zoom) for camera in moved]
    depths = [replace(depth, camera_from_base=depth.camera_from_base @ base_from_cloud) for depth in frame.depths]
    given = Measurements(points, heard, ground, moved, depths=() if len(points) else depths)
    return Gathered(given, sigma, base_from_cloud), diagnostics


def _centred(points: Array, base_from_cloud: Transform) -> Array:
    return base_from_cloud.inverse().apply(points) if len(points) else np.zeros((0, 3), np.float32)


def _standing(points: Array, ground: Ground) -> Array:
    height_m = ground.flatten(points)[:, 2]
    return points.compress((height_m > OBSTACLE_M[0]) & (height_m < OBSTACLE_M[1]), axis=0)
