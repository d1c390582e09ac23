"""An imported network's boxes for a frame of any rig, which it is shown as its own training data looked."""

from __future__ import annotations

import numpy as np

from fusion_perception.detectors.imported.card import ImportedCard
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.nms import nms
from fusion_perception.geometry.transform import Transform
from fusion_perception.runtime import Network

MIN_BEHIND_M = 10.0  # A grid that reaches less far back has learnt only what lies ahead.
SECTOR_TURNS_RAD = np.radians([0, 90, 180, 270])
# Sectors overlap. One is run if it has points within the first bearing, and answers for boxes within the second.
SECTOR_CORE_RAD = np.radians(40)
SECTOR_EDGE_RAD = np.radians(50)
BYTE_INTENSITY = 255.0
BRIGHT_PERCENTILE = 99


def propose(card: ImportedCard, network: Network, frame: CalibratedFrame) -> Boxes:
    """In the frame's axes. The frame must have its ground."""
    assert frame.ground is not None
    level_from_base = frame.ground.level_from_cloud
    x, y, _ = level_from_base.apply(frame.lidars_m).mean(axis=0) if card.centred_on == "lidar" else np.zeros(3)
    shift = Transform.from_parts("grid", level_from_base.dst, np.eye(3), (-x, -y, card.ground_z_m))
    grid_from_base = shift @ level_from_base
    intensity = _unit_intensity(frame.points)
    forward_only = card.grid.range_m[0] > -MIN_BEHIND_M
    found = []
    for turn_rad in SECTOR_TURNS_RAD if forward_only else [0.0]:
        turned_from_base = Transform.from_rpy("grid", "grid", (0, 0, turn_rad), (0, 0, 0)) @ grid_from_base
        xyz = turned_from_base.apply(frame.points[:, :3])
        if forward_only and not _is_ahead(xyz, SECTOR_CORE_RAD).any():
            continue
        boxes = card.decode(network(card.encode(np.column_stack([xyz, intensity])))[0])
        if forward_only:
            boxes = boxes[_is_ahead(boxes.center, SECTOR_EDGE_RAD)]
        found.append(boxes.moved(turned_from_base.inverse()))
    boxes = Boxes.join(found)
    return boxes[nms(boxes)] if len(found) > 1 else boxes


def _is_ahead(xyz: Array, bearing_rad: float) -> Array:
    return np.asarray(abs(xyz[:, 1]) < np.tan(bearing_rad) * xyz[:, 0])


def _unit_intensity(points: Array) -> Array:
    """Drivers give intensity up to 1, up to 255, or in counts with no limit."""
    intensity = np.nan_to_num(points[:, 3], posinf=0).clip(min=0)
    for sensor in np.unique(points[:, 4]):
        own = points[:, 4] == sensor
        if intensity[own].max() > 1:
            intensity[own] /= max(BYTE_INTENSITY, np.percentile(intensity[own], BRIGHT_PERCENTILE))
    return np.asarray(intensity.clip(max=1))
