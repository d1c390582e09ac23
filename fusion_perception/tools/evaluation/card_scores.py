"""A run's headline scores, written into its pack's card."""

from __future__ import annotations

from collections.abc import Mapping

from ruamel.yaml import YAML

from fusion_perception.detectors.pack import CARD, Pack
from fusion_perception.files import read_text
from fusion_perception.tools.evaluation.scores import Scores


def headline(name: str, scores: Mapping[str, Scores]) -> dict[str, float]:
    """Each class's AP under each protocol that has one. KITTI's is the moderate 3D AP."""
    found = {}
    for protocol, table in scores.items():
        for row, values in table.rows.items():
            key = "3d_r40" if row.endswith(" moderate") else "ap"
            if values.get("objects") and (value := values.get(key)) is not None:
                found[f"{name}_{protocol}_{row}_{key}".replace(" ", "_")] = round(float(value), 1)
    return found


def write_card_scores(pack: Pack, scores: Mapping[str, float]) -> None:
    """The card's other scores stay, and so do a user's comments."""
    yaml = YAML()
    yaml.width = 4096
    path = pack.folder / CARD
    card = yaml.load(read_text(path))
    card["scores"] = {**pack.card.scores, **scores}
    partial = path.with_suffix(".partial")
    yaml.dump(card, partial)
    partial.replace(path)
