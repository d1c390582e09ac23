import json
import shutil

import numpy as np
import pytest
from PIL import Image

from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Detections
from fusion_perception.recordings.aimotive import CALIBRATION, camera_intrinsics
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import open_recording, open_recordings
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.evaluation.bag_truth import read_bag_truth
from fusion_perception.tools.evaluation.pool import count_points
from recordings import nuscenes_tables

RADAR_PCD = (
    "VERSION 0.7\nFIELDS x y z id vx vy\nSIZE 4 4 4 2 4 4\nTYPE F F F I F F\nCOUNT 1 1 1 1 1 1\nWIDTH 1\nHEIGHT 1\n"
)


@pytest.fixture(scope="module")
def key_frame(rigs, tmp_path_factory):
    root = tmp_path_factory.mktemp("nuscenes")
    tables, info = nuscenes_tables.key_frame(rigs / "nuscenes/keyframe_scene0061")
    point = np.array([(30, 40, 0, 7, -6, -8)], "f4,f4,f4,i2,f4,f4").tobytes()
    (root / "radar.pcd").write_bytes(
        f"{RADAR_PCD}VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 1\nDATA binary\n".encode() + point + b"\n"
    )
    at_us = round(info["timestamp"] * 1e6) + 9000
    tables.reading(info["token"], "RADAR_FRONT", at_us, "radar.pcd", np.eye(4), info["ego2global"])
    return tables.write(root), info


@pytest.fixture(scope="module")
def folders(astyx, rigs, key_frame):
    paths = {name: rigs / name for name in ("argoverse2", "aimotive")} | {"astyx": astyx}
    return paths | {"t4": rigs / "nuscenes/t4_format_sample", "nuscenes": key_frame[0]}


class Blind:
    def detect(self, frame):
        return Detections(frame, None, (), ())


@pytest.mark.parametrize(
    ("name", "cameras", "radars", "posed"),
    [
        ("astyx", 1, 1, False),
        ("aimotive", 2, 2, False),
        ("argoverse2", 0, 0, True),
        ("nuscenes", 6, 1, True),
        ("t4", 1, 0, True),
    ],
)
def test_a_converted_bag_holds_every_sensor_and_the_labels(folders, tmp_path, name, cameras, radars, posed):
    first = {"astyx": "0400", "aimotive": "33643", "argoverse2": "315966265259836000"}.get(name, "scene-0061")
    (tmp_path / "split.txt").write_bytes(f"{first} \r\n\r\n".encode("utf-8-sig"))
    recording = open_recording(folders[name], tmp_path / "split.txt")
    (sample,) = recording.samples
    write_bag(tmp_path / "bag", recording.messages(recording.types))
    bag = open_recording(tmp_path / "bag")

    (frame,) = (detected.frame for detected in OfflineRunner(bag, Rig()).detect(Blind()))
    assert (len(frame.cameras), len(frame.sensor_poses) - 1, bool(sample.poses)) == (cameras, radars, posed)
    assert len(frame.radar) == sum(len(radar.read()) for radar in sample.radars)

    (again,) = read_bag_truth(tmp_path / "bag", bag, Rig(), "/ground_truth")
    assert (again.name, again.source, again.labels.kinds) == (sample.name, sample.source, sample.labels.kinds)
    np.testing.assert_allclose(again.labels.boxes.corners(), sample.labels.boxes.corners(), atol=0.01)
    np.testing.assert_allclose(count_points(again), count_points(sample), atol=2)
    np.testing.assert_array_equal(again.in_view(again.labels.boxes.center), sample.in_view(sample.labels.boxes.center))
    ids = [found.id for found in next(bag.messages(["/ground_truth"])).value.detections]
    assert ids == [str(track) if name != "astyx" else "" for track in sample.labels.ids]


def test_argoverse_boxes_hold_as_many_points_as_their_publisher_counted(folders):
    for sample in read_dataset(folders["argoverse2"]):
        counted = count_points(sample)
        published = sample.labels.returns
        assert published.sum() > 5000 and np.abs(counted - published).sum() < 0.03 * published.sum()
        assert np.unique(sample.read().beams).tolist() == list(range(64))


def test_argoverse_takes_the_nearest_image_and_gives_a_recording_for_each_log(folders, tmp_path):
    for log in ("a", "b"):
        shutil.copytree(next(folders["argoverse2"].glob("*/*/*")), tmp_path / log)
    stamp_ns = 315966265259836000
    shots = tmp_path / "a/sensors/cameras/ring_front_center"
    shots.mkdir(parents=True)
    for offset_ms in (-38, 12):
        Image.new("RGB", (1550, 2048)).save(shots / f"{stamp_ns + offset_ms * 10**6}.jpg")
    first, second = open_recordings(tmp_path)
    (camera,) = first.samples[0].cameras
    assert camera.stamp_ns - stamp_ns == 12 * 10**6 and not first.samples[1].cameras and not second.samples[0].cameras
    ahead = camera.intrinsics.project(camera.camera_from_cloud.apply(np.array([[100.0, 0, 0]])))
    np.testing.assert_allclose(ahead, [[778, 1013]], atol=15)
    with pytest.raises(PerceptionError, match="holds 2 sequences"):
        open_recording(tmp_path)


def test_nuscenes_tables_give_the_info_files_boxes_and_projections(key_frame):
    root, info = key_frame
    (sample,) = read_dataset(root)
    rows = np.array([o["bbox_3d"] for o in info["instances"]])
    boxes = sample.labels.boxes
    np.testing.assert_allclose(np.column_stack([boxes.center, boxes.size]), rows[:, :6], atol=1e-3)
    np.testing.assert_allclose(np.exp(1j * boxes.yaw), np.exp(1j * rows[:, 6]), atol=2e-3)
    assert np.abs(count_points(sample) - sample.labels.returns).sum() < 0.1 * sample.labels.returns.sum()
    np.testing.assert_allclose(sample.radars[0].read(), [[30, 40, 0, -10]])
    # Each camera fired at its own time, so this needs the poses too.
    (frame,) = (detected.frame for detected in OfflineRunner(open_recording(root), Rig()).detect(Blind()))
    for camera in frame.cameras:
        camera_from_cloud = camera.camera_from_base @ sample.base_from_cloud
        np.testing.assert_allclose(camera_from_cloud.matrix, info["images"][camera.frame_id]["lidar2cam"], atol=2e-3)


def test_the_t4_samples_one_label_is_the_info_files_first(folders, key_frame):
    (sample,) = read_dataset(folders["t4"])
    boxes = sample.labels.boxes
    expected = key_frame[1]["instances"][0]["bbox_3d"]
    np.testing.assert_allclose([*boxes.center[0], *boxes.size[0], boxes.yaw[0]], expected, atol=2e-3)


def test_a_merged_t4_cloud_in_the_vehicles_frame_is_centred_on_the_roof(folders, tmp_path):
    root = shutil.copytree(folders["t4"], tmp_path / "t4")
    mounts = json.loads((root / "annotation/calibrated_sensor.json").read_text())
    mounts = [mount | {"translation": [0, 0, 0], "rotation": [1, 0, 0, 0]} for mount in mounts]
    (root / "annotation/calibrated_sensor.json").write_text(json.dumps(mounts))
    (sample,) = read_dataset(root)
    stored = np.fromfile(sample.file, "<f4").reshape(-1, 5)[:, :3]
    assert sample.base_from_cloud.translation_m.tolist() == [0, 0, 2]
    np.testing.assert_allclose(sample.base_from_cloud.apply(sample.cloud()[:, :3]), stored, atol=1e-4)


def test_astyx_boxes_hold_lidar_and_radar_points_and_beams_rise(folders):
    samples = read_dataset(folders["astyx"])
    assert [samples[i].drive for i in (17, 18, 19)] == ["astyx_0320", "astyx_0360", "astyx_0360"]
    held = []
    for sample in samples:
        near = sample.labels.boxes[np.hypot(*sample.labels.boxes.center[:, :2].T) < 25]
        radar = sample.radars[0].cloud_from_radar.apply(sample.radars[0].read()[:, :3])
        held += list(zip(*(near.contains(p).any(axis=1) for p in (sample.cloud()[:, :3], radar)), strict=True))
    assert len(held) > 30 and (np.mean(held, axis=0) > 0.9).all()
    sweep = samples[0].read()
    degrees = np.degrees(np.arctan2(sweep.points[:, 2], np.hypot(*sweep.points[:, :2].T)))
    np.testing.assert_allclose(degrees, 2 * sweep.beams - 15, atol=0.6)


def test_aimotives_fisheye_is_matched_by_an_equidistant_lens(folders):
    sensor = json.loads(next(folders["aimotive"].glob(f"*/*/*/{CALIBRATION}")).read_text())["M_FISHEYE_L"]
    rays = np.random.default_rng(0).normal(size=(500, 3))
    rays[:, 2] = np.abs(rays[:, 2])
    flat = rays[:, :2] / (rays[:, 2:] + sensor["xi"] * np.linalg.norm(rays, axis=1, keepdims=True))
    square = (flat**2).sum(axis=1, keepdims=True)
    (k1, k2, *_) = sensor["distortion_coeffs"]
    expected = flat * (1 + k1 * square + k2 * square**2) * sensor["focal_length_px"] + sensor["principal_point_px"]
    np.testing.assert_allclose(camera_intrinsics(sensor).project(rays), expected, atol=1)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("argoverse2", "annotations.feather"),
        ("argoverse2", "3159*.feather"),
        ("aimotive", "calibration.json"),
        ("aimotive", "frame_0033643.json"),
        ("aimotive", "frame_0033643.laz"),
        ("aimotive", "F_LRR_C_0033643.json"),
        ("aimotive", "F_*0033643.jpg"),
        ("t4", "ego_pose.json"),
    ],
)
def test_a_cut_off_file_is_named(folders, tmp_path, name, pattern):
    file = min(shutil.copytree(folders[name], tmp_path / name).rglob(pattern))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(PerceptionError, match=f"{file.name} is not a whole"):
        recording = open_recording(tmp_path / name)
        list(recording.messages(recording.types))
