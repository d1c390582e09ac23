"""MCAP, by its summary or else by walking its records. The libraries' readers give up at the first damage."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from rosbags.typesys.msg import normalize_msgtype

from fusion_perception.limits import MAX_RECORD_BYTES
from fusion_perception.recordings.storage.part import Block, Channel, ChunkedFile, Record, read_at_most, unpacked

MAGIC = b"\x89MCAP0\r\n"
_HEAD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H4xQ8x")
_CHUNK = struct.Struct("<16xQII")
_READ = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK)


class McapFile(ChunkedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, records.Schema] = {}
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError("it does not begin as MCAP does")
            if not self._index(file):
                self._walk(file)

    def read_block(self, file: BinaryIO) -> Iterator[Record]:
        opcode, size = _HEAD.unpack(file.read(_HEAD.size))
        body = memoryview(read_at_most(file, size))
        if opcode != Opcode.CHUNK:
            yield from self._record(opcode, size, body)
            return
        whole_size, crc, length = _CHUNK.unpack_from(body)
        if whole_size > MAX_RECORD_BYTES:
            raise ValueError(f"a chunk of {whole_size} bytes")
        at = _CHUNK.size + length
        data = memoryview(unpacked(str(body[_CHUNK.size : at], "ascii"), body[at + 8 :]))
        cut_off = len(body) < size
        if not cut_off and (len(data) != whole_size or (crc and zlib.crc32(data) != crc)):
            raise ValueError("a chunk is not as it was written")
        while len(data):
            opcode, size = _HEAD.unpack_from(data)
            yield from self._record(opcode, size, data[_HEAD.size : _HEAD.size + size])
            data = data[_HEAD.size + size :]

    def _record(self, opcode: int, size: int, body: memoryview) -> Iterator[Record]:
        if len(body) < size:
            raise EOFError
        if opcode == Opcode.MESSAGE:
            channel, arrival_ns = _MESSAGE.unpack_from(body)
            yield arrival_ns, channel, body[_MESSAGE.size :]
        elif opcode == Opcode.SCHEMA:
            schema = records.Schema.read(ReadDataStream(io.BytesIO(body)))
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            self._learn(records.Channel.read(ReadDataStream(io.BytesIO(body))))

    def _learn(self, channel: records.Channel) -> None:
        schema = self._schemas.get(channel.schema_id)
        encoding = channel.message_encoding
        name = schema.name if schema else ""
        if schema and encoding == "ros1":
            name = normalize_msgtype(name)
        qos = channel.metadata.get("offered_qos_profiles", "")
        self.channels.setdefault(
            channel.id, Channel(channel.topic, name, encoding, qos, schema.data if schema else b"")
        )

    def _index(self, file: BinaryIO) -> bool:
        try:
            file.seek(0)
            summary = SeekingReader(file, record_size_limit=MAX_RECORD_BYTES).get_summary()
        except Exception:  # whatever is wrong with it, the records still tell
            return False
        if not (summary and summary.chunk_indexes and summary.channels and summary.statistics):
            return False
        self._schemas = summary.schemas
        for channel in summary.channels.values():
            self._learn(channel)
        self.counts.update(summary.statistics.channel_message_counts)
        self.blocks = [
            Block(index.chunk_start_offset, index.message_start_time, index.message_index_offsets.keys() or None)
            for index in summary.chunk_indexes
            if self.counts
        ]
        return bool(self.blocks)

    def _walk(self, file: BinaryIO) -> None:
        at = len(MAGIC)
        end = file.seek(0, io.SEEK_END)
        self.cut_off = True
        while at + _HEAD.size <= end:
            file.seek(at)
            opcode, size = _HEAD.unpack(file.read(_HEAD.size))
            if opcode in (0, Opcode.DATA_END):  # a power loss may leave zeros
                self.cut_off = not opcode
                return
            if opcode in _READ:
                self.index_block(file, at)
            at += _HEAD.size + size
