"""The finder on an NVIDIA GPU. Importing this file imports neither CUDA nor TensorRT."""

from fusion_perception.errors import PerceptionError


class GpuError(PerceptionError):
    """The GPU, its driver or an engine failed. The CPU could still do the work."""
