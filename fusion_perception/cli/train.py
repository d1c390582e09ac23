"""`train`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli.common import say
from fusion_perception.config.rig import load_rig
from fusion_perception.errors import PerceptionError, require
from fusion_perception.training.plan import Plan

NETWORKS = ("camera", "monocular", "fusion", "refiner", "classifier")


def train(
    datasets: Annotated[list[Path], Argument(help="What `label` or `simulate` wrote, or data sets with labels.")],
    out: Annotated[Path, Option(help="Folder for the model pack and its checkpoints.")],
    minutes: Annotated[float, Option(min=0.01, help="Training time for all networks and rounds together.")] = 60,
    start: Annotated[str | None, Option("--from", help="A model pack to fine-tune or distil.")] = None,
    networks: Annotated[
        str | None, Option(help=f"Any of {', '.join(NETWORKS)}. By default, those that the data can teach.")
    ] = None,
    rounds: Annotated[int, Option(min=1, help="Self-train: renew the pseudo-labels after each round.")] = 1,
    width: Annotated[
        float | None,
        Option(min=0.25, max=4, help="Of the fusion network. Where it differs from --from's, that pack is distilled."),
    ] = None,
    prune: Annotated[
        float, Option(min=0, max=0.75, help="The share of channels to take from --from's camera network, to distil it.")
    ] = 0,
    own_class: Annotated[
        list[str] | None, Option(help="A class of the labels to learn, as NAME or NAME=LIKE. Repeatable.")
    ] = None,
    rehearsal: Annotated[float, Option(min=0, max=0.9, help="The share of steps that replay what --from knows.")] = 0.3,
    split: Annotated[
        list[Path] | None,
        Option(help="The frames to use: once for the first data set, again for the second, and so on."),
    ] = None,
    crops: Annotated[Path | None, Option(help="A gt_database folder of objects for GT sampling.")] = None,
    small_objects: Annotated[
        Path | None, Option(help="A folder of CLASS/N.bin crops with no boxes: people, riders, and what is neither.")
    ] = None,
    backgrounds: Annotated[
        list[Path] | None, Option(help="A folder of sweeps with no boxes, to use without their road users. Repeatable.")
    ] = None,
    images: Annotated[
        list[Path] | None, Option(help="A folder of images, which DETR labels for the camera network. Repeatable.")
    ] = None,
    simulated: Annotated[int, Option(min=0, help="Mix in so many simulated sweeps of city streets.")] = 0,
    hold_out: Annotated[
        list[str] | None,
        Option(help="Keep drives with this in their name out. Default: every tenth drive, or the end of each."),
    ] = None,
    frames: Annotated[
        int, Option(min=1, help="The most sweeps, or images of a folder, that are held in memory.")
    ] = 3000,
    loaders: Annotated[
        int | None,
        Option(min=0, help="Processes that prepare samples. Default: none, or with a GPU all cores but two."),
    ] = None,
    rig: Annotated[Path | None, Option(help="A rig file, for bags with ground truth.")] = None,
) -> None:
    """Train the networks and write a model pack. Repeat the command to resume."""
    named = {name.strip().lower() for name in networks.split(",")} if networks is not None else set()
    if not named <= set(NETWORKS):
        raise PerceptionError(f"--networks {networks!r} is not known. Choose from {', '.join(NETWORKS)}.")
    if "camera" in named:
        named.add("monocular")  # it reads the camera network's features
    require("train", "torch", "safetensors", "onnx", "onnxscript", "huggingface_hub")
    from fusion_perception.training import rounds as training
    from fusion_perception.training.loaders import usual_count

    plan = Plan(
        datasets=datasets,
        splits=split or [],
        rig=load_rig(rig),
        crops=crops,
        small_objects=small_objects,
        backgrounds=backgrounds or [],
        images=images or [],
        simulated=simulated,
        hold_out=hold_out or [],
        max_frames=frames,
        own_classes=own_class or [],
        start=start,
        networks=tuple(name for name in NETWORKS if name in named) or None,
        width=width,
        pruned_share=prune,
        replay_share=rehearsal,
        rounds=rounds,
        minutes=minutes,
        loaders=usual_count() if loaders is None else loaders,
        command=shlex.join(["fusion-perception", *sys.argv[1:]]),
    )
    training.train(plan, out, say)
