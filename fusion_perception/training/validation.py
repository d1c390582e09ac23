"""A new pack's scores on the held-out frames, beside those of the pack that it started from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.protocol import Detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.recordings.result_files import in_cloud
from fusion_perception.recordings.sample import Labels, Sample, sequences
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.evaluation.centre_ap import FAR_CENTRE
from fusion_perception.tools.evaluation.pool import NOTHING, Case, Pool
from fusion_perception.tools.evaluation.scores import Row

MIN_SCORE = 0.05  # AP needs the weak boxes too


@dataclass(frozen=True)
class Validation:
    title: str
    table: list[list[str]]  # the first row names the columns
    scores: dict[str, float]  # for the card


def compare_packs(new: Path, before: Path | None, samples: Sequence[Sample]) -> Validation:
    sources = dict.fromkeys(sample.source.name for sample in samples)
    groups = [group for name in sources for group in sequences([s for s in samples if s.source.name == name])]
    packs = {"before": before, "now": new}
    rows = {when: _far_ap(pack, groups) for when, pack in packs.items() if pack}
    by_model = any(sample.source.by_model for sample in samples)
    title = f"Far centre AP on {len(samples)} held-out frames."
    if by_model:
        title += " They are model-labelled, so this is agreement with the teacher, not accuracy."
    table = [["class", "objects", *rows]]
    scores = dict[str, float]()
    truth = "model_labelled" if by_model else "labelled"
    for name, row in rows["now"].items():
        if row["objects"]:
            aps = {when: round(float(each[name]["ap"] or 0), 1) for when, each in rows.items()}
            table.append([name, str(row["objects"]), *map(str, aps.values())])
            scores |= {f"held_out_{truth}_{name}_far_ap_{when}": ap for when, ap in aps.items()}
    return Validation(title, table, scores)


def _far_ap(pack: Path, groups: list[list[Sample]]) -> dict[str, Row]:
    """Frame by frame, with no tracking."""
    detector = load_detector(DetectorSettings(model=str(pack.absolute()), min_score=MIN_SCORE), lambda _: None)
    samples = [sample for group in groups for sample in group]
    found = [boxes for group in groups for boxes in detect_samples(detector, group)]
    cases = [
        Case(sample, np.full(len((sample.labels or NOTHING).boxes), -1), boxes)
        for sample, boxes in zip(samples, found, strict=True)
    ]
    return FAR_CENTRE.score(Pool(cases)).rows


def detect_samples(detector: Detector, group: list[Sample]) -> list[Labels]:
    """The boxes of each frame by itself, in its point cloud's frame."""
    rig = Rig(earlier_sweeps=0, drift_watch="off")
    found = {}
    recording = SampleRecording("the held-out frames", group)
    for detected in map(detector.detect, OfflineRunner(recording, rig).calibrated()):
        if (boxes := detected.boxes) is not None:
            sample = recording.nearest(detected.frame.stamp_ns)
            found[sample] = in_cloud(Labels.of(boxes, boxes.names.tolist()), detected.frame.frame_id, sample)
    return [found.get(sample, NOTHING) for sample in group]
