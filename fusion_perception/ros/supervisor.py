"""Starts the nodes as child processes, and stops them together. It stands in for `ros2 launch`."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from fusion_perception.errors import PerceptionError

STOP_S = 10.0


def node_command(name: str, parameters: Mapping[str, object]) -> list[str]:
    values = [
        part for key, value in parameters.items() for part in ("-p", f"{key}:={json.dumps(value, ensure_ascii=False)}")
    ]
    return [sys.executable, "-m", f"fusion_perception.ros.{name}_node", "--ros-args", *values]


def supervise(commands: Mapping[str, list[str]], environment: Mapping[str, str]) -> None:
    """Returns when the player has finished or on Ctrl-C. Any other exit is an error."""
    children: dict[str, subprocess.Popen[bytes]] = {}
    try:
        # Children inherit the ignoring, so Ctrl-C while they import prints no traceback.
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
        for name, command in commands.items():
            children[name] = subprocess.Popen(command, env={**os.environ, **environment})
        signal.signal(signal.SIGINT, previous)
        while all(child.poll() is None for child in children.values()):
            time.sleep(0.1)
        failed = {name: child.returncode for name, child in children.items() if child.returncode}
    except KeyboardInterrupt:
        failed = {}
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for child in children.values():
            child.terminate()
        for child in children.values():
            with suppress(subprocess.TimeoutExpired):
                child.wait(STOP_S)
            child.kill()
    for name, status in failed.items():
        raise PerceptionError(
            f"The {name} node stopped with status {status}, so the others were stopped. Its reason is above."
        )
