"""No command overwrites its input, a file that it did not write, or an edit."""

import json
import shutil

import cv2
import numpy as np
import pytest

from fusion_perception.cli.bench import bench
from fusion_perception.cli.convert import convert
from fusion_perception.cli.demo import demo
from fusion_perception.cli.detect import detect
from fusion_perception.cli.eval import evaluate
from fusion_perception.cli.simulate import simulate
from fusion_perception.errors import PerceptionError
from fusion_perception.files import RECORD
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from fusion_perception.recordings.released_results import released_results
from support import ROOT, sample_messages

RELEASED = ROOT / "test/released/files"
BAG = RELEASED / "bags/drive_0000"
LINES = RELEASED / "results/detections.jsonl"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(folder, reason, command):
    before = contents(folder)
    with pytest.raises(PerceptionError, match=reason):
        command()
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("summary.json", lambda out: detect([BAG], out)),
        ("detections.jsonl", lambda out: detect([BAG], out)),
        ("video.mp4", lambda out: detect([BAG], out, video=True)),
        ("video-2.mp4", lambda out: detect([BAG, SAMPLE_DRIVE], out, video=True)),
        ("detections/metadata.yaml", lambda out: detect([BAG], out, formats="mcap")),
        ("video.mp4", demo),
        ("report.html", lambda out: evaluate([BAG], out, results=[LINES])),
        ("run-1.jsonl", lambda out: evaluate([BAG], out)),
        ("bench.json", lambda out: bench(out=out, live_s=0)),
    ],
)
def test_a_file_of_the_user_s_is_kept(tmp_path, name, command):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"mine": true}')
    assert_refused(tmp_path, f"{name} was not written by", lambda: command(tmp_path))


def test_bags_are_written_only_to_new_folders(tmp_path):
    (tmp_path / "drive_0000").mkdir()
    np.save(tmp_path / "drive_0000/cloud.npy", np.ones((9, 3)))
    assert_refused(tmp_path, "already exists", lambda: simulate(tmp_path))
    assert_refused(tmp_path, "already exists", lambda: convert(tmp_path / "drive_0000", tmp_path / "drive_0000"))


@pytest.mark.parametrize("given", ["detections", "detections/detections.mcap"])
def test_detect_keeps_its_input(tmp_path, given):
    write_bag(tmp_path / "detections", sample_messages(1))
    assert_refused(tmp_path, "is an input", lambda: detect([tmp_path / given], tmp_path, formats="mcap"))


def test_eval_replaces_its_scores_and_the_release_s_but_not_an_edit(tmp_path):
    shutil.copy(RELEASED / "scores.json", tmp_path)
    for protocol in ("far", "range"):
        evaluate([BAG], tmp_path, results=[LINES], protocol=protocol)
        assert list(json.loads((tmp_path / "scores.json").read_text())["runs"][0]["scores"]) == [protocol]
    with (tmp_path / "report.html").open("a") as report:
        report.write("<p>My remarks</p>")
    assert_refused(tmp_path, "report.html was changed", lambda: evaluate([BAG], tmp_path, results=[LINES]))


def test_the_release_s_results_are_told_from_files_that_people_added_or_changed(tmp_path):
    def names():
        return sorted(file.name for file in released_results(out))

    (folder,) = (RELEASED / "results/by-bag").iterdir()
    out = shutil.copytree(folder, tmp_path / "out", copy_function=shutil.copy)
    assert not (out / RECORD).exists()
    for frames, expected in ((3, ["video.mp4"]), (5, [])):
        video = cv2.VideoWriter(str(out / "video.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 64))
        for _ in range(frames):
            video.write(np.zeros((64, 64, 3), np.uint8))
        video.release()
        assert names() == ["detections.jsonl", "summary.json", *expected]
    lines = out / "detections.jsonl"
    lines.write_text(lines.read_text().replace('"car"', '"truck"', 1))
    assert names() == ["summary.json"]
