"""A recording is ROS 2 messages in order of arrival, whatever it is stored as."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Message:
    topic: str
    arrival_ns: int
    value: Any


class Recording(Protocol):
    name: str
    types: dict[str, str]  # by topic, of the topics that have messages
    counts: dict[str, int]

    def messages(self, topics: Collection[str]) -> Iterator[Message]: ...
