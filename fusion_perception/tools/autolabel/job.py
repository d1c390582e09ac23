"""Labels one recording into its sequence folder."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fusion_perception.detectors.pack import all_terms
from fusion_perception.errors import PerceptionError
from fusion_perception.files import write_yaml
from fusion_perception.frames import CalibratedFrame
from fusion_perception.recordings import output
from fusion_perception.recordings.labelled import sets
from fusion_perception.recordings.labelled.frame_files import base_from_cloud, write_frame
from fusion_perception.recordings.labelled.label_files import UNSURE, write_label_file
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.results import box_fields
from fusion_perception.recordings.sample import Labels
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.tools.autolabel.review import write_review
from fusion_perception.tools.autolabel.teacher import Teacher, label_file


@dataclass(frozen=True)
class LabellingReport:
    frames: int
    left_out: int  # frames that the teacher could not judge
    objects: dict[str, int]
    diagnostics: list[str]


def label_recording(
    recording: Recording, frames: Iterable[CalibratedFrame], teacher: Teacher, folder: Path, every: int = 1
) -> LabellingReport:
    """The teacher sees all frames. One in `every` is stored."""
    offered = set[str]()
    diagnostics = dict[tuple[str, str], str]()
    objects = Counter[str]()

    def storing(scratch: Path) -> Iterator[CalibratedFrame]:
        for number, frame in enumerate(frames):
            diagnostics.update({(each.source, each.code): f"{each.source}: {each.text}" for each in frame.diagnostics})
            if number % every == 0:
                offered.add(name := sets.frame_name(frame.epoch, frame.stamp_ns))
                if len(frame.points):
                    write_frame(frame, scratch / sets.FRAMES, name)
            yield frame

    with sets.replacing(folder) as scratch, (scratch / output.LINES).open("w", encoding="utf-8") as lines:
        stored = set()
        for frame, pseudo_labels in teacher.label(storing(scratch)):
            print(_line(frame, pseudo_labels), file=lines)
            if (name := sets.frame_name(frame.epoch, frame.stamp_ns)) in offered:
                labels = label_file(pseudo_labels.moved(base_from_cloud(frame).inverse()))
                write_label_file(labels, scratch / sets.LABELS / f"{name}.json")
                objects.update(UNSURE if each.unsure else each.label for each in labels.objects)
                stored.add(name)
        if not stored:
            reasons = " ".join(diagnostics.values()) or "It needs a LiDAR that sees the ground. Try `doctor` on it."
            raise PerceptionError(f"{recording.name} gave no frame to label. {reasons}")
        sets.remove_frames(scratch, offered - stored)
        write_yaml(_card(recording, teacher), scratch / sets.CARD)
        write_review(scratch, scratch / sets.REVIEW, teacher.settings.range_m)
    return LabellingReport(len(stored), len(offered - stored), dict(objects.most_common()), [*diagnostics.values()])


def _line(frame: CalibratedFrame, labels: Labels) -> str:
    """As `detect` writes them, for `eval --results`."""
    ids = (None if number < 0 else number for number in labels.ids.tolist())
    found = [box | {"velocity": None, "id": number} for box, number in zip(box_fields(labels.boxes), ids, strict=True)]
    return json.dumps({"stamp_ns": frame.stamp_ns, "frame_id": frame.frame_id, "objects": found})


def _card(recording: Recording, teacher: Teacher) -> sets.SequenceCard:
    origin = teacher.pack.card.origin
    source = recording.samples[0].source if isinstance(recording, SampleRecording) else None
    return sets.SequenceCard(
        recording=Path(recording.name).name,
        credit=source.credit if source else "its owner",
        teacher=teacher.pack.folder.resolve().name,
        licence=all_terms(origin.licence, source.licence if source else ""),
        derived_from=origin.derived_from,
    )
