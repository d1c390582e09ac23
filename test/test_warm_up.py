"""No loop is compiled, or loaded from the cache, once frames flow."""

import subprocess
import sys

from support import ROOT

NEW_LOOPS_IN_A_RUN = """
import sys
from itertools import islice
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from fusion_perception import perceive, warm_up
from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.runner import OfflineRunner

def loops():
    ours = [module for name, module in sys.modules.items() if name.startswith("fusion_perception.")]
    found = (each for module in ours for each in vars(module).values() if isinstance(each, Dispatcher))
    return {f"{each.py_func.__name__}{signature}" for each in found for signature in each.signatures}

drive = Path(sys.argv.pop())
warm_up.main()
before = loops()
frames = list(islice(perceive(SAMPLE_DRIVE, range_m=30), 12))  # the drift watch begins after ten
stereo = OfflineRunner(open_recording(drive), Rig(), ["camera"])
detector = load_detector(DetectorSettings(range_m=30), print)
assert all(tracked.frame.depths for tracked in list(islice(stereo.run(detector), 4))[2:])
print(len(before), len(frames), sorted(loops() - before))
"""


def test_the_warm_up_covers_every_loop_of_a_run_with_a_lidar_or_a_stereo_pair(kitti):
    command = [sys.executable, "-c", NEW_LOOPS_IN_A_RUN, kitti / "raw/2011_09_26/2011_09_26_drive_0009_sync"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    warmed, frames, late = done.stdout.splitlines()[-1].split(" ", 2)
    assert int(warmed) > 20 and (frames, late) == ("12", "[]")
