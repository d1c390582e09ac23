"""How `import-model` knows Autoware's files. The converter is imported only then, since it needs the `train` extra."""

from __future__ import annotations

from pathlib import Path

from fusion_perception.detectors.imported.card import Converted
from fusion_perception.errors import require

ENCODER = "pts_voxel_encoder"


def encoders_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob(f"{ENCODER}*.onnx"), *folder.glob(f"*/{ENCODER}*.onnx")])


def is_source(path: Path) -> bool:
    return path.is_dir() and bool(encoders_in(path))


def convert(folder: Path, variant: str | None, config: Path | None) -> Converted:
    require("train", "onnx")
    from fusion_perception.detectors.centerpoint import converting

    return converting.convert(folder, variant, config)
