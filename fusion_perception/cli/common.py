"""What the commands share."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Option

from fusion_perception.errors import printable

RigOption = Annotated[
    Path | None,
    Option(help="A rig file or a calibration file. Without one, sensors are found by type and placed by TF."),
]
ModelOption = Annotated[str, Option(help="A shipped model pack's name, or a pack's folder.")]
BackendOption = Annotated[str, Option(help="auto, tensorrt, onnxruntime or torch.")]
SensorsOption = Annotated[str, Option(help="The kinds of sensor to use, with commas.")]
MinScoreOption = Annotated[float, Option(help="Boxes that score less are dropped.")]
RangeOption = Annotated[float, Option(help="How far to look ahead, behind and to each side.")]
SplitOption = Annotated[
    Path | None, Option(help="A file that picks a data set's frames, by one name or number a line.")
]

Item = TypeVar("Item")


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield from bar.track(items, total, description=description)
