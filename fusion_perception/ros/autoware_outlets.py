"""Autoware's messages: always under our own namespace, and on one of Autoware's topics if the mode says so."""

from __future__ import annotations

import time
from typing import Any

from rclpy.node import Node

from fusion_perception.frames import MAP_FRAME, TrackedFrame
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.recordings import messages
from fusion_perception.recordings.interfaces import AUTOWARE
from fusion_perception.ros import autoware
from fusion_perception.ros.process import message_class
from fusion_perception.ros.settings import AUTOWARE_TOPICS
from fusion_perception.tracking.paths import moved

_TYPES = {"detections": "DetectedObjects", "tracks": "TrackedObjects", "predictions": "PredictedObjects"}
DEPTH = 1  # reliable and volatile, as Autoware's readers are


class AutowareOutlets:
    def __init__(self, node: Node, mode: str) -> None:
        self._node = node
        self._mode = mode
        kinds = {stage: message_class(f"{AUTOWARE}/msg/{name}") for stage, name in _TYPES.items()}
        self._shadows = {
            stage: node.create_publisher(kinds[stage], AUTOWARE_TOPICS[stage][0], DEPTH) for stage in kinds
        }
        self._target = node.create_publisher(kinds[mode], AUTOWARE_TOPICS[mode][1], DEPTH) if mode in kinds else None
        self._started_ns = time.time_ns()

    def publish(self, item: TrackedFrame) -> list[Diagnostic]:
        world = item.frame.ego.world_from_base if item.frame.ego else None
        diagnostics = []
        for stage, shadow in self._shadows.items():
            outlets = [shadow] if shadow.get_subscription_count() else []
            if stage == self._mode and (stage == "detections" or (world and world.dst == MAP_FRAME)):
                outlets.insert(0, self._target)
            elif stage == self._mode:
                text = (
                    f"{AUTOWARE_TOPICS[stage][1]} must be in {MAP_FRAME!r}, and TF has no current path from there to "
                    f"{item.frame.frame_id!r}, so nothing is published on it. Start the localisation."
                )
                diagnostics.append(Diagnostic("autoware", Code.NO_MAP, text))
            if outlets:
                data = messages.serialised(self._message(stage, item))
                for outlet in outlets:
                    outlet.publish(data)
        return diagnostics

    def rivals(self) -> list[Diagnostic]:
        if self._target is None:
            return []
        topic = AUTOWARE_TOPICS[self._mode][1]
        names = [
            f"{info.node_namespace.rstrip('/')}/{info.node_name}"
            for info in self._node.get_publishers_info_by_topic(topic)
        ]
        text = (
            f"{topic} has {len(names)} publishers ({', '.join(sorted(names))}), and its reader expects one. "
            "Stop the other, or set autoware:=shadow."
        )
        return [Diagnostic("autoware", Code.RIVAL_PUBLISHER, text)] if names[1:] else []

    def _message(self, stage: str, item: TrackedFrame) -> Any:
        assert item.seen and item.tracks
        frame, tracks = item.frame, item.tracks
        head = messages.header(frame.stamp_ns, frame.frame_id)
        if stage == "detections":
            return autoware.detected_objects(head, item.seen)
        if frame.ego and (world := frame.ego.world_from_base):
            head = messages.header(frame.stamp_ns, world.dst)
            tracks = moved(tracks, world)
        build = autoware.tracked_objects if stage == "tracks" else autoware.predicted_objects
        return build(head, tracks, self._started_ns + frame.epoch)
