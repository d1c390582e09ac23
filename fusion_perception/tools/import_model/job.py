"""From converted files to a pack that has been tried on a known scene."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path

from fusion_perception.detectors.imported.card import Converted, ImportedCard
from fusion_perception.detectors.imported.proposals import propose
from fusion_perception.detectors.pack import CARD, Origin, PackFile, all_terms
from fusion_perception.detectors.pillar_fusion.pack import PillarFusionPack
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated, write_yaml
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.tools.import_model.known_scene import KnownScene

NETWORK = "imported.onnx"
MIN_FITTED_SHARE = 0.5


def write_pack(
    converted: Converted, source: str, licence: str, fusion: PillarFusionPack, folder: Path, say: Callable[[str], None]
) -> ImportedCard:
    origin = Origin(
        licence=all_terms(licence, fusion.card.origin.licence),
        derived_from=(f"{source} ({licence})", *fusion.card.origin.derived_from),
        runs=fusion.card.origin.runs,
    )
    values = converted.values | {
        "format_version": 3,
        "classes": list(dict.fromkeys(converted.classes)),
        "channels": [row.name for row in converted.classes],
        "origin": origin,
        "network": PackFile(name=NETWORK, sha256=hashlib.sha256(converted.graph).hexdigest()),
        "fusion": fusion.card,
    }
    readings = ({}, *converted.other_readings)
    cards = [validated(converted.card_type, values | reading, source) for reading in readings]
    scene = KnownScene.load()
    try:
        network = OnnxNetwork(converted.graph)
        fitted = [scene.cars_fitted(propose(card, network, scene.frame)) for card in cards]
    except Exception as error:  # ONNX Runtime has an error class for each cause
        raise PerceptionError(f"{source} does not run on a sweep: {error!s:.300}. Check its config.") from None

    enough = MIN_FITTED_SHARE * len(scene.cars)
    best = fitted.index(max(fitted)) if max(fitted) >= enough else 0
    for key, value in readings[best].items():
        say(f"Its boxes fit a known scene only with {key}: {value}, so {CARD} says so.")
    result = f"On a known scene, its boxes sit on the points of {fitted[best]} of {len(scene.cars)} cars."
    if fitted[best] < enough:
        result = (
            f"warning: {result} Its axes, sizes or ground height may follow another convention, or the config may be "
            "another model's. Look at `detect --video` on a recording of your own before you drive on it."
        )
    say(result)

    (folder / NETWORK).write_bytes(converted.graph)
    for file in fusion.files:
        (folder / file.name).write_bytes(fusion.read(file))
    write_yaml(cards[best], folder / CARD)
    return cards[best]
