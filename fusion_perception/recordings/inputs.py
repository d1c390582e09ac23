"""Telling what kind of recording a path is."""

from __future__ import annotations

from pathlib import Path

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.bag_reader import SUFFIXES, Bag
from fusion_perception.recordings.kitti import is_kitti, read_kitti
from fusion_perception.recordings.kitti_recording import KittiRecording
from fusion_perception.recordings.recording import Recording

SAMPLE_DRIVE = Path(__file__).with_name("sample_drive.mcap")
_EXPECTED = "Give a bag (its folder, or a .mcap, .db3 or .bag file) or a KITTI folder."


def open_recording(path: Path, split: Path | None = None) -> Recording:
    if not path.exists():
        raise PerceptionError(f"{path} does not exist. {_EXPECTED}")
    if is_kitti(path):
        return KittiRecording(str(path), read_kitti(path, split))
    if split:
        raise PerceptionError(f"--split picks frames of a KITTI folder, and {path} is none. Leave it out.")
    if path.name == "metadata.yaml":
        path = path.parent
    if (path / "metadata.yaml").is_file():
        return Bag(str(path), [path])
    parts = [part for part in (sorted(path.iterdir()) if path.is_dir() else [path]) if part.suffix in SUFFIXES]
    if not parts:
        if path.is_dir() and (drives := sorted(path.glob("*/velodyne_points"))):
            raise PerceptionError(f"{path} holds {len(drives)} KITTI drives. Name one, such as {drives[0].parent}.")
        raise PerceptionError(f"{path} {'holds' if path.is_dir() else 'is'} no recording. {_EXPECTED}")
    if len(parts) > 1 and len({part.stem.rpartition("_")[0] or part.stem for part in parts}) > 1:
        raise PerceptionError(f"{path} holds {len(parts)} separate bags. Name each as an input, such as {parts[0]}.")
    for part in parts:
        if not part.stat().st_size:
            raise PerceptionError(f"{part} is empty (0 bytes). Copy or record it again.")
    return Bag(str(path), parts)
