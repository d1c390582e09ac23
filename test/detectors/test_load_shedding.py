from dataclasses import replace

from fusion_perception.detectors.load_shedding import LoadShedder
from support import calibrate_all, sample_messages


def test_cameras_take_turns_only_after_a_drop_and_come_back_with_time_to_spare(detector):
    frame = calibrate_all(sample_messages(1))[0][0]
    frame = replace(frame, cameras=(frame.cameras[0], replace(frame.cameras[0], sensor="twin")))
    shedder = LoadShedder(detector)
    steps = [(0, 0.0), (1, 0.0), (1, 0.0), (1, 0.05), (1, 0.05)]
    found = [shedder.detect(frame, dropped, idled_s) for dropped, idled_s in steps]
    assert ["camera" in each.sensors for each in found] == [True, True, False, True, True]
    assert [bool(each.diagnostics) for each in found] == [False, True, True, True, False]
    assert all(len(each.frame.cameras) == 2 for each in found)  # so no camera counts as lost
    assert shedder.detect(replace(frame, points=frame.points[:0]), 5, 0.0).sensors == ("camera",)
