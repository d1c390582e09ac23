"""Reading typed YAML files, and writing results safely."""

from __future__ import annotations

import json
import re
import reprlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from fusion_perception.errors import PerceptionError, printable
from fusion_perception.limits import MAX_SETTINGS_BYTES

# What word processors and web pages make of spaces, minus signs and quotes.
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2212\u2013\u2018\u2019\u201c\u201d", "  --''\"\"", "\u200b\ufeff")
_NO_YAML = re.compile(r"(?m)^(%YAML:|```).*")  # OpenCV's first line, and a code fence that was copied along
_TIGHT_KEY = re.compile(r"(?m)^( *[A-Za-z_]\w*):(?=[^\s:])")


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
    """A scratch folder whose files move into `folder` only if the block succeeds. Other files there are left alone."""
    if folder.exists() and not folder.is_dir():
        raise PerceptionError(f"{folder} is a file. Name a folder for the output.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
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
