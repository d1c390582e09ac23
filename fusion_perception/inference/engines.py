"""TensorRT engines: built from a pack's ONNX files, and cached.

Only calls that TensorRT 10.3, 11 and TensorRT-RTX share are used. Networks are strongly typed, so precision is
whatever the ONNX file says.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import re
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fusion_perception.errors import PerceptionError, require
from fusion_perception.files import staged
from fusion_perception.inference.pack import INPUT, Pack, Role

MODULES = ("tensorrt", "tensorrt_rtx_bindings")


class Engines:
    def __init__(self, report: Callable[[str], None]) -> None:
        module = next((name for name in MODULES if find_spec(name)), MODULES[0])
        require("tensorrt", module, "cuda")
        from fusion_perception.inference.cuda import gpu_name

        self.trt: Any = importlib.import_module(module)
        self.logger = self.trt.Logger(self.trt.Logger.ERROR)
        self._report = report
        if module == "tensorrt" and int(self.trt.__version__.partition(".")[0]) < 10:
            raise PerceptionError(
                f"TensorRT {self.trt.__version__} is installed, and 10.3 or later is needed. Upgrade it."
            )
        # A standard engine is tuned on one GPU. An RTX engine is built without any, and finished when it is loaded.
        self.target = (
            f"TensorRT {self.trt.__version__} on {gpu_name()}"
            if module == "tensorrt"
            else f"TensorRT-RTX {self.trt.__version__}"
        )

    def path(self, pack: Pack, role: Role) -> Path:
        card = pack.network(role)
        key = hashlib.sha256(f"{card.onnx.sha256} {card.input}".encode()).hexdigest()[:16]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusion_perception/engines"
        return cache / f"{role}-{key}-{re.sub(r'[^A-Za-z0-9.]+', '-', self.target)}.engine"

    def plan(self, pack: Pack, role: Role) -> bytes:
        """The serialised engine, from the cache if it is whole there."""
        path = self.path(pack, role)
        checksum = path.with_suffix(".sha256")
        if not (path.exists() and checksum.exists()):
            return self.build(pack, role, f"none is cached for this network and {self.target}")
        plan = path.read_bytes()
        if hashlib.sha256(plan).hexdigest().encode() != checksum.read_bytes():
            return self.build(pack, role, f"{path} is cut short or damaged")
        return plan

    def build(self, pack: Pack, role: Role, reason: str) -> bytes:
        self._report(f"Building the {role} engine, since {reason}. This can take minutes.")
        began, card, trt = time.monotonic(), pack.network(role), self.trt
        builder = trt.Builder(self.logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self.logger)
        if not parser.parse(pack.read(card.onnx)):
            errors = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
            raise PerceptionError(
                f"{self.target} cannot parse {pack.folder / card.onnx.name}: {errors}. Export the pack again."
            )
        profile, config = builder.create_optimization_profile(), builder.create_builder_config()
        profile.set_shape(INPUT, card.input.smallest, card.input.usual, card.input.largest)
        config.add_optimization_profile(profile)
        built = builder.build_serialized_network(network, config)
        if built is None:
            raise PerceptionError(
                f"{self.target} could not build the {role} engine; its log says why. Use the onnxruntime backend."
            )
        plan, path = bytes(built), self.path(pack, role)
        try:
            with staged(path.parent) as scratch:
                (scratch / path.name).write_bytes(plan)
                (scratch / path.name).with_suffix(".sha256").write_text(hashlib.sha256(plan).hexdigest())
        except OSError as error:
            self._report(
                f"Cannot cache it in {path.parent}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
            )
        self._report(f"Built it in {time.monotonic() - began:.1f} s.")
        return plan
