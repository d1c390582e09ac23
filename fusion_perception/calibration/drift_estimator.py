"""The drift watch's background work: it keeps the last moments, and runs the estimators on them in turn."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.calibration.camera import MIN_FRAMES, Effort, estimate_camera
from fusion_perception.calibration.drift import Drift
from fusion_perception.calibration.estimate import Estimate
from fusion_perception.calibration.keyframes import Keyframe, Mounted, SensorCalibration, capture, same_mount
from fusion_perception.calibration.leader_drift import LeaderDriftEstimator
from fusion_perception.calibration.lidar_pair import estimate_lidar
from fusion_perception.calibration.radar import estimate_radar
from fusion_perception.calibration.store import CorrectionStore
from fusion_perception.frames import CalibratedFrame, Detections

SETTLE_NS = 1_000_000_000  # the start belongs to the first boxes
# a knock shows in so many moments, or in more of a sparse LiDAR's
RECENT = 5
RECENT_POINTS = 1500
# moments for all cameras together, and for each: a faint drift needs them all
KEPT = 32
MIN_KEPT = 8
CHECK_EVERY = 3
SETTLED_EVERY = 24
LANE_EVERY = 3
QUICK = Effort(lookups=1e6, reach_deg=2.0, reach_ms=0, finalists=1, points=3500)
SETTLED = Effort(lookups=2e6, reach_deg=1.0, reach_ms=120, finalists=1, points=7000)
LOST = Effort(lookups=5e6, reach_deg=4.0, reach_ms=0, finalists=2, points=7000)
CLOUDS_EVERY = 4
CLOUDS = {"lidar": 3, "radar": 10}


@dataclass(frozen=True, eq=False)
class DriftSample:
    frame: CalibratedFrame
    mounted: Mounted


class DriftEstimator:
    """Driven by one thread. Others may read `drifts`, which is replaced and never changed."""

    def __init__(self) -> None:
        self.store: CorrectionStore | None = None
        self._begin(None)

    def _begin(self, frame: CalibratedFrame | None) -> None:
        self.drifts: dict[str, Drift] = {}  # the leading LiDAR comes first
        self._start = frame and (frame.epoch, frame.stamp_ns)
        self._keyframes: dict[str, deque[Keyframe]] = defaultdict(deque)
        self._counts: dict[str, int] = defaultdict(int)
        self._leader = LeaderDriftEstimator()
        self._turn = 0

    @property
    def wants_boxes(self) -> bool:
        """They widen the search, and that helps only a camera whose edges have not been found."""
        return any(drift.rig.kind == "camera" and drift.lost for drift in self.drifts.values())

    def add_boxes(self, detected: Detections) -> None:
        for camera in detected.frame.cameras if self._start else ():
            for keyframe in self._keyframes[camera.sensor]:
                if self._start and keyframe.time_s == (detected.frame.stamp_ns - self._start[1]) / 1e9:
                    keyframe.add_boxes(detected)

    def observe(self, sample: DriftSample) -> None:
        frame = sample.frame
        if not self._seat(sample) or not self._start or frame.stamp_ns - self._start[1] < SETTLE_NS:
            return
        self._turn += 1
        leader = next(iter(self.drifts))
        cameras = self._next([camera.sensor for camera in frame.cameras], self._turn)
        others = [placed.sensor for placed in frame.sensor_poses if placed.sensor != leader]
        urgent = any(self.drifts[name].doubts for name in others)
        others = self._next(others, self._turn // CLOUDS_EVERY) if urgent or self._turn % CLOUDS_EVERY == 0 else []
        lane = self._turn % LANE_EVERY == 0
        keyframe = capture(frame, sample.mounted, self._start[1], [*cameras, *others], bool(others), lane)
        for name in cameras:
            scans = {n: replace(scan, points=scan.points[:0].copy()) for n, scan in keyframe.scans.items()}
            self._keyframes[name].append(replace(keyframe, scans=scans, ground=None))
            while len(self._keyframes[name]) > max(KEPT // len(frame.cameras), MIN_KEPT):
                self._keyframes[name].popleft()
            self._check_camera(name)
        for name in others:
            self._keyframes[name].append(replace(keyframe, shots={}))
            self._check_other(name)
        self._check_leader(leader, sample, keyframe)

    def _seat(self, sample: DriftSample) -> bool:
        """Takes in new sensors and new mounts. False while another LiDAR leads."""
        lidars = [(reading, mount) for reading, mount in sample.mounted if reading.kind == "lidar"]
        leader = next(iter(self.drifts), None)
        if not self._start or self._start[0] != sample.frame.epoch:
            self._begin(sample.frame)
        elif leader and not (lidars := [pair for pair in lidars if pair[0].sensor == leader]):
            return False
        elif leader and not same_mount(self.drifts[leader].rig.base_from_sensor, lidars[0][1]):
            self._begin(sample.frame)
        for reading, mount in (lidars[0], *sample.mounted) if lidars else ():
            known = self.drifts.get(reading.sensor)
            if known is None or not same_mount(known.rig.base_from_sensor, mount):
                seat = SensorCalibration(reading.kind, mount)
                stored = self.store and self.store.restore(reading, seat, lidars[0][1])
                drift = Drift(seat, seat)
                self.drifts = self.drifts | {reading.sensor: drift.using(stored) if stored else drift}
                self._keyframes.pop(reading.sensor, None)
        return bool(lidars)

    def _next(self, names: list[str], turn: int) -> list[str]:
        """One at a time, so that the cost does not grow with the rig. One in doubt gets every other turn."""
        doubted = [name for name in names if self.drifts[name].doubts]
        if doubted and self._turn % 2:
            return [doubted[self._turn // 2 % len(doubted)]]
        return [names[turn // (2 if doubted else 1) % len(names)]] if names else []

    def _check_camera(self, name: str) -> None:
        self._counts[name] += 1
        keyframes = self._keyframes[name]
        count = self._counts[name]
        drift = self.drifts[name]
        if len(keyframes) < MIN_FRAMES or count % (2 if drift.doubts else CHECK_EVERY):
            return
        settled = count % SETTLED_EVERY == 0 and len(keyframes) >= 2 * RECENT
        effort = SETTLED if settled or drift.mistimed else QUICK
        if drift.lost and count % (2 * CHECK_EVERY) == 0:
            effort = LOST if count % SETTLED_EVERY else effort
            settled = True
        points = np.cumsum(
            [sum(len(s.outlines.points) for s in m.scans.values() if s.outlines) for m in reversed(keyframes)]
        )
        recent = max(RECENT, int(np.searchsorted(points, RECENT_POINTS)) + 1)
        window = list(keyframes)[0 if settled or drift.doubts else -recent :]
        self._update(name, estimate_camera(window, name, self._seats, effort), settled)
        if self.drifts[name].doubts and not drift.doubts and not settled:
            while len(keyframes) > max(
                recent * 2 // 3, MIN_FRAMES - 1
            ):  # those from before the knock would only blur it
                keyframes.popleft()

    def _check_other(self, name: str) -> None:
        kind = self.drifts[name].rig.kind
        keyframes = self._keyframes[name]
        if len(keyframes) >= CLOUDS[kind]:
            window = list(keyframes)
            keyframes.clear()
            if kind == "radar":
                self._update(name, estimate_radar(window, name, self._seats), True)
            else:
                self._update(name, estimate_lidar(window, name, self._seats, patches=150), True)

    def _check_leader(self, name: str, sample: DriftSample, keyframe: Keyframe) -> None:
        before = self.drifts[name]
        after = self._leader.after(before, sample.frame, sample.mounted, name, keyframe)
        self._set(name, after)
        if after.used is not before.used:  # the others are measured against it, so they go along
            shift = after.used.base_from_sensor @ before.used.base_from_sensor.inverse()
            for other, drift in list(self.drifts.items())[1:]:
                moved = drift.using(replace(drift.used, base_from_sensor=shift @ drift.used.base_from_sensor))
                self._set(other, moved)
            self._keyframes.clear()

    @property
    def _seats(self) -> dict[str, SensorCalibration]:
        return {name: drift.used for name, drift in self.drifts.items()}

    def _update(self, name: str, estimate: Estimate, settled: bool) -> None:
        self._set(name, self.drifts[name].after(estimate, settled))

    def _set(self, name: str, drift: Drift) -> None:
        changed = drift.used is not self.drifts[name].used
        self.drifts = self.drifts | {name: drift}
        if self.store and changed:
            self.store.keep(name, drift.used if drift.corrected else None)
