"""A blind vehicle stays stopped when the nodes restart. It is all one run, since each start takes seconds."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from obstacles.sweeps import placed, sweep
from ros.helpers import stamp_ns
from tracking.planted import block
from tracking.world import MOUNT, pose

from fusion_perception.recordings import messages
from fusion_perception.ros.settings import NODES
from support import noisy

pytestmark = pytest.mark.slow
PERIOD_S = 0.1
ROAD = sweep(placed(block(1, 1, 1), 10, 0), beams=16).astype(np.float32)
BEARING_DEG = abs(np.degrees(np.arctan2(ROAD[:, 1], ROAD[:, 0])))


class Vehicle:
    """A LiDAR and odometry, and a planner that listens."""

    def __init__(self, graph):
        from sensor_msgs.msg import PointCloud2
        from tf2_msgs.msg import TFMessage

        self.graph = graph
        self.points = None
        self.frozen = False
        self.speed_mps = 0.0
        self._x_m = 0.0
        self._lidar = graph.node.create_publisher(PointCloud2, "/roof/points", 1)
        self._tf = graph.node.create_publisher(TFMessage, "/tf", 10)
        # Volatile and slow, so that a restarted node at first knows only the LiDAR's own axes.
        static = graph.node.create_publisher(TFMessage, "/tf_static", 1)
        graph.node.create_timer(1, lambda: static.publish(messages.serialised(messages.tf(0, [MOUNT]))))
        graph.node.create_timer(PERIOD_S, self._publish)
        self._tracks = graph.listen(PointCloud2, "/fusion_perception/tracks")
        self._frames = graph.listen(PointCloud2, "/fusion_perception/points")  # they go on during a stop

    def _publish(self):
        now_ns = time.time_ns()
        self._x_m += self.speed_mps * PERIOD_S
        self._tf.publish(messages.serialised(messages.tf(now_ns, [pose(self._x_m, 0)])))
        if self.points is not None:
            points = self.points if self.frozen else noisy(self.points)
            self._lidar.publish(messages.serialised(messages.cloud(messages.header(now_ns, "lidar"), points, "xyz")))

    def await_frames(self):
        now_ns = time.time_ns()
        self.graph.spin_until(lambda: sum(stamp_ns(frame) > now_ns for frame in self._frames) >= 3)

    def await_tracks(self):
        now_ns = time.time_ns()
        self.graph.spin_until(lambda: sum(stamp_ns(tracks) > now_ns for tracks in self._tracks) >= 3)

    def await_stop(self, words):
        self.graph.spin_until(lambda: words in self.graph.status("publisher: frames")[1])

    def stays_stopped_across(self, *restarts):
        """Each restart is of the nodes that it names."""
        stopped_ns = time.time_ns()
        for names in restarts:
            self._restart(names)
            self.await_frames()
        return not any(stamp_ns(tracks) > stopped_ns for tracks in self._tracks)

    def _restart(self, names):
        graph = self.graph
        points = self.points
        self.points = None  # until the planner is linked again, or it would miss what is wrongly sent
        notices = graph.log.read_text().count("Starting it again") + len(names)
        for pid in graph.children():
            if any(f"{name}_node" in Path(f"/proc/{pid}/cmdline").read_text() for name in names):
                os.kill(pid, signal.SIGKILL)
        graph.spin_until(lambda: graph.log.read_text().count("Starting it again") == notices)
        if "publisher" in names:
            graph.received["/diagnostics"].clear()
            graph.spin_until(lambda: "/tracks" in graph.values("publisher: frames").get("read_topics", ""))
        self.points = points


def test_a_blind_vehicle_stays_stopped_across_restarts_until_it_sees_again(graph):
    vehicle = Vehicle(graph)
    graph.run("--range-m", 20)

    vehicle.points = ROAD[BEARING_DEG > 30]  # from the start, so only driving that way can tell
    vehicle.speed_mps = 2.0
    vehicle.await_stop("No LiDAR sees the way")
    vehicle.speed_mps = 0.0
    assert vehicle.stays_stopped_across(NODES)
    vehicle.points = ROAD
    vehicle.await_tracks()

    vehicle.points = ROAD[BEARING_DEG > 9]
    vehicle.await_stop("any more")
    assert vehicle.stays_stopped_across(*([name] for name in NODES))
    vehicle.points = ROAD
    vehicle.await_tracks()

    vehicle.frozen = True
    graph.spin_until(lambda: graph.values("publisher: roof").get("code") == "frozen")
    assert vehicle.stays_stopped_across(["calibration"])
    vehicle.frozen = False
    vehicle.await_tracks()
    assert graph.interrupt() == 0
