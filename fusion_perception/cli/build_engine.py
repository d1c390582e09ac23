"""`build-engine`"""

from typing import Annotated

from typer import Option

from fusion_perception.cli.common import ModelOption, say
from fusion_perception.detectors.imported.card import fusion_pack_of
from fusion_perception.detectors.imported.session import engine_of
from fusion_perception.detectors.loading import imported_card
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.pillar_fusion.gpu.engines import built_engines
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated
from fusion_perception.runtime.gpu.builder import Builder


def build_engine(
    model: ModelOption = "default",
    precision: Annotated[str, Option(help="auto (which is fp16), fp32, fp16 or int8.")] = "auto",
) -> None:
    """Build a pack's TensorRT engines now, so that the first start need not. Prints their paths."""
    settings = validated(DetectorSettings, {"model": model, "precision": precision}, "Options")
    whole = load_pack(settings.model)
    builder = Builder(say)
    engines = list(built_engines(fusion_pack_of(whole), settings.precision, builder).values())
    if card := imported_card(whole):
        engines.insert(0, engine_of(card, whole, settings.precision, builder))
        engines[0].plan()
    for engine in engines:
        if not engine.path.exists():
            raise PerceptionError(f"The {engine.name} was built but not stored.")
        print(engine.path)
