"""The networks' class channels. Every other class of a pack is proposed by one of them, and named afterwards."""

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes

# A channel's number is also its class's label.
CLASSES = STANDARD.names[:4]
TYPICAL_SIZE_M = STANDARD.size_m[: len(CLASSES)].astype(np.float32)
VEHICLES = (CLASSES.index("car"), CLASSES.index("truck"))
PEOPLE = (CLASSES.index("pedestrian"), CLASSES.index("cyclist"))
NO_CHANNEL = -1
_CHANNEL_BY_MOTION = {STANDARD[name].motion: channel for channel, name in enumerate(CLASSES)}
_CHANNEL_BY_MOTION["motorcycle"] = CLASSES.index("cyclist")


def channels_of(boxes: Boxes) -> Array:
    """The channel in which the networks would find each box: that of the class which moves as it does."""
    by_label = [_CHANNEL_BY_MOTION.get(row.motion, NO_CHANNEL) for row in boxes.classes.rows]
    by_label[: len(CLASSES)] = range(len(CLASSES))
    return np.asarray(np.array(by_label)[boxes.label])
