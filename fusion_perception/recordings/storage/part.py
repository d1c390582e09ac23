"""One file of a bag."""

from __future__ import annotations

import bz2
import heapq
import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard

from fusion_perception.limits import MAX_RECORD_BYTES

Record = tuple[int, int, bytes | memoryview]  # arrival, channel and message


@dataclass(frozen=True)
class Channel:
    topic: str
    type: str
    encoding: str  # cdr, ros1 or protobuf
    qos: str = ""  # as rosbag2 stores it
    schema: bytes = b""


class BagFile(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Channel] = {}
        self.counts: Counter[int] = Counter()
        self.cut_off = False
        self.damaged: set[int] = set()  # where each piece that cannot be read lies

    @abstractmethod
    def records(self, channels: Collection[int]) -> Iterator[Record]:
        """In order of arrival."""


@dataclass(frozen=True)
class Block:
    offset: int
    start_ns: int
    channels: Collection[int] | None  # None if that is unknown


class ChunkedFile(BagFile):
    """A file of blocks that are read each on its own, so that a damaged one costs no other."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.blocks: list[Block] = []

    @abstractmethod
    def read_block(self, file: BinaryIO) -> Iterator[Record]:
        """The one at the file's position. It also learns the channels that the block defines."""

    def records(self, channels: Collection[int]) -> Iterator[Record]:
        due: list[tuple[int, int, int, Record]] = []  # blocks may overlap in time
        with self.path.open("rb") as file:
            for block in sorted(self.blocks, key=lambda block: block.start_ns):
                if block.channels is None or any(channel in channels for channel in block.channels):
                    while due and due[0][0] < block.start_ns:
                        yield heapq.heappop(due)[-1]
                    for index, record in enumerate(self._readable(file, block.offset)):
                        if record[1] in channels:
                            heapq.heappush(due, (record[0], block.offset, index, record))
        while due:
            yield heapq.heappop(due)[-1]

    def index_block(self, file: BinaryIO, offset: int) -> None:
        """Index a block of a file that has lost its own index."""
        if records := self._readable(file, offset):
            self.counts.update(channel for _, channel, _ in records)
            self.blocks.append(Block(offset, min(r[0] for r in records), {r[1] for r in records}))

    def _readable(self, file: BinaryIO, offset: int) -> list[Record]:
        records: list[Record] = []
        try:
            file.seek(offset)
            for record in self.read_block(file):
                records.append(record)
        except Exception:  # damage surfaces as any error of a container or a decompressor
            self.damaged.add(offset)
        return records


def read_at_most(file: BinaryIO, size: int) -> bytes:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a record of {size} bytes")
    return file.read(size)


def unpacked(compression: str, data: bytes | memoryview) -> bytes | memoryview:
    """As much as there is of it, and never more than the limit."""
    if compression in ("", "none"):
        return data
    if compression == "bz2":
        return bz2.BZ2Decompressor().decompress(data, MAX_RECORD_BYTES)
    packed = io.BytesIO(data)
    pieces = []
    size = 0
    reader = {"zstd": zstandard.ZstdDecompressor().stream_reader, "lz4": lz4.frame.open}[compression](packed)
    with suppress(EOFError):
        while piece := reader.read1(1 << 20):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_RECORD_BYTES:
                raise ValueError(f"a record of over {MAX_RECORD_BYTES} bytes")
    return b"".join(pieces)
