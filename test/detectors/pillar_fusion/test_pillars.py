import numpy as np

from fusion_perception.detectors.pillar_fusion import pillars


def filled(points, paint=None):
    paint = np.array(paint or np.zeros((len(points), 5)), np.float32)
    found, rows = pillars.make_pillars(np.array(points, np.float32), paint, 8)
    return found[rows]


def test_one_pillar_worked_by_hand():
    cell = filled([[0.5625, 0.0, 0.0], [0.6875, 0.0, 0.75]], [[1, 0.9, 0, 0, 0], [1, 0.4, 0, 0, 0]])[6, 4]
    np.testing.assert_allclose(cell[:5], [1, 0, 0.5, 0.5, 0], atol=1e-6)
    named = [
        pillars.COUNT,
        pillars.TOP,
        pillars.BOTTOM,
        pillars.RAY_X,
        pillars.MEAN_X,
        pillars.PAINT,
        pillars.PAINT + 1,
    ]
    np.testing.assert_allclose(cell[named], [np.log(2) / 3, 0.375, 0, 5 / 26**0.5, 0.5, 1, 0.8], atol=2e-3)


def test_points_at_the_grid_limits_stay_inside_or_are_left_out():
    edge = np.nextafter(np.float32(1), np.float32(0))
    grid = filled([[edge, edge, 4.19], [-1, -1, -0.99], [1, 0, 0], [-1.01, 0, 0], [0, 0, 4.3], [np.nan, 0, 0]])
    assert np.argwhere(grid[:, :, pillars.OCCUPIED]).tolist() == [[0, 0], [7, 7]]
