"""The wedges and crops of a run, and how often each wedge is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.datasets import SIMULATION
from fusion_perception.recordings.sample import Sample
from fusion_perception.runtime import Network
from fusion_perception.training.augment import Augmenter
from fusion_perception.training.backgrounds import BACKGROUNDS
from fusion_perception.training.data import SIMULATED_DRIVE, frame_weights
from fusion_perception.training.loaders import mapped
from fusion_perception.training.scenes import Crop, TrainingScene, crops_of, load_scenes

MAX_SIMULATED_SHARE = 0.35  # of the draws. Simulation buys recall, and real clutter buys precision.
MAX_CITY_SHARE = 0.5  # with no public data set, whose many streets would teach more
BACKGROUND_SHARE = 0.08
ONLY_REAL_SHARE = 0.25  # for backgrounds, where all else is simulated
MIN_RADAR_SHARE = 0.18  # of the draws, where any wedge has a radar, so that other data does not crowd it out


@dataclass(frozen=True, eq=False)
class SceneMix:
    scenes: list[TrainingScene]
    weights: Array
    crops: list[Crop]

    @staticmethod
    def load(samples: list[Sample], crops: list[Crop], loaders: int = 0) -> SceneMix:
        """Unless some of the given crops have labelled boxes, the scenes' own objects are cut out."""
        wedges = mapped(load_scenes, samples, loaders)
        counts = [len(part) for part in wedges]
        scenes = [scene for part in wedges for scene in part]
        # A LiDAR that does not see all round leaves quarters that are nearly empty.
        filled = [len(scene.points) / max(len(other.points) for other in part) for part in wedges for scene in part]
        weights = np.repeat(frame_weights(samples), counts) * np.minimum(filled, 0.5) ** 2
        simulated = np.repeat([sample.drive == SIMULATED_DRIVE for sample in samples], counts)
        heard = np.array([len(scene.radar) > 0 for scene in scenes])
        real = [s.source for s in samples if s.labels and len(s.labels.boxes) and s.source.name != SIMULATION.name]
        has_data_set = not all(source.any_class for source in real)
        max_share = MAX_SIMULATED_SHARE if has_data_set else MAX_CITY_SHARE if real else 1
        weights = _with_share(weights, simulated, min(simulated.mean(), max_share))
        is_background = np.repeat([sample.drive.startswith(BACKGROUNDS) for sample in samples], counts)
        weights = _with_share(weights, is_background, BACKGROUND_SHARE if real else ONLY_REAL_SHARE)
        weights = _with_share(weights, heard, max(weights[heard].sum() / weights.sum(), MIN_RADAR_SHARE))
        if not any(crop.origin == "labelled" for crop in crops):
            crops = crops + crops_of(list(compress(scenes, ~simulated)))
        made = mapped(lambda scene: crops_of([scene], "simulated"), list(compress(scenes, simulated)), loaders)
        return SceneMix(scenes, weights, crops + [crop for part in made for crop in part])

    def augmenter(self, proposer: Network | None, lacking: Sequence[int] = ()) -> Augmenter:
        return Augmenter(self.scenes, self.weights, self.crops, proposer, lacking)


def _with_share(weights: Array, part: Array, share: float) -> Array:
    """The weights, scaled so that this part has that share of them."""
    if part.all() or not part.any():
        return weights
    return np.asarray(weights * np.where(part, share / weights[part].sum(), (1 - share) / weights[~part].sum()))
