"""The release's packs, of format 2."""

import shutil

import numpy as np
import pytest

from fusion_perception.detectors.pack import load_pack
from fusion_perception.pipeline import perceive
from fusion_perception.recordings import messages
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from fusion_perception.ros.autoware import tracked_objects
from fusion_perception.simulator.street import Street
from support import cli, read_lines, share_found

# Those of the pack, with their numbers on `tracks` and in Autoware's ObjectClassification.
LABELS = {"car": 0, "pedestrian": 2, "unknown": 4, "traffic_cone": 7, "taxi": 8, "trailer": 9}
AUTOWARE_LABELS = {"car": 1, "pedestrian": 7, "unknown": 0, "traffic_cone": 0, "taxi": 0, "trailer": 4}
OWN_CLASSES = {"traffic_cone", "taxi", "trailer"}


@pytest.fixture
def own_pack(stored, release):
    """Its other networks are those of `simulated`, byte for byte, as the hashes in its card vouch."""
    for network in (release / "models/simulated").glob("*.onnx"):
        shutil.copy(network, stored / "own_classes")
    return stored / "own_classes"


def own_objects(line):
    found = [each for each in line["objects"] if each["label"] in OWN_CLASSES]
    return sorted(found, key=lambda each: each["center"])


def test_its_default_pack_finds_the_road_users_with_the_camera(release):
    result = next(perceive(SAMPLE_DRIVE, model=str(release / "models/default"), range_m=30))
    truth = Street().truth(0)
    near = truth[np.hypot(*truth.center[:, :2].T) < 25]
    assert share_found(near, result.tracks.boxes, 0.7) >= 0.9
    assert "camera" in result.sensors
    assert "NC" in load_pack(str(release / "models/default")).card.origin.licence


def test_own_classes_are_detected_where_the_release_found_them(stored, own_pack):
    options = ("--model", own_pack, "--range-m", 35, "--precision", "fp32")
    assert cli("detect", stored / "bags/drive_0000", *options, "--out", stored / "out").returncode == 0

    released = own_objects(read_lines(stored / "own_classes")[0])
    found = own_objects(read_lines(stored / "out")[0])
    assert {each["label"] for each in released} == OWN_CLASSES
    assert [each["label"] for each in found] == [each["label"] for each in released]
    np.testing.assert_allclose([each["center"] for each in found], [each["center"] for each in released], atol=0.2)


def test_an_own_class_never_goes_out_as_the_class_that_it_is_like(stored, own_pack):
    *_, result = perceive(stored / "bags/drive_0000", model=str(own_pack), range_m=35, precision="fp32")
    names = result.tracks.boxes.names.tolist()
    assert set(names) >= OWN_CLASSES | {"car"}
    header = messages.header(result.frame.stamp_ns, result.frame.frame_id)

    cloud = messages.tracks(header, result.tracks, result.frame.ego)
    column = [field.name for field in cloud.fields].index("label")
    rows = np.frombuffer(cloud.data, np.uint32).reshape(len(names), -1)
    assert rows[:, column].tolist() == [LABELS[name] for name in names]

    objects = tracked_objects(header, result.tracks, run=0).objects
    assert [each.classification[0].label for each in objects] == [AUTOWARE_LABELS[name] for name in names]
