"""Overlapping the stages of an offline run, without changing what any of them sees."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Prefetch(Generic[Item]):
    """Runs a generator on a thread of its own, and no further than it is asked to."""

    def __init__(self, items: Iterator[Item]) -> None:
        self._items = items
        self._thread = ThreadPoolExecutor(1)
        self._next: Future[Item | None] | None = None

    def prepare(self) -> None:
        """Begin on the next item."""
        self._next = self._next or self._thread.submit(lambda: next(self._items, None))

    def __iter__(self) -> Iterator[Item]:
        try:
            while True:
                self.prepare()
                assert self._next is not None
                item = self._next.result()
                self._next = None
                if item is None:
                    return
                yield item
        finally:
            self._thread.shutdown()
            if isinstance(self._items, Generator):
                self._items.close()
