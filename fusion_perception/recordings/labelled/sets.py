"""A labelled set is a folder of sequences, or one sequence: sequence.yaml, frames/ and labels/."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fusion_perception.config.classes import ROAD_USERS
from fusion_perception.errors import PerceptionError
from fusion_perception.files import OutputFolder, Strict, read_yaml
from fusion_perception.recordings.dataset_files import chosen
from fusion_perception.recordings.labelled.frame_files import read_frame
from fusion_perception.recordings.labelled.label_files import UNSURE, read_label_file
from fusion_perception.recordings.output import LINES
from fusion_perception.recordings.sample import Sample, Source

CARD = "sequence.yaml"
FRAMES = "frames"
LABELS = "labels"
REVIEW = "review.mp4"


class SequenceCard(Strict):
    format_version: Literal[1] = 1
    labels: Literal["model-labelled"] = "model-labelled"
    recording: str
    credit: str  # of the sensor data
    teacher: str
    licence: str  # of the teacher and the data together
    derived_from: tuple[str, ...]

    def source(self, corrected: bool) -> Source:
        """A correction began as the teacher's labels, so it keeps their terms."""
        name = f"{self.recording}, model-labelled by {self.teacher}{' and corrected' if corrected else ''}"
        labels = {name: name for name in ROAD_USERS}
        return Source(
            name,
            self.credit,
            self.licence,
            labels,
            other_vehicles=(UNSURE,),
            by_model=not corrected,
            derived_from=self.derived_from,
            any_class=True,
        )


def sequence_folders(path: Path) -> list[Path]:
    cards = [path / CARD] if (path / CARD).is_file() else sorted(path.glob(f"[!.]*/{CARD}"))
    return [card.parent for card in cards]


def label_paths(sequence: Path) -> list[Path]:
    return sorted((sequence / LABELS).glob("[!.]*.json"))


def is_labelled(path: Path) -> bool:
    return bool(sequence_folders(path))


def read_labelled(path: Path, split: Path | None = None, need_clouds: bool = True) -> list[Sample]:
    """In order of time. A frame whose label file was deleted is left out."""
    samples = []
    for folder in sequence_folders(path):
        card = read_yaml(SequenceCard, folder / CARD)
        sources = {corrected: card.source(corrected) for corrected in (False, True)}
        for file in label_paths(folder):
            labels = read_label_file(file)
            sample = read_frame(folder / FRAMES, file.stem, sources[labels.corrected])
            samples.append(replace(sample, labels=labels.labels(), sequence=str(folder)))
    if not samples:
        raise PerceptionError(f"{path} holds no label files. Run `label` again.")
    return chosen(samples, lambda sample: [sample.name, Path(sample.sequence).name], split, path)


def frame_name(epoch: int, stamp_ns: int) -> str:
    """The same in every run, so that a correction stays with its frame. The epoch rises where time jumps back."""
    return f"{epoch:03d}-{stamp_ns:019d}"


def corrected_frames(sequence: Path) -> set[str]:
    return {file.stem for file in label_paths(sequence) if read_label_file(file).corrected}


def deleted_frames(sequence: Path) -> set[str]:
    """Those whose label file someone has deleted. To delete all of them is to ask for a fresh start."""
    present = {file.stem for file in label_paths(sequence)}
    with_data = {file.stem for file in (sequence / FRAMES).glob("*.json")}
    written = {file.stem for file in output_folder(sequence).recorded if file.parent.name == LABELS}
    return (with_data | written) - present if present else set()


def output_folder(sequence: Path) -> OutputFolder:
    """A label file's own checksum tells whether it was corrected, however it was saved."""
    return OutputFolder(sequence, "label", released=_released, unguarded=[f"{LABELS}/*.json"])


def _released(sequence: Path) -> list[Path]:
    """Only `label` makes a folder with this card."""
    if not (sequence / CARD).is_file():
        return []
    patterns = (CARD, LINES, REVIEW, f"{FRAMES}/*", f"{LABELS}/*.json")
    return [file for pattern in patterns for file in sequence.glob(pattern) if file.is_file()]


def check_replaceable(sequence: Path) -> None:
    """An unreadable label file may be someone's work, and so may a changed card."""
    corrected_frames(sequence)
    output_folder(sequence).check([CARD, LINES, REVIEW])


@contextmanager
def replacing(sequence: Path) -> Iterator[Path]:
    """A scratch folder that then replaces the sequence, but for the frames that were corrected or deleted."""
    check_replaceable(sequence)
    output = output_folder(sequence)
    with output.staged() as scratch:
        for name in (FRAMES, LABELS):
            (scratch / name).mkdir()
        yield scratch
        kept = corrected_frames(sequence) | deleted_frames(sequence)
        new = {file.stem for file in label_paths(scratch)}
        remove_frames(scratch, kept)
        wanted = new | kept
    earlier = [*output.recorded, *label_paths(sequence)]
    output.remove({file for file in earlier if file.parent != sequence and _frame_of(file) not in wanted})


def remove_frames(sequence: Path, frames: set[str]) -> None:
    for path in (*(sequence / LABELS).glob("*.json"), *(sequence / FRAMES).iterdir()):
        if _frame_of(path) in frames:
            path.unlink()


def _frame_of(file: Path) -> str:
    return file.name.partition(".")[0]
