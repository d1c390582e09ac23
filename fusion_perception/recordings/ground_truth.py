"""Labels as ROS messages, and back. What a Detection3DArray cannot hold goes beside it, as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import messages
from fusion_perception.recordings.dataset_files import yaw_of
from fusion_perception.recordings.datasets import SOURCES
from fusion_perception.recordings.sample import Labels, Sample, Sight, Source

TOPIC = "/ground_truth"
DETAILS = "/ground_truth/details"
TEXT = "std_msgs/msg/String"
FORMAT_VERSION = 1
UPRIGHT = 0.99  # the cosine of 8 degrees
_COLUMNS = [field.name for field in fields(Labels) if field.name not in ("boxes", "kinds")]
_LABELS = {kind.lower(): label for source in SOURCES for kind, label in source.labels.items()}


def label_indices(kinds: list[str]) -> list[int]:
    """Of class names from anywhere: ours, or those of a data set that we read."""
    return [STANDARD.label(_LABELS.get(kind.lower(), "unknown")) for kind in kinds]


def source_of(name: str, kinds: set[str]) -> Source:
    """For ground truth that does not say where it came from."""
    return Source(name, "", "", {kind: _LABELS[kind.lower()] for kind in kinds if kind.lower() in _LABELS})


def base_from_cloud(lidar: Transform) -> Transform:
    """The frame of a bag's details: the leading LiDAR's, or where that is tilted, the vehicle's axes at its place."""
    if lidar.rotation[2, 2] > UPRIGHT:
        return lidar
    return Transform.from_parts(lidar.dst, "cloud", np.eye(3), lidar.translation_m)


def boxes_message(sample: Sample) -> Any:
    assert sample.labels is not None
    head = messages.header(sample.stamp_ns, sample.base_from_cloud.dst)
    message = messages.detections(head, sample.labels.boxes.moved(sample.base_from_cloud))
    for detection, track in zip(message.detections, sample.labels.ids, strict=True):
        detection.id = str(track) if track >= 0 else ""
    return message


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)


def read_boxes(message: Any, tracks: dict[str, int]) -> Labels:
    """From a Detection3DArray. `tracks` numbers the ids, and grows."""
    rows, kinds, scores, ids = [], [], [], []
    for found in message.detections:
        at = found.bbox.center.position
        turn = found.bbox.center.orientation
        size = found.bbox.size
        rows.append([at.x, at.y, at.z, size.x, size.y, size.z, *yaw_of([turn.w, turn.x, turn.y, turn.z])])
        best = max((result.hypothesis for result in found.results), key=lambda h: h.score, default=None)
        kinds.append(best.class_id if best else "unknown")
        scores.append(best.score if best else 0.0)
        ids.append(tracks.setdefault(found.id, len(tracks)) if found.id else -1)
    boxes = replace(Boxes.of(rows, label_indices(kinds)), score=np.array(scores, float))
    return Labels.of(boxes, kinds, ids=np.array(ids, int))


def details_message(sample: Sample) -> Any:
    assert sample.labels is not None
    sight = sample.sight and {
        "lens": asdict(sample.sight.intrinsics),
        "camera_from_cloud": sample.sight.camera_from_cloud.matrix.tolist(),
        "rect_from_cloud": sample.sight.rect_from_cloud.matrix.tolist(),
    }
    details = {"format_version": FORMAT_VERSION, "stamp_ns": sample.stamp_ns, "source": sample.source.name}
    details |= {"name": sample.name, "drive": sample.drive, "sequence": sample.sequence, "sight": sight}
    details |= {"kinds": sample.labels.kinds} | {name: getattr(sample.labels, name).tolist() for name in _COLUMNS}
    return messages.new("std_msgs/String", json.dumps(details))


def with_details(sample: Sample, details: dict[str, Any]) -> Sample:
    """A frame read from a bag, with all that its data set knew."""
    assert sample.labels is not None
    if details["format_version"] != FORMAT_VERSION or len(details["kinds"]) != len(sample.labels.kinds):
        raise ValueError(f"{DETAILS} is not version {FORMAT_VERSION}, or lists other objects than the boxes")
    like = {name: getattr(sample.labels, name) for name in _COLUMNS}
    columns = {name: np.array(details[name], a.dtype.type).reshape(-1, *a.shape[1:]) for name, a in like.items()}
    sight = details["sight"]
    cloud = sample.base_from_cloud.src
    return replace(
        sample,
        source=next((source for source in SOURCES if source.name == details["source"]), sample.source),
        labels=Labels(sample.labels.boxes, tuple(details["kinds"]), **columns),
        sight=sight
        and Sight(
            CameraModel(**sight["lens"] | {"distortion": tuple(sight["lens"]["distortion"])}),
            Transform("camera", cloud, np.array(sight["camera_from_cloud"])),
            Transform("rect", cloud, np.array(sight["rect_from_cloud"])),
        ),
        **{name: details[name] for name in ("name", "drive", "sequence")},
    )
