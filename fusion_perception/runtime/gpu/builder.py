"""TensorRT's builder.

Networks are strongly typed, so precision is whatever the ONNX graph says. That holds for TensorRT 10.3, 11 and RTX.
"""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

from fusion_perception.errors import PerceptionError, require
from fusion_perception.runtime import Shape
from fusion_perception.runtime.gpu import GpuError

MODULES = ("tensorrt", "tensorrt_rtx_bindings")
# It builds for Turing if asked to, but refuses matrix products at fp32 there. An H100 does not load its engines.
RTX_ARCHITECTURES = (80, 86, 89, 120, 121)
PROGRESS_EVERY_S = 2.0


def tensorrt_module() -> str:
    """The name of the one that is installed."""
    module = next((name for name in MODULES if find_spec(name)), MODULES[0])
    try:
        require("tensorrt", module, "cuda", "onnx", "onnxscript")
    except PerceptionError as error:
        raise GpuError(str(error)) from None
    return module


class Builder:
    def __init__(self, report: Callable[[str], None]) -> None:
        self.report = report
        module = tensorrt_module()
        self.trt: Any = importlib.import_module(module)
        self.logger = self.trt.Logger(self.trt.Logger.ERROR)
        self.rtx = module != "tensorrt"
        # A standard engine is tuned on one GPU. An RTX engine is built without any, and finished when it is loaded.
        self.target = f"TensorRT-RTX {self.trt.__version__}"
        if self.rtx and (found := _architecture()) not in (None, *RTX_ARCHITECTURES):
            raise GpuError(
                f"TensorRT-RTX runs our networks on sm{', sm'.join(map(str, RTX_ARCHITECTURES))}, and the GPU is "
                f"sm{found}: install the tensorrt extra in its place."
            )
        if not self.rtx:
            from fusion_perception.runtime.gpu.cuda import first_gpu

            if tuple(map(int, self.trt.__version__.split(".")[:2])) < (10, 3):
                raise GpuError(
                    f"TensorRT {self.trt.__version__} is installed, and 10.3 or later is needed. Upgrade it."
                )
            _, model, architecture = first_gpu()
            self.target = f"TensorRT {self.trt.__version__} on {model} sm{architecture}"

    def build(self, name: str, graph: bytes, shapes: Sequence[Shape] = ()) -> bytes:
        """A serialised engine. A free input needs its smallest shape, the one to tune for, and its largest."""
        began = time.monotonic()
        trt = self.trt
        builder = trt.Builder(self.logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self.logger)
        config = builder.create_builder_config()
        if not parser.parse(graph):
            errors = "; ".join(parser.get_error(i).desc().rstrip(".") for i in range(parser.num_errors))
            raise GpuError(f"{self.target} cannot parse {name}: {errors}. Export it again.")
        if shapes:
            profile = builder.create_optimization_profile()
            profile.set_shape(network.get_input(0).name, *shapes)
            config.add_optimization_profile(profile)
        config.clear_flag(trt.BuilderFlag.TF32)  # it has the ten bits of fp16, too few for the heads
        if self.rtx:
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # for CUDA graphs
        config.progress_monitor = _progress_monitor(trt, self.report)
        built = builder.build_serialized_network(network, config)
        if built is None:
            raise GpuError(f"{self.target} could not build {name}; its log says why. Use the onnxruntime backend.")
        self.report(f"Built it in {time.monotonic() - began:.1f} s.")
        return bytes(built)


def _architecture() -> int | None:
    """That of the first GPU, if there is one."""
    from fusion_perception.runtime.gpu.cuda import first_gpu

    try:
        return first_gpu()[2]
    except GpuError:
        return None


def _progress_monitor(trt: Any, report: Callable[[str], None]) -> Any:
    """Lines and not a bar, since a node's log shows them too."""

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self._phases: dict[str, tuple[int, int]] = {}
            self._next_s = 0.0

        def phase_start(self, name: str, _parent: str | None, steps: int) -> None:
            self._phases[name] = 0, steps

        def step_complete(self, name: str, step: int) -> bool:
            self._phases[name] = step + 1, self._phases[name][1]
            if time.monotonic() >= self._next_s:
                self._next_s = time.monotonic() + PROGRESS_EVERY_S
                report("  " + ", ".join(f"{phase} {done}/{steps}" for phase, (done, steps) in self._phases.items()))
            return True

        def phase_finish(self, name: str) -> None:
            self._phases.pop(name, None)

    return Monitor()
