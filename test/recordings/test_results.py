"""What `detect` writes beside its lines: the video, the bag and the terms of the weights."""

import json

import av
import numpy as np
import pytest

from fusion_perception.cli.detect import detect
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.licences import is_non_commercial
from support import calibrate_all, read_lines, sample_messages

FRAMES = 3


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    write_bag(folder / "bag", sample_messages(FRAMES))
    detect([folder / "bag"], folder / "out", range_m=30, formats="jsonl,mcap", video=True)
    return folder / "out"


def last(out, topic):
    *_, message = open_recording(out / "detections").messages([topic])
    return message.value


def test_the_video_is_what_browsers_play(out):
    with av.open(str(out / "video.mp4")) as video:
        (stream,) = video.streams.video
        assert (stream.codec_context.name, stream.codec_context.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 10)
        assert len(list(video.decode(stream))) == FRAMES
    data = (out / "video.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_the_bag_holds_the_point_cloud_and_each_box_as_a_marker(out):
    frame = calibrate_all(sample_messages(FRAMES))[0][-1]
    points = last(out, "/fusion_perception/points").data.view("<f4").reshape(-1, 5)
    np.testing.assert_allclose(points, frame.points, atol=1e-4)

    line = read_lines(out)[-1]
    clear, *markers = last(out, "/fusion_perception/markers").markers
    assert clear.action == clear.DELETEALL
    boxes = [marker for marker in markers if marker.ns == "boxes"]
    assert {marker.type for marker in boxes} == {clear.LINE_LIST}
    assert [marker.id for marker in boxes] == [each["id"] for each in line["objects"]]
    centers = [np.mean([(p.x, p.y, p.z) for p in marker.points[:24]], axis=0) for marker in boxes]
    np.testing.assert_allclose(centers, [each["center"] for each in line["objects"]], atol=1e-3)


def test_the_bag_s_tf_and_camera_info_place_the_overlay(out):
    (camera,) = calibrate_all(sample_messages(FRAMES))[0][-1].cameras
    overlay = last(out, f"/fusion_perception/{camera.sensor}/overlay")
    info = last(out, f"/fusion_perception/{camera.sensor}/camera_info")
    assert (overlay.width, overlay.height, overlay.header) == (info.width, info.height, info.header)
    assert info.k[0] / info.width == pytest.approx(camera.intrinsics.fx / camera.intrinsics.width)

    links = {link.child_frame_id: link for link in last(out, "/tf").transforms}
    assert links["base_link"].header.frame_id == "odom"
    link = links[overlay.header.frame_id]
    assert (link.header.frame_id, link.header.stamp) == ("base_link", overlay.header.stamp)
    q = link.transform.rotation
    t = link.transform.translation
    base_from_camera = Transform.from_quaternion("base_link", "camera", (q.x, q.y, q.z, q.w), (t.x, t.y, t.z))
    np.testing.assert_allclose(base_from_camera.inverse().matrix, camera.camera_from_base.matrix, atol=1e-3)


@pytest.mark.parametrize(("model", "non_commercial"), [("default", True), ("simulated", False)])
def test_the_run_and_its_summary_say_when_the_weights_are_non_commercial(tmp_path, capsys, model, non_commercial):
    write_bag(tmp_path / "bag", sample_messages(1))
    detect([tmp_path / "bag"], tmp_path / "out", model=model, range_m=15, sensors="lidar")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["non_commercial"] is non_commercial
    assert ("CC BY-NC" if non_commercial else "Apache-2.0") in summary["licence"]
    assert ("non-commercial use only" in capsys.readouterr().err) is non_commercial


def test_licences_in_other_spellings():
    licences = ["cc-by-nc-4.0", "MIT AND CC BY-NC-SA 3.0", "PolyForm-Noncommercial-1.0.0", "NCSA", "CC BY-SA 4.0"]
    assert [is_non_commercial(licence) for licence in licences] == [True, True, True, False, False]
