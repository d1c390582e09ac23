"""The seam between the pipeline and every architecture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from fusion_perception.frames import CalibratedFrame, Detections, ImageBoxes


class Detector(Protocol):
    """No frame changes the boxes of another."""

    @property
    def backend(self) -> str:
        """What runs the networks now."""

    def detect(self, frame: CalibratedFrame) -> Detections:
        """Boxes in the frame's own axes, with the pack's class table."""

    def warm_up(self) -> None:
        """Compile and allocate, so that the first real frame is no slower than the rest."""


@dataclass(frozen=True, eq=False)
class RoiBoxes:
    """For each camera, the rows of its image that were searched, and the 2D boxes in the pixels of those rows."""

    rows: tuple[range, ...]
    boxes: tuple[ImageBoxes, ...]


@runtime_checkable
class CamerasFirst(Protocol):
    """A detector whose camera network can run on one frame while the rest of it runs on the frame before."""

    def find_image_boxes(self, frame: CalibratedFrame) -> RoiBoxes | None:
        """For `detect` alone. None where nothing is gained by finding them first."""

    def detect(self, frame: CalibratedFrame, image_boxes: RoiBoxes | None = None) -> Detections:
        """The same boxes with and without those that were found in this frame's images."""
