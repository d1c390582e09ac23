import numpy as np
import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.frames import KINDS
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.ingest.selection import decode
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.pipeline import Preprocessor
from fusion_perception.recordings.dataset_files import read_rows
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.kitti_results import format_results
from support import cli, read_lines

RAW = "raw/2011_09_26/2011_09_26_drive_{}_sync"


def test_projection_from_the_converted_bag_agrees_with_kittis_own_matrices(kitti, drive_bag):
    bag = open_recording(drive_bag)
    synchroniser = Synchroniser(Rig(), KINDS)
    preprocessor = Preprocessor(Rig())
    preprocessor.placer.add_tf(next(bag.messages(["/tf_static"])).value, static=True)
    for topic in synchroniser.connect(bag.types):
        synchroniser.offer(topic, next(bag.messages([topic])).value, 0)
    frame = preprocessor.run(decode(synchroniser.poll(10**9)[0]))[0]

    rows = [
        line.split() for line in (kitti / "tracking/training/calib/0001.txt").read_text().splitlines() if line.strip()
    ]
    matrix = {row[0].rstrip(":"): np.array(row[1:], float).reshape(3, -1) for row in rows}
    cloud = np.fromfile(kitti / RAW.format("0009") / "velodyne_points/data/0000000000.bin", "<f4").reshape(-1, 4)
    rect = matrix["R0_rect"] @ matrix["Tr_velo_to_cam"] @ np.vstack([cloud[:, :3].T, np.ones(len(cloud))])
    for camera, name in zip(frame.cameras, ("P2", "P3"), strict=True):
        u, v, depth = matrix[name] @ np.vstack([rect, np.ones(len(cloud))])
        pixels = camera.intrinsics.project(camera.camera_from_base.apply(frame.points[:, :3]))
        seen = camera.intrinsics.sees(pixels)
        assert seen.sum() > 15000
        np.testing.assert_allclose(pixels[seen], np.column_stack([u, v])[seen] / depth[seen, None], atol=0.01)


def test_tracklets_and_tracking_labels_of_one_drive_give_the_same_boxes(kitti):
    raw, tracking = (
        read_dataset(kitti / path)[60].labels.boxes for path in (RAW.format("0005"), "tracking/training/velodyne/0000")
    )
    gaps = np.linalg.norm(tracking.corners()[:, None] - raw.corners(), axis=3).max(axis=2).min(axis=1)
    assert len(gaps) >= 2 and gaps.max() < 0.05


def test_poses_drive_forwards_at_the_recorded_speed(kitti):
    (start_ns, start), (end_ns, end) = (sample.poses[0] for sample in read_dataset(kitti / RAW.format("0009"))[:6:5])
    np.testing.assert_allclose(
        (start.inverse() @ end).translation_m / (end_ns - start_ns) * 1e9, (10.7, 0, 0), atol=0.4
    )


def test_beams_are_the_64_of_the_sensor_from_the_top_down(kitti):
    for drive in ("0009", "0013"):
        sweep = read_dataset(kitti / RAW.format(drive))[0].read()
        slope = sweep.points[:, 2] / np.hypot(*sweep.points[:, :2].T)
        medians = [np.median(slope[sweep.beams == beam]) for beam in np.unique(sweep.beams)]
        assert len(medians) == 64 and (np.diff(medians) < 0).all()


def test_a_sequence_is_read_past_its_clouds_only_when_they_are_not_needed(kitti):
    root = kitti / "tracking/training"
    samples = read_dataset(root / "label_02/0001.txt", need_clouds=False)
    assert (len(samples), sum(sample.has_cloud for sample in samples)) == (447, 51)
    assert len(read_dataset(root / "velodyne/0001")) == 51
    assert samples[0].labels.ids.tolist()[:3] == samples[1].labels.ids.tolist()[:3] == [0, 1, 2]


def test_result_files_hold_what_the_label_files_do(kitti, tmp_path):
    (tmp_path / "split.txt").write_text("1")
    (sample,) = read_dataset(kitti / "object", tmp_path / "split.txt", need_clouds=False)
    rows = read_rows(kitti / "object/training/label_2/000001.txt")[:3]
    text = format_results(sample.labels.boxes, sample.sight)
    written = [line.split() for line in text.splitlines()]
    assert [row[0] for row in written] == ["Truck", "Car", "Cyclist"]
    got, expected = (np.array([row[3:15] for row in table], float) for table in (written, rows))
    np.testing.assert_allclose(got[:, [0, *range(5, 12)]], expected[:, [0, *range(5, 12)]], atol=0.011)
    np.testing.assert_allclose(got[:, 1:5], expected[:, 1:5], atol=2)


@pytest.mark.parametrize(
    ("folder", "names"), [("object", ["000000", "000003"]), ("tracking/training/velodyne/0000", ["000003", "000004"])]
)
def test_a_folder_and_its_bag_give_the_same_lines(unpacked, kitti, tmp_path, folder, names):
    unpacked("kitti-objects")
    (tmp_path / "split.txt").write_bytes("\r\n".join(names).encode("utf-8-sig"))
    split = ("--split", tmp_path / "split.txt")
    assert cli("convert", kitti / folder, tmp_path / "bag", *split).returncode == 0
    assert open_recording(tmp_path / "bag").counts["/ground_truth"] == 2
    assert cli("detect", kitti / folder, "--out", tmp_path / "a", "--format", "jsonl,kitti", *split).returncode == 0
    assert cli("detect", tmp_path / "bag", "--out", tmp_path / "b").returncode == 0
    lines = read_lines(tmp_path / "a")
    assert lines == read_lines(tmp_path / "b") and [line["sensors"] for line in lines] == [["lidar", "camera"]] * 2
    assert sorted(path.stem for path in (tmp_path / "a/kitti").iterdir() if path.stat().st_size) == names


def test_results_leave_out_a_box_that_only_reaches_into_the_image(kitti):
    sight = read_dataset(kitti / "tracking/training/velodyne/0003")[0].sight
    # The image reaches 41 degrees to the left. Both boxes have a corner inside, and only the first its centre.
    boxes = Boxes.of([[10, 7.5, -1, 4, 2, 1.5, 0], [10, 9.5, -1, 4, 2, 1.5, 0]], [0, 0])
    assert [len(format_results(boxes[[i]], sight).splitlines()) for i in range(2)] == [1, 0]
