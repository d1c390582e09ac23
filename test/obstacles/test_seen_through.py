"""Tracks in places that the LiDAR shows to be empty."""

from dataclasses import replace

import numpy as np
import pytest
from obstacles.sweeps import NOTHING, detections_of, placed, sweep
from tracking.planted import block
from tracking.world import boxes, ego_at

from fusion_perception.config.rig import Rig
from fusion_perception.pipeline import Scene

CAR = boxes((15, 0, 0))
BODY = placed(block(4, 1.7, 1.5), 15, 0)
WALL = placed(block(0.3, 6, 3), 8, 0)


def names_after(*steps):
    """Each step is the boxes, and the shapes that the LiDAR sees."""
    scene = Scene(Rig())
    for k, (known, shapes) in enumerate(steps):
        points = sweep(*shapes, beams=32, seed=k)
        result = scene.update(detections_of(points, known=known, seconds=k / 10, ego=ego_at(0, 0)))
    return set(result.tracks.boxes.names.tolist()) - {"unknown"}


@pytest.mark.parametrize(
    ("shapes", "expected"), [([], set()), ([BODY], {"car"}), ([WALL], {"car"})], ids=["gone", "there", "hidden"]
)
def test_a_track_coasts_unless_its_place_is_seen_to_be_empty(shapes, expected):
    assert names_after(*[(CAR, [BODY])] * 4, (NOTHING, shapes)) == expected


def test_a_box_on_the_open_road_needs_a_camera_or_confirming():
    assert names_after((CAR, [])) == set()
    assert names_after((replace(CAR, range_sigma_m=np.ones(1)), [])) == {"car"}
    assert names_after(*[(CAR, [])] * 3) == {"car"}


def test_a_box_that_a_radar_sees_stays():
    detections = detections_of(sweep(beams=32), known=CAR)
    frame = replace(detections.frame, radar=np.array([[13, 0, 0.5, 0, 0]], np.float32))
    assert len(Scene(Rig()).update(replace(detections, frame=frame)).tracks.ids) == 1
