"""The tracker's accuracy and cost. In `test`: python -m tracking.figures UNPACKED_DATA [SECTION ...]"""

import sys
import time
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path

import numpy as np
from tracking import baseline, peers, planted

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.frames import Detections
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import TransformTree
from fusion_perception.pipeline import Scene
from fusion_perception.preprocess.ego_motion import EgoMotion
from fusion_perception.preprocess.pose_sources import PoseSources
from fusion_perception.preprocess.sweep_accumulation import SweepAccumulator
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample import Labels, Sweep
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.evaluation.centre_ap import CENTRE, FAR, FAR_CENTRE, judge
from fusion_perception.tools.evaluation.pool import Case, Pool, count_points
from fusion_perception.tools.evaluation.tracking import KITTI_TRACKING, TRACKING, true_velocities
from fusion_perception.tracking.columns import joined

RAW = "kitti/raw/2011_09_26/2011_09_26_drive_{}_sync"
SEQUENCES = {"0005": "0000", "0009": "0001", "0013": "0003", "0060": "0012"}
CHI2_95 = 5.99


@cache
def detector(**settings):
    return load_detector(DetectorSettings(**settings), print)


class Bystander:
    """In a detector's place, to get at the calibrated frames."""

    def detect(self, frame):
        return Detections(frame, None, (), ())


def drive(data, number):
    """A raw drive, for its true time stamps, with the tracking benchmark's labels where it has them."""
    samples = read_dataset(data / RAW.format(number))
    if number not in SEQUENCES:
        return samples
    labelled = read_dataset(data / f"kitti/tracking/training/label_02/{SEQUENCES[number]}.txt", need_clouds=False)
    return [replace(sample, labels=other.labels) for sample, other in zip(samples, labelled, strict=False)]


def detected(samples, by, poses=True, **rig):
    samples = samples if poses else [replace(sample, poses=()) for sample in samples]
    return list(OfflineRunner(SampleRecording("drive", samples), Rig(**rig)).detect(by))


def pool_of(samples, frames):
    cases = []
    for sample, frame in zip(samples, frames, strict=True):
        seen = getattr(frame, "seen", None)
        found = peers.labels_of(seen) if seen else Labels.of(frame.boxes, [""] * len(frame.boxes))
        cases.append(Case(sample, count_points(sample), found.moved(sample.base_from_cloud.inverse())))
    return Pool(cases)


def show(name, row):
    print(f"{name}: " + ", ".join(f"{key} {value:.4g}" for key, value in row.items() if value is not None), flush=True)


def honesty(pool, tracks):
    """The share of errors that lie inside the 95% ellipse. The tracks' axes are the cloud's."""
    outcome = judge(pool, "car", FAR)
    found = outcome.judged[outcome.matches >= 0]
    truth = outcome.matches[outcome.matches >= 0]
    errors = {
        "position": (pool.found.boxes.center[found] - pool.truth.boxes.center[truth])[:, :2],
        "velocity": tracks.velocity[found] - true_velocities(pool)[truth],
    }
    row = {}
    for (name, error), at in zip(errors.items(), (slice(0, 2), slice(2, 4)), strict=True):
        error, spread = (each[np.isfinite(error[:, 0])] for each in (error, tracks.covariance[found, at, at]))
        chi2 = (error * np.linalg.solve(spread, error[:, :, None])[:, :, 0]).sum(axis=1)
        row[f"{name}_in_ellipse_percent"] = 100 * np.mean(chi2 < CHI2_95)
    return row


def on_peers(data):
    samples, detections = peers.read(data / "kitti", "0001")
    theirs = baseline.track(samples, detections)
    ours = peers.track(samples, detections)
    for name, results in {
        "baseline": theirs,
        "baseline, weak tracks removed afterwards": baseline.with_hindsight(theirs),
        "ours": list(map(peers.told, ours)),
        "ours, all that coasts too": [peers.labels_of(update.tracks) for update in ours],
    }.items():
        pool = peers.pool_of(samples, results)
        error = TRACKING.score(pool).rows["car"]["moving_error_mps"]
        show(name, KITTI_TRACKING.score(pool).rows["car"] | {"moving_error_mps": error})
    show("ours", honesty(pool, reduce(joined, [update.tracks for update in ours])))


def on_drives(data):
    kitti = drive(data, "0009")
    aimotive = read_dataset(data / "aimotive")
    for name, samples, poses in (
        ("0009", kitti, True),
        ("0009 without poses", kitti, False),
        ("0009 at 5 Hz", kitti[::2], True),
        ("0009 at 5 Hz without poses", kitti[::2], False),
        ("0009 at 2 Hz", kitti[::5], True),
        ("aiMotive", aimotive, True),
    ):
        plain = detected(samples, detector(), poses)
        frames = list(map(Scene(Rig()).update, plain))
        off, on = pool_of(samples, plain), pool_of(samples, frames)
        show(name, TRACKING.score(on).rows["car"])
        aps = {
            f"{protocol.name}_ap_{state}": protocol.score(pool).rows["car"]["ap"]
            for protocol in (CENTRE, FAR_CENTRE)
            for state, pool in (("off", off), ("on", on))
        }
        show("  ", aps | {"ego_known_percent": 100 * np.mean([each.frame.ego.twist is not None for each in plain])})
    radar = np.vstack([each.frame.radar for each in plain])
    ahead = radar[abs(radar[:, 1]) < 0.15 * radar[:, 0], 3]
    speed = np.median([each.frame.ego.twist[0] for each in plain if each.frame.ego.twist is not None])
    show("  ", {"lidar_speed_mps": speed, "doppler_ahead_mps": np.median(ahead)})


def on_obstacles(data, rounds=6):
    samples = drive(data, "0009")
    rng = np.random.default_rng(0)
    later = read_dataset(data / "kitti/tracking/training/label_02/0001.txt", need_clouds=False)  # past the clouds
    paths = [planted.path_ahead([s.poses[0][1] for s in later[k:]], 50) for k in range(len(samples))]
    frames = list(map(Scene(Rig()).update, detected(samples, detector())))
    for name, shape in planted.SHAPES.items():
        trials = [planted.trial(*pair, shape, rng) for pair in list(zip(frames, paths, strict=True)) * rounds]
        found = [hit for _, hit in filter(None, trials)]
        show(name, {"trials": len(found), "found_percent": 100 * np.mean(found)})
    for number in ("0009", "0001", "0005", "0013"):
        if number != "0009":
            samples = drive(data, number)
            paths = [planted.path_ahead([s.poses[0][1] for s in samples[k:]], 50) for k in range(len(samples))]
            frames = map(Scene(Rig()).update, detected(samples, detector()))
        counts = [
            (
                len(planted.false_on_path(f.boxes, path, s.labels.boxes.moved(s.base_from_cloud))),
                sum(f.boxes.label == 4),
            )
            for f, path, s in zip(frames, paths, samples, strict=True)
            if len(path) > 15
        ]
        show(
            number,
            {"frames": len(counts), "false_on_path": np.sum(counts, 0)[0], "unknown_each": np.mean(counts, 0)[1]},
        )


def thinned(sample, step):
    sweep = sample.read()
    return Sweep(sweep.points[sweep.beams % step == 0])


def on_sweeps(data, numbers=("0009",), every=2):
    """By the LiDAR alone, and with the weak boxes that AP needs."""
    drives = [drive(data, number) for number in numbers]
    keen = detector(min_score=0.1, range_m=52)
    for step in (1, 2, 4):
        thin = [[replace(s, read=partial(thinned, s, step), cameras=()) for s in samples] for samples in drives]
        for count in (0, 3):
            frames = [f.frame for each in thin for f in detected(each, Bystander(), earlier_sweeps=count)[4::every]]
            rows = CENTRE.score(pool_of([s for each in drives for s in each[4::every]], map(keen.detect, frames))).rows
            show(f"{64 // step} beams, {count} earlier", {name: row["ap"] for name, row in rows.items()})


def on_cost(data, rounds=15):
    """Process time of a frame: the median of all rounds, and of each frame's best, which a busy machine spoils less."""
    samples = drive(data, "0009")
    plain = detected(samples, detector())

    def measure(name, start, frames, rounds):
        ms = 1e3 * np.array([[timed(work, frame) for frame in frames] for work in (start() for _ in range(rounds))])
        show(name, {"median_ms": np.median(ms), "best_median_ms": np.median(ms.min(axis=0))})

    def ego_motion(poses):
        """All that calibration does for it: reading the sources, the step, and judging the need for earlier sweeps."""
        tree = TransformTree()
        motion = EgoMotion()
        earlier = SweepAccumulator("auto")
        sources = PoseSources(tree, None)
        for stamp_ns, pose in (each for sample in samples for each in sample.poses * poses):
            tree.add(pose, stamp_ns)

        def work(frame):
            stamps = motion.stamps_needed(frame.stamp_ns) | {camera.stamp_ns for camera in frame.cameras}
            fixes, world = sources.read(frame.frame_id, frame.stamp_ns, stamps, max(stamps | {frame.stamp_ns}), [])
            sweep = frame.points, Transform.identity(frame.frame_id)
            earlier.fill(frame.stamp_ns, motion.advance(frame.stamp_ns, frame.frame_id, fixes, sweep, world), sweep[0])

        return work

    measure("obstacles, tracks and coverage", lambda: Scene(Rig()).update, plain, rounds)
    measure("ego motion from TF", partial(ego_motion, True), [each.frame for each in plain], rounds)
    measure("ego motion from the LiDAR", partial(ego_motion, False), [each.frame for each in plain], 3)


def timed(work, frame):
    began = time.process_time()
    work(frame)
    return time.process_time() - began


SECTIONS = {"peers": on_peers, "drives": on_drives, "obstacles": on_obstacles, "sweeps": on_sweeps, "cost": on_cost}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        print(f"\n{section}")
        SECTIONS[section](Path(sys.argv[1]).expanduser())
