"""Tracks the boxes, and publishes them with the markers, the merged cloud and the overlays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sensor_msgs.msg import Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from fusion_perception.frames import Detections, TrackedFrame
from fusion_perception.health.codes import Diagnostic
from fusion_perception.health.coverage_file import CoverageFile
from fusion_perception.pipeline import Scene
from fusion_perception.recordings import messages
from fusion_perception.ros.autoware_outlets import AutowareOutlets
from fusion_perception.ros.markers import box_markers
from fusion_perception.ros.process import message_class, spin
from fusion_perception.ros.settings import HOPS
from fusion_perception.ros.stage import Stage
from fusion_perception.visualisation.overlay import draw_overlay
from fusion_perception.warm_up import warm_up_scene

POINT_FIELDS = ("x", "y", "z", "intensity", "sensor")


class PublisherNode(Stage):
    upstream = HOPS[2], Detections

    def __init__(self) -> None:
        super().__init__("publisher")
        self._detections = self.create_publisher(message_class(messages.DETECTIONS), "detections", 10)
        self._tracks = self.create_publisher(PointCloud2, "tracks", 10)
        self._autoware = AutowareOutlets(self, self.settings.autoware) if self.settings.check_autoware() else None
        self._markers = self.create_publisher(MarkerArray, "markers", 10)
        self._points = self.create_publisher(PointCloud2, "points", 2)
        self._overlays: dict[str, Any] = {}
        self._scene = Scene(self.settings.load_rig())
        warm_up_scene()
        self._with_boxes = 0
        self._coverage_file: CoverageFile | None = None

    def faults(self) -> Iterable[Diagnostic]:
        self.diagnostics.facts["read_topics"] = ",".join(
            out.topic_name for out in self.publishers if out.get_subscription_count()
        )
        return self._autoware.rivals() if self._autoware else ()

    def _update_scene(self, detected: Detections) -> TrackedFrame:
        if self._coverage_file is None and (folder := self.state_folder(detected.frame.stamp_ns)):
            self._coverage_file = CoverageFile(folder, self._scene.health.coverage)
        item = self._scene.update(detected)
        if self._coverage_file:
            self._coverage_file.update()
            self.diagnostics.note(self._coverage_file.diagnostics)
        return item

    def process(self, detected: Detections) -> TrackedFrame:
        item = self._update_scene(detected)
        frame = detected.frame
        header = messages.header(frame.stamp_ns, frame.frame_id)
        if item.tracks:  # an empty list would read as a clear road
            self._tracks.publish(messages.serialised(messages.tracks(header, item.tracks, frame.ego)))
            if self._autoware:
                self.diagnostics.note(self._autoware.publish(item))
        if item.seen:
            self._with_boxes += 1
            self._detections.publish(messages.serialised(messages.detections(header, item.seen.boxes, item.seen)))
        if self._markers.get_subscription_count():
            self._markers.publish(box_markers(item))
        if self._points.get_subscription_count():
            self._points.publish(messages.serialised(messages.cloud(header, frame.points, POINT_FIELDS)))
        for camera in frame.cameras:
            if camera.sensor not in self._overlays:
                self._overlays[camera.sensor] = self.create_publisher(Image, f"{camera.sensor}/overlay", 2)
            if self._overlays[camera.sensor].get_subscription_count():
                image = messages.image(
                    messages.header(camera.stamp_ns, camera.frame_id), draw_overlay(camera, item.seen)
                )
                self._overlays[camera.sensor].publish(messages.serialised(image))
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
