import pytest
from tools.evaluation.cases import objects, pool

from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample import Labels
from fusion_perception.tools.evaluation.centre_ap import BY_RANGE, CENTRE, FAR_CENTRE
from fusion_perception.tools.evaluation.pool import Case, Pool, count_points
from support import boxes_of


def test_a_case_worked_by_hand():
    # Best first: right, a double, on a van, out of range, 2.1 m off, right. The third car is missed.
    changes = [{"length": 4.5}, {}, {}, {}, {}, {"yaw": 3}]
    found = [("Car", x, changes[i] | {"score": 0.9 - i / 10}) for i, x in enumerate((10, 11, 40, 60, 32.1, 21.9))]
    truth = objects(("Car", 10), ("Car", 20), ("Car", 30), ("Van", 40))
    assert CENTRE.score(pool(truth, objects(*found))).rows["car"] == pytest.approx(
        {"objects": 3, "matched": 2, "ap": 100 * (1 + 2 / 4) / 3, "length_error_m": 0.25, "backwards_percent": 50}
    )


def test_far_centre_ap_also_counts_cars_beyond_50_m_and_those_with_no_points():
    truth = objects(("Car", 10), ("Car", 40), ("Car", 60), ("Car", 71), ("Truck", 20), ("Pedestrian", 25))
    frame = pool(truth, objects(("Car", 10, {"score": 0.5}), ("Car", 20), ("Car", 25)), [5, 4, 0, 9, 9, 9])
    near, far = (protocol.score(frame).rows for protocol in (CENTRE, FAR_CENTRE))
    # The box on the truck is excused, and the one on the pedestrian is wrong.
    assert (near["car"]["objects"], near["car"]["ap"]) == (1, 50)
    assert (far["car"]["objects"], far["car"]["ap"]) == (3, pytest.approx(50 / 3))
    assert (near["truck"]["ap"], near["cyclist"]["ap"]) == (0, None)
    assert [row["ap"] for name, row in BY_RANGE.score(frame).rows.items() if "car" in name] == [100, None, 0, 0]


def test_equal_scores_give_one_answer_in_any_order():
    for order in (1, -1):
        frame = pool(objects(("Car", 10)), objects(*[("Car", 10), ("Car", 30)][::order]))
        assert CENTRE.score(frame).rows["car"]["ap"] == 50


def test_argoverse_has_17_countable_cars_in_each_sweep(rigs):
    for sample in read_dataset(rigs / "argoverse2"):
        row = CENTRE.score(Pool([Case(sample, count_points(sample), sample.labels)])).rows["car"]
        assert (row["objects"], row["ap"]) == (17, 100)


def test_car_centre_ap_on_drive_0009_is_90_with_the_camera_in_every_frame(kitti, drive_lines):
    samples = read_dataset(kitti / "tracking/training/velodyne/0001")  # the same drive, with labels
    assert [line["sensors"] for line in drive_lines] == [["lidar", "camera"]] * 51
    found = [Labels.of(boxes_of(line), [o["label"] for o in line["objects"]]) for line in drive_lines]
    cases = [
        Case(sample, count_points(sample), each.moved(sample.base_from_cloud.inverse()))
        for sample, each in zip(samples, found, strict=True)
    ]
    row = CENTRE.score(Pool(cases)).rows["car"]
    print(f"car centre AP {row['ap']:.1f} over {row['objects']} cars")
    assert row["ap"] >= 90 and row["objects"] > 250
