"""`detections.jsonl`. Like every writer of `detect`, this one is a context that yields a function for each frame."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fusion_perception.frames import TrackedFrame, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

Write = Callable[[TrackedFrame], None]


def box_fields(boxes: Boxes) -> list[dict[str, object]]:
    columns = {
        "label": boxes.names,
        "score": boxes.score.astype(float).round(4),
        "center": boxes.center.round(3),
        "size": boxes.size.round(3),
        "yaw": boxes.yaw.astype(float).round(4),
    }
    return _rows(columns)


def objects(seen: Tracks) -> list[dict[str, object]]:
    velocity = seen.velocity.round(2) + 0.0
    tracked = _rows({"velocity": velocity, "id": seen.ids, "age_s": seen.age_s.round(3), "confirmed": seen.confirmed})
    for row in np.flatnonzero(np.isnan(velocity[:, 0])):
        tracked[row]["velocity"] = None
    return [box | track for box, track in zip(box_fields(seen.boxes), tracked, strict=True)]


def _rows(columns: dict[str, Array]) -> list[dict[str, object]]:
    lists = (column.tolist() for column in columns.values())
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]


@contextmanager
def jsonl_writer(path: Path) -> Iterator[Write]:
    """Appends, so that several inputs share the file. A blind frame gets no line."""
    with path.open("a", encoding="utf-8") as file:

        def write(detected: TrackedFrame) -> None:
            if detected.seen:
                line = {
                    "stamp_ns": detected.frame.stamp_ns,
                    "frame_id": detected.frame.frame_id,
                    "sensors": detected.sensors,
                    "health": {name: status.state for name, status in detected.health.sensors.items()},
                    "planner": "go" if detected.tracks else "stop",
                    "objects": objects(detected.seen),
                }
                print(json.dumps(line), file=file)

        yield write
