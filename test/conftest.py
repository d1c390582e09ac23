import fcntl
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from support import ROOT, cli, foreign_environment, read_lines, unavailable

DATA = Path(os.environ.get("FUSION_PERCEPTION_DATA", ROOT.parent / "shared/data"))
CACHE = Path.home() / ".cache/fusion_perception"
UNPACKED = CACHE / "test-data"

# DDS stays on loopback, in a domain of this run's own.
os.environ.update(
    ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_STATIC_PEERS="", ROS_DOMAIN_ID=str(40 + os.getpid() % 60)
)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
_ROS_HOME = tempfile.TemporaryDirectory()  # the nodes keep logs and corrections there
os.environ["ROS_HOME"] = _ROS_HOME.name
# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if "unpacked" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def unpacked():
    def unpack(*archives):
        if not (DATA / "unpack").exists():
            unavailable(f"the real recordings are not in {DATA}; set FUSION_PERCEPTION_DATA")
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / "unpacking").open("w") as lock:  # two runs may go side by side
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run([sys.executable, DATA / "unpack", UNPACKED, *archives], check=True)
        return UNPACKED

    return unpack


@pytest.fixture(scope="session")
def kitti(unpacked):
    return unpacked("kitti-labels", "kitti-drives") / "kitti"


@pytest.fixture(scope="session")
def rigs(unpacked):
    return unpacked("other-rigs")


@pytest.fixture(scope="session")
def astyx(rigs, tmp_path_factory):
    """Every 20th frame, since all of them take half a minute to unpack."""
    folder = tmp_path_factory.mktemp("astyx")
    with tarfile.open(DATA / "astyx.tar.xz", "r|xz") as whole, tarfile.open(folder / "few", "w:xz", preset=0) as few:
        for member in whole:
            if (name := Path(member.name).name.partition(".")[0]).isdecimal() and int(name) % 20 == 0:
                few.addfile(member, whole.extractfile(member))
    runpy.run_path(str(DATA / "unpack"))["unpack"](folder / "few", folder)
    return folder / "astyx"


@pytest.fixture(scope="session")
def reference_python():
    """The Python of a kept venv, for a reference whose pins conflict with ours. Arguments are pip's."""

    def python(name, *installs):
        folder = CACHE / f"{name}-{sys.version_info.minor}"
        if not (folder / "ready").exists() or (folder / "ready").read_text() != repr(installs):
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", "--no-compile"]
            for arguments in installs:
                if subprocess.run([*pip, *arguments.split()], env=foreign_environment()).returncode:
                    unavailable(f"pip could not install {arguments}")
            (folder / "ready").write_text(repr(installs))
        return folder / "bin/python"

    return python


@pytest.fixture(scope="session")
def drive_bag(kitti, tmp_path_factory):
    """KITTI drive 0009, which no model has seen."""
    bag = tmp_path_factory.mktemp("drive") / "drive_0009"
    assert cli("convert", kitti / "raw/2011_09_26/2011_09_26_drive_0009_sync", bag).returncode == 0
    return bag


@pytest.fixture(scope="session")
def drive_lines(drive_bag):
    assert cli("detect", drive_bag, "--out", drive_bag.parent / "out").returncode == 0
    return read_lines(drive_bag.parent / "out")


@pytest.fixture(scope="session")
def sample_lines(tmp_path_factory):
    out = tmp_path_factory.mktemp("sample")
    assert cli("detect", SAMPLE_DRIVE, "--out", out, "--range-m", 30).returncode == 0
    return read_lines(out)


@pytest.fixture(scope="session")
def detector():
    return load_detector(DetectorSettings(backend="onnxruntime", range_m=40), print)


@pytest.fixture(scope="session")
def gpu_kernels(tmp_path_factory):
    """The CUDA kernels, compiled for the simulated GPU."""
    from detectors.pillar_fusion.simulated_gpu import compile_for_cpu

    return compile_for_cpu(tmp_path_factory.mktemp("kernels"))
