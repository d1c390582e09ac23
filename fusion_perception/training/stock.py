"""Samples that take longer to make than to learn are each used a few times."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from fusion_perception.geometry.arrays import Array

Item = TypeVar("Item")

SIZE = 160


class Stock(Generic[Item]):
    def __init__(self, uses: int) -> None:
        self._uses = uses
        self._items: list[Item] = []

    def draw(self, make: Callable[[], Item], rng: np.random.Generator) -> Item:
        """Each is new until the stock is full."""
        if len(self._items) < SIZE:
            self._items.append(make())
            return self._items[-1]
        place = rng.integers(SIZE)
        if rng.random() * self._uses < 1:
            self._items[place] = make()
        return self._items[place]


def concatenated(parts: list[dict[str, Array]]) -> dict[str, Array]:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
