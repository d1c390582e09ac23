from dataclasses import replace

import pytest
from faults.rewrites import each, is_camera, is_sweep, with_points

from support import calibrate_all, noisy, sample_messages


def with_stuck_odometry(recorded):
    first = next(m.value for m in recorded if m.topic == "/tf").transforms[0]

    def stuck(message):
        return replace(message, transforms=[replace(first, header=message.transforms[0].header)])

    return each([m for m in recorded if not is_camera(m)], lambda m: m.topic == "/tf", stuck)


def test_odometry_that_is_stuck_from_the_start_gives_way_to_the_lidars():
    frames, _ = calibrate_all(with_stuck_odometry(sample_messages(5)))
    assert frames[-1].ego.source == "lidar" and frames[-1].ego.twist[0] == pytest.approx(8, abs=0.5)
    assert "By tf the vehicle stands" in frames[-1].diagnostics[0].text


def test_a_vehicle_that_does_stand_keeps_its_odometry():
    recorded = with_stuck_odometry(sample_messages(5))
    first = next(filter(is_sweep, recorded)).value
    standing = with_points(each(recorded, is_sweep, lambda cloud: replace(first, header=cloud.header)), noisy)
    last = calibrate_all(standing)[0][-1]
    assert last.ego.source == "tf" and not last.diagnostics
