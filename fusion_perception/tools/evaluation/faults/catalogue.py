"""The faults by name, and which of them fit a rig."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import KINDS, Kind
from fusion_perception.recordings import weather
from fusion_perception.tools.evaluation.faults import clouds, images
from fusion_perception.tools.evaluation.faults.clean_run import FaultContext
from fusion_perception.tools.evaluation.faults.weather import weathered

LATE_MS = 200
USUAL_TURNS_DEG = (1, 3, 5)
KIND_NAMES: dict[Kind, str] = {"lidar": "LiDAR", "camera": "camera", "radar": "radar", "depth": "depth camera"}


@dataclass(frozen=True)
class Fault:
    name: str
    text: str
    kinds: tuple[Kind, ...]
    spoil: Callable[[Any, FaultContext], Any] | None = None  # a message's stand-in, or None for no message
    turn_deg: int = 0
    beam_step: int = 1
    each: bool = False  # where a kind has several sensors, it also strikes each by itself
    sensor: str = ""  # the only one that it strikes

    def strikes(self, sensor: str, kind: Kind) -> bool:
        return kind in self.kinds and self.sensor in ("", sensor)

    def only(self, sensor: str) -> Fault:
        return replace(self, name=f"{self.name}:{sensor}", sensor=sensor)


def _dead(message: Any, context: FaultContext) -> Any:
    return message if message is context.first else None


def _frozen(message: Any, context: FaultContext) -> Any:
    return with_header(context.first, message.header)


def _late(message: Any, context: FaultContext) -> Any:
    return with_header(context.earlier, message.header)


def with_header(message: Any, header: Any) -> Any:
    message = copy.copy(message)
    message.header = header
    return message


def _catalogue() -> Iterator[Fault]:
    for kind in KINDS:
        of = (kind,)
        yield Fault(f"{kind}-dead", "silent after its first message", of, _dead, each=True)
        yield Fault(f"{kind}-frozen", "its first data again, under new stamps", of, _frozen, each=True)
        yield Fault(f"{kind}-late", f"data {LATE_MS} ms old, and at least a frame", of, _late, each=True)
        if kind == "lidar":
            for share, step in (("half", 2), ("quarter", 4)):
                yield Fault(
                    f"lidar-{share}-beams", f"1 beam in {step}", of, partial(clouds.thinned, step), beam_step=step
                )
            yield Fault("lidar-blocked", f"no points in the {clouds.BLOCKED_DEG}° ahead", of, clouds.blocked)
            continue
        if kind == "depth":
            continue
        if kind == "camera":
            yield Fault("camera-dark", f"{images.DARK_SHARE:.0%} of the light, and noise", of, images.dark)
            yield Fault("camera-blurred", f"a blur of {images.BLUR_SHARE:.1%} of the width", of, images.blurred)
            yield Fault("camera-blocked", "the middle half covered", of, images.blocked)
        for degrees in range(1, 6):
            yield Fault(f"{kind}-turned-{degrees}", f"calibration off by {degrees}°", of, turn_deg=degrees)
    seeing: tuple[Kind, ...] = ("lidar", "camera")
    yield Fault("fog", f"simulated, {weather.FOG_M} m visibility", seeing, partial(weathered, weather.FOG))
    yield Fault("rain", f"simulated, {weather.RAIN_MM_PER_H} mm/h", seeing, partial(weathered, weather.RAIN))
    yield Fault("snow", f"simulated, {weather.SNOW_M} m visibility", seeing, partial(weathered, weather.SNOW))


FAULTS = {fault.name: fault for fault in _catalogue()}


def parse_faults(texts: Sequence[str]) -> list[Fault]:
    """A name may end in `:SENSOR`. The first words of names, such as `camera`, stand for the usual ones among them."""
    faults: dict[str, Fault] = {}
    for text in (part for each in texts for part in each.split(",")):
        name, _, sensor = (word.strip() for word in text.partition(":"))
        name = name.lower().replace("_", "-")
        named = [FAULTS[name]] if name in FAULTS else [f for f in usual_faults({}) if f.name.startswith(f"{name}-")]
        if not named:
            raise PerceptionError(f"--fault {text!r} is not known. Choose from {', '.join(FAULTS)}.")
        if sensor:
            named = [fault.only(sensor) for fault in named]
        faults |= {fault.name: fault for fault in named}
    return list(faults.values())


def usual_faults(sensors: Mapping[str, Kind]) -> list[Fault]:
    faults = []
    for fault in (fault for fault in FAULTS.values() if fault.turn_deg in (0, *USUAL_TURNS_DEG)):
        struck = [name for name, kind in sensors.items() if fault.each and fault.strikes(name, kind)]
        faults.append(fault)
        if len(struck) > 1:
            faults += map(fault.only, struck)
    return faults


def misfit(fault: Fault, sensors: Mapping[str, Kind], rig: Rig) -> str | None:
    """Why the fault cannot be put into a run that uses these sensors."""
    fitting = [name for name, kind in sensors.items() if kind in fault.kinds]
    what = " or ".join(KIND_NAMES[kind] for kind in fault.kinds)
    if not fitting:
        return f"no {what} is in use"
    if fault.sensor and fault.sensor not in fitting:
        return f"no {what} is named {fault.sensor!r}; in use: {', '.join(fitting)}"
    if fault.turn_deg and "camera" in fault.kinds and any(c.pose for c in read_calibration(rig.calibration).cameras):
        return "the cameras' extrinsics come from a calibration file, not from TF or `mount`"
    return None
