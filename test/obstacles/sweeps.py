"""Sweeps cast into small made-up scenes."""

from dataclasses import replace

import numpy as np
from tracking.planted import block
from tracking.world import frame_of

from fusion_perception.config.rig import Rig
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.obstacles.finder import ObstacleFinder
from fusion_perception.preprocess.ground_fit import with_ground
from fusion_perception.simulator.rays import Solid, cast

NOTHING = Boxes.of([], [])
OUT_OF_REACH = block(1, 1, 1) + np.array([500, 0, 0])  # the caster needs a solid
ELEVATIONS_DEG = {16: (-15, 15), 32: (-25, 15), 64: (-24, 8), 128: (-22.5, 22.5)}


def placed(shape, x, y, yaw=0.0, z=0.0):
    return Transform.from_rpy("base_link", "solid", (0, 0, yaw), (x, y, z)).apply(shape)


def sweep(*shapes, beams=64, height_m=1.875, weather=None, seed=0):
    """(N, 3) returns in the axes of a LiDAR at x = 1 m."""
    rng = np.random.default_rng(seed)
    azimuth, elevation = np.meshgrid(
        np.linspace(0, 2 * np.pi, 1200, endpoint=False), np.radians(np.linspace(*ELEVATIONS_DEG[beams], beams))
    )
    rays = np.dstack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    rays = rays.reshape(-1, 3)
    solids = [Solid.hull(shape, (0, 0, 0)) for shape in (*shapes, OUT_OF_REACH)]
    distance = cast(solids, np.array([1, 0, height_m]), rays)[0]
    distance = distance + rng.normal(0, 0.02, len(rays))
    points = rays[distance < 80] * distance[distance < 80, None]
    if weather:
        factor = weather.along_rays(points, rng)
        points = (points * factor[:, None])[factor > 0]
    return points


def detections_of(points, height_m=1.875, known=NOTHING, seconds=0, ego=None, weak=None):
    mount = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (1, 0, height_m))
    found = frame_of(seconds, known, ego, mount.apply(points), weak=weak)
    poses = (replace(found.frame.sensor_poses[0], base_from_sensor=mount),)
    return replace(found, frame=with_ground(replace(found.frame, sensor_poses=poses)))


def obstacles_in(*shapes, known=NOTHING, body=None, weak=None, height_m=1.875, **lidar):
    points = sweep(*shapes, height_m=height_m, **lidar)
    return ObstacleFinder(Rig(body=body)).find(detections_of(points, height_m, known, weak=weak))[1]
