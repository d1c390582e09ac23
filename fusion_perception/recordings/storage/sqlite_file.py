"""A db3 file, read row by row so that a lost page costs only its own rows."""

from __future__ import annotations

import sqlite3
from array import array
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from fusion_perception.limits import MAX_RECORD_BYTES
from fusion_perception.recordings.storage.part import BagFile, Channel, Record

MAX_LOST_ROWS = 20_000  # in a row, before the rest counts as gone
_PAGE_SIZE = slice(16, 18)
_PAGE_COUNT = slice(28, 32)


class SqliteFile(BagFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            head = file.read(32)
        stated_bytes = int.from_bytes(head[_PAGE_SIZE], "big") * int.from_bytes(head[_PAGE_COUNT], "big")
        self.cut_off = stated_bytes > path.stat().st_size
        with closing(self._connect()) as database:
            topics = database.execute("SELECT * FROM topics")
            for row in topics:
                fields = dict(zip((column[0] for column in topics.description), row, strict=True))
                topic, kind, encoding, qos = (
                    str(fields.get(key, "")) for key in ("name", "type", "serialization_format", "offered_qos_profiles")
                )
                self.channels[fields["id"]] = Channel(topic, kind, encoding, qos)
            rows = self._rows(database)
        self._table = rows[np.argsort(rows[:, 2], kind="stable")]  # id, channel and arrival
        self.counts.update(rows[:, 1].tolist())

    def records(self, channels: Collection[int]) -> Iterator[Record]:
        with closing(self._connect()) as database:
            for row in self._table[np.isin(self._table[:, 1], list(channels))]:
                number, channel, arrival_ns = row.tolist()
                try:
                    query = "SELECT data FROM messages WHERE id = ? AND typeof(data) = 'blob' AND length(data) <= ?"
                    (data,) = database.execute(query, (number, MAX_RECORD_BYTES)).fetchone()
                except (sqlite3.Error, TypeError):
                    self.damaged.add(number)
                else:
                    yield arrival_ns, channel, data

    def _connect(self) -> sqlite3.Connection:
        # After a power loss the newest rows are still in the write-ahead log, which `immutable` would ignore.
        log = self.path.with_name(f"{self.path.name}-wal")
        mode = "mode=ro" if log.is_file() and log.stat().st_size else "immutable=1"
        database = sqlite3.connect(f"{self.path.absolute().as_uri()}?{mode}", uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema = ON")  # or a file shorter than its header says is refused whole
        return database

    def _rows(self, database: sqlite3.Connection) -> np.ndarray:
        if database.execute("SELECT type FROM sqlite_master WHERE name = 'messages'").fetchone() != ("table",):
            raise ValueError("it has no table of messages")
        values = array("q")
        first = 0
        failures = 0
        query = "SELECT id, topic_id, timestamp FROM messages WHERE id >= ? ORDER BY id"
        while failures < MAX_LOST_ROWS:
            # One row alone, after a failure: the driver reads a row ahead, and would lose the last good one.
            with suppress(sqlite3.Error, TypeError):
                for row in database.execute(query + (" LIMIT 1" if failures else ""), (first,)):
                    if row[0] < first:
                        break
                    values.extend(array("q", row))
                    first = row[0] + 1
                    failures = -1 if failures else 0
                else:
                    if failures >= 0:
                        break
            if failures > 0:
                self.cut_off = True
                first += 1
            failures += 1
        return np.array(values, np.int64).reshape(-1, 3)
