import numpy as np
import pytest

from fusion_perception.evaluation.centre_ap import Case, centre_ap, kitti_car_case
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.inference.pack import load_pack
from fusion_perception.recordings.kitti import read_kitti
from fusion_perception.recordings.kitti_recording import BASE_FROM_LIDAR
from support import boxes_of


def test_a_case_worked_by_hand():
    # Best first: right, a double, on a van, out of range, 2.1 m off, right. The third car is missed.
    found = Boxes.of([[x, 0, 0, 4, 2, 1, 0] for x in (10, 11, 40, 60, 32.1, 21.9)], [0] * 6)
    found.score[:] = np.linspace(0.9, 0.4, 6)
    case = Case(found, np.array([[10, 0], [20, 0], [30, 0]]), np.array([[40, 0]]), lambda centres: centres[:, 0] < 50)
    assert centre_ap([case]) == (pytest.approx(100 * (1 + 2 / 4) / 3), 3)


def test_car_centre_ap_on_drive_0009_is_90_with_the_camera_in_every_frame(kitti, drive_lines):
    frames = read_kitti(kitti / "tracking/training/velodyne/0001")  # the same drive, with labels
    assert [line["sensors"] for line in drive_lines] == [["lidar", "camera"]] * 51
    cases = [
        kitti_car_case(frame, boxes_of(line), BASE_FROM_LIDAR.inverse())
        for frame, line in zip(frames, drive_lines, strict=True)
    ]
    ap, cars = centre_ap(cases)
    print(f"car centre AP {ap:.1f} over {cars} cars")
    assert ap >= 90 and cars > 250
    assert load_pack("default").card.scores["kitti_drive_0009_car_centre_ap"] == pytest.approx(ap, abs=0.5)
