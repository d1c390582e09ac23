import json
import shutil

import numpy as np
import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.labelled.sets import label_paths
from fusion_perception.runner import OfflineRunner
from fusion_perception.simulator.street import Street
from fusion_perception.tools.autolabel.job import label_recording
from fusion_perception.tools.autolabel.teacher import Teacher
from support import Memory, calibrate_all, sample_messages, share_found

TEACHER = Teacher(DetectorSettings(backend="onnxruntime", range_m=25), print)


def label(folder, frames, every=1):
    recording = Memory(sample_messages(frames))
    return label_recording(recording, OfflineRunner(recording, Rig()).calibrated(), TEACHER, folder, every)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    label(folder := tmp_path_factory.mktemp("set") / "drive", 3)
    return folder


@pytest.fixture
def sequence(first, tmp_path):
    return shutil.copytree(first, tmp_path / "set/drive")


def edit(path, encoding="utf-8", **changes):
    file = json.loads(path.read_bytes())
    file["objects"][0] |= changes
    path.write_text(json.dumps(file, indent=4), encoding=encoding, newline="\r\n")


def test_a_set_holds_the_street_s_objects_the_teacher_s_terms_and_a_video(first):
    sample = read_dataset(first.parent)[0]
    truth = Street().truth(0)
    boxes = sample.labels.boxes.moved(sample.base_from_cloud)
    assert share_found(truth[np.hypot(*truth.center[:, :2].T) < 22], boxes, 0.5) > 0.85
    assert sample.source.by_model and "model-labelled" in sample.source.name and "NC" in sample.source.licence
    assert (first / "review.mp4").stat().st_size > 10_000


def test_a_set_replays_as_the_frames_that_it_was_made_from(first):
    before = calibrate_all(sample_messages(3))[0][1]
    after = list(OfflineRunner(open_recording(first), Rig()).calibrated())[1]
    np.testing.assert_allclose(after.points[:, :3], before.points[:, :3], atol=1e-4)
    np.testing.assert_allclose(
        after.cameras[0].camera_from_base.matrix, before.cameras[0].camera_from_base.matrix, atol=1e-6
    )
    assert after.cameras[0].intrinsics.fx == before.cameras[0].intrinsics.fx


def test_labelling_again_keeps_a_correction_with_its_frame_and_drops_what_is_stale(sequence):
    _, stale, last = label_paths(sequence)
    edit(stale, "utf-16")  # only saved anew
    edit(last, "utf-8-sig", label=" Golf Cart")
    kept = last.read_bytes()
    label(sequence, 1)
    assert last.read_bytes() == kept and not stale.exists()
    samples = read_dataset(sequence)
    assert [sample.source.by_model for sample in samples] == [True, False] and len(samples[1].cloud()) > 1000
    assert samples[1].labels.boxes.names[0] == "golf_cart"


@pytest.mark.parametrize(("changes", "message"), [({"size": [4, 0, 1]}, "size.1"), ({"lable": "car"}, "unknown key")])
def test_a_slip_in_a_label_file_is_named_and_not_overwritten(sequence, changes, message):
    edit(path := label_paths(sequence)[0], **changes)
    typed = path.read_bytes()
    for action in (lambda: read_dataset(sequence), lambda: label(sequence, 1)):
        with pytest.raises(PerceptionError, match=f"{path.name}.*{message}"):
            action()
    assert path.read_bytes() == typed


def test_a_recording_with_no_lidar_is_refused(tmp_path):
    recording = Memory(sample_messages(2))
    with pytest.raises(PerceptionError, match="no frame to label"):
        label_recording(recording, OfflineRunner(recording, Rig(), ["camera"]).calibrated(), TEACHER, tmp_path)


@pytest.mark.parametrize("folders", ["labels", "*"])
def test_a_deleted_frame_stays_deleted(sequence, folders):
    first, deleted, _ = label_paths(sequence)
    for file in sequence.glob(f"{folders}/{deleted.stem}.*"):
        file.unlink()
    label(sequence, 1)  # a run that would not have made it must not forget it
    label(sequence, 2)
    assert label_paths(sequence) == [first]


def test_deleting_every_label_starts_afresh(sequence):
    first, *_ = label_paths(sequence)
    shutil.rmtree(sequence / "labels")
    label(sequence, 1)
    assert label_paths(sequence) == [first]
    assert {file.name.partition(".")[0] for file in (sequence / "frames").iterdir()} == {first.stem}


def test_an_edited_card_is_not_overwritten(sequence):
    card = sequence / "sequence.yaml"
    card.write_text(card.read_text().replace("its owner", "Our company"))
    with pytest.raises(PerceptionError, match=r"sequence\.yaml was changed"):
        label(sequence, 1)
    assert "Our company" in card.read_text()
