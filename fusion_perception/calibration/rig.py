"""The rig file: what discovery, TF and CameraInfo do not already say about a vehicle."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from fusion_perception.files import Strict, read_yaml, write_values
from fusion_perception.frames import Kind
from fusion_perception.geometry.lens import COEFFICIENTS, Lens
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform, rpy_deg

DEFAULT_BASE_FRAME = "base_link"
Topic = Annotated[
    str, Field(pattern=r"^/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*/?$"), AfterValidator(lambda name: "/" + name.strip("/"))
]
Metres = Annotated[float, Field(ge=-50, le=50)]
Degrees = Annotated[float, Field(ge=-360, le=360)]


class Mount(Strict):
    """A sensor's pose on the vehicle. With no turn it looks ahead, upright; cameras too, unless `axes` is optical."""

    xyz_m: tuple[Metres, Metres, Metres]
    rpy_deg: tuple[Degrees, Degrees, Degrees] = (0, 0, 0)
    axes: Literal["body", "optical"] = "body"

    def base_from_sensor(self, base: str, frame: str, kind: Kind) -> Transform:
        pose = Transform.from_rpy(base, frame, np.radians(self.rpy_deg), self.xyz_m)
        if kind == "camera" and self.axes == "body":
            return Transform.from_parts(base, frame, pose.rotation @ BODY_FROM_OPTICAL, self.xyz_m)
        return pose

    @staticmethod
    def of(base_from_sensor: Transform, kind: Kind) -> Mount:
        """The inverse of `base_from_sensor`. A camera's angles are those of its body, which people can read."""
        rotation = base_from_sensor.rotation @ (BODY_FROM_OPTICAL.T if kind == "camera" else np.eye(3))
        return Mount(
            xyz_m=(base_from_sensor.translation_m.round(4) + 0.0).tolist(),
            rpy_deg=(rpy_deg(rotation).round(3) + 0.0).tolist(),
        )


class LensEntry(Strict):
    width: PositiveInt
    height: PositiveInt
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    model: Literal["plumb_bob", "rational_polynomial", "equidistant"] = "plumb_bob"
    distortion: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _coefficients_fit(self) -> LensEntry:
        if len(self.distortion) > COEFFICIENTS[self.model]:
            raise ValueError(f"{self.model} takes {COEFFICIENTS[self.model]} coefficients, not {len(self.distortion)}")
        return self

    def lens(self) -> Lens:
        return Lens(**self.model_dump())


class SensorEntry(Strict):
    kind: Annotated[Kind, BeforeValidator(lambda kind: str(kind).lower())]
    topic: Topic
    mount: Mount | None = None
    required: bool = False
    time_offset_ms: Annotated[float, Field(ge=-1e13, le=1e13)] = 0  # added to its stamps
    doppler_sign: Annotated[Literal[1, -1], BeforeValidator(lambda sign: {"1": 1, "-1": -1}.get(str(sign), sign))] = 1
    info_topic: Topic | None = None
    rectified: bool | None = None
    lens: LensEntry | None = None

    @model_validator(mode="after")
    def _camera_keys_on_cameras(self) -> SensorEntry:
        if self.kind != "camera" and (self.info_topic, self.rectified, self.lens) != (None, None, None):
            raise ValueError(f"info_topic, rectified and lens are for cameras, and this is a {self.kind}")
        if self.kind != "radar" and self.doppler_sign != 1:
            raise ValueError(f"doppler_sign is for radars, and this is a {self.kind}")
        return self


class Body(Strict):
    """The vehicle's outline in the base frame, with its mirrors."""

    x_m: tuple[Metres, Metres]
    y_m: tuple[Metres, Metres]
    height_m: Annotated[float, Field(gt=0, le=10)]  # above the ground

    @model_validator(mode="after")
    def _least_first(self) -> Body:
        if self.x_m[0] >= self.x_m[1] or self.y_m[0] >= self.y_m[1]:
            raise ValueError(f"x_m is {self.x_m} and y_m is {self.y_m}; give each as [least, most]")
        return self


class Rig(Strict):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    base_frame: Annotated[str, Field(min_length=1), AfterValidator(lambda name: name.lstrip("/"))] = DEFAULT_BASE_FRAME
    slop_ms: Annotated[float, Field(ge=1, le=1000)] = 60
    wait_ms: Annotated[float, Field(ge=0, le=1000)] = 100
    motion_topic: Topic | None = None
    earlier_sweeps: Annotated[int, Field(ge=0, le=9)] | Literal["auto"] = "auto"
    unknown_obstacles: bool = True
    body: Body | None = None
    sensors: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")], SensorEntry] = {}

    @model_validator(mode="after")
    def _sensors_fit_together(self) -> Rig:
        topics = [sensor.topic for sensor in self.sensors.values()]
        if twice := [topic for topic in topics if topics.count(topic) > 1]:
            raise ValueError(f"two sensors share the topic {twice[0]}; give each its own")
        if self.sensors and all(sensor.kind != "lidar" for sensor in self.sensors.values()):
            raise ValueError("sensors has no lidar; list every sensor to use, or none to have them found")
        return self


def load_rig(path: Path | None) -> Rig:
    return Rig() if path is None else read_yaml(Rig, path.expanduser())


def write_rig(rig: Rig, path: Path, comment: str = "") -> None:
    """Keys at their defaults are left out."""
    head = {"version": rig.version, "base_frame": rig.base_frame}
    write_values(head | rig.model_dump(mode="json", exclude_defaults=True), path, comment)
