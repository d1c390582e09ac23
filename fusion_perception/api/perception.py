"""`fusion_perception.Perception`"""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

from numpy.typing import ArrayLike

from fusion_perception.api.inputs import Inputs, Points
from fusion_perception.api.results import Result
from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.ingest.synchroniser import MAX_STAMP_NS
from fusion_perception.pipeline import Pipeline
from fusion_perception.warm_up import warm_up_depth, warm_up_preprocessor, warm_up_scene


class Perception:
    """Loads a model pack once. The settings are those of the command `detect`, such as `range_m=50`.

    Points are in the frame of the rig's first LiDAR where the rig gives its mount, and else in the base frame. A rig
    of cameras alone takes None for them.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "default",
        rig: str | os.PathLike[str] | None = None,
        **settings: object,
    ) -> None:
        self._settings = validated(DetectorSettings, {"model": os.fspath(model), **settings}, "Settings")
        self._rig = load_rig(Path(rig) if rig else None)
        self._inputs = Inputs(self._rig)
        self._detector = load_detector(self._settings, logging.getLogger("fusion_perception").info)
        self._detector.warm_up()
        warm_up_preprocessor()
        warm_up_scene()
        warm_up_depth()
        self.reset()

    def reset(self) -> None:
        """Forget the stream, and what it has shown of the rig."""
        self._pipeline = Pipeline(self._rig, self._detector)
        self._epoch = 0
        self._stamp_ns = -1

    def detect(self, points: Points, images: Mapping[str, ArrayLike] | None = None) -> Result:
        """One point cloud by itself, as an (N, 3 or more) array or a file. It leaves the stream of `step` alone."""
        pipeline = Pipeline(self._rig.model_copy(update={"drift_watch": "off"}), self._detector)
        return Result(pipeline.step(self._inputs.frame(points, images or {}, 0, 0)))

    def step(
        self,
        points: Points,
        stamp_ns: int,
        images: Mapping[str, ArrayLike] | None = None,
        odom_from_base: ArrayLike | None = None,
    ) -> Result:
        """The next frame of a stream, with tracks. A stamp that does not advance begins them again.

        Images are RGB or depth, by the rig's camera names. Without the 4 x 4 pose, a LiDAR tells how the vehicle moves.
        """
        if not isinstance(stamp_ns, Integral) or not 0 <= int(stamp_ns) < MAX_STAMP_NS:
            raise PerceptionError(f"stamp_ns is {stamp_ns!r}. Give whole nanoseconds, from 0 to {MAX_STAMP_NS}.")
        stamp_ns = int(stamp_ns)
        epoch = self._epoch + (stamp_ns <= self._stamp_ns)
        synced = self._inputs.frame(points, images or {}, stamp_ns, epoch)
        if odom_from_base is not None:
            self._pipeline.preprocessor.placer.add_tf(self._inputs.tf(odom_from_base, stamp_ns), static=False)
        self._epoch = epoch
        self._stamp_ns = stamp_ns
        return Result(self._pipeline.step(synced))

    def __repr__(self) -> str:
        return f"<Perception with {self._settings.model!r} on {self._detector.backend}>"
