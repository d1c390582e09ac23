"""Every score takes the classes that the labels hold, and puts other found classes into their groups."""

import json
from dataclasses import replace

import pytest

from fusion_perception.cli.eval import evaluate
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.recordings import ground_truth, messages
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.class_names import classes_of
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.kitti_results import format_results
from fusion_perception.recordings.recording import Message
from fusion_perception.recordings.result_files import read_results
from fusion_perception.recordings.results import box_fields
from fusion_perception.recordings.sample import Labels
from fusion_perception.tools.evaluation.pool import Case, Pool, count_points
from fusion_perception.tools.evaluation.protocols import PROTOCOLS, score_pool


def in_a_row(*names):
    return Boxes.of([[10 + 8 * i, 0, 0, 4, 2, 1, 0] for i in range(len(names))], []).named(names)


def scored(folder, truth, found):
    """The labels come from a bag and the boxes from a result file."""
    message = messages.detections(messages.header(10**9, "base_link"), truth)
    write_bag(folder / "bag", [Message(ground_truth.TOPIC, 10**9, message)])
    line = {"stamp_ns": 10**9, "frame_id": "base_link", "objects": box_fields(found)}
    (folder / "found.jsonl").write_text(json.dumps(line))
    evaluate([folder / "bag"], folder / "out", results=[folder / "found.jsonl"])
    return json.loads((folder / "out/scores.json").read_text())["runs"][0]["scores"]


def aps(rows):
    return {name: row["ap"] for name, row in rows.items() if row["objects"]}


def test_names_from_anywhere():
    kinds = ["Bus", "Van", "vehicle.bus.rigid", "MOTORCYCLIST", "Traffic cone", "Golf cart", "Misc", ""]
    expected = ["bus", "car", "bus", "motorcyclist", "traffic_cone", "golf_cart", "unknown", "unknown"]
    assert classes_of(kinds) == expected


def test_each_class_of_a_bag_has_its_row_and_its_chart(tmp_path):
    truth = in_a_row("truck", "bus", "traffic_cone", "golf_cart", "golf_cart")
    scores = scored(tmp_path, truth, in_a_row("truck", "truck", "traffic_cone", "golf_cart", "car"))
    # The truck's box on the bus finds no bus, and is no false truck.
    assert aps(scores["far"]) == {"truck": 100, "bus": 0, "golf_cart": 50, "traffic_cone": 100}
    assert scores["range"]["golf_cart 30-50 m"]["ap"] == 50
    assert "golf_cart: AP by range" in (tmp_path / "out/report.html").read_text()


def test_a_bus_and_a_motorcyclist_score_in_their_groups_where_the_labels_lack_them(tmp_path):
    scores = scored(tmp_path, in_a_row("truck", "cyclist", "car"), in_a_row("bus", "motorcyclist", "traffic_cone"))
    assert aps(scores["far"]) == {"car": 0, "truck": 100, "cyclist": 100}


@pytest.mark.parametrize(("kind", "found_as"), [("Truck", "bus"), ("Cyclist", "motorcyclist")])
def test_every_protocol_gives_a_group_the_scores_of_its_class(kitti, tmp_path, kind, found_as):
    (tmp_path / "split.txt").write_text("0\n1\n")
    plain = []
    grouped = []
    for sample in read_dataset(kitti / "tracking/training/velodyne/0001", tmp_path / "split.txt"):
        count = len(sample.labels.boxes)
        labels = replace(sample.labels, boxes=sample.labels.boxes.named([kind.lower()] * count), kinds=(kind,) * count)
        found = Labels.of(labels.boxes.named([found_as] * count), [found_as] * count, ids=labels.ids)
        case = Case(replace(sample, labels=labels), count_points(sample), found)
        grouped.append(case)
        plain.append(replace(case, found=Labels.of(labels.boxes, [kind.lower()] * count, ids=labels.ids)))
    got, expected = (score_pool(Pool(cases), list(PROTOCOLS.values())) for cases in (grouped, plain))
    assert {name: each.rows for name, each in got.items()} == {name: each.rows for name, each in expected.items()}
    assert got["waymo"].rows[f"{kind.lower()} level 1"]["ap"] == 100


def test_kitti_files_keep_each_class(kitti, tmp_path):
    sample = read_dataset(kitti / "tracking/training/velodyne/0001")[0]
    names = ["bus", "traffic_cone", "golf_cart", "car"]
    (tmp_path / f"{sample.name}.txt").write_text(format_results(in_a_row(*names), sample.sight))
    assert read_results(tmp_path).assign([sample])[0].boxes.names.tolist() == names
