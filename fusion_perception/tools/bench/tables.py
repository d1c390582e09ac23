"""The figures for the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.table import Column, Table
from rich.text import Text

from fusion_perception.tools.bench.figures import Bench, Measured, Spread


def tables(bench: Bench) -> Iterator[Table | Text]:
    yield Text(f"{bench.hardware}; {bench.recordings[0].offline.backend}")
    yield _table("PointPillars at fp32", {"backbone alone": bench.baseline.backbone, "network": bench.baseline.network})
    for measured in bench.recordings:
        yield from _recording(measured, bench.baseline.backbone.p50_ms)


def _recording(measured: Measured, backbone_ms: float) -> Iterator[Table | Text]:
    run, floor = measured.offline, measured.floor
    mean_ms = 1e3 / run.frames_per_s
    yield Text(f"\n{measured.recording}: {run.points:,} points and {run.cameras} camera{'s' * (run.cameras != 1)}")
    yield _table("Offline", {**run.stages, "frame to frame": run.frame})
    whose = "the CPU's" if run.backend.startswith("torch") else "the"  # torch's rate on a GPU is not measured
    rates = floor.peak_giga_operations_per_s
    work = " and ".join(
        f"{count:.1f} G {name} at {rates[name]:.0f} G/s" for name, count in floor.giga_operations.items()
    )
    yield Text(
        f"{run.frames} frames at {run.frames_per_s:.1f} a second, {run.dropped} dropped. "
        f"First boxes after {run.start_s:.1f} s. Peak memory {run.peak_mb:.0f} MB.\n"
        f"A mean frame is {backbone_ms / mean_ms:.2g} times as fast as PointPillars' backbone.\n"
        f"It takes {mean_ms / floor.floor_ms:.1f} times {whose} floor of {floor.floor_ms:.1f} ms: operations of {work}."
    )
    for mode, live in measured.live.items():
        yield _table(f"Live, {mode}", {**live.stages, "last input to boxes": live.latency, "stamp to boxes": live.age})
        yield Text(
            f"{live.sweeps} sweeps, {live.dropped} dropped, {live.frames_per_s:.1f} frames a second, "
            f"{live.with_all_cameras:.0%} with all cameras, on {live.cores:.2f} cores.\n"
            f"First boxes after {live.start_s:.1f} s. Peak memory {live.peak_mb:.0f} MB; "
            f"by quarter, {', '.join(f'{mb:.0f}' for mb in live.quarters_mb)}."
        )


def _table(title: str, rows: dict[str, Spread]) -> Table:
    table = Table(title, *(Column(name, justify="right") for name in ("p50 ms", "p99 ms", "worst ms")))
    for name, spread in rows.items():
        table.add_row(name, *(f"{value:.1f}" for value in spread.model_dump().values()))
    return table
