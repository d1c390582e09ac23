import base64
import json
import re
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from fusion_perception.cli.convert import convert
from fusion_perception.cli.eval import evaluate
from fusion_perception.config.classes import STANDARD
from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.files import command_output
from fusion_perception.recordings import messages
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.recordings.kitti_results import format_results
from fusion_perception.recordings.recording import Message
from fusion_perception.tools.evaluation.subjects import open_subject
from support import cli

NAME = "<script>&[bold]"


def runs(out):
    return json.loads((out / "scores.json").read_text())["runs"]


def flat(scores):
    return {(p, name, key): v for p, rows in scores.items() for name, row in rows.items() for key, v in row.items()}


def faulty(sample):
    """The labels, but the first is moved away and the second a little."""
    boxes = sample.labels.boxes[np.arange(len(sample.labels.boxes))]
    boxes.center[:2] += [(9, 4, 0), (0.3, 0, 0)]
    boxes.score[:] = np.linspace(0.9, 0.5, len(boxes)).round(3)
    return boxes


def line(sample):
    boxes = faulty(sample).moved(sample.base_from_cloud)
    found = [
        {"label": STANDARD.names[label], "score": score, "center": center.tolist(), "size": size.tolist(), "yaw": yaw}
        for label, score, center, size, yaw in zip(
            boxes.label, boxes.score, boxes.center, boxes.size, boxes.yaw, strict=True
        )
    ]
    return json.dumps({"stamp_ns": sample.stamp_ns, "frame_id": sample.base_from_cloud.dst, "objects": found})


@pytest.fixture(scope="module")
def work(kitti, tmp_path_factory):
    """Three frames, as a data set and as a bag, and the same results in three formats."""
    folder = tmp_path_factory.mktemp("eval")
    (folder / "split.txt").write_text("0\n20\n40\n")
    sequence = kitti / "tracking/training/velodyne/0001"
    samples = read_dataset(sequence, folder / "split.txt")
    convert(sequence, folder / "bag", folder / "split.txt")
    (folder / "own.jsonl").write_bytes("".join(f"{line(s)} \r\n\r\n" for s in samples).encode("utf-8-sig"))
    (folder / NAME).mkdir()
    for sample in samples:
        (folder / NAME / f"{sample.name}.txt").write_text(format_results(faulty(sample), sample.sight))
    found = [messages.detections(messages.header(s.stamp_ns + 10**6, "velodyne"), faulty(s)) for s in samples]
    write_bag(folder / "found", [Message("/boxes", s.stamp_ns, m) for s, m in zip(samples, found, strict=True)])
    return folder, sequence, samples


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_three_formats_score_alike_and_stand_side_by_side(work, tmp_path):
    folder, sequence, _ = work
    given = [word for name in ("own.jsonl", NAME, "found") for word in ("--results", folder / name)]
    done = cli("eval", sequence, "--split", folder / "split.txt", *given, "--out", tmp_path)
    first, *others = (flat(run["scores"]) for run in runs(tmp_path))
    assert all(other == pytest.approx(first, abs=1e-3) for other in others) and len(others) == 2
    ap = first["centre", "car", "ap"]
    assert 30 < ap < 90 and re.search(rf"{re.escape(NAME)} .* {ap:.1f} ", done.stdout)

    page = Page((tmp_path / "report.html").read_text())
    assert NAME in page.text and f"{ap:.1f}" in page.text and "Geiger" in page.text
    assert "script" not in [tag for tag, _ in page.tags]
    assert sum(tag == "polyline" for tag, _ in page.tags) == 3 * sum(tag == "svg" for tag, _ in page.tags) > 0
    assert all(tag[key].startswith("data:") for _, tag in page.tags for key in ("src", "href") if key in tag)
    pictures = [base64.b64decode(tag["src"].partition(",")[2]) for name, tag in page.tags if name == "img"]
    assert len(pictures) >= 3 * 4 and all(cv2.imdecode(np.frombuffer(p, np.uint8), 1).std() > 10 for p in pictures)


def test_a_converted_bag_scores_as_its_data_set_does(work, tmp_path):
    folder, sequence, _ = work
    evaluate([sequence], tmp_path / "a", [folder / "own.jsonl"], split=[folder / "split.txt"])
    evaluate([folder / "bag"], tmp_path / "b", [folder / "own.jsonl"])
    assert flat(runs(tmp_path / "b")[0]["scores"]) == pytest.approx(flat(runs(tmp_path / "a")[0]["scores"]), abs=1e-3)


@pytest.mark.parametrize(("topics", "protocols"), [(["/tf_static", "/velodyne_points"], 4), ([], 2)])
def test_anyones_ground_truth_serves_with_or_without_clouds(work, tmp_path, topics, protocols):
    folder, _, samples = work
    write_bag(tmp_path / "bag", open_recording(folder / "bag").messages(["/ground_truth", *topics]))
    evaluate([tmp_path / "bag"], tmp_path, [folder / "own.jsonl"])
    scores = runs(tmp_path)[0]["scores"]
    cars = sum(((s.labels.boxes.label == 0) & (np.hypot(*s.labels.boxes.center[:, :2].T) < 70)).sum() for s in samples)
    assert len(scores) == protocols and (scores["far"]["car"]["objects"], scores["far"]["car"]["matched"]) == (
        cars,
        cars - 3,
    )


def test_data_sets_are_pooled_and_a_frame_without_results_is_all_misses(work, rigs, tmp_path, capsys):
    folder, sequence, samples = work
    sweeps = read_dataset(rigs / "argoverse2")
    (tmp_path / "sweeps.txt").write_text(sweeps[0].sequence)
    (tmp_path / "both.jsonl").write_text("\n".join(map(line, [*samples, sweeps[0]])))
    splits = [folder / "split.txt", tmp_path / "sweeps.txt"]
    evaluate([sequence, rigs / "argoverse2"], tmp_path, [tmp_path / "both.jsonl"], split=splits)
    (run,) = runs(tmp_path)
    parts = [part["centre"]["car"] for part in run["by_dataset"]]
    assert all(run["scores"]["centre"]["car"][key] == sum(p[key] for p in parts) > 0 for key in ("objects", "matched"))
    assert "kitti" in run["by_dataset"][0] and "kitti" not in run["scores"]
    assert run["frames_without_results"] > 0 and "count as missed" in capsys.readouterr().err


def test_the_detector_is_run_at_each_beam_step_and_its_boxes_are_kept(work, tmp_path):
    _, sequence, samples = work
    (split := tmp_path / "one.txt").write_text("0")
    evaluate(
        [sequence], tmp_path, split=[split], beam_step=[1, 4], sensors=["lidar"], backend="onnxruntime", range_m=30
    )
    whole, thinned = runs(tmp_path)
    assert (whole["name"], thinned["name"]) == ("default", "default, 1 beam in 4")
    assert whole["scores"]["centre"]["car"]["objects"] == thinned["scores"]["centre"]["car"]["objects"]
    assert whole["scores"]["range"]["car 15-30 m"]["ap"] > 50
    assert (tmp_path / "run-1.jsonl").read_text() != (tmp_path / "run-2.jsonl").read_text()
    (recording,) = open_subject(sequence, split, Rig(), "", [], True).recordings(4)
    kept = next(recording.messages(["/velodyne_points"])).value.width
    assert kept / len(samples[0].cloud()) == pytest.approx(1 / 4, abs=0.01)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("a.jsonl", lambda text: text[:-30], "a.jsonl is not a whole result file"),
        ("a.jsonl", lambda text: "", "holds no results"),
        ("a.jsonl", lambda text: "[1, 2]", "not a whole result file"),
        ("a.jsonl", lambda text: text.replace('"yaw"', '"turn"'), "it lacks 'yaw'"),
        ("a.jsonl", lambda text: text.replace('"score": 0.9', '"score": NaN'), "holds NaN"),
        ("a.jsonl", lambda text: text.replace("base_link", "camera"), "are in 'camera'. Give them in velodyne or"),
        ("a.jsonl", lambda text: text.replace('"stamp_ns": ', '"stamp_ns": 77'), "has none of the 3 frames"),
        ("a.json", lambda text: text, "it lacks 'results'"),
        ("k/000000.txt", lambda text: "Car 0 0 1.5", "000000.txt is not a whole KITTI result file"),
        ("k/notes.txt", lambda text: "", "holds no results"),
    ],
)
def test_bad_results_get_one_message_and_keep_earlier_scores(work, tmp_path, name, change, reason):
    folder, sequence, samples = work
    (tmp_path / "k").mkdir()
    (tmp_path / name).write_text(change(line(samples[0])))
    with command_output(tmp_path, "eval", []) as scratch:
        (scratch / "scores.json").write_text("earlier")
    with pytest.raises(PerceptionError, match=reason):
        evaluate([sequence], tmp_path, [tmp_path / name.partition("/")[0]], split=[folder / "split.txt"])
    assert (tmp_path / "scores.json").read_text() == "earlier" and not (tmp_path / "report.html").exists()


def test_what_cannot_be_scored_is_refused(work, kitti, rigs, tmp_path):
    folder, sequence, _ = work
    for dataset, options, reason in [
        (SAMPLE_DRIVE, {"truth_topic": "/labels"}, "has no Detection3DArray on /labels"),
        (tmp_path, {}, "is no data set folder"),
        (kitti / "raw/2011_09_26/2011_09_26_drive_0013_sync", {}, "has no labels"),
        (rigs / "argoverse2", {"protocol": "kitti"}, "needs labelled 2D boxes"),
        (folder / "bag", {"beam_step": [2]}, "needs each point's beam"),
        (sequence, {"protocol": "coco"}, "is not known"),
        (sequence, {"split": [folder / "split.txt"] * 2}, "2 splits for 1 data sets"),
    ]:
        with pytest.raises(PerceptionError, match=reason):
            evaluate([dataset], tmp_path / "out", **options)


def test_faults_are_scored_beside_the_clean_run_and_the_lidar_alone(work, tmp_path, capsys):
    _, sequence, _ = work
    (split := tmp_path / "two.txt").write_text("10\n11\n")
    convert(sequence, tmp_path / "bag", split)
    options = {"backend": "onnxruntime", "range_m": 30, "protocol": "far"}
    names = ["lidar-frozen", "camera-turned-5", "radar-dead"]
    evaluate([tmp_path / "bag"], tmp_path / "a", fault=names, **options)
    printed = capsys.readouterr().out
    (run,) = runs(tmp_path / "a")
    evaluate([sequence], tmp_path / "b", split=[split], sensors=["lidar", "lidar,camera"], **options)
    alone, fused = runs(tmp_path / "b")
    assert (alone["name"], fused["name"]) == ("default, lidar", "default, lidar+camera")
    faults = run["faults"]
    for trial, plain in ((faults["lidar_alone"], alone), (faults["clean"], fused)):
        assert trial["far"]["car"] == pytest.approx(plain["scores"]["far"]["car"], abs=1e-3)
    assert alone["scores"]["far"]["car"] != fused["scores"]["far"]["car"]
    assert list(faults["under"]) == names[:2] and faults["left_out"] == {"radar-dead": "no radar is in use"}
    frozen = faults["under"]["lidar-frozen"]["far"]["car"]
    assert frozen != faults["clean"]["far"]["car"] and re.search(rf"lidar-frozen .* {frozen['ap']:.1f} ", printed)
    page = Page((tmp_path / "a/report.html").read_text())
    bars = [float(attributes["width"]) for tag, attributes in page.tags if tag == "rect"]
    assert len(bars) == 4 and bars[2] / bars[0] == pytest.approx(frozen["ap"] / run["scores"]["far"]["car"]["ap"], 0.01)
    assert all("no radar is in use: radar-dead" in text for text in (printed, page.text))


@pytest.mark.parametrize(("sensors", "unanswered"), [(["lidar"], 1), (["camera"], 0)])
def test_boxes_made_without_a_lidar_may_be_stamped_further_from_the_sweep(work, tmp_path, sensors, unanswered):
    folder, sequence, samples = work
    late = json.loads(line(samples[2])) | {"stamp_ns": samples[2].stamp_ns + 45_000_000, "sensors": sensors}
    (tmp_path / "a.jsonl").write_text("\n".join([*map(line, samples[:2]), json.dumps(late)]))
    evaluate([sequence], tmp_path, [tmp_path / "a.jsonl"], split=[folder / "split.txt"], protocol="far")
    assert runs(tmp_path)[0]["frames_without_results"] == unanswered


def test_sets_of_stages_are_compared_and_a_camera_alone_is_scored(work, tmp_path):
    _, sequence, _ = work
    (split := tmp_path / "one.txt").write_text("10")
    options = {"backend": "onnxruntime", "range_m": 30, "protocol": "far"}
    evaluate([sequence], tmp_path / "a", split=[split], stages=["none", "Late, early"], **options)
    none, fused = runs(tmp_path / "a")
    assert (none["name"], fused["name"]) == ("default, stages none", "default, stages early+late")
    assert none["scores"]["far"]["car"] != fused["scores"]["far"]["car"]
    evaluate([sequence], tmp_path / "b", split=[split], sensors=["camera"], **options)
    (camera,) = runs(tmp_path / "b")
    assert camera["frames_without_results"] == 0 < camera["scores"]["far"]["car"]["matched"]
