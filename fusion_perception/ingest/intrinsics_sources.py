"""Which CameraInfo, or which entry of a calibration file, belongs to which camera."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fusion_perception.config.formats.file_calibration import FileCamera
from fusion_perception.config.rig import SensorEntry
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.discovery import camera_namespace, without_transport


class IntrinsicsSources:
    def __init__(self, in_files: Sequence[FileCamera]) -> None:
        self.stated: dict[str, FileCamera] = {}  # by sensor
        self._in_files = in_files
        self._cameras: Mapping[str, SensorEntry] = {}
        self._infos: dict[str, Any] = {}

    def expect(self, cameras: Mapping[str, SensorEntry]) -> None:
        self._cameras = cameras
        self.stated = {}
        for name, camera in cameras.items():
            namespace = camera_namespace(camera.topic)
            by_topic = [each for each in self._in_files if each.topic and camera_namespace(each.topic) == namespace]
            by_name = [
                each
                for each in self._in_files
                if any(_words(known) in _words(text) for known in each.names for text in (name, camera.topic))
            ]
            only = [each for each in self._in_files if each.default or len(self._in_files) == 1] * (len(cameras) == 1)
            if found := next((fitting for fitting in (by_topic, by_name, only) if len(fitting) == 1), None):
                self.stated[name] = found[0]

    def add(self, topic: str, info: Any) -> None:
        self._infos[topic] = info

    def info(self, name: str, frame_id: str) -> Any:
        """None while there is none. A file wins, since it was named on purpose."""
        if name in self.stated:
            return self.stated[name].info
        sensor = self._cameras[name]
        namespace = camera_namespace(sensor.topic)
        same_frame = [topic for topic, found in self._infos.items() if frame_id and found.header.frame_id == frame_id]
        nearby = [f"{namespace}/camera_info", *same_frame, f"{namespace.rpartition('/')[0]}/camera_info"]
        if namespace != without_transport(sensor.topic):
            nearby.pop()  # one level up from a camera's own namespace lies another camera's
        topics = [sensor.info_topic] if sensor.info_topic else nearby
        return next((self._infos[topic] for topic in topics if topic in self._infos), None)

    def diagnostics(self) -> list[Diagnostic]:
        unused = {each.path for each in self._in_files} - {each.path for each in self.stated.values()}
        return [
            Diagnostic(
                path.name,
                Code.CALIBRATION_UNUSED,
                f"{path} is for {', '.join(e.topic or e.names[-1] for e in self._in_files if e.path == path)}, which "
                f"is none of the cameras {', '.join(self._cameras)}. Give the camera that name in a rig file.",
            )
            for path in sorted(unused if self._cameras else ())
        ]


def _words(text: str) -> str:
    return f" {' '.join(re.findall('[a-z]+|[0-9]+', text.lower()))} "
