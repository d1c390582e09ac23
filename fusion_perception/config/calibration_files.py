"""Calibration as people have it, told apart by its contents."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fusion_perception.config.formats.autoware import is_sensor_kit, read_sensor_kit
from fusion_perception.config.formats.cameras import is_kalibr, read_camera_info, read_kalibr
from fusion_perception.config.formats.file_calibration import FileCalibration
from fusion_perception.config.formats.kitti import RAW_FILES, read_kitti
from fusion_perception.config.formats.urdf import read_urdf
from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_text, read_values
from fusion_perception.geometry.tree import TransformTree

FORMATS = "a URDF, a Kalibr chain, a camera_info YAML, an Autoware sensor kit or a KITTI calibration"
_XML = (".urdf", ".xacro", ".xml")
_YAML = (".yaml", ".yml")


def is_calibration(path: Path) -> bool:
    """Whether it is a calibration file or a folder of them, and not a rig file."""
    if path.is_dir() or path.suffix.lower() in _XML or path.name in RAW_FILES or _is_kitti(path):
        return True
    values = read_values(path)
    return "camera_matrix" in values or is_kalibr(values) or is_sensor_kit(values)


def read_calibration(paths: Iterable[Path]) -> FileCalibration:
    """Joins the files that are named, and those that lie in the folders that are named."""
    parts = {file: _read(file) for path in paths for file in _files(path)}
    tree = TransformTree()
    origins = dict[str, Path]()
    for path, part in parts.items():
        for link in part.links:
            if link.src in origins:
                raise PerceptionError(f"{origins[link.src]} and {path} both place {link.src!r}. Keep one of the two.")
            try:
                tree.add(link)
            except PerceptionError as error:
                raise PerceptionError(f"{path}: {error}. Give each frame one parent.") from None
            origins[link.src] = path
    return FileCalibration(
        tuple(link for part in parts.values() for link in part.links),
        tuple(link for part in parts.values() for link in part.implied if link.src not in origins),
        tuple(camera for part in parts.values() for camera in part.cameras),
    )


def _files(path: Path) -> list[Path]:
    found = [path]
    if path.is_dir():
        inside = sorted(file for file in path.iterdir() if file.suffix.lower() in (".urdf", *_YAML))
        found = [*filter(is_calibration, inside), *path.glob(RAW_FILES[0])]
        if not found:
            raise PerceptionError(f"{path} holds no calibration file. Name {FORMATS}, or the folder that it is in.")
    return [file.with_name(RAW_FILES[0]) if file.name in RAW_FILES else file for file in found]


def _is_kitti(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and "P2" in read_text(path).replace(":", " ").split()


def _read(path: Path) -> FileCalibration:
    try:
        if path.suffix.lower() in _XML:
            return read_urdf(read_text(path))
        if path.name in RAW_FILES or _is_kitti(path):
            return read_kitti(path)
        return _from_yaml(read_values(path), path)
    except KeyError as error:
        reason = f"it lacks {error}"
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        reason = f"an entry has the wrong form ({error})"
    except ValueError as error:
        reason = str(error)
    raise PerceptionError(
        f"{path} cannot be used: {reason}. Correct it, or give each `mount` and `lens` in a rig file."
    )


def _from_yaml(values: dict[Any, Any], path: Path) -> FileCalibration:
    if "camera_matrix" in values:
        return read_camera_info(values, path)
    if is_kalibr(values):
        return read_kalibr(values, path)
    if is_sensor_kit(values):
        return read_sensor_kit(values)
    raise ValueError(f"it is not {FORMATS}")
