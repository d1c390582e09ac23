"""`--format mcap`: the topics of the publisher node, with TF, so that Foxglove or RViz shows the bag as it is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fusion_perception.frames import CalibratedFrame, CameraImage, TrackedFrame
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import bag_writer
from fusion_perception.recordings.markers import box_markers
from fusion_perception.recordings.recording import Message
from fusion_perception.recordings.results import Write
from fusion_perception.visualisation.overlay import draw_overlay

NAMESPACE = "/fusion_perception"
POINT_FIELDS = ("x", "y", "z", "intensity", "sensor")
MAX_OVERLAY_PIXELS = 250_000  # Overlays are raw images, since RViz needs a plugin for compressed ones.


@contextmanager
def results_bag_writer(folder: Path) -> Iterator[Write]:
    with bag_writer(folder) as store:

        def write(result: TrackedFrame) -> None:
            for topic, message in _messages(result):
                store(Message(topic, result.frame.stamp_ns, message))

        yield write


def _messages(result: TrackedFrame) -> Iterator[tuple[str, Any]]:
    """All bear the frame's stamp, at which the transforms hold."""
    frame = result.frame
    header = messages.header(frame.stamp_ns, frame.frame_id)
    if links := _links(frame):
        yield "/tf", messages.tf(frame.stamp_ns, links)
    yield f"{NAMESPACE}/points", messages.cloud(header, frame.points, POINT_FIELDS)
    if result.seen:
        yield f"{NAMESPACE}/detections", messages.detections(header, result.seen.boxes, result.seen)
    if result.tracks:
        yield f"{NAMESPACE}/tracks", messages.tracks(header, result.tracks, frame.ego)
    yield f"{NAMESPACE}/markers", box_markers(result)
    for camera in frame.cameras:
        size = _overlay_size(camera)
        camera_header = messages.header(frame.stamp_ns, camera.frame_id)
        camera_info = messages.camera_info(camera_header, camera.intrinsics.resized(*size))
        overlay = messages.image(camera_header, draw_overlay(camera, result.seen, size))
        yield f"{NAMESPACE}/{camera.sensor}/camera_info", camera_info
        yield f"{NAMESPACE}/{camera.sensor}/overlay", overlay


def _links(frame: CalibratedFrame) -> list[Transform]:
    """The extrinsics that were used, and the vehicle's pose where its motion is known."""
    links = [pose.base_from_sensor for pose in frame.sensor_poses]
    links += [replace(camera.camera_from_base.inverse(), src=camera.frame_id) for camera in frame.cameras]
    by_child = {link.src: replace(link, dst=frame.frame_id) for link in links if link.src != frame.frame_id}
    if frame.ego and frame.ego.source and "odom" not in (frame.frame_id, *by_child):
        by_child[frame.frame_id] = Transform("odom", frame.frame_id, frame.ego.odom_from_base.matrix)
    return list(by_child.values())


def _overlay_size(camera: CameraImage) -> tuple[int, int]:
    width = camera.intrinsics.width
    height = camera.intrinsics.height
    scale = min(math.sqrt(MAX_OVERLAY_PIXELS / (width * height)), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)
