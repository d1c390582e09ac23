"""Which step takes which message, on a recording and in the nodes alike."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.discovery import MOTION_TYPES, TF, choose_motion, is_static
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.preprocess.placing import Placer


def pose_topics(rig: Rig, types: Mapping[str, str]) -> dict[str, str]:
    """The TF topics and the one motion topic, with their types."""
    motion = choose_motion(rig, types)
    return {topic: kind for topic, kind in types.items() if kind == TF or topic == motion}


@dataclass(frozen=True)
class Router:
    """A node has only one of the two steps."""

    synchroniser: Synchroniser | None = None
    placer: Placer | None = None

    def offer(self, topic: str, kind: str, message: Any, arrival_ns: int) -> None:
        if kind not in (TF, *MOTION_TYPES):
            if self.synchroniser:
                self.synchroniser.offer(topic, message, arrival_ns)
            return
        if self.placer and kind == TF:
            self.placer.add_tf(message, is_static(topic))
        elif self.placer:
            self.placer.add_motion(topic, message)
        if self.synchroniser and not is_static(topic):
            self.synchroniser.offer_motion(message, arrival_ns)
