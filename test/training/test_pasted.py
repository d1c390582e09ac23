import numpy as np

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import find_ground
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings import messages
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.recording import Message
from fusion_perception.training.pasted_set import write_pasted
from fusion_perception.training.scenes import load_crops
from support import run_pipeline

HELD_OUT = ["09_26_drive_0015", "09_26_drive_0036", "09_26_drive_0106"]
HALF_BODY_M = np.array([2.4, 0.9])  # of KITTI's car, about its LiDAR
LOWEST_BEAM_DEG = -24.8


def test_the_pasted_set_keeps_the_real_labels_and_adds_ones_that_hold_their_points(unpacked, kitti, tmp_path):
    unpacked("kitti-crops", "kitti-objects")
    split = tmp_path / "split.txt"
    split.write_text("\n".join((kitti / "object/ImageSets/val_here.txt").read_text().split()[:4]))
    write_pasted(kitti, split, HELD_OUT[2:], tmp_path / "pasted")
    for real, pasted in zip(read_dataset(kitti / "object", split), read_dataset(tmp_path / "pasted"), strict=True):
        count = len(real.labels.kinds)
        assert pasted.labels.kinds[:count] == real.labels.kinds
        added = pasted.labels.boxes[count:]
        assert len(added) >= 3 and set(added.label) <= {2, 3}
        assert (added.contains(pasted.cloud(), 0.05).sum(axis=1) >= 4).all()


def test_pedestrians_within_2_m_of_the_vehicle_are_found(unpacked, kitti):
    unpacked("kitti-crops")
    crops = load_crops(kitti / "gt_database", lambda drive: any(name in drive for name in HELD_OUT))
    people = [crop for crop in crops if crop.label == 2 and np.hypot(*crop.box[:2]) < 13]
    detector = load_detector(DetectorSettings(range_m=15), print)
    rng = np.random.default_rng(0)
    found = []
    for sample in read_dataset(kitti / "tracking/training/velodyne/0001")[::2]:
        cloud = sample.cloud()[:, :3]
        ground = find_ground(cloud, "cloud")
        parts = []
        spots = []
        flat = ground.flatten(cloud)
        for azimuth in rng.uniform(0, 2 * np.pi) + np.arange(4) * np.pi / 2:
            ray = np.array([np.cos(azimuth), np.sin(azimuth)])
            person = people[rng.integers(len(people))]
            spot = ray * (min(HALF_BODY_M / abs(ray)) + rng.uniform(0.4, 2))
            if Boxes.of([[*spot, 1.2, 1.2, 1.2, 1.8, 0]], [0]).contains(flat).sum() > 5:
                continue  # something stands there
            turn = Transform.from_rpy("", "", [0, 0, azimuth - np.arctan2(*person.box[1::-1])], [*spot, 0])
            points = ground.lift(turn.apply(person.points[:, :3] - [*person.box[:2], 0]))
            points = ground.level_from_cloud.inverse().apply(points)
            parts.append(points[np.degrees(np.arctan2(points[:, 2], np.hypot(*points[:, :2].T))) > LOWEST_BEAM_DEG])
            spots.append(spot)
        sweep = messages.cloud(messages.header(1, "lidar"), np.vstack([cloud, *parts]), ("x", "y", "z"))
        boxes = run_pipeline(detector, [Message("/points", 1, sweep)])[0].boxes
        found += [(np.linalg.norm(boxes.center[boxes.label == 2, :2] - spot, axis=1) < 0.5).any() for spot in spots]
    print(f"{sum(found)} of {len(found)} pedestrians found, from {len(people)} crops")
    assert len(found) > 50 and np.mean(found) > 0.85
