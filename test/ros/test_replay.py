"""Bags through the real nodes on real DDS, heard from this process, against `detect`."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
from ros.helpers import stamp_ns
from tracking.world import CUBE_X_M, autoware_drive, map_from_base

from fusion_perception.config.classes import STANDARD
from fusion_perception.geometry.boxes import EDGES, Boxes
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from fusion_perception.simulator.sensors import drive
from fusion_perception.simulator.shuttle import SHUTTLE
from fusion_perception.simulator.street import Street
from support import ROOT, assert_same_boxes, boxes_of, cli, read_lines, sample_messages, share_found

pytestmark = pytest.mark.slow


def boxes_in(array):
    rows = []
    for found in array.detections:
        at = found.bbox.center.position
        turn = found.bbox.center.orientation
        size = found.bbox.size
        rows.append([at.x, at.y, at.z, size.x, size.y, size.z, 2 * np.arctan2(turn.z, turn.w)])
    boxes = Boxes.of(rows, [STANDARD.label(found.results[0].hypothesis.class_id) for found in array.detections])
    boxes.score[:] = [found.results[0].hypothesis.score for found in array.detections]
    return boxes


def table_of(cloud):
    return np.frombuffer(cloud.data, [(field.name, {6: "<u4", 7: "<f4"}[field.datatype]) for field in cloud.fields])


def assert_equal_to_detect(graph, lines):
    assert graph.finish() == 0
    assert f"Boxes came for {len(lines)} of {len(lines)} sweeps." in graph.log.read_text()
    graph.spin_until(lambda: len(graph.detections) == len(lines))
    assert [(stamp_ns(a), a.header.frame_id) for a in graph.detections] == [
        (line["stamp_ns"], line["frame_id"]) for line in lines
    ]
    for array, line in zip(graph.detections, lines, strict=True):
        assert line["objects"]
        assert_same_boxes(boxes_in(array), boxes_of(line))
        assert [int(found.id) for found in array.detections] == [each["id"] for each in line["objects"]]


def test_drive_0009_through_four_processes_gives_the_boxes_of_detect(graph, drive_bag, drive_lines):
    graph.replay(drive_bag, "--precision", "int8")
    graph.spin_until(lambda: graph.detections)
    assert len(graph.children()) == 5 and len(drive_lines) == 51  # the fifth plays the bag
    assert_equal_to_detect(graph, drive_lines)


def test_a_shuttle_with_two_lidars_four_1080p_cameras_and_a_radar(graph, tmp_path):
    from sensor_msgs.msg import PointCloud2

    write_bag(tmp_path / "shuttle", drive(SHUTTLE, 0.46))
    offline = cli("detect", tmp_path / "shuttle", "--out", tmp_path)
    lines = read_lines(tmp_path)
    assert len(lines) == 5 and offline.stderr.count("\n  ") == 7
    assert "warning" not in offline.stderr and all(set(line["health"].values()) == {"ok"} for line in lines)
    truth = Street().truth(0.4)
    assert share_found(truth[np.hypot(*truth.center[:, :2].T) < 25], boxes_of(lines[4]), 0.7) >= 0.85

    clouds = graph.listen(PointCloud2, "/fusion_perception/points")
    graph.replay(tmp_path / "shuttle")
    assert_equal_to_detect(graph, lines)
    graph.spin_until(lambda: len(clouds) == len(lines))
    assert set(np.frombuffer(clouds[-1].data, "<f4")[4::5]) == {0, 1}
    assert graph.status("ingest: radar_front_scan") == (0, "OK")


def test_every_output_shows_the_same_boxes(graph, sample_lines):
    from nav_msgs.msg import OccupancyGrid
    from sensor_msgs.msg import Image, LaserScan, PointCloud2
    from visualization_msgs.msg import Marker, MarkerArray

    markers = graph.listen(MarkerArray, "/fusion_perception/markers")
    clouds = graph.listen(PointCloud2, "/fusion_perception/points")
    overlays = graph.listen(Image, "/fusion_perception/simulated_camera/overlay")
    tracks = graph.listen(PointCloud2, "/fusion_perception/tracks")
    solid = graph.listen(PointCloud2, "/fusion_perception/obstacle_points")
    scans = graph.listen(LaserScan, "/fusion_perception/scan")
    grids = graph.listen(OccupancyGrid, "/fusion_perception/occupancy")
    graph.replay(SAMPLE_DRIVE, "--range-m", 30, "--composed")
    assert_equal_to_detect(graph, sample_lines)
    outputs = markers, clouds, overlays, tracks, solid, scans, grids
    graph.spin_until(lambda: all(len(each) == len(sample_lines) for each in outputs))

    nearest_m = np.hypot(*decode_lidar(solid[-1])[:, :2].T).min()
    np.testing.assert_allclose(np.nanmin(scans[-1].ranges), nearest_m, rtol=1e-5)
    assert set(grids[-1].data) == {-1, 0, 100}
    assert solid[-1].header == scans[-1].header == grids[-1].header == tracks[-1].header

    clear, *drawn = markers[-1].markers
    corners = [[(p.x, p.y, p.z) for p in marker.points] for marker in drawn if marker.ns == "boxes"]
    assert clear.action == Marker.DELETEALL and all(marker.lifetime.sec for marker in drawn)
    assert len({(marker.ns, marker.id) for marker in markers[-1].markers}) == len(drawn) + 1
    for drawn_box, box in zip(corners, boxes_of(sample_lines[-1]).corners(), strict=True):
        np.testing.assert_allclose(drawn_box, box[EDGES.ravel()[: max(len(drawn_box), 24)]], atol=3e-3)
    moving = {each["id"]: each for each in sample_lines[-1]["objects"] if np.hypot(*(each["velocity"] or (0, 0))) > 2}
    by_name = {(marker.ns, marker.id): marker for marker in drawn}
    rows = table_of(tracks[-1])
    assert len(moving) >= 3
    for number, each in moving.items():
        tail, tip = by_name["velocities", number].points
        (row,) = rows[rows["id"] == number]
        np.testing.assert_allclose([row["age_s"], row["confirmed"]], [each["age_s"], each["confirmed"]], atol=1e-3)
        np.testing.assert_allclose(
            [[tip.x - tail.x, tip.y - tail.y], [row["vx"], row["vy"]]], [each["velocity"]] * 2, atol=0.01
        )
        assert f"{each['label']} {number}: " in by_name["labels", number].text and by_name["paths", number].points
    assert clouds[-1].header == graph.detections[-1].header and len(decode_lidar(clouds[-1])) > 20000
    rgb = np.frombuffer(overlays[-1].data, np.uint8).reshape(448, 896, 3).astype(int)
    assert (rgb[:, :, 1] - rgb[:, :, 0] > 100).sum() > 500  # the cars' green


def test_a_replay_by_the_clock_keeps_its_rate_and_takes_ros_args(graph, tmp_path):
    from rosgraph_msgs.msg import Clock
    from vision_msgs.msg import Detection3DArray

    (tmp_path / "params.yaml").write_text("/**: {ros__parameters: {range_m: 15, sensors: lidar}}")
    write_bag(tmp_path / "bag", sample_messages(5))
    found = graph.listen(Detection3DArray, "/replay/boxes")
    ticks = graph.listen(Clock, "/clock")
    ros_args = "--ros-args", "-r", "__ns:=/replay", "-r", "detections:=boxes", "--params-file", tmp_path / "params.yaml"
    graph.run("--bag", tmp_path / "bag", "--rate", 0.5, "--wait-for", "boxes", "--composed", *ros_args)
    assert graph.finish() == 0
    assert graph.values("publisher: frames", "replay")["sensors"] == "lidar"
    assert found and all(array.detections for array in found)
    # A tick is 20 ms of the wall clock.
    steps_ns = np.diff([tick.clock.sec * 10**9 + tick.clock.nanosec for tick in ticks])
    assert np.median(steps_ns[steps_ns > 0]) == 10_000_000


def test_autoware_and_the_example_consumer_on_a_drive_whose_map_jumps(graph, tmp_path, monkeypatch, capsys):
    from autoware_perception_msgs.msg import DetectedObjects, PredictedObjects, TrackedObjects
    from std_msgs.msg import Float32

    target = "/perception/object_recognition/tracking/objects"
    tracked = graph.listen(TrackedObjects, target)
    graph.awaited += [target, "tracks"]  # the example consumer reads the latter
    seconds = graph.listen(Float32, "/time_to_collision")
    detected = graph.listen(DetectedObjects, "/fusion_perception/detected_objects")
    predicted = graph.listen(PredictedObjects, "/fusion_perception/predicted_objects")
    graph.node.create_publisher(TrackedObjects, target, 1)  # as Autoware's own tracker would
    write_bag(tmp_path / "bag", autoware_drive())
    with subprocess.Popen([sys.executable, ROOT / "examples/time_to_collision.py"]) as consumer:
        try:
            graph.spin_until(lambda: graph.node.count_publishers("/time_to_collision"))
            options = "--range-m", 25, "--transport", "inline", "--autoware", "tracks"
            graph.replay(tmp_path / "bag", *options)
            graph.spin_until(lambda: tracked)
            assert not graph.node.count_publishers("/perception/object_recognition/objects")
            assert graph.finish() == 0
            graph.spin_until(lambda: len(detected) == len(tracked) == len(predicted) == 10)
            graph.spin_until(lambda: np.isfinite([message.data for message in seconds]).sum() >= 9)
            graph.spin_until(lambda: np.isnan(seconds[-1].data))  # the bag has ended
        finally:
            consumer.terminate()
    assert "has 2 publishers (/fusion_perception/publisher, /listener)" in graph.status("publisher: autoware")[1]
    assert [[array.header.frame_id for array in each] for each in (detected, tracked, predicted)] == [
        [frame] * 10 for frame in ("base_link", "map", "map")
    ]

    def nearest(array, time_s, x, y):
        at = map_from_base(time_s).apply(np.array([x - 8 * time_s, y, 0]))[:2]
        places = [each.kinematics.pose_with_covariance.pose.position for each in array.objects]
        distances = [np.hypot(place.x - at[0], place.y - at[1]) for place in places]
        assert min(distances) < 0.7
        return array.objects[np.argmin(distances)]

    # The car ahead drives along the map's y at 8.5 m/s, and the jump comes between these two frames.
    before, car = (nearest(tracked[k], k / 10, 19 + 0.85 * k, 0.2) for k in (4, 9))
    twist = car.kinematics.twist_with_covariance.twist.linear
    assert car.object_id == before.object_id and (twist.x, twist.y) == pytest.approx((8.5, 0), abs=0.8)
    (path,) = next(each for each in predicted[9].objects if each.object_id == car.object_id).kinematics.predicted_paths
    assert path.path[2].position.y - path.path[0].position.y == pytest.approx(8.5, abs=0.8)
    assert nearest(tracked[9], 0.9, 13, -3.5).kinematics.is_stationary
    assert nearest(tracked[9], 0.9, CUBE_X_M, 0).classification[0].label == 0

    expected = (CUBE_X_M - 0.25 - 3) / 8 - np.arange(1, 10) / 10
    told = np.array([message.data for message in seconds])
    np.testing.assert_allclose(told[np.isfinite(told)], expected, atol=0.05)

    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "bag")])
    runpy.run_path(str(ROOT / "examples/time_to_collision_offline.py"))
    offline = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()[-9:]]
    np.testing.assert_allclose(offline, expected, atol=0.05)
