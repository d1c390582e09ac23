"""LiDARs, cameras and radars in the simulated street, and the drive that they record."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.lens import Lens
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import messages
from fusion_perception.recordings.recording import Message
from fusion_perception.training.simulator.rays import cast
from fusion_perception.training.simulator.street import EGO_SPEED_MPS, Street, ground_colours, odom_from_base

START_NS = 1_000_000_000_000
POSE_PERIOD_NS = 20_000_000
SUN = np.array([-0.45, 0.35, 0.82])
STEP_M = 1 / 64  # a power of two, so that rounded coordinates compress well


def _directions(azimuth: Array, elevation: Array) -> Array:
    a, e = (angle.ravel() for angle in np.meshgrid(azimuth, elevation))
    return np.column_stack([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)])


@dataclass(frozen=True, eq=False)
class Sensor:
    topic: str
    base_from_sensor: Transform
    period_ms: int = 100
    phase_ms: int = 0

    def look(self, street: Street, time_s: float, rays: Array) -> tuple[Array, Array, Array, Array]:
        """Distances, solids and normals as `cast` gives them, and the points hit, in odom."""
        pose = odom_from_base(time_s) @ self.base_from_sensor
        directions = rays @ pose.rotation.T
        distance, hit, normal = cast(street.solids(time_s), pose.translation_m, directions)
        return distance, hit, normal, pose.translation_m + directions * np.minimum(distance, 1e4)[:, None]


@dataclass(frozen=True, eq=False)
class Lidar(Sensor):
    beams: int = 40
    firings: int = 900

    def record(self, street: Street, time_s: float, head: Any) -> dict[str, Any]:
        rays = _directions(
            np.linspace(0, 2 * np.pi, self.firings, endpoint=False), np.radians(np.linspace(-17, 3, self.beams))
        )
        distance = self.look(street, time_s, rays)[0]
        points = rays[distance < 70] * distance[distance < 70, None]
        return {self.topic: messages.cloud(head, np.round(points / STEP_M) * STEP_M, ("x", "y", "z"))}


@dataclass(frozen=True, eq=False)
class Radar(Sensor):
    """One row of rays. Its Doppler is that of a static world."""

    def record(self, street: Street, time_s: float, head: Any) -> dict[str, Any]:
        azimuth = np.radians(np.arange(-50.0, 50, 2))
        rays = _directions(azimuth, np.zeros(1))
        distance, doppler = (
            self.look(street, time_s, rays)[0],
            -EGO_SPEED_MPS * (rays @ self.base_from_sensor.rotation[0]),
        )
        returns = [
            messages.new("radar_msgs/RadarReturn", r, a, 0.0, v, 10.0)
            for r, a, v in zip(distance, azimuth, doppler, strict=True)
            if r < 100
        ]
        return {self.topic: messages.new("radar_msgs/RadarScan", head, returns)}


@dataclass(frozen=True, eq=False)
class Camera(Sensor):
    """A pinhole. Its topic is a namespace."""

    lens: Lens = Lens(896, 448, 600.0, 600.0, 447.5, 223.5)  # noqa: RUF009 (it is frozen)
    rays_per_px: float = 2.0
    jpeg_quality: int | None = 60  # None sends raw images

    def record(self, street: Street, time_s: float, head: Any) -> dict[str, Any]:
        lens = self.lens.resized(round(self.lens.width * self.rays_per_px), round(self.lens.height * self.rays_per_px))
        v, u = np.mgrid[: lens.height, : lens.width].reshape(2, -1)
        rays = np.column_stack([(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, np.ones(len(u))])
        distance, hit, normal, at = self.look(street, time_s, rays / np.linalg.norm(rays, axis=1, keepdims=True))
        colour = np.array([solid.colour for solid in street.solids(time_s)], float)[hit]
        colour[hit < 0] = ground_colours(at[hit < 0])
        window = (
            (hit >= 0)
            & (hit < len(street.houses))
            & ((at[:, 0] + at[:, 1]) % 3 < 1.3)
            & (abs(at[:, 2] % 3 - 1.8) < 0.7)
        )
        colour[window] = (70, 85, 105)
        colour *= (0.7 + 0.4 * (normal @ SUN).clip(-0.3, 1))[:, None]
        haze = 1 - np.exp(-distance / 500)[:, None]
        picture = (colour * (1 - haze) + np.array((185, 208, 235)) * haze).clip(0, 255).astype(np.uint8)
        rgb = cv2.resize(
            picture.reshape(lens.height, lens.width, 3),
            (self.lens.width, self.lens.height),
            interpolation=cv2.INTER_AREA,
        )
        info = {f"{self.topic}/camera_info": messages.camera_info(head, self.lens)}
        if self.jpeg_quality is None:
            return info | {f"{self.topic}/image_raw": messages.image(head, rgb)}
        jpeg = cv2.imencode(".jpg", rgb[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])[1].tobytes()
        return info | {f"{self.topic}/image_raw/compressed": messages.compressed_image(head, "jpeg", jpeg)}


def drive(sensors: Sequence[Lidar | Camera | Radar], seconds: float) -> Iterator[Message]:
    """The messages of a drive, with TF, in order of their stamps."""
    street, end_ns = Street(), round(seconds * 1e9)
    yield Message("/tf_static", START_NS, messages.tf(START_NS, [sensor.base_from_sensor for sensor in sensors]))
    poses = [(at_ns, -1) for at_ns in range(0, end_ns, POSE_PERIOD_NS)]
    shots = [
        (at_ns, i) for i, s in enumerate(sensors) for at_ns in range(s.phase_ms * 10**6, end_ns, s.period_ms * 10**6)
    ]
    for at_ns, index in sorted(poses + shots):
        stamp_ns, time_s = START_NS + at_ns, at_ns / 1e9
        if index < 0:
            yield Message("/tf", stamp_ns, messages.tf(stamp_ns, [odom_from_base(time_s)]))
            continue
        head = messages.header(stamp_ns, sensors[index].base_from_sensor.src)
        for topic, value in sensors[index].record(street, time_s, head).items():
            yield Message(topic, stamp_ns, value)
