"""ROS 2 bags (MCAP, db3) and ROS 1 bags: split, compressed or damaged."""

from __future__ import annotations

import heapq
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import zstandard

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.deserialising import deserialised, presented_type
from fusion_perception.recordings.recording import Message
from fusion_perception.recordings.storage.mcap_file import McapFile
from fusion_perception.recordings.storage.part import BagFile, Channel
from fusion_perception.recordings.storage.ros1_file import Ros1File
from fusion_perception.recordings.storage.sqlite_file import SqliteFile

_STORAGES: dict[str, type[McapFile | Ros1File | SqliteFile]] = {".mcap": McapFile, ".db3": SqliteFile, ".bag": Ros1File}
_NEXT_STEP = "Copy it again if there is a whole one; what is readable is used."


def plain_name(path: Path) -> Path:
    """Without the mark of a compressed file, or of one that was still being recorded."""
    return Path(path.name.removesuffix(".zstd").removesuffix(".active"))


def is_bag_file(path: Path) -> bool:
    return plain_name(path).suffix.lower() in _STORAGES


class Bag:
    """One recording, in one or more files."""

    def __init__(self, name: str, files: Sequence[Path], may_be_empty: bool = False) -> None:
        self.name = name
        self.types: dict[str, str] = {}
        self.counts: dict[str, int] = Counter()
        self.channels: dict[str, Channel] = {}  # as stored, by topic
        self._parts: dict[Path, BagFile] = {}
        self._unopened: list[str] = []
        self._unreadable: dict[str, set[int]] = {}  # arrivals, by topic
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        for file in files:
            self._open(file)
        for part in self._parts.values():
            for number, channel in part.channels.items():
                topic = _absolute(channel.topic)
                kind = presented_type(channel)
                if part.counts[number] and self.types.setdefault(topic, kind) == kind:
                    self.counts[topic] += part.counts[number]
                    self.channels[topic] = channel
        if not (self.types or may_be_empty):
            cut_off = [file for file, part in self._parts.items() if part.cut_off]
            reasons = [*self._unopened, *(f"{file} is cut off before its first message" for file in cut_off)]
            reason = "; ".join(reasons) or f"{name} holds no messages"
            raise PerceptionError(f"{reason}. Copy or record it again.")

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        parts = [self._messages(part, topics) for part in self._parts.values()]
        return iter(heapq.merge(*parts, key=lambda message: message.arrival_ns))

    def losses(self) -> list[str]:
        """What has proved unreadable so far."""
        found = [f"{reason}, so its messages are lost. {_NEXT_STEP}" for reason in self._unopened]
        for file, part in self._parts.items():
            if part.cut_off:
                found.append(
                    f"{file} is cut off after {part.counts.total()} messages, as by a power loss. {_NEXT_STEP}"
                )
            if len(part.damaged) > part.cut_off:
                found.append(
                    f"{file} has {len(part.damaged)} damaged or oversized pieces, which are lost. {_NEXT_STEP}"
                )
        for topic, arrivals in self._unreadable.items():
            found.append(f"{len(arrivals)} messages on {topic} are no whole {self.types[topic]}. {_NEXT_STEP}")
        return found

    def _open(self, file: Path) -> None:
        if not file.is_file() or not file.stat().st_size:
            self._unopened.append(f"{file} is {'empty (0 bytes)' if file.is_file() else 'missing'}")
            return
        plain = self._decompressed(file) if file.suffix == ".zstd" else file
        try:
            self._parts[file] = _STORAGES[plain_name(file).suffix.lower()](plain)
        except PermissionError:
            raise
        except Exception as error:  # damage surfaces as any error of a container
            reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            self._unopened.append(f"{file} is cut off, damaged or not a bag ({reason:.200})")

    def _decompressed(self, file: Path) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="fusion_perception-")
        plain = Path(self._scratch.name, plain_name(file))
        with file.open("rb") as packed, plain.open("wb") as out, suppress(zstandard.ZstdError):  # the rest is cut off
            shutil.copyfileobj(zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True), out)
        return plain

    def _messages(self, part: BagFile, topics: Collection[str]) -> Iterator[Message]:
        wanted = {
            number: topic
            for number, channel in part.channels.items()
            if (topic := _absolute(channel.topic)) in topics and self.types.get(topic) == presented_type(channel)
        }
        for arrival_ns, number, data in part.records(wanted) if wanted else ():
            try:
                value = deserialised(part.channels[number], data)
            except Exception:  # each deserialiser has errors of its own
                self._unreadable.setdefault(wanted[number], set()).add(arrival_ns)
            else:
                yield Message(wanted[number], arrival_ns, value)


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")
