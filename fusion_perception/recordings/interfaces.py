"""The field lists of the message types that ROS's pip wheels lack, and a type store that knows them."""

from __future__ import annotations

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

# Names, types and order are upstream's, so the type hashes match and stock ROS nodes connect.
FIELDS = {
    "tf2_msgs": {"TFMessage": ["geometry_msgs/TransformStamped[] transforms"]},
    "radar_msgs": {
        "RadarReturn": [
            f"float32 {name}" for name in ("range", "azimuth", "elevation", "doppler_velocity", "amplitude")
        ],
        "RadarScan": ["std_msgs/Header header", "RadarReturn[] returns"],
    },
    "vision_msgs": {
        "ObjectHypothesis": ["string class_id", "float64 score"],
        "ObjectHypothesisWithPose": ["ObjectHypothesis hypothesis", "geometry_msgs/PoseWithCovariance pose"],
        "BoundingBox3D": ["geometry_msgs/Pose center", "geometry_msgs/Vector3 size"],
        "Detection3D": [
            "std_msgs/Header header",
            "ObjectHypothesisWithPose[] results",
            "BoundingBox3D bbox",
            "string id",
        ],
        "Detection3DArray": ["std_msgs/Header header", "Detection3D[] detections"],
    },
}


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for package, messages in FIELDS.items():
        for name, fields in messages.items():
            store.register(get_types_from_msg("\n".join(fields), f"{package}/msg/{name}"))
    return store
