import numpy as np

from fusion_perception.detectors.pillar_fusion.image_roi import ImageRoi
from fusion_perception.frames import CameraImage, ImageBoxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.ground import HALF_CELLS, Ground
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform

CAMERA = Transform.from_parts("cloud", "camera", BODY_FROM_OPTICAL, (0, 0, 1.6)).inverse()
VIEW = CameraImage(
    "front", "camera", 0, np.zeros((1080, 1920, 3), np.uint8), CameraModel(1920, 1080, 1100, 1100, 960, 540), CAMERA
)


def road(grade):
    ahead_m = (np.arange(2 * HALF_CELLS) - HALF_CELLS) * 2.0
    surface = np.tile(grade * (ahead_m - 15).clip(0)[:, None], 2 * HALF_CELLS).astype(np.float32)
    return Ground(Transform.from_parts("level", "cloud", np.eye(3), (0, 0, 0)), surface)


def test_the_band_is_a_small_part_of_the_image_and_holds_a_car_far_up_a_hill():
    on_the_hill = CAMERA.apply(np.array([[65.0, 0, 7.5], [65, 0, 9]]))
    level, uphill = (ImageRoi.of(VIEW, road(grade), lidar=True).camera for grade in (0, 0.15))
    assert len(level.image) == level.intrinsics.height < 0.3 * 1080
    assert uphill.intrinsics.sees(uphill.intrinsics.project(on_the_hill)).all()
    assert not level.intrinsics.sees(level.intrinsics.project(on_the_hill)).any()


def test_without_a_lidar_the_band_reaches_the_bottom():
    band = ImageRoi.of(VIEW, road(0), lidar=False)
    assert band.top_px > 300 and band.top_px + band.camera.intrinsics.height == 1080


def test_boxes_go_back_to_the_whole_image_and_those_at_the_cut_to_its_edge():
    band = ImageRoi.of(VIEW, road(0), lidar=True)
    found = ImageBoxes(np.array([[5.0, 50, 60, 90], [5, 1, 60, band.camera.intrinsics.height]]), np.ones((2, 4)))
    expected = [[5, 50 + band.top_px, 60, 90 + band.top_px], [5, 0, 60, 1080]]
    assert band.in_whole_image(found).corners_px.tolist() == expected
