"""Tracks the boxes, and publishes them with the markers, the merged cloud and the overlays."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

from sensor_msgs.msg import Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from fusion_perception.frames import Detections, TrackedFrame
from fusion_perception.health.codes import Diagnostic
from fusion_perception.pipeline import Scene
from fusion_perception.recordings import messages
from fusion_perception.recordings.markers import box_markers
from fusion_perception.recordings.results_bag import POINT_FIELDS
from fusion_perception.ros.autoware_outlets import AutowareOutlets
from fusion_perception.ros.obstacle_outlets import ObstacleOutlets
from fusion_perception.ros.outputs import await_readers, cameras_with_viewers, is_wanted, taken_topics
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage
from fusion_perception.visualisation.overlay import draw_overlay
from fusion_perception.warm_up import warm_up_depth, warm_up_scene


class PublisherNode(Stage):
    upstream = HOPS[2], Detections

    def __init__(self) -> None:
        super().__init__("publisher")
        self._detections = self.create_publisher(message_class(messages.DETECTIONS), "detections", 10)
        self._tracks = self.create_publisher(PointCloud2, "tracks", 10)
        self._obstacles = ObstacleOutlets(self)
        self._autoware = AutowareOutlets(self, self.settings.autoware) if self.settings.check_autoware() else None
        self._markers = self.create_publisher(MarkerArray, "markers", 10)
        self._points = self.create_publisher(PointCloud2, "points", 2)
        self._overlays: dict[str, Any] = {}
        self._overlays_lock = threading.Lock()
        self._scene = Scene(self.settings.load_rig())
        warm_up_scene()
        warm_up_depth()
        messages.serialised(messages.header(0, ""))  # loading the message types would cost the first frames
        self._with_boxes = 0

    def faults(self) -> Iterable[Diagnostic]:
        for camera in cameras_with_viewers(self):
            self._overlay(camera)
        read = (output.topic_name for output in self.publishers if output.get_subscription_count())
        self.diagnostics.facts["read_topics"] = ",".join(read)
        taken = taken_topics(self, [self._points, *self._obstacles.publishers])
        return [*taken, *(self._autoware.faults() if self._autoware else ())]

    def close(self) -> None:
        if self.settings.lockstep:
            await_readers(self.publishers)
        super().close()

    def _overlay(self, camera: str) -> Any:
        with self._overlays_lock:
            if camera not in self._overlays:
                self._overlays[camera] = self.create_publisher(Image, f"{camera}/overlay", 2)
            return self._overlays[camera]

    def process(self, detected: Detections) -> TrackedFrame:
        frame = detected.frame
        health = self._scene.health
        with self.remembering(frame.stamp_ns, {"coverage.json": health.coverage, "unseen_way.json": health.reach}):
            item = self._scene.update(detected)
        header = messages.header(frame.stamp_ns, frame.frame_id)
        if item.tracks:  # an empty list would read as a clear road
            self._tracks.publish(messages.serialised(messages.tracks(header, item.tracks, frame.ego)))
            self._obstacles.publish(header, item)
            if self._autoware:
                self.diagnostics.note(self._autoware.publish(item))
        if item.seen:
            self._with_boxes += 1
            self._detections.publish(messages.serialised(messages.detections(header, item.seen.boxes, item.seen)))
        if self._markers.get_subscription_count():
            self._markers.publish(messages.serialised(box_markers(item)))
        if is_wanted(self, self._points):
            self._points.publish(messages.serialised(messages.cloud(header, frame.points, POINT_FIELDS)))
        for camera in frame.cameras:
            overlay = self._overlay(camera.sensor)
            if overlay.get_subscription_count():
                image_header = messages.header(camera.stamp_ns, camera.frame_id)
                overlay.publish(messages.serialised(messages.image(image_header, draw_overlay(camera, item.seen))))
        self.diagnostics.sensors = set(item.health.sensors)
        self.diagnostics.facts |= {
            "with_boxes": str(self._with_boxes),
            "sensors": ",".join(item.sensors),
            "objects": str(len(item.boxes or ())),
            "planner_topics": "on" if item.tracks else "stopped",
        }
        return item


def main() -> None:
    spin([PublisherNode])


if __name__ == "__main__":
    main()
