"""Keeps the rig's known coverage on disk, so that a restart does not forget a direction that was lost."""

from __future__ import annotations

from pathlib import Path

from pydantic import ValidationError

from fusion_perception.errors import PerceptionError
from fusion_perception.files import staged
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.coverage import CoverageCheck, KnownCoverage

NAME = "coverage.json"


class CoverageFile:
    def __init__(self, folder: Path, check: CoverageCheck) -> None:
        """Gives the check what the file holds."""
        self.diagnostics: list[Diagnostic] = []
        self._path = folder / NAME
        self._check = check
        self._covered: list[bool] = []  # the sectors, as last written
        try:
            check.remembered = KnownCoverage.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValidationError):
            self._fail(f"{self._path} is no coverage of version 1, so the rig's is learnt anew.")

    def update(self) -> None:
        """It writes only when a sector has been gained."""
        covered = self._check.covered.tolist()
        if covered == self._covered or (known := self._check.known()) is None:
            return
        self._covered = covered
        try:
            with staged(self._path.parent) as scratch:
                (scratch / NAME).write_text(known.model_dump_json() + "\n", encoding="utf-8")
            self.diagnostics = []
        except (OSError, PerceptionError) as error:
            self._fail(f"The known coverage will not outlast a restart: {error}. Set ROS_HOME to a writable folder.")

    def _fail(self, text: str) -> None:
        self.diagnostics = [Diagnostic("coverage", Code.STATE_FILE, text)]
