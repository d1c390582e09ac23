import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from pypcd4 import PointCloud

from fusion_perception.cli.label import label
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.labelled import sets
from fusion_perception.recordings.labelled.label_files import Object, read_label_file
from fusion_perception.recordings.sample import Camera
from fusion_perception.tools.autolabel.sustech_boxes import read_boxes, write_boxes
from fusion_perception.tools.autolabel.sustech_sensors import write_image
from support import sample_messages

OPTIONS = {"range_m": 20, "backend": "onnxruntime"}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Two bags of one name, labelled by a worker."""
    folder = tmp_path_factory.mktemp("labelled")
    write_bag(folder / "bags/mon/drive", sample_messages(2))
    write_bag(folder / "bags/tue/drive", sample_messages(1))
    label([folder / "bags"], folder / "labels", workers=1, **OPTIONS)
    return folder


@pytest.fixture
def exported(labelled, tmp_path):
    """The longer sequence, its scene and the scene's label files."""
    shutil.copytree(labelled / "labels", tmp_path / "labels")
    label([tmp_path / "labels"], export=tmp_path / "scenes")
    _, sequence = sorted(sets.sequence_folders(tmp_path / "labels"), key=lambda each: len(sets.label_paths(each)))
    scene = tmp_path / "scenes" / sequence.name
    return sequence, scene, sorted((scene / "label").iterdir())


def edit(file, change=lambda boxes: boxes, encoding="utf-8"):
    boxes = change(json.loads(file.read_bytes()))
    file.write_bytes(json.dumps(boxes, indent=2, sort_keys=True).replace("\n", "\r\n").encode(encoding))


def box(kind="Car", number="900", x=5, rotation=(0, 0, 0.5), **more):
    psr = {"position": (x, 6, -1), "scale": (4, 2, 1.5), "rotation": rotation}
    psr = {key: dict(zip("xyz", value, strict=True)) for key, value in psr.items()}
    return {"obj_type": kind, "obj_id": number, "psr": psr} | more


def bring_back(sequence, scene):
    label([sequence.parent], corrected=scene.parent, range_m=20)
    return sets.corrected_frames(sequence)


def objects_of(sequence, file):
    return read_label_file(sequence / "labels" / file.name).objects


def test_a_scene_shows_the_sets_points_boxes_and_images_in_one_frame(exported):
    sequence, scene, files = exported
    sample = sets.read_labelled(sequence)[0]
    objects = objects_of(sequence, files[0])
    points = PointCloud.from_path(scene / f"lidar/{sample.name}.pcd").numpy(("x", "y", "z"))
    assert np.array_equal(points, sample.cloud()[:, :3])
    for theirs, ours in zip(json.loads(files[0].read_text()), objects, strict=True):
        position, scale, rotation = (tuple(theirs["psr"][k].values()) for k in ("position", "scale", "rotation"))
        assert (position, scale, rotation, theirs["obj_id"]) == (ours.center, ours.size, (0, 0, ours.yaw), str(ours.id))
    assert "Car" in files[0].read_text()
    (camera,) = sample.cameras
    calibration = json.loads((scene / f"calib/camera/{camera.camera_from_cloud.dst}.json").read_text())
    ahead = np.array([[12.0, 2, -1]])
    u, v, w = (
        np.reshape(calibration["intrinsic"], (3, 3)) @ np.reshape(calibration["extrinsic"], (4, 4))[:3] @ [*ahead[0], 1]
    )
    pinhole = replace(camera.intrinsics, distortion=())
    assert [u / w, v / w] == pytest.approx(pinhole.project(camera.camera_from_cloud.apply(ahead))[0], abs=3)
    assert [path.stem for path in sorted(scene.glob("camera/*/*.jpg"))] == [file.stem for file in files]


def test_images_are_straightened_and_turned_to_the_scenes_pinhole(tmp_path):
    intrinsics = CameraModel(320, 240, 200, 200, 160, 120, distortion=(-0.3, 0.1))
    point = np.array([[6.0, -3, 10]])
    camera = Camera("", 0, tmp_path / "a.jpg", intrinsics, Transform.from_rpy("c", "cloud", (0, 0.03, 0), (0, 0, 0)))
    u, v = intrinsics.project(camera.camera_from_cloud.apply(point))[0].round().astype(int).tolist()
    cv2.imwrite(str(camera.image), cv2.circle(np.zeros((240, 320, 3), np.uint8), (u, v), 3, (255, 255, 255), -1))
    pinhole = replace(
        camera, intrinsics=replace(intrinsics, distortion=()), camera_from_cloud=Transform.identity("cloud")
    )
    write_image(camera, pinhole, tmp_path / "b.jpg")
    assert np.argwhere(cv2.imread(str(tmp_path / "b.jpg"), 0) > 128).mean(axis=0) == pytest.approx((60, 280), abs=1)


def test_classes_and_doubt_survive_the_round_trip(tmp_path):
    names = {"cyclist": "BicycleRider", "trash_can": "TrashCan", "bus": "Bus", "class_2": "class_2"}
    objects = [Object(label=name, center=(1, 2, 3), size=(3, 2, 1), yaw=0) for name in names]
    objects.append(objects[0].model_copy(update={"unsure": True, "id": 4}))
    write_boxes(objects, file := tmp_path / "a.json")
    assert [each["obj_type"] for each in json.loads(file.read_text())] == [*names.values(), "DontCare"]
    assert read_boxes(file) == objects
    half_turns = (np.pi, np.pi, 0.5 - np.pi)  # another way to say 0.5
    edit(
        file, lambda _: [box("Van", "undefined", rotation=half_turns), box(obj_attr="unsure truck"), box("DontCare", 3)]
    )
    found = [(each.label, each.id, each.unsure, round(each.yaw, 6)) for each in read_boxes(file)]
    assert found == [("car", None, False, 0.5), ("car", 900, False, 0.5), ("unknown", 3, True, 0.5)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_only_frames_that_were_changed_become_corrections(exported, encoding, capsys):
    sequence, scene, (first, second) = exported
    before = objects_of(sequence, second)
    video = (sequence / "review.mp4").read_bytes()
    edit(
        first,
        lambda boxes: [each | {"obj_id": int(each["obj_id"]), "annotator": "i"} for each in boxes[::-1]],
        encoding,
    )
    edit(second, lambda boxes: [*boxes[1:], box("TrafficBarrier")], encoding)
    assert bring_back(sequence, scene) == {second.stem} and "classes traffic_barrier" in capsys.readouterr().err
    *kept, new = objects_of(sequence, second)
    assert tuple(kept) == before[1:] and (new.label, new.center, new.size) == (
        "traffic_barrier",
        (5, 6, -1),
        (4, 2, 1.5),
    )
    assert (sequence / "review.mp4").read_bytes() != video


def test_nobodys_work_is_lost_to_another_export_import_or_run(exported, labelled, tmp_path, capsys):
    sequence, scene, (first, _) = exported
    copy = shutil.copytree(scene, tmp_path / "copy/renamed")
    edit(first, lambda _: [box(x=1)])
    label([sequence.parent], export=scene.parent)
    for each in (scene, scene, copy):  # again, and then a copy that nobody edited
        assert bring_back(sequence, each) == {first.stem} and objects_of(sequence, first)[0].center[0] == 1
    assert "replaces" not in capsys.readouterr().err
    edit(copy / "label" / first.name, lambda _: [box(x=2)])
    bring_back(sequence, copy)
    (aside,) = (sequence / "replaced").iterdir()
    assert str(aside) in capsys.readouterr().err and read_label_file(aside).objects[0].center[0] == 1

    label([labelled / "bags"], sequence.parent, **OPTIONS)
    assert "Skipping 2 of 2" in capsys.readouterr().err
    label([labelled / "bags/mon/drive"], sequence.parent, sensors="lidar", **OPTIONS)
    assert "2 frames model-labelled" in capsys.readouterr().err and objects_of(sequence, first)[0].center[0] == 2
    assert [len(sets.corrected_frames(each)) for each in sets.sequence_folders(sequence.parent)] in ([0, 1], [1, 0])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "is not whole JSON"),
        ('{"objs": []}', "a list of boxes is expected"),
        (json.dumps([box(), box(x=None)]), "box 2: psr.position.x"),
        (json.dumps([box("")]), "box 1 has the type"),
        (json.dumps([box(number="seven")]), "box 1: id.*seven"),
        (json.dumps([box(rotation=(1.5, 0, 0))]), "tilted by 86 degrees"),
    ],
)
def test_a_bad_label_file_is_named(tmp_path, text, reason):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(PerceptionError, match=f"a.json.*{reason}"):
        read_boxes(tmp_path / "a.json")


def test_a_correction_of_another_cloud_is_refused_and_the_rest_are_taken(exported):
    sequence, scene, (first, second) = exported
    for file in (first, second):
        edit(file, lambda _: [])
    shutil.copy(sequence / f"frames/{second.stem}.npz", sequence / f"frames/{first.stem}.npz")
    with pytest.raises(PerceptionError, match=f"{first.name} was drawn on a cloud"):
        bring_back(sequence, scene)
    assert sets.corrected_frames(sequence) == {second.stem} and objects_of(sequence, second) == ()
