"""ROS 2 bags (MCAP, db3), ROS 1 bags, and MCAP files of ROS 1 messages."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcap.reader import make_reader
from rosbags import rosbag1, rosbag2

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.interfaces import typestore
from fusion_perception.recordings.recording import Message

SUFFIXES = (".mcap", ".db3", ".bag")
_REPAIRS = {".mcap": "`mcap recover`", ".db3": "`sqlite3 FILE .recover`", ".bag": "`rosbag reindex`"}


class Bag:
    """One recording, in one or more parts: files, or a folder with metadata.yaml."""

    def __init__(self, name: str, parts: list[Path]) -> None:
        self.name, self._parts = name, parts
        self.types: dict[str, str] = {}
        self.counts: dict[str, int] = Counter()
        for part in parts:
            with _reading(part):
                for topic, kind, count in _topics(part):
                    if count:
                        self.types[_absolute(topic)] = kind
                        self.counts[_absolute(topic)] += count
        if not self.types:
            raise PerceptionError(f"{name} holds no messages. Record it again.")

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        parts = [self._messages(part, topics) for part in self._parts if topics]
        return iter(heapq.merge(*parts, key=lambda message: message.arrival_ns))

    def _messages(self, part: Path, topics: Collection[str]) -> Iterator[Message]:
        store = typestore()
        with _reading(part):
            ros1 = isinstance(_reader(part), rosbag1.Reader) or _is_ros1_mcap(part)
            for topic, arrival_ns, data in _records(part, topics):
                kind = self.types[_absolute(topic)]
                value = store.deserialize_cdr(store.ros1_to_cdr(data, kind) if ros1 else data, kind)
                yield Message(_absolute(topic), arrival_ns, value)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except Exception as error:  # damage surfaces as any error of a container, a decompressor or a deserialiser
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        suffix = next((file.suffix for file in [path, *path.glob("*")] if file.suffix in _REPAIRS), ".mcap")
        raise PerceptionError(
            f"{path} is cut off, damaged or not a bag ({reason:.200}). "
            f"Copy it again, or repair it with {_REPAIRS[suffix]}."
        ) from None


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def _is_ros1_mcap(path: Path) -> bool:
    """rosbags refuses this profile, so the mcap library reads it."""
    if path.suffix != ".mcap" or path.is_dir():
        return False
    with path.open("rb") as file:
        return bool(make_reader(file).get_header().profile == "ros1")


def _reader(path: Path) -> rosbag1.Reader | rosbag2.Reader:
    return rosbag1.Reader(path) if path.suffix == ".bag" and path.is_file() else rosbag2.Reader(path)


def _topics(path: Path) -> list[tuple[str, str, int]]:
    if not _is_ros1_mcap(path):
        with _reader(path) as reader:
            return [(c.topic, c.msgtype, c.msgcount) for c in reader.connections]
    with path.open("rb") as file:
        summary = make_reader(file).get_summary()
    if summary is None or summary.statistics is None:
        raise ValueError("it has no index")
    counts = summary.statistics.channel_message_counts
    return [
        (c.topic, summary.schemas[c.schema_id].name.replace("/", "/msg/"), counts.get(c.id, 0))
        for c in summary.channels.values()
    ]


def _records(path: Path, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
    if _is_ros1_mcap(path):
        with path.open("rb") as file:
            for _, channel, record in make_reader(file).iter_messages([*topics, *(topic[1:] for topic in topics)]):
                yield channel.topic, record.log_time, record.data
        return
    with _reader(path) as reader:
        if connections := [c for c in reader.connections if _absolute(c.topic) in topics]:
            for connection, arrival_ns, data in reader.messages(connections):
                yield connection.topic, arrival_ns, data
