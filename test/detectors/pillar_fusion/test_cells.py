import numpy as np
import pytest

from fusion_perception.detectors.pillar_fusion import cells, pillars
from fusion_perception.detectors.pillar_fusion.bev import fusion_inputs


def cloud(count, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.uniform((-8, -8, 0), (8, 8, 1.5), (count, 3)).astype(np.float32)
    return points, rng.random((count, 5), np.float32)


def active(points, returns=0):
    points = np.array(points, np.float32)
    found = pillars.make_pillars(points, np.zeros((len(points), 5), np.float32), 80, returns)
    return {(x - 20, y - 20) for x, y in np.argwhere(cells.active_cells(*found)).tolist()}


def test_cells_are_active_beside_and_behind_what_stands_and_only_under_a_roof():
    beside_and_behind = {(x, y) for x in (9, 10, 11) for y in (-1, 0, 1)} | {(x, 0) for x in range(12, 16)}
    assert active([[5.1, 0.1, 1]]) == active([[5.1, 0.1, 0]], returns=1) == beside_and_behind
    assert active([[5.1, 0.1, 3]]) == {(10, 0)}


def test_bare_ground_is_active_only_near_what_stands():
    ground = [[5.1, y, 0] for y in (-1.6, -1.4, 1.9, 2.1)]
    assert active(ground) == set()
    assert active([*ground, [5.1, 0.1, 3]]) == {(10, -3), (10, 0), (10, 3)}


@pytest.mark.slow
def test_the_network_gives_the_same_rows_on_active_cells_as_on_the_marked_grid():
    from fusion_perception.detectors.pillar_fusion.modules import load_module
    from fusion_perception.detectors.pillar_fusion.networks.fusion import SparseFusion
    from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
    from fusion_perception.runtime.torch_backend import TorchNetwork

    network = load_module(load_pillar_fusion_pack("default"), "fusion")
    points, paint = cloud(150)
    points[:4, :2] = [[-10, -10], [9.99, 9.99], [-10, 9.99], [9.99, 0]]  # neighbours beyond the grid's edges
    whole = TorchNetwork(network)(*fusion_inputs("marked grid", points, paint, 80, 30))
    sparse = TorchNetwork(SparseFusion(network))(*fusion_inputs("cells", points, paint, 80, 30))
    np.testing.assert_allclose(sparse[:20], whole[:20], atol=1e-4)


@pytest.mark.slow
def test_the_gradient_by_look_up_is_the_true_one():
    import torch

    from fusion_perception.detectors.pillar_fusion.networks.levels import CellLevel, _Neighbourhood

    rows = CellLevel(torch.from_numpy(fusion_inputs("cells", *cloud(4), 80)[1])).around
    given = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((len(rows) // 9, 2), (3, 18))]
    assert torch.autograd.gradcheck(lambda *both: _Neighbourhood.apply(*both, rows), given)
