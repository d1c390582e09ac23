"""Each sensor's state, and the planner's go or stop, through the whole pipeline."""

import json
from dataclasses import replace
from itertools import count

import cv2
import numpy as np
import pytest
from faults.rewrites import each, is_camera, with_points
from tracking.world import boxes, frame_of

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.rules import status_of
from fusion_perception.pipeline import Scene
from fusion_perception.recordings.results import jsonl_writer
from fusion_perception.runner import OfflineRunner
from support import Memory, run_tracking, sample_messages

LIDAR = "simulated_lidar"
CAMERA = "simulated_camera"


def rig(required):
    camera = {"kind": "camera", "topic": "/simulated/camera/image_raw/compressed", "required": required}
    return Rig(sensors={LIDAR: {"kind": "lidar", "topic": "/simulated/lidar/points"}, CAMERA: camera})


def with_images(recorded, change, first=0):
    number = count()

    def changed(value):
        if next(number) < first:
            return value
        return replace(value, data=cv2.imencode(".jpg", change(cv2.imdecode(value.data, cv2.IMREAD_COLOR)))[1])

    return each(recorded, lambda m: "compressed" in m.topic, changed)


def dark(image):
    return np.random.default_rng(int(image.sum())).normal(5, 4, image.shape).clip(0).astype(np.uint8)


def upside_down(image):
    return cv2.flip(image, 0)


def statuses(results, sensor):
    return [(result.health.sensors[sensor].state, result.health.sensors[sensor].code) for result in results]


def driven(results):
    return [result.tracks is not None for result in results]


@pytest.mark.parametrize(("spoil", "code"), [(dark, "blank_image"), (upside_down, "disagrees")])
def test_a_useless_camera_is_unused_and_stops_the_planner_where_it_is_required(detector, tmp_path, spoil, code):
    results = run_tracking(detector, with_images(sample_messages(5), spoil, first=1), rig(required=True))
    assert statuses(results, CAMERA) == [("ok", "ok")] + [("unused", code)] * 4
    assert driven(results) == [True] * 3 + [False] * 2

    with jsonl_writer(tmp_path / "lines") as write:
        for result in results:
            write(result)
    lines = [json.loads(line) for line in (tmp_path / "lines").read_text().splitlines()]
    assert (lines[0]["health"], lines[0]["planner"]) == ({LIDAR: "ok", CAMERA: "ok"}, "go")
    assert (lines[-1]["health"], lines[-1]["planner"]) == ({LIDAR: "ok", CAMERA: "unused"}, "stop")


def test_a_dark_camera_that_is_not_required_stops_nothing(detector):
    results = run_tracking(detector, with_images(sample_messages(4), dark), rig(required=False))
    assert all(driven(results)) and statuses(results, CAMERA)[-1] == ("unused", "blank_image")


def test_a_dark_camera_alone_is_blind_and_not_a_clear_road(detector):
    (result,) = run_tracking(detector, with_images(filter(is_camera, sample_messages(1)), dark))
    assert result.boxes is None and [each.code for each in result.diagnostics] == ["blank_image", "blind"]


def test_earlier_sweeps_do_not_stand_in_for_one_that_has_a_single_point(detector):
    strides = iter((7, 7, 10**9))
    recorded = with_points([m for m in sample_messages(3) if not is_camera(m)], lambda points: points[:: next(strides)])
    results = run_tracking(detector, recorded)
    assert results[1].frame.earlier is not None
    assert results[2].boxes is None and statuses(results, LIDAR)[2] == ("unused", "no_ground")


def test_a_required_radar_that_the_detector_refuses_stops_the_planner_and_gives_no_doppler():
    sensors = {"lidar": {"kind": "lidar", "topic": "/a"}, "radar": {"kind": "radar", "topic": "/b", "required": True}}
    scene = Scene(Rig(sensors=sensors))
    refused = (Diagnostic("radar", Code.DISAGREES, "It is turned."),)
    frames = [frame_of(k / 10, boxes((20, 0, 0)), sensors=tuple(sensors)) for k in range(5)]
    results = [scene.update(frames[0]), *(scene.update(replace(each, diagnostics=refused)) for each in frames[1:])]
    assert driven(results) == [True] * 3 + [False] * 2 and statuses(results, "radar")[-1] == ("unused", "disagrees")


def test_a_camera_that_the_pack_cannot_use_is_not_dropped_in_silence():
    without_camera = load_detector(DetectorSettings(model="simulated", backend="onnxruntime", range_m=20), print)
    results = run_tracking(without_camera, sample_messages(1), rig(required=True))
    assert statuses(results, CAMERA) == [("unused", "not_used")] and driven(results) == [False]


def test_a_sensor_that_never_sends_is_lost(detector):
    results = run_tracking(detector, [m for m in sample_messages(2) if not is_camera(m)], rig(required=False))
    assert statuses(results, CAMERA) == [("lost", "no_topic")] * 2 and all(driven(results))


def test_a_lasting_camera_fault_runs_each_network_once_a_frame_and_ends_with_the_fault():
    steps = []
    detector = load_detector(DetectorSettings(backend="onnxruntime", range_m=30), print, steps.append)
    number = count()
    recorded = with_images(sample_messages(6), lambda image: upside_down(image) if next(number) < 4 else image)
    runs = []
    results = []
    for detections in OfflineRunner(Memory(recorded), Rig()).detect(detector):
        runs.append(steps.count("fusion network") - sum(runs))
        results.append(detections.sensors)
    assert runs == [2] * 2 + [1] * 4 and steps.count("camera network") == 6  # which runs ahead, in another thread
    assert results == [("lidar",)] * 4 + [("lidar", "camera")] * 2


def test_the_worst_evidence_gives_a_sensors_state():
    evidence = [
        Diagnostic("a", Code.REQUIRED, "."),
        Diagnostic("a", Code.SILENT, "!"),
        Diagnostic("b", Code.DELAYED, "?"),
    ]
    found = [status_of(name, evidence) for name in "abc"]
    assert [(each.state, each.code, each.message) for each in found] == [
        ("lost", "silent", "!"),
        ("degraded", "delayed", "?"),
        ("ok", "ok", ""),
    ]


def test_a_lost_direction_outlives_a_jump_in_time():
    scene = Scene(Rig())
    ring = frame_of(0, None).frame.points[:, :3]
    steps = [(5.0, ring, 0), (5.1, ring, 0), (5.2, ring[ring[:, 0] < 0], 0), (3.3, ring[ring[:, 0] < 0], 1)]
    results = [scene.update(frame_of(s, Boxes.of([], []), points=points, epoch=epoch)) for s, points, epoch in steps]
    assert driven(results) == [True, True, False, False]
