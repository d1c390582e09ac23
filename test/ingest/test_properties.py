"""Seeded properties of the decoders, the synchroniser and the transform tree."""

from itertools import pairwise

import numpy as np
import pytest
from faults import fuzz, layouts

from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.ingest.matching import Entry, TimeMatcher
from fusion_perception.limits import MAX_QUEUED
from support import MS


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_damaged_input_gives_a_finite_result_or_a_message(target, tmp_path):
    for seed in range(200 if target in (fuzz.clouds, fuzz.livox, fuzz.images) else 25):
        fuzz.attempt(target, seed, tmp_path)


def test_any_order_type_and_padding_of_fields_gives_the_points():
    for rng in map(np.random.default_rng, range(100)):
        fields = []
        offset = 0
        points = rng.integers(1, 100, (12, 4))
        for name in rng.permutation(["x", "y", "z", "intensity", "other"]):
            code = fuzz.pick(rng, list(layouts.CODES))
            offset = offset + rng.integers(4)
            fields = [*fields, f"{name}:{code}@{offset}"]
            offset = offset + int(code[1])
        layout = layouts.Layout(" ".join(fields), int(offset + rng.integers(5)), rows=fuzz.pick(rng, [1, 3, 12]))
        columns = dict(zip(("x", "y", "z", "intensity"), points.T, strict=True))
        cloud = layouts.packed(layout, fuzz.HEAD, columns, rng.integers(9), fuzz.pick(rng, "<>"))
        assert decode_lidar(cloud).tolist() == points.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_under_any_order_loss_and_jump_frames_stay_ordered_near_and_prompt(seed):
    rng = np.random.default_rng(seed)
    sync = TimeMatcher(60 * MS, 100 * MS)
    events = []
    periods = {"lidar_a": 100, "lidar_b": 100, "camera": 33, "radar": 77}
    sync.expect({name: "lidar" in name for name in periods})
    jumps = {at: fuzz.pick(rng, [-3_000, -700, 900, 50_000]) for at in rng.integers(500, 5000, rng.integers(3))}
    for name, period in periods.items():
        loss = rng.uniform(0, 0.5)
        spread = fuzz.pick(rng, [5, 80, 400])
        for at in range(rng.integers(period), 9000, period):
            stamp = at + sum(by for when, by in jumps.items() if at >= when)
            if at > 6000 or rng.random() > loss:  # the last three seconds are calm
                events += [(at + int(rng.integers(spread if at < 6000 else 5)), name, stamp)] * fuzz.pick(
                    rng, [1] * 9 + [2]
                )
    frames = []
    for arrival, name, stamp in sorted(events):
        frames += sync.poll(arrival * MS)
        sync.add(name, Entry(stamp * MS, arrival * MS, name))
        assert all(len(channel.queue) <= MAX_QUEUED for channel in sync.channels.values())
    assert all((a.epoch, a.stamp_ns) < (b.epoch, b.stamp_ns) for a, b in pairwise(frames))
    assert all(e.message == n and abs(e.stamp_ns - f.stamp_ns) <= 60 * MS for f in frames for n, e in f.entries.items())
    assert bool(jumps) or frames[-1].epoch == 0
    assert [list(frame.entries) for frame in frames[-15:]] == [list(periods)] * 15
    assert set(np.diff([frame.stamp_ns for frame in frames[-15:]])) == {100 * MS}
    assert frames[-1].entries["lidar_a"].arrival_ns > 8780 * MS


@pytest.mark.parametrize("seed", range(15))
def test_look_ups_compose_and_invert_whatever_the_order_of_arrival(seed):
    rng = np.random.default_rng(seed)
    samples = []
    for child in range(1, 8):
        parent = str(rng.integers(child))
        for stamp_ns in fuzz.pick(rng, [[None], [0, *(rng.permutation(8)[:4] + 1) * 100 * MS, 900 * MS]]):
            samples.append(
                (Transform.from_rpy(parent, str(child), rng.uniform(-3, 3, 3), rng.normal(size=3)), stamp_ns)
            )
    trees = TransformTree(), TransformTree()
    for tree in trees:
        for index in rng.permutation(len(samples)):
            tree.add(*samples[index])
    for _ in range(10):
        a, b, c = map(str, rng.integers(8, size=3))
        at_ns = int(rng.integers(900 * MS))
        found = trees[0].lookup(a, c, at_ns)
        for other in (
            trees[1].lookup(a, b, at_ns) @ trees[1].lookup(b, c, at_ns),
            trees[1].lookup(c, a, at_ns).inverse(),
        ):
            np.testing.assert_allclose(other.matrix, found.matrix, atol=1e-9)


def test_a_slow_model_under_fast_tf_still_finds_its_transforms_and_the_history_is_bounded():
    tree = TransformTree()
    for step in range(6000):
        tree.add(Transform.from_parts("odom", "car", np.eye(3), (step, 0, 0)), step * MS)
    assert tree.lookup("odom", "car", 5799 * MS + MS // 2).translation_m[0] == 5799.5
    assert tree.samples("car", "odom", 6000 * MS) == 5000
    with pytest.raises(NoTransform, match="limit of 2000 frames"):
        for number in range(2001):
            tree.add(Transform("car", str(number), np.eye(4)))
