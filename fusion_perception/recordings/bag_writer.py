"""Writing ROS 2 bags, as MCAP."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from fusion_perception.errors import PerceptionError
from fusion_perception.ingest.discovery import is_static
from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.messages import serialised
from fusion_perception.recordings.recording import Message

_UNSET = QosTime(0, 0)
# Without this, `ros2 bag play` would publish /tf_static as volatile, and no listener would connect.
_LATCHED = Qos(
    QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL,
    _UNSET, _UNSET, QosLiveliness.AUTOMATIC, _UNSET, False,
)  # fmt: skip


@contextmanager
def bag_writer(folder: Path) -> Iterator[Callable[[Message], None]]:
    """The bag appears under its name only once it is whole."""
    if folder.exists():
        raise PerceptionError(f"{folder} already exists. Remove it, or name a new folder for the bag.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    connections: dict[str, Connection] = {}
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        writer = Writer(Path(scratch, folder.name), version=8, storage_plugin=StoragePlugin.MCAP)
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)

        def write(message: Message) -> None:
            if message.topic not in connections:
                qos = [_LATCHED] if is_static(message.topic) else []
                connections[message.topic] = writer.add_connection(
                    message.topic, message.value.__msgtype__, typestore=typestore(), offered_qos_profiles=qos
                )
            writer.write(connections[message.topic], message.arrival_ns, serialised(message.value))

        with writer:
            yield write
        writer.path.rename(folder)


def write_bag(folder: Path, messages: Iterable[Message]) -> None:
    with bag_writer(folder) as write:
        for message in messages:
            write(message)
