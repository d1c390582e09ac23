"""`summary.json`: the format version of a results folder, and what happened to each input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from fusion_perception.files import Strict
from fusion_perception.frames import DetectedFrame, Problem
from fusion_perception.geometry.boxes import LABELS


class ProblemCount(Strict):
    source: str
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
    backend: str
    inputs: list[InputSummary] = []


class Tally:
    def __init__(self) -> None:
        self._frames = self._blind = self._with_camera = 0
        self._frame_ids: set[str] = set()
        self._objects: Counter[str] = Counter()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._texts: dict[tuple[str, str], str] = {}

    def add(self, detected: DetectedFrame) -> None:
        if detected.boxes is None:
            self._blind += 1
        else:
            self._frames += 1
            self._frame_ids.add(detected.frame.frame_id)
            self._with_camera += "camera" in detected.sensors
            self._objects.update(LABELS[label] for label in detected.boxes.label)
        for problem in detected.problems:
            self._texts.setdefault((problem.source, problem.check), problem.text)
            self._counts[problem.source, problem.check] += 1

    def summary(self, name: str, at_end: Iterable[Problem]) -> InputSummary:
        texts = {(problem.source, problem.check): problem.text for problem in at_end} | self._texts
        return InputSummary(
            name=name,
            frames=self._frames,
            blind_frames=self._blind,
            with_camera=self._with_camera,
            frame_ids=sorted(self._frame_ids),
            objects=dict(self._objects.most_common()),
            problems=[ProblemCount(source=key[0], text=text, frames=self._counts[key]) for key, text in texts.items()],
        )
