import numpy as np
import pytest

from fusion_perception.ingest.matching import Entry, TimeMatcher
from support import MS


def play(events, sensors=("lidar", "camera")):
    """Events are (arrival, sensor, stamp) in ms. Returns (time sent, epoch, stamps by sensor) for each frame."""
    sync = TimeMatcher(60 * MS, 100 * MS)
    frames = []
    events = sorted(events)
    sync.expect({name: name.startswith("lidar") for name in sensors})
    for now in range(events[-1][0] + 200):
        while events and events[0][0] == now:
            _, name, stamp = events.pop(0)
            sync.add(name, Entry(stamp * MS, now * MS, None))
        frames += [
            (now, m.epoch, {name: e.stamp_ns // MS for name, e in m.entries.items()}) for m in sync.poll(now * MS)
        ]
    return frames


def stream(name, stamps, delay=0):
    return [(stamp + delay, name, stamp) for stamp in stamps]


@pytest.mark.parametrize("seed", range(10))
def test_each_sweep_gets_the_nearest_of_each_sensor(seed):
    rng = np.random.default_rng(seed)
    stamps = {name: range(int(rng.integers(period)), 3200, period) for name, period in (("camera", 33), ("radar", 77))}
    events = stream("lidar", range(100, 3000, 100), int(rng.integers(60)))
    for name in stamps:
        events += stream(name, stamps[name], int(rng.integers(40)))
    frames = play(events, ("lidar", "camera", "radar"))
    assert [found["lidar"] for *_, found in frames] == list(range(100, 3000, 100))
    for *_, found in frames:
        for name in stamps:
            assert abs(found[name] - found["lidar"]) == min(abs(stamp - found["lidar"]) for stamp in stamps[name])


def test_a_sweep_does_not_wait_for_a_frame_that_cannot_be_nearer():
    frames = play(stream("lidar", range(100, 1000, 100)) + stream("camera", range(90, 1000, 100)))
    assert [sent - found["lidar"] for sent, _, found in frames[1:]] == [0] * 8


def test_output_goes_on_without_delay_while_a_camera_is_silent_and_takes_it_back():
    camera = stream("camera", [*range(10, 500, 100), *range(2010, 3000, 100)])
    frames = play(stream("lidar", range(0, 3000, 100)) + camera)
    assert ["camera" in found for *_, found in frames] == [True] * 5 + [False] * 16 + [True] * 9
    assert [sent - found["lidar"] for sent, _, found in frames[8:20]] == [0] * 12


def test_the_second_lidar_leads_while_the_first_is_silent():
    first = stream("lidar_a", [*range(0, 1000, 100), *range(2000, 3000, 100)])
    frames = play(first + stream("lidar_b", range(40, 3000, 100)), ("lidar_a", "lidar_b"))
    stamps = [next(iter(found.values())) for *_, found in frames]
    assert min(np.diff(stamps)) > 0 and max(np.diff(stamps)) <= 140
    assert frames[15][2].keys() == {"lidar_b"} and frames[-1][2] == {"lidar_a": 2900, "lidar_b": 2940}


def test_a_looping_bag_gives_equal_passes_in_new_epochs():
    once = stream("lidar", range(0, 1000, 100)) + stream("camera", range(10, 1000, 100))
    frames = play([(arrival + 1000 * turn, name, stamp) for turn in range(3) for arrival, name, stamp in once])
    assert [(epoch, found) for _, epoch, found in frames] == [
        (turn, {"lidar": stamp, "camera": stamp + 10}) for turn in range(3) for stamp in range(0, 1000, 100)
    ]


def test_one_late_message_causes_no_reset():
    frames = play([*stream("lidar", range(0, 2000, 100)), (1550, "lidar", 20)], ("lidar",))
    assert [(epoch, found["lidar"]) for _, epoch, found in frames] == [(0, stamp) for stamp in range(0, 2000, 100)]
