"""The topic `boxes_topic`: another detector's boxes, for which each frame waits a moment."""

from __future__ import annotations

import threading
from collections import deque
from functools import partial
from typing import Any

from fusion_perception.detectors.box_source import BoxSource, StampedBoxes
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import BOX_SOURCE, LONGEST_PERIOD_NS, CalibratedFrame
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.recordings.box_messages import BOX_TYPES, read_box_message
from fusion_perception.ros.process import message_class
from fusion_perception.ros.stage import Stage
from fusion_perception.ros.subscribing import matching_qos

DISCOVERY_S = 0.25
MAX_WAIT_S = 0.3
SAME_SWEEP_NS = 20_000_000
KEPT_MESSAGES = 50


class BoxListener:
    def __init__(self, node: Stage, topic: str) -> None:
        self._node = node
        self._topic = node.resolve_topic_name(topic)
        if self._topic.rpartition("/")[0] == node.get_namespace().rstrip("/"):
            raise PerceptionError(
                f"boxes_topic is {self._topic}, which lies among these nodes' own outputs. "
                "Give the other detector's topic by its full name."
            )
        self._source = BoxSource(self._topic)
        self._received: deque[StampedBoxes] = deque(maxlen=KEPT_MESSAGES)
        self._arrival = threading.Condition()
        self._subscription: Any = None
        self._subscribed_as: object = None
        node.every(DISCOVERY_S, self._discover)

    def attach(self, frame: CalibratedFrame) -> CalibratedFrame:
        """On the worker thread."""
        with self._arrival:
            self._arrival.wait_for(lambda: not self._is_due(frame.stamp_ns), MAX_WAIT_S)
            self._source.answers = sorted(self._received, key=lambda answer: answer.stamp_ns)
        return self._source.attach(frame)

    def _is_due(self, stamp_ns: int) -> bool:
        """Whether this sweep's boxes may still come. A source that has long been silent holds up no frame."""
        return bool(self._received) and SAME_SWEEP_NS < stamp_ns - self._received[-1].stamp_ns <= LONGEST_PERIOD_NS

    def _discover(self) -> None:
        node = self._node
        kinds = [publisher.topic_type for publisher in node.get_publishers_info_by_topic(self._topic)]
        qos = matching_qos(node, self._topic, KEPT_MESSAGES, latched=False)
        if not kinds or self._subscribed_as == (kinds[0], qos):
            return
        try:
            if kinds[0] not in BOX_TYPES:
                raise PerceptionError(f"{self._topic} is a {kinds[0]}. Give a topic of {' or '.join(BOX_TYPES)}.")
            message_type = message_class(kinds[0])
        except PerceptionError as error:
            node.diagnostics.note([Diagnostic(BOX_SOURCE, Code.UNDECODABLE, str(error))])
            return
        if self._subscription:
            node.destroy_subscription(self._subscription)
        self._subscription = node.create_subscription(message_type, self._topic, partial(self._receive, kinds[0]), qos)
        self._subscribed_as = kinds[0], qos
        node.progress.expect(self._topic)

    def _receive(self, kind: str, message: Any) -> None:
        answer = read_box_message(kind, message)
        with self._arrival:
            self._received.append(answer)
            self._arrival.notify()
        self._node.progress.hear(self._topic)
