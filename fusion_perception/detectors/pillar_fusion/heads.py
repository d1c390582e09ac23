"""The networks' class channels. Every other class of a pack is proposed by one of them, and named afterwards."""

import numpy as np

from fusion_perception.config.classes import STANDARD

# A channel's number is also its class's label.
CLASSES = STANDARD.names[:4]
TYPICAL_SIZE_M = STANDARD.size_m[: len(CLASSES)].astype(np.float32)
