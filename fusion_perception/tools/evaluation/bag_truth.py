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
from fusion_perception.recordings.sample import Sample, Sweep
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.evaluation.result_files import SAME_FRAME_NS, in_cloud


class _Sweeps:
    """A bag's merged clouds. They are too many to hold, so one that lies behind is read from the start again."""

    def __init__(self, bag: Recording, rig: Rig) -> None:
        self._bag = bag
        self._rig = rig
        self._ahead = self.frames()
        self.last_ns = 0

    def frames(self) -> Iterator[CalibratedFrame]:
        if any(sensor.kind == "lidar" for sensor in choose_sensors(self._rig, self._bag.types).values()):
            frames = OfflineRunner(self._bag, self._rig, ["lidar"]).calibrated()
            yield from (frame for frame in frames if frame.sensor_poses)

    def read(self, stamp_ns: int, base_from_cloud: Transform) -> Sweep:
        while (frame := next(self._ahead, None)) is None or frame.stamp_ns != stamp_ns:
            if frame is None:
                self._ahead = self.frames()
        if stamp_ns == self.last_ns:  # so that a thousand bags do not stay open
            self._ahead = self.frames()
        return Sweep(np.column_stack([base_from_cloud.inverse().apply(frame.points[:, :3]), frame.points[:, 3]]))


def read_bag_truth(path: Path, bag: Recording, rig: Rig, topic: str) -> list[Sample]:
    """One sample for each message of ground truth, with the sweep of its stamp if there is one."""
    if bag.types.get(topic) != messages.DETECTIONS:
        others = ", ".join(name for name, kind in bag.types.items() if kind == messages.DETECTIONS) or "none"
        raise PerceptionError(
            f"{path} has no Detection3DArray on {topic}. Name one with --truth-topic; it has: {others}."
        )
    sweeps = _Sweeps(bag, rig)
    tracks = dict[str, int]()
    placed = {
        frame.stamp_ns: (
            ground_truth.base_from_cloud(frame.sensor_poses[0].base_from_sensor),
            frame.ego and frame.ego.world_from_base,
        )
        for frame in sweeps.frames()
    }
    stamps = np.array(list(placed), np.int64)
    sweeps.last_ns = max(placed, default=0)
    truths = [(m.value, ground_truth.read_boxes(m.value, tracks)) for m in bag.messages([topic])]
    source = ground_truth.source_of(path.name, {kind for _, labels in truths for kind in labels.kinds})
    samples = []
    with reading(path, "bag of ground truth"):
        texts = bag.messages([ground_truth.DETAILS] if topic == ground_truth.TOPIC else [])
        details = {entry["stamp_ns"]: entry for entry in (json.loads(text.value.data) for text in texts)}
        for message, labels in truths:
            stamp_ns = ground_truth.stamp_ns(message)
            frame_id = message.header.frame_id.lstrip("/")
            gaps = np.abs(stamps - stamp_ns)
            sweep_ns = int(stamps[gaps.argmin()]) if gaps.min(initial=SAME_FRAME_NS) < SAME_FRAME_NS else None
            if sweep_ns is None and placed:
                continue
            base, pose = (Transform.identity(frame_id), None) if sweep_ns is None else placed[sweep_ns]
            at = sweep_ns or stamp_ns
            sample = Sample(source, str(at), path.name, at, path, partial(sweeps.read, at, base), base)
            sample = replace(sample, poses=((at, pose),) if pose else (), sequence=str(path), has_cloud=bool(placed))
            sample = replace(sample, labels=in_cloud(labels, frame_id, sample))
            samples.append(
                ground_truth.with_details(sample, details[stamp_ns]) if placed and stamp_ns in details else sample
            )
    if not samples:
        raise PerceptionError(
            f"{path}: no message on {topic} is stamped within {SAME_FRAME_NS / 1e6:g} ms of a sweep. Stamp them alike."
        )
    return samples
