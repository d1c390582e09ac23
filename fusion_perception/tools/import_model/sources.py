"""Which architecture a source holds, and fetching one from Hugging Face."""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path

from fusion_perception import detectors
from fusion_perception.detectors.imported.card import Converted
from fusion_perception.errors import PerceptionError, require

_EXPECTED = (
    "Give the folder or the Hugging Face name of Autoware's CenterPoint (with pts_voxel_encoder*.onnx), "
    "or an OpenPCDet checkpoint."
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")


def convert_source(source: str, variant: str | None, config: Path | None) -> Converted:
    """Each architecture that can be imported has a `source.py` in its folder, with `is_source` and `convert`."""
    path = Path(source).expanduser()
    is_local = path.exists()
    path = path if is_local else _download(source)
    for file in sorted(Path(detectors.__file__).parent.glob("*/source.py")):
        architecture = import_module(f"{detectors.__name__}.{file.parent.name}.source")
        if architecture.is_source(path):
            converted: Converted = architecture.convert(path, variant, config)
            return converted
    if not is_local:
        raise PerceptionError(
            f"{source} holds no model that this release knows. If its files lie under a tag, as Autoware's do, add "
            f"that as OWNER/NAME@TAG. {_EXPECTED}"
        )
    fault = "is only a part of a model" if path.is_file() else "holds no model that this release knows"
    raise PerceptionError(f"{path} {fault}. {_EXPECTED}")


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
