"""What the data set readers share: clear errors for damaged files, splits, and quaternions."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform

Item = TypeVar("Item")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise PerceptionError(f"{error.filename or path} is missing. Restore this {kind}.") from None
    except (
        ValueError,
        KeyError,
        IndexError,
        TypeError,
        AttributeError,
        OverflowError,
        ElementTree.ParseError,
    ) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise PerceptionError(f"{path} is not a whole {kind} ({reason:.200}). Restore it from its source.") from None


def read_rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def frame_key(name: str) -> str:
    """Frame 7 may be written with any number of leading zeros."""
    if not name.isdecimal():
        return name
    return name.lstrip("0") or "0"


def chosen(
    frames: Sequence[Item], names: Callable[[Item], Sequence[str]], split: Path | None, origin: Path
) -> list[Item]:
    """The frames that a split file lists, in its order. Each goes by its own name, and may go by its sequence's."""
    if split is None:
        return list(frames)
    known: dict[str, list[int]] = {}
    for index, frame in enumerate(frames):
        for name in names(frame):
            known.setdefault(frame_key(name), []).append(index)
    wanted = _split_names(split, known)
    if not wanted:
        raise PerceptionError(f"{split} is empty. List one frame name or number on each line.")
    if missing := [name for name in wanted if name not in known]:
        raise PerceptionError(
            f"{split} names {len(missing)} frames that {origin} lacks, first {missing[0]:.60}. "
            f"Use a split that fits, with names such as {names(frames[0])[0]}."
        )
    return [frames[index] for index in dict.fromkeys(index for name in wanted for index in known[name])]


def _split_names(split: Path, known: Container[str]) -> list[str]:
    """Spaces, commas and semicolons part names, unless the whole line is one. A `#` begins a comment."""
    with reading(split, "split file"):
        data = split.read_bytes()
        lines = data.decode(json.detect_encoding(data)).splitlines()
    names: list[str] = []
    for line in map(str.strip, lines):
        names += [line] if line in known else re.findall(r"[^\s,;]+", line.partition("#")[0])
    return [frame_key(name) for name in names]


def numbered(*patterns: Path) -> list[str]:
    """The numbers that name the files which match, each once and in order."""
    stems = {path.stem for pattern in patterns for path in pattern.parent.glob(pattern.name)}
    return sorted(filter(str.isdecimal, stems), key=int)


def folders_with(path: Path, marker: str) -> list[Path]:
    """The folders that hold this file: the given one, or those up to three levels below it."""
    for depth in range(4):
        if found := sorted(path.glob("*/" * depth + marker)):
            return [file.parents[marker.count("/")] for file in found]
    return []


def rigid(dst: str, src: str, wxyz: Sequence[float], translation_m: Sequence[float]) -> Transform:
    """Data sets put a quaternion's w first."""
    return Transform.from_quaternion(dst, src, [*wxyz[1:], wxyz[0]], translation_m)


def yaw_of(wxyz: ArrayLike) -> Array:
    """Where each of (N, 4) quaternions turns the x axis, seen from above."""
    w, x, y, z = np.reshape(np.asarray(wxyz, float), (-1, 4)).T
    return np.asarray(np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z))
