"""KITTI object frames with the rarer classes put in by GT sampling, written as a data set for `eval`.

A small validation split holds too few pedestrians, cyclists and trucks to measure.
"""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from fusion_perception.config.classes import STANDARD
from fusion_perception.files import staged
from fusion_perception.geometry.ground import find_ground
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.kitti_results import format_results
from fusion_perception.tools.evaluation.pool import group_of
from fusion_perception.training.gt_sampling import sample_into
from fusion_perception.training.scenes import in_channels, load_crops, load_scenes

TRIES = {"truck": 1, "pedestrian": 4, "cyclist": 3}  # in each frame; one that finds no free ground is left out
MIN_POINTS = 10


def write_pasted(kitti: Path, split: Path, drives: list[str], out: Path) -> None:
    """`kitti` holds `object` and `gt_database`. The crops come from `drives`, which no model may have trained on."""
    crops = load_crops(kitti / "gt_database", lambda drive: any(name in drive for name in drives))
    pools = {
        name: [c for c in crops if group_of(STANDARD.names[c.label]) == name and len(c.points) >= MIN_POINTS]
        for name in TRIES
    }
    rng = np.random.default_rng(0)
    source = kitti / "object/training"
    with staged(out) as scratch:
        for folder in ("velodyne", "label_2", "calib"):
            (scratch / folder).mkdir()
        for sample in read_dataset(source, split):
            (scene,) = load_scenes(sample)
            ground = find_ground(sample.cloud()[:, :3], "cloud")
            assert ground is not None and sample.sight is not None
            drawn = [pool[i] for name, pool in pools.items() if pool for i in rng.integers(len(pool), size=TRIES[name])]
            pasted = sample_into(scene, drawn, rng, vary=False)
            boxes = in_channels(pasted.boxes[len(scene.boxes) :])
            boxes = replace(boxes, center=ground.lift(boxes.center)).moved(ground.level_from_cloud.inverse())
            cloud = ground.level_from_cloud.inverse().apply(ground.lift(pasted.points[:, :3]))
            np.pad(cloud, ((0, 0), (0, 1))).astype("<f4").tofile(scratch / f"velodyne/{sample.name}.bin")
            rows = (source / f"label_2/{sample.name}.txt").read_text().splitlines()
            # A result row becomes a label row: whole, in full sight, and with no score.
            added = [row.split() for row in format_results(boxes, sample.sight).splitlines()]
            rows += [" ".join([row[0], "0", "0", *row[3:-1]]) for row in added]
            (scratch / f"label_2/{sample.name}.txt").write_text("\n".join(rows) + "\n")
            shutil.copy(source / f"calib/{sample.name}.txt", scratch / "calib")


if __name__ == "__main__":
    typer.run(write_pasted)
