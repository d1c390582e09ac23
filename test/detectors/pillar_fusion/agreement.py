"""How near a GPU's boxes must be to those of the CPU at fp32."""

from fusion_perception.tools.doctor.gpu import LIMITS, count_agreeing

PRECISIONS = list(LIMITS)


def assert_near(got, expected, precision):
    """Each one's confident boxes are among the other's."""
    agreeing, total = count_agreeing(got, expected, precision)
    assert agreeing == total >= 6
