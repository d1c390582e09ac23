"""Groups, structures, and the data that has no boxes."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from pypcd4 import PointCloud
from scipy.spatial import KDTree

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.training.backgrounds import read_backgrounds
from fusion_perception.training.crop_pool import CLASS_SHARES, CropPool
from fusion_perception.training.fusion_samples import peak_places
from fusion_perception.training.gt_sampling import SENSOR_HEIGHT_M, sample_into
from fusion_perception.training.refiner_samples import LOOSE_WEIGHT, box_weights
from fusion_perception.training.scenes import CLUTTER, PEDESTRIAN, TRUCK, Crop, TrainingScene, training_cloud
from fusion_perception.training.small_objects import load_small_objects
from fusion_perception.training.structures import Structure, build, with_structures


def grid(xs, ys, zs):
    return np.stack(np.meshgrid(xs, ys, zs), axis=-1).reshape(-1, 3)


def scene_of(*parts, boxes=None):
    points = np.vstack([grid(np.arange(4, 40, 0.5), np.arange(-4, 4, 0.5), [0.0]), *parts])
    boxes = boxes or Boxes.of([], [])
    return TrainingScene(training_cloud(points, np.zeros(len(points))), boxes, 0.75, 1, np.zeros((0, 3), np.float32))


def person(range_m=15.0, **fields):
    points = grid([range_m - 0.1], np.linspace(-0.2, 0.2, 6), np.linspace(0.2, 1.7, 12))
    box = np.array([range_m, 0, 0.875, 0.7, 0.65, 1.75, 0])
    return replace(Crop(training_cloud(points, np.zeros(len(points))), box, PEDESTRIAN), **fields)


def test_a_group_stands_shoulder_to_shoulder_and_never_inside_each_other():
    nearest_m = []
    for seed in range(20):
        scene = sample_into(scene_of(), [], np.random.default_rng(seed), groups=[[person()] * 3])
        nearest = np.hypot(*scene.boxes.center[:, :2].T).argmin()  # which may hide the others
        assert scene.boxes.contains(scene.points, 0.1)[nearest].sum() > 20
        nearest_m.append(min(np.linalg.norm(a - b) for a, b in combinations(scene.boxes.center[:, :2], 2)))
    assert 0.4 < min(nearest_m) < 0.7 and max(nearest_m) < 1.3


def test_people_are_put_against_a_wall_and_not_behind_it():
    street = scene_of(grid([18.0], np.arange(-18, 18, 0.04), np.arange(0.3, 3, 0.08)))
    scenes = [sample_into(street, [], np.random.default_rng(seed), groups=[[person()]]) for seed in range(40)]
    gaps_m = 18 - np.concatenate([scene.boxes.center[:, 0] for scene in scenes])
    assert gaps_m.min() > 0.15 and 0.3 < (gaps_m < 0.9).mean() < 0.7


def test_a_wall_shows_its_near_face_and_hides_the_ground_behind_it():
    wall = Structure(np.array([10, 0, 1.5, 2, 0.2, 3, np.pi / 2]))
    points = build(scene_of(), [wall], np.random.default_rng(0)).points
    face = points[points[:, 2] > 0]
    assert face[:, 0].mean() == pytest.approx(9.9, abs=0.01) and abs(face[:, 1]).max() == pytest.approx(1, abs=0.07)
    assert face[:, 2].max() == pytest.approx(3, abs=0.1)
    ground = points[points[:, 2] == 0]
    assert ground[ground[:, 1] == 0, 0].max() == 9.5 and ground[ground[:, 1] == -4, 0].max() > 30


def test_a_roof_is_seen_from_below_and_hides_nothing_under_it():
    scene = scene_of(person(6.0).points[:, :3])
    roof = Structure(np.array([6, 0, 2.6, 4, 4, 0.2, 0]))
    points = build(scene, [roof], np.random.default_rng(0)).points
    assert (points[:, 2] < SENSOR_HEIGHT_M).sum() == len(scene.points)
    underside = points[(points[:, 2] > 2) & (points[:, 0] > 4.1)]
    assert len(underside) > 300 and abs(underside[:, 2] - 2.5).max() < 0.03


def test_people_and_clutter_get_a_roof_equally_often():
    def roofed(label):
        scene = scene_of(boxes=Boxes.of([person(8.0).box], [label]))
        built = [with_structures(scene, 1.0, np.random.default_rng(seed)).points for seed in range(60)]
        return np.mean([((np.hypot(each[:, 0] - 8, each[:, 1]) < 0.5) & (each[:, 2] > 2)).any() for each in built])

    assert roofed(PEDESTRIAN) > 0.25 and roofed(CLUTTER) == pytest.approx(roofed(PEDESTRIAN), abs=0.1)


def test_crops_are_drawn_by_their_origins_share_and_not_by_their_count():
    def trucks(count, origin):
        boxes = [np.array([20, 0, 1.5, 6 + i / count, 2.5, 3, 0]) for i in range(count)]
        return [person(label=TRUCK, box=box, origin=origin) for box in boxes]

    drawn = CropPool(trucks(100, "labelled") + trucks(2000, "simulated"), CLASS_SHARES).objects(
        2000, np.random.default_rng(0)
    )
    assert np.mean([crop.origin == "labelled" for crop in drawn]) == pytest.approx(0.4, abs=0.04)


def test_small_objects_stand_in_their_boxes_and_the_validation_crops_stay_out(tmp_path):
    figure = grid([0.0, 0.1], np.linspace(-0.2, 0.2, 4), np.linspace(-0.75, 0.75, 8)).astype("<f4")
    files = {"PEDESTRIAN/0": figure, "PEDESTRIAN/1": figure / 3, "PEDESTRIAN/150": figure, "BOLLARD/3": figure / 2}
    for name, points in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        points.tofile(tmp_path / f"{name}.bin")
    crops = load_small_objects(tmp_path)
    assert [crop.label for crop in crops] == [PEDESTRIAN, CLUTTER]  # the fragment of a person is left out
    assert all(Boxes.of([crop.box], [0]).contains(crop.points).all() for crop in crops)
    assert len(load_small_objects(tmp_path, validation=True)) == 1
    placed = sample_into(scene_of(), [crops[0], person()], np.random.default_rng(0)).boxes
    assert box_weights(placed).tolist() == [LOOSE_WEIGHT, 1]
    with pytest.raises(PerceptionError, match="holds no crops such as"):
        load_small_objects(tmp_path / "BOLLARD")


def test_a_background_keeps_its_walls_and_loses_its_road_users(tmp_path):
    road, wall = [10, 0, -1.8, 0], [12, 3, 0, 2]
    walker, bled_edge, own_roof = [10, 0, -1.6, 5], [10, 0.1, -1.5, 4], [1, 0, -0.3, 2]
    np.array([road, wall, walker, bled_edge, own_roof], "<f4").tofile(tmp_path / "0.bin")
    (sample,) = read_backgrounds(tmp_path)
    assert np.allclose(sample.cloud()[:, :3], [road[:3], wall[:3]]) and not len(sample.labels.boxes)
    (tmp_path / "0.bin").write_bytes(b"0" * 12)
    with pytest.raises(PerceptionError, match=r"0\.bin is not a whole sweep"):
        sample.cloud()


def test_a_sweep_without_classes_keeps_its_post_and_long_wall_and_loses_its_car_and_person(tmp_path):
    rng = np.random.default_rng(0)
    spans = {
        "ground": ((-30, -30, 0), (30, 30, 0)),
        "wall": ((-15, 9, 0.4), (15, 9.1, 2)),
        "post": ((8, -5, 0.4), (8.2, -4.8, 4)),
        "car": ((12, 0, 0.4), (16, 1.8, 1.5)),
        "person": ((-6, -3, 0.4), (-5.6, -2.6, 1.8)),
    }
    parts = {name: rng.uniform(*span, (4000, 3)) - (0, 0, 2) for name, span in spans.items()}
    PointCloud.from_xyz_points(np.vstack(list(parts.values())).astype(np.float32)).save(tmp_path / "0.pcd")
    (sample,) = read_backgrounds(tmp_path)
    kept = KDTree(sample.cloud()[:, :3])
    shares = {name: (kept.query(points)[0] < 1e-3).mean() for name, points in parts.items()}
    assert shares == pytest.approx({"ground": 1, "wall": 1, "post": 1, "car": 0, "person": 0}, abs=0.01)


def test_the_peaks_of_people_side_by_side_are_pushed_two_cells_apart():
    rows = [[10, y, 0.9, 0.7, 0.65, 1.75, 0] for y in (0, 0.6, 5, 5.6)]
    places = peak_places(Boxes.of(rows, [PEDESTRIAN, PEDESTRIAN, PEDESTRIAN, TRUCK]))
    assert places == pytest.approx(np.array([[10, -0.25], [10, 0.85], [10, 5], [10, 5.6]]))
