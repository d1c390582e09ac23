"""How near a GPU's boxes must be to those of the CPU at fp32."""

import numpy as np

LIMITS = {"fp32": (0.05, 0.03), "fp16": (0.1, 0.05), "int8": (0.3, 0.15)}  # of the centre in metres, and the score


def precisions(pack):
    """A pack of format 1 has no INT8 ranges."""
    return list(LIMITS) if pack.card.fusion.cpu else ["fp32", "fp16"]


def assert_near(got, expected, precision):
    """Each one's confident boxes are among the other's."""
    within_m, within_score = LIMITS[precision]
    for wanted, found in ((expected[expected.score > 0.6], got), (got[got.score > 0.6], expected)):
        assert len(wanted) >= 3
        distance = np.linalg.norm(wanted.center[:, None] - found.center, axis=2)
        twins = found[distance.argmin(axis=1)]
        assert twins.label.tolist() == wanted.label.tolist() and distance.min(axis=1).max() < within_m
        np.testing.assert_allclose(twins.size, wanted.size, atol=2 * within_m)
        np.testing.assert_allclose(twins.score, wanted.score, atol=within_score)
        assert abs(np.sin(twins.yaw - wanted.yaw) * wanted.size[:, 0] / 2).max() < within_m
