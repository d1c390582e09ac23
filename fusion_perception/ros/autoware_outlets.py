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
from fusion_perception.ros.subscribing import node_name
from fusion_perception.tracking.paths import moved

_TYPES = {"detections": "DetectedObjects", "tracks": "TrackedObjects", "predictions": "PredictedObjects"}
DEPTH = 1  # reliable and volatile, as Autoware's readers are
DISCOVERY_S = 5.0  # for a reader to be found, before its absence is a fault


class AutowareOutlets:
    def __init__(self, node: Node, mode: str) -> None:
        self._node = node
        self._mode = mode
        kinds = {stage: message_class(f"{AUTOWARE}/msg/{name}") for stage, name in _TYPES.items()}
        self._shadows = {
            stage: node.create_publisher(kinds[stage], AUTOWARE_TOPICS[stage][0], DEPTH) for stage in kinds
        }
        target_topics = AUTOWARE_TOPICS[mode][1:] if mode in kinds else ()
        self._targets = [node.create_publisher(kinds[mode], topic, DEPTH) for topic in target_topics]
        self._started_ns = time.time_ns()
        self._started_s = time.monotonic()

    def publish(self, item: TrackedFrame) -> list[Diagnostic]:
        world = item.frame.ego.world_from_base if item.frame.ego else None
        diagnostics = []
        for stage, shadow in self._shadows.items():
            outlets = [shadow] if shadow.get_subscription_count() else []
            if stage == self._mode and (stage == "detections" or (world and world.dst == MAP_FRAME)):
                outlets = self._targets + outlets
            elif stage == self._mode:
                text = (
                    f"{self._targets[0].topic_name} must be in {MAP_FRAME!r}, and TF has no current path from there to "
                    f"{item.frame.frame_id!r}, so nothing is published on it. Start the localisation."
                )
                diagnostics.append(Diagnostic("autoware", Code.NO_MAP, text))
            if outlets:
                data = messages.serialised(self._message(stage, item))
                for outlet in outlets:
                    outlet.publish(data)
        return diagnostics

    def faults(self) -> list[Diagnostic]:
        """Of Autoware's own topics: a second publisher, or no reader."""
        diagnostics = []
        for target in self._targets:
            names = sorted(map(node_name, self._node.get_publishers_info_by_topic(target.topic_name)))
            if len(names) > 1:
                text = (
                    f"{target.topic_name} has {len(names)} publishers ({', '.join(names)}), and its reader expects "
                    "one. Stop the other, or set autoware:=shadow."
                )
                diagnostics.append(Diagnostic("autoware", Code.RIVAL_PUBLISHER, text))
        unread = self._targets and not any(target.get_subscription_count() for target in self._targets)
        if unread and time.monotonic() - self._started_s >= DISCOVERY_S:
            text = (
                f"Nothing reads {' or '.join(target.topic_name for target in self._targets)}, so Autoware gets no "
                "objects from here. Start it with the same ROS_DOMAIN_ID and RMW_IMPLEMENTATION, or remap the topic "
                "to the one that it reads."
            )
            diagnostics.append(Diagnostic("autoware", Code.NO_READER, text))
        return diagnostics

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
