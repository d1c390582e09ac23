"""A ROS 1 bag, by its index or else by walking its chunks, as `rosbag reindex` does."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, Reader, ReaderError, RecordType, read_bytes, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from fusion_perception.limits import MAX_RECORD_BYTES
from fusion_perception.recordings.storage.part import Block, Channel, ChunkedFile, Record, read_at_most, unpacked

MAGIC = b"#ROSBAG V2.0\n"


class Ros1File(ChunkedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError("it does not begin as a ROS 1 bag does")
            if not self._index():
                self._walk(file)

    def read_block(self, file: BinaryIO) -> Iterator[Record]:
        compression = Header.read(file, RecordType.CHUNK).get_string("compression")
        # A chunk's size is filled in when it is closed.
        size = read_uint32(file) or min(self.path.stat().st_size - file.tell(), MAX_RECORD_BYTES)
        data = unpacked(compression, read_at_most(file, size))
        chunk = io.BytesIO(data)
        while chunk.tell() < len(data):
            header = Header.read(chunk)
            if header.get_uint8("op") == RecordType.CONNECTION:
                kind = normalize_msgtype(Header.read(chunk).get_string("type"))
                self.channels.setdefault(header.get_uint32("conn"), Channel(header.get_string("topic"), kind, "ros1"))
            else:
                yield header.get_time("time"), header.get_uint32("conn"), read_bytes(chunk, read_uint32(chunk))

    def _index(self) -> bool:
        try:
            with Reader(self.path) as reader:
                self.channels = {c.id: Channel(c.topic, c.msgtype, "ros1") for c in reader.connections}
                self.counts.update({c.id: c.msgcount for c in reader.connections})
                self.blocks = [Block(c.pos, c.start_time, c.connection_counts.keys()) for c in reader.chunk_infos]
        except Exception:  # whatever is wrong with it, the chunks still tell
            return False
        return True

    def _walk(self, file: BinaryIO) -> None:
        self.cut_off = True
        try:
            while True:
                at = file.tell()
                header = Header.read(file)
                size = read_uint32(file)
                following = file.tell() + size
                if header.get_uint8("op") == RecordType.CHUNK:
                    self.index_block(file, at)
                    if not size:
                        return
                file.seek(following)
        except (ReaderError, ValueError, MemoryError):
            return
