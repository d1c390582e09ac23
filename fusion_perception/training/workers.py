"""The processes of a run under torchrun. Alone, each of these does the plain thing."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

MAX_WAIT = timedelta(days=1)  # the others wait while the first exports a pack or labels anew


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def joined() -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=MAX_WAIT)
    yield
    distributed.destroy_process_group()


def wait() -> None:
    if count() > 1:
        distributed.barrier()


def average(tensors: Sequence[Tensor]) -> None:
    """In place, over all processes, in one message."""
    if count() > 1:
        whole = torch.cat([tensor.flatten() for tensor in tensors]) / count()
        distributed.all_reduce(whole)
        for tensor, part in zip(tensors, torch.split(whole, [t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))
