"""Anyone's results: detections.jsonl, KITTI's label files or tracking file, nuScenes' result JSON, or a bag."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from fusion_perception.detectors.box_source import is_finite
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings import ground_truth, messages
from fusion_perception.recordings.class_names import classes_of
from fusion_perception.recordings.dataset_files import frame_key, numbered, read_json, read_rows, reading
from fusion_perception.recordings.inputs import is_bag, open_recording
from fusion_perception.recordings.kitti_files import parse_labels
from fusion_perception.recordings.nuscenes import box_row
from fusion_perception.recordings.sample import Labels, Sample

SAME_FRAME_NS = 25_000_000
NEAR_FRAME_NS = 60_000_000  # for boxes made without a LiDAR, which come at another sensor's stamps
_EXPECTED = (
    "Give a detections.jsonl, a folder of KITTI label files, a KITTI tracking .txt, a nuScenes result .json, "
    "or a bag of detections."
)
_NO_VELOCITY = (np.nan, np.nan)

Answer = Callable[[Sample], Labels]  # one frame's boxes, in its cloud's frame


@dataclass(frozen=True, eq=False)
class PlannerLabels(Labels):
    """The boxes of a line that also says whether the planner topics went out."""

    stopped: bool = False


@dataclass(frozen=True, eq=False)
class Results:
    """Frames go by name or by stamp, as the format has it."""

    path: Path
    named: dict[str, Answer]
    stamped: list[tuple[int, Answer]]
    rest: Answer | None = None  # for the frames that it does not name, where that means "saw nothing"
    without_lidar: set[int] = field(default_factory=set)  # stamps

    def assign(self, samples: Sequence[Sample], may_miss_all: bool = False) -> list[Labels | None]:
        """Each sample's boxes, or None where there is no answer for it."""
        answers = self._by_name(samples) if self.named else self._by_stamp(samples)
        if not (any(answers) or may_miss_all):
            theirs = next(iter(self.named)) if self.named else f"stamp {self.stamped[0][0]}"
            raise PerceptionError(
                f"{self.path} has none of the {len(samples)} frames: its first is {theirs}, and theirs is "
                f"{samples[0].name} at stamp {samples[0].stamp_ns}. Give results made from these frames."
            )
        with reading(self.path, "result file"):
            return [
                answer and _checked(answer(sample), sample) for answer, sample in zip(answers, samples, strict=True)
            ]

    def _by_name(self, samples: Sequence[Sample]) -> list[Answer | None]:
        names = [frame_key(sample.name) for sample in samples]
        if twice := [name for name, count in Counter(names).items() if count > 1 and name in self.named]:
            raise PerceptionError(
                f"{self.path} has frame {twice[0]}, and so do several data sets. Score each by itself."
            )
        return [self.named.get(name, self.rest) for name in names]

    def _by_stamp(self, samples: Sequence[Sample]) -> list[Answer | None]:
        """Where stamps repeat, as they do for several inputs in one file, they are handed out in order."""
        left = sorted(self.stamped, key=lambda entry: entry[0])
        stamps = np.array([stamp for stamp, _ in left], np.int64)
        used = set()
        answers: list[Answer | None] = [None] * len(samples)
        for slop_ns, (index, sample) in product((SAME_FRAME_NS, NEAR_FRAME_NS), enumerate(samples)):
            near = range(*np.searchsorted(stamps, [sample.stamp_ns - slop_ns, sample.stamp_ns + slop_ns]))
            free = [i for i in near if i not in used]
            if slop_ns == NEAR_FRAME_NS:
                free = [i for i in free if left[i][0] in self.without_lidar]
            if free and answers[index] is None:
                _, best = min((abs(left[i][0] - sample.stamp_ns), i) for i in free)
                used.add(best)
                answers[index] = left[best][1]
        return answers


def read_results(path: Path) -> Results:
    if not path.exists():
        raise PerceptionError(f"{path} does not exist. {_EXPECTED}")
    if (path / "detections.jsonl").is_file():
        path = path / "detections.jsonl"
    results = Results(path, {}, [])
    with reading(path, "result file"):
        if path.suffix == ".jsonl":
            lines = read_lines(path)
            results.stamped.extend((int(np.int64(line["stamp_ns"])), partial(_line, line)) for line in lines)
            results.without_lidar.update(
                int(line["stamp_ns"]) for line in lines if "lidar" not in (line.get("sensors") or ["lidar"])
            )
        elif path.suffix == ".json":
            results.named.update(
                {name: partial(_nuscenes, boxes) for name, boxes in read_json(path)["results"].items()}
            )
        elif path.suffix == ".txt":
            frames = defaultdict(list)
            for row in read_rows(path):
                frames[frame_key(str(int(row[0])))].append(row)
            named: dict[str, Answer] = {name: partial(_kitti_tracks, path, rows) for name, rows in frames.items()}
            results = Results(path, named, [], partial(_kitti_tracks, path, []))
        elif is_bag(path):
            results.stamped.extend(_bag(path))
        else:
            results.named.update({frame_key(n): partial(_kitti, path / f"{n}.txt") for n in numbered(path / "*.txt")})
    if not results.named and not results.stamped:
        raise PerceptionError(f"{path} holds no results. {_EXPECTED}")
    return results


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def in_cloud(labels: Labels, frame_id: str, sample: Sample) -> Labels:
    links = {link.dst: link for link in (sample.odom_from_cloud, sample.base_from_cloud) if link}
    cloud = sample.base_from_cloud.src
    frame_id = frame_id.lstrip("/")
    if frame_id != cloud and frame_id not in links:
        raise PerceptionError(
            f"The boxes of frame {sample.name} are in {frame_id!r}. Give them in {' or '.join({cloud: 0} | links)}."
        )
    return labels if frame_id == cloud else labels.moved(links[frame_id].inverse())


def _checked(labels: Labels, sample: Sample) -> Labels:
    if not is_finite(labels.boxes):
        raise ValueError(f"a box of frame {sample.name} holds NaN or infinity")
    if len(np.unique(ids := labels.ids[labels.ids >= 0])) < len(ids):
        raise ValueError(f"two boxes of frame {sample.name} share an id")
    return labels


def _found(rows: list[list[float]], kinds: list[str], **columns: Any) -> Labels:
    """From rows of centre, size, yaw, score and velocity."""
    table = np.array(rows, float).reshape(len(rows), 10)
    boxes = replace(Boxes.of(table[:, :7], []).named(classes_of(kinds)), score=table[:, 7])
    return Labels.of(boxes, kinds, velocity=table[:, 8:], **columns)


def _line(line: dict[str, Any], sample: Sample) -> Labels:
    return in_cloud(line_labels(line), line["frame_id"], sample)


def line_labels(line: dict[str, Any]) -> Labels:
    """In the line's own frame."""
    found = line["objects"]
    rows = [[*o["center"], *o["size"], o["yaw"], o["score"], *(o.get("velocity") or _NO_VELOCITY)] for o in found]
    ids = np.array([-1 if o.get("id") is None else o["id"] for o in found], int)
    labels = _found(rows, [o["label"] for o in found], ids=ids)
    return PlannerLabels(**vars(labels), stopped=line["planner"] == "stop") if "planner" in line else labels


def _nuscenes(found: list[dict[str, Any]], sample: Sample) -> Labels:
    rows = [[*box_row(o), o["detection_score"], *o["velocity"]] for o in found]
    attributes = np.array([o.get("attribute_name", "") for o in found], str)
    return in_cloud(_found(rows, [o["detection_name"] for o in found], attributes=attributes), "odom", sample)


def _kitti_tracks(path: Path, rows: list[list[str]], sample: Sample) -> Labels:
    rows = [row for row in rows if row[2] != "DontCare"]
    return replace(_kitti(path, sample, [row[2:] for row in rows]), ids=np.array([row[1] for row in rows], int))


def _kitti(path: Path, sample: Sample, rows: list[list[str]] | None = None) -> Labels:
    if sample.sight is None:
        raise PerceptionError(f"{path} is in a camera's frame, and {sample.source.name} has none such. Give jsonl.")
    with reading(path, "KITTI result file"):
        rows = [row for row in (read_rows(path) if rows is None else rows) if row[0] != "DontCare"]
        labels = parse_labels(rows, sample.sight.rect_from_cloud)
        score = np.array([row[15] if row[15:] else 1 for row in rows], float)
    boxes = labels.boxes.named(classes_of(labels.kinds))
    return replace(labels, boxes=replace(boxes, score=score))


def _bag(path: Path) -> list[tuple[int, Answer]]:
    bag = open_recording(path)
    topics = [t for t, kind in bag.types.items() if kind == messages.DETECTIONS and t != ground_truth.TOPIC]
    topics = [topic for topic in topics if topic == "/fusion_perception/detections"] or topics
    if len(topics) != 1:
        raise PerceptionError(
            f"{path} has the Detection3DArray topics {topics}. Give a bag with one, beside ground truth."
        )
    tracks: dict[str, int] = {}
    answers: list[tuple[int, Answer]] = []
    for message in bag.messages(topics):
        found = ground_truth.read_boxes(message.value, tracks)
        answers.append((ground_truth.stamp_ns(message.value), partial(in_cloud, found, message.value.header.frame_id)))
    return answers
