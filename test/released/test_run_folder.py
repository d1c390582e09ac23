"""A training run that the release's own code began, and that was killed."""

import os
import subprocess
import sys

import pytest

from fusion_perception.detectors.pack import load_pack
from support import ROOT, cli

pytestmark = pytest.mark.slow
TRAIN = ("train", "labels", "--from", "simulated", "--rehearsal", "0", "--out", "run")
WITH_A_CHECKPOINT_AT_EVERY_STEP = """
import runpy
from fusion_perception.training import loop
loop.CHECKPOINT_EVERY_S = (0, 0)
runpy.run_module("fusion_perception", run_name="__main__")
"""


def train_until_a_checkpoint(code, folder, arguments=TRAIN):
    """Returns the first line of progress, which follows a checkpoint, and the checkpoint that is left."""
    import torch

    command = [sys.executable, "-c", WITH_A_CHECKPOINT_AT_EVERY_STEP, *arguments]
    # One step on these few points takes less time than compiling the kernels.
    environment = os.environ | {"PYTHONPATH": str(code), "NUMBA_DISABLE_JIT": "1"}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as run:
        try:
            for line in run.stderr:
                print(line, end="")
                if line.startswith("fusion:"):
                    break
            else:
                pytest.fail("`train` ended before its first checkpoint")
        finally:
            run.kill()
    return line, torch.load(folder / "run/checkpoints/fusion.pt", weights_only=True)


def test_it_resumes_and_exports_with_its_steps_its_weights_and_its_own_class(stored, release):
    import torch
    from safetensors.torch import load_file

    _, stopped = train_until_a_checkpoint(release, stored)
    assert stopped["format_version"] == 2
    assert "\nclasses:" not in (stored / "run/checkpoints/run.yaml").read_text(), "newer code wrote the run"

    progress, resumed = train_until_a_checkpoint(ROOT, stored)
    assert f"step {stopped['steps'] + 1}," in progress
    assert resumed["seconds"] > stopped["seconds"]

    assert cli("export", "run", "--out", "pack", cwd=stored).returncode == 0
    pack = load_pack(str(stored / "pack"))
    assert pack.classes.label("taxi") == 8
    assert pack.classes["taxi"].motion == "car"
    assert pack.card.origin.runs[-1].command == " ".join(["fusion-perception", *TRAIN])
    for name, weights in load_file(stored / "pack/fusion.safetensors").items():
        torch.testing.assert_close(weights, resumed["averaged"][name].to(weights.dtype))


def test_it_resumes_although_the_shipped_pack_that_it_began_with_has_grown_wider(stored, release):
    arguments = [*(word.replace("simulated", "default") for word in TRAIN), "--networks", "fusion"]
    _, stopped = train_until_a_checkpoint(release, stored, arguments)
    progress, resumed = train_until_a_checkpoint(ROOT, stored, arguments)
    assert f"step {stopped['steps'] + 1}," in progress
    assert len(resumed["averaged"]["fine.0.0.weight"]) == 32 and load_pack("default").card.width > 1
