"""The release's labelled set, and its export for SUSTechPOINTS."""

import json

import pytest

from fusion_perception.recordings.datasets import read_dataset
from support import cli


def label_files(stored):
    return sorted(stored.glob("labels/*/labels/*.json"))


def test_the_set_has_its_sensor_data_its_corrections_and_its_own_class(stored):
    samples = read_dataset(stored / "labels")
    assert [sample.source.by_model for sample in samples] == [False, False, True]
    assert [sample.labels.boxes.names.tolist().count("taxi") for sample in samples] == [3, 3, 0]
    for sample, file in zip(samples, label_files(stored), strict=True):
        boxes = sample.labels.boxes
        written = json.loads(file.read_text())["objects"]
        assert boxes.center.tolist() == [pytest.approx(each["center"]) for each in written]
        assert boxes.contains(sample.cloud())[0].sum() > 50
        assert len(sample.cameras) == 1
        assert sample.source.licence == "Apache-2.0"


def test_an_edit_to_its_export_is_imported_and_the_other_frames_stay(stored):
    before = [file.read_bytes() for file in label_files(stored)]
    edited = max(stored.glob("scenes/*/label/*.json"))
    boxes = json.loads(edited.read_text())
    boxes[0]["obj_type"] = "Forklift"
    edited.write_text(json.dumps(boxes))

    assert cli("label", stored / "labels", "--import", stored / "scenes").returncode == 0

    assert [file.read_bytes() for file in label_files(stored)[:2]] == before[:2]
    imported = read_dataset(stored / "labels")[2]
    released = ["unknown" if each["unsure"] else each["label"] for each in json.loads(before[2])["objects"]]
    assert imported.labels.boxes.names.tolist() == ["forklift", *released[1:]]
    assert not imported.source.by_model


def test_labelling_again_keeps_its_corrections(stored_in_place):
    corrections = {file: file.read_bytes() for file in label_files(stored_in_place)[:2]}
    options = ("--model", "simulated", "--range-m", 20, "--workers", 1)
    assert cli("label", "bags/drive_0000", *options, "--out", "labels", cwd=stored_in_place).returncode == 0
    assert len(label_files(stored_in_place)) == 3
    assert {file: file.read_bytes() for file in corrections} == corrections
