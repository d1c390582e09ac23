import json

import numpy as np
import pytest

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.datasets import read_dataset

STAMP_NS = 315978419120352000
LABELS = f"per_sweep_annotations_amodal/tracked_object_labels_{STAMP_NS}.json"
PLY = """ply
format ascii 1.0
element vertex 2
property float x
property float y
property float z
property uchar intensity
end_header
11.5 2 1 40
4 0 0 8
"""


@pytest.fixture
def log(tmp_path):
    bus = {
        "center": {"x": 11.5, "y": 2, "z": 1},
        "rotation": {"x": 0, "y": 0, "z": 0.5**0.5, "w": 0.5**0.5},
        "length": 12,
        "width": 2.5,
        "height": 3,
        "track_label_uuid": "605e47ae-0000-0000-0000-000000000000",
        "label_class": "BUS",
    }
    files = {
        "vehicle_calibration_info.json": json.dumps({"vehicle_SE3_up_lidar_": {"translation": [1.5, 0, 1.75]}}),
        f"lidar/PC_{STAMP_NS}.ply": PLY,
        LABELS: json.dumps([bus, bus | {"label_class": "ON_ROAD_OBSTACLE"}]),
        f"poses/city_SE3_egovehicle_{STAMP_NS}.json": json.dumps({"rotation": [0, 0, 0, 1], "translation": [9, 0, 0]}),
    }
    for name, text in files.items():
        (tmp_path / "log" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "log" / name).write_text(text)
    return tmp_path / "log"


def test_points_and_labels_are_centred_on_the_upper_lidar(log):
    (sample,) = read_dataset(log.parent)
    boxes = sample.labels.boxes
    assert sample.stamp_ns == STAMP_NS and sample.cloud()[0].tolist() == [10, 2, -0.75, 40]
    assert boxes.center[0].tolist() == [10, 2, -0.75] and boxes.size[0].tolist() == [12, 2.5, 3]
    assert boxes.yaw[0] == pytest.approx(np.pi / 2) and boxes.names.tolist() == ["bus", "unknown"]
    assert sample.odom_from_cloud.translation_m == pytest.approx([7.5, 0, 1.75])


def test_a_damaged_label_file_is_named(log):
    (log / LABELS).write_text('[{"label_class": "BUS"}]')
    with pytest.raises(PerceptionError, match=r"tracked_object_labels.*lacks 'center'"):
        read_dataset(log)
