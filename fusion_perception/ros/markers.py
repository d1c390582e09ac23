"""Boxes, ids, speeds, arrows and paths as markers for stock RViz."""

from __future__ import annotations

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from fusion_perception.frames import TrackedFrame, Tracks
from fusion_perception.geometry.arrays import Array
from fusion_perception.tracking.paths import predict_paths
from fusion_perception.visualisation.overlay import SHOWN_MPS, caption, colour_of, edges_of

LINE_M = 0.08
ARROW_M = 0.2
TEXT_M = 0.7
ARROW_S = 1.0
PATH_S = 3.0
FAINT = 0.35


def box_markers(item: TrackedFrame) -> MarkerArray:
    """DELETEALL leads, and a lifetime clears the last boxes if the node dies."""
    stamp_ns = item.frame.stamp_ns
    seen = item.seen
    tracks = item.tracks
    header = Header(stamp=Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9), frame_id=item.frame.frame_id)
    markers = [Marker(header=header, action=Marker.DELETEALL)]

    def add(name: str, kind: int, of: Tracks, row: int, points: Array, alpha: float = 1.0) -> Marker:
        red, green, blue = (part / 255 for part in colour_of(of.boxes.label[row]))
        marker = Marker(header=header, ns=name, id=int(of.ids[row]), type=kind, lifetime=Duration(sec=1))
        marker.color = ColorRGBA(r=red, g=green, b=blue, a=alpha)
        marker.scale.x = LINE_M
        marker.points = [Point(x=x, y=y, z=z) for x, y, z in points.tolist()]
        markers.append(marker)
        return marker

    if seen:
        for row, (corners, path) in enumerate(zip(seen.boxes.corners(), predict_paths(seen, PATH_S), strict=True)):
            add("boxes", Marker.LINE_LIST, seen, row, corners[edges_of(seen, row).ravel()])
            centre = seen.boxes.center[row]
            if words := caption(seen, row):
                text = add("labels", Marker.TEXT_VIEW_FACING, seen, row, corners[:0])
                # x is the width of a space
                text.text = words
                text.scale.x = TEXT_M / 3
                text.scale.z = TEXT_M
                text.pose.position = Point(x=centre[0].item(), y=centre[1].item(), z=corners[4, 2].item() + TEXT_M)
            if np.hypot(*seen.velocity[row]) > SHOWN_MPS:
                tip = centre + np.append(seen.velocity[row], 0) * ARROW_S
                size = add("velocities", Marker.ARROW, seen, row, np.stack([centre, tip])).scale
                size.x = ARROW_M
                size.y = 3 * ARROW_M
                size.z = 3 * ARROW_M
                path[:, 2] = corners[0, 2]
                add("paths", Marker.LINE_STRIP, seen, row, path, 2 * FAINT)
    if seen and tracks:
        corners = tracks.boxes.corners()
        for row in np.flatnonzero(~np.isin(tracks.ids, seen.ids)).tolist():
            add("coasting", Marker.LINE_LIST, tracks, row, corners[row, edges_of(tracks, row).ravel()], FAINT)
    return MarkerArray(markers=markers)
