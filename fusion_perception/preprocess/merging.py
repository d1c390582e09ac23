"""Puts every reading on the vehicle as it stood at the frame's stamp, and deskews and merges the LiDARs' sweeps.

A camera's chain is `cam_from_car · car(t_cam)_from_odom · odom_from_car(t) · car_from_lidar`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numba import njit

from fusion_perception.config.rig import Body
from fusion_perception.frames import OPTICAL_KINDS, CalibratedFrame, CameraImage, Ego, PlacedFrame, Reading, SensorPose
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.limits import MAX_FRAME_POINTS
from fusion_perception.preprocess.self_filter import CELL_M, SHAPE, SelfFilter

Placed = Sequence[tuple[Reading, Transform]]
_UNTIMED = np.zeros(0, np.float32)
HARMLESS_SKEW_NS = 10_000_000
REACH_M = SHAPE[0] * CELL_M - 0.01
MOVED_M = 0.3  # a LiDAR whose extrinsics change by this sees the body elsewhere


class Merger:
    def __init__(self, body: Body | None) -> None:
        self._body = body
        self._self_filters: dict[str, SelfFilter] = {}  # by LiDAR. They outlive a jump in time.

    def merge(self, placed: PlacedFrame, ground_z_m: float | None) -> CalibratedFrame:
        """`ground_z_m` is the ground's height under the vehicle, which the self filter needs."""
        assert placed.ego is not None
        for reading, pose in placed.of_kind("lidar"):
            known = self._self_filters.get(reading.sensor)
            if known is None or np.linalg.norm(known.lidar_m - pose.translation_m) > MOVED_M:
                self._self_filters[reading.sensor] = SelfFilter(self._body, pose.translation_m)
        diagnostics = list(placed.diagnostics)
        readings = _at_stamp(placed, placed.ego, diagnostics)
        ranging = [(reading, pose) for reading, pose in readings if reading.kind not in OPTICAL_KINDS]
        points = merge_lidars(ranging, placed, self._self_filters, ground_z_m, diagnostics)
        return CalibratedFrame(
            placed.stamp_ns,
            placed.epoch,
            placed.frame_id,
            points=points,
            radar=merge_radars(ranging),
            sensor_poses=tuple(SensorPose(r.sensor, r.kind, r.stamp_ns, pose) for r, pose in ranging),
            cameras=tuple(_camera_image(reading, pose) for reading, pose in readings if reading.kind == "camera"),
            ego=placed.ego,
            diagnostics=tuple(diagnostics),
            rig_sensors=placed.rig_sensors,
            depths=tuple(_depth_image(reading, pose) for reading, pose in readings if reading.kind == "depth"),
        )


def _at_stamp(placed: PlacedFrame, ego: Ego, diagnostics: list[Diagnostic]) -> Placed:
    """Each sensor's pose, moved by what the vehicle drove between the frame's stamp and that sensor's."""
    stamp_ns = placed.stamp_ns
    poses = next((fix.poses for fix in placed.fixes if fix.source == ego.source and not fix.may_jump), {})
    moved = []
    for reading, pose in placed.readings:
        late_ns = reading.stamp_ns - stamp_ns
        if late_ns and reading.stamp_ns in poses:
            pose = poses[stamp_ns].inverse() @ poses[reading.stamp_ns] @ pose
        elif late_ns and ego.twist is not None:
            pose = Transform.from_twist(pose.dst, ego.twist, late_ns / 1e9) @ pose
        elif reading.kind == "lidar" and abs(late_ns) > HARMLESS_SKEW_NS:
            # A camera's skew moves paint by a few pixels. A second LiDAR's doubles every object.
            text = (
                f"The vehicle's motion is unknown, so sweeps {abs(late_ns) / 1e6:.0f} ms apart are merged as if at "
                "rest. Publish odom on /tf, or an odometry or twist topic."
            )
            diagnostics.append(Diagnostic("ego motion", Code.NO_EGO_MOTION, text))
        moved.append((reading, pose))
    return moved


def _camera_image(reading: Reading, base_from_sensor: Transform) -> CameraImage:
    assert reading.intrinsics is not None
    camera_from_base = base_from_sensor.inverse()
    if reading.rectified_from_sensor:
        camera_from_base = reading.rectified_from_sensor @ camera_from_base
    return CameraImage(
        reading.sensor, reading.frame_id, reading.stamp_ns, reading.data, reading.intrinsics, camera_from_base
    )


def _depth_image(reading: Reading, base_from_sensor: Transform) -> DepthImage:
    camera = _camera_image(reading, base_from_sensor)
    return DepthImage((reading.sensor,), reading.data, camera.intrinsics, camera.camera_from_base)


def merge_lidars(
    moved: Placed,
    placed: PlacedFrame,
    self_filters: Mapping[str, SelfFilter],
    ground_z_m: float | None,
    diagnostics: list[Diagnostic],
) -> Array:
    """Each pose in `moved` is the sensor's at its own stamp. Within a sweep the vehicle keeps its twist."""
    ego = placed.ego
    assert ego is not None
    sweeps = [(index, reading, pose) for index, (reading, pose) in enumerate(moved) if reading.kind == "lidar"]
    mounts = [pose for _, pose in placed.of_kind("lidar")]
    lidars = np.array([mount.translation_m for mount in mounts]).reshape(-1, 3)
    points = np.empty((sum(len(reading.data) for _, reading, _ in sweeps), 5), np.float32)
    count = 0
    twist = np.zeros(6, np.float32) if ego.twist is None else ego.twist.astype(np.float32)
    for (index, reading, pose), mount in zip(sweeps, mounts, strict=True):
        body = self_filters[reading.sensor]
        times_s = _UNTIMED if reading.times_s is None else reading.times_s
        data = np.ascontiguousarray(reading.data, np.float32)
        matrix = pose.matrix.astype(np.float32)
        # The body has driven along with a LiDAR that measured at another time.
        bounds = body.bounds(ground_z_m, pose.translation_m - mount.translation_m)
        if body.is_new:  # so that the first sweep is without the body too
            moments = _place(data, times_s, matrix, twist, bounds, body.tops_m, index, points[count:])[1]
            body.learn(moments, ego, ground_z_m, lidars)
        kept, moments = _place(data, times_s, matrix, twist, bounds, body.tops_m, index, points[count:])
        body.learn(moments, ego, ground_z_m, lidars)
        diagnostics += body.diagnostics
        count += kept
    points = points[:count]
    if count > MAX_FRAME_POINTS:
        reach = np.hypot(*(points[:, :2] - lidars[:, :2].mean(axis=0).astype(np.float32)).T)
        nearest = np.sort(np.argpartition(reach, MAX_FRAME_POINTS)[:MAX_FRAME_POINTS])
        text = (
            f"The frame has {count} points and the limit is {MAX_FRAME_POINTS}, so only the nearest are kept, "
            f"out to {reach[nearest].max():.0f} m. Publish single returns, or fewer points."
        )
        diagnostics.append(Diagnostic(sweeps[0][1].sensor, Code.TOO_MANY_POINTS, text))
        points = points[nearest]
    return points


def merge_radars(placed: Placed) -> Array:
    parts = [np.zeros((0, 5), np.float32)]
    for index, (reading, pose) in enumerate(placed):
        if reading.kind == "radar":
            xyz = pose.apply(np.ascontiguousarray(reading.data[:, :3]))
            parts.append(np.column_stack([xyz, reading.data[:, 3], np.full(len(xyz), index)]).astype(np.float32))
    return np.concatenate(parts)


@njit(cache=True, nogil=True)
def _place(
    data: Array, times_s: Array, m: Array, twist: Array, bounds: Array, own: Array, index: int, out: Array
) -> tuple[int, Array]:
    """How many points were written, and the moments of those in the self filter's cells."""
    xx, xy, xz, dx = m[0]
    yx, yy, yz, dy = m[1]
    zx, zy, zz, dz = m[2]
    vx, vy, vz, wx, wy, wz = twist
    back, front, right, left, top, floor, ceiling, corner_x, corner_y = bounds
    moments = np.zeros((3, *SHAPE))
    count = 0
    timed = len(times_s) == len(data)
    half = np.float32(0.5)
    for i in range(len(data)):
        a, b, c = data[i, 0], data[i, 1], data[i, 2]
        x = xx * a + xy * b + xz * c + dx
        y = yx * a + yy * b + yz * c + dy
        z = zx * a + zy * b + zz * c + dz
        # The body drives along, so it is told before deskewing smears it.
        if back < x < front and right < y < left and z < top:
            continue
        if floor < z < ceiling and 0 < x - corner_x < REACH_M and 0 < y - corner_y < REACH_M:
            u = int((x - corner_x) / CELL_M)
            v = int((y - corner_y) / CELL_M)
            moments[0, u, v] += 1
            moments[1, u, v] += z
            moments[2, u, v] += z * z
            if z < own[u, v]:
                continue
        if timed:  # to second order in the turn
            t = times_s[i]
            a = t * (vx + wy * z - wz * y)
            b = t * (vy + wz * x - wx * z)
            c = t * (vz + wx * y - wy * x)
            t *= half
            x = x + a + t * (wy * c - wz * b)
            y = y + b + t * (wz * a - wx * c)
            z = z + c + t * (wx * b - wy * a)
        out[count, 0] = x
        out[count, 1] = y
        out[count, 2] = z
        out[count, 3] = data[i, 3]
        out[count, 4] = index
        count += 1
    return count, moments
