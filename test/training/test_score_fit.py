import numpy as np
import pytest

from fusion_perception.detectors.pillar_fusion.classifier import COLUMNS, EVEN_SCORE, Classifier
from fusion_perception.detectors.pillar_fusion.windows import SIDE
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.training.classifier_samples import CandidateScene
from fusion_perception.training.scenes import CAR, PEDESTRIAN
from fusion_perception.training.score_fit import OBJECTS_IN_A_SCENE, fit_scores

NO_POINTS = np.zeros((0, 3), np.float32)


def by_window(windows):
    """Every vehicle's window shows a car, and every other a person."""
    rows = np.zeros((len(windows), COLUMNS))
    rows[np.arange(len(rows)), np.where(windows[:, 0, SIDE, 0], CAR, PEDESTRIAN)] = 3
    return rows


def boxes_at(count, label, score):
    rows = [[5 + 6 * i, 10 * label, 0.8, 1, 1, 1.6, 0] for i in range(count)]
    boxes = Boxes.of(rows, [label] * count)
    return Boxes(boxes.center, boxes.size, boxes.yaw, boxes.label, np.asarray(score, float))


def test_the_default_score_comes_to_mean_even_odds_in_each_class():
    """Cars are right half of the time at 0.3, and people only at 0.7. Each class is as common as on a busy street."""
    rng = np.random.default_rng(0)
    evens = {CAR: 0.3, PEDESTRIAN: 0.7}
    scenes = []
    for _ in range(150):
        found = []
        truth = []
        for label, even in evens.items():
            count = round(2 * OBJECTS_IN_A_SCENE[label])
            found.append(boxes_at(count, label, even + rng.uniform(-0.2, 0.2, count)))
            truth.append(found[-1][rng.random(count) < 0.5 + 2.2 * (found[-1].score - even)])
        candidates = Boxes.join(found)
        scenes.append(CandidateScene(NO_POINTS, candidates, len(candidates), Boxes.join(truth), np.zeros((0, 2))))
    calibration = fit_scores(by_window, scenes)
    assert set(calibration) == {"car", "pedestrian"}

    classifier = Classifier.of(lambda points, windows: by_window(windows.encode(points)), calibration)
    for label, even in evens.items():
        boxes = boxes_at(3, label, [even + 0.15, even, even - 0.15])
        high, middle, low = classifier.review(NO_POINTS, boxes, np.full(3, 50))[0].score
        assert low < middle < high and middle == pytest.approx(EVEN_SCORE, abs=0.02)
