"""The rig file: what discovery, TF and CameraInfo do not already say about a vehicle."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from fusion_perception.config.calibration_files import is_calibration, read_calibration
from fusion_perception.files import Strict, read_yaml, write_values
from fusion_perception.frames import OPTICAL_KINDS, Kind
from fusion_perception.geometry.camera_model import COEFFICIENTS, CameraModel, model_named
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform, rpy_deg
from fusion_perception.limits import MAX_SENSORS

DEFAULT_BASE_FRAME = "base_link"
_TOPIC_PATTERN = r"^/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*/?$"
_LIST_KEYS = ("xyz_m", "rpy_deg", "x_m", "y_m", "distortion", "elevations_deg")
_WORD_KEYS = ("kind", "axes", "earlier_sweeps", "drift_watch")

Topic = Annotated[str, Field(pattern=_TOPIC_PATTERN), AfterValidator(lambda name: "/" + name.strip("/"))]
FrameName = Annotated[str, Field(min_length=1), AfterValidator(lambda name: name.lstrip("/"))]
SensorName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=200)]
Paths = Annotated[tuple[Path, ...], BeforeValidator(lambda paths: [paths] if isinstance(paths, str) else paths)]
Elevation = Annotated[float, Field(ge=-90, le=90)]
Metres = Annotated[float, Field(ge=-50, le=50)]
Degrees = Annotated[float, Field(ge=-360, le=360)]


def _tidied_text(key: str, text: str) -> str | list[str]:
    if key in _LIST_KEYS:
        # Among numbers with spaces between them, a bare comma is a decimal comma. It stays, and is then refused.
        separators = r",\s+|\s+|;\s*" if " " in text.strip() else "[,;]"
        return re.split(separators, text.strip("() "))
    if key in _WORD_KEYS:
        return text.strip().lower()
    return text if key == "calibration" else text.strip()


class HandWritten(Strict):
    """As people type it: keys in any case, a key with nothing after it, and numbers without their brackets."""

    @model_validator(mode="before")
    @classmethod
    def _tidied(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        tidy = {}
        for key, value in values.items():
            name = re.sub("[ -]", "_", str(key).strip().lower())
            if name in tidy:
                raise ValueError(f"{name} is given twice; keep one")
            if isinstance(value, str):
                value = _tidied_text(name, value)
            if value is not None or name not in cls.model_fields:
                tidy[name] = value
        return tidy


class Mount(HandWritten):
    """A sensor's extrinsics. With no rotation it looks ahead, upright; cameras too, unless `axes` is optical."""

    xyz_m: tuple[Metres, Metres, Metres]
    rpy_deg: tuple[Degrees, Degrees, Degrees] = (0, 0, 0)
    axes: Literal["body", "optical"] = "body"

    def base_from_sensor(self, base: str, frame: str, kind: Kind) -> Transform:
        pose = Transform.from_rpy(base, frame, np.radians(self.rpy_deg), self.xyz_m)
        if kind in OPTICAL_KINDS and self.axes == "body":
            return Transform.from_parts(base, frame, pose.rotation @ BODY_FROM_OPTICAL, self.xyz_m)
        return pose

    @staticmethod
    def of(base_from_sensor: Transform, kind: Kind) -> Mount:
        """The inverse of `base_from_sensor`. A camera's angles are those of its body, which people can read."""
        rotation = base_from_sensor.rotation
        if kind in OPTICAL_KINDS:
            rotation = rotation @ BODY_FROM_OPTICAL.T
        # Adding zero turns -0.0 into 0.0.
        return Mount(
            xyz_m=(base_from_sensor.translation_m.round(4) + 0.0).tolist(),
            rpy_deg=(rpy_deg(rotation).round(3) + 0.0).tolist(),
        )


class IntrinsicsEntry(HandWritten):
    width: PositiveInt
    height: PositiveInt
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    model: Annotated[
        Literal["plumb_bob", "rational_polynomial", "equidistant"],
        BeforeValidator(lambda name: model_named(name) if isinstance(name, str) else name),
    ] = "plumb_bob"
    distortion: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _coefficients_fit(self) -> IntrinsicsEntry:
        if len(self.distortion) > COEFFICIENTS[self.model]:
            raise ValueError(f"{self.model} takes {COEFFICIENTS[self.model]} coefficients, not {len(self.distortion)}")
        return self

    def camera_model(self) -> CameraModel:
        return CameraModel(**self.model_dump())


class Simulation(HandWritten):
    """How `simulate` models a sensor. Nothing else reads it."""

    rate_hz: Annotated[float, Field(ge=0.1, le=100)] = 10
    model: str | None = None
    elevations_deg: Annotated[tuple[Elevation, ...], Field(min_length=1)] | None = None
    beams: Annotated[int, Field(ge=1, le=512)] | None = None
    firings: Annotated[int, Field(ge=1, le=8192)] | None = None
    fov_deg: Annotated[float, Field(gt=0, le=360)] | None = None
    range_m: Annotated[float, Field(ge=1, le=1000)] | None = None
    noise_m: Annotated[float, Field(ge=0, le=1)] | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None


class SensorEntry(HandWritten):
    kind: Kind
    topic: Topic
    mount: Mount | None = None
    required: bool = False
    time_offset_ms: Annotated[float, Field(ge=-1e13, le=1e13)] = 0  # added to its stamps
    doppler_sign: Annotated[
        Literal[1, -1],
        BeforeValidator(lambda sign: {"1": 1, "-1": -1}.get(sign, sign) if isinstance(sign, str) else sign),
    ] = 1
    deskew: bool | None = None
    info_topic: Topic | None = None
    rectified: bool | None = None
    lens: IntrinsicsEntry | None = None
    simulation: Simulation = Simulation()

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> SensorEntry:
        if self.kind not in OPTICAL_KINDS and (self.info_topic, self.rectified, self.lens) != (None, None, None):
            raise ValueError(f"info_topic, rectified and lens are for cameras, and this is a {self.kind}")
        if self.kind != "lidar" and self.deskew is not None:
            raise ValueError(f"deskew is for LiDARs, and this is a {self.kind}")
        if self.kind != "radar" and self.doppler_sign != 1:
            raise ValueError(f"doppler_sign is for radars, and this is a {self.kind}")
        given = self.simulation.model_dump(exclude_none=True, exclude={"rate_hz"})
        if self.kind in OPTICAL_KINDS and given:
            raise ValueError(f"simulation has {', '.join(given)}, and a camera takes only rate_hz there")
        if self.kind == "radar" and "model" in given:
            raise ValueError("simulation.model names a LiDAR, and this is a radar")
        return self


class Body(HandWritten):
    """The vehicle's outline in the base frame, with its mirrors."""

    x_m: tuple[Metres, Metres]
    y_m: tuple[Metres, Metres]
    height_m: Annotated[float, Field(gt=0, le=10)]  # above the ground

    @model_validator(mode="after")
    def _least_first(self) -> Body:
        if self.x_m[0] >= self.x_m[1] or self.y_m[0] >= self.y_m[1]:
            raise ValueError(f"x_m is {self.x_m} and y_m is {self.y_m}; give each as [least, most]")
        return self


class Rig(HandWritten):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    base_frame: FrameName = DEFAULT_BASE_FRAME
    slop_ms: Annotated[float, Field(ge=1, le=1000)] | None = None  # None follows the sensors' rates
    wait_ms: Annotated[float, Field(ge=0, le=1000)] | None = None
    motion_topic: Topic | None = None
    earlier_sweeps: Annotated[int, Field(ge=0, le=9)] | Literal["auto"] = "auto"
    unknown_obstacles: bool = True
    drift_watch: Literal["correct", "report", "off"] = "correct"
    body: Body | None = None
    calibration: Paths = ()
    sensors: dict[SensorName, SensorEntry] = {}

    @model_validator(mode="after")
    def _sensors_fit_together(self) -> Rig:
        if len(self.sensors) > MAX_SENSORS:
            raise ValueError(f"there are {len(self.sensors)} sensors, and the limit is {MAX_SENSORS}")
        topics = [sensor.topic for sensor in self.sensors.values()]
        if twice := [topic for topic in topics if topics.count(topic) > 1]:
            raise ValueError(f"two sensors share the topic {twice[0]}; give each its own")
        return self


def load_rig(path: Path | None) -> Rig:
    """A calibration file, or a folder of them, stands for a rig file that names only it."""
    if path is None:
        return Rig()
    path = path.expanduser()
    rig = Rig(calibration=(path.absolute(),)) if is_calibration(path) else read_yaml(Rig, path)
    files = tuple(_beside(path, file) for file in rig.calibration)
    rig = rig.model_copy(update={"calibration": files})
    read_calibration(rig.calibration)  # Reading them here makes their faults show at once.
    return rig


def _beside(rig_file: Path, named: Path) -> Path:
    """A path in a rig file is relative to that file, and may have been typed on Windows."""
    return rig_file.absolute().parent / os.path.expanduser(str(named).replace("\\", "/"))


def write_rig(rig: Rig, path: Path, comment: str = "") -> None:
    """Keys at their defaults are left out."""
    head = {"version": rig.version, "base_frame": rig.base_frame}
    write_values(head | rig.model_dump(mode="json", exclude_defaults=True), path, comment)
