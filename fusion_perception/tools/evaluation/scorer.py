"""The labelled frames of all subjects, against which each run's boxes are scored."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.result_files import read_results
from fusion_perception.recordings.sample import Labels, Sample
from fusion_perception.tools.evaluation.pool import NOTHING, Case, Pool
from fusion_perception.tools.evaluation.subjects import Subject

Found = Sequence[Labels | None]  # for each frame. None is no answer, and its objects count as missed.


class Scorer:
    def __init__(self, points: Mapping[Subject, Sequence[Array]]) -> None:
        """`points` are those in each labelled box, frame by frame."""
        self.subjects = list(points)
        self._points = [counts for frames in points.values() for counts in frames]
        self.samples = [sample for subject in points for sample in subject.samples]

    def cases(self, found: Found, planned: Found | None = None, min_track_score: float = -math.inf) -> list[list[Case]]:
        """For each subject. `planned` are the planner's tracks, where they are known apart from the boxes."""
        all_tracks = [tracks or NOTHING for tracks in planned] if planned else [None] * len(found)
        frames = zip(self.samples, self._points, found, all_tracks, strict=True)
        cases = (
            Case(sample, points, boxes or NOTHING, min_track_score, tracks) for sample, points, boxes, tracks in frames
        )
        return [[next(cases) for _ in subject.samples] for subject in self.subjects]

    def pool(self, found: Found, planned: Found | None = None) -> Pool:
        return Pool([case for part in self.cases(found, planned) for case in part])

    def own_boxes(self, path: Path) -> list[Labels | None]:
        return own_boxes(path, self.samples)


def own_boxes(path: Path, samples: Sequence[Sample]) -> list[Labels | None]:
    """From a file of the detector's, which may have been blind throughout."""
    if not path.stat().st_size:
        return [None] * len(samples)
    return read_results(path).assign(samples, may_miss_all=True)
