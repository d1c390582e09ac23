"""How `import-model` knows a checkpoint. The converter is imported only then, since it needs the `train` extra."""

from __future__ import annotations

from pathlib import Path

from fusion_perception.detectors.imported.card import Converted
from fusion_perception.errors import require


def is_source(path: Path) -> bool:
    return path.is_file() and path.suffix not in (".onnx", ".yaml")


def convert(checkpoint: Path, _variant: str | None, config: Path | None) -> Converted:
    require("train", "onnx", "torch")
    from fusion_perception.detectors.pointpillars import converting

    return converting.convert(checkpoint, config)
