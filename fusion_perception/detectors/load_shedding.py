"""On a computer that cannot keep up, cameras take turns before sweeps are lost."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from fusion_perception.frames import CalibratedFrame, Detections
from fusion_perception.health.codes import Code, Diagnostic

# How long a frame waited for the detector: less than the first earns more cameras, and more than the second costs some.
PROMPT_S = 0.005
BACKLOG_S = 0.03
STEP = 0.5  # cameras a frame
MIN_RATE = 0.25  # so that the turns never stop
_SHEDDING = "Too slow for every camera in every frame, so they take turns. Lower range_m, list fewer, or use a GPU."


class LoadShedder:
    """It does nothing until a frame has been dropped, so that a run with none gives the boxes of `detect`."""

    def __init__(self, detect: Callable[[CalibratedFrame], Detections], required: Collection[str]) -> None:
        self.with_all = 0  # frames in which no camera was left out
        self._detect = detect
        self._required = required
        self._rate = 0.0  # cameras a frame
        self._credit = 0.0
        self._dropped = 0
        self._waiting: list[str] = []  # the one that has waited longest comes first

    def detect(self, frame: CalibratedFrame, dropped: int, waited_s: float) -> Detections:
        optional = [camera.sensor for camera in frame.cameras if camera.sensor not in self._required]
        # A frame that replaced a dropped one has not waited long itself.
        behind = dropped > self._dropped or waited_s > BACKLOG_S
        change = -STEP if behind else STEP * (waited_s < PROMPT_S)
        self._dropped = dropped
        shed = self._choose(optional, bool(dropped and len(frame.points)), change)
        if not shed:
            self.with_all += 1
            return self._detect(frame)
        evidence = (Diagnostic(name, Code.LOAD_SHEDDING, _SHEDDING) for name in shed)
        detections = self._detect(replace(frame.without(shed), diagnostics=(*frame.diagnostics, *evidence)))
        return replace(detections, frame=frame, image_boxes=())

    def _choose(self, optional: list[str], overloaded: bool, change: float) -> list[str]:
        """The cameras to leave out."""
        if not overloaded or not optional:
            self._rate = max(self._rate, len(optional))
            return []
        self._rate = min(max(self._rate + change, MIN_RATE), len(optional))
        allowed, self._credit = divmod(self._credit + self._rate, 1)
        self._waiting = [name for name in optional if name not in self._waiting] + self._waiting
        in_turn = [name for name in self._waiting if name in optional]
        chosen = in_turn[: int(allowed)]
        self._waiting = [name for name in self._waiting if name not in chosen] + chosen
        return in_turn[int(allowed) :]
