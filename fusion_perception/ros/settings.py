"""The nodes' parameters and topic names. Nothing here needs ROS, so `run` can check them before it starts any."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from fusion_perception.calibration.rig import Rig, load_rig
from fusion_perception.inference.detector import DetectorSettings

NAMESPACE = "fusion_perception"
NODES = ("ingest", "calibration", "inference", "publisher")
HOPS = ("internal/synced", "internal/calibrated", "internal/detected")


class NodeSettings(DetectorSettings):
    """One set for all nodes, so that one parameter file serves them, separate or composed."""

    rig: str = ""
    sensors: str = "lidar,camera,radar"
    transport: Literal["shared_memory", "inline"] = "shared_memory"

    def load_rig(self) -> Rig:
        return load_rig(Path(self.rig) if self.rig else None)
