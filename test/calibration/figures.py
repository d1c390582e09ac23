"""The calibration's accuracy. In `test`: python -m calibration.figures UNPACKED_DATA [SECTION ...]"""

import sys
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from calibration.faults import Knocked, Split
from tracking.figures import RAW, detector, drive, pool_of, show

from fusion_perception.calibration.estimate import UNITS
from fusion_perception.calibration.survey import survey
from fusion_perception.calibration.whole_rig import calibrate_rig
from fusion_perception.config.rig import Mount, Rig
from fusion_perception.frames import Detections
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample import Sweep
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.evaluation.centre_ap import CENTRE
from fusion_perception.tools.evaluation.subjects import _thinned

SEEDS = 20
KNOCK_S = 5.0


def bare(sample):
    return Sweep(sample.read().points * np.float32([1, 1, 1, 0]))


def recording(data, name):
    """A drive's number with what is done to it, `objects`, `astyx` or `aimotive`."""
    number, *options = name.split()
    if number == "astyx":
        return SampleRecording(name, read_dataset(data / "astyx")[slice(0, 400) if options else slice(400, 480)])
    if number == "objects":
        return SampleRecording(name, read_dataset(data / "kitti/object", data / "kitti/object/ImageSets/val_here.txt"))
    if number == "aimotive":
        return SampleRecording(name, read_dataset(next(data.glob("aimotive/train/*/*"))))
    samples = read_dataset(data / RAW.format(number))
    if "16" in options:
        samples = [replace(sample, read=partial(_thinned, sample, 4)) for sample in samples]
    if "bare" in options:
        samples = [replace(sample, read=partial(bare, sample), poses=()) for sample in samples]
    return Split(SampleRecording(name, samples)) if "split" in options else SampleRecording(name, samples)


def surveyed_with(source, rig):
    pipeline = OfflineRunner(source, rig)
    frames = ((frame, sample.mounted) for frame, sample in pipeline.preprocessed())
    return survey(frames, detector(range_m=50).detect, min(pipeline.sweeps, 200))


@cache
def surveyed(data, name):
    """Once, since nothing in a survey depends on the calibration."""
    return surveyed_with(recording(data, name), Rig())


def disturbance(seed, turn_deg=3, shift_m=0, late_ms=100):
    return np.random.default_rng(seed).uniform(-1, 1, 7) * np.repeat([turn_deg, shift_m, late_ms], [3, 3, 1]) / UNITS


def sensor_of(seen, kind):
    return [name for name, calibration in seen.calibrations.items() if calibration.kind == kind][
        -1 if kind == "lidar" else 0
    ]


def left(truth, found):
    return truth.change_to(found.after) * UNITS


def disturbed(data, name, kind, **sizes):
    seen = surveyed(data, name)
    leader = next(iter(seen.calibrations))
    sensor = sensor_of(seen, kind)
    rows = []
    for seed in range(SEEDS):
        change = disturbance(seed, **sizes)
        calibrations = {leader: seen.calibrations[leader], sensor: seen.calibrations[sensor].changed(change)}
        keyframes = [
            replace(m, scans={n: scan for n, scan in m.scans.items() if n in calibrations}) for m in seen.keyframes
        ]
        rows.append(left(seen.calibrations[sensor], calibrate_rig(keyframes, calibrations)[1]))
    summarise(f"{name}, {kind}, {sizes or ''}", np.array(rows), kind)


def summarise(title, rows, kind):
    turn = abs(rows[:, 2]) if kind == "radar" else np.linalg.norm(rows[:, :3], axis=1)
    errors = {"deg": turn, "cm": 100 * np.linalg.norm(rows[:, 3:6], axis=1), "ms": abs(rows[:, 6])}
    show(title, {f"{f.__name__}_{unit}": f(error) for unit, error in errors.items() for f in (np.median, np.max)})


def cameras(data):
    for name in ("0009", "0009 16", "0009 bare", "0005"):
        disturbed(data, name, "camera")
    disturbed(data, "astyx", "camera", late_ms=0)  # single frames have no clock


def shifted(data):
    disturbed(data, "0009", "camera", shift_m=0.3)


def radar(data):
    disturbed(data, "astyx", "radar", late_ms=0)


def lidars(data):
    disturbed(data, "0009 split", "lidar")
    disturbed(data, "0009 split", "lidar", shift_m=0.2, late_ms=0)


def leader(data):
    seen = surveyed(data, "0009")
    for axis in range(3):
        name, calibration = next(iter(seen.calibrations.items()))
        turned = calibration.changed(np.eye(7)[axis] * np.radians(3))
        rig = OfflineRunner(source := recording(data, "0009"), Rig()).synchroniser.sensors[name]
        rig = Rig(sensors={name: rig.model_copy(update={"mount": Mount.of(turned.base_from_sensor, "lidar")})})
        again = surveyed_with(source, rig)
        print(
            "0009, leader turned by 3 degrees:",
            left(calibration, calibrate_rig(again.keyframes, again.calibrations)[0]).round(2),
        )


def good(data):
    for name in ("0009", "0009 16", "0009 bare", "0009 split", "0005", "astyx", "aimotive"):
        seen = surveyed(data, name)
        changes = np.array([found.change * UNITS for found in calibrate_rig(seen.keyframes, seen.calibrations)])
        summarise(f"{name}, undisturbed, all sensors", changes, "")


def no_boxes(frame):
    return Detections(frame, None, (), frame.diagnostics)


def monitored(source, detect=no_boxes):
    """The frames, the pipeline, and the monitor's share of a core."""
    pipeline = OfflineRunner(source, Rig())
    spent = []
    observe = pipeline.calibration.estimator.observe

    def timed(sample):
        began = time.thread_time()
        observe(sample)
        spent.append(time.thread_time() - began)

    pipeline.calibration.estimator.observe = timed
    frames = list(pipeline.detect(SimpleNamespace(detect=detect)))
    return frames, pipeline, 1e11 * sum(spent) / (frames[-1].frame.stamp_ns - frames[0].frame.stamp_ns)


def first_s(frames, check, since_ns):
    stamps = (found.frame.stamp_ns for found in frames if any(p.code.startswith(check) for p in found.diagnostics))
    return (next(stamps, np.nan) - since_ns) / 1e9


def quiet(data):
    drives = [f"{number}{beams}" for number in ("0001", "0005", "0009", "0013") for beams in ("", " 16")]
    for name in (*drives, "0009 16 bare", "0060", "0009 split", "astyx", "astyx training", "aimotive", "objects"):
        frames, pipeline, percent = monitored(recording(data, name))
        alarms = sum(any(p.code.startswith("drift") for p in found.diagnostics) for found in frames)
        states = [drift.state for drift in pipeline.calibration.estimator.drifts.values()]
        show(f"{name} {states}", {"frames_with_alarm": alarms, "core_percent": percent})


def knock(data):
    samples = drive(data, "0005")
    source = SampleRecording("0005", samples)
    clean = monitored(source)[0]
    detect = cache(detector().detect)
    for turn in np.eye(3):
        knocked = Knocked(source, KNOCK_S, turn)
        frames, pipeline, percent = monitored(knocked)
        corrected_s = first_s(frames, "drift_corrected", knocked.at_ns)
        start = sum(found.frame.stamp_ns <= knocked.at_ns + corrected_s * 1e9 + 1e6 for found in frames)
        row = {"reported_s": first_s(frames, "drift", knocked.at_ns), "corrected_s": corrected_s}
        row["measured_deg"] = list(pipeline.calibration.estimator.drifts.values())[1].degrees
        for name, run in (("clean", clean), ("knocked", frames)):
            rows = CENTRE.score(pool_of(samples[start:], [detect(found.frame) for found in run[start:]])).rows
            row |= {f"{label}_ap_{name}": rows[label]["ap"] for label in ("car", "cyclist", "pedestrian")}
        show(f"0005, turned by {turn} about the optical axes", row | {"core_percent": percent})


if __name__ == "__main__":
    sections = {section.__name__: section for section in (cameras, shifted, radar, lidars, leader, good, quiet, knock)}
    for name in sys.argv[2:] or sections:
        sections[name](Path(sys.argv[1]))
