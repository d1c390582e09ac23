"""The watch over the leading LiDAR, which only the road can judge, and only over a long way."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from fusion_perception.calibration.drift import Drift
from fusion_perception.calibration.estimate import X
from fusion_perception.calibration.keyframes import Keyframe, Mounted
from fusion_perception.calibration.vehicle import SLOWEST_MPS, estimate_vehicle
from fusion_perception.frames import CalibratedFrame, Ego
from fusion_perception.geometry.transform import Transform
from fusion_perception.preprocess.lidar_odometry import LidarOdometry, Sweep

# moments while driving
FEWEST = 20
KEPT = 80
CHECK_EVERY = 10
REGISTER_EVERY = 10
LONGEST_STEP_S = 0.7
HARMFUL_RAD = np.radians(1.5)  # a load alone can give half of that


class LeaderDriftEstimator:
    def __init__(self) -> None:
        self._keyframes: deque[Keyframe] = deque(maxlen=KEPT)
        self._before: tuple[int, Ego, Sweep] | None = None
        self._count = 0

    def after(self, drift: Drift, frame: CalibratedFrame, mounted: Mounted, name: str, keyframe: Keyframe) -> Drift:
        mount = drift.used.base_from_sensor
        if mount.dst == mount.src:  # with no vehicle frame, it is the reference itself
            return replace(drift, state="good", measured=np.zeros(7))
        if frame.ego is None or keyframe.twist is None or np.hypot(*keyframe.twist[:2]) < SLOWEST_MPS:
            return drift
        self._count += 1
        kept = Keyframe(
            keyframe.time_s, keyframe.twist, None, lane=keyframe.lane, lidar_step_s=0.1 * (frame.ego.source == "lidar")
        )
        if not kept.lidar_step_s:
            sweep = next(reading.data for reading, _ in mounted if reading.sensor == name), mount
            self._register(kept, frame.stamp_ns, frame.ego, sweep)
        self._keyframes.append(kept)
        if len(self._keyframes) < FEWEST or self._count % CHECK_EVERY:
            return drift
        estimate = estimate_vehicle(list(self._keyframes), drift.used)
        if not estimate.shown[:X].any():
            return drift
        turn = np.arange(7) < X
        seen = drift.used.changed(estimate.own(estimate.measured * turn))
        drift = replace(drift, measured=drift.rig.change_to(seen))
        if abs(estimate.sure[:X]).max() < HARMFUL_RAD:
            return replace(drift, state="drifted" if drift.corrected else "good")
        if len(self._keyframes) < KEPT:
            return drift
        self._keyframes.clear()
        return drift.using(drift.rig if abs(drift.rig.change_to(seen)).max() < HARMFUL_RAD / 2 else seen)

    def _register(self, keyframe: Keyframe, stamp_ns: int, ego: Ego, sweep: Sweep) -> None:
        """Now and then, the motion as the LiDAR sees it. Poses cannot tell where it points."""
        before = self._before
        self._before = (stamp_ns, ego, sweep) if self._count % REGISTER_EVERY == 0 else None
        if before and before[1].since_ns == ego.since_ns and (seconds := (stamp_ns - before[0]) / 1e9) < LONGEST_STEP_S:
            guess = before[1].odom_from_base.inverse() @ ego.odom_from_base
            if (step := LidarOdometry().step(before[2], sweep, seconds, guess.matrix)) is not None:
                keyframe.twist = Transform("", "", step).twist(seconds)
                keyframe.lidar_step_s = seconds
