"""The command line. A fault that the user can fix is one message and exit status 1."""

import ast
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from fusion_perception.errors import PerceptionError, printable

# Each has a module of its name, which holds a function of that name.
COMMANDS = (
    *("demo", "detect", "run", "doctor", "calibrate", "convert", "eval", "bench"),
    *("simulate", "label", "train", "export", "import-model", "build-engine"),
)
_OTHER_FUNCTION_NAMES = {"eval": "evaluate"}


class _LazyCommands(TyperGroup):
    """Imports only the command that is run. Importing all would take two seconds."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """For the list in `--help`, a command's docstring is read from its source."""
        if cmd_name not in COMMANDS:
            return None
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        module, function = _place_of(cmd_name)
        source = ast.parse(Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8"))
        (found,) = (node for node in source.body if isinstance(node, ast.FunctionDef) and node.name == function)
        return TyperCommand(cmd_name, help=ast.get_docstring(found))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(_imported(args[0]))
        else:  # typer suggests a near name from among these
            self.commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        return super().resolve_command(ctx, args)


def _place_of(command: str) -> tuple[str, str]:
    """Its module and its function."""
    module = command.replace("-", "_")
    return module, _OTHER_FUNCTION_NAMES.get(command, module)


def _imported(command: str) -> Any:
    module_name, function = _place_of(command)
    module = import_module(f"{__package__}.{module_name}")
    alone = typer.Typer(add_completion=False)
    alone.command(command, context_settings=getattr(module, "CONTEXT_SETTINGS", None))(getattr(module, function))
    return typer.main.get_command(alone)


app = typer.Typer(cls=_LazyCommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _describe() -> None:
    """3D boxes from cameras, LiDARs and radars."""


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
        sys.exit(printable(f"error: {error}"))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        advice = "Check the path, its permissions and the free space."
        sys.exit(printable(f"error: {where}{error.strerror or error}. {advice}"))
