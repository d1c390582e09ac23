"""A frame as one message: the header's length, a JSON header, and small arrays. Never a pickle."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from fusion_perception import frames
from fusion_perception.config.classes import ClassTable, ObjectClass
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.depth_image import DepthImage, StereoImages
from fusion_perception.geometry.ground import Ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.codes import Diagnostic
from fusion_perception.ros import ring

VERSION = 4
SMALL_BYTES = 4096
_ALIGNMENT = 8
_DTYPES = ("uint8", "int64", "float32", "float64")
_FRAME_CLASSES = (frames.SyncedFrame, frames.CalibratedFrame, frames.Detections)
_PART_CLASSES = (
    Diagnostic,
    frames.Reading,
    frames.SensorPose,
    frames.CameraImage,
    frames.Ego,
    frames.ImageBoxes,
    Boxes,
    ClassTable,
    ObjectClass,
    Ground,
    DepthImage,
    StereoImages,
    CameraModel,
    Transform,
)
_CLASSES = {kind.__name__: kind for kind in (*_FRAME_CLASSES, *_PART_CLASSES)}

Frame = TypeVar("Frame")


def encode(frame: object, shared: ring.Ring | None) -> bytes:
    """Large arrays go into the ring. Without one, all travel in the message."""
    blocks: dict[str, list[Array]] = {"message": [], "ring": []}
    content = _plain(frame, blocks, SMALL_BYTES if shared else math.inf)
    ticket = asdict(shared.write(blocks["ring"])) if shared and blocks["ring"] else None
    header = json.dumps({"version": VERSION, "ticket": ticket, "frame": content}).encode()
    return b"".join([len(header).to_bytes(4, "little"), header, *(block.data for block in blocks["message"])])


def decode(data: Any, expected: type[Frame]) -> Frame:
    message = np.frombuffer(data, np.uint8)
    try:
        end = 4 + int.from_bytes(message[:4].tobytes(), "little")
        header = json.loads(message[4:end].tobytes())
        if header["version"] != VERSION:
            raise ValueError(f"version {header['version']}, where {VERSION} is expected")
        blocks = {"message": message[end:].copy()}  # the copy is aligned
        if header["ticket"]:
            blocks["ring"] = ring.read(ring.Ticket(**header["ticket"]))
        frame = _rebuilt(header["frame"], blocks)
        if not isinstance(frame, expected):
            raise ValueError(f"a {type(frame).__name__}, where a {expected.__name__} is expected")
    except (ValueError, KeyError, TypeError) as error:
        raise PerceptionError(
            f"The previous node's message is unreadable ({error}). Run one release on all nodes."
        ) from None
    return frame


def _plain(value: Any, blocks: dict[str, list[Array]], small_bytes: float) -> Any:
    """No closure: one that calls itself is a cycle, and would keep the arrays until the next full collection."""
    if isinstance(value, np.ndarray):
        place = "ring" if value.nbytes > small_bytes else "message"
        offset = sum(map(len, blocks[place]))
        blocks[place] += [
            np.ascontiguousarray(value).reshape(-1).view(np.uint8),
            np.zeros(-value.nbytes % _ALIGNMENT, np.uint8),
        ]
        return {"in": place, "offset": offset, "dtype": str(value.dtype), "shape": value.shape}
    if is_dataclass(value):
        parts = {field.name: _plain(getattr(value, field.name), blocks, small_bytes) for field in fields(value)}
        return {"class": type(value).__name__, "fields": parts}
    return [_plain(part, blocks, small_bytes) for part in value] if isinstance(value, tuple) else value


def _rebuilt(value: Any, blocks: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return tuple(_rebuilt(part, blocks) for part in value)
    if not isinstance(value, dict):
        return value
    if "class" in value:
        return _CLASSES[value["class"]](**{name: _rebuilt(part, blocks) for name, part in value["fields"].items()})
    if value["dtype"] not in _DTYPES:
        raise ValueError(f"an array of {value['dtype']}")
    return np.frombuffer(blocks[value["in"]], value["dtype"], math.prod(value["shape"]), value["offset"]).reshape(
        value["shape"]
    )
