"""An OpenPCDet checkpoint's tensors. The file is a pickle, and none of its code is run."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch

from fusion_perception.detectors.imported.source_files import check_shape
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array

NORM_EPSILON = 1e-3
_COUNTERS = ("num_batches_tracked", "global_step")
# The optimiser's state holds learning rates as numpy's scalars, under the name that numpy 1 or 2 gave them.
_SCALAR = np.float64(0).__reduce__()[0]
_HARMLESS: list[Any] = [_SCALAR, (_SCALAR, "numpy.core.multiarray.scalar"), np.dtype, type(np.dtype(np.float64))]


class Checkpoint:
    def __init__(self, file: Path) -> None:
        self._file = file
        with file.open("rb") as opened, torch.serialization.safe_globals(_HARMLESS):
            try:
                stored = torch.load(opened, map_location="cpu", weights_only=True)
                state = stored.get("model_state", stored)
                self._left = {name: value.float().numpy() for name, value in state.items()}
            except Exception:  # a pickle can fail in any way
                raise PerceptionError(
                    f"{file} is no checkpoint of plain weights. If it is whole and you trust it, load it in "
                    "OpenPCDet and store its model_state alone with torch.save."
                ) from None

    def take(self, name: str, *shape: int) -> Array:
        if name not in self._left:
            raise PerceptionError(f"{self._file} lacks the tensor {name} of shape {shape}. Give its own config.")
        value: Array = self._left.pop(name)
        check_shape(self._file, name, value.shape, shape)
        if not np.isfinite(value).all():
            raise PerceptionError(f"{self._file}: the tensor {name} {shape} holds NaN. Give an earlier checkpoint.")
        return value

    def take_norm(self, name: str, channels: int) -> tuple[Array, Array]:
        """A batch norm, as a scale and a bias."""
        variance = self.take(f"{name}.running_var", channels)
        scale = self.take(f"{name}.weight", channels) / np.sqrt(variance + NORM_EPSILON)
        return scale, self.take(f"{name}.bias", channels) - scale * self.take(f"{name}.running_mean", channels)

    def check_all_taken(self) -> None:
        for name, value in self._left.items():
            if not name.endswith(_COUNTERS):
                raise PerceptionError(
                    f"{self._file} has the tensor {name} of shape {value.shape}, for which the config has no layer. "
                    "Give its own config."
                )
