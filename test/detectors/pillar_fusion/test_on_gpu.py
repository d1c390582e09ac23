"""`make test-gpu`: each backend and precision on a real GPU, against the CPU."""

import gc
from dataclasses import replace

import pytest
from detectors.pillar_fusion.agreement import PRECISIONS, assert_near
from detectors.pillar_fusion.simulated_gpu import has_gpu

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.runner import OfflineRunner
from support import Memory, sample_messages

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not has_gpu(), reason="no GPU is present")]
CASES = [("torch", "fp32"), *(("tensorrt", precision) for precision in PRECISIONS)]


@pytest.mark.parametrize(("backend", "precision"), CASES)
def test_it_gives_the_cpus_boxes(backend, precision):
    gc.collect()  # the last case's engines
    said = []
    gpu = load_detector(DetectorSettings(backend=backend, precision=precision), said.append)
    cpu = load_detector(DetectorSettings(backend="onnxruntime", precision="fp32"), print)
    assert gpu.backend.startswith(("TensorRT", "torch on")), f"Is torch built for CUDA? {said}"
    frames = list(OfflineRunner(Memory(sample_messages(3)), Rig()).calibrated())
    # A shape runs plainly, is recorded, and is replayed. Then the batch changes.
    for frame in [*frames, *(replace(frames[0], cameras=frames[0].cameras * count) for count in (6, 6, 0, 9))]:
        got, expected = gpu.detect(frame), cpu.detect(frame)
        assert got.diagnostics == expected.diagnostics
        assert_near(got.boxes, expected.boxes, precision)
    assert not [line for line in said if "without a CUDA graph" in line]
