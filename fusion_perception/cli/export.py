"""`export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli.common import say
from fusion_perception.errors import require


def export(
    source: Annotated[str, Argument(help="The --out folder of `train`, finished or not, or a model pack.")],
    out: Annotated[Path, Option(help="Folder for the model pack.")],
) -> None:
    """Write a model pack: ONNX files, weights and model.yaml."""
    require("train", "torch", "safetensors", "onnx", "onnxscript")
    from fusion_perception.training.export import export_pack

    export_pack(source, out)
    say(f"Wrote the pack to {out}")
