"""The results folder of `detect`, which is whole however the run ends."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from pydantic import ValidationError

from fusion_perception.files import Strict
from fusion_perception.recordings.summary import InputSummary, Summary

LINES = "detections.jsonl"
SUMMARY = "summary.json"
BY_BAG = "by-bag"
INTERRUPTED = "Interrupted"
RESERVED_BYTES = 16 << 10
_OURS = re.compile(r"detections\.jsonl|(detections|kitti)(-\d+)?|video(-\d+)?\.mp4")


class Failure(Strict):
    name: str
    error: str


class Joined(InputSummary):
    number: int  # its place among the inputs, which its other files bear
    folder: str | None = None  # of its own results


class JoinedSummary(Summary):
    inputs: list[Joined] = []  # type: ignore[assignment]
    failed: list[Failure] | None = None


def names_of(formats: Collection[str], suffix: str = "") -> list[str]:
    """Glob patterns of what a run writes for one recording."""
    by_format = {
        "jsonl": [LINES],
        "mcap": [f"detections{suffix}/detections.mcap", f"detections{suffix}/metadata.yaml"],
        "kitti": [f"kitti{suffix}/*.txt"],
        "video": [f"video{suffix}.mp4"],
    }
    return [SUMMARY, *(name for each in formats for name in by_format[each])]


def reserve(scratch: Path) -> None:
    """Room for the summary, which is written last."""
    (scratch / SUMMARY).write_bytes(b" " * RESERVED_BYTES)


def write_summary(scratch: Path, summary: Summary) -> None:
    with (scratch / SUMMARY).open("r+b") as file:
        file.write(summary.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")
        file.truncate()


def read_summary(folder: Path) -> Summary | None:
    """That of one recording, if it got as far as a frame."""
    try:
        summary = Summary.model_validate_json((folder / SUMMARY).read_bytes())
    except (OSError, ValidationError):
        return None
    return summary if summary.inputs[0].frames else None


def join(scratch: Path, folder: Path, files: Iterable[str], suffix: str) -> None:
    """Adds one recording's results to those of all. Its lines are copied, and its other files linked."""
    for name in files:
        if name == LINES:
            with (folder / name).open("rb") as own, (scratch / name).open("ab") as joined:
                shutil.copyfileobj(own, joined)
        elif name != SUMMARY:
            top, *below = Path(name).parts
            target = scratch.joinpath(f"{Path(top).stem}{suffix}{Path(top).suffix}", *below)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(folder / name, target)
            except OSError:  # not every file system can
                shutil.copyfile(folder / name, target)


def left_over(out: Path, written: Iterable[str]) -> list[str]:
    """Results of an earlier run that this one did not replace."""
    return sorted({path.name for path in out.iterdir() if _OURS.fullmatch(path.name)} - set(written))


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
