"""No loop is compiled, or loaded from the cache, once frames flow."""

import subprocess
import sys

from support import ROOT

NEW_LOOPS_IN_A_RUN = """
import sys
from itertools import islice
from numba.core.dispatcher import Dispatcher
from fusion_perception import perceive, warm_up
from fusion_perception.recordings.inputs import SAMPLE_DRIVE

def loops():
    ours = [module for name, module in sys.modules.items() if name.startswith("fusion_perception.")]
    found = (each for module in ours for each in vars(module).values() if isinstance(each, Dispatcher))
    return {f"{each.py_func.__name__}{signature}" for each in found for signature in each.signatures}

warm_up.main()
before = loops()
frames = list(islice(perceive(SAMPLE_DRIVE, range_m=30), 12))  # the drift watch begins after ten
print(len(before), len(frames), sorted(loops() - before))
"""


def test_the_warm_up_covers_every_loop_of_a_run():
    done = subprocess.run([sys.executable, "-c", NEW_LOOPS_IN_A_RUN], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    warmed, frames, late = done.stdout.splitlines()[-1].split(" ", 2)
    assert int(warmed) > 20 and (frames, late) == ("12", "[]")
