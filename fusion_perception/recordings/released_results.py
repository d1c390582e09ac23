"""Which files in a results folder `detect` of release 0.2.0 wrote. It kept no record, so their content must tell."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

import cv2
from pydantic import ValidationError

from fusion_perception.errors import PerceptionError
from fusion_perception.files import released_with
from fusion_perception.recordings.bag_reader import Bag
from fusion_perception.recordings.dataset_files import read_rows
from fusion_perception.recordings.output import LINES, SUMMARY, JoinedSummary, names_of
from fusion_perception.recordings.summary import Summary

_FORMATS = ("jsonl", "mcap", "kitti", "video")
_MPEG4_PART_2 = [cv2.VideoWriter.fourcc(*name) for name in ("mp4v", "FMP4")]
_candidates = released_with(SUMMARY, ("format_version", "inputs"), names_of(_FORMATS) + names_of(_FORMATS, "-[0-9]*"))


def released_results(folder: Path) -> list[Path]:
    if not (files := _candidates(folder)) or not (summary := _summary(folder / SUMMARY)):
        return []
    return [file for file in dict.fromkeys(files) if _is_result(file, summary)]


def _summary(file: Path) -> Summary | None:
    for model in (Summary, JoinedSummary):
        try:
            return model.model_validate_json(file.read_bytes())
        except ValidationError:
            continue
    return None


def _is_result(file: Path, summary: Summary) -> bool:
    try:
        if file.name == LINES:
            return _lines_fit(file, summary)
        if file.suffix == ".mp4":
            return _video_fits(file, summary)
        if file.suffix == ".txt":  # a result has no truncation and no occlusion, which a label has
            return all(row[1:3] == ["-1", "-1"] for row in read_rows(file))
        if file.name != SUMMARY:
            bag = Bag(file.parent.name, [file.with_name("detections.mcap")])
            return all(topic.startswith("/fusion_perception/") for topic in bag.types)
    except (PerceptionError, ValueError, KeyError, TypeError):
        return False
    return True


def _lines_fit(file: Path, summary: Summary) -> bool:
    frames = 0
    objects = Counter[str]()
    with file.open("rb") as lines:
        for line in lines:
            frames += 1
            objects.update(each["label"] for each in json.loads(line)["objects"])
    if frames != sum(part.frames for part in summary.inputs):
        return False
    # On a full disk, the summary also counts the objects of the lines that were lost.
    return bool(summary.stopped) or objects == sum((Counter(part.objects) for part in summary.inputs), Counter())


def _video_fits(file: Path, summary: Summary) -> bool:
    video = cv2.VideoCapture(str(file))
    codec = int(video.get(cv2.CAP_PROP_FOURCC))
    frames = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
    video.release()
    return codec in _MPEG4_PART_2 and frames in {part.frames + part.blind_frames for part in summary.inputs}
