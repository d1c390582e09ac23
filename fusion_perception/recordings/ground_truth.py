"""Labels as ROS messages, and back. What a Detection3DArray cannot hold goes beside it, as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import messages
from fusion_perception.recordings.class_names import classes_of
from fusion_perception.recordings.dataset_files import yaw_of
from fusion_perception.recordings.datasets import SOURCES
from fusion_perception.recordings.labelled.label_files import UNSURE
from fusion_perception.recordings.sample import LabelledView, Labels, Sample

TOPIC = "/ground_truth"
DETAILS = "/ground_truth/details"
TEXT = "std_msgs/msg/String"
FORMAT_VERSION = 1
MIN_UPRIGHT_COSINE = 0.99  # 8 degrees of tilt
_COLUMNS = [field.name for field in fields(Labels) if field.name not in ("boxes", "kinds")]


def base_from_cloud(lidar: Transform) -> Transform:
    """The frame of a bag's details: the leading LiDAR's, or if that is tilted, the vehicle's axes at its origin."""
    if lidar.rotation[2, 2] > MIN_UPRIGHT_COSINE:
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
        center = found.bbox.center.position
        rotation = found.bbox.center.orientation
        size = found.bbox.size
        rows.append(
            [
                center.x,
                center.y,
                center.z,
                size.x,
                size.y,
                size.z,
                *yaw_of([rotation.w, rotation.x, rotation.y, rotation.z]),
            ]
        )
        best = max((result.hypothesis for result in found.results), key=lambda h: h.score, default=None)
        kinds.append(best.class_id if best else "unknown")
        scores.append(best.score if best else 0.0)
        ids.append(tracks.setdefault(found.id, len(tracks)) if found.id else -1)
    boxes = replace(Boxes.of(rows, []).named(classes_of(kinds)), score=np.array(scores, float))
    return Labels.of(boxes, kinds, ids=np.array(ids, int))


def details_message(sample: Sample) -> Any:
    assert sample.labels is not None
    details = {
        "format_version": FORMAT_VERSION,
        "stamp_ns": sample.stamp_ns,
        "source": sample.source.name,
        "name": sample.name,
        "drive": sample.drive,
        "sequence": sample.sequence,
        "sight": sample.sight and _stored_view(sample.sight),
        "kinds": sample.labels.kinds,
    }
    columns = {name: getattr(sample.labels, name).tolist() for name in _COLUMNS}
    return messages.new("std_msgs/String", json.dumps(details | columns))


def with_details(sample: Sample, details: dict[str, Any]) -> Sample:
    """A frame read from a bag, with all that its data set knew."""
    assert sample.labels is not None
    kinds = tuple(details["kinds"])
    if details["format_version"] != FORMAT_VERSION or len(kinds) != len(sample.labels.kinds):
        raise ValueError(f"{DETAILS} is not version {FORMAT_VERSION}, or lists other objects than the boxes")
    columns = {}
    for name in _COLUMNS:
        template = getattr(sample.labels, name)
        columns[name] = np.array(details[name], template.dtype.type).reshape(-1, *template.shape[1:])
    boxes = sample.labels.boxes
    source = next((source for source in SOURCES if source.name == details["source"]), None)
    if source is None:
        # It was a labelled set, in which even a data set's word such as `van` is an own class.
        boxes = boxes.named(["unknown" if kind == UNSURE else kind for kind in kinds])
    return replace(
        sample,
        source=source or sample.source,
        labels=Labels(boxes, kinds, **columns),
        sight=details["sight"] and _read_view(details["sight"], sample.base_from_cloud.src),
        name=details["name"],
        drive=details["drive"],
        sequence=details["sequence"],
    )


def _stored_view(view: LabelledView) -> dict[str, Any]:
    return {
        "lens": asdict(view.intrinsics),
        "camera_from_cloud": view.camera_from_cloud.matrix.tolist(),
        "rect_from_cloud": view.rect_from_cloud.matrix.tolist(),
    }


def _read_view(stored: dict[str, Any], cloud_frame: str) -> LabelledView:
    intrinsics = stored["lens"] | {"distortion": tuple(stored["lens"]["distortion"])}
    return LabelledView(
        CameraModel(**intrinsics),
        Transform("camera", cloud_frame, np.array(stored["camera_from_cloud"])),
        Transform("rect", cloud_frame, np.array(stored["rect_from_cloud"])),
    )
