"""Runs a recording through the stages that `detect` and the nodes run, and gathers what they find."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import cv2

from fusion_perception.config.rig import Rig, write_rig
from fusion_perception.detectors.protocol import Detector
from fusion_perception.files import staged
from fusion_perception.frames import CalibratedFrame, Detections, Diagnostic
from fusion_perception.health.coverage import Coverage
from fusion_perception.health.image_check import EVERY_NS, KEPT, ImageCheck
from fusion_perception.health.slips import described
from fusion_perception.ingest.selection import Selection, decode
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.summary import ProblemTally
from fusion_perception.runner import OfflineRunner, Unusable
from fusion_perception.tools.doctor.report import ERRORS, Finding, Report
from fusion_perception.tools.doctor.sensors import describe
from fusion_perception.tools.doctor.starter import starter_rig
from fusion_perception.visualisation.points import draw_points

# the timing of every message counts, but a long bag is not all decoded
ALL_FRAMES = 300
THEN_EVERY = 20
OFTEN = 0.5  # a fault in fewer of the frames is only a warning
SLOW_TO_FIND = ("images", "travel")
Progress = Callable[[Iterable[Selection], int], Iterable[Selection]]


def examine(
    recording: Recording, rig: Rig, detector: Callable[[], Detector], out: Path, progress: Progress = lambda s, _: s
) -> Report:
    """Writes the overlays and the starter rig file to `out`."""
    try:
        pipeline = OfflineRunner(recording, rig)
    except Unusable as error:
        return Report(
            name=recording.name, findings=[Finding.of(p.source, p.check, p.text, p.error) for p in error.diagnostics]
        )
    visit = _Visit(pipeline, rig, cache(detector))
    for number, selection in enumerate(progress(pipeline.selections(), pipeline.sweeps)):
        if number < ALL_FRAMES or number % THEN_EVERY == 0:
            visit.add(selection)
    with staged(out) as scratch:
        report = visit.report(recording, scratch, out)
        starter, notes = starter_rig(rig, pipeline, report)
        write_rig(starter, scratch / "rig.yaml", notes)
        name = "rig.yaml"
        earlier = out / "rig.yaml"
        if earlier.is_file() and earlier.read_bytes() != (scratch / name).read_bytes():  # it may hold the user's work
            name = (scratch / name).rename(scratch / "rig.new.yaml").name
    return report.model_copy(update={"rig_file": str(out / name)})


class _Visit:
    def __init__(self, pipeline: OfflineRunner, rig: Rig, detector: Callable[[], Detector]) -> None:
        self._pipeline = pipeline
        self._detector = detector
        self._tally = ProblemTally()
        self._images = ImageCheck()
        self._coverage = Coverage([name for name, sensor in rig.sensors.items() if sensor.required])
        self._gap_ns = max(EVERY_NS, min(pipeline.sweeps, ALL_FRAMES) * 10**8 // KEPT)
        self._looks: list[int] = []  # the stamps of the frames that the networks saw
        self._seen: list[Diagnostic] = []  # what the last of them showed
        self._last: CalibratedFrame | None = None
        self._drawn: dict[str, CalibratedFrame] = {}  # by camera
        self._mounts: dict[str, str] = {}

    def add(self, selection: Selection) -> None:
        preprocessor = self._pipeline.preprocessor
        first = self._last is None
        self._last = frame = preprocessor.calibrate(decode(selection))
        self._mounts |= {r.sensor: described(pose) for r, pose in preprocessor.mounted if r.sensor not in self._mounts}
        # The second frame is the first in which every source knows the vehicle's motion.
        self._drawn |= {
            v.sensor: frame for v in frame.cameras if v.sensor not in self._drawn or self._tally.frames == 1
        }
        due = first or (len(self._looks) < KEPT and abs(frame.stamp_ns - self._looks[-1]) >= self._gap_ns)
        guard = self._pipeline.guard
        if sample := guard.sample(frame):
            guard.watch.observe(sample)
        frame = guard.screen(frame)
        wanted = sample and guard.watch.wants_boxes
        if due or wanted:
            self._looks.append(frame.stamp_ns)
            self._seen = self._shown(detected := self._detector().detect(frame))
            if wanted:
                guard.watch.add_boxes(detected)
        self._tally.add([*frame.diagnostics, *self._seen, *self._coverage.check(frame)])

    def _shown(self, detected: Detections) -> list[Diagnostic]:
        return [*detected.diagnostics[len(detected.frame.diagnostics) :], *self._images.update(detected)]

    def report(self, recording: Recording, scratch: Path, out: Path) -> Report:
        synchroniser = self._pipeline.synchroniser
        sensors = []
        for name in synchroniser.sensors:
            found = {"mount": self._mounts.get(name)}
            if footing := self._pipeline.preprocessor.checks.footing(name):
                found["ground"] = f"{footing.height_m:.2f} m below it, {footing.tilt_deg:.1f} degrees from level"
            if frame := self._drawn.get(name):
                picture = draw_points(next(camera for camera in frame.cameras if camera.sensor == name), frame.points)
                (scratch / f"{name}.jpg").write_bytes(cv2.imencode(".jpg", picture[:, :, ::-1])[1].tobytes())
                found["overlay"] = str(out / f"{name}.jpg")
                matched, count = self._images.tally(name)
                agreed = f"{matched} of {count} near objects are where the LiDAR finds one"
                found["images"] = agreed if count else "no near object to check its mount by; see the overlay"
            sensors.append(describe(name, synchroniser, recording).model_copy(update=found))
        findings = []
        for diagnostic, frames in self._tally.counted(self._pipeline.faults()):
            often = not frames or frames >= OFTEN * self._tally.frames or diagnostic.check in SLOW_TO_FIND
            error = (diagnostic.error and (often or diagnostic.check != "blind")) or (
                diagnostic.check in ERRORS and often
            )
            findings.append(Finding.of(diagnostic.source, diagnostic.check, diagnostic.text, error, frames))
        last = self._last
        return Report(
            name=recording.name,
            frames=self._tally.frames,
            base_frame=last.frame_id if last else None,
            ego_motion=(last and last.ego and last.ego.source) or "nothing",
            sensors=sensors,
            left_out=synchroniser.left_out,
            findings=sorted(findings, key=lambda finding: finding.level),
        )
