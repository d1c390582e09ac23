"""Workers on this machine, each on cores of its own."""

from __future__ import annotations

import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from fusion_perception.runtime.gpu.builder import MODULES
from fusion_perception.tools.batch.jobs import JobReport

WORKER_BYTES = 3 << 29  # 1.5 GiB
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg")  # a card, a Jetson, WSL


def usual_workers(backend: str) -> int:
    """One for each core that memory allows. One alone on a GPU, where each would load engines of its own."""
    runs_there = backend == "torch" or (backend != "onnxruntime" and any(map(find_spec, MODULES)))
    if runs_there and any(map(os.path.exists, _GPU_DEVICES)):
        return 1
    limits = [len(os.sched_getaffinity(0))]
    limits += [kib * 1024 // WORKER_BYTES for kib in _numbers("/proc/meminfo", r"MemAvailable:\s+(\d+)")]
    limits += [size // WORKER_BYTES for size in _numbers("/sys/fs/cgroup/memory.max", r"(\d+)")]  # a container's limits
    if share := _numbers("/sys/fs/cgroup/cpu.max", r"(\d+) (\d+)"):
        limits.append(share[0] // share[1])
    return max(min(limits), 1)


def _numbers(file: str, pattern: str) -> list[int]:
    with suppress(OSError):
        if found := re.search(pattern, Path(file).read_text()):
            return list(map(int, found.groups()))
    return []


class LocalPool:
    """An executor for each worker, since one that loses one process fails the work of all."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.name = f"{size} worker{'s' * (size > 1)}"
        self._executors: dict[int, ProcessPoolExecutor] = {}
        self._latest: dict[int, Future[JobReport]] = {}
        self._others = set(multiprocessing.active_children())

    def submit(self, call: Callable[[], JobReport]) -> Future[JobReport]:
        slot = next(n for n in range(self.size) if n not in self._latest or self._latest[n].done())
        with suppress(KeyError, BrokenProcessPool):
            self._latest[slot] = self._executors[slot].submit(call)
            return self._latest[slot]
        self._executors[slot] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)
        cores = sorted(os.sched_getaffinity(0))
        first, end = (n * len(cores) // self.size for n in (slot, slot + 1))
        with _inherited(cores[first : max(end, first + 1)]):
            self._latest[slot] = self._executors[slot].submit(call)
        return self._latest[slot]

    def close(self) -> None:
        if not all(future.done() for future in self._latest.values()):
            for process in set(multiprocessing.active_children()) - self._others:
                process.kill()
        for executor in self._executors.values():
            executor.shutdown()


@contextmanager
def _inherited(cores: list[int]) -> Iterator[None]:
    """A process started here has these cores, from which its libraries count their threads, and is deaf to Ctrl-C."""
    before = os.sched_getaffinity(0)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
