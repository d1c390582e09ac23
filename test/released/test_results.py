"""The release's bag with ground truth, and its results folder."""

import json

import pytest

from fusion_perception.recordings.output import read_summary
from support import cli, read_lines


def scores_in(file):
    return json.loads(file.read_text())["runs"][0]["scores"]


def test_eval_gives_its_results_the_scores_that_the_release_gave(stored):
    options = ("--results", "results/detections.jsonl", "--out", "scored")
    assert cli("eval", "bags/drive_0000", *options, cwd=stored).returncode == 0
    scores = scores_in(stored / "scored/scores.json")
    for protocol, rows in scores_in(stored / "scores.json").items():
        for name, released in rows.items():
            found = {key: scores[protocol][name][key] for key in released}
            assert found == pytest.approx(released), f"{name} by {protocol}"


def test_its_summary_opens(stored):
    (folder,) = (stored / "results/by-bag").iterdir()
    (summary,) = read_summary(folder).inputs
    assert summary.frames == 3
    assert summary.objects == {"car": 28, "unknown": 11, "pedestrian": 8}


def test_detect_takes_the_folder_as_its_own_and_replaces_the_results(stored_in_place):
    options = ("--model", "simulated", "--range-m", 10, "--workers", 1)
    assert cli("detect", "bags", *options, "--out", "results", cwd=stored_in_place).returncode == 0
    (folder,) = (stored_in_place / "results/by-bag").iterdir()
    lines = read_lines(stored_in_place / "results")
    assert lines == read_lines(folder)
    cars_x_m = [each["center"][0] for line in lines for each in line["objects"] if each["label"] == "car"]
    assert 0 < max(cars_x_m) < 15  # The release's results reach beyond 25 m.
