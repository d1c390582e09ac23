"""Bags that are split, compressed, cut off or damaged."""

import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import zstandard
from faults import layouts
from faults.containers import WRITERS, write_db3, write_mcap, write_ros1
from faults.rewrites import is_sweep, with_points
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from mcap.writer import Writer

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.clouds import decode_lidar, decode_sweep
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.messages import serialised
from fusion_perception.recordings.recording import Message
from fusion_perception.runner import OfflineRunner
from support import sample_messages

RECORDED = with_points(sample_messages(12), lambda points: points[::12])


def contents(recorded):
    return sorted((m.arrival_ns, m.topic, serialised(m.value)) for m in recorded)


WHOLE = contents(RECORDED)


def read(path):
    bag = open_recording(path)
    found = list(bag.messages(bag.types))
    assert [m.arrival_ns for m in found] == sorted(m.arrival_ns for m in found)
    return contents(found), " ".join(bag.losses())


@pytest.mark.parametrize("kind", WRITERS)
def test_whole_without_its_metadata_and_then_cut_off(tmp_path, kind):
    file = WRITERS[kind](tmp_path, RECORDED)
    assert read(file.parent) == (WHOLE, "")
    (file.parent / "metadata.yaml").unlink(missing_ok=True)
    assert read(file.parent) == read(file) == (WHOLE, "")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    found, losses = read(file)
    assert set(found) < set(WHOLE) and len(found) > 0.55 * len(WHOLE) and "is cut off" in losses
    pipeline = OfflineRunner(open_recording(file), Rig())
    assert sum(len(frame.cameras) for frame in pipeline.calibrated()) >= 6 and "is cut off" in pipeline.faults()[0].text


@pytest.mark.parametrize("kind", ["mcap, zstd", "db3", "ROS 1, lz4"])
def test_damage_in_the_middle_costs_only_what_lay_there(tmp_path, kind):
    file = WRITERS[kind](tmp_path, RECORDED)
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        opened.write(bytes(9000))
    found, losses = read(file)
    assert 0.7 * len(WHOLE) < len(found) < len(WHOLE) and found[-1] == WHOLE[-1] and losses


def test_split_files_are_one_bag_and_a_lost_or_empty_one_is_named(tmp_path):
    half = len(RECORDED) // 2
    for number, part in enumerate((RECORDED[:half], RECORDED[half:])):
        for folder in ("one", "two"):
            (tmp_path / folder).mkdir(exist_ok=True)
        write_ros1(tmp_path / f"one/run_2024-05-0{number + 1}-10-00-00_{number}.bag{'.active' * number}", part)
        write_mcap(tmp_path / f"two/run_{9 + number}.mcap", part)
    assert read(tmp_path / "one") == read(tmp_path / "two") == (WHOLE, "")
    (tmp_path / "two/run_11.mcap").touch()
    (tmp_path / "two/metadata.yaml").write_text("rosbag2_bagfile_information: {relative_file_paths: [../run_8.mcap]}")
    found, losses = read(tmp_path / "two")
    assert found == WHOLE and "two/run_8.mcap is missing" in losses and "run_11.mcap is empty" in losses
    (tmp_path / "two/metadata.yaml").write_text("rosbag2_bagfile_information: {relative_fi")
    assert read(tmp_path / "two")[0] == WHOLE


def test_rows_that_a_power_loss_left_in_the_write_ahead_log_are_read(tmp_path):
    with closing(sqlite3.connect(write_db3(tmp_path / "a", RECORDED))) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages SELECT id + 1000, topic_id, timestamp + 2e9, data FROM messages")
        database.commit()
        shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns("*-shm", "*.yaml"))
    assert len(read(tmp_path / "b")[0]) == 2 * len(WHOLE)


def stored(m, raw, kind=None):
    return replace(m, value=SimpleNamespace(raw=raw, __msgtype__=kind or m.value.__msgtype__))


def test_a_message_that_lies_or_unpacks_without_end_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("fusion_perception.recordings.storage.part.MAX_RECORD_BYTES", 1 << 22)
    first, second = list(filter(is_sweep, RECORDED))[:2]
    lying = serialised(first.value).replace(struct.pack("<I", len(first.value.data)) * 2, b"\xff" * 8)
    bad = {
        id(first): stored(first, lying),
        id(second): stored(second, zstandard.compress(serialised(second.value) + bytes(1 << 23))),
    }
    found, losses = read(write_mcap(tmp_path / "a.mcap", [bad.get(id(m), m) for m in RECORDED]))
    assert len(found) == len(WHOLE) - 2 and "2 messages on /simulated/lidar/points" in losses


def test_a_bag_of_livoxs_own_messages_is_a_lidar(tmp_path):
    points = decode_lidar(next(filter(is_sweep, RECORDED)).value)
    raw = layouts.livox_bytes(10**9, "livox_frame", points, np.linspace(0, 0.1, len(points)))
    bag = write_mcap(
        tmp_path / "a.mcap", [stored(Message("/livox/lidar", 10**9, None), raw, "livox_ros_driver2/msg/CustomMsg")]
    )
    (frame,) = OfflineRunner(open_recording(bag), Rig()).calibrated()
    assert frame.frame_id == "livox_frame" and np.array_equal(frame.points[:, :3], points[:, :3])


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        (None, [[1, 2, 3, 4], [6, 7, 8, 9]]),
        ({"position": {"z": 2}}, [[1, 2, 5, 4], [6, 7, 10, 9]]),
        ({"position": {"x": 10}, "orientation": {"z": 0.5**0.5, "w": 0.5**0.5}}, [[8, 1, 3, 4], [3, 6, 8, 9]]),
    ],
)
def test_a_foxglove_cloud_is_read_by_the_schema_in_the_file_and_placed_by_its_pose(tmp_path, pose, expected):
    stamp = descriptor_pb2.FileDescriptorProto()
    ours = descriptor_pb2.FileDescriptorProto(name="f.proto", package="foxglove")
    timestamp_pb2.DESCRIPTOR.CopyToProto(stamp)
    ours.dependency.append(stamp.name)
    field = ours.message_type.add(name="PackedElementField")
    cloud = ours.message_type.add(name="PointCloud")
    plain = [(field, "name", 1, 9), (field, "offset", 2, 7), (field, "type", 3, 5), (cloud, "frame_id", 2, 9)]
    for of, name, number, kind in [*plain, (cloud, "point_stride", 4, 7), (cloud, "data", 6, 12)]:
        of.field.add(name=name, number=number, type=kind, label=1)
    cloud.field.add(name="timestamp", number=1, type=11, type_name=".google.protobuf.Timestamp", label=1)
    cloud.field.add(name="fields", number=5, type=11, type_name=".foxglove.PackedElementField", label=3)
    vector = ours.message_type.add(name="Vector")
    for number, name in enumerate("xyzw", 1):
        vector.field.add(name=name, number=number, type=1, label=1)
    pose_type = ours.message_type.add(name="Pose")
    for number, name in enumerate(("position", "orientation"), 1):
        pose_type.field.add(name=name, number=number, type=11, type_name=".foxglove.Vector", label=1)
    cloud.field.add(name="pose", number=3, type=11, type_name=".foxglove.Pose", label=1)
    points = np.arange(1, 11, dtype="<f4").reshape(2, 5)
    fields = [{"name": name, "offset": 4 * i, "type": 7} for i, name in enumerate(("x", "y", "z", "intensity", "ring"))]
    kind = message_factory.GetMessages([stamp, ours], descriptor_pool.DescriptorPool())["foxglove.PointCloud"]
    value = kind(
        timestamp={"seconds": 5}, frame_id="LIDAR_TOP", pose=pose, point_stride=20, fields=fields, data=points.tobytes()
    )
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        schema = descriptor_pb2.FileDescriptorSet(file=[stamp, ours]).SerializeToString()
        channel = writer.register_channel(
            "/LIDAR_TOP", "protobuf", writer.register_schema("foxglove.PointCloud", "protobuf", schema)
        )
        writer.add_message(channel, 5 * 10**9, value.SerializeToString(), 0)
        writer.finish()
    (found,) = open_recording(tmp_path / "a.mcap").messages(["/LIDAR_TOP"])
    assert found.value.header.stamp.sec == 5
    np.testing.assert_allclose(decode_sweep(found.value)[0], expected, atol=1e-6)
