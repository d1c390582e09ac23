"""The calibration monitor's work: it keeps the last keyframes, and runs the estimators on them in turn."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.calibration.camera import MIN_FRAMES, Effort, estimate_camera
from fusion_perception.calibration.drift import Drift
from fusion_perception.calibration.keyframes import (
    Keyframe,
    PlacedReadings,
    SensorCalibration,
    capture,
    same_extrinsics,
)
from fusion_perception.calibration.leader_drift import LeaderDriftEstimator
from fusion_perception.calibration.lidar_pair import estimate_lidar
from fusion_perception.calibration.radar import estimate_radar
from fusion_perception.calibration.store import CorrectionStore
from fusion_perception.frames import CalibratedFrame, Detections

# The start of a run is left to the detector, so that its first boxes come soon.
START_DELAY_NS = 1_000_000_000
# A knock shows in this many keyframes, or in as many more as a sparse LiDAR needs for this many outline points.
RECENT_KEYFRAMES = 5
RECENT_POINTS = 1500
# The cameras share this many keyframes, but each keeps at least the second number. A faint drift needs them all.
MAX_KEYFRAMES = 32
MIN_KEYFRAMES_EACH = 8
# These count one camera's keyframes.
CHECK_EVERY = 3
ALARMED_CHECK_EVERY = 2
WIDE_CHECK_EVERY = 6
SETTLED_CHECK_EVERY = 24
QUICK = Effort(lookups=1e6, reach_deg=2.0, reach_ms=0, finalists=1, points=3500)
WITH_CLOCK = Effort(lookups=2e6, reach_deg=1.0, reach_ms=120, finalists=1, points=7000)
WIDE = Effort(lookups=5e6, reach_deg=4.0, reach_ms=0, finalists=2, points=7000)
# These count all keyframes.
LANE_EVERY = 3
POINT_CLOUDS_EVERY = 4
SCANS_PER_ESTIMATE = {"lidar": 3, "radar": 10}


@dataclass(frozen=True, eq=False)
class DriftSample:
    frame: CalibratedFrame
    mounted: PlacedReadings


class DriftEstimator:
    """Driven by one thread. Others may read `drifts`, which is replaced and never changed."""

    def __init__(self) -> None:
        self.store: CorrectionStore | None = None
        self._restart(None, 0)

    def _restart(self, epoch: int | None, origin_ns: int) -> None:
        self.drifts: dict[str, Drift] = {}  # The leading LiDAR comes first.
        self._epoch = epoch
        self._origin_ns = origin_ns
        self._keyframes: dict[str, deque[Keyframe]] = defaultdict(deque)
        self._counts: dict[str, int] = defaultdict(int)
        self._leader = LeaderDriftEstimator()
        self._turn = 0

    @property
    def wants_boxes(self) -> bool:
        """They widen the search, and that helps only a camera whose edges have not been found."""
        return any(drift.stated.kind == "camera" and drift.inconclusive for drift in self.drifts.values())

    def add_boxes(self, detections: Detections) -> None:
        time_s = (detections.frame.stamp_ns - self._origin_ns) / 1e9
        for camera in detections.frame.cameras:
            for keyframe in self._keyframes[camera.sensor]:
                if keyframe.time_s == time_s:
                    keyframe.add_boxes(detections)

    def observe(self, sample: DriftSample) -> None:
        frame = sample.frame
        if not self._take_in_sensors(sample) or frame.stamp_ns - self._origin_ns < START_DELAY_NS:
            return
        self._turn += 1
        leader = next(iter(self.drifts))
        cameras = self._whose_turn([camera.sensor for camera in frame.cameras], self._turn)
        scanners = self._scanners_due([placed.sensor for placed in frame.sensor_poses if placed.sensor != leader])
        with_lane = self._turn % LANE_EVERY == 0
        keyframe = capture(frame, sample.mounted, self._origin_ns, [*cameras, *scanners], bool(scanners), with_lane)
        for name in cameras:
            kept = self._keyframes[name]
            kept.append(keyframe.without_point_clouds())
            _keep_newest(kept, max(MAX_KEYFRAMES // len(frame.cameras), MIN_KEYFRAMES_EACH))
            self._check_camera(name)
        for name in scanners:
            self._keyframes[name].append(replace(keyframe, shots={}))
            self._check_scanner(name)
        self._check_leader(leader, sample, keyframe)

    def _take_in_sensors(self, sample: DriftSample) -> bool:
        """Begins afresh with each sensor that is new or has new extrinsics. False where the leading LiDAR is absent."""
        frame = sample.frame
        if frame.epoch != self._epoch:
            self._restart(frame.epoch, frame.stamp_ns)
        leader = next(iter(self.drifts), None)
        lidars = [(reading, pose) for reading, pose in sample.mounted if reading.kind == "lidar"]
        leading = next(((reading, pose) for reading, pose in lidars if leader in (None, reading.sensor)), None)
        if leading is None:
            return False
        _, base_from_leader = leading
        if leader and not same_extrinsics(self.drifts[leader].stated.base_from_sensor, base_from_leader):
            self._restart(frame.epoch, frame.stamp_ns)
        for reading, pose in (leading, *sample.mounted):
            known = self.drifts.get(reading.sensor)
            if known is None or not same_extrinsics(known.stated.base_from_sensor, pose):
                stated = SensorCalibration(reading.kind, pose)
                stored = self.store and self.store.restore(reading, stated, base_from_leader)
                drift = Drift(stated, stated)
                self.drifts = self.drifts | {reading.sensor: drift.using(stored) if stored else drift}
                self._keyframes.pop(reading.sensor, None)
        return True

    def _scanners_due(self, names: list[str]) -> list[str]:
        """Of the radars and the other LiDARs. Their point clouds are costly, so they get fewer turns until an alarm."""
        if self._turn % POINT_CLOUDS_EVERY and not any(self.drifts[name].alarms for name in names):
            return []
        return self._whose_turn(names, self._turn // POINT_CLOUDS_EVERY)

    def _whose_turn(self, names: list[str], turn: int) -> list[str]:
        """At most one, so that the cost does not grow with the rig. Those with an alarm get every other turn."""
        if not names:
            return []
        if alarmed := [name for name in names if self.drifts[name].alarms]:
            if self._turn % 2:
                return [alarmed[self._turn // 2 % len(alarmed)]]
            turn //= 2
        return [names[turn % len(names)]]

    def _check_camera(self, name: str) -> None:
        self._counts[name] += 1
        count = self._counts[name]
        keyframes = self._keyframes[name]
        before = self.drifts[name]
        if len(keyframes) < MIN_FRAMES or count % (ALARMED_CHECK_EVERY if before.alarms else CHECK_EVERY):
            return
        # A settled check uses all keyframes, and a quick one only the recent ones.
        settled = count % SETTLED_CHECK_EVERY == 0 and len(keyframes) >= 2 * RECENT_KEYFRAMES
        effort = WITH_CLOCK if settled or before.clock_suspected else QUICK
        if before.inconclusive and count % WIDE_CHECK_EVERY == 0:
            settled = True
            if count % SETTLED_CHECK_EVERY:
                effort = WIDE
        recent = _recent_count(keyframes)
        window = list(keyframes) if settled or before.alarms else list(keyframes)[-recent:]
        after = before.after(estimate_camera(window, name, self._in_use, effort), settled)
        self._set(name, after)
        if after.alarms and not before.alarms and not settled:
            # The keyframes from before the knock would only blur it.
            _keep_newest(keyframes, max(recent * 2 // 3, MIN_FRAMES - 1))

    def _check_scanner(self, name: str) -> None:
        drift = self.drifts[name]
        if len(self._keyframes[name]) < SCANS_PER_ESTIMATE[drift.stated.kind]:
            return
        window = list(self._keyframes.pop(name))
        if drift.stated.kind == "radar":
            estimate = estimate_radar(window, name, self._in_use)
        else:
            estimate = estimate_lidar(window, name, self._in_use, patches=150)
        self._set(name, drift.after(estimate, settled=True))

    def _check_leader(self, name: str, sample: DriftSample, keyframe: Keyframe) -> None:
        before = self.drifts[name]
        after = self._leader.after(before, sample.frame, sample.mounted, name, keyframe)
        self._set(name, after)
        if after.used is before.used:
            return
        # The others are measured against it, so they move with it.
        shift = after.used.base_from_sensor @ before.used.base_from_sensor.inverse()
        for other, drift in list(self.drifts.items())[1:]:
            self._set(other, drift.using(drift.used.moved(shift)))
        self._keyframes.clear()

    @property
    def _in_use(self) -> dict[str, SensorCalibration]:
        return {name: drift.used for name, drift in self.drifts.items()}

    def _set(self, name: str, drift: Drift) -> None:
        changed = drift.used is not self.drifts[name].used
        self.drifts = self.drifts | {name: drift}
        if self.store and changed:
            self.store.keep(name, drift.used if drift.corrected else None)


def _recent_count(keyframes: deque[Keyframe]) -> int:
    """How many of the newest keyframes it takes to show a knock."""
    points_so_far = np.cumsum([keyframe.outline_points for keyframe in reversed(keyframes)])
    return max(RECENT_KEYFRAMES, int(np.searchsorted(points_so_far, RECENT_POINTS)) + 1)


def _keep_newest(keyframes: deque[Keyframe], count: int) -> None:
    while len(keyframes) > count:
        keyframes.popleft()
