"""Settings for a process of ours, whose threads make and free a few large arrays in every frame.

None is for a library call, since each holds for the whole process.
"""

import ctypes
import gc
import sys

from threadpoolctl import threadpool_limits

M_TRIM_THRESHOLD = -1
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
MB = 2**20
SWITCH_S = 0.0005  # Python's 5 ms would be waited out after each compiled call, while another stage runs Python


def tune_process() -> None:
    sys.setswitchinterval(SWITCH_S)
    threadpool_limits(1, "blas")  # after each small product, its threads would spin on the networks' cores
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_ARENA_MAX, 2)  # else each thread keeps what its largest frame took
    # Memory that goes back to the kernel after one frame is faulted in again, page by page, in the next.
    mallopt(M_MMAP_THRESHOLD, 32 * MB)
    mallopt(M_TRIM_THRESHOLD, 256 * MB)
    mallopt(M_TOP_PAD, 64 * MB)


def settle_memory() -> None:
    """Once all is loaded. A full collection would walk the libraries' objects, and stall every thread meanwhile."""
    gc.collect()
    gc.freeze()
    ctypes.CDLL(None).malloc_trim(0)
