"""Runs jobs side by side. Workers only fill scratch folders: this process delivers each result, and so only once."""

from __future__ import annotations

import shutil
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from fusion_perception.files import NO_ROOM
from fusion_perception.recordings.output import INTERRUPTED, Failure
from fusion_perception.tools.batch.cluster import RayPool, check_address
from fusion_perception.tools.batch.jobs import Job, JobReport, Reporter, attempt, attempt_elsewhere, reason
from fusion_perception.tools.batch.local import LocalPool, usual_workers
from fusion_perception.tools.batch.manifests import deliver, is_done, locked_scratch

MAX_ATTEMPTS = 3
GRACE_S = 5.0
POLL_S = 0.1


class WorkerPool(Protocol):
    size: int
    name: str

    def submit(self, call: Callable[[], JobReport]) -> Future[JobReport]:
        """The future raises only if its worker was lost."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Batch:
    workers: int | None = None
    ray: str | None = None
    here: bool = False  # in this process, one after another, and none skipped

    def __post_init__(self) -> None:
        if self.ray is not None:
            check_address(self.ray)

    def pool(self, jobs: Sequence[Job]) -> WorkerPool:
        backend = jobs[0].recipe.settings.backend
        if self.ray:
            return RayPool(self.ray, self.workers, backend)
        return LocalPool(min(self.workers or usual_workers(backend), len(jobs)))


@dataclass
class Outcome:
    """Jobs go by their folders."""

    done: set[Path] = field(default_factory=set)  # now or earlier
    failed: dict[Path, str] = field(default_factory=dict)
    cut_short: dict[Path, Path] = field(default_factory=dict)  # where what there is of them lies
    stopped: str | None = None

    def failures(self, jobs: Sequence[Job]) -> list[Failure]:
        return [Failure(name=j.source.name, error=self.failed[j.folder]) for j in jobs if j.folder in self.failed]


@contextmanager
def run_jobs(jobs: Sequence[Job], out: Path, batch: Batch, reporter: Reporter) -> Iterator[Outcome]:
    """No other run can use `out` until the block ends."""
    with locked_scratch(out) as scratch:
        distinct = list({job.folder: job for job in jobs}.values())
        run = _BatchRun(distinct, scratch, reporter, again=batch.here)
        if run.waiting and (batch.here or (len(run.keys) == 1 and not batch.ray)):
            run.in_this_process()
        elif run.waiting:
            with closing(batch.pool(run.waiting)) as pool:
                reporter.say(f"{len(run.waiting)} to do, by {pool.name}")
                for _ in reporter.progress(run.in_pool(pool), len(run.waiting), "Recordings"):
                    pass
        yield run.outcome


class _BatchRun:
    def __init__(self, jobs: Sequence[Job], scratch: Path, reporter: Reporter, again: bool) -> None:
        self._scratch = scratch
        self._running = scratch / "running"
        self._reporter = reporter
        self.keys = {job.folder: job.key() for job in jobs}  # taken first: a bag that grows meanwhile is done again
        self.outcome = Outcome({folder for folder, key in self.keys.items() if not again and is_done(folder, key)})
        self.waiting = deque(job for job in jobs if job.folder not in self.outcome.done)
        self._attempts: Counter[Path] = Counter()
        if self.outcome.done:
            reporter.say(
                f"Skipping {len(self.outcome.done)} of {len(jobs)}: finished earlier, and nothing has changed."
            )

    def in_this_process(self) -> None:
        while self.waiting and not self._stopped():
            job, folder = self._next()
            self._settle(job, folder, attempt(job, folder, self._reporter))
        self._stopped()

    def in_pool(self, pool: WorkerPool) -> Iterator[None]:
        """Yields as each job ends."""
        self._running.touch()
        busy = dict[Future[JobReport], tuple[Job, Path]]()
        deadline = float("inf")
        while (busy or (self.waiting and not self._stopped())) and time.monotonic() < deadline:
            if self._stopped():
                self._running.unlink(missing_ok=True)
                deadline = min(deadline, time.monotonic() + GRACE_S)
            while self.waiting and len(busy) < pool.size and not self._stopped():
                job, folder = self._next()
                busy[pool.submit(partial(attempt_elsewhere, job, folder, self._running))] = job, folder
            for future in wait(busy, POLL_S, FIRST_COMPLETED).done:
                job, folder = busy.pop(future)
                if not (lost := future.exception()):
                    self._settle(job, folder, future.result())
                    yield
                elif not self._stopped() and self._give_up(job, folder, lost):
                    yield
        self._stopped()

    def _stopped(self) -> bool:
        self.outcome.stopped = self.outcome.stopped or (INTERRUPTED if self._reporter.stopped() else None)
        return bool(self.outcome.stopped)

    def _next(self) -> tuple[Job, Path]:
        """A new folder for each attempt, as a worker that was given up for lost may still be writing."""
        job = self.waiting.popleft()
        self._attempts[job.folder] += 1
        return job, self._scratch / f"{job.folder.name}-{self._attempts[job.folder]}"

    def _give_up(self, job: Job, folder: Path, lost: BaseException) -> bool:
        shutil.rmtree(folder, ignore_errors=True)
        if self._attempts[job.folder] < MAX_ATTEMPTS:
            self._reporter.say(f"warning: the worker on {job.source.name} was lost. Trying again.")
            self.waiting.appendleft(job)
            return False
        last = (str(lost).strip().splitlines() or [type(lost).__name__])[-1].rstrip(".")
        text = f"Its worker was lost {MAX_ATTEMPTS} times ({last}). If memory ran out, lower --workers."
        self._settle(job, folder, JobReport(error=text))
        return True

    def _settle(self, job: Job, folder: Path, report: JobReport) -> None:
        for line in report.lines:
            self._reporter.say(line)
        if report.cut_short:
            self.outcome.cut_short[job.folder] = folder
            return
        try:
            if report.error is None:
                deliver(folder, job, self.keys[job.folder])
                self.outcome.done.add(job.folder)
        except Exception as error:
            no_room = error.strerror if isinstance(error, OSError) and error.errno in NO_ROOM else None
            report = JobReport(no_room=no_room) if no_room else JobReport(error=reason(error, self._reporter.say))
        shutil.rmtree(folder, ignore_errors=True)
        self.outcome.stopped = self.outcome.stopped or report.no_room
        if report.error:
            self.outcome.failed[job.folder] = report.error
            if len(self.keys) > 1:
                self._reporter.say(f"failed: {job.source.name}: {report.error}")
