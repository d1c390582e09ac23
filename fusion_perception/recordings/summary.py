"""`summary.json`: the format version of a results folder, and what happened to each input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from fusion_perception.files import Strict
from fusion_perception.frames import Detections
from fusion_perception.health.codes import Code, Diagnostic

EDGE_FRAMES = 3
USUAL_DISAGREEMENT = 0.25  # of the frames
_AT_THE_EDGES = (
    Code.NO_DATA,
    Code.OUT_OF_SYNC,
    Code.NO_INTRINSICS,
    Code.REQUIRED,
    Code.STALE_ODOMETRY,
    Code.NO_EGO_MOTION,
)


class ProblemCount(Strict):
    source: str
    code: str = ""  # empty in the summaries of release 0.2.0
    text: str  # as first reported
    frames: int


class InputSummary(Strict):
    name: str
    frames: int  # its lines in detections.jsonl
    blind_frames: int
    with_camera: int
    frame_ids: list[str]
    objects: dict[str, int]
    problems: list[ProblemCount]


class Summary(Strict):
    format_version: Literal[1] = 1
    model: str
    licence: str | None = None  # of the weights. Release 0.2.0 gave neither this nor the next.
    non_commercial: bool | None = None
    backend: str
    inputs: list[InputSummary] = []
    stopped: str | None = None  # why the run ended early


class ProblemTally:
    def __init__(self) -> None:
        self.frames = 0
        self._counts: Counter[tuple[str, str]] = Counter()
        self._first: dict[tuple[str, str], Diagnostic] = {}

    def add(self, problems: Iterable[Diagnostic]) -> None:
        """Those of one frame."""
        found = {(diagnostic.source, diagnostic.code): diagnostic for diagnostic in problems}
        self.frames += 1
        self._first = found | self._first if found else self._first
        self._counts.update(found.keys())

    def counted(self, at_end: Iterable[Diagnostic]) -> list[tuple[Diagnostic, int]]:
        """Each as first reported, with its number of frames."""
        lasting = {(diagnostic.source, diagnostic.code): diagnostic for diagnostic in at_end}
        first = {key: self._first[key] for key in self._counts}
        return [
            (diagnostic, self._counts[key])
            for key, diagnostic in (first | lasting).items()
            if key in lasting or not self._is_usual(diagnostic, self._counts[key])
        ]

    def _is_usual(self, diagnostic: Diagnostic, frames: int) -> bool:
        """No recording starts and ends with all its topics at once, and no camera agrees in every frame."""
        if diagnostic.code is Code.DISAGREES:
            return frames < USUAL_DISAGREEMENT * self.frames
        waits = diagnostic.code in _AT_THE_EDGES
        return waits and frames <= EDGE_FRAMES and 2 * frames <= self.frames


class Tally:
    def __init__(self) -> None:
        self._frames = self._blind = self._with_camera = 0
        self._frame_ids: set[str] = set()
        self._objects: Counter[str] = Counter()
        self._problems = ProblemTally()

    def add(self, detected: Detections) -> None:
        if detected.boxes is None:
            self._blind += 1
        else:
            self._frames += 1
            self._frame_ids.add(detected.frame.frame_id)
            self._with_camera += "camera" in detected.sensors
            self._objects.update(detected.boxes.names.tolist())
        self._problems.add(detected.diagnostics)

    def summary(self, name: str, at_end: Iterable[Diagnostic]) -> InputSummary:
        return InputSummary(
            name=name,
            frames=self._frames,
            blind_frames=self._blind,
            with_camera=self._with_camera,
            frame_ids=sorted(self._frame_ids),
            objects=dict(self._objects.most_common()),
            problems=[
                ProblemCount(source=p.source, code=p.code.value, text=p.text, frames=frames)
                for p, frames in self._problems.counted(at_end)
            ],
        )
