"""The writers of `detect`. Each is a context that yields a function to call with every frame."""

from __future__ import annotations

import errno
import json
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.frames import TrackedFrame, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import bag_writer
from fusion_perception.recordings.recording import Message
from fusion_perception.visualisation.montage import draw_montage

Write = Callable[[TrackedFrame], None]
_RATE_FRAMES = 5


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


@contextmanager
def mcap_writer(folder: Path) -> Iterator[Write]:
    with bag_writer(folder) as store:

        def write(detected: TrackedFrame) -> None:
            stamp_ns, ego = detected.frame.stamp_ns, detected.frame.ego
            head = messages.header(stamp_ns, detected.frame.frame_id)
            if seen := detected.seen:
                store(Message("/fusion_perception/detections", stamp_ns, messages.detections(head, seen.boxes, seen)))
            if detected.tracks:
                store(Message("/fusion_perception/tracks", stamp_ns, messages.tracks(head, detected.tracks, ego)))

        yield write


@contextmanager
def video_writer(path: Path, cameras: Sequence[str], range_m: float) -> Iterator[Write]:
    """Plays at the recording's own rate, which the first few frames tell."""
    held: list[tuple[int, Array]] = []
    video = cv2.VideoWriter()

    def flush() -> None:
        if held and not video.isOpened():
            period_ns = statistics.median([b[0] - a[0] for a, b in pairwise(held)] or [1e8])
            rate = float(np.clip(round(1e9 / max(period_ns, 1)), 1, 60))
            if not video.open(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, held[0][1].shape[1::-1]):
                raise PerceptionError(
                    f"OpenCV cannot write {path.name}. Install opencv-python-headless, or leave out --video."
                )
        while held:
            video.write(cv2.cvtColor(held.pop(0)[1], cv2.COLOR_RGB2BGR))

    def write(detected: TrackedFrame) -> None:
        held.append((detected.frame.stamp_ns, draw_montage(detected, cameras, range_m)))
        if video.isOpened() or len(held) == _RATE_FRAMES:
            flush()

    try:
        yield write
        flush()
    finally:
        opened = video.isOpened()
        video.release()
    if opened and not cv2.VideoCapture(str(path)).isOpened():  # OpenCV does not say when a write fails
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path.name)
