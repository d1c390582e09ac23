"""One recording's work, what its result depends on, and a worker's attempt at it."""

from __future__ import annotations

import pickle
import socket
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import Rig
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import NO_ROOM
from fusion_perception.shipped import shipped
from fusion_perception.tools.batch.sources import BatchInput, digest

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]


@dataclass(frozen=True)
class Reporter:
    """How work speaks to its user. Once `stopped` says so, it has a few seconds to close its files and return."""

    say: Callable[[str], None]
    progress: Progress = lambda items, *_: items
    stopped: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class Recipe:
    """All that a result depends on, but for its recording."""

    settings: DetectorSettings
    rig: Rig
    installed: str  # a hash of the code and the pack
    key: str

    @staticmethod
    def of(settings: DetectorSettings, rig: Rig, *options: object) -> Recipe:
        """`options` are the command's own, and count by their repr."""
        folder = load_pack(settings.model).folder
        is_shipped = folder == shipped("models") / settings.model and "/" not in settings.model
        if not is_shipped:  # a worker has another working folder
            settings = settings.model_copy(update={"model": str(folder.absolute())})
        installed = _installed(settings.model)
        stated = pickle.dumps(read_calibration(rig.calibration))
        return Recipe(settings, rig, installed, digest(installed, settings, rig.model_dump_json(), stated, options))


def _installed(model: str) -> str:
    return digest(_code(), load_pack(model).card.model_dump_json())  # the card holds the networks' hashes


@cache
def _code() -> str:
    files = sorted(Path(__file__).parents[2].rglob("*"))
    return digest([file.read_bytes() for file in files if file.suffix in (".py", ".cu")])


@dataclass(frozen=True)
class Job:
    source: BatchInput
    folder: Path  # where its files belong
    recipe: Recipe
    # It is picklable, and fills the empty folder that it is given.
    work: Callable[[BatchInput, Recipe, Path, Reporter], object]
    command: str = "batch"
    released: Callable[[Path], Iterable[Path]] | None = None  # as for `OutputFolder`, where `done.json` cannot tell
    move: Callable[[Path, Path], None] | None = None  # from that folder into its own, if by rules of its own
    editable: tuple[str, ...] = ()  # patterns of files that may change without making the result stale

    def key(self) -> str | None:
        """None where an earlier result cannot be known to hold."""
        stamp = self.source.stamp()
        return None if stamp is None else digest(self.recipe.key, stamp)


@dataclass
class JobReport:
    lines: list[str] = field(default_factory=list)
    error: str | None = None  # empty for work that is void through no fault of its recording
    no_room: str | None = None
    cut_short: bool = False


def attempt(job: Job, folder: Path, reporter: Reporter) -> JobReport:
    report = JobReport()

    def stopped() -> bool:
        report.cut_short = report.cut_short or reporter.stopped()
        return report.cut_short

    try:
        folder.mkdir()
        job.work(job.source, job.recipe, folder, Reporter(reporter.say, reporter.progress, stopped))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            report.no_room = error.strerror
        report.error = "" if report.no_room or report.cut_short else reason(error, reporter.say)
        report.cut_short = False  # its files are not whole
    return report


def attempt_elsewhere(job: Job, folder: Path, running: Path) -> JobReport:
    """In a worker. `running` is a file that the command removes to stop it, which works on a full disk too."""
    host = socket.gethostname()
    lines = list[str]()
    try:
        if not running.parent.is_dir():
            raise PerceptionError(f"{host} cannot see {running.parents[2]}. Mount it at that path on every node.")
        if _installed(job.recipe.settings.model) != job.recipe.installed:
            raise PerceptionError(
                f"{host} has other code or another pack {job.recipe.settings.model!r} than the command started with. "
                "Install the same on every node, and run it again."
            )
    except PerceptionError as error:
        return JobReport(error=str(error))
    report = attempt(job, folder, Reporter(lines.append, stopped=lambda: not running.exists()))
    report.lines = lines
    return report


def reason(error: Exception, say: Callable[[str], None]) -> str:
    """Even a fault of ours, met in one bag, must not end the others."""
    if isinstance(error, PerceptionError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'}: {error.strerror or error}. Check the path and its permissions."
    say("".join(traceback.format_exception(error)))
    return f"{type(error).__name__}: {error}. This is a bug: please report it, with the lines above."
