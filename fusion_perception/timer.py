"""How a benchmark hears of a frame's steps, so that the core itself reads no clock."""

from collections.abc import Callable

Timer = Callable[[str], None]  # told the name of each step as it ends, on that step's thread


def untimed(_step: str) -> None:
    """The timer of a run that nobody measures."""
