from dataclasses import replace

import numpy as np
import pytest

from fusion_perception.frames import CalibratedFrame, Health, SensorStatus, TrackedFrame
from fusion_perception.visualisation.bev import ALARM, Viewport
from fusion_perception.visualisation.montage import CAMERAS_PX, Montage, status_text


def scene(low, high):
    points = np.zeros((2000, 5), np.float32)
    points[:, :2] = np.random.default_rng(0).uniform(low, high, (2000, 2))
    return TrackedFrame(CalibratedFrame(0, 0, "base_link", points, points[:0], (), (), None, ()), None, (), ())


def test_the_bev_fits_a_scene_that_lies_ahead():
    viewport = Viewport(range_m=70)
    viewport.fit(scene((2, -12), (32, 12)))
    assert (viewport.side_m, viewport.center_m.tolist()) == (40, [15, 0])
    assert viewport.pixels(np.array([[0, 0], [35, 20]]), 400).tolist() == [[200, 350], [0, 0]]


def test_the_bev_grows_at_once_and_shrinks_slowly():
    viewport = Viewport(range_m=70)
    sides_m = []
    for reach_m in [12, 52, *[12] * 200]:
        viewport.fit(scene((-reach_m, -reach_m), (reach_m, reach_m)))
        sides_m.append(viewport.side_m)
    assert sides_m[:3] == pytest.approx([30, 110, 107.6])
    assert sides_m[-1] == pytest.approx(30, abs=0.5)


def test_an_unused_camera_shows_its_reason_in_its_own_tile():
    status = SensorStatus("unused", "no-intrinsics", "No CameraInfo has come. Publish one.")
    assert status_text("rear", status, has_image=False) == f"rear: unused (no-intrinsics). {status.message}"
    result = replace(scene((-9, -9), (9, 9)), health=Health({"rear": status}))
    panel = Montage(["front", "rear"], 70).draw(result)[:, :CAMERAS_PX]
    rows, columns = np.nonzero((abs(panel.astype(int) - ALARM) < 40).all(axis=2))
    assert rows.min() >= len(panel) / 2
    assert columns.max() > 400  # as far as the whole message reaches
