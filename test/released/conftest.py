"""What release 0.2.0 stored must open whole.

That release wrote everything in `files`, from simulated drives. Never renew those files with newer code.

    bags            simulate, with a 32-beam LiDAR and a small camera
    results         detect bags --model simulated; eval gave scores.json for them
    labels          label; then three cars in the first two frames were renamed `taxi`
    scenes          label --export, without the point clouds and the images
    own_classes     train --from simulated, with only the own classes trained; and what detect gave with that pack
    doctor          doctor, on the bag with the LiDAR's pitch stated 10 degrees off
    calibrated      calibrate, on the sample drive with the camera's yaw stated 2 degrees off
    corrections     the store of a live run, given 1 degree and 40 ms for that camera

Its code and its networks are large, so they come from the history.
"""

import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from fusion_perception.tools.batch.sources import BatchInput
from support import ROOT

RELEASE = "bf2e606"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The release's package and packs."""
    command = ["git", "archive", RELEASE, "fusion_perception", "models", "package.xml"]
    archived = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archived.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def stored(tmp_path):
    """A copy of the files that a test may change."""
    return shutil.copytree(Path(__file__).with_name("files"), tmp_path / "stored")


@pytest.fixture
def stored_in_place(stored):
    """The copy, as if the release had run there.

    A bag's folder is named by a hash of the bag's path, and done.json holds times of modification. Git keeps neither.
    """
    name = BatchInput("bag", stored / "bags/drive_0000").folder_name()
    for manifest in list(stored.rglob("done.json")):
        folder = manifest.parent
        for file, stamp in json.loads(manifest.read_text())["files"].items():
            if stamp:
                _, modified_ns = stamp
                os.utime(folder / file, ns=(modified_ns, modified_ns))
        folder.rename(folder.with_name(name))
    summary = stored / "results/summary.json"
    summary.write_text(summary.read_text().replace(folder.name, name))
    return stored
