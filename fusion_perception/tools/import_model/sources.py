"""Which architecture a source holds, and fetching one from Hugging Face."""

from __future__ import annotations

import re
from pathlib import Path

from fusion_perception.detectors.imported.card import Converted
from fusion_perception.errors import PerceptionError, require

_EXPECTED = "Give the folder or the Hugging Face name of Autoware's CenterPoint, or an OpenPCDet checkpoint."
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")


def convert_source(source: str, variant: str | None, config: Path | None) -> Converted:
    path = Path(source).expanduser()
    if path.is_file():
        if path.suffix in (".onnx", ".yaml"):
            raise PerceptionError(f"{path} is only a part of a model. {_EXPECTED}")
        require("train", "onnx", "torch")
        from fusion_perception.detectors.pointpillars import converting as pointpillars

        return pointpillars.convert(path, config)
    require("train", "onnx")
    from fusion_perception.detectors.centerpoint import converting as centerpoint

    return centerpoint.convert(path if path.is_dir() else _download(source), variant, config)


def _download(source: str) -> Path:
    """From OWNER/NAME or OWNER/NAME@REVISION."""
    named = _HUB_NAME.fullmatch(source)
    if not named or source.endswith((".pth", ".pt")) or Path(source).parent.is_dir():
        raise PerceptionError(f"{source} does not exist. {_EXPECTED}")
    require("train", "huggingface_hub")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(named[1], revision=named[2], allow_patterns=["*.onnx", "*.yaml", "README.md"]))
    except Exception as error:  # its HTTP client has errors of its own
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise PerceptionError(f"{source} is no folder, and cannot be downloaded: {reason}. {_EXPECTED}") from None
