"""Starts the nodes as child processes, restarts them, and stops them together. It stands in for `ros2 launch`."""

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
STARTING_S = 30.0  # a node that gives up so soon has refused its settings
MAX_STARTS_A_MINUTE = 6


def node_command(name: str, parameters: Mapping[str, object]) -> list[str]:
    values = [
        part for key, value in parameters.items() for part in ("-p", f"{key}:={json.dumps(value, ensure_ascii=False)}")
    ]
    return [sys.executable, "-m", f"fusion_perception.ros.{name}_node", "--ros-args", *values]


def supervise(commands: Mapping[str, list[str]], environment: Mapping[str, str]) -> None:
    """Returns when the player has finished or on Ctrl-C.

    A node that is killed, or that fails after it has run for a while, is started again. Any other exit is an error.
    """
    children: dict[str, subprocess.Popen[bytes]] = {}
    starts_s: dict[str, list[float]] = {name: [] for name in commands}

    def start(name: str) -> None:
        # Children inherit the ignoring, so Ctrl-C while they import prints no traceback.
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
        children[name] = subprocess.Popen(commands[name], env={**os.environ, **environment})
        signal.signal(signal.SIGINT, previous)
        starts_s[name] = [*(at_s for at_s in starts_s[name] if time.monotonic() - at_s < 60), time.monotonic()]

    def may_restart(name: str) -> bool:
        refused = children[name].returncode > 0 and time.monotonic() - starts_s[name][-1] < STARTING_S
        return name != "player" and not refused and len(starts_s[name]) < MAX_STARTS_A_MINUTE

    try:
        for name in commands:
            start(name)
        while all(map(may_restart, ended := [name for name, child in children.items() if child.poll() is not None])):
            for name in ended:
                print(
                    f"The {name} node stopped with status {children[name].returncode}. Starting it again.",
                    file=sys.stderr,
                    flush=True,
                )
                start(name)
            time.sleep(0.05)
        failed = {name: children[name].returncode for name in ended if children[name].returncode or name != "player"}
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
