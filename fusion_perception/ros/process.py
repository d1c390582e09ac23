"""Running nodes in a process until it is told to stop."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions

from fusion_perception.errors import PerceptionError, printable
from fusion_perception.process_tuning import settle_memory, tune_process
from fusion_perception.ros.environment import profile_environment
from fusion_perception.ros.stage import Stage

try:  # The usual executor gathers all services anew for each message, which holds the interpreter for over 1 ms.
    from rclpy.experimental import EventsExecutor as Executor
except ImportError:  # Humble
    from rclpy.executors import SingleThreadedExecutor as Executor


@contextmanager
def ros_session(own_signals: bool = True) -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C and SIGTERM set. rclpy's own handler would shut down under the workers."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if own_signals else ()
    for number in numbers:
        signal.signal(number, lambda *_: stop.set())
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)  # ROS from pip
    os.environ.update(profile_environment("fastdds_quick_discovery.xml"))
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        sys.exit(printable(f"error: ROS cannot start: {error}. Check what follows --ros-args, and ROS's variables."))
    try:
        yield stop
    except PerceptionError as error:
        sys.exit(printable(f"error: {error}"))
    finally:
        rclpy.shutdown()
        for number in numbers:  # Python restores the fatal default as it exits
            signal.signal(number, signal.SIG_IGN)


def spin(stages: Sequence[Callable[[], Stage]]) -> None:
    """Stages that share a process hand their frames on directly."""
    tune_process()
    with ros_session() as stop, ExitStack() as stack:
        executor = Executor()
        nodes = []
        for make in stages:
            nodes.append(make())
            stack.callback(nodes[-1].close)
            executor.add_node(nodes[-1])
        settle_memory()
        for node, following in zip(nodes, [*nodes[1:], None], strict=True):
            node.start(subscribe=node is nodes[0], following=following)
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.1)
            if not all(node.working for node in nodes):
                sys.exit(1)  # the worker has printed why


def message_class(kind: str) -> Any:
    package, _, name = kind.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError):
        raise PerceptionError(
            f"The message {kind} is not installed. Source its workspace, "
            "or run: python -m fusion_perception.ros.generate_messages"
        ) from None
