"""A pack with a Hugging Face object detector in the camera network's place."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from fusion_perception.detectors.pack import CARD, UNKNOWN_LICENCE, PackFile, all_terms
from fusion_perception.detectors.pillar_fusion.camera import STRIDE
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.pack import INPUT_SHAPES, NetworkCard, PillarFusionPack
from fusion_perception.errors import PerceptionError
from fusion_perception.files import brief, staged, write_yaml
from fusion_perception.training.hub_detector import HubDetector, load_hub_detector
from fusion_perception.training.onnx_graphs import plain_graph

NAMES = {
    "car": ("car", "van", "suv", "taxi", "automobile", "vehicle"),
    "truck": ("truck", "lorry", "bus", "tram"),
    "pedestrian": ("pedestrian", "person", "people", "human"),
    "cyclist": ("cyclist", "rider", "bicyclist", "motorcyclist", "bicycle", "bike", "motorcycle", "motorbike"),
}
MAX_ROWS = 100
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_SIGMA = (0.229, 0.224, 0.225)


def label_map(labels: Sequence[str]) -> dict[str, list[int]]:
    """Their columns, by our class. A name counts in any case, and in the plural."""
    plain = [label.strip().lower() for label in labels]
    return {
        ours: [i for i, label in enumerate(plain) if re.fullmatch(f"({'|'.join(NAMES[ours])})(e?s)?", label)]
        for ours in CLASSES
    }


class HubCamera(nn.Module):
    """Has the input and the output of our camera network, without the monocular columns."""

    gain: Tensor
    offset: Tensor
    ours: Tensor

    def __init__(self, detector: HubDetector) -> None:
        super().__init__()
        self.model = detector.model
        wants = detector.preprocessing
        mean = torch.zeros(1, 1, 1, 1)
        sigma = torch.ones(1, 1, 1, 1)
        if wants.get("do_normalize", True):
            mean = torch.tensor(wants.get("image_mean") or IMAGENET_MEAN).view(1, -1, 1, 1)
            sigma = torch.tensor(wants.get("image_std") or IMAGENET_SIGMA).view(1, -1, 1, 1)
        scale = wants.get("rescale_factor", 1 / 255) if wants.get("do_rescale", True) else 1.0
        self.register_buffer("gain", scale / sigma)
        self.register_buffer("offset", -mean / sigma)
        size = wants.get("size")
        self.size = (size["height"], size["width"]) if isinstance(size, dict) and size.get("height") else None
        ours = torch.zeros(len(detector.labels), len(CLASSES))
        for index, columns in enumerate(label_map(detector.labels).values()):
            ours[columns, index] = 1
        self.register_buffer("ours", ours)

    def resized(self, image: Tensor, size: tuple[int, ...]) -> Tensor:
        return nn.functional.interpolate(image * self.gain + self.offset, self.size or size, mode="bilinear")

    def detect(self, resized: Tensor) -> Tensor:
        """For each image, rows of corners, as shares of its sides, and the scores of our classes."""
        found = self.model(pixel_values=resized)
        logits = found.logits.float()
        if logits.shape[2] > len(self.ours):  # a softmax head has one more column, for "no object"
            scores = logits.softmax(dim=2)[..., :-1] @ self.ours
        else:
            scores = (logits.sigmoid()[..., None] * self.ours).amax(dim=2)
        middle, extent = found.pred_boxes.float().chunk(2, dim=2)
        return torch.cat([middle - extent / 2, middle + extent / 2, scores.float()], dim=2)

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        # Those that take any size are trained on images about half as large again as ours.
        rows = self.detect(self.resized(image, (height // 32 * 48, width // 32 * 48)))[0]
        peaks, best = rows[:, 4:].amax(dim=1).topk(min(MAX_ROWS, len(rows)))
        left, top, right, bottom = rows[best, :4].unbind(dim=1)
        reach = torch.stack([-left * width, -top * height, right * width, bottom * height], dim=1)
        # Every box hangs on the first cell, whose centre is half a stride from the corner.
        from_cell = reach + torch.tensor([1.0, 1.0, -1.0, -1.0]) * (STRIDE / 2)
        return torch.cat([torch.zeros_like(peaks)[:, None], peaks[:, None], rows[best, 4:], from_cell], dim=1)


def export_with_camera(pack: PillarFusionPack, name: str, out: Path, report: Callable[[str], None]) -> None:
    if out.resolve() == pack.folder.resolve():
        raise PerceptionError(f"--out is {out}, the pack itself, which would lose its camera. Choose a new folder.")
    own = [pack.card.own_classes.namer] if pack.card.own_classes else []
    files = (
        file
        for network in (*(pack.network(role) for role in pack.roles if role != "camera"), *own)
        for file in network.files
    )
    kept = {file.name: pack.read(file) for file in files}
    detector = load_hub_detector(name)
    mapped = label_map(detector.labels)
    if not any(mapped.values()):
        raise PerceptionError(
            f"No label of {name} is a road user's: it has {brief(detector.labels)}. Expected are names such as "
            f"{', '.join(CLASSES)}. Rename them under id2label in its config.json, or choose another detector."
        )
    for ours, columns in mapped.items():
        report(f"{ours}: {', '.join(detector.labels[column] for column in columns) or 'none of its labels'}")
    if detector.licence == UNKNOWN_LICENCE:
        report(f"warning: {name} states no licence in a README.md. Find out its terms before you share the pack.")
    graph = _graph(detector, name)
    file = PackFile(name="camera.onnx", sha256=hashlib.sha256(graph).hexdigest())
    camera = NetworkCard(onnx=file, weights=None, input=INPUT_SHAPES["camera"], steps=0, source=detector.source)
    before = pack.card.origin
    origin = before.model_copy(
        update={
            "licence": all_terms(before.licence, detector.licence),
            "derived_from": (*before.derived_from, f"{detector.source} ({detector.licence})"),
        }
    )
    with staged(out) as scratch:
        for file_name, data in (kept | {file.name: graph}).items():
            (scratch / file_name).write_bytes(data)
        # The scores were measured with the other camera, and only that gave features to pool.
        changes = {"camera": camera, "origin": origin, "scores": {}, "feature": None}
        write_yaml(pack.card.model_copy(update=changes), scratch / CARD)


def _graph(detector: HubDetector, name: str) -> bytes:
    logging.getLogger("onnxscript").setLevel(logging.ERROR)
    try:
        return plain_graph(HubCamera(detector).eval(), "camera")
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise PerceptionError(
            f"torch cannot export {name} to ONNX: {reason:.300}. Update torch and transformers, or choose another."
        ) from None
