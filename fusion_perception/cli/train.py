"""`train`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli.common import say
from fusion_perception.errors import require


def train(
    datasets: Annotated[list[Path], Argument(help="KITTI object folders and tracking sequences, with labels.")],
    out: Annotated[Path, Option(help="Folder for the model pack and its checkpoints.")],
    minutes: Annotated[float, Option(min=0.01, help="Training time for both networks together.")] = 60,
    start: Annotated[str | None, Option("--from", help="A model pack to fine-tune.")] = None,
    split: Annotated[Path | None, Option(help="The frames of the object folders to use.")] = None,
    crops: Annotated[Path | None, Option(help="A gt_database folder of objects to paste.")] = None,
    hold_out: Annotated[
        list[str] | None, Option(help="Keep drives with this in their name out. Default: every tenth drive.")
    ] = None,
    licence: Annotated[str, Option(help="The data's terms, which the pack inherits.")] = "CC-BY-NC-SA-3.0",
    credit: Annotated[str, Option(help="Whose data it is.")] = "KITTI (Geiger, Lenz, Stiller and Urtasun)",
) -> None:
    """Train both networks and write a model pack. Repeat the command to resume."""
    require("train", "torch", "safetensors", "onnx", "onnxscript", "huggingface_hub")
    from fusion_perception.training import run

    command = shlex.join(["fusion-perception", *sys.argv[1:]])
    run.train(run.Plan(datasets, split, crops, hold_out or [], start, minutes, licence, credit, command), out, say)
    say(f"Wrote the pack. Use it with: fusion-perception detect BAG --model {out} --out DIR")
