"""The seam between the pipeline and every architecture."""

from __future__ import annotations

from typing import Protocol

from fusion_perception.frames import CalibratedFrame, Detections


class Detector(Protocol):
    """No frame changes the boxes of another."""

    @property
    def backend(self) -> str:
        """What runs the networks now."""

    def detect(self, frame: CalibratedFrame) -> Detections:
        """Boxes in the frame's own axes, with the pack's class table."""

    def warm_up(self) -> None:
        """Compile and allocate, so that the first real frame is no slower than the rest."""
