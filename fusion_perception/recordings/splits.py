"""Whether run_1 and run_2 are the files of one split bag, or two drives. Only their times tell."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from fusion_perception.recordings.bag_reader import plain_name
from fusion_perception.recordings.storage.mcap_file import McapFile
from fusion_perception.recordings.storage.ros1_file import Ros1File

# The gap from one file's last message to the next file's first.
MIN_GAP_NS = -500_000_000
MAX_GAP_NS = 2_000_000_000


def follow_on(files: Sequence[Path]) -> bool:
    """One such gap is enough, since files get lost. Where too few can be read, the names are believed."""
    spans = sorted(filter(None, map(_span_ns, files)))
    return len(spans) < 2 or any(
        start < next_start and MIN_GAP_NS < next_start - end < MAX_GAP_NS
        for (start, end), (next_start, _) in pairwise(spans)
    )


def _span_ns(file: Path) -> tuple[int, int] | None:
    if file.suffix == ".zstd":  # only a recorder compresses by file, and unpacking takes long
        return None
    try:
        if (suffix := plain_name(file).suffix.lower()) == ".db3":
            with closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as database:
                query = "SELECT (SELECT min(timestamp) FROM messages), (SELECT max(timestamp) FROM messages)"
                first_ns, last_ns = database.execute(query).fetchone()
            return int(first_ns), int(last_ns)
        part = (McapFile if suffix == ".mcap" else Ros1File)(file)
        first, *_ = blocks = sorted(part.blocks, key=lambda block: block.start_ns)
        part.blocks = blocks[-1:]
        return first.start_ns, max(record[0] for record in part.records(part.channels))
    except Exception:  # damage surfaces as any error of a container, and is reported when the bag is read
        return None
