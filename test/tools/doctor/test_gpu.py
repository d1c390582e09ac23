"""`doctor --gpu`, with no GPU and on the simulated one."""

import gc

import pytest

from support import cli

pytestmark = pytest.mark.slow


def test_with_no_gpu_it_says_so():
    from detectors.pillar_fusion.simulated_gpu import has_gpu

    if has_gpu():
        pytest.skip("there is a GPU")
    done = cli("doctor", "--gpu")
    assert done.returncode == 1 and "There is no GPU to examine" in done.stderr and "Traceback" not in done.stderr


def test_it_passes_a_sound_engine_and_fails_one_that_is_wrong_or_lost(monkeypatch, gpu_kernels):
    from detectors.pillar_fusion.simulated_gpu import simulate

    from fusion_perception.tools.doctor import gpu as doctor

    gc.collect()  # the buffers of earlier tests
    gpu = simulate(monkeypatch, gpu_kernels)
    for name, value in {"COMPARED_FRAMES": 1, "UNTIMED_RUNS": 0, "TIMED_RUNS": 1, "CAMERA_COUNTS": (1,)}.items():
        monkeypatch.setattr(doctor, name, value)
    load_detector = doctor.load_detector

    def with_faults(settings, report):
        detector = load_detector(settings.model_copy(update={"range_m": 30}), report)
        if settings.precision == "fp16":
            sound = gpu.contexts["refiner"].network
            gpu.contexts["refiner"].network = lambda inputs: sound(inputs) + 0.5
        if settings.precision == "int8":
            gpu.contexts["fusion"].set_input_shape = lambda *_: False
        return detector

    monkeypatch.setattr(doctor, "load_detector", with_faults)
    report = doctor.examine_gpu("simulated", "1.0", print)
    sound, wrong, lost = report.results
    assert sound.error is None and sound.agreeing == sound.boxes > 10 and sound.latencies[0].p50_ms > 0
    assert "Do not use this precision" in wrong.error and "GPU was lost" in lost.error
    assert "GPU: Simulated, sm86, with a driver for CUDA 12.6" in report.text() and "fp16: FAILED" in report.text()
