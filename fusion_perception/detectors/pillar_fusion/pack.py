"""This architecture's part of a pack: up to four networks, as ONNX and as weights for further training."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, model_validator

from fusion_perception.config.classes import NAME_PATTERN, STANDARD
from fusion_perception.detectors.pack import CARD, Card, Pack, PackFile, load_pack
from fusion_perception.detectors.pillar_fusion import bev, camera, classifier, pillars, refiner, windows
from fusion_perception.detectors.pillar_fusion.heads import CLASSES
from fusion_perception.detectors.pillar_fusion.late import FEATURES, LATE_FEATURES
from fusion_perception.detectors.pillar_fusion.refiner_groups import GROUP_POINTS
from fusion_perception.detectors.settings import DEFAULT_RANGE_M, RANGE_M
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, validated

INPUT = "input"
OUTPUT = "peaks"
PARTS_OUTPUT = "parts"  # the second, of a camera network with a head for regions
Role = Literal["camera", "fusion", "refiner", "classifier"]
ROLES: tuple[Role, ...] = ("camera", "fusion", "refiner", "classifier")
LOWERED_ON_GPU: tuple[Role, ...] = ("camera", "fusion")  # the others are small, and work on centimetres
RANGES_KEY = "conv_input_ranges"  # in a `cpu` graph's metadata: JSON, by the names of the kernels in `weights`


class InputShapes(Strict):
    """TensorRT tunes for the usual shape, and accepts any between the other two."""

    smallest: tuple[int, int, int, int]
    usual: tuple[int, int, int, int]
    largest: tuple[int, int, int, int]


class NetworkCard(Strict):
    onnx: PackFile
    weights: PackFile | None  # None for another's network, which `source` names
    input: InputShapes
    steps: int
    cpu: PackFile | None = None  # the same network, fast on a CPU: INT8, and for fusion on active cells alone
    source: str | None = None
    linked: bool = False  # whether `onnx`, `fp16` and `int8` read their matrices from `weights`, and take image batches
    fp16: PackFile | None = None  # these two are for TensorRT
    int8: PackFile | None = None

    @property
    def files(self) -> list[PackFile]:
        return [file for file in (self.onnx, self.weights, self.cpu, self.fp16, self.int8) if file]


class Encoding(Strict):
    """How inputs are prepared and outputs read. A pack must agree with the code on all of it."""

    classes: tuple[str, ...] = CLASSES
    cell_m: float = pillars.CELL_M
    pillar_channels: int = pillars.CHANNELS
    focal_px: float = camera.FOCAL_PX
    refiner_points: int = refiner.POINTS


Likes = dict[Annotated[str, Field(pattern=NAME_PATTERN)], Literal["car", "truck", "pedestrian", "cyclist"]]
Calibration = dict[
    classifier.Group,
    Annotated[tuple[float, ...], Field(min_length=classifier.EVIDENCE, max_length=classifier.EVIDENCE)],
]
Width = Annotated[float, Field(ge=0.25, le=4)]


class OwnClasses(Strict):
    like: Likes  # for each, the built-in class whose proposals it is told from
    namer: NetworkCard


class PillarFusionCard(Card):
    model_config = ConfigDict(extra="forbid")

    architecture: Literal["pillar_fusion"]
    encoding: Encoding
    camera: NetworkCard | None
    fusion: NetworkCard
    refiner: NetworkCard
    classifier: NetworkCard | None = None
    calibration: Calibration = {}  # of the scores. The classifier has no say until a group has its weights.
    sparse: bool = False  # whether the fusion network was trained on active cells alone
    radar: bool = True  # and with radar
    width: Width = 1.0  # its channels, as a multiple of the usual
    own_classes: OwnClasses | None = None
    # The weights of these two stages.
    late: Annotated[tuple[float, ...], Field(min_length=LATE_FEATURES, max_length=LATE_FEATURES)] | None = None
    feature: Annotated[tuple[float, ...], Field(min_length=FEATURES, max_length=FEATURES)] | None = None

    @model_validator(mode="after")
    def _fits_the_code(self) -> PillarFusionCard:
        if self.encoding != Encoding():
            raise ValueError(f"it asks for {self.encoding}, but its format means {Encoding()}; export it again")
        if self.calibration and not self.classifier:
            raise ValueError("calibration belongs to a classifier, and there is none")
        found = {*built_in_classes(self.classifier is not None), *(self.own_classes.like if self.own_classes else ())}
        if found != {row.name for row in self.classes}:
            raise ValueError(f"classes must list what the networks find: {', '.join(sorted(found))}")
        return self


def built_in_classes(has_classifier: bool) -> tuple[str, ...]:
    return tuple(name for name in STANDARD.names if name != "unknown") if has_classifier else CLASSES


INPUT_SHAPES: dict[Role, InputShapes] = {
    "camera": InputShapes(
        smallest=(1, 3, camera.SIDE_PX[0], camera.SIDE_PX[0]),
        usual=(1, 3, 384, 832),
        largest=(1, 3, camera.SIDE_PX[1], camera.SIDE_PX[1]),
    ),
    "fusion": InputShapes(
        smallest=bev.grid_shape(RANGE_M[0]),
        usual=bev.grid_shape(DEFAULT_RANGE_M),
        largest=bev.grid_shape(RANGE_M[1]),
    ),
    "refiner": InputShapes(
        smallest=(1, 1, GROUP_POINTS[0], refiner.FEATURES),
        usual=(1, 48, refiner.POINTS, refiner.FEATURES),
        largest=(1, bev.PEAKS, refiner.POINTS, refiner.FEATURES),
    ),
    "classifier": InputShapes(
        smallest=(1, *windows.SHAPE),
        usual=(48, *windows.SHAPE),
        largest=(classifier.MAX_CANDIDATES, *windows.SHAPE),
    ),
}


@dataclass(frozen=True)
class PillarFusionPack(Pack):
    card: PillarFusionCard

    @staticmethod
    def of(pack: Pack) -> PillarFusionPack:
        if pack.card.architecture != "pillar_fusion":
            raise PerceptionError(
                f"{pack.folder} has the architecture {pack.card.architecture!r}, and this takes only pillar_fusion. "
                "Name another pack, such as default."
            )
        return PillarFusionPack(pack.folder, validated(PillarFusionCard, pack.card.model_dump(), pack.folder / CARD))

    @property
    def grid_form(self) -> bev.Form:
        """What the fusion network's `onnx` takes."""
        return "marked grid" if self.card.sparse else "grid"

    @property
    def roles(self) -> tuple[Role, ...]:
        return tuple(role for role in ROLES if getattr(self.card, role))

    @property
    def knows_radar(self) -> bool:
        return self.card.radar and self.grid_form in bev.RADAR_FORMS

    @property
    def likes(self) -> Likes:
        return self.card.own_classes.like if self.card.own_classes else {}

    @property
    def files(self) -> list[PackFile]:
        networks = [self.network(role) for role in self.roles]
        if self.card.own_classes:
            networks.append(self.card.own_classes.namer)
        return [file for network in networks for file in network.files]

    def graph(self, network: NetworkCard, file: PackFile | None = None) -> Path:
        """The path of its fp32 graph or of another, once that and the weights that it reads match their hashes."""
        if network.linked and network.weights:
            self.read(network.weights)
        return self.checked_path(file or network.onnx)

    def network(self, role: Role) -> NetworkCard:
        network: NetworkCard = getattr(self.card, role)
        return network

    def weights(self, role: Role) -> PackFile:
        network = self.network(role)
        if network.weights is None:
            raise PerceptionError(
                f"The {role} network of {self.folder} is {network.source}, held as ONNX with no weights for torch. "
                "Run it with --backend onnxruntime or tensorrt. To train or export, start from the pack that it was "
                "made from, and then repeat `export --camera`."
            )
        return network.weights


def load_pillar_fusion_pack(name_or_folder: str) -> PillarFusionPack:
    return PillarFusionPack.of(load_pack(name_or_folder))
