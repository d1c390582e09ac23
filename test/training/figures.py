"""How well packs find people, riders and trucks, by the LiDAR alone and through the shipped backend.

    python test/training/figures.py held-out UNPACKED PACK...      # training data that was set aside: tune on this
    python test/training/figures.py validation UNPACKED PACK...    # never tune on this

UNPACKED is where the real recordings were unpacked. Centre AP counts objects within 50 m that hold 5 points or more,
and matches vehicles within 2 m and the rest within 1 m. A phantom is a reported box on no labelled object of any class.
"""

import json
import os
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.datasets import SIMULATION, read_dataset
from fusion_perception.recordings.sample import Labels, Sample, Sweep
from fusion_perception.tools.evaluation.pool import count_points, group_of
from fusion_perception.tools.evaluation.scores import average_precision
from fusion_perception.training import structures
from fusion_perception.training.gt_sampling import SENSOR_HEIGHT_M, sample_into
from fusion_perception.training.scenes import (
    CAR,
    CLUTTER,
    CONE,
    CYCLIST,
    MOTORCYCLIST,
    PEDESTRIAN,
    TRUCK,
    UNLABELLED,
    box_rows,
    load_crops,
    load_scenes,
)
from fusion_perception.training.small_objects import load_small_objects
from fusion_perception.training.validation import MIN_SCORE, detect_samples

DATA = Path(os.environ.get("FUSION_PERCEPTION_DATA", Path(__file__).parents[3] / "shared/data"))
HELD_OUT = ("09_26_drive_0015", "09_26_drive_0036", "09_26_drive_0106")
RANGE_M = 50
MIN_POINTS = 5
MATCH_M = {CAR: 2, TRUCK: 2, PEDESTRIAN: 1, CYCLIST: 1, CONE: 0.5}
REPORTED = DetectorSettings().min_score
CONTEXTS = {"in the open": None, "under a roof": structures.roof, "by a wall": structures.wall, "in pairs": None}
CROPS_A_FRAME = 6


def in_memory(name, number, points, boxes, height_m):
    """Of points and boxes whose z counts from the ground, `height_m` below the LiDAR."""
    base_from_cloud = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (0, 0, height_m))
    cloud = np.pad(points[:, :3] - (0, 0, height_m), ((0, 0), (0, 1))).astype(np.float32)
    labels = Labels.of(replace(boxes, center=boxes.center - (0, 0, height_m), frame=""), boxes.names.tolist())
    stamp_ns = (number + 1) * 10**9
    return Sample(SIMULATION, str(number), name, stamp_ns, Path(name), lambda: Sweep(cloud), base_from_cloud, labels)


def with_crops(samples, crops, context):
    """Only the crops count. The frames' own objects and the clutter are there, but neither right nor wrong."""
    rng = np.random.default_rng(0)
    made = []
    for number, sample in enumerate(samples):
        (scene,) = load_scenes(sample)
        own = len(scene.boxes)
        drawn = [crops[i] for i in rng.integers(len(crops), size=CROPS_A_FRAME)]
        if context == "in pairs":
            drawn.sort(key=lambda crop: crop.range_m)
            scene = sample_into(scene, [], rng, groups=[drawn[i : i + 2] for i in range(0, len(drawn), 2)])
        else:
            scene = sample_into(scene, drawn, rng, vary=False)
        if make := CONTEXTS[context]:
            scene = structures.build(scene, [make(box, rng) for box in box_rows(scene.boxes[own:])], rng)
        boxes = replace(scene.boxes, label=np.where(np.arange(len(scene.boxes)) < own, UNLABELLED, scene.boxes.label))
        placed = in_memory(context, number, scene.points, boxes[boxes.label != CLUTTER], SENSOR_HEIGHT_M)
        made.append(replace(placed, sight=sample.sight))
    return made


def people_cases(unpacked):
    """The SUSTechPOINTS sample as it is, with a roof over each person, and with a wall behind each."""
    sys.dont_write_bytecode = True
    sys.path.append(str(DATA.parent / "cases"))
    people = runpy.run_path(str(DATA.parent / "cases/people.py"))
    names = {"rider": "cyclist", "other": "unknown"}
    for case in people["CASES"]:
        labelled = case(unpacked)
        samples = []
        for number, (frame, groups) in enumerate(zip(labelled.scene.frames, labelled.groups, strict=True)):
            boxes = Boxes.of(frame.cars, np.zeros(len(groups))).named([names.get(group, group) for group in groups])
            points = frame.points[:, :3] + (0, 0, people["HEIGHT_M"])
            samples.append(in_memory(case.__name__, number, points, boxes, people["HEIGHT_M"]))
        yield case.__name__, samples


def t4_sample(unpacked):
    """Its own tables label one person. The key frame's info file labels the same sweep whole, with its 10 m truck."""
    (sample,) = read_dataset(unpacked / "nuscenes/t4_format_sample")
    (info,) = (unpacked / "nuscenes/keyframe_scene0061").glob("*.json")
    rows = np.array([each["bbox_3d"] for each in json.loads(info.read_text())["data_list"][0]["instances"]])
    boxes = Boxes.of(rows, np.where(rows[:, 3] > 10, TRUCK, UNLABELLED))
    return replace(sample, labels=Labels.of(boxes, boxes.names.tolist()))


def in_scope(sample, boxes):
    range_m = np.hypot(*sample.base_from_cloud.apply(boxes.center)[:, :2].T)
    return sample.in_view(boxes.center) & (range_m <= RANGE_M)


def grouped(boxes):
    """Buses count with trucks, and motorcyclists with cyclists."""
    return boxes.named([group_of(name) for name in boxes.names.tolist()])


def score(samples, found, label):
    """The objects that count, the centre AP, the objects that are reported, and the phantoms in a frame."""
    scores, right = [], []
    objects = phantoms = 0
    for sample, labels in zip(samples, found, strict=True):
        truth = grouped(sample.labels.boxes)
        wanted = (truth.label == label) & in_scope(sample, truth) & (count_points(sample) >= MIN_POINTS)
        excusing = np.isin(truth.label, (label, UNLABELLED, *((0, TRUCK) if label <= TRUCK else ())))
        boxes = labels.boxes[(grouped(labels.boxes).label == label) & in_scope(sample, labels.boxes)]
        boxes = boxes[np.argsort(-boxes.score)]
        gaps_m = np.linalg.norm(boxes.center[:, None, :2] - truth.center[:, :2], axis=2)
        on_any = (gaps_m < MATCH_M[label]).any(axis=1) | truth.contains(boxes.center, 0.3).any(axis=0)
        phantoms += (~on_any & (boxes.score >= REPORTED)).sum()
        objects += wanted.sum()
        free = excusing.copy()
        for box_score, gap_m in zip(boxes.score, gaps_m, strict=True):
            near = np.flatnonzero(free & (gap_m < MATCH_M[label]))
            match = min(near, key=lambda row, gap_m=gap_m: (not wanted[row], gap_m[row]), default=None)
            if match is not None:
                free[match] = False
            if match is None or wanted[match]:
                scores.append(box_score)
                right.append(match is not None)
    scores, right = np.array(scores), np.array(right, bool)
    ap = average_precision(scores, right, objects)[0] or 0
    return objects, ap, (right & (scores >= REPORTED)).sum(), phantoms / len(samples)


def sampled_sets(samples, crops):
    """People get the company of clutter, so that a pack which takes any post for a person shows it."""
    clutter = [crop for crop in crops if crop.label == CLUTTER]
    for label in (PEDESTRIAN, CYCLIST, MOTORCYCLIST, TRUCK, CONE):
        if pool := [crop for crop in crops if crop.label == label and len(crop.points) >= 20]:
            pool += clutter[:: max(2 * len(clutter) // len(pool), 1)] if label == PEDESTRIAN else []
            for context in CONTEXTS if label == PEDESTRIAN else ["in the open"]:
                scored = CYCLIST if label == MOTORCYCLIST else label
                yield f"{STANDARD.names[label]} crops {context}", with_crops(samples, pool, context), [scored]


def held_out_sets(unpacked):
    def held(drive):
        return any(name in drive for name in HELD_OUT)

    kitti = read_dataset(unpacked / "kitti/object", unpacked / "kitti/object/ImageSets/train_here.txt")
    kitti = [sample for sample in kitti if held(sample.drive)]
    yield "KITTI", kitti, range(len(CLASSES))
    yield from sampled_sets(kitti, load_crops(unpacked / "kitti/gt_database", held))


def validation_sets(unpacked):
    for name, samples in people_cases(unpacked):
        yield name, samples, range(len(CLASSES)) if name == "people_in_the_open" else [PEDESTRIAN]
    for name in ("argoverse2", "aimotive"):
        yield name, read_dataset(unpacked / name), range(len(CLASSES))
    yield "T4 sample", [t4_sample(unpacked)], [TRUCK]
    kitti = read_dataset(unpacked / "kitti/object", unpacked / "kitti/object/ImageSets/val_here.txt")
    crops = load_small_objects(unpacked / "argoverse2_crops", validation=True)
    # The held-back wheeled riders sit on scooters, so they count as riders, as Argoverse 2's reader has them.
    crops = [replace(crop, label=CYCLIST) if crop.frame == "WHEELED_RIDER" else crop for crop in crops]
    yield from sampled_sets(kitti[::4], crops)


def main(part, unpacked, *packs):
    detectors = [load_detector(DetectorSettings(model=pack, min_score=MIN_SCORE), lambda _: None) for pack in packs]
    print(f"For each of {', '.join(packs)}: centre AP, objects reported, and phantoms in a frame")
    for name, samples, labels in {"held-out": held_out_sets, "validation": validation_sets}[part](Path(unpacked)):
        samples = [replace(sample, cameras=(), radars=()) for sample in samples]
        found = [detect_samples(detector, samples) for detector in detectors]
        for label in labels:
            rows = [score(samples, each, label) for each in found]
            cells = "".join(f" | {ap:5.1f} {reported:4d} {phantoms:5.2f}" for _, ap, reported, phantoms in rows)
            print(f"{name:<32}{STANDARD.names[label]:<13}{rows[0][0]:4d}{cells}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
