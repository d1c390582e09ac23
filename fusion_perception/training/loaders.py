"""Processes that prepare a GPU's samples. With none, as on a CPU, each of these does the plain thing.

They are forked, so that they share the scenes, and must therefore keep away from the GPU.
"""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from fusion_perception.geometry.arrays import Array

Batch = dict[str, Array]
Batches = Callable[[np.random.Generator, float, int], Batch]  # at this progress, and so many times the usual size
Item = TypeVar("Item")
Result = TypeVar("Result")

SPARE_CORES = 2  # for the process that drives the GPU
NICENESS = 5
MAX_STEPS = 10**9


def usual_count() -> int:
    """A CPU's cores are better spent on the network."""
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(cores - SPARE_CORES, 0) if torch.cuda.is_available() else 0


def mapped(function: Callable[[Item], Result], items: Sequence[Item], count: int) -> list[Result]:
    """The first is done here, so that loops are compiled once and a common error is raised as it is."""
    first = [function(item) for item in items[:1]]
    return first + list(_loader(lambda index: function(items[index]), range(1, len(items)), count))


class Feed:
    """The batch of each step. It grows with the loaders, so that a step takes as long as their work for it."""

    def __init__(self, batches: Batches, seed: Sequence[int], first_step: int, count: int) -> None:
        # The loaders end when this is dropped, so nothing that they hold may refer to it.
        self._progress = progress = multiprocessing.RawValue("d")

        def tensors(step: int) -> dict[str, Tensor]:
            batch = batches(np.random.default_rng([*seed, step]), progress.value, max(count, 1))
            return {key: torch.from_numpy(array) for key, array in batch.items()}

        pinned = count > 0 and torch.cuda.is_available()
        steps = range(first_step, MAX_STEPS)
        self._batches: Iterator[dict[str, Tensor]] = iter(
            _loader(tensors, steps, count, pin_memory=pinned, in_order=not count)
        )

    def next(self, progress: float) -> dict[str, Tensor]:
        self._progress.value = progress
        return next(self._batches)


def _loader(function: Callable[[int], Any], indices: range, count: int, **options: bool) -> DataLoader[Any]:
    return DataLoader(
        indices,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=function,  # type: ignore[arg-type]
        num_workers=count,
        worker_init_fn=_give_way,
        multiprocessing_context="fork" if count else None,
        **options,  # type: ignore[arg-type]
    )


def _give_way(_number: int) -> None:
    os.nice(NICENESS)
    cv2.setNumThreads(0)
