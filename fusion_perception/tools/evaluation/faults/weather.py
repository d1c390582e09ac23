"""Simulated weather, laid over a recorded message."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusion_perception.ingest.clouds import stamp_of
from fusion_perception.ingest.images import decode_image
from fusion_perception.recordings.weather import Weather
from fusion_perception.tools.evaluation.faults import clouds, images
from fusion_perception.tools.evaluation.faults.clean_run import FaultContext


def weathered(weather: Weather, message: Any, context: FaultContext) -> Any:
    if context.sensor.entry.kind == "lidar":
        return clouds.rescaled(message, weather.along_rays(clouds.points_of(message), context.rng))
    rgb = decode_image(message)
    air = 0.85 * float(np.percentile(rgb[::8, ::8], 95))  # as bright as the sky, by day or by night
    clear = np.exp(-weather.extinction_per_m * context.sensor.depth_m(stamp_of(message), context.arrival_ns))
    return images.with_pixels(message, weather.fallen(images.veiled(rgb, clear, (air,) * 3), air, context.rng))
