"""`export`"""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli.common import say
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.errors import require


def export(
    source: Annotated[str, Argument(help="The --out folder of `train`, finished or not, or a model pack.")],
    out: Annotated[Path, Option(help="Folder for the model pack.")],
    camera: Annotated[
        str | None, Option(help="A Hugging Face object detector's name or folder, to take the camera network's place.")
    ] = None,
) -> None:
    """Write a model pack: ONNX files, weights and model.yaml."""
    if camera is not None:
        require("hub", "transformers", "torch", "safetensors", "onnx", "onnxscript")
    require("train", "torch", "safetensors", "onnx", "onnxscript")
    from fusion_perception.training.export import export_pack
    from fusion_perception.training.run_folder import CHECKPOINTS

    if camera is None:
        export_pack(source, out)
    else:
        from fusion_perception.training.hub_camera import export_with_camera

        with tempfile.TemporaryDirectory() as folder:
            if (Path(source) / CHECKPOINTS).is_dir():
                export_pack(source, Path(folder))
                source = folder
            export_with_camera(load_pillar_fusion_pack(source), camera, out, say)
    say(f"Wrote the pack to {out}")
