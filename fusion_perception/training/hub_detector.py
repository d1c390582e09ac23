"""Loading a Hugging Face object detector, by name or from a folder. None of its own code is run."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import ModelCard
from transformers.utils import cached_file

from fusion_perception.detectors.pack import UNKNOWN_LICENCE
from fusion_perception.errors import PerceptionError

_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_NEXT = "Name an object detector on Hugging Face, such as facebook/detr-resnet-50, or a folder from save_pretrained."


@dataclass(frozen=True, eq=False)
class HubDetector:
    model: torch.nn.Module
    labels: list[str]  # by column of its logits
    preprocessing: dict[str, Any]
    source: str
    licence: str


def load_hub_detector(name: str) -> HubDetector:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise PerceptionError(f"{name} is a {config.model_type} model, which detects no objects. {_NEXT}")
        renamed = _without_timm(config)
        model, loaded = transformers.AutoModelForObjectDetection.from_pretrained(
            name,
            config=config,
            key_mapping=renamed,
            trust_remote_code=False,
            attn_implementation="eager",
            dtype=torch.float32,
            output_loading_info=True,
        )
        preprocessing = _preprocessing(name)
    except ImportError as error:
        raise PerceptionError(f"{name} needs a package that does not import. {' '.join(str(error).split())}") from None
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise PerceptionError(f"{name} does not load with transformers' own code: {reason}. {_NEXT}") from None
    if missing := sorted(loaded["missing_keys"]):  # transformers would leave them at random
        raise PerceptionError(f"{name} lacks {len(missing)} of a detector's weights, such as {missing[0]}. {_NEXT}")
    labels = [str(config.id2label.get(index, "")) for index in range(config.num_labels)]
    return HubDetector(model.eval(), labels, preprocessing, _source(name), _licence(name))


def _without_timm(config: Any) -> dict[str, str] | None:
    """Swaps timm's plain ResNet for transformers' own, which is the same network. Returns its weights' new names.

    timm needs a torchvision that was built for the installed torch, which CPU and Jetson builds often lack.
    """
    timm = getattr(config, "backbone_config", None)
    depths = _RESNET_DEPTHS.get(getattr(timm, "backbone", ""))
    if timm is None or depths is None or getattr(timm, "output_stride", None) not in (None, 32):
        return None
    config.backbone_config = transformers.ResNetConfig(depths=depths, out_indices=list(timm.out_indices))
    names = {r"\.model\.conv1\.": ".model.embedder.embedder.convolution."}
    names[r"\.model\.bn1\."] = ".model.embedder.embedder.normalization."
    parts = {r"downsample\.0": "shortcut.convolution", r"downsample\.1": "shortcut.normalization"}
    for n in range(3):
        parts |= {f"conv{n + 1}": f"layer.{n}.convolution", f"bn{n + 1}": f"layer.{n}.normalization"}
    for stage in range(len(depths)):
        for old, new in parts.items():
            names[rf"\.layer{stage + 1}\.(\d+)\.{old}\."] = rf".encoder.stages.{stage}.layers.\1.{new}."
    return names


def _file(name: str, file: str) -> Path | None:
    try:
        found = cached_file(name, file)
    except OSError:
        return None
    return Path(found) if found else None


def _preprocessing(name: str) -> dict[str, Any]:
    """Read as plain values, since transformers' image processors need torchvision or Pillow."""
    for file in ("preprocessor_config.json", "processor_config.json"):
        if path := _file(name, file):
            values = json.loads(path.read_text(encoding="utf-8"))
            return dict(values.get("image_processor", values))
    raise PerceptionError(
        f"{name} has no preprocessor_config.json, which says how it wants its pixels. Save its image processor there."
    )


def _source(name: str) -> str:
    """A folder's own name, or a hub model's name and commit."""
    if Path(name).is_dir():
        return Path(name).resolve().name
    config = _file(name, "config.json")
    return f"{name}@{config.parent.name}" if config else name


def _licence(name: str) -> str:
    card = _file(name, "README.md")
    try:
        stated = ModelCard.load(card, ignore_metadata_errors=True).data.to_dict() if card else {}
    except Exception:  # a card's head is anyone's YAML
        stated = {}
    licence = stated.get("license_name") or stated.get("license") or UNKNOWN_LICENCE
    names = licence if isinstance(licence, list) else [licence]
    return " AND ".join(map(str, names))
