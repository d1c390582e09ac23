"""LiDARs, cameras and radars in a simulated world, and the drive that they record."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.rays import rays_through
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.discovery import camera_namespace
from fusion_perception.recordings import messages
from fusion_perception.recordings.recording import Message
from fusion_perception.recordings.weather import Weather
from fusion_perception.simulator.lidars import Pattern
from fusion_perception.simulator.rays import COLOUR, GLOSS, REFLECTANCE, WINDOWS, Hits
from fusion_perception.simulator.street import Street
from fusion_perception.simulator.world import INSTANT_S, World

START_NS = 1_000_000_000_000
POSE_PERIOD_NS = 20_000_000
SUN = np.array([-0.45, 0.35, 0.82])
SKY = np.array((185, 208, 235))
HAZE_M = 500.0
STEP_M = 1 / 64  # a power of two, so that rounded coordinates compress well
WHITE = 0.8  # the reflectance for which a LiDAR's range holds
FLICKER = 0.6  # the sigma of a return's log power


@dataclass(frozen=True, eq=False)
class Snapshot:
    world: World
    time_s: float
    rng: np.random.Generator
    weather: Weather | None = None


@dataclass(frozen=True, eq=False)
class SimulatedSensor(ABC):
    topic: str
    base_from_sensor: Transform
    period_ms: float = 100
    phase_ms: float = 0
    time_offset_ms: float = 0  # what must be added to its stamps

    def pose(self, world: World, time_s: float) -> Transform:
        return world.odom_from_base(time_s, self.base_from_sensor.dst) @ self.base_from_sensor

    def look(self, now: Snapshot, rays: Array) -> tuple[Hits, Array, Array]:
        """Also the rays and the points that they hit, in odom."""
        pose = self.pose(now.world, now.time_s)
        directions = rays @ pose.rotation.T
        hits = now.world.stage.cast(now.world.poses(now.time_s), pose.translation_m, directions, now.rng)
        return hits, directions, pose.translation_m + directions * np.minimum(hits.distance_m, 1e4)[:, None]

    @abstractmethod
    def record(self, now: Snapshot, head: Any) -> dict[str, Any]:
        """Its messages, by topic."""


@dataclass(frozen=True, eq=False)
class SimulatedLidar(SimulatedSensor):
    pattern: Pattern = Pattern(40, 900, (-17, 3), 70, noise_m=0, dropout=0)  # noqa: RUF009 (it is frozen)
    beams: int | None = None  # in place of the pattern's

    def measure(self, now: Snapshot) -> tuple[Array, Array]:
        """The points in its own frame, and the beam of each."""
        pattern = replace(self.pattern, beams=self.beams or self.pattern.beams)
        rng = now.rng
        land = now.world.land
        rays = pattern.rays()
        hits, directions, at = self.look(now, rays)
        table = now.world.stage.table
        range_m = np.minimum(hits.distance_m, 1e4)
        slant = 1 - abs(np.einsum("ni,ni->n", hits.normal, directions))
        solid = table[hits.solid, REFLECTANCE] * (1 - table[hits.solid, GLOSS] * slant)
        reflectance = np.where(hits.thing < 0, np.where(land.is_road(at), *land.reflectance), solid)
        seen = reflectance * np.exp(FLICKER * rng.standard_normal(len(rays))) > WHITE * (range_m / pattern.range_m) ** 2
        kept = np.flatnonzero(seen & (range_m < pattern.range_m) & (rng.random(len(rays)) >= pattern.dropout))
        beams = kept // pattern.firings
        # Part of the noise is each beam's own bias.
        error = 0.8 * rng.standard_normal(len(kept)) + 0.6 * rng.standard_normal(pattern.beams)[beams]
        points = rays[kept] * (range_m[kept] + pattern.noise_m * error)[:, None]
        if now.weather:
            factors = now.weather.along_rays(points, rng)
            points = (points * factors[:, None])[factors > 0]
            beams = beams[factors > 0]
        return np.round(points / STEP_M) * STEP_M, beams

    def record(self, now: Snapshot, head: Any) -> dict[str, Any]:
        return {self.topic: messages.cloud(head, self.measure(now)[0], ("x", "y", "z"))}


@dataclass(frozen=True, eq=False)
class SimulatedRadar(SimulatedSensor):
    """It sees through weather, and the ground gives it no echo."""

    pattern: Pattern = Pattern(1, 50, (0,), 100, 100, noise_m=0, dropout=0)  # noqa: RUF009 (it is frozen)
    doppler_sign: int = 1

    def record(self, now: Snapshot, head: Any) -> dict[str, Any]:
        rays = self.pattern.rays()
        pattern = self.pattern
        hits, directions, _ = self.look(now, rays)
        before, after = (self.pose(now.world, now.time_s + step).translation_m for step in (-INSTANT_S, INSTANT_S))
        relative = now.world.velocities(now.time_s)[hits.thing] - (after - before) / (2 * INSTANT_S)
        columns = [
            hits.distance_m + now.rng.normal(0, pattern.noise_m, len(rays)),
            np.arctan2(rays[:, 1], rays[:, 0]),
            np.arcsin(rays[:, 2]),
            self.doppler_sign * (relative * directions).sum(axis=1),
        ]
        kept = (hits.thing >= 0) & (hits.distance_m < pattern.range_m) & (now.rng.random(len(rays)) >= pattern.dropout)
        returns = [messages.new("radar_msgs/RadarReturn", *row, 10.0) for row in np.column_stack(columns)[kept]]
        return {self.topic: messages.new("radar_msgs/RadarScan", head, returns)}


@dataclass(frozen=True, eq=False)
class SimulatedCamera(SimulatedSensor):
    """It sends JPEG if its topic ends in `compressed`."""

    intrinsics: CameraModel = CameraModel(896, 448, 600.0, 600.0, 447.5, 223.5)  # noqa: RUF009 (it is frozen)
    rays_per_px: float = 2.0
    jpeg_quality: int = 60
    info_topic: str | None = None

    @cached_property
    def _rays(self) -> tuple[Array, Array]:
        """Also which of them the camera model holds for, as an image. The rest stay black."""
        intrinsics = self.intrinsics.resized(
            round(self.intrinsics.width * self.rays_per_px), round(self.intrinsics.height * self.rays_per_px)
        )
        pixels = np.mgrid[: intrinsics.height, : intrinsics.width].reshape(2, -1).T[:, ::-1].astype(float)
        rays = rays_through(intrinsics, pixels)
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        error_px = np.hypot(*(intrinsics.project(rays) - pixels).T)
        return rays, (error_px < 2).reshape(intrinsics.height, intrinsics.width, 1)

    def record(self, now: Snapshot, head: Any) -> dict[str, Any]:
        rays, lit = self._rays
        hits, _, at = self.look(now, rays)
        table = now.world.stage.table
        ground = hits.thing < 0
        colour = table[hits.solid, COLOUR]
        colour[ground] = now.world.land.colours(at[ground])
        window = ((at[:, 0] + at[:, 1]) % 3 < 1.3) & (abs(at[:, 2] % 3 - 1.8) < 0.7)
        colour[window & ~ground & (table[hits.solid, WINDOWS] > 0)] = (70, 85, 105)
        colour *= (0.7 + 0.4 * (hits.normal @ SUN).clip(-0.3, 1))[:, None]
        haze_m = 1 / now.weather.extinction_per_m if now.weather else HAZE_M
        haze = 1 - np.exp(-hits.distance_m / haze_m)[:, None]
        picture = (colour * (1 - haze) + SKY * haze).clip(0, 255).astype(np.uint8).reshape(*lit.shape[:2], 3) * lit
        rgb = cv2.resize(picture, (self.intrinsics.width, self.intrinsics.height), interpolation=cv2.INTER_AREA)
        if now.weather:
            rgb = now.weather.fallen(rgb, SKY.mean(), now.rng)
        info_topic = self.info_topic or f"{camera_namespace(self.topic)}/camera_info"
        info = {info_topic: messages.camera_info(head, self.intrinsics)}
        if not self.topic.endswith("/compressed"):
            return info | {self.topic: messages.image(head, rgb)}
        jpeg = cv2.imencode(".jpg", rgb[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])[1].tobytes()
        return info | {self.topic: messages.compressed_image(head, "jpeg", jpeg)}


def shots_ns(sensor: SimulatedSensor, seconds: float) -> range:
    """When it measures, from the start."""
    return range(round(sensor.phase_ms * 1e6), round(seconds * 1e9), round(sensor.period_ms * 1e6))


def drive(sensors: Sequence[SimulatedSensor], seconds: float, start: Snapshot | None = None) -> Iterator[Message]:
    """The messages of a drive, with TF, in the order of their arrival. By default it goes down the sample street."""
    start = start or Snapshot(Street(), 0, np.random.default_rng(0))
    base = sensors[0].base_from_sensor.dst
    yield Message("/tf_static", START_NS, messages.tf(START_NS, [sensor.base_from_sensor for sensor in sensors]))
    poses = [(at_ns, -1) for at_ns in range(0, round(seconds * 1e9), POSE_PERIOD_NS)]
    shots = [(at_ns, index) for index, sensor in enumerate(sensors) for at_ns in shots_ns(sensor, seconds)]
    for at_ns, index in sorted(poses + shots):
        stamp_ns = START_NS + at_ns
        now = replace(start, time_s=at_ns / 1e9)
        if index < 0:
            yield Message("/tf", stamp_ns, messages.tf(stamp_ns, [now.world.odom_from_base(now.time_s, base)]))
            continue
        sensor = sensors[index]
        head = messages.header(stamp_ns - round(sensor.time_offset_ms * 1e6), sensor.base_from_sensor.src)
        for topic, value in sensor.record(now, head).items():
            yield Message(topic, stamp_ns, value)
