"""A message need not be a sweep: puts a LiDAR's partial, thin or interleaved point clouds together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.clouds import stamp_of
from fusion_perception.ingest.sweep_pattern import WHOLE, PatternLearner

RELEARN_NS = 10_000_000_000  # lost messages may have hidden the pattern, or the driver may have changed its mode


@dataclass(frozen=True)
class AssembledSweep:
    """Several point cloud messages, oldest first. The last one's header stands for all."""

    parts: tuple[Any, ...]

    @property
    def header(self) -> Any:
        return self.parts[-1].header


class SweepAssembler:
    """For one LiDAR. A whole sweep passes at once, and as it is."""

    def __init__(self) -> None:
        self.pattern = WHOLE
        self._learner: PatternLearner | None = PatternLearner()
        self._learnt_ns: int | None = None
        self._parts: list[Any] = []

    def preview(self, clouds: Iterable[Any]) -> None:
        """Learn from a recording's first messages ahead of the run, so that not even its first frame is partial."""
        learner = PatternLearner()
        for cloud in clouds:
            self._learnt_ns = stamp_of(cloud)
            if learner.add(cloud):
                break
        self.pattern = learner.conclude()
        self._learner = None

    def add(self, cloud: Any) -> list[Any]:
        """The sweeps that are now complete: each a message or a `AssembledSweep`."""
        stamp_ns = stamp_of(cloud)
        if self._learner and (pattern := self._learner.add(cloud)):
            self.pattern = pattern
            self._learner = None
            self._learnt_ns = stamp_ns
        if self._learnt_ns is None and self._learner and self._learner.suspects_parts:
            return []
        done = []
        if self._parts and not self._belongs(stamp_ns):
            done.append(self._close())  # a part was lost, and the coverage check will see the gap
        stale = self._learnt_ns is not None and abs(stamp_ns - self._learnt_ns) > RELEARN_NS
        if stale and not self._learner and (done or self.pattern.parts == 1):
            self._learner = PatternLearner()
        self._parts.append(cloud)
        if len(self._parts) >= self.pattern.parts:
            done.append(self._close())
        return done

    def diagnostic(self, name: str, topic: str) -> Diagnostic | None:
        if self.pattern.parts == 1:
            return None
        text = (
            f"Each message on {topic} is {self.pattern.what}, so {self.pattern.parts} of them make one frame, "
            f"at {1e9 / self.pattern.turn_ns:.1f} Hz. Nothing needs doing."
        )
        return Diagnostic(name, Code.SWEEPS_ASSEMBLED, text)

    def _belongs(self, stamp_ns: int) -> bool:
        half_gap_ns = self.pattern.turn_ns / self.pattern.parts / 2
        return abs(stamp_ns - stamp_of(self._parts[0])) < self.pattern.turn_ns - half_gap_ns

    def _close(self) -> Any:
        parts = self._parts
        self._parts = []
        return parts[0] if len(parts) == 1 else AssembledSweep(tuple(parts))
