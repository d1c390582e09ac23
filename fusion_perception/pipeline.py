"""The whole algorithm on a recording. The four nodes drive the same four objects live."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.files import validated
from fusion_perception.frames import TrackedFrame
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.runner import OfflineRunner


def perceive(recording: str | Path, rig: str | Path | None = None, **settings: object) -> Iterator[TrackedFrame]:
    """Every frame of a bag or a data set. The settings are those of `detect`, such as `range_m=50`."""
    pipeline = OfflineRunner(open_recording(Path(recording)), load_rig(Path(rig) if rig else None))
    return pipeline.run(load_detector(validated(DetectorSettings, settings, "Settings"), lambda _: None))
