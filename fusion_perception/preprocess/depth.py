"""A frame's depth images: those of its depth cameras and of its stereo pairs, each with its ground."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from fusion_perception.config.rig import Body
from fusion_perception.frames import CalibratedFrame, PlacedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage
from fusion_perception.geometry.ground import STEEPEST_DEG, fit_surface, level_over
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.depth_ground import DepthGround, stated_plane
from fusion_perception.preprocess.depth_self_filter import DepthSelfFilter
from fusion_perception.preprocess.disparity import MIN_AGREEMENT, NEAR_FIELD, WHOLE_VIEW, match_densely
from fusion_perception.preprocess.disparity_offset import DisparityOffset
from fusion_perception.preprocess.stereo_pairs import MAX_SKEW_NS, PairFinder, StereoPair

NEAR_FIELD_M = 8.0
SECTORS = 36
SAMPLED_POINTS = 4_000
SURFACE_STRIDE = 4
MAX_LEAN_DEG = 6.0
_SECTOR_DIRECTIONS = np.exp(2j * np.pi * ((np.arange(SECTORS) + 0.5) / SECTORS - 0.5))


class DepthPreprocessor:
    """What it has learnt of the rig outlives a jump in time."""

    def __init__(self, body: Body | None) -> None:
        self._finder = PairFinder()
        self._grounds: dict[tuple[str, ...], DepthGround] = defaultdict(DepthGround)
        self._offsets: dict[tuple[str, ...], DisparityOffset] = defaultdict(DisparityOffset)
        self._self_filters: dict[tuple[str, ...], DepthSelfFilter] = defaultdict(lambda: DepthSelfFilter(body))

    def run(self, frame: CalibratedFrame, stated: PlacedFrame) -> CalibratedFrame:
        """`stated` has the extrinsics without corrections. Where no LiDAR is, depth gives the frame its ground."""
        assert frame.ego is not None
        self._finder.update(stated)
        pairs = self._finder.pairs.values()
        if not (pairs or any(kind == "depth" for _, kind in frame.rig_sensors) or frame.depths):
            return frame
        alone = not len(frame.lidars_m)
        diagnostics = [*frame.diagnostics, *map(_found, pairs)]
        depths = []
        for depth in (*frame.depths, *filter(None, (self._matched(pair, frame, diagnostics) for pair in pairs))):
            ground = self._grounds[depth.sensors]
            # Beside a LiDAR, a camera whose extrinsics nothing has confirmed could only add phantoms.
            depth = ground.levelled(depth, may_assume=alone)
            if depth.ground_plane is None:
                diagnostics += [_no_ground(depth)] if len(depth.sensors) == 1 else []
                continue
            diagnostics += _leaning(depth, ground.usual_plane)
            depths.append(self._self_filters[depth.sensors].marked(depth, frame.ego))
        frame = replace(frame, depths=tuple(depths))
        if all(kind != "lidar" for _, kind in frame.rig_sensors) and alone:
            diagnostics += self._lost(frame)
        frame = replace(frame, diagnostics=tuple(diagnostics))
        return _with_ground(frame) if alone and depths else frame

    def _matched(self, pair: StereoPair, frame: CalibratedFrame, diagnostics: list[Diagnostic]) -> DepthImage | None:
        """None where the pair is not whole or does not match, or where a LiDAR sees all that it could add."""
        assert frame.ego is not None
        cameras = {camera.sensor: camera for camera in frame.cameras}
        left, right = map(cameras.get, pair.sensors)
        if not (left and right) or abs(left.stamp_ns - right.stamp_ns) > MAX_SKEW_NS:
            return None
        camera_from_base = pair.rectified_from_left @ left.camera_from_base
        beside_lidar = len(frame.lidars_m) > 0
        if beside_lidar:
            pixels = pair.intrinsics.project(camera_from_base.apply(_blind_zone(frame)))
            if not pair.intrinsics.sees(pixels).any():
                return None
        offset = self._offsets[pair.sensors]
        images = pair.rectify(left.image, right.image, offset.by_column_px(pair.intrinsics))
        dense = match_densely(images, NEAR_FIELD if beside_lidar else WHOLE_VIEW)
        if dense.agreement < MIN_AGREEMENT:
            text = (
                f"Only {dense.agreement:.0%} of its texture is found again in {right.sensor}, where "
                f"{MIN_AGREEMENT:.0%} is the least, so the pair gives no depth. Clean both lenses, check that left "
                "and right are not swapped, and calibrate them as a pair."
            )
            diagnostics.append(Diagnostic(left.sensor, Code.STEREO_MISMATCH, text))
            return None
        depth = DepthImage(pair.sensors, dense.inverse_depth, dense.intrinsics, camera_from_base, dense.sigma_per_m)
        if beside_lidar:
            return depth
        depth = replace(depth, stereo=images)
        offset.observe(depth, frame.stamp_ns, frame.ego)
        return depth

    def _lost(self, frame: CalibratedFrame) -> list[Diagnostic]:
        """Without its depth, a rig that has no LiDAR would report no obstacles in that direction."""
        expected = [*((name,) for name, kind in frame.rig_sensors if kind == "depth"), *self._finder.pairs]
        found = []
        for sensors in (each for each in expected if each not in {depth.sensors for depth in frame.depths}):
            advice = "See that sensor's own message."
            if len(sensors) > 1:
                advice = (
                    f"See their own messages. They must fire within {MAX_SKEW_NS / 1e6:.0f} ms of each other, be "
                    "calibrated as a pair, and see textured ground."
                )
            text = f"No depth comes from {' and '.join(sensors)}, so the planner topics have stopped. {advice}"
            found.append(Diagnostic("sensors", Code.NO_DEPTH, text))
        return found


def _found(pair: StereoPair) -> Diagnostic:
    text = (
        f"It is the left camera of a stereo pair with {pair.right.sensor}, whose baseline is {pair.baseline_m:.2f} m. "
        "Nothing needs doing."
    )
    return Diagnostic(pair.left.sensor, Code.STEREO_PAIR, text)


def _blind_zone(frame: CalibratedFrame) -> Array:
    """(N, 3) places near the vehicle that lie under the LiDARs' lowest beams, in the base frame."""
    if frame.ground is None:
        return np.zeros((0, 3))
    height_m = frame.ground.flatten(frame.lidars_m)[:, 2].max()
    x, y, z = frame.ground.flatten(frame.points[:: len(frame.points) // SAMPLED_POINTS | 1]).T
    sectors = ((np.arctan2(y, x) / (2 * np.pi) + 0.5) * SECTORS).astype(int) % SECTORS
    dips = np.full(SECTORS, height_m / NEAR_FIELD_M)
    np.maximum.at(dips, sectors, (height_m - z) / np.maximum(np.hypot(x, y), 0.1))
    shares = np.array([[0.3], [0.6], [0.9]])  # of the way to where the lowest beam meets the ground
    places = (shares * height_m / dips * _SECTOR_DIRECTIONS).ravel()
    heights_m = np.repeat((0.9 - shares) * height_m, SECTORS)
    level = np.column_stack([np.tile(places.real, 2), np.tile(places.imag, 2), np.append(heights_m, 0 * heights_m)])
    return frame.ground.level_from_cloud.inverse().apply(level)


def _no_ground(depth: DepthImage) -> Diagnostic:
    text = (
        f"Its depth shows no ground within {STEEPEST_DEG:g} degrees of level, so it is not used. Check that it sees "
        "the floor, that its depth is in millimetres for 16UC1 and metres for 32FC1, and its extrinsics."
    )
    return Diagnostic(depth.sensors[0], Code.NO_GROUND, text)


def _leaning(depth: DepthImage, usual_plane: Array | None) -> list[Diagnostic]:
    if usual_plane is None:
        return []
    lean_deg = math.degrees(math.acos(min(float(usual_plane[:3] @ stated_plane(depth)[:3]), 1.0)))
    if lean_deg < MAX_LEAN_DEG:
        return []
    text = (
        f"The ground in its depth leans by {lean_deg:.0f} degrees in {depth.camera_from_base.src!r}. Obstacles are "
        "judged from that ground, but placed by TF. Unless this is a ramp, correct its pitch and roll."
    )
    return [Diagnostic(depth.sensors[0], Code.GROUND_LEANS, text)]


def _with_ground(frame: CalibratedFrame) -> CalibratedFrame:
    """Its level frame lies under the cameras."""
    cloud_from_base = Transform.from_parts("cloud", frame.frame_id, np.eye(3), -frame.viewpoint_m)
    planes = []
    clouds = []
    for depth in frame.depths:
        assert depth.ground_plane is not None
        camera_from_cloud = depth.camera_from_base @ cloud_from_base.inverse()
        a, b, c, d = depth.ground_plane @ camera_from_cloud.matrix
        planes.append((-a / c, -b / c, -d / c))
        points = depth.points(SURFACE_STRIDE).reshape(-1, 3)
        clouds.append(camera_from_cloud.inverse().apply(points[points[:, 2] < depth.reach_m]))
    ground = fit_surface(np.concatenate(clouds), level_over(np.mean(planes, axis=0), "cloud"))
    return replace(frame, ground=replace(ground, level_from_cloud=ground.level_from_cloud @ cloud_from_base))
