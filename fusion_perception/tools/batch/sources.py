"""A command's inputs, one for each recording, in a form that another process can open."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.bag_reader import is_bag_file
from fusion_perception.recordings.inputs import bags_under, is_bag, open_recording, open_recordings
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.sample_recording import SampleRecording

_sequences = lru_cache(1)(open_recordings)  # a data set's tables can take a minute to read


@dataclass(frozen=True)
class BatchInput:
    name: str
    path: Path
    split: Path | None = None
    sequence: int | None = None  # which of a data set's recordings; None for a bag
    opened: Recording | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker has another working folder, and opens the recording itself."""
        return BatchInput, (self.name, self.path.absolute(), self.split and self.split.absolute(), self.sequence)

    def open(self) -> Recording:
        if self.sequence is None:
            return open_recording(self.path, self.split)
        return self.opened or _sequences(self.path, self.split)[self.sequence]

    def folder_name(self, *variant: object) -> str:
        """Its own name, made harmless, and a hash that keeps namesakes apart."""
        path = self.path.resolve()
        if path.name == "metadata.yaml":
            path = path.parent
        drive = Path(self.opened.samples[0].sequence).name if isinstance(self.opened, SampleRecording) else ""
        title = path.stem if drive in path.name else f"{path.stem}-{drive}"
        plain = re.sub(r"[^A-Za-z0-9_-]+", "_", title).strip("_-")[:60] or "input"
        return f"{plain}-{digest(str(path), drive, *variant)[:10]}"

    def stamp(self) -> object | None:
        """Differs once a bag's files do. None for a data set, whose files lie in too many places to vouch for."""
        if self.sequence is not None or self.split or not is_bag(self.path):
            return None
        path = self.path.parent if self.path.name == "metadata.yaml" else self.path
        try:
            files = [f for f in sorted(path.iterdir()) if is_bag(f) and f.is_file()] if path.is_dir() else [path]
            # The time of change, unlike that of modification, cannot be set back by a copy.
            stamps = [(f.name, (s := f.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for f in files]
            logs = [log.stat() for f in files if is_bag_file(f) and (log := Path(f"{f}-wal")).is_file()]
        except OSError:
            return None
        return stamps, [(log.st_size, log.st_mtime_ns) for log in logs if log.st_size]


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def expanded(path: Path) -> list[Path]:
    """The bags in a folder of bags. Anything else stays as it was named."""
    return bags_under(path) or [path]


def sources_of(inputs: Iterable[Path], split: Path | None) -> list[BatchInput]:
    """An input that cannot be read is kept, and says why when it is opened."""
    sources = []
    for path in (each for named in inputs for each in expanded(named)):
        found = [BatchInput(str(path), path, split)]
        with suppress(PerceptionError, OSError):
            if not is_bag(path):
                found = [BatchInput(r.name, path, split, i, r) for i, r in enumerate(open_recordings(path, split))]
        sources += found
    return sources
