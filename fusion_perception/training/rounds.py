"""Self-training: after each round, the new pack labels the model-labelled frames anew."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import staged
from fusion_perception.recordings.labelled.label_files import read_label_file, write_label_file
from fusion_perception.recordings.sample import Sample, sequences
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.autolabel.teacher import Teacher, label_file
from fusion_perception.training import workers
from fusion_perception.training.data import gather, with_extra_sweeps
from fusion_perception.training.plan import Plan
from fusion_perception.training.run import train_round
from fusion_perception.training.run_folder import CHECKPOINTS, check_free

DONE = "done"


def train(plan: Plan, out: Path, say: Callable[[str], None]) -> None:
    first = parent = load_pillar_fusion_pack(plan.start) if plan.start else None
    if parent and parent.card.camera:
        parent.weights("camera")  # another's detector is refused before the data is read
    check_free(out)
    with workers.joined():
        report = say if workers.rank() == 0 else lambda _: None
        data = gather(plan.datasets, plan.splits, plan.hold_out, plan.rig)
        if plan.rounds > 1 and not any(sample.source.by_model for sample in data.train):
            raise PerceptionError("--rounds labels model-labelled frames anew, and there are none. Leave it out.")
        seed = len(first.card.origin.runs) if first else 0  # each further run sees new streets
        data = with_extra_sweeps(data, plan, seed)
        each = replace(plan, minutes=plan.minutes / plan.rounds)
        for number in range(1, plan.rounds):
            folder = out / CHECKPOINTS / f"round-{number}"
            report(f"Round {number} of {plan.rounds}")
            train_round(each, data, parent, first, folder, report)
            parent = load_pillar_fusion_pack(str(folder.absolute()))
            data = replace(data, train=_relabelled(data.train, folder, report))
        train_round(each, data, parent, first, out, report)
        report(f"Wrote the pack. Use it with: fusion-perception detect BAG --model {out} --out DIR")


def _relabelled(samples: list[Sample], pack: Path, report: Callable[[str], None]) -> list[Sample]:
    """The new pseudo-labels lie beside that pack. The user's sets stay as they are. The processes share the work."""
    teacher = Teacher(DetectorSettings(model=str(pack.absolute())), report)
    new = dict[Sample, Path]()
    groups = [group for group in sequences(samples) if any(sample.source.by_model for sample in group)]
    for number, group in enumerate(groups):
        folder = pack / "labels" / str(number)
        if number % workers.count() == workers.rank() and not (folder / DONE).exists():
            report(f"Labelling {group[0].sequence} anew")
            recording = SampleRecording(group[0].sequence, group)
            with staged(folder) as scratch:
                for frame, in_base in teacher.label(OfflineRunner(recording, Rig()).calibrated()):
                    sample = recording.nearest(frame.stamp_ns)
                    pseudo_labels = label_file(in_base.moved(sample.base_from_cloud.inverse()))
                    write_label_file(pseudo_labels, scratch / f"{sample.name}.json")
            (folder / DONE).touch()
        new |= {sample: folder / f"{sample.name}.json" for sample in group if sample.source.by_model}
    workers.wait()
    labels = {sample: read_label_file(path).labels() for sample, path in new.items() if path.exists()}
    return [replace(sample, labels=labels.get(sample, sample.labels)) for sample in samples]
