"""The nodes' parameters and topic names. Nothing here needs ROS, so `run` can check them before it starts any."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pydantic import Field

from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.interfaces import AUTOWARE

NAMESPACE = "fusion_perception"
NODES = ("ingest", "calibration", "inference", "publisher")
_RECOGNITION = "/perception/object_recognition"
# By `autoware` mode: our own topic, and then those on which Autoware reads the same. Its stock tracker reads its
# default detector's topic. Older releases read the merged one.
AUTOWARE_TOPICS = {
    "detections": (
        "detected_objects",
        f"{_RECOGNITION}/detection/objects",
        f"{_RECOGNITION}/detection/centerpoint/objects",
    ),
    "tracks": ("tracked_objects", f"{_RECOGNITION}/tracking/objects"),
    "predictions": ("predicted_objects", f"{_RECOGNITION}/objects"),
}
HOPS = ("internal/synced", "internal/calibrated", "internal/detected")
CLOCKS = "internal/clocks"  # a latched std_msgs/String: a JSON object of corrections in ns, by sensor
PROGRESS = "internal/progress"  # a latched std_msgs/String from each node: see lockstep.py
DETECTOR_DESCRIPTIONS = {
    "model": "A shipped pack's name, or a pack's folder. It changes on the inference node, while that is inactive.",
    "backend": "What runs the networks. It changes on the inference node, while that is inactive.",
    "precision": "Of the networks. It changes on the inference node, while that is inactive.",
    "range_m": "Ahead, behind and to each side. It changes on the inference node, while that is inactive.",
    "stages": "The fusion stages to use, with commas. It changes on the inference node, at any time.",
    "min_score": "The least score of a box. It changes on the inference node, at any time.",
}


class NodeSettings(DetectorSettings):
    """One set for all nodes, so that one parameter file serves them, separate or composed."""

    rig: str = Field(default="", description="A rig file. Without one, sensors are found by type and placed by TF.")
    sensors: str = Field(default="lidar,depth,camera,radar", description="The kinds of sensor to use, with commas.")
    boxes_topic: str = Field(
        default="", description="Another detector's Detection3DArray or DetectedObjects, in place of our proposals."
    )
    transport: Literal["shared_memory", "inline"] = Field(
        default="shared_memory",
        description="Between the nodes. Use inline if they run on different hosts or as other users.",
    )
    autoware: Literal["shadow", "detections", "tracks", "predictions"] = Field(
        default="shadow", description="What to publish on Autoware's own topics too."
    )
    remember: bool = Field(default=True, description="Whether to keep what is learnt of the vehicle across restarts.")
    autostart: bool = Field(
        default=True, description="Whether to become active at once, or wait for a lifecycle manager."
    )
    lockstep: bool = Field(
        default=False, description="Whether to keep step with the player, as a replay at rate 0 does."
    )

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
