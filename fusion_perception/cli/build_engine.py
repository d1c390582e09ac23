"""`build-engine`"""

from fusion_perception.cli.common import ModelOption, say
from fusion_perception.errors import PerceptionError
from fusion_perception.inference.engines import Engines
from fusion_perception.inference.pack import ROLES, load_pack


def build_engine(model: ModelOption = "default") -> None:
    """Build a pack's TensorRT engines now, so that the first start need not. Prints their paths."""
    pack, engines = load_pack(model), Engines(say)
    for role in ROLES:
        engines.plan(pack, role)
        if not engines.path(pack, role).exists():
            raise PerceptionError(f"The {role} engine was built but not stored.")
        print(engines.path(pack, role))
