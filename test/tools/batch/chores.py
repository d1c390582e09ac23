"""Small work for the runner's tests. A worker has to import it."""

import os
import signal
import time


def copy(source, recipe, folder, watch):
    """Does what the bag's text says."""
    text = source.path.read_text()
    (folder / f"{text}.txt").write_text(f"{sorted(os.sched_getaffinity(0))}")
    if text == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if text == "bug":
        raise KeyError(text)
    if text == "full":
        with open("/dev/full", "w") as full:
            full.write(text)
    if text in ("slow", "deaf"):
        source.path.with_suffix(".begun").touch()
        while text == "deaf" or not watch.stopped():
            time.sleep(0.01)
