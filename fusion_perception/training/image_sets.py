"""Folders of unlabelled images, and whom to credit for them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.sample import Source
from fusion_perception.training.extra_sources import source_of

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")


@dataclass(frozen=True)
class ImageSet:
    source: Source
    paths: list[Path]

    @staticmethod
    def of(folder: Path, max_count: int) -> ImageSet:
        """At most so many, evenly through the folder and those below it."""
        paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in SUFFIXES)
        if not paths:
            raise PerceptionError(f"{folder} holds no {', '.join(SUFFIXES)} file. Give --images a folder of images.")
        count = min(max_count, len(paths))
        return ImageSet(source_of(folder), [paths[step * len(paths) // count] for step in range(count)])
