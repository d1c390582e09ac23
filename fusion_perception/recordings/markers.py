"""Boxes, ids, speeds, arrows and paths as markers, for stock RViz and Foxglove. They are built without ROS."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fusion_perception.frames import TrackedFrame, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings import messages
from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.messages import new
from fusion_perception.tracking.paths import predict_paths
from fusion_perception.visualisation.overlay import SHOWN_MPS, caption, colour_of, edges_of

LINE_M = 0.08
ARROW_M = 0.2
TEXT_M = 0.7
ARROW_S = 1.0
PATH_S = 3.0
LIFETIME_S = 1
COASTING_ALPHA = 0.35
PATH_ALPHA = 0.7
# The types and actions of visualization_msgs/Marker.
ARROW = 0
LINE_STRIP = 4
LINE_LIST = 5
TEXT_VIEW_FACING = 9
ADD = 0
DELETEALL = 3


def box_markers(result: TrackedFrame) -> Any:
    """A MarkerArray. DELETEALL leads, and a lifetime clears the last boxes if the node dies."""
    header = messages.header(result.frame.stamp_ns, result.frame.frame_id)
    markers = [_blank_marker(header, DELETEALL)]
    if result.seen:
        markers += _seen_markers(header, result.seen)
    if result.seen and result.tracks:
        tracks = result.tracks
        corners = tracks.boxes.corners()
        for row in np.flatnonzero(~np.isin(tracks.ids, result.seen.ids)).tolist():
            edges = corners[row, edges_of(tracks, row).ravel()]
            markers.append(_marker(header, "coasting", LINE_LIST, tracks, row, edges, COASTING_ALPHA))
    return new("visualization_msgs/MarkerArray", markers)


def _seen_markers(header: Any, seen: Tracks) -> Iterator[Any]:
    for row, (corners, path) in enumerate(zip(seen.boxes.corners(), predict_paths(seen, PATH_S), strict=True)):
        yield _marker(header, "boxes", LINE_LIST, seen, row, corners[edges_of(seen, row).ravel()])
        center = seen.boxes.center[row]
        if text := caption(seen, row):
            label = _marker(header, "labels", TEXT_VIEW_FACING, seen, row, corners[:0])
            label.text = text
            label.scale = new("geometry_msgs/Vector3", TEXT_M / 3, 0.0, TEXT_M)  # x is the width of a space
            label.pose = messages.pose(center[0], center[1], corners[4, 2] + TEXT_M, 0.0)
            yield label
        if np.hypot(*seen.velocity[row]) > SHOWN_MPS:
            tip = center + np.append(seen.velocity[row], 0) * ARROW_S
            arrow = _marker(header, "velocities", ARROW, seen, row, np.stack([center, tip]))
            arrow.scale = new("geometry_msgs/Vector3", ARROW_M, 3 * ARROW_M, 3 * ARROW_M)
            yield arrow
            path[:, 2] = corners[0, 2]
            yield _marker(header, "paths", LINE_STRIP, seen, row, path, PATH_ALPHA)


def _marker(header: Any, namespace: str, kind: int, tracks: Tracks, row: int, points: Array, alpha: float = 1.0) -> Any:
    red, green, blue = (part / 255 for part in colour_of(tracks.boxes.label[row]))
    marker = _blank_marker(header, ADD)
    marker.ns = namespace
    marker.id = int(tracks.ids[row])
    marker.type = kind
    marker.scale.x = LINE_M
    marker.color = new("std_msgs/ColorRGBA", red, green, blue, alpha)
    marker.lifetime.sec = LIFETIME_S
    marker.points = [new("geometry_msgs/Point", x, y, z) for x, y, z in points.tolist()]
    return marker


def _blank_marker(header: Any, action: int) -> Any:
    """Humble's Marker and Jazzy's have the same fields."""
    return typestore().types["visualization_msgs/msg/Marker"](
        header=header,
        ns="",
        id=0,
        type=ARROW,
        action=action,
        pose=messages.pose(0.0, 0.0, 0.0, 0.0),
        scale=new("geometry_msgs/Vector3", 0.0, 0.0, 0.0),
        color=new("std_msgs/ColorRGBA", 0.0, 0.0, 0.0, 0.0),
        lifetime=new("builtin_interfaces/Duration", 0, 0),
        frame_locked=False,
        points=[],
        colors=[],
        texture_resource="",
        texture=messages.compressed_image(messages.header(0, ""), "", b""),
        uv_coordinates=[],
        text="",
        mesh_resource="",
        mesh_file=new("visualization_msgs/MeshFile", "", np.zeros(0, np.uint8)),
        mesh_use_embedded_materials=False,
    )
