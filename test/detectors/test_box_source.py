"""Another detector's boxes, from a message or a file to tracks and health. The sample drive's labels play that part."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.box_source import BoxSource, StampedBoxes
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import CalibratedFrame, Ego, SensorPose
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import messages
from fusion_perception.recordings.box_input import BoxInput
from fusion_perception.recordings.box_messages import DETECTED_OBJECTS, read_box_message
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from fusion_perception.recordings.recording import Message
from fusion_perception.recordings.results import box_fields
from fusion_perception.ros.autoware import detected_objects
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.autolabel.teacher import Teacher
from support import MS, Memory, assert_same_boxes, cli, read_lines, run_tracking, sample_messages

SETTINGS = DetectorSettings(model="simulated", backend="onnxruntime", range_m=40)
CAR = Boxes.of([[10, 0, 0, 4, 2, 1.5, 0]], [0])
FAR_CONE = Boxes.of([[-30, 35, 0.3, 0.3, 0.3, 0.6, 0.5]], [0]).named(["bollard"])


@pytest.fixture(scope="module")
def detector():
    return load_detector(SETTINGS, print)


@pytest.fixture(scope="module")
def own(detector):
    return run_tracking(detector, sample_messages(3))


def cars_of(result):
    boxes = result.boxes
    return boxes[(boxes.names == "car") & (boxes.score > 0.6) & (np.hypot(*boxes.center[:, :2].T) < 30)]


def runner_with(results, boxes_of):
    """The boxes are on a topic of the recording itself, and come late."""
    found = []
    for result in results:
        head = messages.header(result.frame.stamp_ns, result.frame.frame_id)
        found.append(Message("/theirs", result.frame.stamp_ns + 80 * MS, messages.detections(head, boxes_of(result))))
    recording = Memory(sorted([*sample_messages(3), *found], key=lambda message: message.arrival_ns))
    runner = OfflineRunner(recording, Rig())
    runner.box_source = BoxInput.of("/theirs", 1).open(recording, print)
    return runner


def test_their_boxes_replace_our_proposals_and_are_improved(detector, own):
    def spoilt(result):
        cars = cars_of(result)[:2]
        shifted = replace(cars, center=cars.center + np.array([0, 0.3, 0]), score=np.full(2, 0.9))
        return Boxes.join([shifted.named(["bus", "car"]), FAR_CONE])

    errors_m = []
    for result, ours in zip(runner_with(own, spoilt).run(detector), own, strict=True):
        assert result.health.sensors["boxes"].state == "ok" and result.tracks is not None
        measured = result.boxes[(result.boxes.range_sigma_m == 0) & (result.boxes.names != "unknown")]
        assert sorted(measured.names) == ["bollard", "bus", "car"] and len(cars_of(ours)) > 2
        for name, car in zip(("bus", "car"), cars_of(ours).center, strict=False):
            errors_m.append(abs(measured[measured.names == name].center[0, 1] - car[1]))
        np.testing.assert_allclose(measured[measured.names == "bollard"].corners(), FAR_CONE.corners(), atol=1e-3)
    assert max(errors_m) < 0.3 and np.mean(errors_m) < 0.2  # the refiner has half the say


def test_their_unknown_boxes_are_tracked_beside_our_own(detector, own):
    *_, result = runner_with(own, lambda _: FAR_CONE.named(["unknown"])).run(detector)
    theirs = result.tracks.boxes.contains(FAR_CONE.center)[:, 0]
    assert result.tracks.boxes.names[theirs].tolist() == ["unknown"] and result.tracks.outline[theirs].tolist() == [
        None
    ]
    assert any(outline is not None for outline in result.tracks.outline)


def test_a_silent_source_is_lost_and_stops_the_planner_but_an_empty_list_does_not(detector, own):
    results = list(runner_with([own[0], own[2]], lambda _: CAR[:0]).run(detector))
    assert [each.health.sensors["boxes"].state for each in results] == ["ok", "lost", "ok"]
    assert [each.tracks is None for each in results] == [False, True, False]
    assert "100 ms from the sweep" in results[1].health.sensors["boxes"].message


def test_the_teacher_labels_with_their_boxes(own):
    runner = runner_with(own[:2], lambda result: Boxes.join([cars_of(result)[:1].named(["bus"]), FAR_CONE]))
    labelled = list(Teacher(SETTINGS, print).label(runner.calibrated()))
    assert len(labelled) == 2  # the third frame got no boxes
    for _, labels in labelled:
        assert {"bus", "bollard"} <= set(labels.boxes[labels.boxes.score > 0.5].names)


def attached(frame_id, late_ms=0, boxes=CAR):
    """On a vehicle that drives at 10 m/s, with its LiDAR 2 m up and facing left."""
    lidar = SensorPose("lidar", "lidar", 0, Transform.from_rpy("base", "lidar", (0, 0, np.pi / 2), (0, 0, 2)))
    map_from_base = Transform.from_rpy("map", "base", (0, 0, 0), (4, 0, 0))
    ego = Ego(Transform.identity("base"), 0, "tf", np.array([10.0, 0, 0, 0, 0, 0]), map_from_base)
    frame = CalibratedFrame(0, 0, "base", np.zeros((0, 5)), np.zeros((0, 5)), (lidar,), (), ego, ())
    return BoxSource("theirs", [StampedBoxes(late_ms * MS, frame_id, boxes)]).attach(frame)


@pytest.mark.parametrize(
    ("frame_id", "late_ms", "center"),
    [("base", 0, (10, 0, 0)), ("base", 30, (10.3, 0, 0)), ("/lidar", 0, (0, 10, 2)), ("map", 30, (6, 0, 0))],
)
def test_boxes_are_moved_to_the_vehicle_at_the_stamp_of_the_frame(frame_id, late_ms, center):
    np.testing.assert_allclose(attached(frame_id, late_ms).external_boxes.center, [center], atol=1e-6)


@pytest.mark.parametrize(
    ("frame_id", "boxes", "code"),
    [
        ("camera", CAR, "no_transform"),
        ("base", replace(CAR, yaw=np.array([np.nan])), "undecodable"),
        ("base", replace(CAR, score=np.array([87.0])), "undecodable"),
    ],
)
def test_unusable_boxes_stop_the_planner(frame_id, boxes, code):
    frame = attached(frame_id, boxes=boxes)
    assert frame.external_boxes is None
    assert [each.code for each in frame.diagnostics] == [code, "no_boxes"]


def test_autoware_objects_are_read_back(own):
    seen = own[-1].seen
    message = detected_objects(messages.header(5, "base_link"), seen)
    read = read_box_message(DETECTED_OBJECTS, message)
    assert (read.stamp_ns, read.frame_id) == (5, "base_link")
    named = seen.boxes.names != "unknown"
    assert_same_boxes(read.boxes[named], seen.boxes[named])

    first = message.objects[0]
    first.existence_probability = 0.0
    first.classification[0].label = 4
    first.kinematics.pose_with_covariance.pose = messages.pose(10, 0, 1, np.pi / 2)
    first.shape.type = 2
    first.shape.footprint.points = [messages.new("geometry_msgs/Point32", x, y, 0.0) for x, y in ((0, -1), (6, 1))]
    polygon = read_box_message(DETECTED_OBJECTS, message).boxes[:1]
    assert (polygon.names[0], polygon.score[0]) == ("trailer", 1)
    np.testing.assert_allclose([*polygon.center[0], *polygon.size[0, :2]], [10, 3, 1, 6, 2], atol=1e-6)


def write_lines(path, stamps_ns, boxes):
    objects = box_fields(boxes)
    lines = [{"stamp_ns": stamp_ns, "frame_id": "base_link", "objects": objects} for stamp_ns in stamps_ns]
    path.write_text("\n".join(map(json.dumps, lines)))
    return str(path)


@pytest.mark.parametrize(("given", "read"), [([0.2, 1], [0.2, 1]), ([1, 9], [0.5, 0.9]), ([-2, 0], [0.1192, 0.5])])
def test_scores_of_a_file_become_probabilities(tmp_path, given, read):
    path = write_lines(tmp_path / "theirs.jsonl", [1], replace(CAR[[0, 0]], score=np.array(given, float)))
    [answer] = BoxInput.of(path, 1).open(Memory([]), print).answers
    np.testing.assert_allclose(answer.boxes.score, read, atol=1e-4)


def test_what_cannot_be_matched_is_refused(tmp_path):
    twice = write_lines(tmp_path / "twice.jsonl", [7, 7], CAR)
    (tmp_path / "000001.txt").touch()
    for text, recordings, words in [
        (twice, 1, "stamp 7 twice"),
        (twice, 2, "answers one recording"),
        (str(tmp_path), 1, "have only stamps"),
        (str(tmp_path / "absent.jsonl"), 1, "does not exist"),
        (f"{SAMPLE_DRIVE}:/absent", 1, "/absent is no file, and no topic of boxes"),
    ]:
        with pytest.raises(PerceptionError, match=words):
            BoxInput.of(text, recordings).open(Memory([]), print)


def test_detect_takes_a_file_of_boxes(tmp_path, own):
    path = write_lines(tmp_path / "theirs.jsonl", [own[0].frame.stamp_ns], FAR_CONE)
    done = cli("detect", SAMPLE_DRIVE, "--boxes", path, "--sensors", "lidar", "--out", tmp_path / "out")
    first, second, *_ = read_lines(tmp_path / "out")
    assert {each["label"] for each in first["objects"]} == {"bollard", "unknown"}
    assert [(line["health"]["boxes"], line["planner"]) for line in (first, second)] == [("ok", "go"), ("lost", "stop")]
    assert "warning: boxes" in done.stderr
