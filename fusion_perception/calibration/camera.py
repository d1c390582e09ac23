"""A camera against the LiDARs. Boxes and motion say where to look, and edges say exactly where it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusion_perception.calibration.belief import (
    SHIFT,
    SHIFT_AXES,
    SIZE,
    SWEEP,
    TIME,
    TURN,
    TURN_AND_TIME,
    TURN_AXES,
    Belief,
    camera_change,
)
from fusion_perception.calibration.box_cue import box_belief
from fusion_perception.calibration.edge_cue import EdgeCue
from fusion_perception.calibration.estimate import (
    LATE,
    PITCH,
    ROLL,
    ROTATION,
    SIGMAS,
    TRANSLATION,
    YAW,
    Estimate,
    X,
    Y,
    Z,
)
from fusion_perception.calibration.keyframes import Calibrations, Keyframe
from fusion_perception.calibration.motion_cue import motion_belief
from fusion_perception.calibration.peaks import MAX_CHI_SQUARE, Landscape, Peak
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL

PRIOR = Belief.around(np.zeros(SIZE), camera_change((3, 3, 3), 0.3, 100, 12))
# The beams' width, the intrinsics and the shutter leave this much error in the edges.
EDGE_BIAS = camera_change((0.06, 0.06, 0.06), 0.03, 4)
# Chance reaches a height of about 4 somewhere on the grid.
MIN_PEAK_HEIGHT = 6.0
# A sparse LiDAR's false peaks stand only a little above the true one. So a change must add this much to the squared
# height, and without its rotation at most this share of the height may be left.
MIN_GAIN = 120.0
MAX_SHARE_LEFT = 0.72
# Boxes and motion count this many times over in that gain, since their biases are set wide.
WIDE_CUE_WEIGHT = 4
# With the motion unknown, a late clock passes for a shift, and in a bend for this much yaw.
UNTIMED_YAW_RAD = np.radians(0.25)
# After a larger change of the clock, other sweeps may be the nearest to the images.
MAX_PAIRING_ERROR_S = 0.03
MIN_FRAMES = 4
MOVING_MPS = 1.0
MOVING_RPS = 0.05
ADVICE = {
    **dict.fromkeys((ROLL, PITCH, YAW), "Record 20 s or more by daylight, past poles, parked cars and lane markings."),
    **dict.fromkeys((X, Y, Z), "Record an unbroken drive close past poles and parked cars, at changing speed."),
    LATE: "Record an unbroken drive at over 3 m/s, with turns. At rest a clock's error has no effect.",
}
_OPTICAL_YAW = 1
_BODY_ORDER = [2, 0, 1, 5, 3, 4, TIME]
_FIRST_WIDTHS = (2, 1.5)
_TRANSLATION_WIDTHS = (3, 2.5, 2, 1.5, 1.5, 1)


@dataclass(frozen=True)
class Effort:
    lookups: float  # how many pixels the search may read
    reach_deg: float
    reach_ms: float
    finalists: int  # how many of the search's best are climbed
    points: int  # the most outline points to use
    widths: tuple[float, ...] = (1.5, 1)  # of the probes in the last rounds


THOROUGH = Effort(lookups=1e8, reach_deg=5.0, reach_ms=200, finalists=4, points=120_000, widths=(2, 1.5, 1, 1))


def estimate_camera(
    keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations, effort: Effort = THOROUGH
) -> Estimate:
    shots = [keyframe.shots[name] for keyframe in keyframes if name in keyframe.shots]
    if len(shots) < MIN_FRAMES:
        return Estimate(advice=ADVICE)
    wide_cues = _wide_cues(keyframes, name, calibrations)
    cue_names = tuple(wide_cues)
    guide = PRIOR
    for cue in wide_cues.values():
        guide &= cue

    peak = _edge_peak(keyframes, name, calibrations, guide, effort)
    # The wide cues may have misled the search.
    if wide_cues and not peak and (peak := _edge_peak(keyframes, name, calibrations, PRIOR, effort)):
        cue_names = ()
        guide = PRIOR
    if peak:
        cue_names += _edge_cue_names(keyframes)
        belief = peak.belief.with_bias(EDGE_BIAS) & guide
    elif effort is THOROUGH:
        belief = guide if _confirm_each_other(list(wide_cues.values()), guide) else guide.weakened(4)
    else:
        return Estimate(advice=ADVICE)  # The drift monitor acts only on what the edges confirm.

    change = belief.mean.copy()
    sigma = belief.sigma
    if not _moves(keyframes):
        sigma[TIME] = np.inf
    if all(keyframe.twist is None for keyframe in keyframes):
        sigma[_OPTICAL_YAW] = np.hypot(sigma[_OPTICAL_YAW], UNTIMED_YAW_RAD)
    elif peak and effort is THOROUGH:
        change, sigma = _with_translation(keyframes, name, calibrations, guide, change, sigma)
    estimate = _in_body_axes(change, sigma, shots[0].rectified_from_sensor, cue_names)
    # The peak was found with the translation held, so it cannot judge a change that has one.
    if peak is None or estimate.sure[TRANSLATION].any():
        return estimate
    return replace(estimate, convincing=_convincing(peak, guide, change, effort))


def _wide_cues(keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations) -> dict[str, Belief]:
    beliefs = {
        "boxes": box_belief(keyframes, name, calibrations, PRIOR),
        "motion": motion_belief(keyframes, name, calibrations, PRIOR),
    }
    return {cue: belief for cue, belief in beliefs.items() if belief}


def _confirm_each_other(cues: Sequence[Belief], joined: Belief) -> bool:
    return len(cues) > 1 and bool(sum(cue.chi_square(joined.mean) for cue in cues) <= MAX_CHI_SQUARE)


def _edge_cue_names(keyframes: Sequence[Keyframe]) -> tuple[str, ...]:
    scans = (scan for keyframe in keyframes for scan in keyframe.scans.values())
    has_intensity = any(scan.outlines and scan.outlines.painted.any() for scan in scans)
    return ("depth edges", "intensity") if has_intensity else ("depth edges",)


def _convincing(peak: Peak, guide: Belief, change: Array, effort: Effort) -> Array:
    """For each of an estimate's values, whether the data fit clearly worse without it."""
    wide_gain = WIDE_CUE_WEIGHT * (guide.chi_square(PRIOR.mean) - guide.chi_square(change))

    def gains_enough(height_without: float) -> bool:
        return bool(peak.height**2 - max(height_without, 0) ** 2 + wide_gain > MIN_GAIN)

    def collapses(height_without: float) -> bool:
        return effort is THOROUGH and height_without < peak.height / 4

    unturned = peak.height_without_rotation
    convincing = np.ones(7, bool)
    convincing[ROTATION] = (gains_enough(unturned) and unturned < MAX_SHARE_LEFT * peak.height) or collapses(unturned)
    convincing[LATE] = gains_enough(peak.height_without_time) or collapses(peak.height_without_time)
    return convincing


def _moves(keyframes: Sequence[Keyframe]) -> bool:
    twists = np.array([keyframe.twist for keyframe in keyframes if keyframe.twist is not None]).reshape(-1, 6)
    driving = np.hypot(twists[:, 0], twists[:, 1]) > MOVING_MPS
    turning = abs(twists[:, 5]) > MOVING_RPS
    return bool((driving | turning).sum() >= MIN_FRAMES)


def _free_axes(keyframes: Sequence[Keyframe]) -> list[int]:
    """At rest, time has no effect on what the sensors see."""
    return [*TURN_AND_TIME, SWEEP] if _moves(keyframes) else TURN_AXES


def _in_body_axes(change: Array, sigma: Array, rectified_from_sensor: Array, cues: tuple[str, ...]) -> Estimate:
    """A rectified image's axes are turned a little from the sensor's, and in a stereo pair also shifted."""
    shift = change[SHIFT] + np.cross(change[TURN], rectified_from_sensor[:3, 3])
    body_change = np.array([*BODY_FROM_OPTICAL @ change[TURN], *BODY_FROM_OPTICAL @ shift, change[TIME]])
    body_from_sensor = BODY_FROM_OPTICAL @ rectified_from_sensor[:3, :3]
    return Estimate(body_change, sigma[_BODY_ORDER], body_from_sensor.T, cues, ADVICE)


def _edge_peak(
    keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations, guide: Belief, effort: Effort
) -> Peak | None:
    cue = EdgeCue(keyframes, name, calibrations, guide.mean[TIME], effort.points)
    if cue.frames < MIN_FRAMES:
        return None
    axes = _free_axes(keyframes)
    first_axes = [axis for axis in axes if axis != SWEEP]
    landscape = Landscape(cue, guide.mean)
    reach = camera_change((effort.reach_deg,) * 3, 0, effort.reach_ms if TIME in axes else 0)
    starts = landscape.search(guide, reach, effort.lookups, effort.finalists)
    peaks = [landscape.climb(start, guide, first_axes, _FIRST_WIDTHS) for start in starts]
    if effort is THOROUGH:
        # Roll is a ridge with several summits, so the highest one's neighbours are tried too.
        highest = max(peaks, key=lambda peak: peak.height).belief.mean
        neighbours = [highest + camera_change((0, 0, roll_deg), 0, 0) for roll_deg in (-1, 1)]
        peaks += [landscape.climb(start, guide, first_axes, _FIRST_WIDTHS) for start in neighbours]
    likeliest = max(peaks, key=lambda peak: max(peak.height, 0) ** 2 - guide.chi_square(peak.belief.mean)).belief.mean
    if abs(likeliest[TIME] - guide.mean[TIME]) > MAX_PAIRING_ERROR_S:
        landscape = Landscape(EdgeCue(keyframes, name, calibrations, likeliest[TIME], effort.points), likeliest)
    best = landscape.climb(likeliest, guide, axes, effort.widths)
    if best.height <= MIN_PEAK_HEIGHT:
        return None
    undone = np.tile(best.belief.mean, (2, 1))
    undone[0, TURN] = 0
    undone[1, TIME] = 0
    without_rotation, without_time = landscape.heights(undone)
    return replace(best, height_without_rotation=without_rotation, height_without_time=without_time)


def _with_translation(
    keyframes: Sequence[Keyframe], name: str, calibrations: Calibrations, guide: Belief, change: Array, sigma: Array
) -> tuple[Array, Array]:
    """A free translation blurs the rotation, so it is let in only if it is clearly off."""
    landscape = Landscape(EdgeCue(keyframes, name, calibrations, change[TIME], THOROUGH.points), change)
    loose = guide.weakened(4) & PRIOR
    peak = landscape.climb(change, loose, sorted([*_free_axes(keyframes), *SHIFT_AXES]), _TRANSLATION_WIDTHS)
    free = peak.belief.with_bias(EDGE_BIAS) & loose
    if (abs(free.mean[SHIFT]) > SIGMAS * free.sigma[SHIFT]).any():
        return free.mean, np.where(np.isfinite(sigma), free.sigma, np.inf)
    change[SHIFT] = free.mean[SHIFT]
    sigma[SHIFT] = free.sigma[SHIFT]
    return change, sigma
