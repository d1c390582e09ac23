"""The command line. A fault that the user can fix is one message and exit status 1."""

import signal
import sys
import threading

import typer

from fusion_perception.cli.bench import bench
from fusion_perception.cli.build_engine import build_engine
from fusion_perception.cli.calibrate import calibrate
from fusion_perception.cli.common import say
from fusion_perception.cli.convert import convert
from fusion_perception.cli.demo import demo
from fusion_perception.cli.detect import detect
from fusion_perception.cli.doctor import doctor
from fusion_perception.cli.eval import evaluate
from fusion_perception.cli.export import export
from fusion_perception.cli.import_model import import_model
from fusion_perception.cli.label import label
from fusion_perception.cli.run import TAKES_ROS_ARGS, run
from fusion_perception.cli.simulate import simulate
from fusion_perception.cli.train import train
from fusion_perception.errors import PerceptionError

app = typer.Typer(
    help="3D boxes from cameras, LiDARs and radars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_RUNNING = demo, detect, run, doctor, calibrate, convert, evaluate, bench
for command in (*_RUNNING, simulate, label, train, export, import_model, build_engine):
    name = "eval" if command is evaluate else None
    app.command(name, context_settings=TAKES_ROS_ARGS if command is run else None)(command)


def _repeat_lost_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C that lands in one of numba's C callbacks would be printed and then forgotten."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(unraisable)


def main() -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        app(prog_name="fusion-perception")
    except PerceptionError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"error: {where}{error.strerror or error}. Check the path, its permissions and the free space.")
        sys.exit(1)
