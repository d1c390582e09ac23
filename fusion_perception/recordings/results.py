"""The writers of `detect`. Each is a context that yields a function to call with every frame."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from fusion_perception.drawing.montage import draw_montage
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import DetectedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import LABELS, Boxes
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import bag_writer
from fusion_perception.recordings.kitti import KittiFrame
from fusion_perception.recordings.kitti_files import IMAGE_SIZE_PX, format_labels
from fusion_perception.recordings.kitti_recording import png_size
from fusion_perception.recordings.recording import Message

Write = Callable[[DetectedFrame], None]
_RATE_FRAMES = 5


def objects(boxes: Boxes) -> list[dict[str, object]]:
    return [
        {
            "label": LABELS[boxes.label[i]],
            "score": round(float(boxes.score[i]), 4),
            "center": boxes.center[i].round(3).tolist(),
            "size": boxes.size[i].round(3).tolist(),
            "yaw": round(float(boxes.yaw[i]), 4),
            "velocity": None,
            "id": None,
        }
        for i in range(len(boxes))
    ]


@contextmanager
def jsonl_writer(path: Path) -> Iterator[Write]:
    """Appends, so that several inputs share the file. A blind frame gets no line."""
    with path.open("a", encoding="utf-8") as file:

        def write(detected: DetectedFrame) -> None:
            if detected.boxes is not None:
                line = {"stamp_ns": detected.frame.stamp_ns, "frame_id": detected.frame.frame_id}
                print(json.dumps(line | {"sensors": detected.sensors, "objects": objects(detected.boxes)}), file=file)

        yield write


@contextmanager
def mcap_writer(folder: Path) -> Iterator[Write]:
    with bag_writer(folder) as store:

        def write(detected: DetectedFrame) -> None:
            if detected.boxes is not None:
                head = messages.header(detected.frame.stamp_ns, detected.frame.frame_id)
                store(
                    Message(
                        "/fusion_perception/detections",
                        detected.frame.stamp_ns,
                        messages.detections(head, detected.boxes),
                    )
                )

        yield write


@contextmanager
def kitti_writer(folder: Path, frames: Sequence[KittiFrame]) -> Iterator[Write]:
    folder.mkdir()
    by_stamp = {frame.stamp_ns: frame for frame in frames}

    def write(detected: DetectedFrame) -> None:
        if detected.boxes is not None:
            frame = by_stamp[detected.frame.stamp_ns]
            size = png_size(frame.images[2][1]) if 2 in frame.images else IMAGE_SIZE_PX
            boxes = detected.boxes.moved(detected.frame.placements[0].base_from_sensor.inverse())
            (folder / f"{frame.name}.txt").write_text(format_labels(boxes, frame.calibration, size))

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

    def write(detected: DetectedFrame) -> None:
        held.append((detected.frame.stamp_ns, draw_montage(detected, cameras, range_m)))
        if video.isOpened() or len(held) == _RATE_FRAMES:
            flush()

    try:
        yield write
        flush()
    finally:
        video.release()
