"""glibc's allocator, set for a process of ours that makes and frees a few large arrays in every frame."""

import ctypes

M_TRIM_THRESHOLD = -1
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
MB = 2**20


def tune_allocator() -> None:
    """Not for a library call, since it holds for the whole process."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_ARENA_MAX, 2)  # else each thread keeps what its largest frame took
    # Memory that goes back to the kernel after one frame is faulted in again, page by page, in the next.
    mallopt(M_MMAP_THRESHOLD, 32 * MB)
    mallopt(M_TRIM_THRESHOLD, 256 * MB)
    mallopt(M_TOP_PAD, 64 * MB)
