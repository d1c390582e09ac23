"""The command line starts without the commands' libraries."""

import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from fusion_perception.cli import main

HELP_THEN_MODULES = """
import sys
from fusion_perception.cli.main import app
app(["--help"], standalone_mode=False)
print("imported:", *(name for name in ("numpy", "pydantic") if name in sys.modules))
"""


def test_help_lists_every_command_with_its_summary_and_imports_none():
    shown = subprocess.run([sys.executable, "-c", HELP_THEN_MODULES], capture_output=True, text=True, check=True).stdout
    modules = {path.stem for path in Path(main.__file__).parent.glob("*.py")} - {"__init__", "main", "common"}
    assert {name.replace("-", "_") for name in main.COMMANDS} == modules
    assert "Turn recordings into 3D boxes" in shown and shown.splitlines()[-1] == "imported:"


def test_a_command_has_its_options_and_a_misspelt_one_gets_a_hint():
    assert "--faults" in CliRunner().invoke(main.app, ["eval", "--help"]).output
    assert "Did you mean 'detect'" in CliRunner().invoke(main.app, ["detct"]).output
