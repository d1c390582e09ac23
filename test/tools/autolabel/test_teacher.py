"""The teacher's work over time, on the sample drive's sweeps with boxes whose faults are known."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.ground import find_ground
from fusion_perception.recordings.sample import Labels
from fusion_perception.simulator.street import Street
from fusion_perception.tools.autolabel.clips import ClipFrame, split_into_clips
from fusion_perception.tools.autolabel.teacher import MIN_LABEL_SCORE, SURE_SCORE, Teacher, label_file
from fusion_perception.tools.autolabel.tta import detect_augmented, merge
from support import calibrate_all, sample_messages, share_found

FRAMES = 16
# Rows of the street's truth.
PARKED = 3
AHEAD = 11
STREET = Street()


@pytest.fixture(scope="module")
def frames():
    return calibrate_all(sample_messages(FRAMES))[0]


@pytest.fixture(scope="module")
def teacher():
    return Teacher(DetectorSettings(backend="onnxruntime"), print)


def pseudo_labels(teacher, frames, boxes_at):
    clip = []
    for at, frame in enumerate(frames):
        ground = find_ground(frame.points, frame.frame_id)
        clip.append(ClipFrame(frame, boxes_at(at), ground, [], ground.flatten(frame.points)[:, 2] > 0.25))
    return [labels for _, labels in teacher.label_clip(clip, count(1))]


def noisy(at, rows):
    boxes = STREET.truth(at / 10)[rows]
    rng = np.random.default_rng(at)
    return replace(
        boxes,
        center=boxes.center + rng.normal(0, 0.08, boxes.center.shape),
        size=boxes.size * rng.uniform(0.85, 1.15, boxes.size.shape),
        yaw=boxes.yaw + np.pi * (at % 5 == 0),
        score=np.full(len(boxes), 0.8),
    )


@pytest.mark.parametrize("row", [PARKED, AHEAD])
def test_an_object_missed_at_first_and_midway_is_in_every_frame_with_one_id_size_and_front(teacher, frames, row):
    results = pseudo_labels(teacher, frames, lambda at: noisy(at, [] if at < 2 or 7 <= at < 10 else [row]))
    found = Boxes.join([r.boxes for r in results])
    truth = Boxes.join([STREET.truth(i / 10)[[row]] for i in range(FRAMES)])
    assert len(found) == FRAMES and len({int(r.ids[0]) for r in results}) == 1
    assert abs(found.center - truth.center).max() < 0.4 and (np.cos(found.yaw - truth.yaw) > 0.99).all()
    assert np.ptp(found.size, axis=0).max() == 0 and abs(found.size - truth.size).max() < 0.3
    assert found.score[2:].min() > SURE_SCORE


def test_a_track_is_not_carried_on_where_the_lidar_sees_through_it(teacher, frames):
    def ghost(at):
        boxes = noisy(at, [PARKED] if at < 8 else [])
        return replace(boxes, center=boxes.center + np.array([-2, 7, 0]))  # on the empty lane

    assert pseudo_labels(teacher, frames, ghost)[9].boxes.score.max(initial=0) < 0.1
    assert (
        pseudo_labels(teacher, frames, lambda at: noisy(at, [PARKED] if at < 8 else []))[9].boxes.score[0]
        > MIN_LABEL_SCORE
    )


def test_a_box_of_one_frame_is_unsure_in_a_drive_and_stands_in_a_single_frame(teacher, frames):
    def once(at):
        return replace(boxes := noisy(at, [PARKED] if at == 0 else []), score=np.full(len(boxes), 0.6))

    in_drive, alone = (pseudo_labels(teacher, part, once)[0] for part in (frames, frames[:1]))
    assert [[each.unsure for each in label_file(one).objects] for one in (in_drive, alone)] == [[True], [False]]


def test_a_camera_s_guess_is_an_unsure_region_along_its_line_of_sight():
    guess = replace(Boxes.of([[40, 30, 0.8, 4, 1.8, 1.5, 0]], [0]), range_sigma_m=np.array([3.0]))
    (region,) = label_file(Labels.of(guess, ["car"], ids=np.ones(1, int))).objects
    assert region.unsure and region.size[0] == 10 and region.yaw == pytest.approx(np.arctan2(30, 40), abs=1e-3)


def test_no_track_crosses_a_pause(frames):
    paused = [replace(frame, stamp_ns=frame.stamp_ns + 10**9 * (at >= 5)) for at, frame in enumerate(frames)]
    assert [*map(len, split_into_clips(ClipFrame(frame, None, None, [], None) for frame in paused))] == [5, FRAMES - 5]


def test_an_augmentation_finds_the_same_objects_and_what_only_one_saw_sinks(detector, frames):
    plain, turned = (found.boxes for found in detect_augmented(detector, frames[0], ((0, 1.0), (112, 1.4))))
    sure = plain[plain.score > 0.7]
    assert len(sure) > 5 and share_found(sure, turned, 0.5) == 1
    both = merge([sure, sure])
    one = merge([sure, sure[:0]])
    np.testing.assert_allclose([both.score, one.score], [sure.score, sure.score / 2])
