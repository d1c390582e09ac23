"""The figures of one `bench` run, as `bench.json` holds them."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel


class Spread(BaseModel):
    p50_ms: float
    p99_ms: float
    worst_ms: float

    @staticmethod
    def of(seconds: Sequence[float]) -> Spread:
        p50, p99, worst = 1e3 * np.percentile(seconds, (50, 99, 100))
        return Spread(p50_ms=p50, p99_ms=p99, worst_ms=worst)


class Offline(BaseModel):
    backend: str
    frames: int
    dropped: int
    points: int  # in the median frame
    cameras: int
    stages: dict[str, Spread]
    frame: Spread  # from one frame's written boxes to the next one's
    frames_per_s: float
    start_s: float  # from the start of the process to its first boxes
    peak_mb: float


class Live(BaseModel):
    sweeps: int
    dropped: int
    with_all_cameras: float  # the share of the frames. In the others, cameras were shed.
    stages: dict[str, Spread]  # each node's work, by its own clock
    latency: Spread  # from sending a frame's last input to receiving its boxes
    age: Spread  # from the sweep's stamp to receiving its boxes
    frames_per_s: float
    start_s: float  # from launch to the first boxes
    cores: float  # that the nodes kept busy
    peak_mb: float
    quarters_mb: list[float]  # the median of each quarter of the run


class Floor(BaseModel):
    """By precision."""

    giga_operations: dict[str, float]  # in a frame
    peak_giga_operations_per_s: dict[str, float]
    floor_ms: float


class Measured(BaseModel):
    recording: str
    offline: Offline
    floor: Floor
    live: dict[str, Live]  # "composed" and "four processes"


class Baseline(BaseModel):
    """PointPillars on KITTI's range, at fp32."""

    backbone: Spread
    network: Spread


class Bench(BaseModel):
    format_version: Literal[1] = 1
    hardware: str
    settings: dict[str, str | float]
    baseline: Baseline
    recordings: list[Measured]


def hardware() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^(?:model name|Model)\s*: (.+)", cpu, re.MULTILINE)
    helpful = [flag for flag in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp") if flag in cpu]
    name = model[1] if model else platform.machine()
    cores = len(os.sched_getaffinity(0))
    return f"{name} ({', '.join(helpful)}), {cores} core{'s' * (cores > 1)}"
