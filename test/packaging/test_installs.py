"""The committed tree, installed as users install it. Needs the network."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from support import ROOT, foreign_environment, read_lines, unavailable

pytestmark = pytest.mark.slow
EXECUTABLES = {f"{name}_node" for name in ("ingest", "calibration", "inference", "publisher", "composed", "player")}
# Those that need no extra but `formats`.
CORE_TESTS = (
    *("api", "calibration", "config", "geometry", "health", "ingest", "obstacles", "preprocess", "recordings"),
    "tracking",
    "tools/evaluation",
    "detectors/pillar_fusion/test_fusion.py",
    "detectors/pillar_fusion/test_painting.py",
    "detectors/pillar_fusion/test_stages.py",
    "test_pipeline.py",
)


def run(*command, cwd, **variables):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=foreign_environment() | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def venv(folder, python, *packages):
    run(python, "-m", "venv", folder / "venv", cwd=folder)
    run(folder / "venv/bin/pip", "install", "--quiet", "--no-compile", *packages, cwd=folder)
    return folder / "venv/bin"


def assert_it_detects(command, folder, **variables):
    run(command, "demo", cwd=folder, **variables)
    run(
        command,
        "detect",
        ROOT / "fusion_perception/recordings/sample_drive.mcap",
        "--out",
        "own",
        "--range-m",
        30,
        cwd=folder,
        **variables,
    )
    assert all(line["objects"] for name in ("demo", "own") for line in read_lines(folder / name))
    assert len(read_lines(folder / "own")) == 20 and (folder / "demo/video.mp4").stat().st_size > 1e5


@pytest.fixture
def clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "src/fusion_perception", cwd=tmp_path)
    return tmp_path / "src/fusion_perception"


@pytest.fixture(scope="module")
def python_310(tmp_path_factory):
    found = [shutil.which("python3.10"), *Path.home().glob(".pyenv/versions/3.10*/bin/python")]
    for python in filter(None, found):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:  # a pyenv shim may be unset
            return python
    if not shutil.which("micromamba"):
        unavailable("needs Python 3.10, or micromamba to get it")
    prefix = tmp_path_factory.mktemp("conda") / "python"
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "python=3.10", cwd=prefix.parent)
    return prefix / "bin/python"


def test_from_a_git_url_with_no_extra(tmp_path):
    scripts = venv(tmp_path, sys.executable, f"git+{ROOT.as_uri()}")
    assert_it_detects(scripts / "fusion-perception", tmp_path)
    for command, extra in (("run", "ros"), ("export default --out pack", "train"), ("build-engine", "tensorrt")):
        done = subprocess.run(
            [scripts / "fusion-perception", *command.split()],
            cwd=tmp_path,
            env=foreign_environment(),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 1 and f'pip install ".[{extra}]"' in done.stderr


def test_from_a_wheel_on_python_310_and_numpy_126_with_the_core_tests(tmp_path, clone, python_310):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", clone, cwd=tmp_path)
    scripts = venv(
        tmp_path,
        python_310,
        f"{next(tmp_path.glob('*.whl'))}[formats]",
        "numpy==1.26.*",
        "opencv-python-headless<4.12",
        "pytest",
        "pillow",
    )
    shutil.rmtree(clone / "fusion_perception")  # so that only the installed package can be found
    assert_it_detects(scripts / "fusion-perception", tmp_path)
    print(run(scripts / "pytest", "-m", "not slow", "-q", *(f"test/{name}" for name in CORE_TESTS), cwd=clone))


@pytest.mark.parametrize("setuptools", ["59.6.0", "68.1.2"], ids=["humble", "jazzy"])
def test_colcon_builds_it(tmp_path, clone, python_310, setuptools):
    scripts = venv(
        tmp_path,
        python_310,
        f"setuptools=={setuptools}",
        "colcon-core",
        "colcon-ros",
        "colcon-recursive-crawl",
        "colcon-python-setup-py",
    )
    run(scripts / "colcon", "build", "--base-paths", "src", cwd=tmp_path)
    prefix = tmp_path / "install/fusion_perception"
    assert {path.name for path in (prefix / "lib/fusion_perception").iterdir()} == EXECUTABLES | {"fusion-perception"}
    shared = ["package.xml", "launch/vehicle.launch.py", "launch/replay.launch.py", "params/default.yaml"]
    assert all((prefix / "share/fusion_perception" / name).is_file() for name in shared)
    assert (prefix / "share/ament_index/resource_index/packages/fusion_perception").exists()

    # This environment has no libraries, which is also what the launch files are imported with.
    code = "from fusion_perception.ros.environment import shipped; print(shipped('models'))"
    models = run(
        "sh", "-c", f'. install/setup.sh && command -v fusion-perception && {scripts}/python -c "{code}"', cwd=tmp_path
    )
    assert models.split() == [str(prefix / "bin/fusion-perception"), str(prefix / "share/fusion_perception/models")]
    assert (prefix / "share/fusion_perception/models/default/fusion.onnx").is_file()


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    """pip would evaluate markers for this machine, and download whole wheels. uv reads only their metadata."""
    return venv(tmp_path_factory.mktemp("uv"), sys.executable, "uv") / "uv"


def resolve_make_setup(uv, gpu, platform, folder):
    """The versions that `make setup` would install from PyPI, where torch is a CUDA build."""
    recipe = run("make", "--dry-run", "--always-make", f"GPU={gpu}", "setup", cwd=ROOT)
    (install,) = (shlex.split(line) for line in recipe.splitlines() if "pip install" in line)
    extras = install[-1].strip(".[]").split(",")
    declared = setup_arguments()
    wanted = [word for word in install[2:-1] if not word.startswith("--")]
    wanted += [*declared["install_requires"], *(each for extra in extras for each in declared["extras_require"][extra])]
    (folder / "wanted.txt").write_text("\n".join(wanted))
    # Standard TensorRT is a stub that fetches its libraries from NVIDIA's own index while it is built.
    stubs = (f'[[dependency-metadata]]\nname = "tensorrt-cu{cuda}"\n' for cuda in (12, 13))
    (folder / "uv.toml").write_text("".join(stubs))
    target = ["--python-platform", platform, "--python-version", "3.10", "--python", sys.executable]
    options = ["--no-header", "--no-annotate", "--system-certs"]
    options += ["--only-binary", ":all:"] if gpu == "jetson" else []
    resolved = run(uv, "pip", "compile", "wanted.txt", *target, *options, cwd=folder)
    pins = (line.split("==") for line in resolved.split())
    return {name: tuple(map(int, re.findall(r"\d+", version)[:2])) for name, version in pins}


def setup_arguments():
    with patch("setuptools.setup") as setup, pytest.MonkeyPatch.context() as changes:
        changes.chdir(ROOT)
        runpy.run_path("setup.py")
    return setup.call_args.kwargs


def test_make_setup_resolves_on_a_jetson(uv, tmp_path):
    versions = resolve_make_setup(uv, "jetson", "aarch64-manylinux_2_35", tmp_path)
    assert versions["numpy"] == (1, 26) and versions["opencv-python-headless"] < (4, 12)
    assert versions["cuda-bindings"][0] == 12


@pytest.mark.parametrize(("gpu", "cuda"), [("tensorrt", 13), ("tensorrt-rtx", 13), ("tensorrt-cu12", 12)])
def test_make_setup_resolves_with_each_tensorrt(uv, tmp_path, gpu, cuda):
    assert resolve_make_setup(uv, gpu, "x86_64-manylinux_2_39", tmp_path)["cuda-bindings"][0] == cuda
