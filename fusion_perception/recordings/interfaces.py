"""The field lists of the message types that ROS's pip wheels lack, and a type store that knows them."""

from __future__ import annotations

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

AUTOWARE = "autoware_perception_msgs"
LIVOX = "livox_ros_driver2"
_POSE, _TWIST, _ACCEL = (f"geometry_msgs/{name}WithCovariance" for name in ("Pose", "Twist", "Accel"))
_LABELS = "UNKNOWN CAR TRUCK BUS TRAILER MOTORCYCLE BICYCLE PEDESTRIAN ANIMAL HAZARD OVER_DRIVABLE UNDER_DRIVABLE"
_ORIENTATIONS = "UNAVAILABLE SIGN_UNKNOWN AVAILABLE"


def _numbered(names: str) -> list[str]:
    return [f"uint8 {name}={number}" for number, name in enumerate(names.split())]


def _autoware_objects(stage: str, kinematics: list[str]) -> dict[str, list[str]]:
    return {
        f"{stage}ObjectKinematics": kinematics,
        f"{stage}Object": [
            *([] if stage == "Detected" else ["unique_identifier_msgs/UUID object_id"]),
            "float32 existence_probability",
            "ObjectClassification[] classification",
            f"{stage}ObjectKinematics kinematics",
            "Shape shape",
        ],
        f"{stage}Objects": ["std_msgs/Header header", f"{stage}Object[] objects"],
    }


# Names, types and order are upstream's, so the type hashes match and stock ROS nodes connect.
FIELDS = {
    "tf2_msgs": {"TFMessage": ["geometry_msgs/TransformStamped[] transforms"]},
    "radar_msgs": {
        "RadarReturn": [
            f"float32 {name}" for name in ("range", "azimuth", "elevation", "doppler_velocity", "amplitude")
        ],
        "RadarScan": ["std_msgs/Header header", "RadarReturn[] returns"],
        "RadarTrack": [
            *(f"uint16 {name}={number}" for number, name in enumerate(("NO_CLASSIFICATION", "STATIC", "DYNAMIC"))),
            "unique_identifier_msgs/UUID uuid",
            "geometry_msgs/Point position",
            *(f"geometry_msgs/Vector3 {name}" for name in ("velocity", "acceleration", "size")),
            "uint16 classification",
            *(f"float32[6] {name}_covariance" for name in ("position", "velocity", "acceleration", "size")),
        ],
        "RadarTracks": ["std_msgs/Header header", "RadarTrack[] tracks"],
    },
    LIVOX: {
        "CustomPoint": [
            "uint32 offset_time",
            *(f"float32 {axis}" for axis in "xyz"),
            *(f"uint8 {name}" for name in ("reflectivity", "tag", "line")),
        ],
        "CustomMsg": [
            "std_msgs/Header header",
            "uint64 timebase",
            "uint32 point_num",
            "uint8 lidar_id",
            "uint8[3] rsvd",
            "CustomPoint[] points",
        ],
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
    AUTOWARE: {
        "ObjectClassification": [*_numbered(_LABELS), "uint8 label", "float32 probability"],
        "Shape": [
            *_numbered("BOUNDING_BOX CYLINDER POLYGON"),
            "uint8 type",
            "geometry_msgs/Polygon footprint",
            "geometry_msgs/Vector3 dimensions",
        ],
        "PredictedPath": ["geometry_msgs/Pose[] path", "builtin_interfaces/Duration time_step", "float32 confidence"],
        **_autoware_objects(
            "Detected",
            [
                *_numbered(_ORIENTATIONS),
                f"{_POSE} pose_with_covariance",
                "bool has_position_covariance",
                "uint8 orientation_availability",
                f"{_TWIST} twist_with_covariance",
                "bool has_twist",
                "bool has_twist_covariance",
            ],
        ),
        **_autoware_objects(
            "Tracked",
            [
                *_numbered(_ORIENTATIONS),
                f"{_POSE} pose_with_covariance",
                f"{_TWIST} twist_with_covariance",
                f"{_ACCEL} acceleration_with_covariance",
                "uint8 orientation_availability",
                "bool is_stationary",
            ],
        ),
        **_autoware_objects(
            "Predicted",
            [
                f"{_POSE} initial_pose_with_covariance",
                f"{_TWIST} initial_twist_with_covariance",
                f"{_ACCEL} initial_acceleration_with_covariance",
                "PredictedPath[] predicted_paths",
            ],
        ),
    },
}
# These are only read from bags. Live, the camera's driver brings its package.
VIDEO_FIELDS = {
    "ffmpeg_image_transport_msgs": {
        "FFMPEGPacket": [
            "std_msgs/Header header",
            "int32 width",
            "int32 height",
            "string encoding",
            "uint64 pts",
            "uint8 flags",
            "bool is_bigendian",
            "uint8[] data",
        ],
    },
    "foxglove_msgs": {
        "CompressedVideo": ["builtin_interfaces/Time timestamp", "string frame_id", "uint8[] data", "string format"],
    },
}


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for package, messages in (FIELDS | VIDEO_FIELDS).items():
        for name, fields in messages.items():
            store.register(get_types_from_msg("\n".join(fields), f"{package}/msg/{name}"))
    return store
