"""Model packs: a folder with ONNX files, weights for further training, and `model.yaml`."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fusion_perception.detectors.pillar_fusion import bev, camera, pillars, refiner
from fusion_perception.detectors.pillar_fusion.late import FEATURES
from fusion_perception.errors import PerceptionError
from fusion_perception.files import Strict, read_yaml
from fusion_perception.geometry.boxes import CLASSES, NAME_PATTERN
from fusion_perception.shipped import shipped

CARD = "model.yaml"
INPUT = "input"
OUTPUT = "peaks"
Role = Literal["camera", "fusion", "refiner"]
ROLES: tuple[Role, ...] = ("camera", "fusion", "refiner")
Shape = tuple[int, int, int, int]
Precision = Literal["auto", "fp32", "fp16", "int8"]
RANGES_KEY = "conv_input_ranges"  # in a `cpu` graph's metadata: JSON, by the names of the kernels in `onnx`


class PackFile(Strict):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    sha256: str


class InputShapes(Strict):
    """TensorRT tunes for the usual shape, and accepts any between the other two."""

    smallest: Shape
    usual: Shape
    largest: Shape


class NetworkCard(Strict):
    onnx: PackFile
    weights: PackFile | None  # None for another's network, which `source` names
    input: InputShapes
    steps: int
    cpu: PackFile | None = None  # the same network, fast on a CPU: INT8, and for fusion on active cells alone
    source: str | None = None


class Encoding(Strict):
    """How inputs are prepared and outputs read. A pack must agree with the code on all of it."""

    classes: tuple[str, ...] = CLASSES
    cell_m: float = pillars.CELL_M
    pillar_channels: int = pillars.CHANNELS
    focal_px: float = camera.FOCAL_PX
    refiner_points: int = refiner.POINTS


class TrainingRun(Strict):
    data: str
    command: str


class Origin(Strict):
    licence: str
    derived_from: tuple[str, ...]
    runs: tuple[TrainingRun, ...]  # oldest first: each started from the weights of the one before


Likes = dict[Annotated[str, Field(pattern=NAME_PATTERN)], Literal["car", "truck", "pedestrian", "cyclist"]]
Width = Annotated[float, Field(ge=0.25, le=4)]


class OwnClasses(Strict):
    like: Likes  # for each, the built-in class as which it is found and tracked
    namer: NetworkCard


class Card(Strict):
    format_version: Literal[1, 2]
    origin: Origin
    encoding: Encoding
    camera: NetworkCard | None
    fusion: NetworkCard
    refiner: NetworkCard
    sparse: bool = False  # whether the fusion network was trained on active cells alone
    radar: bool = True  # and with radar
    width: Width = 1.0  # its channels, as a multiple of the usual
    own_classes: OwnClasses | None = None
    late: Annotated[tuple[float, ...], Field(min_length=FEATURES, max_length=FEATURES)] | None = None  # its weights
    scores: dict[str, float] = {}


INPUT_SHAPES: dict[Role, InputShapes] = {
    "camera": InputShapes(
        smallest=(1, 3, camera.SIDE_PX[0], camera.SIDE_PX[0]),
        usual=(1, 3, 384, 832),
        largest=(1, 3, camera.SIDE_PX[1], camera.SIDE_PX[1]),
    ),
    "fusion": InputShapes(
        smallest=bev.grid_shape(bev.RANGE_M[0]),
        usual=bev.grid_shape(bev.DEFAULT_RANGE_M),
        largest=bev.grid_shape(bev.RANGE_M[1]),
    ),
    "refiner": InputShapes(
        smallest=(1, 1, refiner.POINTS, refiner.FEATURES),
        usual=(1, 48, refiner.POINTS, refiner.FEATURES),
        largest=(1, bev.PEAKS, refiner.POINTS, refiner.FEATURES),
    ),
}


@dataclass(frozen=True)
class Pack:
    folder: Path
    card: Card

    @property
    def grid_form(self) -> bev.Form:
        """What the fusion network's `onnx` takes."""
        return "format 1" if self.card.format_version == 1 else "marked grid" if self.card.sparse else "grid"

    @property
    def roles(self) -> tuple[Role, ...]:
        return ROLES if self.card.camera else ROLES[1:]

    @property
    def knows_radar(self) -> bool:
        return self.card.radar and self.grid_form in bev.RADAR_FORMS

    @property
    def likes(self) -> Likes:
        return self.card.own_classes.like if self.card.own_classes else {}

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

    def read(self, file: PackFile) -> bytes:
        path = self.folder / file.name
        if not path.is_file():
            raise PerceptionError(f"{path} is missing. Copy the whole model pack again.")
        data = path.read_bytes()
        if hashlib.sha256(data).hexdigest() != file.sha256:
            raise PerceptionError(f"{path} does not match its hash in {CARD}. Copy or export the model pack again.")
        return data


def all_terms(*licences: str) -> str:
    return " AND ".join(sorted({part for licence in licences for part in licence.split(" AND ") if part}))


def load_pack(name_or_folder: str) -> Pack:
    """A shipped pack's name wins over a folder of that name, which `./NAME` still reaches."""
    packs = {path.parent.name: path.parent for path in sorted(shipped("models").glob(f"*/{CARD}"))}
    folder = packs.get(name_or_folder, Path(name_or_folder).expanduser())
    if not (folder / CARD).is_file():
        raise PerceptionError(
            f"No model pack {name_or_folder!r}. Name a folder that holds {CARD}, or one of: {', '.join(packs)}."
        )
    card = read_yaml(Card, folder / CARD)
    expected = Encoding(pillar_channels=pillars.FORMAT_1_CHANNELS) if card.format_version == 1 else Encoding()
    if card.encoding != expected:
        raise PerceptionError(
            f"{folder / CARD} asks for {card.encoding}, but its format means {expected}. Export it again."
        )
    return Pack(folder, card)
