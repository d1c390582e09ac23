"""Boxes in the form of KITTI's label files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fusion_perception.frames import Detections
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings.sample import LabelledView, Sample


def camera_poses(boxes: Boxes, rect_from_cloud: Array) -> tuple[Array, Array, Array]:
    """Bottom centre, rotation_y and alpha, by one 4 x 4 matrix for each box. It undoes `parse_labels` exactly."""
    rotation = rect_from_cloud[:, :3, :3]
    bottom = boxes.center - boxes.size * (0, 0, 0.5)
    location = np.einsum("nij,nj->ni", rotation, bottom) + rect_from_cloud[:, :3, 3]
    heading = np.stack([np.cos(boxes.yaw), np.sin(boxes.yaw)], axis=1)
    x, z = np.linalg.solve(rotation[:, ::2, :2].transpose(0, 2, 1), heading[:, :, None])[:, :, 0].T
    rotation_y = np.arctan2(-z, x)
    bearing = np.arctan2(location[:, 0], location[:, 2])
    alpha = (rotation_y - bearing + np.pi) % (2 * np.pi) - np.pi
    return location, rotation_y, alpha


def format_results(boxes: Boxes, sight: LabelledView) -> str:
    """From boxes in the cloud's frame. As the benchmark expects, it holds those of a class that show in the image."""
    location, rotation_y, alpha = camera_poses(boxes, np.tile(sight.rect_from_cloud.matrix, (len(boxes), 1, 1)))
    table = np.column_stack([alpha, sight.image_boxes(boxes), boxes.size[:, ::-1], location, rotation_y, boxes.score])
    return "".join(
        f"{name.capitalize()} -1 -1 {' '.join(f'{number:.4f}' for number in row)}\n"
        for name, row in zip(boxes.names.tolist(), table, strict=True)
        if np.isfinite(row).all() and name != "unknown"
    )


@contextmanager
def kitti_writer(folder: Path, samples: Sequence[Sample]) -> Iterator[Callable[[Detections], None]]:
    folder.mkdir()
    by_stamp = {sample.stamp_ns: sample for sample in samples}

    def write(detected: Detections) -> None:
        stamp_ns = detected.frame.stamp_ns  # a rig's time offset may have moved it
        sample = by_stamp.get(stamp_ns) or min(samples, key=lambda each: abs(each.stamp_ns - stamp_ns))
        if detected.boxes is not None and sample.sight:
            lidars = (pose.base_from_sensor for pose in detected.frame.sensor_poses if pose.kind == "lidar")
            boxes = detected.boxes.moved(next(lidars, sample.base_from_cloud).inverse())
            (folder / f"{sample.name}.txt").write_text(format_results(boxes, sample.sight))

    yield write
