"""A labelled set to the scenes of SUSTechPOINTS, and people's corrections back."""

from __future__ import annotations

import hashlib
import json
import math
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, read_yaml, validated
from fusion_perception.recordings.dataset_files import read_json, reading
from fusion_perception.recordings.labelled import sets
from fusion_perception.recordings.labelled.frame_files import read_frame
from fusion_perception.recordings.labelled.label_files import LabelFile, Object, read_label_file, write_label_file
from fusion_perception.recordings.sample import Sample
from fusion_perception.tools.autolabel.sustech_boxes import read_boxes, write_boxes
from fusion_perception.tools.autolabel.sustech_sensors import write_calibration, write_cloud, write_image
from fusion_perception.tools.batch.jobs import Progress

RECORD = "exported.json"
REPLACED = "replaced"
MAX_SAME_DIFFERENCE = 1e-4  # metres and radians: far below a step of the mouse, and far above what saving rounds


class ExportedFrame(Strict):
    cloud_checksum: str
    objects: tuple[Object, ...]


class Exported(Strict):
    """What a scene held before anyone touched it."""

    format_version: Literal[1] = 1
    sequence: str
    frames: dict[str, ExportedFrame]


@dataclass
class Imported:
    corrected: int = 0
    new_classes: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def export_scene(sequence: Path, scene: Path, progress: Progress) -> int:
    """The scene must be new, and appears only once it is whole. Returns its number of frames."""
    samples = sets.read_labelled(sequence)
    frames = {}
    scene.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=scene.parent) as scratch:
        made = Path(scratch, "scene")
        for name in ("lidar", "label"):
            (made / name).mkdir(parents=True)
        Path(scratch, "disable").touch()  # hides what a killed export leaves from the tool, which would fail on it
        pinholes = write_calibration(samples, made)
        for sample in progress(samples, len(samples), "Exporting"):
            objects = read_label_file(sequence / sets.LABELS / f"{sample.name}.json").objects
            frames[sample.name] = ExportedFrame(cloud_checksum=_checksum(sample), objects=objects)
            write_boxes(objects, made / f"label/{sample.name}.json")
            write_cloud(sample.cloud(), made / f"lidar/{sample.name}.pcd")
            for camera in sample.cameras:
                name = camera.camera_from_cloud.dst
                write_image(camera, pinholes[name], made / f"camera/{name}/{sample.name}.jpg")
        (made / "desc.json").write_text(json.dumps({"scene": "model-labelled"}) + "\n", encoding="utf-8")
        record = Exported(sequence=sequence.resolve().name, frames=frames)
        (made / RECORD).write_text(record.model_dump_json(), encoding="utf-8")
        made.rename(scene)  # which fails on a folder that holds anything
    return len(frames)


def scenes_in(folder: Path) -> list[Path]:
    records = [folder / RECORD] if (folder / RECORD).is_file() else sorted(folder.glob(f"[!.]*/{RECORD}"))
    return [record.parent for record in records]


def read_record(scene: Path) -> Exported:
    with reading(scene / RECORD, "record of an export"):
        return validated(Exported, read_json(scene / RECORD), scene / RECORD)


def import_scene(scene: Path, record: Exported, sequence: Path) -> Imported:
    """A frame that is as it was exported changes nothing, so several people can each correct a copy."""
    done = Imported()
    files = {file.stem: file for file in sorted((scene / "label").glob("[!.]*.json"))}
    if strays := sorted(files.keys() - record.frames.keys()):
        done.warnings.append(f"{len(strays)} label files are of no exported frame, such as {files[strays[0]]}.")
    if missing := sorted(record.frames.keys() - files.keys()):
        done.warnings.append(f"{scene} lacks {len(missing)} label files, such as {missing[0]}.json: no change there.")
    for name in sorted(files.keys() & record.frames.keys()):
        try:
            _import_frame(files[name], record.frames[name], sequence, done)
        except PerceptionError as error:
            done.refused.append(str(error))
    return done


def _import_frame(file: Path, exported: ExportedFrame, sequence: Path, done: Imported) -> None:
    objects = read_boxes(file)
    target = sequence / sets.LABELS / file.name
    if _alike(objects, exported.objects):
        return
    source = read_yaml(sets.SequenceCard, sequence / sets.CARD).source(False)
    there = (sequence / sets.FRAMES / file.name).is_file()
    if not there or _checksum(read_frame(sequence / sets.FRAMES, file.stem, source)) != exported.cloud_checksum:
        raise PerceptionError(
            f"{file} was drawn on a cloud that {sequence} no longer has. "
            "Run `label` with the rig, --split and --every that it had at the export."
        )
    earlier = read_label_file(target) if target.exists() else None
    if earlier and earlier.corrected:
        if _alike(objects, earlier.objects):
            return
        if not _alike(earlier.objects, exported.objects):  # so whoever edited the export may not have seen it
            done.warnings.append(f"{file} replaces an earlier correction, which is kept as {_set_aside(target)}.")
    objects = [next((old for old in exported.objects if _same(old, new)), new) for new in objects]  # with their scores
    write_label_file(LabelFile(objects=tuple(objects)), target)
    done.corrected += 1
    done.new_classes |= {each.label for each in objects} - set(STANDARD.names)


def _set_aside(file: Path) -> Path:
    (folder := file.parent.with_name(REPLACED)).mkdir(exist_ok=True)
    copy = next(path for number in count(1) if not (path := folder / f"{file.stem}.{number}.json").exists())
    return Path(shutil.copyfile(file, copy))


def _alike(these: Sequence[Object], those: Sequence[Object]) -> bool:
    """In any order, since the tool sorts them."""
    left = list(those)
    for each in these:
        if (twin := next((other for other in left if _same(each, other)), None)) is None:
            return False
        left.remove(twin)
    return not left


def _same(a: Object, b: Object) -> bool:
    yaw_difference = abs(math.remainder(a.yaw - b.yaw, math.tau))
    difference = max(math.dist(a.center, b.center), math.dist(a.size, b.size), yaw_difference)
    return (a.label, a.id, a.unsure) == (b.label, b.id, b.unsure) and difference < MAX_SAME_DIFFERENCE


def _checksum(sample: Sample) -> str:
    return hashlib.sha256(np.ascontiguousarray(sample.cloud()).tobytes()).hexdigest()[:16]
