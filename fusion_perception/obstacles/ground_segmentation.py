"""Which points stand on the ground, judged along rays from the LiDAR.

A slope rises slowly, and a kerb rises a little and stays up. An obstacle rises steeply and far, or drops again behind.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from fusion_perception.geometry.arrays import Array
from fusion_perception.obstacles.polar_grid import BIN_M, BINS, RAYS, PolarCloud, bin_of, ray_direction

# The ground rises by at most a high kerb, plus this slope. A ramp, which goes on rising evenly, may be steeper.
STEP_M = 0.3
MAX_SLOPE = 0.15
MAX_RAMP_SLOPE = 0.3
RAMP_BINS = 6  # over which a ramp's slope is taken
DEPTH_BINS = 9  # of a low obstacle: a person who lies along the ray
PIT_BINS = 12  # of a puddle or a drain
# The least height of a low obstacle. It falls with range, where the beams pass ever further below an object's top.
NEAR_BUMP_M = 0.2
FAR_BUMP_M = 0.13
FAR_M = 30.0
UNEVENNESS = 0.004  # of the ground between two returns, by their distance
KERB_M = 0.08
KERB_BINS = 3
MAX_CAMBER = 0.02
# Where the beams meet the ground this far apart, an obstacle may hide all the ground behind it.
GAP_BINS = 6
MAX_WIDTH_M = 7.0  # of such an obstacle
MAX_OPEN_LEVEL_M = 0.5  # higher up a ramp, a ring also ends where it passes overhead
# Its one ring may hit it far below its top. So with sheer sides and ground beyond them, a kerb's height is enough.
# That height grows with the LiDAR's, as the vehicle's wheels do.
MIN_RISE_M = 0.06
RISE_SHARE = 0.03
LYING_M = 0.28  # the next beam must pass higher than this, or it shows that nobody lies there
SHEER_SHARE = 0.7  # of that height, which the ring falls from one ray to the next


def standing_points(cloud: PolarCloud, lowest_m: Array, highest_m: Array) -> tuple[Array, Array]:
    """Indices of the points that stand, and whether each is reached from the vehicle without crossing a kerb."""
    return _standing(cloud.slices, cloud.height_m, lowest_m, highest_m, cloud.surface_m, cloud.lidar_height_m)


@njit(cache=True, nogil=True)
def _standing(
    slices: Array, height: Array, lowest: Array, tops: Array, surface: Array, lidar_m: float
) -> tuple[Array, Array]:
    limit = np.empty((RAYS, BINS), np.float32)
    drivable = np.empty((RAYS, BINS), np.bool_)
    bins = np.empty(BINS, np.int64)
    z = np.empty(BINS, np.float32)
    for ray in range(RAYS):
        found = 0
        for at in range(BINS):
            bins[found] = at
            z[found] = lowest[ray, at]
            found += lowest[ray, at] < np.inf
        _fill_pits(bins[:found], z[:found], surface[ray])
        _walk(bins[:found], z[:found], tops[ray], limit[ray], drivable[ray])
        _lower_between_rings(bins[:found], z[:found], ray, tops, surface, lidar_m, limit[ray])

    limits = limit.ravel()
    reached = drivable.ravel()
    standing = np.empty(len(slices), np.uint32)
    is_drivable = np.empty(len(slices), np.bool_)
    count = np.uint32(0)
    for i in range(len(slices)):
        if slices[i] >= 0:
            here = bin_of(slices[i])
            standing[count] = i
            is_drivable[count] = reached[here]
            count += np.uint32(height[i] > limits[here])
    return standing[:count], is_drivable[:count]


@njit(cache=True, nogil=True)
def _bump_m(here: int) -> float:
    return NEAR_BUMP_M + (FAR_BUMP_M - NEAR_BUMP_M) * min(here * (BIN_M / FAR_M), 1.0)


@njit(cache=True, nogil=True)
def _fill_pits(bins: Array, z: Array, surface: Array) -> None:
    """Returns from under the road are raised to it, or the road beside them would seem to stand."""
    for k in range(len(bins)):
        road = min(max(-surface[bins[k]], 0.0), STEP_M)  # the fitted surface sinks towards many such returns
        before = min(z[k - 1], road) if k else 0.0
        if z[k] > before - KERB_M:
            continue
        after = z[k]
        for j in range(k + 1, len(bins)):
            after = max(after, z[j])
            if bins[j] - bins[k] > PIT_BINS:
                break
        rim = min(before, after)
        if rim - z[k] > KERB_M:
            z[k] = rim


@njit(cache=True, nogil=True)
def _is_ramp(bins: Array, z: Array, k: int, way: int) -> bool:
    """Whether the returns after this one, or before it, rise evenly."""
    j = k + way
    while 0 <= j < len(bins):
        run_m = (bins[j] - bins[k]) * BIN_M
        rise_m = z[j] - z[k]
        if abs(rise_m) > MAX_RAMP_SLOPE * abs(run_m) + KERB_M:
            return False
        if abs(bins[j] - bins[k]) >= RAMP_BINS:
            return bool(rise_m / run_m > MAX_SLOPE * 0.8)
        j += way
    return False


@njit(cache=True, nogil=True)
def _walk(bins: Array, z: Array, tops: Array, limit: Array, drivable: Array) -> None:
    """Outwards along one ray: the height above which a point in each bin stands, and whether a kerb came before."""
    ceiling = 0.0  # the vehicle stands at height 0
    deepest = 0.0
    kerb_bin = BINS
    for k in range(len(bins)):
        here = bins[k]
        run_m = BIN_M * (here - bins[k - 1]) if k else 0.0
        reach = ceiling + MAX_SLOPE * run_m
        steep = reach < z[k] <= ceiling + MAX_RAMP_SLOPE * (run_m if k else here * BIN_M) + KERB_M
        if steep and (_is_ramp(bins, z, k, 1) or _is_ramp(bins, z, k, -1)):
            reach = z[k]
        ceiling = min(reach, z[k])
        limit[here] = ceiling + STEP_M
        bump = _bump_m(here)
        if z[k] <= limit[here] and tops[here] > deepest + bump:  # else no bump can change what stands
            limit[here] = min(limit[here], max(_ground_near(bins, z, k, -1), _ground_near(bins, z, k, 1)) + bump)
        drivable[here] = here <= kerb_bin + 2
        if here < kerb_bin and deepest + KERB_M < z[k] <= limit[here] and _is_kerb(bins, z, k):
            kerb_bin = here
        deepest = min(deepest, z[k])


@njit(cache=True, nogil=True, inline="always")
def _ground_near(bins: Array, z: Array, k: int, way: int) -> float:
    """After this return, or before it: over an obstacle's depth and one return more, which lies past its shadow."""
    ground = np.inf
    j = k + way
    while 0 <= j < len(bins):
        apart = abs(bins[j] - bins[k])
        ground = min(ground, z[j] + UNEVENNESS * BIN_M * apart)
        if apart > DEPTH_BINS:
            return ground
        j += way
    return min(ground, 0.0) if way < 0 else ground


@njit(cache=True, nogil=True)
def _is_kerb(bins: Array, z: Array, k: int) -> bool:
    """Whether the ground steps up here, by more than a road's camber would raise it, and stays up."""
    raised = min(z[k], _ground_near(bins, z, k, 1))
    for j in range(k - 1, -1, -1):
        run = bins[k] - bins[j]
        if raised - z[j] > KERB_M + MAX_CAMBER * BIN_M * run:
            return True
        if run >= KERB_BINS:
            break
    return False


@njit(cache=True, nogil=True)
def _lower_between_rings(
    bins: Array, z: Array, ray: int, tops: Array, surface: Array, lidar_m: float, limit: Array
) -> None:
    """Lowers the limit for what rises from the ground before it and beside it, where none is seen close behind.

    The fitted surface bends up to a lone return, so these heights are taken from the plane.
    """
    sheer_rise = MIN_RISE_M + RISE_SHARE * lidar_m
    for k in range(1, len(bins)):
        here = bins[k]
        if tops[ray, here] > limit[here]:
            continue
        ahead = k
        while ahead + 1 < len(bins) and bins[ahead + 1] - here < GAP_BINS:
            ahead += 1
        hides = ahead + 1 == len(bins) or bins[ahead + 1] - bins[ahead] >= GAP_BINS
        if not hides:
            continue
        before = np.inf
        for j in range(k - 1, -1, -1):
            before = min(before, z[j] + surface[ray, bins[j]])
            if here - bins[j] >= GAP_BINS:
                break
        rise = tops[ray, here] + surface[ray, here] - before
        bump = _bump_m(here)
        if rise > bump and _is_passed(tops, surface, ray, here, before + bump, KERB_M, False):
            limit[here] = before + bump - surface[ray, here]
            continue
        over = np.inf
        if ahead + 1 < len(bins):
            behind = bins[ahead + 1]
            over = lidar_m + (z[ahead + 1] + surface[ray, behind] - lidar_m) * here / behind - before
        fall = SHEER_SHARE * sheer_rise
        if (
            rise > sheer_rise
            and over > LYING_M
            and _is_passed(tops, surface, ray, here, before + sheer_rise, fall, True)
        ):
            limit[here] = before + fall - surface[ray, here]


@njit(cache=True, nogil=True)
def _is_passed(tops: Array, surface: Array, ray: int, here: int, level: float, fall: float, sheer: bool) -> bool:
    """Whether, on both sides of what rises over this level here, the beams go on to ground that is lower by `fall`.

    Beside a thing that is not `sheer` they may also go on out of range, as a low LiDAR's do.
    """
    rays_left = int(MAX_WIDTH_M / (here * BIN_M) * RAYS / 4)
    span = 0j
    for way in (-1, 1):
        beside = ray
        at = here
        while at >= 0:
            end = at
            edge = tops[beside, end] + surface[beside, end]
            beside = (beside + way) % RAYS
            rays_left -= 1
            if rays_left < 0:
                return False
            at = _raised_near(tops[beside], surface[beside], end, level - fall / 2)
        ground = _next_return(tops[beside], end - 2 if sheer else end, 1)
        if ground < 0 and not sheer and level < MAX_OPEN_LEVEL_M:
            ground = _next_return(tops[beside], end + 1, -1)
        if ground < 0 or tops[beside, ground] + surface[beside, ground] > (edge if sheer else level) - fall:
            return False
        span += way * ray_direction(beside) * end * BIN_M
    return not sheer or abs(span) < MAX_WIDTH_M


@njit(cache=True, nogil=True)
def _next_return(tops: Array, here: int, way: int) -> int:
    """The first bin after this one, or before it, that has a return, or -1."""
    at = here + way
    while 0 <= at < BINS and tops[at] == -np.inf:
        at += way
    return at if at < BINS else -1


@njit(cache=True, nogil=True)
def _raised_near(tops: Array, surface: Array, here: int, level: float) -> int:
    """The nearest bin within a gap of this one that has a return over the level, or -1."""
    for apart in range(GAP_BINS):
        for at in (here - apart, here + apart):
            if 0 <= at < BINS and tops[at] + surface[at] > level:
                return at
    return -1
