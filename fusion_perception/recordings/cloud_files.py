"""Point clouds in files of their own: PCD, PLY, LAS, LAZ, .bin and .npy."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np

from fusion_perception.errors import PerceptionError, require
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import INTENSITY_FIELDS, MAX_RANGE_M
from fusion_perception.recordings.dataset_files import chosen
from fusion_perception.recordings.sample import FIRST_STAMP_NS, SINGLE_PERIOD_NS, Sample, Source, Sweep

CLOUD_FILES = Source("cloud files", "", "", {})
_BEAM_FIELDS = ("ring", "channel", "line")
_UNIX_TIME = re.compile(r"(1\d{9})\.?((?:\d{3}){1,3})")  # seconds, then milli-, micro- or nanoseconds

Columns = dict[str, Array]


def _named(table: Array) -> Columns:
    if table.dtype.names:
        return {name.lower(): table[name].reshape(-1) for name in table.dtype.names}
    if table.ndim < 2 or not 3 <= table.shape[-1] <= 16:
        raise ValueError(f"its shape is {table.shape}, and a row of x, y, z is needed for each point")
    return dict(zip(("x", "y", "z", "intensity"), table.reshape(-1, table.shape[-1]).T, strict=False))


def _bin(path: Path) -> Columns:
    """Four floats a point, as KITTI writes, or five, as nuScenes does: then the fifth is the beam's number."""
    values = np.frombuffer(path.read_bytes(), "<f4")
    fifth = values[4::5]
    if not len(values):
        raise ValueError("it is empty")
    if len(values) % 5 == 0 and (path.name.endswith(".pcd.bin") or (fifth == fifth.round()).all()):
        return _named(values.reshape(-1, 5)) | {"ring": fifth}
    if len(values) % 4:
        raise ValueError(f"{len(values)} floats are neither four nor five for each point")
    return _named(values.reshape(-1, 4))


def _npy(path: Path) -> Columns:
    return _named(np.load(path, allow_pickle=False))


def _pcd(path: Path) -> Columns:
    require("formats", "pypcd4")
    from pypcd4.pypcd4 import PointCloud

    data = _without_empty_fields(path.read_bytes().removeprefix(BOM_UTF8))
    if b"DATA ascii" in data[:4096]:  # the parser takes single spaces only
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    cloud = PointCloud.from_fileobj(BytesIO(data))  # type: ignore[arg-type]
    if cloud.pc_data.size != cloud.metadata.points:
        raise ValueError(f"it holds {cloud.pc_data.size} of its {cloud.metadata.points} points")
    return _named(cloud.pc_data)


def _without_empty_fields(data: bytes) -> bytes:
    """PCL writes padding of no bytes as a field with COUNT 0, which the parser refuses."""
    header, keyword, body = data.partition(b"\nDATA")
    rows = [line.split() for line in header.splitlines() if line.strip()]
    counts = next((row[1:] for row in rows if row[0] == b"COUNT"), [])
    if b"0" not in counts:
        return data
    for row in rows:
        if row[0] in (b"FIELDS", b"SIZE", b"TYPE", b"COUNT"):
            row[1:] = [value for value, count in zip(row[1:], counts, strict=True) if count != b"0"]
    return b"\n".join(b" ".join(row) for row in rows) + keyword + body


def _ply(path: Path) -> Columns:
    require("formats", "trimesh")
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        vertex = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    columns = {name.lower(): np.reshape(vertex["data"][name], -1) for name in vertex["properties"]}
    if len(columns["x"]) != vertex["length"]:
        raise ValueError(f"it holds {len(columns['x'])} of its {vertex['length']} points")
    return columns


def _las(path: Path) -> Columns:
    require("formats", "laspy", "lazrs")
    import laspy

    with laspy.open(path) as file:
        count = file.header.point_count
        cloud = file.read()
    if len(cloud) != count:
        raise ValueError(f"it holds {len(cloud)} of its {count} points")
    return {name: np.asarray(cloud[name]) for name in ("x", "y", "z", "intensity")}


_READERS: dict[str, Callable[[Path], Columns]] = {
    ".pcd": _pcd,
    ".ply": _ply,
    ".las": _las,
    ".laz": _las,
    ".bin": _bin,
    ".npy": _npy,
}


def read_columns(path: Path, reader: str | None = None) -> Columns:
    """By lower-case name. The suffix picks the reader, unless one is named."""
    try:
        columns = _READERS[reader or path.suffix.lower()](path)
        if not {"x", "y", "z"} <= columns.keys():
            raise ValueError(f"it has the fields {list(columns)}, and needs x, y and z")
        return {name: np.asarray(column, float) for name, column in columns.items()}
    except (PerceptionError, PermissionError, FileNotFoundError):
        raise
    except Exception as error:  # each library has errors of its own
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise PerceptionError(f"{path} is not a whole cloud ({reason:.200}). Copy or export it again.") from None


def read_sweep(path: Path, origin_m: Array | None = None) -> Sweep:
    """With `origin_m`, that point of the file's frame becomes the origin."""
    columns = read_columns(path)
    xyz = np.column_stack([columns[axis] for axis in "xyz"]) - (0 if origin_m is None else origin_m)
    distance_m = np.abs(xyz).max(axis=1)
    if np.isfinite(distance_m).any() and np.nanmin(distance_m) > MAX_RANGE_M:
        raise PerceptionError(
            f"{path} lies {np.nanmin(distance_m):.3g} m from its origin, as a map does. Centre it on its LiDAR."
        )
    intensity = next((columns[name] for name in INTENSITY_FIELDS if name in columns), np.zeros(len(xyz)))
    beams = next((columns[name] for name in _BEAM_FIELDS if name in columns), np.zeros(0))
    known = len(beams) and beams.min() >= 0 and 0 < beams.max() < 1024
    with np.errstate(all="ignore"):
        return Sweep(np.column_stack([xyz, intensity]).astype(np.float32), beams.astype(int) if known else None)


def cloud_files(path: Path) -> list[Path]:
    """The file itself or those in the folder, with 2 before 10."""
    found = [part for part in (path.iterdir() if path.is_dir() else [path]) if part.suffix.lower() in _READERS]
    shown = [part for part in found if part.is_file() and (part == path or not part.name.startswith("."))]
    return sorted(shown, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), part.name))


def read_cloud_files(path: Path, split: Path | None) -> list[Sample]:
    """Files named by Unix time are a sequence. Others are single frames."""
    files = chosen(cloud_files(path), lambda file: [_stem(file), file.name], split, path)
    times = [match for file in files if (match := _UNIX_TIME.fullmatch(_stem(file).rpartition("_")[2]))]
    stamps = [int(match[1] + match[2].ljust(9, "0")) for match in times]
    timed = len(set(stamps)) == len(files)
    return [
        Sample(
            CLOUD_FILES,
            _stem(file),
            path.name,
            stamps[index] if timed else FIRST_STAMP_NS + index * SINGLE_PERIOD_NS,
            file,
            partial(read_sweep, file),
            Transform.identity("lidar"),
            sequence=path.name if timed else "",
        )
        for index, file in enumerate(files)
    ]


def _stem(file: Path) -> str:
    return file.stem.removesuffix(".pcd")
