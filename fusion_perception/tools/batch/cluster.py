"""Workers on a Ray cluster whose nodes share the files."""

from __future__ import annotations

import logging
import os
import re
import signal
import socket
import sys
from collections.abc import Callable
from concurrent.futures import Future

from fusion_perception.errors import PerceptionError, require
from fusion_perception.tools.batch.jobs import JobReport

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})")
_NEXT = "Start one with `ray start --head`, run this on one of its nodes, and give the head's HOST:PORT or `auto`."


def check_address(address: str) -> None:
    """Ray itself would try for many minutes, or take `local` as a call to start a cluster."""
    require("ray", "ray")
    if address == "auto":
        return
    if not (parts := _ADDRESS.fullmatch(address)) or int(parts[2]) > 65535:
        raise PerceptionError(f"--ray {address!r} is no address of a Ray cluster. {_NEXT}")
    try:
        socket.create_connection((parts[1].strip("[]"), int(parts[2])), timeout=10).close()
    except OSError as error:
        raise PerceptionError(f"No Ray cluster answers at {address}: {error.strerror or error}. {_NEXT}") from None


class RayPool:
    def __init__(self, address: str, max_workers: int | None, backend: str) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if address.startswith(("127.", "localhost:", "[::1]")):  # or Ray looks for this machine's outward address
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        ours = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise PerceptionError(f"Cannot join the Ray cluster at {address}: {error} {_NEXT}") from None
        signal.signal(signal.SIGTERM, ours)
        resources = ray.cluster_resources()
        gpus = int(backend != "onnxruntime" and resources.get("GPU", 0) >= 1)
        # The runner retries, as it does for local workers. A worker lives on, and keeps its networks.
        self._task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=0, max_calls=0)(_on_one_core)
        self.size = max_workers or sys.maxsize  # Ray queues the rest, and its autoscaler sees them
        self.name = f"Ray, which has {resources.get('CPU', 0):g} CPUs and {resources.get('GPU', 0):g} GPUs"
        self._waiting: dict[Future[JobReport], object] = {}  # a task whose reference is dropped loses its result

    def submit(self, call: Callable[[], JobReport]) -> Future[JobReport]:
        reference = self._task.remote(call)
        future: Future[JobReport] = reference.future()
        self._waiting[future] = reference
        return future

    def close(self) -> None:
        import ray

        ray.shutdown()  # which ends this command's tasks, and no others


def _on_one_core(call: Callable[[], JobReport]) -> JobReport:
    os.environ["FUSION_PERCEPTION_THREADS"] = "1"  # Ray counts cores, but does not pin a task to them
    return call()
