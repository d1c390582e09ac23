"""With no `body`: what is dropped as the vehicle's own, and what never is."""

import numpy as np
import pytest
from obstacles.sweeps import placed, sweep
from ruamel.yaml import YAML
from tracking.planted import SHAPES, block
from tracking.world import ego_at

from fusion_perception.config.rig import Rig
from fusion_perception.frames import PlacedFrame, Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.preprocess.merging import Merger

ROOF = placed(block(1.8, 1.3, 0.05), 0.8, 0, z=1.55)
BONNET = placed(block(1.0, 1.6, 0.05), 3.0, 0, z=0.95)
PERSON = block(0.3, 0.5, 1.75)


def merged(scenes, speed_mps=0.0, height_m=1.875):
    """The last frame, of one for each list of shapes."""
    merger = Merger(None)
    mount = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (1, 0, height_m))
    for number, shapes in enumerate(scenes):
        points = np.pad(sweep(*shapes, beams=32, height_m=height_m, seed=number), ((0, 0), (0, 1)))
        stamp_ns = number * 200_000_000
        readings = ((Reading("lidar", "lidar", "lidar", stamp_ns, points), mount),)
        frame = merger.merge(PlacedFrame(stamp_ns, 0, "base_link", readings, (), ego=ego_at(number / 5, speed_mps)), 0)
    return frame


def raised(frame):
    return frame.points[frame.points[:, 2] > 0.25]


def test_the_roof_and_the_bonnet_go_from_the_first_sweep_and_an_outline_round_them_is_proposed():
    frame = merged([[ROOF, BONNET]])
    (diagnostic,) = frame.diagnostics
    assert (len(raised(frame)), diagnostic.source, diagnostic.code) == (0, "body", "no_body")
    body = Rig(**YAML(typ="safe").load(diagnostic.text[diagnostic.text.index("body: {") :])).body
    assert body.x_m == pytest.approx((-0.3, 3.6), abs=0.3)
    assert body.y_m == pytest.approx((-1, 1), abs=0.2)


def test_a_lidar_that_sees_none_of_its_vehicle_gives_no_warning():
    assert merged([[placed(PERSON, 3, 0)]] * 2).diagnostics == ()


def test_a_boom_stays_while_the_vehicle_waits_at_it():
    boom = placed(SHAPES["boom"], 3.3, 0, np.pi / 2)
    assert len(raised(merged([[boom]] * 6))) > 200


def test_a_bonnet_alone_goes_once_it_has_driven_along():
    assert len(raised(merged([[BONNET]] * 3, 3))) > 100
    assert len(raised(merged([[BONNET]] * 13, 3))) == 0


def test_what_came_later_is_never_the_body():
    assert len(raised(merged([[]] + [[BONNET]] * 14, 3))) > 100


@pytest.mark.parametrize(("ahead_m", "height_m"), [(3.1, 1.875), (2.4, 1.875), (1.2, 0.5), (-2.0, 0.5)])
def test_a_person_who_keeps_pace_is_never_the_body(ahead_m, height_m):
    scenes = [[placed(PERSON, 1 + ahead_m, 0)]] * 14
    first, last = (len(raised(merged(each, 2.8, height_m))) for each in (scenes[:1], scenes))
    assert last == pytest.approx(first, rel=0.05)
    assert last > 100
