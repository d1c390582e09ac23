"""The figures on obstacles and tracks. In `test`: python -m obstacles.figures UNPACKED_DATA [SECTION ...]

The weather and the planted shapes are simulated, in real sweeps. Only the LiDAR is used.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from obstacles.sweeps import ELEVATIONS_DEG, detections_of, placed, sweep
from tracking import planted
from tracking.figures import Bystander, detected, detector, drive, show
from training.figures import people_cases, t4_sample

from fusion_perception.config.rig import Rig
from fusion_perception.pipeline import Scene
from fusion_perception.preprocess.ground_fit import with_ground
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample import Labels, Sweep
from fusion_perception.recordings.weather import FOG, RAIN, SNOW
from fusion_perception.tools.evaluation.pool import NOTHING, Case, Pool, count_points
from fusion_perception.tools.evaluation.safety import ROW, SAFETY

WEATHERS = {"rain": RAIN, "snow": SNOW, "fog": FOG}
NEAR_M = 1.5
FAR_M = 30.0
PARKED_M = 2.0  # a labelled car that stays within this is parked
MATCH_M = 2.0


def lidar_only(samples):
    return [replace(sample, cameras=(), radars=()) for sample in samples]


@cache
def drive_0009(data):
    return lidar_only(drive(data, "0009"))


def in_weather(points, origin, weather, seed):
    rays = points[:, :3] - origin
    factor = weather.along_rays(rays, np.random.default_rng(seed))
    points = points.copy()
    points[:, :3] = origin + rays * factor[:, None]
    return points[factor > 0]


def weathered(sample, weather):
    return Sweep(in_weather(sample.read().points, 0, weather, sample.stamp_ns))


def safety(samples):
    """Of the planner's tracks, where `eval` has only the boxes of detections.jsonl."""
    cases = []
    for sample, result in zip(samples, map(Scene(Rig()).update, detected(samples, detector())), strict=True):
        found = NOTHING
        if result.tracks:
            boxes = result.tracks.boxes
            found = Labels.of(boxes, boxes.names).moved(sample.base_from_cloud.inverse())
        cases.append(Case(sample, count_points(sample), found))
    return SAFETY.score(Pool(cases)).rows[ROW]


def on_recordings(data):
    show("0009", safety(drive_0009(data)))
    for name in ("aimotive", "argoverse2", "argoverse1"):
        show(name, safety(lidar_only(read_dataset(data / name))))


def on_single_frames(data):
    kitti = read_dataset(data / "kitti/object", data / "kitti/object/ImageSets/val_here.txt")
    t4 = t4_sample(data)
    t4 = replace(t4, labels=replace(t4.labels, boxes=replace(t4.labels.boxes, label=0 * t4.labels.boxes.label)))
    sets = {"val_here": kitti, "astyx": read_dataset(data / "astyx")[400:], "t4, with its barriers": [t4]}
    for name, samples in (sets | dict(people_cases(data))).items():
        show(name, safety(lidar_only(samples)))


def on_training_drives(data):
    """For more frames with a path than the validation drives have."""
    for number in ("0001", "0005", "0013"):
        show(number, safety(lidar_only(drive(data, number))))


def on_weather(data):
    for name, weather in WEATHERS.items():
        samples = [replace(sample, read=partial(weathered, sample, weather)) for sample in drive_0009(data)]
        show(f"0009 in {name}", safety(samples))


def is_under_a_track(detections, hits):
    """At first sight, by a new scene."""
    tracks = Scene(Rig()).update(detections).tracks
    return bool(tracks) and replace(tracks.boxes, size=tracks.boxes.size * (1, 1, 100)).contains(hits, 0.2).any()


def on_planted(data, frames=30):
    """One of each shape in each frame, on the driven path. It counts where five beams hit it and no car is there."""
    samples = drive_0009(data)
    rng = np.random.default_rng(0)
    outcomes = defaultdict(list)
    for number, each in enumerate(detected(samples[:frames], Bystander())):
        frame = each.frame
        origin = frame.lidars_m[0]
        path = planted.path_ahead([sample.poses[0][1] for sample in samples[number:]], FAR_M)
        for name, shape in planted.SHAPES.items():
            x, y, _ = rng.choice(path[path[:, 0] >= NEAR_M])
            ground_z = -frame.ground.flatten(np.array([[x, y, 0]]))[0, 2]
            turned = placed(shape, 0, 0, np.pi / 2 + rng.uniform(-0.5, 0.5))
            points, hits = planted.plant(frame.points, origin, placed(turned, x - turned[:, 0].min(), y, 0, ground_z))
            labelled = samples[number].labels.boxes.moved(samples[number].base_from_cloud)
            if len(hits) < planted.MIN_HITS or labelled.contains(hits, 0.5).any():
                continue
            for air, cloud in (("clear", points), ("rain", in_weather(points, origin, RAIN, number))):
                detections = detector().detect(with_ground(replace(frame, points=cloud)))
                outcomes[f"{name}, {air}"].append(is_under_a_track(detections, hits))
    for name, found in sorted(outcomes.items()):
        show(name, {"trials": len(found), "found": sum(found)})


def on_lidars(_):
    """Wholly simulated: flat ground, no network, each shape at every 1.5 m. It counts where five beams hit it."""
    for height_m in (0.5, 1.875):
        for beams in ELEVATIONS_DEG:
            trials = 0
            missed = []
            for name, shape in planted.SHAPES.items():
                for ahead_m in np.arange(NEAR_M, FAR_M + 1, NEAR_M):
                    solid = placed(shape, 1.25 + ahead_m, 0, np.pi / 2)
                    detections = detections_of(sweep(solid, beams=beams, height_m=height_m), height_m)
                    hits = detections.frame.points[detections.frame.points[:, 2] > 0.05, :3]
                    if len(hits) >= planted.MIN_HITS:
                        trials += 1
                        if not is_under_a_track(detections, hits):
                            missed.append(f"{name} at {ahead_m:g} m, hit {hits[:, 2].max():.2f} m up")
            print(f"{beams} beams at {height_m} m: {trials - len(missed)} of {trials}.", "; ".join(missed), flush=True)


def on_tracks(data):
    """Confirmed cars and trucks of Argoverse 1, at 5 Hz and with no poses."""
    samples = lidar_only(read_dataset(data / "argoverse1"))[::2]
    places = defaultdict(list)
    for sample in samples:
        for number, place in zip(
            sample.labels.ids, sample.odom_from_cloud.apply(sample.labels.boxes.center), strict=True
        ):
            places[number].append(place[:2])
    parked = {number for number, path in places.items() if np.ptp(path, axis=0).max() < PARKED_M}
    headings = {}
    followers = {}
    flips = []
    switches = []
    parked_mps = []
    for sample, result in zip(samples, map(Scene(Rig()).update, detected(samples, detector(), False)), strict=True):
        seen = result.seen
        boxes = seen.boxes.moved(sample.base_from_cloud.inverse())
        yaw = boxes.moved(sample.odom_from_cloud).yaw
        apart = np.linalg.norm(boxes.center[:, None, :2] - sample.labels.boxes.center[:, :2], axis=2)
        apart[~(seen.confirmed & np.isin(boxes.names, ("car", "truck", "bus")))] = np.inf
        for row in np.flatnonzero(np.isfinite(apart[:, 0])):
            track = seen.ids[row]
            if track in headings:
                flips.append(np.cos(yaw[row] - headings[track]) < 0)
            headings[track] = yaw[row]
            nearest = apart[row].argmin()
            if apart[row, nearest] < MATCH_M and apart[:, nearest].argmin() == row:
                number = sample.labels.ids[nearest]
                switches.append(followers.get(number, track) != track)
                followers[number] = track
                if number in parked:
                    parked_mps.append(np.hypot(*seen.velocity[row]))
    row = {
        "boxes": len(switches),
        "switches_per_1000": 1000 * np.mean(switches),
        "flips_percent": 100 * np.mean(flips),
        "max_parked_mps": np.nanmax(parked_mps),
    }
    show("argoverse1", row)


SECTIONS = {
    "recordings": on_recordings,
    "single-frames": on_single_frames,
    "training-drives": on_training_drives,
    "weather": on_weather,
    "planted": on_planted,
    "lidars": on_lidars,
    "tracks": on_tracks,
}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        print(f"\n{section}")
        SECTIONS[section](Path(sys.argv[1]).expanduser())
