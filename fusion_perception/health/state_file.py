"""Keeps what a check has learnt on disk, so that a node's restart does not make a blind vehicle look sound."""

from __future__ import annotations

from pathlib import Path
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from fusion_perception.errors import PerceptionError
from fusion_perception.files import staged
from fusion_perception.health.codes import Code, Diagnostic

Memory = TypeVar("Memory", bound=BaseModel)


class Remembering(Protocol[Memory]):
    memory: Memory  # a check replaces it only when it has learnt something that must not be lost


class StateFile(Generic[Memory]):
    def __init__(self, path: Path, check: Remembering[Memory]) -> None:
        """Gives the check what the file holds."""
        self._path = path
        self._check = check
        self._diagnostics: list[Diagnostic] = []
        try:
            check.memory = type(check.memory).model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValidationError):
            self._fail(f"{path} is damaged or from a later release, so what it held is learnt anew.")
        self._written = check.memory

    def update(self) -> list[Diagnostic]:
        memory = self._check.memory
        if memory is not self._written:
            self._written = memory
            try:
                with staged(self._path.parent) as scratch:
                    (scratch / self._path.name).write_text(memory.model_dump_json() + "\n", encoding="utf-8")
                self._diagnostics = []
            except (OSError, PerceptionError) as error:
                self._fail(f"{self._path.name} will not outlast a restart: {error}. Set ROS_HOME to a writable folder.")
        return self._diagnostics

    def _fail(self, text: str) -> None:
        self._diagnostics = [Diagnostic(self._path.stem, Code.STATE_FILE, text)]
