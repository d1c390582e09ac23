"""Depth finds obstacles without any network, so a frame that has depth is not blind, whatever the detector."""

from __future__ import annotations

from dataclasses import replace

from fusion_perception.frames import KINDS, Detections
from fusion_perception.geometry.boxes import Boxes


def with_depth_counted(detections: Detections) -> Detections:
    """A LiDAR that gave no boxes stays blind, since depth sees too little to stand in for it."""
    frame = detections.frame
    if not frame.depths or (detections.boxes is None and len(frame.lidars_m)):
        return detections
    kinds = {*detections.sensors, *(frame.present[name] for depth in frame.depths for name in depth.sensors)}
    boxes = replace(Boxes.of([], []), frame=frame.frame_id) if detections.boxes is None else detections.boxes
    return replace(detections, boxes=boxes, sensors=tuple(kind for kind in KINDS if kind in kinds))
