"""What the data set readers share: clear errors for damaged files, splits, and image sizes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

from fusion_perception.errors import PerceptionError

Item = TypeVar("Item")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise PerceptionError(f"{error.filename or path} is missing. Restore this {kind}.") from None
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, EOFError, ElementTree.ParseError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise PerceptionError(f"{path} is not a whole {kind} ({reason:.200}). Restore it from its source.") from None


def read_rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def frame_key(name: str) -> str:
    """Frame 7 may be written with any number of leading zeros."""
    return name.lstrip("0") or "0" if name.isdecimal() else name


def chosen(frames: Mapping[str, Item], split: Path | None, origin: Path) -> list[Item]:
    """Of frames by name, those that a split file lists, in its order."""
    if split is None:
        return list(frames.values())
    with reading(split, "split file"):
        wanted = dict.fromkeys(frame_key(row[0]) for row in read_rows(split))
    if not wanted:
        raise PerceptionError(f"{split} is empty. List one frame name or number on each line.")
    by_key = {frame_key(name): frame for name, frame in frames.items()}
    if missing := [name for name in wanted if name not in by_key]:
        raise PerceptionError(
            f"{split} names {len(missing)} frames that {origin} lacks, first {missing[0]:.60}. "
            f"Use a split that fits, with names such as {next(iter(frames))}."
        )
    return [by_key[name] for name in wanted]
