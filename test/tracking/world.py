"""Small made-up worlds for the tracker, and drives for the whole pipeline."""

from dataclasses import replace
from functools import cache

import numpy as np
from tracking.planted import SHAPES, plant

from fusion_perception.config.classes import STANDARD
from fusion_perception.frames import CalibratedFrame, Detections, Ego, SensorPose
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings import messages
from fusion_perception.recordings.recording import Message
from fusion_perception.simulator.sensors import START_NS, SimulatedLidar, drive
from fusion_perception.simulator.street import EGO_SPEED_MPS, odom_from_base

MOUNT = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (1, 0, 1.875))
CUBE_X_M = 15.0  # in the lane of the simulated street


def pose(x, y, yaw=0.0, dst="odom"):
    return Transform.from_rpy(dst, "base_link", (0, 0, yaw), (x, y, 0))


def ego_at(seconds, speed_mps=10.0, turn_rps=0.0):
    twist = np.array([speed_mps, 0, 0, 0, 0, turn_rps])
    if not turn_rps:
        return Ego(pose(speed_mps * seconds, 0), 0, "tf", twist)
    radius = speed_mps / turn_rps
    yaw = turn_rps * seconds
    return Ego(pose(radius * np.sin(yaw), radius * (1 - np.cos(yaw)), yaw), 0, "tf", twist)


def boxes(*places, label="car", score=0.9):
    """From x, y and yaw."""
    kind = STANDARD.label(label)
    found = Boxes.of([[x, y, 0.8, *STANDARD.size_m[kind], yaw] for x, y, yaw in places], [kind] * len(places))
    return replace(found, score=np.full(len(places), score))


def frame_of(seconds, found, ego=None, points=None, sensors=("lidar",), epoch=0, **more):
    """By default with a ring of points all round."""
    ring = 10 * np.exp(1j * np.linspace(0, 2 * np.pi, 3600, endpoint=False))
    xyz = np.column_stack([ring.real, ring.imag, np.zeros(3600)]) if points is None else points
    stamp_ns = round(seconds * 1e9)
    radar = more.pop("radar", np.zeros((0, 5)))
    sensor_poses = tuple(SensorPose(name, "radar" if name == "radar" else "lidar", stamp_ns, MOUNT) for name in sensors)
    cloud = np.pad(xyz, ((0, 0), (0, 2))).astype(np.float32)
    frame = CalibratedFrame(stamp_ns, epoch, "base_link", cloud, radar.astype(np.float32), sensor_poses, (), ego, ())
    return Detections(frame, found, ("lidar",), (), **more)


def twist_message(stamp_ns, linear, angular=(0, 0, 0), frame_id="base_link"):
    parts = (messages.new("geometry_msgs/Vector3", *map(float, each)) for each in (linear, angular))
    twist = messages.new("geometry_msgs/Twist", *parts)
    return messages.new("geometry_msgs/TwistStamped", messages.header(stamp_ns, frame_id), twist)


def map_from_base(seconds):
    """The street runs along +y, and the localisation jumps on the way."""
    jump = (2.0, -1.5) if seconds > 0.55 else (0, 0)
    return Transform.from_rpy("map", "odom", (0, 0, np.pi / 2), (500 + jump[0], 80 + jump[1], 0)) @ odom_from_base(
        seconds
    )


@cache
def autoware_drive():
    """One second towards a cube, with Autoware's tree, which has no `odom`, and its twist topic."""
    recorded = []
    for message in drive([SimulatedLidar("/points", MOUNT)], 1.0):
        at_ns = message.arrival_ns
        seconds = (message.arrival_ns - START_NS) / 1e9
        if message.topic == "/tf":
            recorded.append(Message("/vehicle/twist", at_ns, twist_message(at_ns, (EGO_SPEED_MPS, 0, 0))))
            message = replace(message, value=messages.tf(at_ns, [map_from_base(seconds)]))
        elif message.topic == "/points":
            cube = (odom_from_base(seconds) @ MOUNT).inverse().apply(SHAPES["cube"] + (CUBE_X_M, 0, 0))
            points = plant(decode_lidar(message.value)[:, :3], np.zeros(3), cube)[0]
            message = replace(message, value=messages.cloud(message.value.header, points, "xyz"))
        recorded.append(message)
    return tuple(recorded)
