"""A camera or radar that sends the same data again under new stamps, while the others see the world change."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from fusion_perception.ingest.matching import Entry

FROZEN_NS = 250_000_000
SAMPLED_BYTES = 20_000


class Frozen:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[int | None, int]] = {}  # a fingerprint, and since which stamp
        self._repeats: dict[str, int] = {}
        self._changed_ns: dict[str, int] = {}

    def check(self, entries: Mapping[str, Entry]) -> dict[str, int]:
        """For how long each frozen one of a frame's sensors has been so."""
        for name, entry in entries.items():
            mark = _fingerprint(entry.message)
            before, since_ns = self._seen.get(name, (None, entry.stamp_ns))
            self._repeats[name] = self._repeats.get(name, 0) + 1
            if mark is None or mark != before or entry.stamp_ns < since_ns:
                self._seen[name] = (mark, entry.stamp_ns)
                self._repeats[name] = 0
                self._changed_ns[name] = entry.stamp_ns if mark != before and before is not None else 0
        last_change_ns = max(self._changed_ns.values(), default=0)
        same_ns = {
            name: min(entry.stamp_ns, last_change_ns + FROZEN_NS // 5) - self._seen[name][1]
            for name, entry in entries.items()
        }
        return {name: for_ns for name, for_ns in same_ns.items() if for_ns > FROZEN_NS and self._repeats[name] > 1}


def _fingerprint(message: Any) -> int | None:
    """None for an empty message: a radar may well see nothing for long."""
    if hasattr(message, "data"):
        data = np.frombuffer(message.data, np.uint8)
        return zlib.crc32(data[:: len(data) // SAMPLED_BYTES | 1].tobytes()) if len(data) else None
    rows = [(r.range, r.azimuth, r.doppler_velocity) for r in getattr(message, "returns", ())[:100]]
    rows += [(t.position.x, t.position.y, t.velocity.x) for t in getattr(message, "tracks", ())[:100]]
    return zlib.crc32(np.array(rows).tobytes()) if rows else None
