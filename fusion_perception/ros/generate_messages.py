"""Adds the message packages that ROS's pip wheels lack to this virtual environment. Needs a C++ compiler.

Run it once, after installing the `ros` extra: python -m fusion_perception.ros.generate_messages
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from fusion_perception.recordings.interfaces import AUTOWARE, FIELDS, LIVOX

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.20)
project({package})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(unique_identifier_msgs REQUIRED)
# The wheels carry an include path from the machine that built them.
get_directory_property(t IMPORTED_TARGETS)
list(FILTER t INCLUDE REGEX "__rosidl_generator_py$")
set_property(TARGET ${{t}} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
rosidl_generate_interfaces({package} {files} DEPENDENCIES std_msgs geometry_msgs unique_identifier_msgs)
ament_package()
"""
PACKAGE_XML = """<package format="3">
<name>{package}</name><version>0.0.0</version><description>Generated for fusion_perception</description>
<maintainer email="nobody@example.com">fusion_perception</maintainer><license>Apache-2.0</license>
<member_of_group>rosidl_interface_packages</member_of_group><export><build_type>ament_cmake</build_type></export>
</package>"""


def generate(package: str, source: Path) -> None:
    (source / "msg").mkdir()
    for name, fields in FIELDS[package].items():
        (source / f"msg/{name}.msg").write_text("\n".join(fields) + "\n")
    files = " ".join(f"msg/{name}.msg" for name in FIELDS[package])
    (source / "CMakeLists.txt").write_text(CMAKE_LISTS.format(package=package, files=files))
    (source / "package.xml").write_text(PACKAGE_XML.format(package=package))
    settings = [f"-DCMAKE_PREFIX_PATH={sys.prefix}", f"-DCMAKE_INSTALL_PREFIX={sys.prefix}", "-DBUILD_TESTING=OFF"]
    environment = os.environ | {"AMENT_PREFIX_PATH": sys.prefix, "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    for command in (
        ["cmake", "-B", "build", f"-DPython3_EXECUTABLE={sys.executable}", *settings],
        ["cmake", "--build", "build", "--target", "install", "--parallel", str(os.cpu_count())],
    ):
        done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(
                f"{done.stdout[-2000:]}{done.stderr[-2000:]}\n"
                f"Generating {package} failed. It needs g++, make and Python's headers."
            )


def _is_whole(package: str) -> bool:
    """A package that we generated may lack messages that have since been added."""
    found = find_spec(package)
    ours = found and Path(sys.prefix) in Path(found.origin or "").parents
    return bool(found) and (
        not ours or all(Path(sys.prefix, f"share/{package}/msg/{name}.msg").exists() for name in FIELDS[package])
    )


def main() -> None:
    missing = [package for package in FIELDS if not _is_whole(package)]
    can_generate = Path(sys.prefix, "share/rosidl_default_generators").is_dir()
    missing = [package for package in missing if can_generate or package not in (AUTOWARE, LIVOX)]  # optional
    if missing and not can_generate:
        names = " ".join(f"ros-$ROS_DISTRO-{package.replace('_', '-')}" for package in missing)
        sys.exit(f'With ROS from apt, run: sudo apt install {names}\nWithout ROS, first run: pip install ".[ros]"')
    for package in missing:
        print(f"Generating {package}", flush=True)
        with tempfile.TemporaryDirectory() as source:
            generate(package, Path(source))


if __name__ == "__main__":
    main()
