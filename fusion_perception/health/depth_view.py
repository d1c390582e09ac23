"""Whether depth answers for the way ahead, on a rig that has no LiDAR.

A depth camera says nothing of what is too near, black, glassy or behind a cover, and a stereo pair nothing of what is
blank. Such a hole where the ground should be must not pass for a clear way.
"""

from __future__ import annotations

import cv2
import numpy as np

from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.depth_image import DepthImage, pixel_rays, values_at
from fusion_perception.health.blank_ground import blank_ground
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.reach import BRAKING_MPS2, MOVING_MPS, REACTION_S

MIN_AHEAD_M = 3.0
MAX_AHEAD_M = 25.0
STEPS = 16
ACROSS_M = np.linspace(-0.4, 0.4, 5)
WINDOW_RAD = 0.06  # a smaller hole is a marking, a puddle or an edge's shadow
MIN_MEASURED_SHARE = 0.15  # of that window
MAX_UNSEEN_SHARE = 0.5  # of the way's width
BEYOND_REACH = 2.0  # out to so many times its reach, depth still shows that a ray has passed
MAX_DESCENT = 0.25
MIN_DROP_M = 0.3


def check_depth_view(frame: CalibratedFrame) -> list[Diagnostic]:
    if len(frame.lidars_m) or not frame.depths:
        return []
    twist = frame.ego.twist if frame.ego else None
    velocity = complex(*twist[:2]) if twist is not None else 0j
    speed_mps = abs(velocity)
    stopping_m = speed_mps * REACTION_S + speed_mps**2 / (2 * BRAKING_MPS2)
    needed_m = float(np.clip(stopping_m, MIN_AHEAD_M, MAX_AHEAD_M))
    # At rest, or where the motion is unknown, any way that a camera looks may be taken next.
    headings = [velocity / speed_mps] if speed_mps > MOVING_MPS else list(map(_heading, frame.depths))
    for heading in headings:
        if (unseen_m := _first_unseen_m(frame, heading, needed_m)) is not None:
            text = (
                f"No depth shows the way from {unseen_m:.1f} m on, towards {round(np.degrees(np.angle(heading)))} "
                f"degrees left of x in {frame.frame_id!r}, where {speed_mps:.1f} m/s need {needed_m:.0f} m, so the "
                "planner topics have stopped. Check that a depth camera or stereo pair looks that way, is clean and "
                "reaches so far, and that nothing blank, black or very near stands there."
            )
            return [Diagnostic("coverage", Code.WAY_UNSEEN, text)]
    return []


def _heading(depth: DepthImage) -> complex:
    """For a camera that looks down, the top of its image points ahead."""
    _, down, axis = depth.camera_from_base.rotation
    ahead = complex(*axis[:2]) + complex(*down[:2]) * axis[2] * abs(down[2] <= 0)
    return complex(ahead / max(abs(ahead), 1e-9))


def _first_unseen_m(frame: CalibratedFrame, heading: complex, needed_m: float) -> float | None:
    """Along the way of the camera that looks most nearly there. The ground before its view begins is not judged."""
    leading = max(frame.depths, key=lambda depth: (_heading(depth) / heading).real)
    ahead_m = np.linspace(needed_m / STEPS, needed_m, STEPS)
    places = complex(*leading.position_m[:2]) + heading * (ahead_m[:, None] + 1j * ACROSS_M)
    in_view = np.zeros(places.shape, bool)
    answered = np.zeros(places.shape, bool)
    for depth in frame.depths:
        measured = _measured_share(depth, places.ravel()).reshape(places.shape)
        in_view |= ~np.isnan(measured)
        answered |= measured >= MIN_MEASURED_SHARE
    if not in_view.any():
        return _unseen_from_high_up(leading, heading, ahead_m)
    holes = (in_view & ~answered).sum(axis=1) > MAX_UNSEEN_SHARE * np.maximum(in_view.sum(axis=1), 1)
    return float(ahead_m[holes.argmax()]) if holes.any() else None


def _unseen_from_high_up(depth: DepthImage, heading: complex, ahead_m: Array) -> float | None:
    """A camera on a roof sees no ground so near. Then the nearest ground that it does see is judged."""
    further_m = np.linspace(ahead_m[-1], depth.reach_m, 4 * STEPS)
    places = complex(*depth.position_m[:2]) + heading * (further_m[:, None] + 1j * ACROSS_M)
    measured = _measured_share(depth, places.ravel()).reshape(places.shape)
    nearest = measured[~np.isnan(measured).any(axis=1)][:3]
    if len(nearest) and (nearest >= MIN_MEASURED_SHARE).mean() >= MAX_UNSEEN_SHARE:
        return None
    return float(ahead_m[0])


def _measured_share(depth: DepthImage, places: Array) -> Array:
    """Round each place on the ground, the share of pixels that show it or something before it. NaN out of view."""
    assert depth.ground_plane is not None
    plane = depth.ground_plane @ depth.camera_from_base.matrix
    z_m = -(plane[0] * places.real + plane[1] * places.imag + plane[3]) / plane[2]
    optical = depth.camera_from_base.apply(np.column_stack([places.real, places.imag, z_m]))

    # Heights and their limit are both multiplied by the inverse depth here.
    inverse = depth.inverse_depth
    rises = cv2.transform(pixel_rays(depth.intrinsics), depth.ground_plane[None, :3])
    not_sunk = rises + depth.ground_plane[3] * inverse > -MIN_DROP_M * inverse - MAX_DESCENT
    measured = (inverse > 1 / depth.reach_m) & not_sunk
    if depth.stereo:
        measured |= blank_ground(depth, measured)
    shares = _share_round(optical, measured, depth)
    # Far off, that window takes in metres of nearer ground, which would answer for a blank wall at the place.
    raised = optical + WINDOW_RAD / 2 * np.linalg.norm(optical, axis=1, keepdims=True) * depth.ground_plane[:3]
    seen_beyond = measured | ((inverse > 1 / (BEYOND_REACH * depth.reach_m)) & not_sunk)
    shares = np.minimum(shares, np.nan_to_num(_share_round(raised, seen_beyond, depth), nan=1.0))
    # Beyond its reach, the nearer ground in that window says nothing. Only what stands before the place does.
    hidden = values_at(cv2.medianBlur(measured.astype(np.uint8), 3), depth.intrinsics, optical)
    return np.where(optical[:, 2] < depth.reach_m, shares, hidden)


def _share_round(optical: Array, mask: Array, depth: DepthImage) -> Array:
    window_px = max(round(WINDOW_RAD * depth.intrinsics.fx), 3)
    return values_at(cv2.blur(mask.astype(np.float32), (window_px, window_px)), depth.intrinsics, optical)
