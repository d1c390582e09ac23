"""Car centre AP of a KITTI drive, rewritten in each layout, mount and fault.

PYTHONPATH=test python test/faults/figures.py DRIVE [--model PACK] [--only WORDS]
"""

import argparse
import re
from functools import partial
from pathlib import Path

import numpy as np
from faults import layouts, rewrites
from faults.rewrites import S, is_camera, is_sweep, remounted, restamped, with_link, with_points

from fusion_perception.config.classes import STANDARD
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.ingest.clouds import stamp_of
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.sample import Labels
from fusion_perception.tools.evaluation.centre_ap import CENTRE
from fusion_perception.tools.evaluation.pool import Case, Pool, count_points
from support import calibrate_all

SAME_M = 1e-3


def without(recorded, chosen):
    return [m for m in recorded if not chosen(m)]


def shifted(recorded, chosen, by_s):
    return restamped(recorded, chosen, lambda ns: ns + by_s * S)


def slipped(recorded, slip):
    return with_link(remounted(recorded, (0.5, 2, 90)), is_sweep, slip)


def body_frame(link):
    return Transform.from_parts(link.dst, link.src, link.rotation @ BODY_FROM_OPTICAL.T, link.translation_m)


def variants(clean, twists):
    """Name, rewrite, and the turn from the LiDAR's new frame to its old one that the boxes still need."""
    for name in [*layouts.LIDARS, "CustomMsg"]:
        yield f"layout: {name}", partial(rewrites.in_layout, clean, name, twists), 0
    yield "30% holes", partial(with_points, clean, rewrites.with_holes), 0
    yield "two LiDARs", partial(rewrites.split_in_two, clean), 0
    for height_m in (0.5, 3):
        yield f"LiDAR {height_m} m high", partial(remounted, clean, raised_m=height_m - 1.73), 0
    yield "base at the axle", partial(rewrites.base_raised, clean, 0.35), 0
    for angles in ((0, 5, 0), (0, 15, 0), (180, 0, 90)):
        yield f"LiDAR at {angles}, in TF", partial(remounted, clean, angles), 0
    for pitch_deg in (5, 15):
        yield f"pitch {pitch_deg}, not in TF", partial(remounted, clean, (0, pitch_deg, 0), in_tf=False), pitch_deg
    for slip in (rewrites.inverted, rewrites.w_first, rewrites.degrees_for_radians, rewrites.millimetres):
        yield f"LiDAR's link: {slip.__name__}", partial(slipped, clean, slip), 0
    for slip in (body_frame, rewrites.inverted, rewrites.w_first, rewrites.degrees_for_radians):
        yield f"camera's link: {slip.__name__}", partial(with_link, clean, is_camera, slip), 0
    for by_s in (37, -37, 4000 - stamp_of(next(filter(is_sweep, clean)).value) // S):
        yield f"LiDAR's clock {by_s:+} s", partial(shifted, clean, is_sweep, by_s), 0
    yield "no camera", partial(without, clean, is_camera), 0
    yield "no TF", partial(without, clean, lambda m: "/tf" in m.topic), 0
    yield "no odometry", partial(without, clean, lambda m: m.topic == "/tf"), 0


def is_same(frame, other):
    return (
        frame.points.shape == other.points.shape
        and abs(frame.points - other.points)[:, :3].max() < SAME_M
        and np.allclose(
            frame.sensor_poses[0].base_from_sensor.translation_m,
            other.sensor_poses[0].base_from_sensor.translation_m,
            atol=SAME_M,
        )
        and len(frame.cameras) == len(other.cameras)
        and all(
            abs(a.camera_from_base.matrix - b.camera_from_base.matrix).max() < SAME_M
            for a, b in zip(frame.cameras, other.cameras, strict=True)
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", default="", help="a regular expression for the names")
    options = parser.parse_args()
    recording = open_recording(options.drive)
    clean = list(recording.messages([topic for topic in recording.types if "ground_truth" not in topic]))
    detector = load_detector(DetectorSettings(model=options.model, min_score=0.05, range_m=52), print)
    counts = [count_points(sample) for sample in recording.samples]
    known = []

    def detected(index, frame):
        """The detector holds no state, so a frame that it has had within a millimetre is not run again."""
        for at, other, boxes in known:
            if at == index and is_same(frame, other):
                return boxes, False
        boxes = detector.detect(frame).boxes
        if len(known) < 6 * len(counts):
            known.append((index, frame, boxes))
        return boxes, True

    def report(name, recorded, pitch_deg):
        frames = calibrate_all(recorded)[0]
        cases = []
        runs = 0
        for index, (frame, sample) in enumerate(zip(frames, recording.samples, strict=True)):
            boxes, ran = detected(index, frame)
            back = Transform.from_rpy("cloud", frame.frame_id, (0, 0, 0), (0, 0, 0))
            if frame.frame_id == sample.base_from_cloud.dst:
                turn = Transform.from_rpy("cloud", sample.base_from_cloud.src, (0, np.radians(pitch_deg), 0), (0, 0, 0))
                back = turn @ sample.base_from_cloud.inverse()
            found = Labels.of(boxes.moved(back), [STANDARD.names[label] for label in boxes.label])
            cases = [*cases, Case(sample, counts[index], found)]
            runs = runs + ran
        checks = ", ".join(sorted({diagnostic.code for frame in frames for diagnostic in frame.diagnostics})) or "-"
        ap = CENTRE.score(Pool(cases)).rows["car"]["ap"]
        print(f"{name:<40} AP {ap:5.1f}  {runs:>3} frames differed  findings: {checks}", flush=True)
        return {frame.stamp_ns: frame.ego.twist for frame in frames}

    twists = report("clean", clean, 0)
    moving = [(at_ns, twist) for at_ns, twist in twists.items() if twist is not None]
    for name, rewrite, pitch_deg in variants(clean, lambda at_ns: min(moving, key=lambda m: abs(m[0] - at_ns))[1]):
        if re.search(options.only, name):
            report(name, rewrite(), pitch_deg)


if __name__ == "__main__":
    main()
