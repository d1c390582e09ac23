"""The records that the host and the kernels share. Each becomes a C struct of the same name."""

import numpy as np

from fusion_perception.detectors.pillar_fusion.bev import CODE, PEAKS
from fusion_perception.detectors.pillar_fusion.heads import CLASSES as NAMES
from fusion_perception.detectors.pillar_fusion.refiner import POINTS
from fusion_perception.detectors.pillar_fusion.windows import DESCRIBING
from fusion_perception.geometry.camera_model import COEFFICIENTS
from fusion_perception.geometry.ground import HALF_CELLS

CLASSES = len(NAMES)
FUSION_COLUMNS = 2 + CLASSES + CODE
REFINER_COLUMNS = CLASSES + 1 + CODE
MAX_CAMERAS = 8  # in one batch
OUTSIDE = -1.0  # the pixels of a batch that lie beyond a smaller image
WORDS = -(-PEAKS // 32)  # of a bit for each peak
BINS = 256
MAX_CANDIDATES = 4 * POINTS
ROOM_FOR_POINTS = 2**18  # at first


def room_for(points: int) -> int:
    """It doubles when a sweep needs more."""
    return max(ROOM_FOR_POINTS, 1 << points.bit_length())


def _record(**fields: object) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


Point = _record(x="f4", y="f4", z="f4")
Sweep = _record(
    count="i4",  # of the LiDARs' points
    total="i4",  # with the radars' returns, which follow them
    level_from_cloud="(3,4)f4",
    surface_m=("f4", (2 * HALF_CELLS, 2 * HALF_CELLS)),
)
Camera = _record(
    first_byte="i8",  # of its image, among all the pixels
    original="(2,)i4",  # as in `Framing`, like the next two
    resampled="(2,)i4",
    padded="(2,)i4",
    block="i4",  # squares of this side are averaged before resampling
    reduced="(2,)i4",  # the size that leaves
    camera_from_cloud="(3,4)f4",
    size="(2,)i4",  # the lens, from here on
    focal="(2,)f4",
    centre="(2,)f4",
    k=("f4", (max(COEFFICIENTS.values()),)),
    fisheye="i4",
    widest_angle="f4",
    found="i4",  # how many 2D boxes the kernels kept
)
ImageBox = _record(corners="(4,)f4", scores=("f4", (CLASSES,)), near_m="f4", far_m="f4", back_m="f4")
Proposal = _record(
    center="(3,)f4",
    size="(3,)f4",
    yaw="f4",
    cos="f4",
    sin="f4",
    score="f4",
    class_scores=("f4", (CLASSES,)),
    forward="(2,)f4",
    signs="(2,)f4",
)
# The points around one proposal, as they are narrowed down to those that the refiner reads.
Around = _record(
    count="i4",
    core="i4",
    histogram=("i4", (BINS,)),
    last_bin="i4",
    listed="i4",
    candidates=("i4", (MAX_CANDIDATES,)),
    lots=("f4", (MAX_CANDIDATES,)),
    chosen=("i4", (POINTS,)),
)
Box = _record(center="(3,)f4", size="(3,)f4", yaw="f4", label="i4", score="f4", support="i4")
Shown = _record(points="i4", windows="i4")  # how many the classifier is shown
Window = _record(
    center="(2,)f4",
    away="(2,)f4",
    across="(2,)f4",
    extent_m="(3,)f4",
    described=("f4", (DESCRIBING - 1,)),
    core_points="i4",
)
