"""All the cameras' images up, and through the camera network in one batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusion_perception.detectors.pillar_fusion import regions
from fusion_perception.detectors.pillar_fusion.camera import SOLID, STRIDE, Framing
from fusion_perception.detectors.pillar_fusion.gpu import layouts
from fusion_perception.frames import CameraImage, ImageBoxes
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.camera_model import _widest_angle
from fusion_perception.runtime.gpu.cuda import Buffer, Gpu
from fusion_perception.runtime.gpu.network import DeviceNetwork, expect_shape


@dataclass(frozen=True)
class DeviceDetections2D:
    """On the device: a record for each camera, and room for `peaks` 2D boxes of each, with their solids."""

    cameras: Buffer
    boxes: Buffer
    solids: Buffer
    count: int
    peaks: int
    solid_columns: int
    framings: Sequence[Framing] = ()
    parts: Sequence[Array] = ()  # for each camera, where its feature maps will lie on the host

    @staticmethod
    def room(gpu: Gpu, camera_images: int, peaks: int = 0, solid_columns: int = 0) -> DeviceDetections2D:
        cameras = gpu.buffer("cameras", layouts.Camera, camera_images, pinned=True)
        boxes = gpu.buffer("image boxes", layouts.ImageBox, camera_images * peaks, pinned=True)
        solids = gpu.buffer("solids", np.float32, camera_images * peaks * solid_columns, pinned=True)
        return DeviceDetections2D(cameras, boxes, solids, camera_images, peaks, solid_columns)

    def downloaded(self) -> tuple[ImageBoxes, ...]:
        shape = self.count, self.peaks, self.solid_columns
        boxes = self.boxes.host[: self.count * self.peaks].reshape(shape[:2])
        solids = self.solids.host[: math.prod(shape)].reshape(shape)
        found = tuple(
            ImageBoxes(boxes["corners"][i, :n].astype(np.float64), boxes["scores"][i, :n].copy(), solids[i, :n].copy())
            for i, n in enumerate(self.cameras.host["found"][: self.count])
        )
        return tuple(map(Framing.with_parts, self.framings, found, self.parts)) if self.parts else found


def sight(gpu: Gpu, network: DeviceNetwork, camera_images: Sequence[CameraImage]) -> DeviceDetections2D:
    """Queues the work. The batch has the largest width and height among the framed images."""
    count = len(camera_images)
    seen = DeviceDetections2D.room(gpu, len(camera_images))
    cameras = seen.cameras
    start = 0
    framings = [Framing.of(camera.image, camera.intrinsics.fy, camera.zoom) for camera in camera_images]
    room = (
        1 << sum(camera.image.size for camera in camera_images).bit_length()
    )  # to spare, since a view's height varies
    pixels = gpu.buffer("pixels", np.uint8, room, pinned=True)
    for i, (camera, framing) in enumerate(zip(camera_images, framings, strict=True)):
        pixels.host[start : start + camera.image.size].reshape(camera.image.shape)[:] = camera.image
        gpu.upload(pixels, camera.image.size, start)  # it travels while the next is copied
        for field, value in _describe(camera, framing, start).items():
            cameras.host[field][i] = value
        start += camera.image.size
    gpu.upload(cameras, count)

    largest = tuple(max(framing.padded[axis] for framing in framings) for axis in range(2))
    batch = math.ceil(count / math.ceil(count / network.largest_batch))  # even parts keep one shape
    parts: list[Array] = []
    for first in range(0, count, batch):
        columns, rows = framings[first].padded if batch == 1 else largest
        shape = batch, 3, rows, columns
        images = gpu.buffer("images", np.float32, batch * 3 * math.prod(largest))
        part = cameras, first, min(first + batch, count)
        gpu.launch("frame_images", math.prod(shape), *part, batch, rows, columns, pixels, images)
        output, given = network(images, shape)
        peaks = max(given[0] // batch, 1)
        width = max(given[-1], SOLID.start)
        expect_shape("camera", given, (batch * peaks, width))
        seen = DeviceDetections2D.room(gpu, count, peaks, width - SOLID.start)
        gpu.launch("read_image_boxes", batch, *part, rows, columns, peaks, width, output, seen.boxes, seen.solids)
        for maps in network.further_outputs:
            sides = batch, 1, rows // STRIDE, columns // STRIDE, regions.CHANNELS
            twin = gpu.buffer(f"parts from camera {first}", np.float32, math.prod(sides), pinned=True)
            gpu.download(twin, maps)
            parts += list(twin.host[: math.prod(sides)].reshape(sides))
    return replace(seen, framings=framings, parts=parts)


def _describe(camera: CameraImage, framing: Framing, first_byte: int) -> dict[str, Any]:
    intrinsics = camera.intrinsics
    width, height = framing.original
    block = 1
    while min(width / framing.resampled[0], height / framing.resampled[1]) >= 2:
        width = round(width / 2)
        height = round(height / 2)
        block = 2 * block
    k = intrinsics.distortion + (0.0,) * (layouts.Camera["k"].shape[0] - len(intrinsics.distortion))
    return {
        "first_byte": first_byte,
        "original": framing.original,
        "resampled": framing.resampled,
        "padded": framing.padded,
        "block": block,
        "reduced": (width, height),
        "camera_from_cloud": camera.camera_from_base.matrix[:3],
        "size": (intrinsics.width, intrinsics.height),
        "focal": (intrinsics.fx, intrinsics.fy),
        "centre": (intrinsics.cx, intrinsics.cy),
        "k": k,
        "fisheye": intrinsics.model == "equidistant",
        "widest_angle": _widest_angle(intrinsics.model, k),
    }
