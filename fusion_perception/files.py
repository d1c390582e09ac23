"""Reading typed YAML files, and writing results so that no file of the user's is lost."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import reprlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from fusion_perception.errors import PerceptionError, printable
from fusion_perception.limits import MAX_SETTINGS_BYTES

# What word processors and web pages make of spaces, minus signs and quotes.
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2212\u2013\u2018\u2019\u201c\u201d", "  --''\"\"", "\u200b\ufeff")
_NO_YAML = re.compile(r"(?m)^(%YAML:|```).*")  # OpenCV's first line, and a code fence that was copied along
_TIGHT_KEY = re.compile(r"(?m)^( *[A-Za-z_]\w*):(?=[^\s:])")

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
RECORD = "written-by-fusion-perception.json"
MAX_REHASHED_BYTES = 64 << 20  # a larger file counts as unchanged while its size and its time of modification are
MAX_COPY_S = 60  # a file this much newer than the rest of its run was edited, and not just copied later


class Strict(BaseModel):
    """Typed settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], values: object, origin: object) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:8]:
            key = ".".join(map(str, fault["loc"])) or "top level"
            if fault["type"] == "extra_forbidden":
                faults.append(f"{key}: unknown key")
            else:
                seen = "" if isinstance(fault["input"], dict) else f" (got {brief(fault['input'])})"
                faults.append(f"{key}: {fault['msg'].removeprefix('Value error, ')}{seen}")
        raise PerceptionError(f"{origin}: {'; '.join(faults)}.") from None


def brief(value: object) -> str:
    """YAML's aliases can make a small file's value endless."""
    return f"{reprlib.repr(value):.80}"


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SETTINGS_BYTES + 1)
    except OSError as error:
        raise PerceptionError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_SETTINGS_BYTES:
        raise PerceptionError(f"{path} is over {MAX_SETTINGS_BYTES} bytes long. Check that it is the right file.")
    return data.decode(json.detect_encoding(data), errors="replace").translate(_TYPOGRAPHY)


def read_values(path: Path) -> dict[Any, Any]:
    """A YAML file's mapping. No tag in it can run code."""
    text = _NO_YAML.sub("", "\n".join(read_text(path).splitlines())).expandtabs(4)
    try:
        values = YAML(typ="safe", pure=True).load(_TIGHT_KEY.sub(r"\1: ", text))
    except (YAMLError, RecursionError, ValueError, TypeError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        reason = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise PerceptionError(
            f"{path}{where} is not valid YAML: {reason:.200}. Check the indentation, the colons and the brackets."
        ) from None
    if not isinstance(values, dict):
        raise PerceptionError(f"{path} holds no `key: value` lines. Check that it is the right file.")
    return values


def read_yaml(model: type[Model], path: Path) -> Model:
    return validated(model, read_values(path), path)


def write_yaml(model: BaseModel, path: Path) -> None:
    write_values(model.model_dump(mode="json"), path)


def write_values(values: object, path: Path, comment: str = "") -> None:
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.width = 4096
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"# {printable(line)}\n" for line in comment.splitlines())
        yaml.dump(values, file)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` only if the block succeeds. Other files there are left alone.

    It replaces whatever has the same name, so a folder that the user names takes `command_output` instead.
    """
    if folder.exists() and not folder.is_dir():
        raise PerceptionError(f"{folder} is a file. Name a folder for the output.")
    with _made(folder), tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        yield Path(scratch)
        moves = {path: folder / path.relative_to(scratch) for path in Path(scratch).rglob("*") if path.is_file()}
        for target in moves.values():
            if target.is_dir():
                raise PerceptionError(
                    f"{target} is a folder, where a result file belongs. Choose another output folder."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
        for path, target in moves.items():
            path.replace(target)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """A block that fails leaves no new, empty folder behind."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
        raise


class _RecordedFile(Strict):
    command: str
    size: int
    modified_ns: int
    sha256: tuple[str, ...]  # also that of the version before, which a killed run may have left in place


class _Record(Strict):
    format_version: Literal[1] = 1
    files: dict[str, _RecordedFile] = {}


class OutputFolder:
    """A command replaces only what it wrote itself and nobody has changed since, and never one of its inputs.

    A record in the folder holds each file's hash. Release 0.2.0 kept none, so `released` lists its files in a folder.
    Files that match `unguarded` are the caller's to protect.
    """

    def __init__(
        self,
        folder: Path,
        command: str,
        inputs: Iterable[Path | None] = (),
        released: Callable[[Path], Iterable[Path]] = lambda _: (),
        unguarded: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self._command = command
        self._inputs = {_identity(path.expanduser()) for path in inputs if path} - {None}
        self._unguarded = unguarded
        self._written = self._read_record()
        if folder.is_dir() and not self.recorded:
            for file in released(folder):
                self._written.setdefault(self._name(file), self._entry(file, None))

    @property
    def recorded(self) -> list[Path]:
        """All that the command has written here, including the files that someone has deleted since."""
        return [self.folder / name for name, entry in self._written.items() if entry.command == self._command]

    def may_replace(self, file: Path) -> bool:
        return self._objection(file) is None

    def check(self, patterns: Iterable[str]) -> None:
        """Refuses files that are in the way, for use before the long part of a run."""
        self._refuse(file for pattern in patterns for file in sorted(self.folder.glob(pattern)))

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """As `staged`, but nothing moves if any file is in the way."""
        with staged(self.folder) as scratch:
            yield scratch
            (scratch / RECORD).unlink(missing_ok=True)
            self._written |= self._read_record()  # another command may have written here meanwhile
            made = {path.relative_to(scratch).as_posix(): path for path in scratch.rglob("*") if path.is_file()}
            self._refuse(self.folder / name for name in sorted(made))
            for name, path in made.items():
                self._written[name] = self._entry(path, self._written.get(name))
            self._write_record(scratch)

    def remove(self, files: Iterable[Path]) -> None:
        """Deletes those of the files that it may replace."""
        removable = [file for file in files if self.may_replace(file)]
        for file in removable:
            file.unlink(missing_ok=True)
            self._written.pop(self._name(file), None)
        if removable:
            with staged(self.folder) as scratch:
                self._write_record(scratch)

    def _refuse(self, files: Iterable[Path]) -> None:
        objections = [f"{file} {objection}" for file in files if (objection := self._objection(file))]
        if objections:
            others = f" {len(objections) - 1} more files are in the way." if len(objections) > 1 else ""
            raise PerceptionError(
                f"{objections[0]}, so it is not overwritten.{others} Move it away, or name another --out."
            )

    def _objection(self, file: Path) -> str | None:
        if not os.path.lexists(file):
            return None
        in_input_bag = file.parent != self.folder and _identity(file.parent) in self._inputs
        if _identity(file) in self._inputs or in_input_bag:
            return "is an input of this run"
        if any(file.match(pattern) for pattern in self._unguarded):
            return None
        entry = self._written.get(self._name(file))
        if entry is None or entry.command != self._command or not file.is_file():
            return f"was not written by `{self._command}`"
        if _sha256(file, entry) not in entry.sha256:
            return f"was changed after `{self._command}` wrote it"
        return None

    def _name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()

    def _entry(self, file: Path, before: _RecordedFile | None) -> _RecordedFile:
        status = file.stat()
        hashes = dict.fromkeys([_sha256(file, before), *(before.sha256[:1] if before else ())])
        return _RecordedFile(
            command=self._command, size=status.st_size, modified_ns=status.st_mtime_ns, sha256=tuple(hashes)
        )

    def _read_record(self) -> dict[str, _RecordedFile]:
        try:
            return dict(_Record.model_validate_json((self.folder / RECORD).read_bytes()).files)
        except (OSError, ValidationError):
            return {}

    def _write_record(self, scratch: Path) -> None:
        try:
            (scratch / RECORD).write_text(_Record(files=self._written).model_dump_json() + "\n", encoding="utf-8")
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            (scratch / RECORD).unlink(missing_ok=True)  # on a full disk, the results count for more than their record
        else:
            (scratch / RECORD).replace(self.folder / RECORD)


@contextmanager
def command_output(
    out: Path,
    command: str,
    names: Iterable[str],
    inputs: Iterable[Path | None] = (),
    released: Callable[[Path], Iterable[Path]] = lambda _: (),
) -> Iterator[Path]:
    """A scratch folder for a command's results. `names` are glob patterns of those, which are checked at once."""
    folder = OutputFolder(out, command, inputs, released)
    folder.check(names)
    with folder.staged() as scratch:
        yield scratch


def released_with(marker: str, keys: Iterable[str], patterns: Iterable[str]) -> Callable[[Path], list[Path]]:
    """Finds the files of a run that kept no record: by its JSON file that has these keys, and by being no newer."""

    def find(folder: Path) -> list[Path]:
        try:
            values = json.loads((folder / marker).read_bytes())
        except (OSError, ValueError):
            return []
        if not isinstance(values, dict) or not values.keys() >= set(keys):
            return []
        newest_s = (folder / marker).stat().st_mtime + MAX_COPY_S
        files = [file for pattern in (marker, *patterns) for file in folder.glob(pattern) if file.is_file()]
        return [file for file in files if file.stat().st_mtime <= newest_s]

    return find


def _identity(path: Path) -> tuple[int, int] | None:
    """The same by whichever path or link the file is reached."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _sha256(file: Path, known: _RecordedFile | None) -> str:
    status = file.stat()
    untouched = known and (status.st_size, status.st_mtime_ns) == (known.size, known.modified_ns)
    if known and untouched and status.st_size > MAX_REHASHED_BYTES:
        return known.sha256[0]
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
