"""Bags through the real nodes on real DDS, heard from this process, against `detect`."""

import time

import numpy as np
import pytest

from fusion_perception.geometry.boxes import EDGES, LABELS, Boxes
from fusion_perception.geometry.lens import Lens
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from fusion_perception.training.simulator.sensors import Camera, Lidar, Radar, drive
from fusion_perception.training.simulator.street import Street
from support import assert_same_boxes, boxes_of, cli, read_lines, run_pipeline, sample_messages, share_found

pytestmark = pytest.mark.slow


@pytest.fixture
def pace(detector):
    """A rate at which this machine, as busy as it is now, has ample time for a frame of one small camera."""
    run_pipeline(detector, sample_messages(1))
    began = time.monotonic()
    run_pipeline(detector, sample_messages(5))
    return min(0.1 / ((time.monotonic() - began) / 5 * 4), 0.3)


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def boxes_in(array):
    rows = []
    for found in array.detections:
        at, turn, size = found.bbox.center.position, found.bbox.center.orientation, found.bbox.size
        rows.append([at.x, at.y, at.z, size.x, size.y, size.z, 2 * np.arctan2(turn.z, turn.w)])
    boxes = Boxes.of(rows, [LABELS.index(found.results[0].hypothesis.class_id) for found in array.detections])
    boxes.score[:] = [found.results[0].hypothesis.score for found in array.detections]
    return boxes


def assert_equal_to_detect(graph, lines):
    assert graph.finish() == 0
    assert [(stamp_ns(a), a.header.frame_id) for a in graph.detections] == [
        (line["stamp_ns"], line["frame_id"]) for line in lines
    ]
    for array, line in zip(graph.detections, lines, strict=True):
        assert line["objects"]
        assert_same_boxes(boxes_in(array), boxes_of(line))


def test_drive_0009_through_four_processes_gives_the_boxes_of_detect(graph, drive_bag, drive_lines, pace):
    graph.run("--bag", drive_bag, "--rate", pace / 2)
    graph.spin_until(lambda: graph.detections)
    assert len(graph.children()) == 5 and len(drive_lines) == 51  # the fifth plays the bag
    assert_equal_to_detect(graph, drive_lines)


def test_a_shuttle_with_two_lidars_four_1080p_cameras_and_a_radar(graph, tmp_path, pace):
    from sensor_msgs.msg import PointCloud2

    def mount(frame, yaw_deg, xyz, axes=None):
        pose = Transform.from_rpy("base_link", frame, (0, 0, np.radians(yaw_deg)), xyz)
        return pose if axes is None else Transform.from_parts("base_link", frame, pose.rotation @ axes, xyz)

    lens = Lens(1920, 1080, 1100.0, 1100.0, 959.5, 539.5)
    rig = [
        Lidar("/lidar/front/points", mount("front", 10, (1.5, 0.4, 2.0))),
        Lidar("/lidar/rear/points", mount("rear", 170, (-1.0, -0.4, 2.0)), phase_ms=45),
        Radar("/radar/front/scan", mount("radar", 0, (2.2, 0, 0.6)), 77, 5),
        *(
            Camera(
                f"/camera{i}",
                mount(f"camera{i}", 90 * i, (0, 0, 1.8), BODY_FROM_OPTICAL),
                period,
                7 + 9 * i,
                lens,
                0.25,
                quality,
            )
            for i, (period, quality) in enumerate([(100, None), (100, None), (66, None), (50, 80)])
        ),
    ]
    write_bag(tmp_path / "shuttle", drive(rig, 0.86))
    offline = cli("detect", tmp_path / "shuttle", "--out", tmp_path)
    lines = read_lines(tmp_path)
    assert len(lines) == 9 and "warning" not in offline.stderr and offline.stderr.count("\n  ") == 7
    truth = Street().truth(0.4)
    assert share_found(truth[np.hypot(*truth.center[:, :2].T) < 25], boxes_of(lines[4]), 0.7) >= 0.85

    clouds = graph.listen(PointCloud2, "/fusion_perception/points")
    graph.run("--bag", tmp_path / "shuttle", "--rate", pace / 6)
    assert_equal_to_detect(graph, lines)
    assert set(np.frombuffer(clouds[-1].data, "<f4")[4::5]) == {0, 1}
    assert graph.status("ingest: radar_front_scan") == (0, "OK")


@pytest.mark.parametrize("mode", [["--composed"], ["--transport", "inline"]], ids=["composed", "inline"])
def test_every_output_shows_the_same_boxes(graph, sample_lines, pace, mode):
    from sensor_msgs.msg import Image, PointCloud2
    from visualization_msgs.msg import Marker, MarkerArray

    markers = graph.listen(MarkerArray, "/fusion_perception/markers")
    clouds = graph.listen(PointCloud2, "/fusion_perception/points")
    overlays = graph.listen(Image, "/fusion_perception/simulated_camera/overlay")
    graph.run("--bag", SAMPLE_DRIVE, "--rate", pace / 1.5, "--range-m", 30, *mode)
    assert_equal_to_detect(graph, sample_lines)

    clear, *drawn = markers[-1].markers
    corners = [[(p.x, p.y, p.z) for p in marker.points] for marker in drawn if marker.ns == "boxes"]
    assert clear.action == Marker.DELETEALL and all(marker.lifetime.sec for marker in drawn)
    assert len({(marker.ns, marker.id) for marker in markers[-1].markers}) == len(drawn) + 1
    np.testing.assert_allclose(corners, boxes_of(sample_lines[-1]).corners()[:, EDGES.ravel()], atol=3e-3)
    assert clouds[-1].header == graph.detections[-1].header and len(decode_lidar(clouds[-1])) > 20000
    rgb = np.frombuffer(overlays[-1].data, np.uint8).reshape(448, 896, 3).astype(int)
    assert (rgb[:, :, 1] - rgb[:, :, 0] > 100).sum() > 500  # the cars' green
