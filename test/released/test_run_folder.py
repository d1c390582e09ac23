"""A training run that the release's own code began, and that was killed."""

import os
import subprocess

import pytest

from fusion_perception.detectors.pack import load_pack
from support import COMMAND, ROOT, cli

pytestmark = pytest.mark.slow
TRAIN = ("train", "labels", "--from", "simulated", "--rehearsal", "0", "--minutes", "1", "--out", "run")


def train_until_a_checkpoint(code, folder):
    """Returns the checkpoint. A line of progress follows each one."""
    import torch

    environment = os.environ | {"PYTHONPATH": str(code)}
    with subprocess.Popen([*COMMAND, *TRAIN], cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as run:
        try:
            for line in run.stderr:
                print(line, end="")
                if line.startswith("fusion:"):
                    break
            else:
                pytest.fail("`train` ended before its first checkpoint")
        finally:
            run.kill()
    return torch.load(folder / "run/checkpoints/fusion.pt", weights_only=True)


def test_it_resumes_and_exports_with_its_steps_its_weights_and_its_own_class(stored, release):
    import torch
    from safetensors.torch import load_file

    stopped = train_until_a_checkpoint(release, stored)
    assert stopped["format_version"] == 2
    assert "\nclasses:" not in (stored / "run/checkpoints/run.yaml").read_text(), "newer code wrote the run"

    resumed = train_until_a_checkpoint(ROOT, stored)
    assert resumed["steps"] > stopped["steps"] > 0
    assert resumed["seconds"] >= stopped["seconds"] + 2  # Checkpoints lie 2 s apart, so it did not begin again.

    assert cli("export", "run", "--out", "pack", cwd=stored).returncode == 0
    pack = load_pack(str(stored / "pack"))
    assert pack.classes.label("taxi") == 8
    assert pack.classes["taxi"].motion == "car"
    assert pack.card.origin.runs[-1].command == " ".join(["fusion-perception", *TRAIN])
    for name, weights in load_file(stored / "pack/fusion.safetensors").items():
        torch.testing.assert_close(weights, resumed["averaged"][name].to(weights.dtype))
