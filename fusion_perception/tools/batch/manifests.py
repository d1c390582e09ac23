"""`done.json` vouches for a folder's files. It is removed before they change, and written after."""

from __future__ import annotations

import fcntl
import glob
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fusion_perception.errors import PerceptionError
from fusion_perception.files import RECORD, OutputFolder, Strict
from fusion_perception.tools.batch.jobs import Job

MANIFEST = "done.json"
SCRATCH = ".partial-batch"


class Manifest(Strict):
    format_version: Literal[1] = 1
    key: str | None
    files: dict[str, tuple[int, int] | None]  # size and time of modification; None if it need only exist


def is_done(folder: Path, key: str | None) -> bool:
    manifest = _read(folder)
    if key is None or manifest is None or manifest.key != key:
        return False
    for name, recorded in manifest.files.items():
        current = _stamp(folder / name)
        if current is None or recorded not in (current, None):
            return False
    return True


def files_of(folder: Path) -> list[str]:
    """Those of its latest result."""
    manifest = _read(folder)
    return list(manifest.files) if manifest else _files(folder)


def deliver(made: Path, job: Job, key: str | None) -> None:
    """Moves a result in. What only the earlier result had goes; files that people added or changed stay."""
    folder = job.folder
    names = _files(made)
    if job.move:
        (folder / MANIFEST).unlink(missing_ok=True)
        job.move(made, folder)
    else:
        results = OutputFolder(folder, job.command, released=partial(_released, job))
        results.check(map(glob.escape, names))
        (folder / MANIFEST).unlink(missing_ok=True)
        with results.staged() as scratch:
            for path in made.iterdir():
                path.replace(scratch / path.name)
        results.remove(set(results.recorded) - {folder / name for name in names})
    stamps = {name: stamp for name in names if (stamp := _stamp(folder / name))}
    files = {name: None if any(map(Path(name).match, job.editable)) else stamp for name, stamp in stamps.items()}
    (made / MANIFEST).write_text(Manifest(key=key, files=files).model_dump_json(), encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    (made / MANIFEST).replace(folder / MANIFEST)


def _released(job: Job, folder: Path) -> list[Path]:
    manifest = _read(folder)
    stamps = manifest.files if manifest else {}
    vouched = [folder / name for name, stamp in stamps.items() if stamp and stamp == _stamp(folder / name)]
    return [*vouched, *(job.released(folder) if job.released else ())]


@contextmanager
def locked_scratch(out: Path) -> Iterator[Path]:
    """For results in the making. It lies in `out`, so that workers see it and a move is a rename."""
    if out.exists() and not out.is_dir():
        raise PerceptionError(f"{out} is a file. Name a folder for the output.")
    (scratch := out.absolute() / SCRATCH).mkdir(parents=True, exist_ok=True)
    with (scratch / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PerceptionError(f"Another run is writing to {out}. Wait for it, or name another folder.") from None
        for left in scratch.iterdir():  # by a run that was killed
            shutil.rmtree(left, ignore_errors=True)
        (own := scratch / uuid.uuid4().hex).mkdir()  # not mkdtemp, whose mode would shut out Ray's user
        try:
            yield own
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _read(folder: Path) -> Manifest | None:
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        return None


def _files(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path.name != RECORD)


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else None
