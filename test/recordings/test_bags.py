import subprocess
import sys

import pytest

from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.messages import serialised
from support import cli, read_lines, sample_messages


def contents(messages):
    return sorted((m.arrival_ns, m.topic, serialised(m.value)) for m in messages)


@pytest.mark.parametrize(
    ("name", "options", "opened"),
    [
        ("copy", ["--dst-storage", "mcap"], "copy/copy.mcap"),
        ("copy", ["--dst-storage", "sqlite3"], "copy"),
        ("copy", ["--dst-storage", "sqlite3"], "copy/copy.db3"),
        ("copy.bag", [], "copy.bag"),
    ],
)
def test_each_container_gives_the_same_messages(tmp_path, name, options, opened):
    write_bag(tmp_path / "source", sample_messages())
    convert = [sys.executable, "-m", "rosbags.convert", "--src", tmp_path / "source", "--dst", tmp_path / name]
    subprocess.run([*convert, *options], check=True)
    bag = open_recording(tmp_path / opened)
    assert contents(bag.messages(bag.types)) == contents(sample_messages())


def test_our_field_lists_have_upstreams_type_hashes():
    hashes = [typestore().hash_rihs01(kind) for kind in ("tf2_msgs/msg/TFMessage", "vision_msgs/msg/Detection3DArray")]
    assert [(h[7:15], h[-4:]) for h in hashes] == [("e369d0f0", "f087"), ("793f5eab", "e018")]


def test_real_bags_of_other_rigs(unpacked, tmp_path):
    bags = unpacked("other-rigs") / "bags"
    assert cli("detect", bags / "ouster_os1/test.mcap", "--out", tmp_path).returncode == 0
    assert [line["frame_id"] for line in read_lines(tmp_path)] == ["os1_lidar"] * 2
    packets = cli("detect", bags / "nebula/continental/ars548/1708578204", "--out", tmp_path)
    assert packets.returncode == 1 and "No LiDAR found" in packets.stderr and "NebulaPackets" in packets.stderr
