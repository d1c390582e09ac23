"""Engines and compiled kernels on disk, each beside its checksum."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from fusion_perception.files import staged


def cache_path(kind: str, source: str, target: str, suffix: str) -> Path:
    """`source` is all that the file is made from, and `target` what makes and runs it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusion_perception/engines"
    key = hashlib.sha256(source.encode()).hexdigest()[:16]
    return folder / f"{kind}-{key}-{re.sub(r'[^A-Za-z0-9.]+', '-', target)}{suffix}"


def read_whole(path: Path) -> bytes | None:
    try:
        data = path.read_bytes()
        checksum = path.with_suffix(".sha256").read_bytes()
    except OSError:
        return None
    return data if hashlib.sha256(data).hexdigest().encode() == checksum else None


def store(path: Path, data: bytes, report: Callable[[str], None]) -> None:
    try:
        with staged(path.parent) as scratch:
            (scratch / path.name).write_bytes(data)
            (scratch / path.name).with_suffix(".sha256").write_text(hashlib.sha256(data).hexdigest())
    except OSError as error:
        report(f"Cannot cache {path.name} in {path.parent}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder.")
