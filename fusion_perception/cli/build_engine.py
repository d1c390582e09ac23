"""`build-engine`"""

from typing import Annotated

from typer import Option

from fusion_perception.cli.common import ModelOption, say
from fusion_perception.detectors.pillar_fusion.gpu.engines import Engines
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import validated


def build_engine(
    model: ModelOption = "default",
    precision: Annotated[str, Option(help="auto (which is fp16), fp32, fp16 or int8.")] = "auto",
) -> None:
    """Build a pack's TensorRT engines now, so that the first start need not. Prints their paths."""
    settings = validated(DetectorSettings, {"model": model, "precision": precision}, "Options")
    pack = load_pillar_fusion_pack(settings.model)
    engines = Engines(pack, settings.precision, say)
    for role in pack.roles:
        engines.plan(role)
        if not engines.path(role).exists():
            raise PerceptionError(f"The {role} engine was built but not stored.")
        print(engines.path(role))
