import cv2
import numpy as np
import pytest

from fusion_perception.detectors.pillar_fusion.camera import STRIDE
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.iou import iou_2d
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.training import image_teacher
from fusion_perception.training.camera_samples import CameraSamples
from fusion_perception.training.image_sets import ImageSet
from fusion_perception.training.image_teacher import road_users, taught
from fusion_perception.training.pictures import SOLID_TARGET, Picture
from fusion_perception.training.scenes import CAR, CYCLIST, PEDESTRIAN, TRUCK


def users_of(*found):
    corners = np.array([box for box, _, _ in found], float)
    scores = np.array([np.eye(4)[label] * score for _, label, score in found])
    return sorted((box.tolist(), label, sure) for box, label, sure in zip(*road_users(corners, scores), strict=True))


def test_a_person_on_two_wheels_is_one_rider_and_a_parked_bicycle_is_background():
    assert users_of(
        ([10, 20, 40, 90], PEDESTRIAN, 0.9),
        ([0, 50, 60, 100], CYCLIST, 0.9),
        ([200, 50, 260, 100], CYCLIST, 0.9),
        ([300, 20, 330, 100], PEDESTRIAN, 0.9),
    ) == [([0, 20, 60, 100], CYCLIST, True), ([300, 20, 330, 100], PEDESTRIAN, True)]


def test_a_driver_and_a_weak_box_are_doubtful_and_a_vehicle_has_one_box():
    assert users_of(
        ([0, 0, 200, 100], TRUCK, 0.9),
        ([2, 0, 200, 100], CAR, 0.8),
        ([20, 10, 40, 50], PEDESTRIAN, 0.95),
        ([300, 0, 400, 50], CAR, 0.5),
        ([500, 0, 600, 50], CAR, 0.1),
    ) == [([0, 0, 200, 100], TRUCK, True), ([20, 10, 40, 50], PEDESTRIAN, False), ([300, 0, 400, 50], CAR, False)]


def test_detr_finds_the_labelled_cars_of_a_real_image_and_is_asked_once(kitti, tmp_path, monkeypatch):
    sample = read_dataset(kitti / "tracking/training/velodyne/0001")[0]
    labelled = Picture.of(sample)
    plain = Picture.unlabelled(sample.cameras[0].image)
    (picture,) = taught([plain], tmp_path / "teacher.npy", print)
    scale = labelled.image.shape[1] / plain.image.shape[1]
    large = labelled.boxes[labelled.boxes[:, 3] - labelled.boxes[:, 1] > 40]
    assert len(large) >= 3 and iou_2d(large, picture.boxes[picture.labels == CAR] * scale).max(axis=1).min() > 0.6
    assert np.isnan(picture.solids).all()
    monkeypatch.delattr(image_teacher, "_detect")
    np.testing.assert_array_equal(taught([plain], tmp_path / "teacher.npy", print)[0].boxes, picture.boxes)


def test_targets_lie_on_their_objects_also_where_one_picture_covers_another():
    image = np.zeros((200, 300, 3), np.uint8)
    image[60:140, 100:180] = 255
    solids = np.full((1, SOLID_TARGET), np.nan)
    picture = Picture(image, None, np.array([[100.0, 60, 180, 140]]), np.array([CAR]), np.zeros((0, 4)), solids)
    batch = CameraSamples([picture], np.ones(1)).batch(np.random.default_rng(0), 0, 8)
    shares = []
    for number, _, row, column in np.argwhere(batch["heat"] == 1):
        centre = (np.array([column, row]) + 0.5) * STRIDE
        reach = batch["reach"][number, :, row, column]
        left, top, right, bottom = np.round([*(centre - reach[:2]), *(centre + reach[2:])]).astype(int).clip(0)
        grey = batch["image"][number].mean(axis=0)
        shares.append((grey[top:bottom, left:right] > 0.7 * grey.max()).mean())
    assert len(shares) > len(batch["image"]) and min(shares) > 0.6 and np.median(shares) > 0.9


def test_a_folder_of_images_is_thinned_evenly_and_a_known_one_keeps_its_credit(tmp_path):
    (folder := tmp_path / "CamVid/train").mkdir(parents=True)
    with pytest.raises(PerceptionError, match="holds no"):
        ImageSet.of(folder, 2)
    for name in ("a.JPG", "b.png", "c.webp", "d.png", "._a.png"):
        cv2.imwrite(str(folder / name), np.zeros((8, 8, 3), np.uint8))
    images = ImageSet.of(folder, 2)
    assert [path.name for path in images.paths] == ["a.JPG", "c.webp"] and images.source.licence == "CC BY-NC 4.0"
