"""What `--boxes` names: a result file or folder, a bag, a bag's topic, or a topic of the recording itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from fusion_perception.detectors.box_source import BoxSource, StampedBoxes, is_finite
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings import ground_truth
from fusion_perception.recordings.box_messages import BOX_TYPES, read_box_message
from fusion_perception.recordings.dataset_files import reading
from fusion_perception.recordings.inputs import is_bag, open_recording
from fusion_perception.recordings.output import LINES
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.result_files import line_labels, read_lines, read_results
from fusion_perception.recordings.sample_recording import SampleRecording


@dataclass(frozen=True)
class BoxInput:
    path: Path | None  # None for the recording itself
    topic: str = ""
    changes: tuple[tuple[int, int], ...] = ()  # Each file's size and time, so that new boxes make a result stale.

    @staticmethod
    def of(text: str, recordings: int) -> BoxInput:
        """From PATH, BAG:/TOPIC or /TOPIC."""
        name, colon, topic = (text, "", "") if Path(text).exists() else text.partition(":/")
        path = Path(name).absolute()
        if not path.exists():
            if text.startswith("/") and not colon and not path.suffix:
                return BoxInput(None, text)
            raise PerceptionError(f"--boxes {name} does not exist. Give a result file or folder, a bag, or a /topic.")
        if recordings > 1:
            raise PerceptionError(
                f"--boxes {name} answers one recording, and the inputs hold {recordings}. Run each by itself."
            )
        if (path / LINES).is_file() and not colon:
            path = path / LINES
        stats = [file.stat() for file in (path, *sorted(path.glob("*"))) if file.is_file()]
        return BoxInput(path, f"/{topic}" if colon else "", tuple((stat.st_size, stat.st_ctime_ns) for stat in stats))

    def open(self, recording: Recording, say: Callable[[str], None]) -> BoxSource:
        name = ":".join(str(part) for part in (self.path, self.topic) if part)
        answers = sorted(self._read(recording), key=lambda answer: answer.stamp_ns)
        if not answers:
            raise PerceptionError(f"{name} holds no results. Give the detector's output for {recording.name}.")
        for answer in answers:
            if not is_finite(answer.boxes):
                raise PerceptionError(f"{name}: a box at stamp {answer.stamp_ns} holds NaN or infinity. Correct it.")
        for before, after in pairwise(answers):
            if before.stamp_ns == after.stamp_ns:
                raise PerceptionError(f"{name} has stamp {after.stamp_ns} twice. Give the results of one recording.")
        return BoxSource(name, _with_probabilities(name, answers, say))

    def _read(self, recording: Recording) -> list[StampedBoxes]:
        path = self.path
        if path is None:
            return _from_topic(recording, self.topic)
        if self.topic or is_bag(path):
            return _from_topic(open_recording(path), self.topic)
        if path.suffix == ".jsonl":
            with reading(path, "result file"):
                return [_from_line(line) for line in read_lines(path)]
        results = read_results(path)
        if not isinstance(recording, SampleRecording):
            raise PerceptionError(
                f"{path} names its frames, and those of {recording.name} have only stamps. "
                f"Give the data set's folder as the input, or the boxes as a {LINES} or a topic."
            )
        found = zip(recording.samples, results.assign(recording.samples), strict=True)
        return [StampedBoxes(each.stamp_ns, each.base_from_cloud.src, labels.boxes) for each, labels in found if labels]


def _from_line(line: dict[str, Any]) -> StampedBoxes:
    return StampedBoxes(int(line["stamp_ns"]), str(line["frame_id"]), line_labels(line).boxes)


def _from_topic(recording: Recording, topic: str) -> list[StampedBoxes]:
    topics = [name for name, kind in recording.types.items() if kind in BOX_TYPES]
    chosen = [name for name in topics if (name == topic if topic else name != ground_truth.TOPIC)]
    if len(chosen) != 1:
        problem = f"{topic} is no file, and no topic of boxes" if topic else "There is no single topic of boxes"
        raise PerceptionError(
            f"{problem} in {recording.name}, whose Detection3DArray and DetectedObjects topics are: "
            f"{', '.join(topics) or 'none'}. Name one, as --boxes BAG:/TOPIC."
        )
    kind = recording.types[chosen[0]]
    return [read_box_message(kind, message.value) for message in recording.messages(chosen)]


def _with_probabilities(name: str, answers: list[StampedBoxes], say: Callable[[str], None]) -> list[StampedBoxes]:
    """Result files need only rank their boxes, so some hold log odds or sums of votes. The order is kept."""
    scores = np.concatenate([answer.boxes.score for answer in answers])
    lowest = scores.min(initial=1)
    highest = scores.max(initial=0)
    if lowest >= 0 and highest <= 1:
        return answers
    say(f"The scores of {name} run from {lowest:.3g} to {highest:.3g}, and are read as {'log ' * int(lowest < 0)}odds.")
    converted = []
    for answer in answers:
        score = answer.boxes.score
        probability = expit(score) if lowest < 0 else score / (1 + score)
        converted.append(replace(answer, boxes=replace(answer.boxes, score=probability)))
    return converted
