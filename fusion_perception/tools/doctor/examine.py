"""Runs a recording through the stages that `detect` and the nodes run, and gathers what they find."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, count
from pathlib import Path

import cv2
import numpy as np

from fusion_perception.config.rig import Rig, write_rig
from fusion_perception.detectors.protocol import Detector
from fusion_perception.files import OutputFolder
from fusion_perception.frames import CalibratedFrame, Detections, SensorState
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage
from fusion_perception.health.codes import Code, Diagnostic, Effect
from fusion_perception.health.monitor import HealthMonitor
from fusion_perception.health.slips import described
from fusion_perception.ingest.selection import Selection
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.summary import ProblemTally
from fusion_perception.runner import OfflineRunner, Unusable
from fusion_perception.tools.doctor.repair import find_repair
from fusion_perception.tools.doctor.report import Finding, Report
from fusion_perception.tools.doctor.sensors import describe, describe_depth
from fusion_perception.tools.doctor.sparing import SparingDetector
from fusion_perception.tools.doctor.starter import starter_rig
from fusion_perception.visualisation.points import draw_points

RIG = "rig.yaml"
# The timing of every message counts, but a long bag is not all decoded.
ALL_FRAMES = 300
THEN_EVERY = 20
USUAL_PERIOD_NS = 100_000_000
DRAWN_STRIDE = 4
OFTEN = 0.5  # a fault in fewer of the frames is only a warning
# With these a sensor is used, and yet the boxes are wrong. The last two take many frames to show.
_WRONG_BOXES = (Code.NO_BASE_FRAME, Code.GROUND_MISMATCH, Code.IMAGE_MISMATCH, Code.TRAVEL_MISMATCH)
_SLOW_TO_FIND = (Code.IMAGE_MISMATCH, Code.TRAVEL_MISMATCH, Code.FROZEN, Code.COVERAGE_LOST)
# With these a sensor is left out, and yet the rig may be sound.
_MAY_BE_SOUND = (Code.OUT_OF_SYNC, Code.SILENT, Code.DISAGREES, Code.DRIFTED, Code.NOT_USED)
Progress = Callable[[Iterable[Selection], int], Iterable[Selection]]


def examine(
    recording: Recording, rig: Rig, detector: Callable[[], Detector], out: Path, progress: Progress = lambda s, _: s
) -> Report:
    """Writes the overlays and the starter rig file to `out`."""
    try:
        pipeline = OfflineRunner(recording, rig)
    except Unusable as error:
        findings = [Finding.of(diagnostic, _is_error(diagnostic, often=True)) for diagnostic in error.diagnostics]
        return Report(name=recording.name, findings=findings)
    detector = cache(detector)
    visit = _Visit(pipeline, rig)
    selections = enumerate(progress(pipeline.selections(), pipeline.sweeps))
    examined = (selection for number, selection in selections if number < ALL_FRAMES or number % THEN_EVERY == 0)
    sparing = SparingDetector(detector, pipeline.calibration, min(pipeline.sweeps, ALL_FRAMES) * USUAL_PERIOD_NS)
    for detections in pipeline.detect(sparing, examined):
        visit.add(detections)
    with OutputFolder(out, "doctor", released=_released_overlays, unguarded=["rig*.yaml"]).staged() as scratch:
        report = visit.report(recording, scratch, out)
        repair = find_repair(recording, rig, pipeline, {finding.code for finding in report.findings}, detector)
        starter, notes = starter_rig(rig, pipeline.synchroniser.sensors, repair, report)
        write_rig(starter, scratch / RIG, notes)
        name = _free_name(out, (scratch / RIG).read_bytes())
        (scratch / RIG).rename(scratch / name)
    return report.model_copy(update={"rig_file": str(out / name), "repaired": list(repair.moved)})


def _free_name(out: Path, content: bytes) -> str:
    """A rig file with other content may hold the user's work, so it is never replaced."""
    names = chain([RIG, "rig.new.yaml"], (f"rig.new-{number}.yaml" for number in count(2)))
    return next(name for name in names if not (out / name).exists() or (out / name).read_bytes() == content)


def _released_overlays(out: Path) -> list[Path]:
    """Release 0.2.0 kept no record of its files, but its starter rig file names the cameras."""
    starter = (out / RIG).read_text(errors="replace") if (out / RIG).is_file() else ""
    if not starter.startswith("# A starter rig file."):
        return []
    return [overlay for overlay in out.glob("*.jpg") if f"\n  {overlay.stem}:" in starter]


def _is_error(diagnostic: Diagnostic, often: bool) -> bool:
    code = diagnostic.code
    if code is Code.REQUIRED or code in _SLOW_TO_FIND:
        return True
    return often and code not in _MAY_BE_SOUND and (code.effect is not Effect.WARN or code in _WRONG_BOXES)


def _points(frame: CalibratedFrame) -> Array:
    """For the overlays: the LiDARs' points, or with none those of depth."""
    if len(frame.points) or not frame.depths:
        return frame.points
    clouds = [depth.camera_from_base.inverse().apply(depth.points(DRAWN_STRIDE)) for depth in frame.depths]
    points = np.concatenate([cloud.reshape(-1, 3) for cloud in clouds])
    return np.asarray(points[np.isfinite(points[:, 0])])


class _Visit:
    def __init__(self, pipeline: OfflineRunner, rig: Rig) -> None:
        self._pipeline = pipeline
        self._health = HealthMonitor(rig)
        self._tally = ProblemTally()
        self._states: dict[str, Counter[tuple[SensorState, str]]] = defaultdict(Counter)  # with their codes
        self._last: CalibratedFrame | None = None
        self._drawn: dict[str, CalibratedFrame] = {}  # by camera
        self._depths: dict[str, DepthImage] = {}  # the newest, by sensor

    def add(self, detections: Detections) -> None:
        self._last = frame = detections.frame
        for camera in frame.cameras:
            # The second frame is the first in which every source knows the vehicle's motion.
            if camera.sensor not in self._drawn or self._tally.frames == 1:
                self._drawn[camera.sensor] = frame
        self._depths |= {name: depth for depth in frame.depths for name in depth.sensors}
        health = self._health.judge(detections)
        self._tally.add(health.diagnostics)
        for name, status in health.sensors.items():
            self._states[name][status.state, status.code] += 1

    def report(self, recording: Recording, scratch: Path, out: Path) -> Report:
        synchroniser = self._pipeline.synchroniser
        checks = self._pipeline.preprocessor.extrinsics_checks
        sensors = []
        for name in synchroniser.sensors:
            found = {"mount": described(checks.poses[name]) if name in checks.poses else None}
            if name in self._states:
                found["state"], found["code"] = self._states[name].most_common(1)[0][0]
            if ground := checks.ground_of(name):
                found["ground"] = f"{ground.height_m:.2f} m below it, {ground.tilt_deg:.1f} degrees from level"
            if depth := self._depths.get(name):
                found["ground"] = describe_depth(depth)
            if frame := self._drawn.get(name):
                picture = draw_points(next(camera for camera in frame.cameras if camera.sensor == name), _points(frame))
                (scratch / f"{name}.jpg").write_bytes(cv2.imencode(".jpg", picture[:, :, ::-1])[1].tobytes())
                found["overlay"] = str(out / f"{name}.jpg")
                matched, objects = self._health.images.tally(name)
                agreed = f"{matched} of {objects} near objects are where the LiDAR finds one"
                found["images"] = agreed if objects else "no near object to check its extrinsics by; see the overlay"
            sensors.append(describe(name, synchroniser, recording).model_copy(update=found))
        findings = []
        notes = []
        for diagnostic, frames in self._tally.counted(self._pipeline.faults()):
            if diagnostic.is_note:
                notes.append(f"{diagnostic.source} [{diagnostic.code}]: {diagnostic.text}")
                continue
            often = not frames or frames >= OFTEN * self._tally.frames
            findings.append(Finding.of(diagnostic, _is_error(diagnostic, often), frames))
        last = self._last
        return Report(
            name=recording.name,
            frames=self._tally.frames,
            base_frame=last.frame_id if last else None,
            ego_motion=(last and last.ego and last.ego.source) or "nothing",
            sensors=sensors,
            left_out=synchroniser.left_out,
            notes=notes,
            findings=sorted(findings, key=lambda finding: finding.level),
        )
