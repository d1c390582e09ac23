"""The results folder of `detect`, which is whole however the run ends."""

from __future__ import annotations

import errno
import shutil
from pathlib import Path

from fusion_perception.recordings.summary import Summary

LINES, SUMMARY = "detections.jsonl", "summary.json"
RESERVED_BYTES = 16 << 10
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def reserve(scratch: Path) -> None:
    """Room for the summary, which is written last."""
    (scratch / SUMMARY).write_bytes(b" " * RESERVED_BYTES)


def write_summary(scratch: Path, summary: Summary) -> None:
    with (scratch / SUMMARY).open("r+b") as file:
        file.write(summary.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")
        file.truncate()


def keep_whole_lines(scratch: Path) -> int:
    """After a write has failed. The other formats cannot be closed, so they go. Returns how many lines stay."""
    for path in scratch.iterdir():
        if path.name not in (LINES, SUMMARY):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    if not (scratch / LINES).exists():
        return 0
    with (scratch / LINES).open("r+b") as file:
        sizes = [len(line) for line in file if line.endswith(b"\n")]
        file.truncate(sum(sizes))
    return len(sizes)
