"""`detections.jsonl`. Like every writer of `detect`, this one is a context that yields a function for each frame."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fusion_perception.frames import TrackedFrame, Tracks
from fusion_perception.geometry.boxes import Boxes

Write = Callable[[TrackedFrame], None]


def box_fields(boxes: Boxes, row: int) -> dict[str, object]:
    return {
        "label": str(boxes.names[row]),
        "score": round(float(boxes.score[row]), 4),
        "center": boxes.center[row].round(3).tolist(),
        "size": boxes.size[row].round(3).tolist(),
        "yaw": round(float(boxes.yaw[row]), 4),
    }


def objects(seen: Tracks) -> list[dict[str, object]]:
    return [
        {
            **box_fields(seen.boxes, i),
            "velocity": None if np.isnan(seen.velocity[i, 0]) else (seen.velocity[i].round(2) + 0.0).tolist(),
            "id": int(seen.ids[i]),
            "age_s": round(float(seen.age_s[i]), 3),
            "confirmed": bool(seen.confirmed[i]),
        }
        for i in range(len(seen.boxes))
    ]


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
