"""The worst misses and false boxes, by centre distance, each with a picture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.tools.evaluation.centre_ap import FAR, NEAR, judge
from fusion_perception.tools.evaluation.pool import Pool, Side
from fusion_perception.tools.evaluation.scores import lacks_points
from fusion_perception.visualisation.closeup import draw_from_above, draw_in_image

MAX_SHOWN = 6
MAX_PER_DRIVE = 2  # one object would otherwise fill the page, frame after frame


@dataclass(frozen=True, eq=False)
class Mistake:
    frame: int
    box: Boxes
    caption: str


def picture_mistakes(pools: Sequence[Pool]) -> list[dict[str, list[tuple[str, Array]]]]:
    """For each run, by heading: captions and pictures."""
    worst = [dict(zip(("Worst misses", "Worst false boxes"), _worst(pool), strict=True)) for pool in pools]
    clouds = {}
    for frame in sorted({m.frame for run in worst for group in run.values() for m in group}):  # bags read in order
        sample = pools[0].samples[frame]
        clouds[frame] = sample.cloud() if sample.has_cloud else np.zeros((0, 4))
    return [
        {title: [(m.caption, _picture(pool, m, clouds[m.frame])) for m in group] for title, group in run.items()}
        for pool, run in zip(pools, worst, strict=True)
    ]


def _worst(pool: Pool) -> tuple[list[Mistake], list[Mistake]]:
    """The nearest objects that no box found, and the surest boxes that found none."""
    outcomes = [judge(pool, name, FAR if lacks_points(pool) else NEAR) for name in pool.classes]
    missed = np.concatenate([np.setdiff1d(outcome.wanted, outcome.matches) for outcome in outcomes])
    false = np.concatenate([outcome.judged[outcome.matches < 0] for outcome in outcomes])
    missed = missed[pool.truth.range_m[missed].argsort()]
    false = false[(-pool.found.boxes.score[false]).argsort()]

    def mistakes(side: Side, ranked: Array) -> Iterator[Mistake]:
        drives: dict[str, int] = {}
        again = []
        for index in ranked:
            drive = pool.samples[side.frame[index]].drive
            drives[drive] = drives.get(drive, 0) + 1
            again.append(drives[drive] > MAX_PER_DRIVE)
        # Those from a drive that has had its share come last.
        shown = np.sort(np.argsort(again, kind="stable")[:MAX_SHOWN])
        for index in ranked[shown]:
            frame = int(side.frame[index])
            is_miss = side is pool.truth
            points = f", {pool.points[index]} points" if is_miss and pool.points[index] >= 0 else ""
            detail = points if is_miss else f", score {side.boxes.score[index]:.2f}"
            where = f"{pool.samples[frame].source.name} frame {pool.samples[frame].name}"
            caption = f"{side.kinds[index]} at {side.range_m[index]:.0f} m{detail}. {where}"
            yield Mistake(frame, side.boxes[[index]], caption)

    return list(mistakes(pool.truth, missed)), list(mistakes(pool.found, false))


def _picture(pool: Pool, mistake: Mistake, cloud: Array) -> Array:
    case = pool.cases[mistake.frame]
    parts = [draw_from_above(cloud, case.truth.boxes, case.found.boxes, mistake.box)]
    for camera in case.sample.cameras:
        center_px = camera.intrinsics.project(camera.camera_from_cloud.apply(mistake.box.center))
        shows = camera.intrinsics.sees(center_px).all()
        if shows and (image := cv2.imread(str(camera.image))) is not None:
            parts.append(draw_in_image(image[:, :, ::-1], camera.intrinsics, camera.camera_from_cloud, mistake.box))
            break
    return np.hstack(parts)
