"""A data set's frames as the messages that its vehicle would have published."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.discovery import CAMERA_INFO, CLOUD, COMPRESSED_IMAGE, TF
from fusion_perception.recordings import ground_truth, messages
from fusion_perception.recordings.dataset_files import reading
from fusion_perception.recordings.recording import Message
from fusion_perception.recordings.sample import Radar, Sample

Event = tuple[int, str, str, Callable[[], Any]]  # stamp, topic, type, and what loads the message


class SampleRecording:
    """Of one sequence, or of single frames."""

    def __init__(self, name: str, samples: list[Sample]) -> None:
        self.name = name
        self.samples = samples
        self._stamps_ns = np.array([sample.stamp_ns for sample in samples])
        # Single frames may come from several days, each with its own calibration.
        extrinsics = [link for sample in samples for link in _extrinsics(sample)]
        rig = {link.src: link for link in extrinsics}
        one_rig = all(np.array_equal(link.matrix, rig[link.src].matrix) for link in extrinsics)
        poses = {stamp_ns: pose for sample in samples for stamp_ns, pose in sample.poses}
        events: list[Event] = [
            (stamp_ns, "/tf", TF, partial(messages.tf, stamp_ns, [pose])) for stamp_ns, pose in poses.items()
        ]
        events += [event for sample in samples for event in _events(sample, extrinsics_change=not one_rig)]
        if one_rig and rig:
            start_ns = min(event[0] for event in events)
            events.insert(0, (start_ns, "/tf_static", TF, partial(messages.tf, start_ns, list(rig.values()))))
        self._events = sorted(events, key=lambda event: event[0])
        self.types = {topic: kind for _, topic, kind, _ in events}
        self.counts: dict[str, int] = Counter(topic for _, topic, _, _ in events)

    def nearest(self, stamp_ns: int) -> Sample:
        return self.samples[int(abs(self._stamps_ns - stamp_ns).argmin())]

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        return (Message(topic, stamp_ns, load()) for stamp_ns, topic, _, load in self._events if topic in topics)


def _extrinsics(sample: Sample) -> list[Transform]:
    base = sample.base_from_cloud
    cameras = [base @ camera.camera_from_cloud.inverse() for camera in sample.cameras]
    radars = [base @ radar.cloud_from_radar for radar in sample.radars]
    return [link for link in (base, *cameras, *radars) if link.src != link.dst]


def _events(sample: Sample, extrinsics_change: bool) -> Iterator[Event]:
    if extrinsics_change:
        first_ns = min([sample.stamp_ns, *(c.stamp_ns for c in sample.cameras), *(r.stamp_ns for r in sample.radars)])
        yield first_ns, "/tf", TF, partial(messages.tf, first_ns, _extrinsics(sample))
    for camera in sample.cameras:
        stamp_ns = camera.stamp_ns
        head = messages.header(camera.stamp_ns, camera.camera_from_cloud.dst)
        namespace = camera.topic.rpartition("/")[0]
        yield stamp_ns, f"{namespace}/camera_info", CAMERA_INFO, partial(messages.camera_info, head, camera.intrinsics)
        yield stamp_ns, f"{camera.topic}/compressed", COMPRESSED_IMAGE, partial(_image, head, camera.image)
    for radar in sample.radars:
        yield radar.stamp_ns, radar.topic, CLOUD, partial(_radar, radar)
    yield sample.stamp_ns, sample.topic, CLOUD, partial(_cloud, sample)
    if sample.labels:
        yield sample.stamp_ns, ground_truth.TOPIC, messages.DETECTIONS, partial(ground_truth.boxes_message, sample)
        yield sample.stamp_ns, ground_truth.DETAILS, ground_truth.TEXT, partial(ground_truth.details_message, sample)


def _image(head: Any, path: Path) -> Any:
    with reading(path, "image"):
        data = path.read_bytes()
        name, end = ("png", b"IEND") if data.startswith(b"\x89PNG") else ("jpeg", b"\xff\xd9")
        if end not in data[-1024:]:
            raise ValueError("it is cut off, or neither PNG nor JPEG")
    return messages.compressed_image(head, name, data)


def _radar(radar: Radar) -> Any:
    head = messages.header(radar.stamp_ns, radar.cloud_from_radar.src)
    return messages.cloud(head, radar.read(), ("x", "y", "z", "doppler_velocity"))


def _cloud(sample: Sample) -> Any:
    head = messages.header(sample.stamp_ns, sample.base_from_cloud.src)
    return messages.cloud(head, sample.cloud(), ("x", "y", "z", "intensity"))
