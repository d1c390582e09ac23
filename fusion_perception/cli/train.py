"""`train`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli.common import say
from fusion_perception.errors import PerceptionError, require
from fusion_perception.inference.pack import ROLES

NETWORKS = (*ROLES, "monocular")


def train(
    datasets: Annotated[list[Path], Argument(help="Data set folders with labels, of any kind that `detect` reads.")],
    out: Annotated[Path, Option(help="Folder for the model pack and its checkpoints.")],
    minutes: Annotated[float, Option(min=0.01, help="Training time for the networks together.")] = 60,
    start: Annotated[str | None, Option("--from", help="A model pack to fine-tune.")] = None,
    networks: Annotated[str, Option(help="The networks to train. The rest stay as in --from.")] = ",".join(ROLES),
    split: Annotated[
        list[Path] | None,
        Option(help="The frames to use: once for the first data set, again for the second, and so on."),
    ] = None,
    crops: Annotated[Path | None, Option(help="A gt_database folder of objects to paste.")] = None,
    hold_out: Annotated[
        list[str] | None, Option(help="Keep drives with this in their name out. Default: every tenth drive.")
    ] = None,
) -> None:
    """Train the networks and write a model pack. Repeat the command to resume."""
    named = {name.strip().lower() for name in networks.split(",")}
    if not named <= set(NETWORKS):
        raise PerceptionError(f"--networks {networks!r} is not known. Choose from {', '.join(NETWORKS)}.")
    if "camera" in named:
        named.add("monocular")  # it reads the camera network's features
    require("train", "torch", "safetensors", "onnx", "onnxscript", "huggingface_hub")
    from fusion_perception.training import run

    command, roles = shlex.join(["fusion-perception", *sys.argv[1:]]), tuple(name for name in NETWORKS if name in named)
    run.train(run.Plan(datasets, split or [], crops, hold_out or [], start, roles, minutes, command), out, say)
    say(f"Wrote the pack. Use it with: fusion-perception detect BAG --model {out} --out DIR")
