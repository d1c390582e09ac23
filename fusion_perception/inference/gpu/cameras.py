"""All the cameras' images up, and through the camera network in one batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion_perception.frames import ImageBoxes, View
from fusion_perception.geometry.lens import _widest_angle
from fusion_perception.inference.camera import SOLID, Framing
from fusion_perception.inference.gpu import layouts
from fusion_perception.inference.gpu.cuda import Buffer, Gpu
from fusion_perception.inference.gpu.network import DeviceNetwork, expect_shape


@dataclass(frozen=True)
class Sightings:
    """On the device: a record for each view, and room for `peaks` 2D boxes of each, with their solids."""

    cameras: Buffer
    boxes: Buffer
    solids: Buffer
    views: int
    peaks: int
    solid_columns: int

    @staticmethod
    def room(gpu: Gpu, views: int, peaks: int = 0, solid_columns: int = 0) -> Sightings:
        cameras = gpu.buffer("cameras", layouts.Camera, views, pinned=True)
        boxes = gpu.buffer("image boxes", layouts.ImageBox, views * peaks, pinned=True)
        solids = gpu.buffer("solids", np.float32, views * peaks * solid_columns, pinned=True)
        return Sightings(cameras, boxes, solids, views, peaks, solid_columns)

    def downloaded(self) -> tuple[ImageBoxes, ...]:
        shape = self.views, self.peaks, self.solid_columns
        boxes = self.boxes.host[: self.views * self.peaks].reshape(shape[:2])
        solids = self.solids.host[: math.prod(shape)].reshape(shape)
        return tuple(
            ImageBoxes(boxes["corners"][i, :n].astype(np.float64), boxes["scores"][i, :n].copy(), solids[i, :n].copy())
            for i, n in enumerate(self.cameras.host["found"][: self.views])
        )


def sight(gpu: Gpu, network: DeviceNetwork, views: Sequence[View]) -> Sightings:
    """Queues the work. The batch has the largest width and height among the framed images."""
    count, seen = len(views), Sightings.room(gpu, len(views))
    cameras, start, framings = seen.cameras, 0, [Framing.of(view.image, view.lens.fy, view.zoom) for view in views]
    room = 1 << sum(view.image.size for view in views).bit_length()  # to spare, since a view's height varies
    pixels = gpu.buffer("pixels", np.uint8, room, pinned=True)
    for i, (view, framing) in enumerate(zip(views, framings, strict=True)):
        pixels.host[start : start + view.image.size].reshape(view.image.shape)[:] = view.image
        gpu.upload(pixels, view.image.size, start)  # it travels while the next is copied
        for field, value in _describe(view, framing, start).items():
            cameras.host[field][i] = value
        start += view.image.size
    gpu.upload(cameras, count)

    largest = tuple(max(framing.padded[axis] for framing in framings) for axis in range(2))
    batch = math.ceil(count / math.ceil(count / network.largest_batch))  # even parts keep one shape
    for first in range(0, count, batch):
        columns, rows = framings[first].padded if batch == 1 else largest
        shape = batch, 3, rows, columns
        images = gpu.buffer("images", np.float32, batch * 3 * math.prod(largest))
        part = cameras, first, min(first + batch, count)
        gpu.launch("frame_images", math.prod(shape), *part, batch, rows, columns, pixels, images)
        output, given = network(images, shape)
        peaks, width = max(given[0] // batch, 1), max(given[-1], SOLID.start)
        expect_shape("camera", given, (batch * peaks, width))
        seen = Sightings.room(gpu, count, peaks, width - SOLID.start)
        gpu.launch("read_image_boxes", batch, *part, rows, columns, peaks, width, output, seen.boxes, seen.solids)
    return seen


def _describe(view: View, framing: Framing, first_byte: int) -> dict[str, Any]:
    lens, (width, height), block = view.lens, framing.original, 1
    while min(width / framing.resampled[0], height / framing.resampled[1]) >= 2:
        width, height, block = round(width / 2), round(height / 2), 2 * block
    k = lens.distortion + (0.0,) * (layouts.Camera["k"].shape[0] - len(lens.distortion))
    return {
        "first_byte": first_byte,
        "original": framing.original,
        "resampled": framing.resampled,
        "padded": framing.padded,
        "block": block,
        "reduced": (width, height),
        "camera_from_cloud": view.camera_from_base.matrix[:3],
        "size": (lens.width, lens.height),
        "focal": (lens.fx, lens.fy),
        "centre": (lens.cx, lens.cy),
        "k": k,
        "fisheye": lens.model == "equidistant",
        "widest_angle": _widest_angle(lens.model, k),
    }
