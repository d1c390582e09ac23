import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from tools.batch.loopback_ray import ADDRESS, ISOLATED

from fusion_perception.cli.detect import detect
from fusion_perception.cli.eval import evaluate
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.recordings.recording import Message
from support import COMMAND, boxes_of, read_lines, sample_messages

FRAMES = {"mon/drive": 8, "tue/drive": 6, "wed/odd ..name": 3}
RANGE = ["--range-m", "30"]


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet") / "bags"
    for name, frames in FRAMES.items():
        write_bag(folder / name, sample_messages(frames))
    return folder


@pytest.fixture(scope="module")
def one_process(bags):
    lines = []
    for number, name in enumerate(FRAMES):
        detect([bags / name], bags.parent / str(number), range_m=30)
        lines += read_lines(bags.parent / str(number))
    assert len(lines) == sum(FRAMES.values()) and all(line["objects"] for line in lines)
    return lines


def summary_of(out):
    return json.loads((out / "summary.json").read_text())


def writer_of_boxes(process):
    """Waits for a worker below it that is in the middle of a bag."""
    while process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if any(file.path.endswith("detections.jsonl") for file in child.open_files()):
                    return child
        time.sleep(0.03)
    pytest.fail(process.communicate()[1])


def run_and_kill_a_worker(command, **options):
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, **options)
    try:
        writer_of_boxes(process).kill()
        said = process.communicate(timeout=200)[1]
    finally:
        process.kill()
    print(said)
    assert said.count("was lost. Trying again") == 1 and "Traceback" not in said
    assert [said.count(f"{name}, by ") for name in FRAMES] == [1, 1, 1]
    return process.returncode, said


def test_a_killed_worker_costs_a_retry_and_a_bad_bag_only_itself(bags, one_process, tmp_path, capsys):
    (tmp_path / "cut.mcap").write_bytes(SAMPLE_DRIVE.read_bytes()[:60])
    options = ["--out", out := tmp_path / "out", *RANGE, "--format", "jsonl,mcap", "--workers", 2]
    status, said = run_and_kill_a_worker([*COMMAND, "detect", tmp_path / "cut.mcap", bags, *options])
    summary = summary_of(out)
    assert status == 1 and "error: 1 of 4 inputs failed" in said and "cut off" in summary["failed"][0]["error"]
    assert read_lines(out) == one_process and not list(out.glob(".*"))
    for part, frames in zip(summary["inputs"], FRAMES.values(), strict=True):
        assert part["frames"] == len(read_lines(out / part["folder"])) == frames
        assert open_recording(out / f"detections-{part['number']}").counts["/fusion_perception/detections"] == frames
        assert (out / part["folder"]).resolve().parent == out / "by-bag"

    capsys.readouterr()
    detect([bags], out, range_m=30.0, formats="mcap,jsonl")
    assert "Skipping 3 of 3" in (said := capsys.readouterr().err) and ", by " not in said
    assert read_lines(out) == one_process and "failed" not in summary_of(out)
    assert "warning: detections-4 in" in said


@pytest.mark.slow
def test_two_ray_workers_of_which_one_is_killed_give_the_boxes_of_one_process(bags, one_process, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("Ray is started only in a network namespace, and this machine grants none")
    beside_ray = [*ISOLATED, sys.executable, Path(__file__).with_name("loopback_ray.py")]
    command = [*COMMAND, "detect", "bags", "--out", os.path.relpath(tmp_path, bags.parent), *RANGE, "--ray", ADDRESS]
    status, said = run_and_kill_a_worker([*beside_ray, *command], cwd=bags.parent)
    assert status == 0 and "Ray, which has 2 CPUs" in said and read_lines(tmp_path) == one_process
    assert [part["name"] for part in summary_of(tmp_path)["inputs"]] == [f"bags/{name}" for name in FRAMES]


def test_eval_pools_a_folder_of_bags_and_goes_on_past_a_bad_one(one_process, tmp_path, capsys):
    truth = [
        Message("/ground_truth", at, messages.detections(messages.header(at, "base_link"), boxes_of(line)))
        for line in one_process[:2]
        for at in [line["stamp_ns"]]
    ]
    for name, labels in {"a": truth, "b": truth, "unlabelled": []}.items():
        write_bag(tmp_path / "bags" / name, [*sample_messages(), *labels])
    options = {"backend": "onnxruntime", "range_m": 30, "protocol": "far"}
    evaluate([tmp_path / "bags/a"], tmp_path / "alone", **options)
    (alone,) = json.loads((tmp_path / "alone/scores.json").read_text())["runs"]
    for skipped in (False, True):
        with pytest.raises(PerceptionError, match=r"1 of 3 inputs failed.*unlabelled has no Detection3DArray"):
            evaluate([tmp_path / "bags"], tmp_path / "out", workers=1, **options)
        scores = json.loads((tmp_path / "out/scores.json").read_text())
        assert scores["runs"][0]["by_dataset"] == [alone["scores"]] * 2 and len(scores["failed"]) == 1
        assert ("Skipping 2 of 2" in capsys.readouterr().err) == skipped
    assert alone["scores"]["far"]["car"]["matched"] > 0


@pytest.mark.parametrize(("address", "reason"), [("local", "no address"), ("127.0.0.1:{}", "No Ray cluster answers")])
def test_a_wrong_address_is_refused_at_once(bags, tmp_path, address, reason):
    with socket.socket() as ours, pytest.raises(PerceptionError, match=reason):
        ours.bind(("127.0.0.1", 0))  # and it does not listen
        detect([bags], tmp_path, ray=address.format(ours.getsockname()[1]))


def test_without_the_extra_its_install_line_is_given(bags, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(PerceptionError, match=r'pip install "\.\[ray\]"'):
        detect([bags], tmp_path, ray="auto")
