"""A sensor is judged by its data and its frame. Every sensor-like topic is used, or named with the reason."""

from dataclasses import replace

import numpy as np
import pytest
from faults.rewrites import is_camera, is_sweep, split_in_two

from fusion_perception.config.rig import Rig
from fusion_perception.frames import KINDS
from fusion_perception.ingest.clouds import stamp_of
from fusion_perception.ingest.discovery import CLOUD, COMPRESSED_IMAGE, IMAGE
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.recordings import messages
from fusion_perception.runner import OfflineRunner
from support import Memory, sample_messages


def topics_of(synchroniser):
    return [sensor.topic for sensor in synchroniser.sensors.values()]


def run(recorded):
    runner = OfflineRunner(Memory(recorded), Rig())
    return list(runner.calibrated()), runner.synchroniser


def named_alike(second):
    names = {"/simulated/lidar/points": "/velodyne_points", "/zz_second/points": second}
    return [replace(m, topic=names.get(m.topic, m.topic)) for m in split_in_two(sample_messages())]


@pytest.mark.parametrize("second", ["/velodyne_points2", "/rear/points_filtered", "/ground_lidar/points"])
def test_a_second_lidar_is_known_by_its_frame(second):
    frames, synchroniser = run(named_alike(second))
    assert len(frames[-1].points) == len(run(sample_messages())[0][-1].points) and not synchroniser.left_out


def test_live_a_first_message_tells_a_second_lidar_from_a_second_stage():
    recorded = named_alike("/velodyne_points2")
    first, second = (next(m for m in recorded if m.topic == f"/velodyne_points{end}") for end in ("", "2"))
    types = dict.fromkeys([first.topic, second.topic, "/velodyne_points_filtered"], CLOUD)
    synchroniser = Synchroniser(Rig(), KINDS)
    assert synchroniser.connect(types) == types
    for topic, cloud in zip(types, (first.value, second.value, first.value), strict=True):
        synchroniser.offer(topic, cloud, first.arrival_ns)
    assert list(synchroniser.connect(types)) == topics_of(synchroniser) == [first.topic, second.topic]
    assert list(synchroniser.left_out) == ["/velodyne_points_filtered"]


def laser(count, height_m):
    angles = np.linspace(-2, 2, count)
    points = np.column_stack([9 * np.cos(angles), 5 * np.sin(angles), np.full(count, height_m)])
    return lambda stamp_ns: messages.cloud(messages.header(stamp_ns, "laser"), points, "xyz")


def depth_image(stamp_ns):
    head = messages.header(stamp_ns, "stereo")
    return messages.new("sensor_msgs/Image", head, 32, 32, "16UC1", 0, 64, np.ones(2048, np.uint8))


@pytest.mark.parametrize(
    ("message", "reason"),
    [(laser(360, 0), "one plane"), (laser(1080, 0.6), "one plane"), (depth_image, "depth")],
    ids=["planar laser", "planar laser, raised", "a thermal image, perhaps"],
)
def test_what_cannot_be_used_is_known_by_its_data_and_never_leads(message, reason):
    extra = [replace(m, topic="/a", value=message(stamp_of(m.value) + 7)) for m in sample_messages() if is_sweep(m)]
    frames, synchroniser = run(sorted([*sample_messages(), *extra], key=lambda m: m.arrival_ns))
    assert [frame.stamp_ns for frame in frames] == [m.arrival_ns for m in extra]
    assert "/a" not in topics_of(synchroniser) and reason in synchroniser.left_out["/a"]
    assert [(each.source, each.code) for each in synchroniser.faults(None)] == [("/a", "topic_left_out")]


def test_a_colour_camera_is_used_whatever_its_name():
    renamed = [replace(m, topic=m.topic.replace("simulated", "long_range")) for m in sample_messages() if is_camera(m)]
    others = [m for m in sample_messages() if not is_camera(m)]
    frames, _ = run(sorted(others + renamed, key=lambda m: m.arrival_ns))
    assert [camera.sensor for camera in frames[-1].cameras] == ["long_range_camera"]


def test_every_sensor_like_topic_is_used_or_named():
    used = {"/points": CLOUD, "/front/image_raw/compressed": COMPRESSED_IMAGE, "/front/depth/image_rect_raw": IMAGE}
    unused = {
        "/front/image_raw/zstd": (COMPRESSED_IMAGE, "same camera as /front/image_raw/compressed"),
        "/front/image_raw/ffmpeg": ("ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "same camera"),
        "/rear/image_raw/zstd": (COMPRESSED_IMAGE, "publish raw, JPEG"),
        "/front/depth/points": (CLOUD, "same depth camera"),
        "/hesai/packets": ("pandar_msgs/msg/PandarScan", "through their driver"),
        "/scan": ("sensor_msgs/msg/LaserScan", "planar laser"),
        "/map/points": (CLOUD, "a map"),
    }
    synchroniser = Synchroniser(Rig(), KINDS)
    synchroniser.connect(used | {topic: kind for topic, (kind, _) in unused.items()} | {"/imu": "sensor_msgs/msg/Imu"})
    assert topics_of(synchroniser) == list(used) and synchroniser.left_out.keys() == unused.keys()
    assert all(reason in synchroniser.left_out[topic] for topic, (_, reason) in unused.items())


def test_hesais_packets_alone_get_the_advice_to_play_them_through_their_driver():
    synchroniser = Synchroniser(Rig(), KINDS)
    synchroniser.connect({"/hesai/packets": "pandar_msgs/msg/PandarScan"})
    (diagnostic,) = synchroniser.faults(None)
    assert "play them through their driver" in diagnostic.text
