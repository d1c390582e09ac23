"""A camera against the LiDARs. Boxes and motion say where to look, and edges say exactly where it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.calibration.belief import SHIFT, SIZE, SWEEP, TIME, TURN, TURN_AND_TIME, Belief, spread
from fusion_perception.calibration.box_cue import box_belief
from fusion_perception.calibration.edge_cue import EdgeCue
from fusion_perception.calibration.estimate import LATE, PITCH, ROLL, SIGMAS, YAW, Estimate, X, Y, Z
from fusion_perception.calibration.keyframes import Keyframe, Seats
from fusion_perception.calibration.motion_cue import motion_belief
from fusion_perception.calibration.peaks import Landscape, Peak
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL

PRIOR = Belief.around(np.zeros(SIZE), spread((3, 3, 3), 0.3, 100, 12))
EDGE_BIAS = spread((0.06, 0.06, 0.06), 0.03, 4)  # beam width, the lens and the shutter
CLEAR_PEAK = 6.0  # chance reaches about 4 somewhere on the grid
# A sparse LiDAR's false peaks stand only a little above the true one: in squared height, and as a share.
CLEAR_GAIN = 120.0
CLEAR_SHARE = 0.72
UNTIMED_YAW_RAD = np.radians(0.25)
MIN_FRAMES = 4
MOVING_MPS = 1.0
MOVING_RPS = 0.05
ADVICE = {
    **dict.fromkeys((ROLL, PITCH, YAW), "Record 20 s or more by daylight, past poles, parked cars and lane markings."),
    **dict.fromkeys((X, Y, Z), "Record an unbroken drive close past poles and parked cars, at changing speed."),
    LATE: "Record an unbroken drive at over 3 m/s, with turns. At rest a clock's error has no effect.",
}


@dataclass(frozen=True)
class Effort:
    lookups: float  # of pixels, for the search
    reach_deg: float
    reach_ms: float
    finalists: int
    points: int  # the most outline points to use
    widths: tuple[float, ...] = (1.5, 1)  # of the last rounds' probes


THOROUGH = Effort(1e8, 5.0, 200, 4, 120_000, (2, 1.5, 1, 1))


def estimate_camera(keyframes: Sequence[Keyframe], name: str, seats: Seats, effort: Effort = THOROUGH) -> Estimate:
    shots = [keyframe.shots[name] for keyframe in keyframes if name in keyframe.shots]
    if len(shots) < MIN_FRAMES:
        return Estimate(advice=ADVICE)
    found = {"boxes": box_belief(keyframes, name, seats, PRIOR), "motion": motion_belief(keyframes, name, seats, PRIOR)}
    cues = {cue: belief for cue, belief in found.items() if belief}
    guide = PRIOR
    for belief in cues.values():
        guide &= belief
    names = list(cues)
    belief = guide
    peak = _edge_peak(keyframes, name, seats, guide, effort)
    if cues and not peak:  # they may have misled the search
        peak = _edge_peak(keyframes, name, seats, PRIOR, effort)
        names, guide = ([], PRIOR) if peak else (names, guide)
    if peak:
        painted = any(scan.outlines and scan.outlines.painted.any() for m in keyframes for scan in m.scans.values())
        names += ["depth edges", "intensity"] if painted else ["depth edges"]
        belief = peak.belief.blurred(EDGE_BIAS) & guide
    elif effort is not THOROUGH:
        return Estimate(advice=ADVICE)  # the watch acts only on what the edges confirm
    elif len(cues) < 2 or cues["boxes"].surprise(guide.mean) + cues["motion"].surprise(guide.mean) > 16:
        belief = Belief(guide.mean, guide.information / 4)  # nothing confirms it
    change = belief.mean.copy()
    sigma = belief.sigma
    if not moving(keyframes):
        sigma[TIME] = np.inf
    if all(keyframe.twist is None for keyframe in keyframes):
        # With the motion unknown, a late clock passes for a shift, and in a bend for yaw.
        sigma[1] = np.hypot(sigma[1], UNTIMED_YAW_RAD)
    elif peak and effort is THOROUGH:
        change, sigma = _with_translation(keyframes, name, seats, guide, change, sigma)
    estimate = in_body_axes(change, sigma, shots[0].rectified_from_sensor, tuple(names))
    if peak is None:
        return estimate
    without = np.clip(peak.without, 0, None)
    # Boxes and motion count several times over, since their biases are set wide.
    clear = peak.height**2 - without**2 + 4 * (guide.surprise(PRIOR.mean) - guide.surprise(change)) > CLEAR_GAIN
    clear[0] &= without[0] < CLEAR_SHARE * peak.height
    clear |= (effort is THOROUGH) & (without < peak.height / 4)
    return replace(estimate, convincing=np.repeat([clear[0], True, clear[1]], [3, 3, 1]) | estimate.sure[X:LATE].any())


def moving(keyframes: Sequence[Keyframe]) -> bool:
    twists = np.array([keyframe.twist for keyframe in keyframes if keyframe.twist is not None]).reshape(-1, 6)
    return bool(((np.hypot(*twists[:, :2].T) > MOVING_MPS) | (abs(twists[:, 5]) > MOVING_RPS)).sum() >= MIN_FRAMES)


def free_axes(keyframes: Sequence[Keyframe]) -> list[int]:
    return [*TURN_AND_TIME, SWEEP] if moving(keyframes) else TURN_AND_TIME[:3]


def in_body_axes(change: Array, sigma: Array, rectified_from_sensor: Array, cues: tuple[str, ...]) -> Estimate:
    """A rectified image's axes are turned a little from the sensor's, and in a stereo pair also shifted."""
    shift = change[SHIFT] + np.cross(change[TURN], rectified_from_sensor[:3, 3])
    body = np.array([*BODY_FROM_OPTICAL @ change[TURN], *BODY_FROM_OPTICAL @ shift, change[TIME]])
    return Estimate(
        body, sigma[[2, 0, 1, 5, 3, 4, TIME]], (BODY_FROM_OPTICAL @ rectified_from_sensor[:3, :3]).T, cues, ADVICE
    )


def _edge_peak(keyframes: Sequence[Keyframe], name: str, seats: Seats, guide: Belief, effort: Effort) -> Peak | None:
    cue = EdgeCue(keyframes, name, seats, guide.mean[TIME], effort.points)
    axes = free_axes(keyframes)
    if cue.frames < MIN_FRAMES:
        return None
    landscape = Landscape(cue, guide.mean)
    reach = spread((effort.reach_deg,) * 3, 0, effort.reach_ms if TIME in axes else 0)
    starts = landscape.search(guide, reach, effort.lookups, effort.finalists)
    peaks = [landscape.climb(start, guide, axes[:4], (2, 1.5)) for start in starts]
    if effort is THOROUGH:  # roll is a ridge with several summits
        top = max(peaks, key=lambda peak: peak.height).belief.mean
        peaks += [landscape.climb(top + spread((0, 0, roll), 0, 0), guide, axes[:4], (2, 1.5)) for roll in (-1, 1)]
    best = max(peaks, key=lambda peak: max(peak.height, 0) ** 2 - guide.surprise(peak.belief.mean))
    if abs(best.belief.mean[TIME] - guide.mean[TIME]) > 0.03:  # other sweeps may now be the nearest
        landscape = Landscape(EdgeCue(keyframes, name, seats, best.belief.mean[TIME], effort.points), best.belief.mean)
    best = landscape.climb(best.belief.mean, guide, axes, effort.widths)
    undone = np.tile(best.belief.mean, (2, 1))
    undone[0, TURN] = undone[1, TIME] = 0
    return replace(best, without=tuple(landscape.heights(undone))) if best.height > CLEAR_PEAK else None


def _with_translation(
    keyframes: Sequence[Keyframe], name: str, seats: Seats, guide: Belief, change: Array, sigma: Array
) -> tuple[Array, Array]:
    """A free translation blurs the rotation, so it is let in only if it is clearly off."""
    landscape = Landscape(EdgeCue(keyframes, name, seats, change[TIME], THOROUGH.points), change)
    loose = Belief(guide.mean, guide.information / 4) & PRIOR
    peak = landscape.climb(change, loose, sorted([*free_axes(keyframes), 3, 4, 5]), (3, 2.5, 2, 1.5, 1.5, 1))
    free = peak.belief.blurred(EDGE_BIAS) & loose
    if (abs(free.mean[SHIFT]) > SIGMAS * free.sigma[SHIFT]).any():
        return free.mean, np.where(np.isfinite(sigma), free.sigma, np.inf)
    change[SHIFT] = free.mean[SHIFT]
    sigma[SHIFT] = free.sigma[SHIFT]
    return change, sigma
