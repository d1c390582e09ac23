"""`required` means used: the planner stops when such a sensor has no part in the frames, for whatever reason."""

from __future__ import annotations

from collections.abc import Collection

from fusion_perception.frames import CalibratedFrame
from fusion_perception.health.codes import Code, Diagnostic

GRACE_NS = 250_000_000  # it may miss a frame or two


class RequiredCheck:
    def __init__(self, required: Collection[str]) -> None:
        self._used_ns: dict[str, int | None] = dict.fromkeys(required)
        self._epoch = 0

    def check(self, used: CalibratedFrame) -> list[Diagnostic]:
        """The frame holds only the sensors that are used."""
        if used.epoch != self._epoch:
            self._epoch = used.epoch
            self._used_ns = dict.fromkeys(self._used_ns)
        self._used_ns |= dict.fromkeys(used.present.keys() & self._used_ns.keys(), used.stamp_ns)
        found = []
        for name, at_ns in self._used_ns.items():
            if at_ns is None or used.stamp_ns - at_ns > GRACE_NS:
                since = "yet" if at_ns is None else f"for {(used.stamp_ns - at_ns) / 1e9:.1f} s"
                text = f"{name} is required, and has been used in no frame {since}, so the planner topics have stopped."
                found.append(Diagnostic(name, Code.REQUIRED, f"{text} See that sensor's own message."))
        return found
