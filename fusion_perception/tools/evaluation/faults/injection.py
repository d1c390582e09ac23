"""A recording with one fault in its messages, so that every stage of the pipeline meets it."""

from __future__ import annotations

import zlib
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from fusion_perception.config.rig import Mount, Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Kind
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import stamp_of
from fusion_perception.ingest.discovery import CAMERA_INFO, TF
from fusion_perception.recordings import messages
from fusion_perception.recordings.recording import Message, Recording
from fusion_perception.tools.evaluation.faults.catalogue import LATE_MS, Fault, with_header
from fusion_perception.tools.evaluation.faults.clean_run import CleanRun, FaultContext

TURNS_TOPIC = "/faults/tf_static"
# In the sensor's own frame: a camera errs as much in pitch as in yaw, and a radar in yaw.
_AXES: dict[Kind, tuple[float, float, float]] = {"camera": (0.5**0.5, 0.5**0.5, 0), "radar": (0, 0, 1)}


class FaultyRecording:
    """Run it with its own `rig`, in which a miscalibrated sensor's extrinsics are rotated."""

    def __init__(self, clean: Recording, clean_run: CleanRun, rig: Rig, fault: Fault) -> None:
        self.name = clean.name
        self.types = dict(clean.types)
        self.counts = dict(clean.counts)
        self._clean = clean
        self._fault = fault
        self.rig = rig
        struck = {name: s for name, s in clean_run.sensors.items() if fault.strikes(name, s.entry.kind)}
        self._struck = {sensor.entry.topic: sensor for sensor in struck.values()}
        self._turns: dict[str, Transform] = {}  # by topic: from a new frame, which TF hangs askew from the true one
        if fault.turn_deg:
            for name, sensor in struck.items():
                self._turn(name, sensor.entry.topic, sensor.entry.kind)

    def _turn(self, name: str, topic: str, kind: Kind) -> None:
        rotation = Rotation.from_rotvec(np.multiply(_AXES[kind], self._fault.turn_deg), degrees=True).as_matrix()
        if (entry := self.rig.sensors.get(name)) and entry.mount:
            error = Transform.from_parts(name, name, rotation, [0] * 3)
            pose = entry.mount.base_from_sensor("base", name, kind) @ error
            sensors = self.rig.sensors | {name: entry.model_copy(update={"mount": Mount.of(pose, kind)})}
            self.rig = self.rig.model_copy(update={"sensors": sensors})
        elif first := next(self._clean.messages([topic]), None):
            frame = first.value.header.frame_id.lstrip("/")
            self._turns[topic] = Transform.from_parts(frame, f"turned_{frame}", rotation, [0] * 3)
            self.types[TURNS_TOPIC] = TF
            self.counts[TURNS_TOPIC] = 1

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        turns = {turn.dst: turn for turn in self._turns.values()}
        firsts: dict[str, Any] = {}
        pasts: dict[str, deque[Message]] = {topic: deque() for topic in self._struck}
        if TURNS_TOPIC in topics:
            yield Message(TURNS_TOPIC, 0, messages.tf(0, turns.values()))
        for message in self._clean.messages([topic for topic in topics if topic != TURNS_TOPIC]):
            topic = message.topic
            value = message.value
            if topic in self._turns or (turns and self.types[topic] == CAMERA_INFO):
                if turn := turns.get(value.header.frame_id.lstrip("/")):
                    value = with_header(value, messages.header(stamp_of(value), turn.src))
            elif topic in self._struck and self._fault.spoil:
                first = firsts.setdefault(topic, value)
                earlier = _earlier(pasts[topic], message)
                rng = np.random.default_rng([zlib.crc32(topic.encode()), abs(message.arrival_ns)])
                context = FaultContext(self._struck[topic], message.arrival_ns, first, earlier, rng)
                with suppress(PerceptionError):  # a message that cannot be read goes on to the pipeline as it is
                    value = self._fault.spoil(value, context)
            if value is not None:
                yield replace(message, value=value)


def _earlier(past: deque[Message], message: Message) -> Any:
    """The newest that is late enough, or else the oldest. A tenth is allowed for jitter."""
    past.append(message)
    while len(past) > 1 and message.arrival_ns - past[1].arrival_ns >= 0.9e6 * LATE_MS:
        past.popleft()
    return past[0].value
