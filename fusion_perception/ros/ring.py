"""A ring of shared-memory slots, for the points and images that are too large for DDS."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array

ROOT = Path("/dev/shm")
PREFIX = "fusion_perception-"
SLOTS = 3
_GENERATION_BYTES = 8


class Overwritten(PerceptionError):
    """The writer has lapped the reader. The frame is lost, and a newer one is on its way."""


@dataclass(frozen=True)
class Ticket:
    ring: str
    generation: int
    size: int


class Ring:
    """The writing end: a folder that only this user can enter, locked for as long as this process lives."""

    def __init__(self) -> None:
        _clear_abandoned()
        # Named only once it is locked, or another node's start could take it for abandoned.
        unnamed = Path(tempfile.mkdtemp(prefix=f".{PREFIX}", dir=ROOT))
        self._lock = os.open(unnamed, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.folder = unnamed.rename(ROOT / unnamed.name[1:])
        self._generation = 0

    def write(self, parts: Sequence[Array]) -> Ticket:
        self._generation += 1
        try:
            descriptor = os.open(self.folder / str(self._generation % SLOTS), os.O_WRONLY | os.O_CREAT, 0o600)
            with open(descriptor, "wb") as slot:
                slot.write(bytes(_GENERATION_BYTES))  # no generation while the slot is torn
                slot.flush()
                size = sum(slot.write(part.data) for part in parts)
                slot.seek(0)
                slot.write(self._generation.to_bytes(_GENERATION_BYTES, "little"))
        except OSError as error:
            raise PerceptionError(
                f"Cannot write a frame to {self.folder}: {error.strerror}. "
                "Enlarge it (Docker: --shm-size 1g), or set `transport: inline`."
            ) from None
        return Ticket(self.folder.name, self._generation, size)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        os.close(self._lock)


def read(ticket: Ticket) -> Array:
    """Copy a slot, then check that it still holds the ticket's generation."""
    if not re.fullmatch(rf"{PREFIX}\w+", ticket.ring):
        raise ValueError(f"{ticket.ring!r} names no ring")
    try:
        with (ROOT / ticket.ring / str(ticket.generation % SLOTS)).open("rb") as slot:
            size = min(ticket.size, os.fstat(slot.fileno()).st_size)
            data = np.fromfile(slot, np.uint8, size, offset=_GENERATION_BYTES)
            generation = int.from_bytes(os.pread(slot.fileno(), _GENERATION_BYTES, 0), "little")
    except OSError as error:
        raise PerceptionError(
            f"Cannot read the previous node's shared memory ({error.strerror}). "
            "If it runs on another host or as another user, set `transport: inline`."
        ) from None
    if generation != ticket.generation or len(data) != ticket.size:
        raise Overwritten("A frame was overwritten before it was read.")
    return data


def _clear_abandoned() -> None:
    for folder in ROOT.glob(f"{PREFIX}*"):
        with suppress(OSError):  # locked by its living owner, or gone already
            if folder.lstat().st_uid == os.getuid():
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(descriptor)
