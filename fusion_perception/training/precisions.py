"""A network as a function of its stored matrices, at fp32, fp16 or INT8.

No layer is known by its name. A run on a probe shows which norm follows which layer, and which convolutions form the
trunk: those that lead to another. Only the trunk leaves fp32, since the heads' small differences count.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fusion_perception.geometry.arrays import Array
from fusion_perception.runtime import ExactPrecision

LAYERS = nn.Conv2d | nn.Linear
NORMS = nn.BatchNorm1d | nn.BatchNorm2d
INT8_STEPS = 127
_SUMS = {torch.add, Tensor.add, Tensor.add_}
_PRODUCTS = {torch.mul, Tensor.mul, Tensor.mul_}


class AtPrecision(nn.Module):
    """Takes the network's inputs, and then its stored matrices in the order of `matrices`.

    `ranges` are those of `input_ranges`. INT8 is made of ONNX's own operators, so it runs only once exported.
    """

    def __init__(
        self,
        network: nn.Module,
        matrices: Sequence[str],
        probe: Sequence[Tensor],
        precision: ExactPrecision,
        ranges: Mapping[str, float],
    ) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval().requires_grad_(True)
        self._matrices = matrices
        self._ranges = ranges if precision == "int8" else {}
        self._mode = _Arithmetic()
        self._gains: dict[str, Tensor] = {}
        self._scales: dict[str, Tensor] = {}  # of each output channel of an INT8 kernel
        trunk, norms = _structure(self.network, probe)
        self._trunk = trunk if precision != "fp32" else set()
        self.network.requires_grad_(False)
        for name, layer in list(self.network.named_modules()):
            if isinstance(layer, LAYERS):
                self._prepare(f"{name}.weight", layer, norms.get(name))
            elif isinstance(layer, NORMS):
                layer.register_forward_pre_hook(_to_float)

    def _prepare(self, name: str, layer: nn.Conv2d | nn.Linear, norm_name: str | None) -> None:
        if norm_name:  # folded in, since fp16 is too narrow for a variance
            norm: Any = self.network.get_submodule(norm_name)
            gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
            offset = -norm.running_mean if layer.bias is None else layer.bias - norm.running_mean
            layer.bias = nn.Parameter(norm.bias + offset * gain, requires_grad=False)
            self._gains[name] = gain.view(-1, *[1] * (layer.weight.ndim - 1))
            self.network.set_submodule(norm_name, nn.Identity())
        if name not in self._trunk:
            layer.register_forward_pre_hook(_to_float)
            return
        if layer.bias is not None:
            layer.bias = nn.Parameter(layer.bias.half(), requires_grad=False)
        scale = None
        if self._ranges:
            kernel = layer.weight * self._gains.get(name, 1.0)
            self._scales[name] = _scale(kernel.abs().flatten(1).amax(dim=1))
            scale = _scale(torch.tensor(self._ranges[name]))
        layer.register_forward_pre_hook(partial(self._mode.lowered_input, scale))

    def forward(self, *given: Tensor) -> Tensor:
        count = len(given) - len(self._matrices)
        weights = {name: self._weight(name, stored) for name, stored in zip(self._matrices, given[count:], strict=True)}
        with self._mode:
            output: Tensor = torch.func.functional_call(self.network, weights, given[:count])
        self._mode.rounded.clear()
        return output

    def _weight(self, name: str, stored: Tensor) -> Tensor:
        weight = stored.float()
        if name in self._gains:
            weight = weight * self._gains[name]
        if name in self._trunk:
            weight = weight.half()
        return _rounded(weight, self._scales[name]) if name in self._scales else weight


class _Arithmetic(TorchFunctionMode):
    """Keeps masks and residuals at the trunk's precision. torch would promote them to fp32."""

    def __init__(self) -> None:
        super().__init__()
        self.rounded: list[tuple[Tensor, Tensor]] = []  # each convolution's input, before and after its INT8 steps

    def lowered_input(self, scale: Tensor | None, _layer: nn.Module, given: tuple[Tensor]) -> Tensor:
        (features,) = given
        if scale is None:
            return features.half()
        if self._in_int8(features) is features:
            self.rounded.append((features, _rounded(features.half(), scale)))
        return self._in_int8(features)

    def _in_int8(self, features: Tensor) -> Tensor:
        return next((after for before, after in self.rounded if before is features), features)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _SUMS | _PRODUCTS and all(isinstance(part, Tensor) for part in args):
            first, second = args
            if func in _SUMS:  # TensorRT fuses a residual into its convolution only if that is INT8 too
                second = self._in_int8(second)
            if torch.float16 in (first.dtype, second.dtype):
                args = first.half(), second.half()
        return func(*args, **(kwargs or {}))


def input_ranges(network: nn.Module, samples: Sequence[Sequence[Array]]) -> dict[str, float]:
    """The largest magnitude that each convolution takes in, averaged over the samples, by the name of its kernel."""
    ranges: dict[str, float] = {}

    def measure(name: str, layer: nn.Module, features: Tensor, _output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            kernel = f"{name}.weight"
            ranges[kernel] = ranges.get(kernel, 0.0) + float(features.abs().max()) / len(samples)

    with _watched(network, measure), torch.inference_mode():
        for sample in samples:
            network(*map(torch.from_numpy, sample))
    return ranges


def _structure(network: nn.Module, probe: Sequence[Tensor]) -> tuple[set[str], dict[str, str]]:
    """The names of the trunk's kernels, and the name of the norm that follows each layer."""
    outputs: dict[str, Tensor] = {}
    convolved: dict[str, Tensor] = {}
    norms: dict[str, str] = {}

    def note(name: str, layer: nn.Module, features: Tensor, output: Tensor) -> None:
        if isinstance(layer, NORMS):
            norms.update({source: name for source, made in outputs.items() if made is features})
            return
        outputs[name] = output
        if isinstance(layer, nn.Conv2d):
            convolved[f"{name}.weight"] = features

    with _watched(network, note), torch.enable_grad():
        network(*probe)
        computed = [features.sum() for features in convolved.values() if features.requires_grad]
        kernels = [network.get_parameter(name) for name in convolved]
        gradients = torch.autograd.grad(computed, kernels, allow_unused=True) if computed else ()
    return {name for name, gradient in zip(convolved, gradients, strict=False) if gradient is not None}, norms


@contextmanager
def _watched(network: nn.Module, see: Callable[[str, nn.Module, Tensor, Tensor], None]) -> Iterator[None]:
    """`see` is given each layer's and each norm's name, input and output as they run."""

    def hook(name: str, layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> None:
        see(name, layer, given[0], output)

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, LAYERS | NORMS):
                hooks.enter_context(layer.register_forward_hook(partial(hook, name)))
        yield


def _to_float(_layer: nn.Module, given: tuple[Tensor]) -> Tensor:
    return given[0].float()


def _scale(largest: Tensor) -> Tensor:
    return (largest / INT8_STEPS).clamp(min=torch.finfo(torch.float16).tiny).half()


def _rounded(values: Tensor, scale: Tensor) -> Tensor:
    """To INT8 and back. It is symmetric, as TensorRT demands, with one scale or one for each output channel."""
    zero = torch.zeros(scale.shape, dtype=torch.int8)
    axis: dict[str, Any] = {"axis": 0} if scale.ndim else {}
    symbolic = partial(torch.onnx.ops.symbolic, attrs=axis, shape=values.shape)
    steps = symbolic("QuantizeLinear", (values, scale, zero), dtype=torch.int8)
    return symbolic("DequantizeLinear", (steps, scale, zero), dtype=torch.float16)
