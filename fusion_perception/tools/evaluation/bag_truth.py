"""The labelled frames of a bag that holds ground truth."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import CalibratedFrame
from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.discovery import choose_sensors
from fusion_perception.recordings import ground_truth, messages
from fusion_perception.recordings.dataset_files import reading
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.result_files import SAME_FRAME_NS, in_cloud
from fusion_perception.recordings.sample import Sample, Source, Sweep
from fusion_perception.runner import OfflineRunner


class _Sweeps:
    """A bag's merged point clouds. They are too many to hold, so one that lies behind is read from the start again."""

    def __init__(self, bag: Recording, rig: Rig) -> None:
        self._bag = bag
        self._rig = rig
        self._upcoming = self.frames()
        self._last_ns = 0

    def unlabelled_samples(self, path: Path, source: Source) -> dict[int, Sample]:
        """One for each sweep, by its stamp."""
        samples = {}
        for frame in self.frames():
            base_from_cloud = ground_truth.base_from_cloud(frame.sensor_poses[0].base_from_sensor)
            sample = self.sample(path, source, frame.stamp_ns, base_from_cloud)
            if frame.ego and frame.ego.world_from_base:
                sample = replace(sample, poses=((frame.stamp_ns, frame.ego.world_from_base),))
            samples[frame.stamp_ns] = sample
        self._last_ns = max(samples, default=0)
        return samples

    def sample(self, path: Path, source: Source, stamp_ns: int, base_from_cloud: Transform) -> Sample:
        read = partial(self.read, stamp_ns, base_from_cloud)
        return Sample(source, str(stamp_ns), path.name, stamp_ns, path, read, base_from_cloud, sequence=str(path))

    def frames(self) -> Iterator[CalibratedFrame]:
        if any(sensor.kind == "lidar" for sensor in choose_sensors(self._rig, self._bag.types).values()):
            frames = OfflineRunner(self._bag, self._rig, ["lidar"]).calibrated()
            yield from (frame for frame in frames if frame.sensor_poses)

    def read(self, stamp_ns: int, base_from_cloud: Transform) -> Sweep:
        while (frame := next(self._upcoming, None)) is None or frame.stamp_ns != stamp_ns:
            if frame is None:
                self._upcoming = self.frames()
        if stamp_ns == self._last_ns:  # so that a thousand bags do not stay open
            self._upcoming = self.frames()
        return Sweep(np.column_stack([base_from_cloud.inverse().apply(frame.points[:, :3]), frame.points[:, 3]]))


def read_bag_truth(path: Path, bag: Recording, rig: Rig, topic: str) -> list[Sample]:
    """One sample for each message of ground truth, with the sweep of its stamp if there is one."""
    if bag.types.get(topic) != messages.DETECTIONS:
        others = ", ".join(name for name, kind in bag.types.items() if kind == messages.DETECTIONS) or "none"
        raise PerceptionError(
            f"{path} has no Detection3DArray on {topic}. Name one with --truth-topic; it has: {others}."
        )
    source = Source(path.name, credit="", licence="", labels={}, any_class=True)
    sweeps = _Sweeps(bag, rig)
    by_stamp = sweeps.unlabelled_samples(path, source)
    stamps = np.array(list(by_stamp), np.int64)
    tracks = dict[str, int]()
    samples = []
    with reading(path, "bag of ground truth"):
        texts = bag.messages([ground_truth.DETAILS] if topic == ground_truth.TOPIC else [])
        details = {entry["stamp_ns"]: entry for entry in (json.loads(text.value.data) for text in texts)}
        for message in bag.messages([topic]):
            labels = ground_truth.read_boxes(message.value, tracks)
            stamp_ns = ground_truth.stamp_ns(message.value)
            frame_id = message.value.header.frame_id.lstrip("/")
            gaps = np.abs(stamps - stamp_ns)
            if not by_stamp:
                sample = sweeps.sample(path, source, stamp_ns, Transform.identity(frame_id))
                sample = replace(sample, has_cloud=False)
            elif gaps.min() < SAME_FRAME_NS:
                sample = by_stamp[int(stamps[gaps.argmin()])]
            else:
                continue
            sample = replace(sample, labels=in_cloud(labels, frame_id, sample))
            if by_stamp and stamp_ns in details:
                sample = ground_truth.with_details(sample, details[stamp_ns])
            samples.append(sample)
    if not samples:
        raise PerceptionError(
            f"{path}: no message on {topic} is stamped within {SAME_FRAME_NS / 1e6:g} ms of a sweep. Stamp them alike."
        )
    return samples
