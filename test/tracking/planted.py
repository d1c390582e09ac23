"""Obstacles ray-cast into real sweeps, and `unknown` boxes on the path that the vehicle then drove."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from fusion_perception.config.classes import UNKNOWN
from fusion_perception.config.rig import Rig
from fusion_perception.geometry.transform import Transform
from fusion_perception.obstacles.finder import ObstacleFinder
from fusion_perception.preprocess.ground_fit import with_ground
from fusion_perception.simulator.rays import Solid, cast

HALF_WIDTH_M = 0.9
RANGE_NOISE_M = 0.02
MIN_HITS = 5


def block(length, width, height):
    return np.array(list(product((-length / 2, length / 2), (-width / 2, width / 2), (0, height))))


def trunk(length, diameter):
    round_it = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    return np.array([(x * length, np.cos(a), 1 + np.sin(a)) for x in (-1, 1) for a in round_it]) * (
        0.5,
        *[diameter / 2] * 2,
    )


SHAPES = {
    "cube": block(0.5, 0.5, 0.5),
    "lying person": block(1.7, 0.5, 0.3),
    "fallen tree": trunk(6, 0.35),
    "boom": block(3, 0.1, 0.12) + np.array([0, 0, 0.95]),
    "child": block(0.3, 0.25, 1.1),
}


def path_ahead(poses, reach_m):
    """Points every 0.2 m of where the base frame went, seen from the first pose."""
    at = poses[0].inverse().apply(np.array([pose.translation_m for pose in poses]))
    along = np.append(0, np.linalg.norm(np.diff(at, axis=0), axis=1).cumsum())
    return np.column_stack([np.interp(np.arange(0, min(along[-1], reach_m), 0.2), along, axis) for axis in at.T])


def plant(points, origin, vertices):
    """The sweep as its LiDAR would see it with a convex solid added, and the points that hit that."""
    # clear of the caster's own ground
    rays = points[:, :3] - origin
    lift = (0, 0, 100)
    reach = np.linalg.norm(rays, axis=1)
    distance, solid, _ = cast([Solid.hull(vertices + lift, (0, 0, 0))], origin + lift, rays / reach[:, None])
    hit = (solid == 0) & (distance < reach)
    points = points.copy()
    noisy = distance[hit] + np.random.default_rng(0).normal(0, RANGE_NOISE_M, hit.sum())
    points[hit, :3] = origin + rays[hit] * (noisy / reach[hit])[:, None]
    return points, points[hit, :3]


def trial(detected, path, shape, rng):
    """The distance, and whether it was found. None where the spot is taken or hidden, or too few points hit."""
    frame = detected.frame
    origin = detected.frame.sensor_poses[0].base_from_sensor.translation_m
    spots = path[(abs(np.hypot(*path[:, :2].T) - 17.5) < 12.5)]
    if not len(spots):
        return None
    xy = spots[rng.integers(len(spots)), :2] + (0, rng.uniform(-1, 1))
    road = frame.points[(abs(frame.points[:, :2] - xy) < (2, 0.7)).all(axis=1), :3]
    if len(road) < 5 or np.ptp(road[:, 2]) > 0.3:
        return None
    pose = Transform.from_rpy("base", "solid", (0, 0, rng.uniform(0, np.pi)), (*xy, np.median(road[:, 2])))
    points, hits = plant(frame.points, origin, pose.apply(shape))
    frame = replace(frame, points=points)
    known = detected.boxes[detected.boxes.label != UNKNOWN]
    if len(hits) < MIN_HITS or known.contains(hits, 0.5).any():
        return None
    boxes = ObstacleFinder(Rig()).find(replace(detected, frame=with_ground(frame), boxes=known))[1].boxes
    return np.hypot(*xy), boxes.contains(hits, 0.1).sum(axis=1).max(initial=0) >= 3


def false_on_path(boxes, path, labelled):
    """The `unknown` boxes that the vehicle drove through, but for those on a labelled road user."""
    boxes = boxes[(boxes.label == UNKNOWN) & ~labelled.contains(boxes.center, 0.5).any(axis=0)]
    footprints = boxes.corners()[:, :4, :2].astype(np.float32)
    near = [path[np.hypot(*(path[:, :2] - box.mean(axis=0)).T) < 5, :2].tolist() for box in footprints]
    inside = [[cv2.pointPolygonTest(box, at, True) for at in ats] for box, ats in zip(footprints, near, strict=True)]
    return boxes[np.array([max(each, default=-9) > -HALF_WIDTH_M for each in inside], bool)]
