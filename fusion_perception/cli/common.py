"""What the commands share."""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Option

from fusion_perception.errors import PerceptionError, printable
from fusion_perception.recordings.output import INTERRUPTED, Failure

RigOption = Annotated[
    Path | None,
    Option(help="A rig file or a calibration file. Without one, sensors are found by type and placed by TF."),
]
ModelOption = Annotated[str, Option(help="A shipped model pack's name, or a pack's folder.")]
BackendOption = Annotated[str, Option(help="auto, tensorrt, onnxruntime or torch.")]
PrecisionOption = Annotated[str, Option(help="auto, fp32, fp16 or int8.")]
StagesOption = Annotated[str, Option(help="The fusion stages to use, with commas.")]
SensorsOption = Annotated[str, Option(help="The kinds of sensor to use, with commas.")]
MinScoreOption = Annotated[float, Option(help="Boxes that score less are dropped.")]
RangeOption = Annotated[float, Option(help="How far to look ahead, behind and to each side.")]
SplitOption = Annotated[
    Path | None, Option(help="A file that picks a data set's frames, by one name or number a line.")
]
BoxesOption = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="Another detector's boxes, in place of our proposals: a KITTI results folder, a detections.jsonl, a bag, "
        "BAG:/TOPIC, or a /TOPIC of the input.",
    ),
]
WorkersOption = Annotated[
    int | None, Option(min=1, help="How many recordings at once. By default one for each core, or one on a GPU.")
]
RayOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this Ray cluster: its head's HOST:PORT, or auto.")
]
MAX_NAMED = 3

Item = TypeVar("Item")


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield from bar.track(items, total, description=description)


def end_badly(out: Path, stopped: str | None, failed: Sequence[Failure], inputs: int) -> None:
    """Raises unless every input was done."""
    if stopped == INTERRUPTED:
        raise KeyboardInterrupt
    if stopped:
        raise PerceptionError(f"{out}: {stopped}, so the run ended early. Make room, and run it again.")
    if failed and inputs == 1:
        raise PerceptionError(failed[0].error)
    if failed:
        named = " ".join(f.error if f.name in f.error else f"{f.name}: {f.error}" for f in failed[:MAX_NAMED])
        more = " The others are listed above." * (len(failed) > MAX_NAMED)
        rest = " The rest are done, and a new run skips finished bags." * (len(failed) < inputs)
        raise PerceptionError(f"{len(failed)} of {inputs} inputs failed. {named}{more}{rest}")


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that files can be closed. A second acts at once."""
    asked = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask(*_: object) -> None:
        asked.set()
        restore()

    for number in before:
        signal.signal(number, ask)
    try:
        yield asked
    finally:
        restore()
