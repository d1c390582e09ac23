import numpy as np

from fusion_perception.detectors.pillar_fusion.refiner import FEATURES, POINTS
from fusion_perception.detectors.pillar_fusion.refiner_groups import refine_in_groups


def test_each_proposal_keeps_its_row_and_all_its_points_and_loses_only_repeats():
    rng = np.random.default_rng(0)
    counts = [128, 1, 17, 16, 81, 40, 80, *[128] * 40, 41]
    inputs = np.stack([np.resize(rng.random((count, FEATURES)), (POINTS, FEATURES)) for count in counts])[None]

    def network(group):
        return np.column_stack([group[0].max(axis=1), np.full(group.shape[1], group.shape[2])])

    output = refine_in_groups(network, inputs)
    np.testing.assert_equal(output[:, :-1], inputs[0].max(axis=1))
    assert output[:, -1].tolist() == [128, 16, 40, 16, 128, 40, 80, *[128] * 40, 80]
