"""The teacher, about a line per step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.settings import STAGES, DetectorSettings
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.labelled.label_files import LabelFile, Object
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.tools.autolabel.clips import ClipFrame, observe, stretches
from fusion_perception.tools.autolabel.evidence import ranked, sized, tested
from fusion_perception.tools.autolabel.links import link
from fusion_perception.tools.autolabel.trajectories import trace

# between these, a box is neither taught as an object nor as background
SURE = 0.5
DOUBTFUL = 0.25
WEAKEST = 0.03
BEYOND_M = 10.0  # it looks so much farther than it labels, to follow what comes into range
VAGUE_M = 1.0  # a range with more doubt than this would teach a wrong place


@dataclass(frozen=True, eq=False)
class PseudoLabelled:
    frame: CalibratedFrame  # without its images
    boxes: Boxes  # in the vehicle's axes, with the weak ones
    ids: Array  # -1 for what has never been strong enough to be labelled

    def label_file(self, cloud_from_base: Transform) -> LabelFile:
        boxes = self.boxes.moved(cloud_from_base)
        objects = []
        for row in np.flatnonzero(boxes.score >= DOUBTFUL).tolist():
            x, y, _ = boxes.center[row]
            size = boxes.size[row]
            yaw = boxes.yaw[row]
            doubt_m = boxes.range_sigma_m[row]
            if doubt_m > VAGUE_M:  # somewhere along this line of sight
                size = np.array([size[0] + 2 * doubt_m, size[0], size[2]])
                yaw = np.arctan2(y, x)
            found = Object(
                label=str(boxes.names[row]),
                center=boxes.center[row].round(3).tolist(),
                size=size.round(3).tolist(),
                yaw=round(float(yaw), 4),
                id=int(self.ids[row]),
                score=round(float(boxes.score[row]), 3),
                unsure=bool(boxes.score[row] < SURE or doubt_m > VAGUE_M),
            )
            objects.append(found)
        return LabelFile.by_model(objects)


class Teacher:
    def __init__(self, settings: DetectorSettings, report: Callable[[str], None]) -> None:
        self.settings = settings
        self.pack = load_pillar_fusion_pack(settings.model)
        eager = {"stages": ",".join(STAGES), "min_score": 2 * WEAKEST, "range_m": min(settings.range_m + BEYOND_M, 120)}
        self._detector = load_detector(settings.model_copy(update=eager), report)
        self._refiner = OnnxNetwork(self.pack.read(self.pack.card.refiner.onnx))

    def teach(self, frames: Iterable[CalibratedFrame]) -> Iterator[PseudoLabelled]:
        """Frames that it cannot judge are left out."""
        ids = count(1)
        for moments in stretches(filter(None, (observe(self._detector, frame) for frame in frames))):
            yield from self.teach_stretch(moments, ids)

    def teach_stretch(self, moments: list[ClipFrame], ids: Iterator[int]) -> Iterator[PseudoLabelled]:
        paths = [trace(chain, moments) for chain in link(moments)]
        paths = [sized(path, moments, self._refiner) if path.boxes.score.max() >= SURE else path for path in paths]
        numbers = np.full(len(paths), -1)
        every = Boxes.join([path.boxes for path in paths])
        seen = np.array([path.seen for path in paths], bool)
        for at, moment in enumerate(moments):
            boxes = every[at :: len(moments)].moved(moment.odom_from_base.inverse())
            near = abs(boxes.center - moment.lidar_m)[:, :2].max(axis=1) <= self.settings.range_m
            rows = np.flatnonzero((boxes.score >= WEAKEST) & near)
            boxes = tested(boxes[rows], seen.reshape(-1, len(moments))[rows, at], moment)
            kept = nms(boxes)
            kept = kept[boxes.score[kept] >= WEAKEST]
            boxes = ranked(boxes[kept], moment, SURE)
            rows = rows[kept]
            for row in rows[(boxes.score >= DOUBTFUL) & (numbers[rows] < 0)]:
                numbers[row] = next(ids)
            yield PseudoLabelled(moment.frame, boxes, numbers[rows])
