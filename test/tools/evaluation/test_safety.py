from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.frames import Detections
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.datasets import SIMULATION
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.recordings.result_files import line_labels
from fusion_perception.recordings.sample import Labels, Sample
from fusion_perception.tools.evaluation.planner_run import PlannerRunner
from fusion_perception.tools.evaluation.pool import NOTHING, Case, Pool
from fusion_perception.tools.evaluation.safety import SAFETY, touching

CAR = [10, 3, 0.8, 4, 2, 1.5, 0]
MOUNT = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (0, 0, 0))


def case(number, rows, planner="go", points=50):
    """The vehicle drives 2 m along x in each frame, with a car beside its way."""
    stamp_ns = number * 200_000_000
    poses = ((stamp_ns, Transform.from_rpy("odom", "base_link", (0, 0, 0), (2 * number, 0, 0))),)
    truth = Labels.of(Boxes.of([CAR], [0]), ["car"])
    sample = Sample(SIMULATION, str(number), "drive", stamp_ns, Path("absent"), None, MOUNT, truth, poses=poses)
    objects = [{"label": "unknown", "score": 0.5, "center": r[:3], "size": r[3:6], "yaw": r[6]} for r in rows or ()]
    found = NOTHING if rows is None else line_labels({"planner": planner, "objects": objects})
    return Case(sample, np.array([points]), found)


def test_misses_phantoms_and_stops_are_counted():
    rear = [8.1, 3, 0.5, 0.2, 1.6, 1, 0]
    in_lane = [5, 0.5, 0.5, 0.5, 0.5, 1, 0]
    beside = [5, -1.5, 0.5, 0.5, 0.5, 1, 0]
    cases = [
        case(0, [rear, in_lane]),
        case(1, [beside]),
        case(2, [], points=29),
        case(3, [in_lane], "stop"),
        case(4, None),
        case(5, [CAR, in_lane]),  # nothing tells where the vehicle went from here
    ]
    assert SAFETY.score(Pool(cases)).rows["all"] == {
        "frames": 6,
        "stopped_frames": 2,
        "obstacles": 3,
        "missed": 1,
        "found_percent": pytest.approx(200 / 3),
        "path_frames": 3,
        "phantom_frames": 1,
    }


def test_a_weak_box_in_a_result_file_is_no_phantom_but_an_unknown_obstacle_always_is():
    def phantoms(label):
        cases = [case(number, [CAR]) for number in range(4)]
        found = line_labels(
            {"objects": [{"label": label, "score": 0.5, "center": [3, 0, 1], "size": [1, 1, 1], "yaw": 0}]}
        )
        cases[0] = replace(cases[0], found=found, min_track_score=0.6)
        return SAFETY.score(Pool(cases)).rows["all"]["phantom_frames"]

    assert [phantoms("car"), phantoms("unknown")] == [0, 1]


class Doubtful:
    """It gives a weak box on the empty lane, and one round all that stands to its left."""

    def detect(self, frame):
        found = Boxes.of([[8, 0, 0.8, 4, 2, 1.5, 0], [10, 12, 1, 40, 20, 4, 0]], [0, 0])
        return Detections(frame, replace(found, score=np.full(2, 0.1)), ("lidar",), (), min_score=0.05)


def test_the_planner_gets_no_weak_box_and_gets_what_lies_in_one_as_unknown_obstacles():
    planned = []
    runner = PlannerRunner(open_recording(SAMPLE_DRIVE), Rig(), ("lidar",), 0.4, planned.append)
    with closing(runner.run(Doubtful())) as frames:
        for_ap = next(frames).seen.boxes
    tracks = planned[0].seen.boxes
    assert for_ap.names[:2].tolist() == ["car", "car"] and set(tracks.names) == {"unknown"}
    assert for_ap[1:2].contains(for_ap.center[2:]).sum() == 0 and for_ap[1:2].contains(tracks.center).sum() > 3


def test_footprints_touch_by_their_edges_and_not_by_their_bounds():
    bar = Boxes.of([[0, 0, 0, 10, 0.2, 1, np.pi / 4]], [4])
    others = Boxes.of([[0, 0, 5, 10, 0.2, 1, -np.pi / 4], [2, -2, 0, 1, 1, 1, 0], [2, 0.6, 0, 1, 1, 1, 0]], [4] * 3)
    assert touching(bar, others, 0.3).tolist() == [[True, False, True]]
