"""A video of a labelled sequence, as it is stored."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from fusion_perception.frames import CalibratedFrame, CameraImage, TrackedFrame, Tracks
from fusion_perception.recordings.labelled.sets import REVIEW, output_folder, read_labelled
from fusion_perception.recordings.sample import Camera, Sample
from fusion_perception.recordings.video import video_writer


def refresh_review(sequence: Path, range_m: float) -> None:
    with output_folder(sequence).staged() as scratch:
        write_review(sequence, scratch / REVIEW, range_m)


def write_review(sequence: Path, video: Path, range_m: float) -> None:
    samples = read_labelled(sequence)
    cameras = list(dict.fromkeys(camera.camera_from_cloud.dst for sample in samples for camera in sample.cameras))
    with video_writer(video, cameras, range_m) as write:
        for sample in samples:
            write(_shown(sample))


def _shown(sample: Sample) -> TrackedFrame:
    assert sample.labels is not None
    points = sample.cloud()
    count = len(sample.labels.boxes)
    returns = np.vstack([points[:0, :3], *(each.cloud_from_radar.apply(each.read()[:, :3]) for each in sample.radars)])
    frame = CalibratedFrame(
        sample.stamp_ns, 0, "cloud", points, returns, (), (*map(_camera_image, sample.cameras),), None, ()
    )
    boxes = sample.labels.boxes
    nan = np.full(count, np.nan)
    no = np.zeros(count, bool)
    tracks = Tracks(boxes, sample.labels.ids, sample.labels.velocity, nan, nan, nan, nan, no, no, nan, nan, nan, no)
    return TrackedFrame(frame, boxes, (), (), seen=tracks, tracks=tracks)


def _camera_image(camera: Camera) -> CameraImage:
    image = cv2.cvtColor(np.asarray(cv2.imread(str(camera.image))), cv2.COLOR_BGR2RGB)
    name = camera.camera_from_cloud.dst
    return CameraImage(name, name, camera.stamp_ns, image, camera.intrinsics, camera.camera_from_cloud)
