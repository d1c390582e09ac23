"""The teacher, about a line per step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import count

import numpy as np

from fusion_perception.detectors.imported.card import fusion_pack_of
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.pillar_fusion.heads import NO_CHANNEL, channels_of
from fusion_perception.detectors.settings import STAGES, DetectorSettings
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms
from fusion_perception.recordings.labelled.label_files import LabelFile, Object
from fusion_perception.recordings.sample import Labels
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.tools.autolabel.clips import ClipFrame, observe, split_into_clips
from fusion_perception.tools.autolabel.evidence import ranked, rescored, with_accumulated_size
from fusion_perception.tools.autolabel.links import link
from fusion_perception.tools.autolabel.trajectories import trace

# Between these two scores a box is unsure: training takes it neither as an object nor as background.
SURE_SCORE = 0.5
MIN_LABEL_SCORE = 0.25
MIN_SCORE = 0.03
BEYOND_M = 10.0  # it looks so much farther than it labels, to follow what comes into range
MAX_RANGE_SIGMA_M = 1.0  # a less certain range would teach a wrong position


def label_file(labels: Labels) -> LabelFile:
    """From pseudo-labels in the frame of the stored point cloud. The weak ones are left out."""
    boxes = labels.boxes
    objects = []
    for row in np.flatnonzero(boxes.score >= MIN_LABEL_SCORE).tolist():
        x, y, _ = boxes.center[row]
        size = boxes.size[row]
        yaw = boxes.yaw[row]
        sigma_m = boxes.range_sigma_m[row]
        if sigma_m > MAX_RANGE_SIGMA_M:  # it is somewhere along this line of sight
            size = np.array([size[0] + 2 * sigma_m, size[0], size[2]])
            yaw = np.arctan2(y, x)
        found = Object(
            label=labels.kinds[row],
            center=boxes.center[row].round(3).tolist(),
            size=size.round(3).tolist(),
            yaw=round(float(yaw), 4),
            id=int(labels.ids[row]),
            score=round(float(boxes.score[row]), 3),
            unsure=bool(boxes.score[row] < SURE_SCORE or sigma_m > MAX_RANGE_SIGMA_M),
        )
        objects.append(found)
    return LabelFile.by_model(objects)


class Teacher:
    def __init__(self, settings: DetectorSettings, report: Callable[[str], None]) -> None:
        self.settings = settings
        self.pack = fusion_pack_of(load_pack(settings.model))
        eager = {
            "stages": ",".join(STAGES),
            "min_score": 2 * MIN_SCORE,
            "range_m": min(settings.range_m + BEYOND_M, 120),
        }
        self._detector = load_detector(settings.model_copy(update=eager), report)
        self._refiner = OnnxNetwork(self.pack.graph(self.pack.card.refiner))

    def label(self, frames: Iterable[CalibratedFrame]) -> Iterator[tuple[CalibratedFrame, Labels]]:
        """Each frame, without its images, and its pseudo-labels in the vehicle's axes. Those include the weak boxes.

        An object that was never strong enough to be labelled has the id -1. Frames that cannot be judged are left out.
        """
        ids = count(1)
        observed = (observe(self._detector, frame) for frame in frames)
        for clip in split_into_clips(filter(None, observed)):
            yield from self.label_clip(clip, ids)

    def label_clip(self, clip: list[ClipFrame], ids: Iterator[int]) -> Iterator[tuple[CalibratedFrame, Labels]]:
        trajectories = []
        for chain in link(clip):
            trajectory = trace(chain, clip)
            learnt = channels_of(trajectory.boxes)[0] != NO_CHANNEL or trajectory.boxes.names[0] in self.pack.likes
            if learnt and trajectory.boxes.score.max() >= SURE_SCORE:
                trajectory = with_accumulated_size(trajectory, clip, self._refiner)
            trajectories.append(trajectory)
        track_ids = np.full(len(trajectories), -1)
        every = Boxes.join([trajectory.boxes for trajectory in trajectories])
        seen = np.array([trajectory.seen for trajectory in trajectories], bool).reshape(-1, len(clip))
        for at, clip_frame in enumerate(clip):
            boxes = every[at :: len(clip)].moved(clip_frame.odom_from_base.inverse())
            near = abs(boxes.center - clip_frame.lidar_m)[:, :2].max(axis=1) <= self.settings.range_m
            rows = np.flatnonzero((boxes.score >= MIN_SCORE) & near)
            boxes = rescored(boxes[rows], seen[rows, at], clip_frame, self.pack.likes)
            kept = nms(boxes)
            kept = kept[boxes.score[kept] >= MIN_SCORE]
            boxes = ranked(boxes[kept], clip_frame, SURE_SCORE)
            rows = rows[kept]
            for row in rows[(boxes.score >= MIN_LABEL_SCORE) & (track_ids[rows] < 0)]:
                track_ids[row] = next(ids)
            yield clip_frame.frame, Labels.of(boxes, boxes.names.tolist(), ids=track_ids[rows])
