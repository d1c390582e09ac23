"""The files of a run, from which it resumes and from which a pack is exported."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from fusion_perception.config.classes import ObjectClass
from fusion_perception.detectors.pack import CARD, Origin
from fusion_perception.detectors.pillar_fusion.pack import Calibration, Likes, Role, Width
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
    feature: tuple[float, ...] | None = None
    calibration: Calibration = {}
    radar: bool = True
    width: Width = 1.0
    own_classes: Likes = {}
    classes: tuple[ObjectClass, ...] = ()  # the pack's table; if empty, it follows from `own_classes`


class LateFile(Strict):
    format_version: Literal[1]
    weights: tuple[float, ...]
    feature: tuple[float, ...] | None = None

    @property
    def by_stage(self) -> dict[str, tuple[float, ...] | None]:
        """As a card and a run's file name them."""
        return {"late": self.weights, "feature": self.feature}


def samples_file(checkpoints: Path, role: Role) -> Path:
    """What INT8 is calibrated on: images, painted point clouds, or windows."""
    return checkpoints / f"{role}.samples.npz"


def kept_file(checkpoints: Path, role: Role) -> Path:
    """The CPU's graph of a network that the run leaves as it is."""
    return checkpoints / f"{role}.cpu.onnx"


def read_run(out: Path) -> RunFile | None:
    run_file = out / CHECKPOINTS / RUN_FILE
    return read_yaml(RunFile, run_file) if run_file.exists() else None


def write_run(out: Path, run: RunFile) -> None:
    run_file = out / CHECKPOINTS / RUN_FILE
    run_file.parent.mkdir(parents=True, exist_ok=True)
    partial = run_file.with_suffix(".partial")
    write_yaml(run, partial)
    partial.replace(run_file)


def claim(out: Path, run: RunFile, parent_is_shipped: bool) -> None:
    """Makes `out` this run's folder. It refuses one that belongs to another run or pack.

    An upgrade may give a shipped pack new weights. A run that began with the old ones goes on from its checkpoints.
    """
    earlier = read_run(out)
    if earlier is None:
        check_free(out)
        write_run(out, run)
        return
    was = earlier.origin.runs[-1]
    now = run.origin.runs[-1]
    if was.command != now.command:
        raise PerceptionError(f"{out} holds another run: `{was.command}`. Repeat that, or choose a new --out.")
    same_parent = parent_is_shipped or (earlier.origin, earlier.steps) == (run.origin, run.steps)
    if was.data != now.data or earlier.own_classes != run.own_classes or not same_parent:
        raise PerceptionError(f"{out} holds a run on other data or another pack ({was.data}). Choose a new --out.")


def check_free(out: Path) -> None:
    if (out / CARD).exists() and not (out / CHECKPOINTS / RUN_FILE).exists():
        raise PerceptionError(f"{out} already holds a model pack. Choose a new --out.")
