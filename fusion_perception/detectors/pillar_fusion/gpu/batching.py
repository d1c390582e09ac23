"""The camera's module on a batch of images of any sizes, with the results that it gives for each alone."""

from __future__ import annotations

import copy
import math
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from fusion_perception.detectors.pillar_fusion.gpu.layouts import OUTSIDE
from fusion_perception.detectors.pillar_fusion.networks.layers import Residual


class Batched(nn.Module):
    """Whatever reads neighbours finds zeros beyond an image's edge, as it does when the image is alone.

    Mere grey there would move the boxes of near objects, which the edge cuts, by ten pixels and more.
    """

    def __init__(self, camera: nn.Module) -> None:
        super().__init__()
        self.camera = camera = copy.deepcopy(camera)  # the hooks stay on the copy
        self._inside: list[Tensor] = []  # 1 within each image, at strides 1, 2, 4 and so on
        self._hidden: list[Tensor] = []
        for layer in camera.modules():
            wide = isinstance(layer, nn.Conv2d) and layer.kernel_size[0] > 1
            if wide or isinstance(layer, nn.MaxPool2d | Residual):  # a block's shortcut then shares the product
                layer.register_forward_pre_hook(self._hide_outside)
        camera.get_submodule("heat").register_forward_hook(self._hide_peaks_outside)

    def forward(self, images: Tensor) -> Any:
        self._inside.append((images[:, :1] > OUTSIDE).float())
        try:
            return self.camera(images)
        finally:
            self._inside.clear()
            self._hidden.clear()

    def _hide_outside(self, _layer: nn.Module, given: tuple[Tensor]) -> Tensor:
        (features,) = given
        if not self._hidden or features is not self._hidden[-1]:
            self._hidden.append(features * self._mask(features))
        return self._hidden[-1]

    def _hide_peaks_outside(self, _layer: nn.Module, _given: tuple[Tensor], logits: Tensor) -> Tensor:
        return logits.masked_fill(self._mask(logits) == 0, -math.inf)

    def _mask(self, features: Tensor) -> Tensor:
        while self._inside[-1].shape[3] > features.shape[3]:
            self._inside.append(functional.max_pool2d(self._inside[-1], 2))
        return next(mask for mask in self._inside if mask.shape[3] == features.shape[3])
