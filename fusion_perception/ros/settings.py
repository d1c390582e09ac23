"""The nodes' parameters and topic names. Nothing here needs ROS, so `run` can check them before it starts any."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.interfaces import AUTOWARE

NAMESPACE = "fusion_perception"
NODES = ("ingest", "calibration", "inference", "publisher")
# By `autoware` mode: our own topic, and the one on which Autoware reads the same.
AUTOWARE_TOPICS = {
    "detections": ("detected_objects", "/perception/object_recognition/detection/objects"),
    "tracks": ("tracked_objects", "/perception/object_recognition/tracking/objects"),
    "predictions": ("predicted_objects", "/perception/object_recognition/objects"),
}
HOPS = ("internal/synced", "internal/calibrated", "internal/detected")
CLOCKS = "internal/clocks"  # a latched std_msgs/String: a JSON object of corrections in ns, by sensor


class NodeSettings(DetectorSettings):
    """One set for all nodes, so that one parameter file serves them, separate or composed."""

    rig: str = ""
    sensors: str = "lidar,camera,radar"
    transport: Literal["shared_memory", "inline"] = "shared_memory"
    autoware: Literal["shadow", "detections", "tracks", "predictions"] = "shadow"
    remember: bool = True  # whether to keep what is learnt of the vehicle across restarts

    def check_autoware(self) -> bool:
        """Whether Autoware's messages are installed. Only shadow mode goes on without them."""
        installed = find_spec(AUTOWARE) is not None
        if not installed and self.autoware != "shadow":
            raise PerceptionError(
                f"autoware is {self.autoware!r}, and {AUTOWARE} is not installed. Source Autoware's workspace, or "
                "with ROS from pip run: python -m fusion_perception.ros.generate_messages"
            )
        return installed

    def load_rig(self) -> Rig:
        return load_rig(Path(self.rig) if self.rig else None)
