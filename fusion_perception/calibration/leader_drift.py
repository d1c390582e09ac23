"""The drift of the leading LiDAR, which only the road can judge, and only over a long way."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.calibration.drift import Drift
from fusion_perception.calibration.estimate import ROTATION
from fusion_perception.calibration.keyframes import Keyframe, PlacedReadings
from fusion_perception.calibration.vehicle import MIN_SPEED_MPS, estimate_vehicle
from fusion_perception.frames import CalibratedFrame, Ego
from fusion_perception.geometry.transform import Transform
from fusion_perception.preprocess.lidar_odometry import LidarOdometry, PlacedSweep

# These count keyframes in which the vehicle drives.
MIN_KEYFRAMES = 20
MAX_KEYFRAMES = 80
CHECK_EVERY = 10
REGISTER_EVERY = 10
MAX_STEP_S = 0.7
USUAL_STEP_S = 0.1
# A load alone can tilt a vehicle by half of this.
HARMFUL_RAD = np.radians(1.5)


@dataclass(frozen=True, eq=False)
class _PosedSweep:
    stamp_ns: int
    ego: Ego
    sweep: PlacedSweep


class LeaderDriftEstimator:
    def __init__(self) -> None:
        self._keyframes: deque[Keyframe] = deque(maxlen=MAX_KEYFRAMES)
        self._to_register: _PosedSweep | None = None
        self._count = 0

    def after(
        self, drift: Drift, frame: CalibratedFrame, readings: PlacedReadings, name: str, keyframe: Keyframe
    ) -> Drift:
        extrinsics = drift.used.base_from_sensor
        if extrinsics.dst == extrinsics.src:  # With no vehicle frame, the LiDAR is the reference itself.
            return replace(drift.confirmed(), measured=np.zeros(7))
        if frame.ego is None or keyframe.twist is None or np.hypot(*keyframe.twist[:2]) < MIN_SPEED_MPS:
            return drift
        self._count += 1
        kept = Keyframe(keyframe.time_s, keyframe.twist, ground=None, lane=keyframe.lane)
        if frame.ego.source == "lidar":
            kept.lidar_step_s = USUAL_STEP_S
        else:
            points = next(reading.data for reading, _ in readings if reading.sensor == name)
            self._register(kept, _PosedSweep(frame.stamp_ns, frame.ego, (points, extrinsics)))
        self._keyframes.append(kept)
        if len(self._keyframes) < MIN_KEYFRAMES or self._count % CHECK_EVERY:
            return drift
        return self._judged(drift)

    def _judged(self, drift: Drift) -> Drift:
        estimate = estimate_vehicle(list(self._keyframes), drift.used)
        if not estimate.shown[ROTATION].any():
            return drift
        turn = np.zeros(7)
        turn[ROTATION] = estimate.measured[ROTATION]
        measured = drift.used.changed(estimate.own(turn))
        from_stated = drift.stated.change_to(measured)
        drift = replace(drift, measured=from_stated)
        if abs(estimate.sure[ROTATION]).max() < HARMFUL_RAD:
            return drift.confirmed()
        if len(self._keyframes) < MAX_KEYFRAMES:
            return drift
        self._keyframes.clear()
        back_as_stated = abs(from_stated).max() < HARMFUL_RAD / 2
        return drift.using(drift.stated if back_as_stated else measured)

    def _register(self, keyframe: Keyframe, now: _PosedSweep) -> None:
        """Now and then, gives the keyframe the motion as the LiDAR sees it. Poses cannot tell where it points."""
        before = self._to_register
        self._to_register = now if self._count % REGISTER_EVERY == 0 else None
        if before is None or before.ego.since_ns != now.ego.since_ns:
            return
        elapsed_s = (now.stamp_ns - before.stamp_ns) / 1e9
        if elapsed_s >= MAX_STEP_S:
            return
        guess = before.ego.odom_from_base.inverse() @ now.ego.odom_from_base
        step = LidarOdometry().step(before.sweep, now.sweep, elapsed_s, guess.matrix)
        if step is not None:
            keyframe.twist = Transform("", "", step).twist(elapsed_s)
            keyframe.lidar_step_s = elapsed_s
