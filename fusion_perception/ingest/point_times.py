"""Each point's time as seconds from the cloud's stamp. Vendors share field names but not units, so values decide."""

from __future__ import annotations

import numpy as np

from fusion_perception.geometry.arrays import Array

TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset", "timestamps", "times")
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
SWEEP_S = (0.0006, 0.6)  # a thousandfold, so that exactly one unit fits


def seconds_from_stamp(values: Array, stamp_ns: int) -> Array | None:
    """None where the values are all alike, or fit no unit."""
    if not len(values):
        return None
    first, last = float(values.min()), float(values.max())
    unit = next((unit for unit in UNITS.values() if SWEEP_S[0] < (last - first) * unit <= SWEEP_S[1]), None)
    if unit is None or (values.dtype == np.float32 and abs(first) > 1e5 * (last - first)):  # only rounding is left
        return None
    # Relative times, absolute ones, or absolute ones on another clock than the header's, which then marks the first.
    starts_s = (first * unit, first * unit - stamp_ns / 1e9)
    start_s = min((start for start in starts_s if abs(start) <= SWEEP_S[1]), key=abs, default=0.0)
    if first < 0 and start_s:  # no clock reads below zero
        start_s = starts_s[0]
    seconds = (values - first).astype(np.float32)
    seconds *= np.float32(unit)
    seconds += np.float32(start_s)
    return seconds
