from dataclasses import replace

import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.load_shedding import LoadShedder
from fusion_perception.frames import Detections
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.health.monitor import HealthMonitor
from support import calibrate_all, sample_messages


def shed(names, steps, required=(), **changes):
    """The cameras that the detector was given in each frame, and the last result."""
    frame = calibrate_all(sample_messages(1))[0][0]
    cameras = tuple(replace(frame.cameras[0], sensor=name) for name in names)
    frame = replace(frame, cameras=cameras, rig_sensors=(), **changes)
    given = []

    def detect(each):
        given.append("".join(camera.sensor for camera in each.cameras))
        return Detections(each, Boxes.of([], []), tuple(each.present.values()), each.diagnostics)

    shedder = LoadShedder(detect, required)
    return given, [shedder.detect(frame, dropped, waited_s) for dropped, waited_s in steps][-1]


@pytest.mark.parametrize("names", ["a", "ab", "abcdef"])
def test_however_slow_the_computer_every_camera_keeps_getting_turns(names):
    given, _ = shed(names, [(0, 0.0)] + [(1, 0.06)] * 40)
    settled = given[-4 * len(names) :]
    assert given[0] == names and sorted("".join(settled)) == list(names)


def test_the_cameras_come_back_with_time_to_spare():
    given, last = shed("ab", [(0, 0.0), *[(1, 0.06)] * 4, *[(1, 0.001)] * 4])
    assert given[-1] == "ab" and not last.diagnostics


def test_a_frame_dropped_long_ago_and_short_waits_cost_no_camera():
    given, _ = shed("a", [(0, 0.0), (1, 0.0), (1, 0.0), *[(1, 0.02), (1, 0.0)] * 5])
    assert given[1:] == ["", *["a"] * 11]


def test_a_required_camera_is_never_shed_and_one_that_waits_is_degraded():
    given, last = shed("abc", [(0, 0.0)] + [(1, 0.06)] * 9, required={"b"})
    states = {name: status.state for name, status in HealthMonitor(Rig()).judge(last).sensors.items()}
    assert all("b" in each for each in given)
    assert {name: states[name] for name in "abc"} == {name: "ok" if name in given[-1] else "degraded" for name in "abc"}


def test_without_a_lidar_no_camera_is_shed():
    points = calibrate_all(sample_messages(1))[0][0].points
    assert shed("ab", [(5, 0.0)] * 3, points=points[:0])[0] == ["ab"] * 3
