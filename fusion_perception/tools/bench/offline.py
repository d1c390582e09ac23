"""Times what `detect` does, step by step, in a process of its own."""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Kind
from fusion_perception.process_tuning import settle_memory, tune_process
from fusion_perception.recordings import results
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.runner import OfflineRunner
from fusion_perception.timer import Timer
from fusion_perception.tools.bench.figures import Offline, Spread

WARM_UP_FRAMES = 2  # they load the compiled loops, and count towards the start instead


@dataclass(frozen=True)
class BenchJob:
    recording: Path
    rig: Path | None
    kinds: Collection[Kind]
    settings: DetectorSettings

    def pipeline(self, timer: Timer = lambda _: None) -> OfflineRunner:
        return OfflineRunner(open_recording(self.recording), load_rig(self.rig), self.kinds, timer=timer)


class Stopwatch:
    """Stages overlap, so each thread has its own timer. A step counts for the frame that comes out next."""

    def __init__(self) -> None:
        self.frames: list[dict[str, float]] = []
        self._steps: dict[str, float] = defaultdict(float)
        self._last_s: dict[int, float] = {}

    def timer(self, step: str) -> None:
        now_s, thread = time.perf_counter(), threading.get_ident()
        if step != "wait":
            self._steps[step] += now_s - self._last_s.get(thread, now_s)
        self._last_s[thread] = now_s

    def end_frame(self) -> None:
        steps = self._steps
        self._steps = defaultdict(float)
        self.frames.append(steps)


def time_offline(job: BenchJob, frames: int) -> Offline:
    """The recording is repeated until it has given so many frames."""
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(_time, job, frames).result()


def _time(job: BenchJob, frames: int) -> Offline:
    tune_process()  # these two as `detect` does
    settle_memory()
    watch, own = Stopwatch(), psutil.Process()
    detector = load_detector(job.settings, lambda _: None, watch.timer)
    sizes: list[tuple[int, int]] = []
    totals: list[float] = []
    start_s, dropped = 0.0, 0
    with results.jsonl_writer(Path(os.devnull)) as write:
        while len(sizes) < frames + WARM_UP_FRAMES:
            pipeline, before = job.pipeline(watch.timer), len(sizes)
            last_s = time.perf_counter()
            for tracked in pipeline.run(detector):
                write(tracked)
                watch.timer("write")
                if tracked.boxes is None:
                    continue
                watch.end_frame()
                totals.append(time.perf_counter() - last_s)
                last_s += totals[-1]
                start_s = start_s or time.clock_gettime(time.CLOCK_BOOTTIME) - own.create_time() + psutil.boot_time()
                sizes.append((len(tracked.frame.points), len(tracked.frame.cameras)))
                if len(sizes) == frames + WARM_UP_FRAMES:
                    break
            else:
                dropped += pipeline.sweeps - (len(sizes) - before)
            if not sizes:
                raise PerceptionError(f"{job.recording} gives no boxes to time. Run `doctor` on it.")
    timed = watch.frames[WARM_UP_FRAMES:]
    totals = totals[WARM_UP_FRAMES:]
    points, cameras = np.median(sizes, axis=0).astype(int).tolist()
    return Offline(
        backend=detector.backend,
        frames=len(timed),
        dropped=dropped,
        points=points,
        cameras=cameras,
        stages={step: Spread.of([steps.get(step, 0) for steps in timed]) for step in watch.frames[0]},
        frame=Spread.of(totals),
        frames_per_s=len(totals) / sum(totals),
        start_s=start_s,
        peak_mb=_peak_mb(),
    )


def _peak_mb() -> float:
    """getrusage would count the parent that this process was forked from."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
