"""Whom to credit for a folder of images or backgrounds. Public ones are known by their folders' names."""

from dataclasses import replace
from pathlib import Path

from fusion_perception.recordings.nuscenes_classes import NUSCENES
from fusion_perception.recordings.sample import Source

KNOWN = {
    "nuscenes": replace(NUSCENES, labels={}),
    "ika": Source("ika", "RWTH Aachen University", "MIT", {}),
    "sensorscalibration": Source("SensorsCalibration", "PJLab-ADG", "Apache-2.0", {}),
    "camvid": Source("CamVid", "Brostow, Fauqueur and Cipolla", "CC BY-NC 4.0", {}),
    "vehicle_dataset": Source("Nepali vehicle annotation", "Roboflow Universe", "CC BY 4.0", {}),
    "vehicles-openimages.v1-416x416.yolov8": Source("Vehicles-OpenImages", "Roboflow Universe", "CC BY 4.0", {}),
    "traffic-cones-1": Source("Traffic cones", "Roboflow Universe", "CC BY 4.0", {}),
}


def source_of(folder: Path) -> Source:
    """By its own name or its parent's, as in CamVid/train."""
    path = folder.resolve()
    return KNOWN.get(path.name.lower()) or KNOWN.get(path.parent.name.lower(), Source(path.name, "its owner", "", {}))
