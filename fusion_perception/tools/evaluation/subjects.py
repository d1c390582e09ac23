"""What is scored against: a data set or a bag, with its labelled frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.dataset_files import frame_key
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import is_bag, open_recording, recordings_of
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.result_files import Results
from fusion_perception.recordings.sample import Sample, Sweep
from fusion_perception.tools.evaluation.bag_truth import read_bag_truth
from fusion_perception.tools.evaluation.reuse import CloudCache


@dataclass(frozen=True, eq=False)
class Subject:
    path: Path
    split: Path | None
    samples: list[Sample]
    bag: Recording | None = None

    @property
    def knows_beams(self) -> bool:
        return self.bag is None and self.samples[0].read().beams is not None

    def check_beam_step(self, beam_step: int) -> None:
        if beam_step > 1 and not self.knows_beams:
            raise PerceptionError(f"--beam-step needs each point's beam, and {self.path} gives none. Leave it out.")

    def recordings(self, beam_step: int) -> list[Recording]:
        """What the detector is run on."""
        self.check_beam_step(beam_step)
        if self.bag:
            return [self.bag]
        thinned = [replace(s, read=partial(_thinned, s, beam_step)) for s in self.samples]
        return recordings_of(str(self.path), thinned)


def _thinned(sample: Sample, step: int) -> Sweep:
    sweep = sample.read()
    return sweep if sweep.beams is None else Sweep(sweep.points[sweep.beams % step == 0])


def open_subject(
    path: Path, split: Path | None, rig: Rig, topic: str, results: Sequence[Results], detects: bool
) -> Subject:
    """Without a split, the frames are those that all results name, or else those that have a cloud."""
    if is_bag(path):
        bag = open_recording(path, split)
        return Subject(path, split, read_bag_truth(path, bag, rig, topic), bag)
    named = not detects and all(each.named for each in results)
    samples = read_dataset(path, split, need_clouds=detects or not (split or named))
    cache = CloudCache()
    samples = [cache.holding(sample) if detects else sample for sample in samples if sample.labels is not None]
    if not samples:
        raise PerceptionError(f"{path} has no labels for these frames. Unpack them beside the clouds.")
    if named and not split:
        answered = [s for s in samples if all(each.rest or frame_key(s.name) in each.named for each in results)]
        samples = answered or samples
    return Subject(path, split, samples)
