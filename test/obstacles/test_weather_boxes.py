from dataclasses import replace

import numpy as np
import pytest
from obstacles.sweeps import detections_of, placed, sweep
from tracking.planted import SHAPES, block

from fusion_perception.config.rig import Rig
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.pipeline import Scene
from fusion_perception.recordings.weather import FOG

CAR = Boxes.of([[5.5, 0, 0.9, 4.5, 1.9, 1.8, 0]], [0])


def tracked(*shapes, known=CAR, weather=FOG, radar=()):
    found = detections_of(sweep(*shapes, weather=weather), known=known)
    found = replace(found, frame=replace(found.frame, radar=np.array(radar, np.float32).reshape(-1, 5)))
    return Scene(Rig()).update(found).seen.boxes.names.tolist()


def test_a_box_round_nothing_but_fog_is_dropped():
    assert tracked() == []


def test_a_car_in_fog_keeps_its_box():
    assert tracked(placed(block(4.5, 1.9, 1.6), 5.5, 0)) == ["car"]


def test_a_child_inside_a_false_box_still_comes_out():
    assert len(tracked(placed(SHAPES["child"], 7, 0))) == 1


@pytest.mark.parametrize(
    "witness",
    [{"radar": [[4, 0, 3, 0, 0]]}, {"known": replace(CAR, range_sigma_m=np.ones(1))}, {"weather": None}],
    ids=["radar", "camera", "clear air"],
)
def test_a_box_without_solid_returns_stays_unless_only_weather_explains_it(witness):
    assert tracked(**witness) == ["car"]
