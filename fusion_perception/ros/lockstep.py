"""A replay in lockstep: the nodes say how far they have come, and the player takes no step before they are done."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable

from rclpy.node import Node
from std_msgs.msg import String

from fusion_perception.files import Strict
from fusion_perception.ros.settings import PROGRESS
from fusion_perception.ros.subscribing import latched_qos

QUEUE = 100


class Progress(Strict):
    """Totals, so that a node's newest report stands for all its earlier ones."""

    node: str
    now_ns: int = 0  # every deadline up to this time has been looked at
    heard: dict[str, int] = {}  # messages, for each topic that the node reads
    begun: int = 0  # frames that the synchroniser has made
    ended: int = 0  # frames that went no further than this node, whether published or lost


class ProgressWriter:
    """Outside lockstep it sends nothing, and its topic only marks the node as one of ours."""

    def __init__(self, node: Node, in_lockstep: bool) -> None:
        self._publisher = node.create_publisher(String, PROGRESS, latched_qos(1))
        self._in_lockstep = in_lockstep
        self._progress = Progress(node=node.get_name())
        self._lock = threading.Lock()
        self._change()

    def expect(self, topic: str) -> None:
        self._change(heard={topic: 0})

    def hear(self, topic: str) -> None:
        self._change(heard={topic: 1})

    def begin_frames(self, count: int, now_ns: int) -> None:
        if count or now_ns != self._progress.now_ns:
            self._change(begun=count, now_ns=now_ns)

    def end_frame(self) -> None:
        self._change(ended=1)

    def _change(
        self, heard: dict[str, int] | None = None, begun: int = 0, ended: int = 0, now_ns: int | None = None
    ) -> None:
        if not self._in_lockstep:
            return
        with self._lock:
            before = self._progress
            messages = Counter(before.heard)
            messages.update(heard)
            self._progress = Progress(
                node=before.node,
                now_ns=before.now_ns if now_ns is None else now_ns,
                heard=messages,
                begun=before.begun + begun,
                ended=before.ended + ended,
            )
            self._publisher.publish(String(data=self._progress.model_dump_json()))


class ProgressReader:
    def __init__(self, node: Node, on_report: Callable[[], None] = lambda: None) -> None:
        self.reports: dict[str, Progress] = {}  # the newest, by node
        self._on_report = on_report
        node.create_subscription(String, PROGRESS, self._receive, latched_qos(QUEUE))

    @property
    def now_ns(self) -> int:
        return max((report.now_ns for report in self.reports.values()), default=0)

    @property
    def begun(self) -> int:
        return sum(report.begun for report in self.reports.values())

    @property
    def ended(self) -> int:
        return sum(report.ended for report in self.reports.values())

    @property
    def heard(self) -> dict[str, int]:
        return {topic: count for report in self.reports.values() for topic, count in report.heard.items()}

    def _receive(self, message: String) -> None:
        report = Progress.model_validate_json(message.data)
        self.reports[report.node] = report
        self._on_report()
