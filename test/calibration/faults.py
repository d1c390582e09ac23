"""Recordings with a fault put in."""

from dataclasses import replace

import cv2
import numpy as np

from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings import messages
from fusion_perception.recordings.kitti_files import beam_indices

SECOND = "/velodyne_second"


class Knocked:
    """From some time on, the cameras are turned about their optical axes, and their stamps are late."""

    def __init__(self, recording, at_s, turn_deg=(0, 0, 0), late_ms=0):
        self.name = recording.name
        self.types = recording.types
        self.counts = recording.counts
        self._recording = recording
        self._turn = cv2.Rodrigues(np.radians(turn_deg))[0]
        self._late_ns = late_ms * 10**6
        infos = [topic for topic, kind in self.types.items() if kind.endswith("CameraInfo")]
        first = next(recording.messages(infos))
        self.at_ns = first.arrival_ns + round(at_s * 1e9)
        self._lens = np.reshape(first.value.k, (3, 3))

    def messages(self, topics):
        for message in self._recording.messages(topics):
            if self.types[message.topic].endswith("CompressedImage") and message.arrival_ns >= self.at_ns:
                old = message.value.header
                image = cv2.imdecode(np.asarray(message.value.data), cv2.IMREAD_COLOR)
                warp = self._lens @ self._turn.T @ np.linalg.inv(self._lens)
                image = cv2.warpPerspective(image, warp, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
                head = messages.header(old.stamp.sec * 10**9 + old.stamp.nanosec + self._late_ns, old.frame_id)
                data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 97])[1].tobytes()
                message = replace(message, value=messages.compressed_image(head, "jpeg", data))
            yield message


class Split:
    """A KITTI drive whose odd beams come from a second LiDAR. From some time on, that one is turned."""

    def __init__(self, recording, at_s=0, turn_deg=(0, 0, 0)):
        self._recording = recording
        self._turn = cv2.Rodrigues(np.radians(turn_deg))[0]
        self._topic = recording.samples[0].topic
        self.name = recording.name
        self.at_ns = recording.samples[0].stamp_ns + round(at_s * 1e9)
        self.types, self.counts = ({**by, SECOND: by[self._topic]} for by in (recording.types, recording.counts))

    def messages(self, topics):
        for message in self._recording.messages({*topics, self._topic} if SECOND in topics else topics):
            if message.topic == "/tf_static":
                link = Transform(self._recording.samples[0].base_from_cloud.src, "second", np.eye(4))
                yield replace(message, value=messages.tf(message.arrival_ns, [link]))
            if message.topic != self._topic:
                yield message
                continue
            points = decode_lidar(message.value)
            odd = beam_indices(points) % 2 == 1
            if message.arrival_ns >= self.at_ns:
                points[odd, :3] = points[odd, :3] @ self._turn
            second = replace(message.value.header, frame_id="second")
            for topic, head, part in ((self._topic, message.value.header, points[~odd]), (SECOND, second, points[odd])):
                if topic in topics:
                    cloud = messages.cloud(head, part, ("x", "y", "z", "intensity"))
                    yield replace(message, topic=topic, value=cloud)
