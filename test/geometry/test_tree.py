import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree
from support import MS, foreign_environment, unavailable

SECOND = 1000 * MS


def at(x, parent="odom", child="car"):
    return Transform.from_rpy(parent, child, (0, 0, 0), (x, 0, 0))


def driving(*seconds):
    tree = TransformTree()
    for time_s in seconds:
        tree.add(at(10 * time_s), round(time_s * SECOND))
    return tree


def random_case(rng):
    links = []
    frames = ["f0"]
    for child in (f"f{i}" for i in range(1, 12)):
        parent = str(rng.choice(frames)) if rng.random() < 0.93 else f"root_of_{child}"
        stamps = (
            [None]
            if rng.random() < 0.5
            else (100 * SECOND + np.arange(9) * 110 * MS + rng.integers(0, 90 * MS, 9)).tolist()
        )
        for index in rng.permutation(len(stamps)):
            xyzw = rng.normal(size=4)
            links.append(
                (parent, child, stamps[index], (xyzw / np.linalg.norm(xyzw)).tolist(), rng.normal(0, 5, 3).tolist())
            )
        frames.append(child)
    queries = [(*map(str, rng.choice(frames, 2)), int(100 * SECOND + rng.integers(0, SECOND))) for _ in range(50)]
    return links, queries


@pytest.mark.slow
def test_lookups_agree_with_tf2_on_random_trees():
    cases = [random_case(np.random.default_rng(seed)) for seed in range(40)]
    command = ["/usr/bin/env", "/usr/bin/python3", Path(__file__).with_name("tf2_reference.py")]
    done = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True, env=foreign_environment())
    if done.returncode == 127 or "ModuleNotFoundError" in done.stderr:
        unavailable("needs Debian's python3-tf2, python3-rospy and python3-geometry-msgs")
    assert done.returncode == 0, done.stderr
    agreed = refused = 0
    for (links, queries), answers in zip(cases, json.loads(done.stdout), strict=True):
        tree = TransformTree()
        for parent, child, stamp_ns, xyzw, xyz in links:
            tree.add(Transform.from_quaternion(parent, child, xyzw, xyz), stamp_ns)
        for query, answer in zip(queries, answers, strict=True):
            if answer is None:
                refused += 1
                with pytest.raises(NoTransform):
                    tree.lookup(*query)
            else:
                agreed += 1
                np.testing.assert_allclose(
                    tree.lookup(*query).matrix, Transform.from_quaternion("", "", *answer).matrix, atol=1e-6
                )
    assert agreed > 1000 and refused > 100


def test_extrapolation_goes_only_as_far_as_allowed():
    tree = driving(1.0, 1.1)
    assert tree.lookup("odom", "car", 1150 * MS, reach_ns=50 * MS).translation_m[0] == pytest.approx(11.5)
    with pytest.raises(NoTransform, match=r"odom -> car is 0\.060 s away"):
        tree.lookup("odom", "car", 1160 * MS, reach_ns=50 * MS)


def test_samples_after_the_cut_off_change_nothing():
    tree = driving(1.0, 1.1)
    tree.add(at(500), 1200 * MS)
    found = tree.lookup("odom", "car", 1150 * MS, known_until_ns=1150 * MS, reach_ns=SECOND)
    assert found.translation_m[0] == pytest.approx(11.5)


def test_history_is_bounded_and_restarts_when_a_bag_loops():
    tree = driving(*range(1, 30))
    with pytest.raises(NoTransform):
        tree.lookup("odom", "car", 5 * SECOND)
    tree.add(at(7), SECOND)
    assert tree.lookup("odom", "car", SECOND).translation_m[0] == 7
    assert tree.link("car").translation_m[0] != 7  # one late sample clears nothing
    tree.add(tree.lookup("odom", "car", SECOND), 2 * SECOND)
    with pytest.raises(NoTransform):
        tree.lookup("odom", "car", 25 * SECOND)


def test_a_loop_is_refused():
    with pytest.raises(NoTransform, match="loop"):
        driving(1).add(at(0, "car", "odom"))
