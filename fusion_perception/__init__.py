"""3D boxes from cameras, LiDARs and radars."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusion_perception.api.perception import Perception
    from fusion_perception.api.results import DetectedObject, Result
    from fusion_perception.errors import PerceptionError
    from fusion_perception.pipeline import perceive

__version__ = "0.3.0.dev0"
__all__ = ["DetectedObject", "Perception", "PerceptionError", "Result", "__version__", "perceive"]

# Both libraries report home by default, and read these as they are imported. ONNX Runtime's API call is not enough.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_MODULES = {
    "Perception": "api.perception",
    "DetectedObject": "api.results",
    "Result": "api.results",
    "PerceptionError": "errors",
    "perceive": "pipeline",
}


def __getattr__(name: str) -> Any:
    """On first use, since launch files import this package under a Python that has none of its libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
