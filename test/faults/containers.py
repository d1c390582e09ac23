"""Messages written into each kind of bag, by the libraries' own writers."""

from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin

from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.messages import serialised

CHUNK_BYTES = 30_000


def write_mcap(path, recorded, compression="zstd", **options):
    with path.open("wb") as file:
        writer = McapWriter(file, CHUNK_BYTES, CompressionType[compression.upper()], **options)
        channels = {}
        writer.start("ros2")
        for m in recorded:
            if m.topic not in channels:
                schema = writer.register_schema(m.value.__msgtype__, "ros2msg", b"")
                channels[m.topic] = writer.register_channel(m.topic, "cdr", schema)
            writer.add_message(channels[m.topic], m.arrival_ns, getattr(m.value, "raw", None) or serialised(m.value), 0)
        writer.finish()
    return path


def write_ros1(path, recorded, compression=None):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = CHUNK_BYTES
    if compression:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    _write(writer, recorded, lambda value: typestore().cdr_to_ros1(serialised(value), value.__msgtype__))
    return path


def write_db3(folder, recorded, mode=None):
    writer = rosbag2.Writer(folder, version=8, storage_plugin=StoragePlugin.SQLITE3)
    if mode:
        writer.set_compression(CompressionMode[mode.upper()], CompressionFormat.ZSTD)
    _write(writer, recorded, serialised)
    return next(folder.glob("*.db3*"))


def _write(writer, recorded, encode):
    with writer:
        types = {m.topic: m.value.__msgtype__ for m in recorded}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=typestore()) for topic, kind in types.items()
        }
        for m in recorded:
            writer.write(connections[m.topic], m.arrival_ns, encode(m.value))


WRITERS = {
    "mcap": lambda folder, recorded: write_mcap(folder / "a_0.mcap", recorded, "none"),
    "mcap, zstd": lambda folder, recorded: write_mcap(folder / "a_0.mcap", recorded),
    "mcap, lz4": lambda folder, recorded: write_mcap(folder / "a_0.mcap", recorded, "lz4"),
    "mcap, no chunks": lambda folder, recorded: write_mcap(folder / "a_0.mcap", recorded, use_chunking=False),
    "db3": lambda folder, recorded: write_db3(folder / "a", recorded),
    "db3, messages compressed": lambda folder, recorded: write_db3(folder / "a", recorded, "message"),
    "db3, file compressed": lambda folder, recorded: write_db3(folder / "a", recorded, "file"),
    "ROS 1": lambda folder, recorded: write_ros1(folder / "a.bag", recorded),
    "ROS 1, bz2": lambda folder, recorded: write_ros1(folder / "a.bag", recorded, "bz2"),
    "ROS 1, lz4": lambda folder, recorded: write_ros1(folder / "a.bag", recorded, "lz4"),
}
