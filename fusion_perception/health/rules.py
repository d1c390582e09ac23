"""The one rule from evidence to a sensor's state, to which sensors are used, and to the planner's go or stop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from fusion_perception.frames import CalibratedFrame, PlacedFrame, SensorState, SensorStatus
from fusion_perception.health.codes import Diagnostic, Effect

Frame = TypeVar("Frame", PlacedFrame, CalibratedFrame)
# Worst first.
_STATES: dict[Effect, SensorState] = {
    Effect.LOST: "lost",
    Effect.UNUSED: "unused",
    Effect.STOP: "degraded",
    Effect.WARN: "degraded",
    Effect.NOTE: "ok",
}


def status_of(sensor: str, evidence: Iterable[Diagnostic]) -> SensorStatus:
    """By the worst that is known of it."""
    own = [diagnostic for diagnostic in evidence if diagnostic.source == sensor]
    if not own:
        return SensorStatus("ok", "ok", "")
    worst = min(own, key=lambda diagnostic: list(_STATES).index(diagnostic.code.effect))
    return SensorStatus(_STATES[worst.code.effect], worst.code.value, worst.text)


def unusable(evidence: Iterable[Diagnostic]) -> set[str]:
    return {diagnostic.source for diagnostic in evidence if diagnostic.code.effect in (Effect.LOST, Effect.UNUSED)}


def screen(frame: Frame, evidence: Sequence[Diagnostic]) -> Frame:
    """The frame with this evidence, and without the sensors that it rules out."""
    if not evidence:
        return frame
    return replace(frame.without(unusable(evidence)), diagnostics=(*frame.diagnostics, *evidence))


def may_drive(evidence: Iterable[Diagnostic]) -> bool:
    return not any(diagnostic.stops for diagnostic in evidence)
