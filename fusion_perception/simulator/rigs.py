"""Simulated sensors from a rig file, or at random."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fusion_perception.config.rig import DEFAULT_BASE_FRAME, Mount, Rig, SensorEntry, Simulation
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import MAP_FRAME
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.limits import MAX_PIXELS
from fusion_perception.simulator.lidars import LIDARS, Pattern, random_pattern
from fusion_perception.simulator.sensors import (
    START_NS,
    SimulatedCamera,
    SimulatedLidar,
    SimulatedRadar,
    SimulatedSensor,
)

POSITIONS_M = {"lidar": (1.0, 0.0, 1.9), "camera": (1.5, 0.0, 1.5), "radar": (3.5, 0.0, 0.6)}
INTRINSICS = CameraModel(1280, 720, 900.0, 900.0, 639.5, 359.5)
LIDAR = "hdl-64e"
RADAR = Pattern(3, 100, (-1, 3), 150, fov_deg=100, noise_m=0.1, dropout=0.5)
MIN_HEIGHT_M = 0.1
CAMERA_RAYS = 600_000  # a larger image is rendered smaller, and enlarged


def random_extrinsics(rng: np.random.Generator) -> Transform:
    """On the roof of a car or a van, and never quite level."""
    place = (rng.uniform(0.5, 1.5), 0, rng.triangular(1.55, 1.7, 2.3))
    return Transform.from_rpy(DEFAULT_BASE_FRAME, "lidar", rng.normal(0, 0.008, 3), place)


def random_rig(rng: np.random.Generator) -> list[SimulatedSensor]:
    return [SimulatedLidar("/lidar/points", random_extrinsics(rng), pattern=random_pattern(rng))]


def sensors_of(rig: Rig, report: Callable[[str], None]) -> list[SimulatedSensor]:
    """The leading one first. Each default that stands in for extrinsics, intrinsics or a beam pattern is reported."""
    if not rig.sensors:
        raise PerceptionError(
            "The rig lists no sensors, and `simulate` has no recording to find them in. List them under `sensors`, "
            "each with its kind, topic and mount; `doctor BAG` writes such a file."
        )
    if rig.calibration:
        report("warning: calibration files are not simulated. Only each sensor's own `mount` and `lens` count.")
    simulated = {name: entry for name, entry in rig.sensors.items() if entry.kind in POSITIONS_M}
    for name in sorted(rig.sensors.keys() - simulated.keys()):
        report(f"warning: {name} is left out, since depth cameras are not simulated.")
    by_kind = sorted(simulated.items(), key=lambda item: list(POSITIONS_M).index(item[1].kind))
    return [_sensor(name, entry, rig.base_frame, report) for name, entry in by_kind]


def _sensor(name: str, entry: SensorEntry, base: str, report: Callable[[str], None]) -> SimulatedSensor:
    mount = entry.mount or Mount(xyz_m=POSITIONS_M[entry.kind])
    wanted = entry.simulation
    if entry.mount is None:
        report(f"{name} has no mount, so it looks ahead from {list(mount.xyz_m)} m.")
    if mount.xyz_m[2] < MIN_HEIGHT_M:
        raise PerceptionError(
            f"{name} is mounted at a height of {mount.xyz_m[2]:g} m, and needs {MIN_HEIGHT_M} m or more, since {base} "
            "is taken to lie on the road. Add its height above the road to every mount."
        )
    if entry.time_offset_ms * 1e6 >= START_NS:
        raise PerceptionError(
            f"{name} has a time_offset_ms of {entry.time_offset_ms:g}, which would stamp it before 0: drives start "
            f"at {START_NS / 1e6:.0f} ms. Leave the key out of the rig that you simulate."
        )
    frame = name
    if entry.kind == "camera":
        frame = f"{name}_optical"
    elif name in (base, "odom", MAP_FRAME):
        frame = f"{name}_sensor"
    extrinsics = mount.base_from_sensor(base, frame, entry.kind)
    period_ms = 1000 / wanted.rate_hz
    placed = (entry.topic, extrinsics, period_ms, 0, entry.time_offset_ms)
    if entry.kind == "radar":
        return SimulatedRadar(*placed, _adjusted(RADAR, wanted), entry.doppler_sign)
    if entry.kind == "lidar":
        if not (wanted.model or wanted.elevations_deg):
            report(f"{name} has no simulation.model or elevations_deg, so it is modelled on an {LIDAR}.")
        if (pattern := LIDARS.get((wanted.model or LIDAR).lower())) is None:
            raise PerceptionError(
                f"{name} has the simulation.model {wanted.model!r}, which is not known. Choose from "
                f"{', '.join(LIDARS)}, or give elevations_deg and firings."
            )
        return SimulatedLidar(*placed, _adjusted(pattern, wanted))
    intrinsics = entry.lens.camera_model() if entry.lens else INTRINSICS
    size = f"{intrinsics.width} x {intrinsics.height}"
    if entry.lens is None:
        report(f"{name} has no lens, so it is a pinhole of {size} with fx {intrinsics.fx:g}.")
    if intrinsics.width * intrinsics.height > MAX_PIXELS:
        raise PerceptionError(f"{name} has a lens of {size}, and the limit is {MAX_PIXELS:,} pixels. Reduce it.")
    rays_per_px = min((CAMERA_RAYS / intrinsics.width / intrinsics.height) ** 0.5, 2)
    return SimulatedCamera(*placed, intrinsics, rays_per_px, jpeg_quality=85, info_topic=entry.info_topic)


def _adjusted(pattern: Pattern, wanted: Simulation) -> Pattern:
    given: dict[str, Any] = wanted.model_dump(exclude_none=True, exclude={"model", "rate_hz"})
    if wanted.elevations_deg:
        given = {"beams": len(wanted.elevations_deg), **given, "elevations_deg": tuple(sorted(wanted.elevations_deg))}
    if wanted.fov_deg:  # a narrower view keeps the step between firings
        given = {"firings": max(round(pattern.firings * wanted.fov_deg / pattern.fov_deg), 1), **given}
    return replace(pattern, **given)
