"""Each point's time as seconds from the cloud's stamp. Vendors share field names but not units, so values decide."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fusion_perception.geometry.arrays import Array

TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset", "timestamps", "times")
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
# A thousandfold, so that exactly one unit fits.
MIN_SWEEP_S = 0.0006
MAX_SWEEP_S = 0.6
MAX_STRAY_SHARE = 0.05  # at either end
STRAY_SPANS = 0.25  # a time so far outside those of the bulk belongs to no sweep
FLOAT32_STEPS = 1e5  # a span that is a smaller part of its values holds only rounding
_SAMPLED = np.random.default_rng(0).random(500)  # at no fixed stride, since strays may come at one


@dataclass(frozen=True, eq=False)
class PointTimes:
    seconds: Array | None = None  # None where the cloud has none that can be used
    strays: int = 0  # points that were given their neighbours' time
    fault: str = ""  # why times that differ cannot be used


def point_times(values: Array, stamp_ns: int) -> PointTimes:
    first = float(values.min())
    last = float(values.max())
    low, high = _bulk(values)
    if not (low < high or first < last):
        return PointTimes()
    strays = 0
    margin = STRAY_SPANS * (high - low)
    if margin > 0 and not (low - margin <= first and last <= high + margin):
        sound = np.flatnonzero((values >= low - margin) & (values <= high + margin))
        strays = len(values) - len(sound)
        before = np.searchsorted(sound, np.arange(len(values)), side="right") - 1
        values = values[sound[before.clip(0)]]
        first = float(values.min())
        last = float(values.max())

    span = last - first
    unit = next((unit for unit in UNITS.values() if MIN_SWEEP_S < span * unit <= MAX_SWEEP_S), None)
    if values.dtype == np.float32 and abs(first) > FLOAT32_STEPS * span:
        return PointTimes(fault=f"are float32 values of about {first:.3g}, of which only rounding is left")
    if unit is None:
        return PointTimes(fault=f"span {span:.3g}, which is no sweep's length in any of {', '.join(UNITS)}")
    seconds = (values - first).astype(np.float32)
    seconds *= np.float32(unit)
    seconds += np.float32(_start_s(first * unit, stamp_ns))
    return PointTimes(seconds, strays)


def _bulk(values: Array) -> tuple[float, float]:
    """The span of nearly all values."""
    sample = np.sort(values[(_SAMPLED * len(values)).astype(int)])
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return 0.0, 0.0
    spared = int(MAX_STRAY_SHARE * len(sample))
    return float(sample[spared]), float(sample[-1 - spared])


def _start_s(first_s: float, stamp_ns: int) -> float:
    """Times are relative, absolute, or absolute on another clock than the header's, which then marks the first."""
    starts_s = (first_s, first_s - stamp_ns / 1e9)
    start_s = min((start for start in starts_s if abs(start) <= MAX_SWEEP_S), key=abs, default=0.0)
    return first_s if first_s < 0 and start_s else start_s  # no clock reads below zero
