"""The usual slips in writing down a transform, each with what was meant."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform, rpy_deg

INVERTED = "is inverted (it gives the parent's pose in the child)"
W_FIRST = "has its quaternion written w first (ROS takes x, y, z, w)"
DEGREES = "has degrees where radians belong"
RADIANS = "has radians where degrees belong"
MILLIMETRES = "is in millimetres, not metres"
CENTIMETRES = "is in centimetres, not metres"
LONGEST_M = 30.0
EXACT_RAD = 1e-6
_TURNS = 2 * np.pi * np.arange(-57, 58)  # what a number up to 360 may have wrapped by


@dataclass(frozen=True, eq=False)
class Slip:
    what: str
    meant: Transform
    evident: bool = False  # from its numbers alone
    whole: bool = True  # False where the heading that was meant cannot be told


def slips(link: Transform, in_rig_file: bool = False) -> Iterator[Slip]:
    def meant(rpy_rad: Array) -> Transform:
        return Transform.from_rpy(link.dst, link.src, rpy_rad, link.translation_m)

    angles = rpy_deg(link.rotation)
    length_m = np.linalg.norm(link.translation_m)
    if length_m > LONGEST_M:
        for what, scale in ((MILLIMETRES, 1e-3), (CENTIMETRES, 1e-2)):
            yield Slip(what, Transform.from_parts(link.dst, link.src, link.rotation, link.translation_m * scale))
        return
    if in_rig_file:
        if 0.1 < abs(angles).max() < 6.3:
            quarters = angles / (np.pi / 2)
            evident = ((abs(quarters - quarters.round()) < 0.003) & (abs(quarters) > 0.5)).any()
            yield Slip(RADIANS, meant(angles), bool(evident))
    else:
        roll, pitch, yaw = np.radians(angles)
        for read in (np.array([roll, pitch, yaw]), np.array([roll + np.pi, np.pi - pitch, yaw + np.pi])):
            typed = np.array([_typed(angle) for angle in read])
            if np.isnan(typed).any():
                typed = (read + np.pi) % (2 * np.pi) - np.pi
                if abs(typed[:2]).max() > 0.5:
                    yield Slip(DEGREES, meant(np.radians(typed)), whole=False)
            elif abs(typed).max() >= 0.5:
                evident = abs(typed).max() > 6.3 and abs(typed).max() % 1 == 0
                yield Slip(DEGREES, meant(np.radians(typed)), bool(evident))
    yield Slip(INVERTED, Transform(link.dst, link.src, link.inverse().matrix))
    if not in_rig_file:
        yield Slip(
            W_FIRST,
            Transform.from_quaternion(link.dst, link.src, np.roll(link.quaternion_xyzw, -1), link.translation_m),
        )


def _typed(angle_rad: float) -> float:
    """The roundest number of degrees that gives this angle when it is taken for radians, or NaN."""
    numbers = angle_rad + _TURNS
    for decimals in range(3):
        rounded = numbers.round(decimals)
        if len(fitting := rounded[(abs(numbers - rounded) < EXACT_RAD) & (abs(rounded) <= 360)]):
            return float(fitting[abs(fitting).argmin()])
    return np.nan


def described(pose: Transform) -> str:
    xyz = (pose.translation_m.round(3) + 0.0).tolist()
    rpy = (rpy_deg(pose.rotation).round(1) + 0.0).tolist()
    return f"xyz {xyz} m and rpy {rpy} degrees"
