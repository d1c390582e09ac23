"""Starts the nodes as child processes, restarts them, and stops them together. It stands in for `ros2 launch`."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from fusion_perception.errors import PerceptionError

PR_SET_PDEATHSIG = 1
STOP_S = 10.0
STARTING_S = 30.0  # a node that gives up so soon has refused its settings
MAX_STARTS_A_MINUTE = 6


def node_command(name: str, parameters: Mapping[str, object], ros_args: Sequence[str] = ()) -> list[str]:
    """`ros_args` begin with --ros-args, and win over the parameters."""
    command = [sys.executable, "-m", f"fusion_perception.ros.{name}_node", "--ros-args"]
    for key, value in parameters.items():
        command += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
    return [*command, *ros_args]


def ending_with_us() -> Callable[[], None]:
    """A `preexec_fn` by which the kernel stops the child when this process ends, even by `kill -9`."""
    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()

    def in_child() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # so that Ctrl-C while it imports prints no traceback
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if os.getppid() != parent:  # it has ended already
            os._exit(1)

    return in_child


def supervise(commands: Mapping[str, list[str]], environment: Mapping[str, str]) -> None:
    """Returns when the player has finished or on Ctrl-C.

    A node that is killed, or that fails after it has run for a while, is started again. Any other exit is an error.
    """
    children: dict[str, subprocess.Popen[bytes]] = {}
    starts_s: dict[str, list[float]] = {name: [] for name in commands}

    def start(name: str) -> None:
        # Held back and not ignored, or a Ctrl-C at this moment would be lost.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        children[name] = subprocess.Popen(
            commands[name], env={**os.environ, **environment}, preexec_fn=ending_with_us()
        )
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        starts_s[name] = [*(at_s for at_s in starts_s[name] if time.monotonic() - at_s < 60), time.monotonic()]

    def may_restart(name: str) -> bool:
        refused = children[name].returncode > 0 and time.monotonic() - starts_s[name][-1] < STARTING_S
        return name != "player" and not refused and len(starts_s[name]) < MAX_STARTS_A_MINUTE

    try:
        for name in commands:
            start(name)
        while True:
            ended = [name for name, child in children.items() if child.poll() is not None]
            if not all(map(may_restart, ended)):
                break
            for name in ended:
                notice = f"The {name} node stopped with status {children[name].returncode}. Starting it again."
                print(notice, file=sys.stderr, flush=True)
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
