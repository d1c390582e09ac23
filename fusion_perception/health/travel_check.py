"""Checks that odometry and the LiDAR agree on how the vehicle moves. The ground cannot show a wrong heading."""

from __future__ import annotations

import numpy as np

from fusion_perception.frames import Ego, PlacedFrame, Reading
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.suspects import suspects
from fusion_perception.preprocess.extrinsics import Extrinsics
from fusion_perception.preprocess.lidar_odometry import LidarOdometry

SLOWEST_MPS = 3.0
LONGEST_STEP_NS = 250_000_000
# A try costs tens of milliseconds, so the first good one ends them.
EVERY_NS = 300_000_000
MAX_TRIES = 12
AGREEING = 3
OFF_DEG = 15.0
OFF_FACTOR = 1.6
SAME_DEG = 8.0


class TravelCheck:
    def __init__(self, extrinsics: Extrinsics) -> None:
        self._extrinsics = extrinsics
        self._before: tuple[Reading, Transform] | None = None
        self._tries = 0
        self._at_ns = 0
        self._offs: list[complex] = []  # the LiDAR's velocity over the odometry's
        self._found: tuple[Diagnostic, Transform] | None = None  # and for which mount

    def check(self, placed: PlacedFrame) -> list[Diagnostic]:
        ego = placed.ego
        if ego is None or not placed.of_kind("lidar"):
            return []
        lidar, pose = placed.of_kind("lidar")[0]
        if self._found and abs(self._found[1].matrix - pose.matrix).max() > 0.1:
            self._found = None
            self._offs = []
            self._tries = 0
        if self._found or self._tries >= MAX_TRIES:
            self._before = None
            return [self._found[0]] if self._found else []
        before = self._before
        self._before = (lidar, pose)
        if before is None or ego.twist is None or ego.source == "lidar" or np.hypot(*ego.twist[:2]) < SLOWEST_MPS:
            return []
        step_ns = lidar.stamp_ns - before[0].stamp_ns
        if (
            before[0].sensor == lidar.sensor
            and 0 < step_ns < LONGEST_STEP_NS
            and abs(lidar.stamp_ns - self._at_ns) >= EVERY_NS
        ):
            self._tries = self._tries + 1
            self._at_ns = lidar.stamp_ns
            guess = Transform.from_twist(pose.dst, ego.twist, step_ns / 1e9).matrix
            step = LidarOdometry().step((before[0].data, pose), (lidar.data, pose), step_ns / 1e9, guess)
            if step is not None:
                self._weigh(step, guess, lidar, pose, ego)
        return [self._found[0]] if self._found else []

    def _weigh(self, step: Array, guess: Array, lidar: Reading, pose: Transform, ego: Ego) -> None:
        off = complex(*step[:2, 3]) / complex(*guess[:2, 3])
        turn_deg = float(np.angle(off, deg=True))
        if abs(turn_deg) < OFF_DEG and 1 / OFF_FACTOR < abs(off) < OFF_FACTOR:
            self._tries = MAX_TRIES
            return
        if abs(off) < 0.15:  # what the LiDAR holds on to may drive along with us
            return
        self._offs = [*(other for other in self._offs if abs(other / off - 1) < 0.25), off]
        if len(self._offs) < AGREEING:
            return
        if abs(turn_deg) < OFF_DEG:
            text = (
                f"By {ego.source} the vehicle drives {1 / abs(off):.1f} times as fast as the LiDAR sees. "
                "Publish its motion in metres and seconds, and check the LiDAR's scale."
            )
            self._found = Diagnostic("ego motion", Code.TRAVEL_MISMATCH, text), pose
            return
        seen = np.array([*step[:2, 3], 0]) @ pose.rotation  # in the LiDAR's own axes
        strays = {
            s.text: complex(*(s.pose.rotation @ seen)[:2]) / complex(*guess[:2, 3])
            for s in suspects(self._extrinsics, lidar, pose)
            if s.pose.rotation[2] @ pose.rotation[2] > 0.99
        }
        cause = next((text for text, stray in strays.items() if abs(np.angle(stray, deg=True)) < SAME_DEG), "")
        text = (
            f"By this LiDAR the vehicle travels {turn_deg:+.0f} degrees from where it does by {ego.source}"
            f"{f', as it would if {cause[0].lower()}{cause[1:]}' if cause else ''}. "
            f"Turn the LiDAR's mount by a yaw of {-turn_deg:+.0f} degrees, or correct the odometry's axes."
        )
        self._found = Diagnostic(lidar.sensor, Code.TRAVEL_MISMATCH, text), pose
