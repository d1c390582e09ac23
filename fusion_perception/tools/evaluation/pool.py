"""What every protocol is given: the objects of all frames in two long tables, the labelled and the found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from fusion_perception.config.classes import ROAD_USERS
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.sample import Labels, Sample

NOTHING = Labels.join([])
# Where the labels have no such class, a box is scored as the one that it resembles.
_GROUPS = {"bus": "truck", "motorcyclist": "cyclist"}
_FRAMES_APART_M = 1e4  # One k-d tree holds all frames, so far apart along an axis of their own.


def group_of(name: str) -> str:
    return _GROUPS.get(name, name)


def is_vehicle(name: str) -> bool:
    return group_of(name) in ("car", "truck")


@dataclass(frozen=True, eq=False)
class Case:
    """A sample, and what a detector found in it. All boxes are in the point cloud's frame."""

    sample: Sample
    points: Array  # how many lie inside each labelled box; -1 where unknown
    found: Labels
    min_track_score: float = -np.inf  # tracking and safety are scored on the boxes of this score or more
    planned: Labels | None = None  # the tracks that a planner got, where they are known apart from the boxes

    @property
    def truth(self) -> Labels:
        return self.sample.labels or NOTHING


def count_points(sample: Sample) -> Array:
    """In each labelled box: counted in the cloud, or else as the publisher did."""
    assert sample.labels is not None
    boxes = sample.labels.boxes
    if not sample.has_cloud or not len(boxes):
        return sample.labels.returns
    cloud = sample.cloud()[:, :3]
    cloud = cloud[cloud[:, 0].argsort()]
    radius = np.hypot(boxes.size[:, 0], boxes.size[:, 1]) / 2
    spans = np.searchsorted(cloud[:, 0], np.column_stack([boxes.center[:, 0] - radius, boxes.center[:, 0] + radius]))
    return np.array([boxes[[i]].contains(cloud[start:end]).sum() for i, (start, end) in enumerate(spans)], int)


class Side:
    """The labelled or the found objects of all frames, a row for each."""

    def __init__(self, samples: Sequence[Sample], parts: Sequence[Labels]) -> None:
        self._frames = list(zip(samples, parts, strict=True))
        self.objects = Labels.join(parts)
        self.boxes: Boxes = self.objects.boxes
        self.kinds = np.array(self.objects.kinds, str)
        self.names = self.boxes.names  # the class under which each is scored
        self.frame = np.repeat(np.arange(len(parts)), [len(part.boxes) for part in parts])

    @cached_property
    def range_m(self) -> Array:
        """On the ground, from the vehicle's origin."""
        base_from_cloud = np.stack([sample.base_from_cloud.matrix for sample, _ in self._frames])[self.frame]
        return np.asarray(np.linalg.norm(moved(base_from_cloud, self.boxes.center)[:, :2], axis=1))

    @cached_property
    def in_view(self) -> Array:
        return np.concatenate([sample.in_view(part.boxes.center) for sample, part in self._frames])


class Pool:
    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases
        self.samples = [case.sample for case in cases]
        self.truth = Side(self.samples, [case.truth for case in cases])
        self.found = Side(self.samples, [case.found for case in cases])
        self.truth.names = self._labelled_names()
        further = set(self.truth.names.tolist()) - {*ROAD_USERS, "unknown"}
        self.classes = (*ROAD_USERS, *sorted(further))  # those that are scored
        self.found.names = self._scored_names(further)
        self.points = np.concatenate([case.points for case in cases])
        kinds = [(kind, case.sample.source) for case in cases for kind in case.truth.kinds]
        self.uncounted = np.array([kind in source.uncounted for kind, source in kinds], bool)
        self.other_vehicle = np.array([kind in source.other_vehicles for kind, source in kinds], bool)

    def _labelled_names(self) -> Array:
        """A public data set is scored in groups, so that its few buses and motorcyclists count with the others."""
        pairs = zip(self.truth.names.tolist(), self.truth.frame, strict=True)
        return np.array(
            [name if self.samples[frame].source.any_class else group_of(name) for name, frame in pairs], str
        )

    def _scored_names(self, labelled: set[str]) -> Array:
        """A found box keeps its class where the labels tell that class apart, and else falls into its group."""
        names = []
        for kind, name, frame in zip(
            self.found.objects.kinds, self.found.names.tolist(), self.found.frame, strict=True
        ):
            known = labelled if self.samples[frame].source.any_class else set()
            # A result file's `van` is read as a car, but the labels may have it as an own class.
            candidates = (each for each in (kind.lower(), name) if each in known)
            names.append(next(candidates, group_of(name)))
        return np.array(names, str)

    def pairs(self, found_xy: Array, truth_xy: Array, within_m: float) -> tuple[Array, Array, Array]:
        """Found index, labelled index and distance, for all that share a frame and lie so near each other."""
        found = cKDTree(np.column_stack([self.found.frame * _FRAMES_APART_M, found_xy[:, :2]]))
        truth = cKDTree(np.column_stack([self.truth.frame * _FRAMES_APART_M, truth_xy[:, :2]]))
        near = found.sparse_distance_matrix(truth, min(within_m, _FRAMES_APART_M / 2), output_type="ndarray")
        near = near[np.lexsort((near["i"], near["j"]))]
        return near["i"], near["j"], near["v"]

    def touching_pairs(self, found: Boxes, truth: Boxes) -> tuple[Array, Array]:
        """The indices of the found and labelled boxes that may overlap, in the order of the labelled ones."""
        found_radius = np.hypot(*found.size[:, :2].T) / 2
        truth_radius = np.hypot(*truth.size[:, :2].T) / 2
        max_distance = found_radius.max(initial=0) + truth_radius.max(initial=0)
        i, j, distance = self.pairs(found.center, truth.center, max_distance)
        keep = (distance < found_radius[i] + truth_radius[j]) & (found.size[i] > 0).all(axis=1)
        return i[keep], j[keep]

    def match(self, found: Array, truth: Array, cost: Array, rank: Array | None = None) -> Array:
        """For each found box its labelled one, or -1. Best score first, each takes the cheapest pair still free."""
        rank = -self.found.boxes.score if rank is None else rank
        order = np.lexsort((cost, found, rank[found]))
        taken: dict[int, int] = {}
        used = set()
        for i, j in zip(found[order].tolist(), truth[order].tolist(), strict=True):
            if i not in taken and j not in used:
                taken[i] = j
                used.add(j)
        matches = np.full(len(self.found.boxes), -1)
        matches[list(taken)] = list(taken.values())
        return matches


def moved(matrices: Array, points: Array) -> Array:
    """Each of (N, 3) points by its own 4 x 4 matrix."""
    return np.asarray(np.einsum("nij,nj->ni", matrices[:, :3, :3], points) + matrices[:, :3, 3])


def yaw_error(yaw: Array, other: Array, period: float = 2 * np.pi) -> Array:
    """The smaller angle between two headings."""
    return np.asarray(np.abs((yaw - other + period / 2) % period - period / 2))
