"""The figures on a ray-cast depth camera alone. In `test`: python -m preprocess.depth_figures [CASES [SEED]]

Each case is one first frame, with a mount of its own that TF has up to 2 degrees and 2 cm wrong. The noise is that of a
RealSense D435, and up to twice as much. A thing is found if a track's box comes within 0.2 m, plus 3% of the range, of
its middle. A phantom is any track or solid point on a bare floor.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from preprocess import depth_rigs as rigs

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from support import run_tracking


def drawn_camera(rng):
    height_m = rng.uniform(0.2, 1.2)
    camera = rigs.Camera((0, 0, height_m), (0, rng.uniform(0, 25), 0), rigs.D435, rng.uniform(0.003, 0.008))
    stated_m = np.add(camera.xyz_m, rng.uniform(-0.02, 0.02, 3))
    return camera, replace(camera, xyz_m=stated_m, rpy_deg=np.add(camera.rpy_deg, rng.uniform(-2, 2, 3)))


def first_frame(detector, camera, stated, solids, rng):
    return run_tracking(detector, rigs.realsense(camera, [camera.depth_m(solids, rng)], stated))[0]


def placed(rng, shape, range_m):
    """A camera, and a place at this range whose point 0.28 m over the floor (for a person, 1 m or that) it sees."""
    while True:
        camera, stated = drawn_camera(rng)
        x, y = range_m * np.array([np.cos(bearing := rng.uniform(-0.6, 0.6)), np.sin(bearing)])
        points = np.array([(x, y, z) for z in ((0.28, 1.0) if shape is rigs.person else (0.28,))])
        if camera.intrinsics.sees(camera.intrinsics.project(camera.optical().inverse().apply(points))).any():
            return camera, stated, x, y


def main(cases=100, seed=0):
    rng = np.random.default_rng(seed)
    detector = load_detector(DetectorSettings(), lambda _: None)
    for shape in (rigs.cube, rigs.person):
        tally = Counter()
        for range_m in np.linspace(0.5, 6, cases):
            camera, stated, x, y = placed(rng, shape, range_m)
            result = first_frame(detector, camera, stated, shape(x, y, rng.uniform(0, np.pi)), rng)
            found = result.tracks is not None and rigs.gap_m(result, x, y) < 0.2 + 0.03 * range_m
            outcome = "found" if found else "missed" if result.tracks else "stopped"
            tally[outcome] += 1
            tally["further tracks"] += found and len(result.tracks.ids) - 1
            if not found:
                print(f"  {outcome} at {x:.2f}, {y:.2f} by {camera}: {[each.text for each in result.diagnostics]}")
        print(f"{shape.__name__}: {dict(tally)} of {cases}")
    tally = Counter()
    for _ in range(cases):
        result = first_frame(detector, *drawn_camera(rng), [], rng)
        tally["stopped" if result.tracks is None else "phantom" if len(result.obstacles.points) else "clear"] += 1
    print(f"bare floor: {dict(tally)} of {cases}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
