"""A one-slot queue between threads: under overload the newest frame wins."""

from __future__ import annotations

import threading
import time
from typing import Any


class Mailbox:
    def __init__(self) -> None:
        self.dropped = 0
        self.waited_s = 0.0  # how long the item that was last taken lay here
        self._put_s = 0.0
        self._item: Any = None
        self._filled = threading.Condition()

    def put(self, item: Any) -> None:
        with self._filled:
            self.dropped += self._item is not None
            self._item = item
            self._put_s = time.monotonic()
            self._filled.notify()

    def take(self, timeout_s: float) -> Any:
        """None if nothing came in time."""
        with self._filled:
            self._filled.wait_for(lambda: self._item is not None, timeout_s)
            item = self._item
            self._item = None
            self.waited_s = time.monotonic() - self._put_s
            return item
