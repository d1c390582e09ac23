"""The files of a run, from which it resumes and from which a pack is exported."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from fusion_perception.config.classes import ObjectClass
from fusion_perception.detectors.pack import CARD, Origin
from fusion_perception.detectors.pillar_fusion.pack import Likes, Role, Width
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, read_yaml, write_yaml

CHECKPOINTS = "checkpoints"
RUN_FILE = "run.yaml"
LATE_FILE = "late.yaml"


class RunFile(Strict):
    format_version: Literal[1]
    origin: Origin
    steps: dict[Role, int]  # that the networks had when the run began. A pack without a camera has none for that.
    late: tuple[float, ...] | None = None  # the late stage's weights then
    radar: bool = True
    width: Width = 1.0
    own_classes: Likes = {}
    classes: tuple[ObjectClass, ...] = ()  # the pack's table; if empty, it follows from `own_classes`


class LateFile(Strict):
    format_version: Literal[1]
    weights: tuple[float, ...]


def samples_file(checkpoints: Path, role: Role) -> Path:
    """What INT8 is calibrated on: images, or painted clouds."""
    return checkpoints / f"{role}.samples.npz"


def kept_files(checkpoints: Path, role: Role) -> tuple[Path, Path]:
    """The plain graph and the CPU's graph of a network that the run leaves as it is."""
    return checkpoints / f"{role}.onnx", checkpoints / f"{role}.cpu.onnx"


def claim(out: Path, run: RunFile) -> None:
    """Unless `out` belongs to another run or pack."""
    run_file = out / CHECKPOINTS / RUN_FILE
    if run_file.exists():
        earlier = read_yaml(RunFile, run_file)
        if (earlier.origin, earlier.steps, earlier.own_classes) != (run.origin, run.steps, run.own_classes):
            was, now = earlier.origin.runs[-1], run.origin.runs[-1]
            if was.command == now.command:
                raise PerceptionError(
                    f"{out} holds a run on other data or another pack ({was.data}). Choose a new --out."
                )
            raise PerceptionError(f"{out} holds another run: `{was.command}`. Repeat that, or choose a new --out.")
    else:
        check_free(out)
        run_file.parent.mkdir(parents=True, exist_ok=True)
        write_yaml(run, partial := run_file.with_suffix(".partial"))
        partial.replace(run_file)


def check_free(out: Path) -> None:
    if (out / CARD).exists() and not (out / CHECKPOINTS / RUN_FILE).exists():
        raise PerceptionError(f"{out} already holds a model pack. Choose a new --out.")
