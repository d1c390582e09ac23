"""`build-engine`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fusion_perception.cli.common import ModelOption, say
from fusion_perception.detectors.imported.card import fusion_pack_of
from fusion_perception.detectors.imported.session import engine_of
from fusion_perception.detectors.loading import imported_card
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.pillar_fusion.gpu.engines import Engines
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated


def build_engine(
    model: ModelOption = "default",
    precision: Annotated[str, Option(help="auto (which is fp16), fp32, fp16 or int8.")] = "auto",
) -> None:
    """Build a pack's TensorRT engines now, so that the first start need not. Prints their paths."""
    settings = validated(DetectorSettings, {"model": model, "precision": precision}, "Options")
    whole = load_pack(settings.model)
    if card := imported_card(whole):
        engine = engine_of(card, whole.read(card.network), say)
        engine.plan()
        _print_stored(card.architecture, engine.path)
    pack = fusion_pack_of(whole)
    engines = Engines(pack, settings.precision, say)
    for role in pack.roles:
        engines.plan(role)
        _print_stored(role, engines.path(role))


def _print_stored(name: str, path: Path) -> None:
    if not path.exists():
        raise PerceptionError(f"The {name} engine was built but not stored.")
    print(path)
