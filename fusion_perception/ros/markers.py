"""Boxes as markers for stock RViz."""

from __future__ import annotations

from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from fusion_perception.drawing.overlay import COLOURS
from fusion_perception.geometry.boxes import EDGES, LABELS, Boxes

LINE_M, TEXT_M = 0.08, 0.6


def box_markers(stamp_ns: int, frame_id: str, boxes: Boxes) -> MarkerArray:
    """DELETEALL leads, and a lifetime clears the last boxes if the node dies."""
    header = Header(stamp=Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9), frame_id=frame_id)
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for index, corners in enumerate(boxes.corners()):
        red, green, blue = (part / 255 for part in COLOURS[boxes.label[index]])
        shared = {
            "header": header,
            "id": index,
            "lifetime": Duration(sec=1),
            "color": ColorRGBA(r=red, g=green, b=blue, a=1.0),
        }
        lines = Marker(ns="boxes", type=Marker.LINE_LIST, **shared)
        lines.points = [Point(x=x, y=y, z=z) for x, y, z in corners[EDGES.ravel()].tolist()]
        lines.scale.x = LINE_M
        text = Marker(ns="labels", type=Marker.TEXT_VIEW_FACING, **shared)
        text.text, text.scale.z = f"{LABELS[boxes.label[index]]} {boxes.score[index]:.2f}", TEXT_M
        x, y, z = corners[4:].mean(axis=0).tolist()
        text.pose.position = Point(x=x, y=y, z=z + TEXT_M)
        markers += [lines, text]
    return MarkerArray(markers=markers)
