"""All metadata lives here: a [project] table in pyproject.toml breaks colcon on Humble and on Jazzy."""

import os
from glob import glob
from runpy import run_path

from setuptools import find_packages, setup

PACKAGE = "fusion_perception"
NODES = ["ingest", "calibration", "inference", "publisher", "composed", "player"]
# JetPack 6 has CUDA 12.6, and Humble's cv_bridge breaks under NumPy 2.
ARM = "platform_machine == 'aarch64'"
FORMATS = ["pypcd4>=1.2", "trimesh>=4", "laspy[lazrs]>=2.5", "pyarrow>=16"]
GRAPHS = ["onnx", "onnxscript>=0.5"]
TRAIN = ["torch>=2.9", "safetensors", "huggingface_hub", *GRAPHS]
CUDA_12 = "cuda-bindings>=12.8,<13"
CUDA_13 = ["cuda-bindings>=13,<14", "nvidia-cuda-nvrtc>=13,<14"]
MESSAGE_GENERATORS = [
    "rosidl-default-generators",
    "rosidl-core-generators",
    "ament-package",
    "ament-cmake",
    "ament-cmake-include-directories",
    "ament-cmake-gmock",
    "ament-cmake-gtest",
    "ament-cmake-pytest",
    "ament-cmake-ros",
    "python-cmake-module",
]

setup(
    name=PACKAGE,
    version=run_path(f"{PACKAGE}/__init__.py")["__version__"],
    description="3D boxes from cameras, LiDARs and radars, for ROS 2",
    maintainer="fusion_perception maintainers",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={
        PACKAGE: [
            "py.typed",
            "recordings/sample_drive.mcap",
            "tools/evaluation/report.html",
            "calibration/report.html",
            "detectors/pillar_fusion/gpu/kernels/*.cu",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        *(
            (f"share/{PACKAGE}/{folder}", [path for path in glob(f"{folder}/*") if os.path.isfile(path)])
            for folder in ["launch", "params", *glob("models/*")]
        ),
        # colcon puts entry points in lib/, off PATH.
        *([("bin", ["resource/fusion-perception"])] if "COLCON" in os.environ else []),
    ],
    install_requires=[
        "numpy>=1.26",
        f"numpy<2; {ARM}",
        "scipy>=1.12",
        "numba>=0.59",
        "opencv-python-headless>=4.9",
        f"opencv-python-headless<4.12; {ARM}",
        "onnxruntime>=1.18",
        "av>=12",
        "rosbags>=0.11",
        "mcap>=1.2",
        "zstandard>=0.22",
        "lz4>=4",
        "protobuf>=4.22",
        "ruamel.yaml>=0.18",
        "pydantic>=2.6",
        "typer>=0.16",
        "rich>=13",
        "jinja2>=3",
        "threadpoolctl>=3",
        "kiss-icp>=1.3,<2",
    ],
    extras_require={
        "ros": [
            "ros-jazzy-rclpy[fastrtps]",
            "ros-jazzy-common-interfaces",
            "catkin_pkg",
            "cmake>=3.20,<4",
            *(f"ros-jazzy-{name}" for name in MESSAGE_GENERATORS),
        ],
        "formats": FORMATS,
        "view": ["open3d>=0.19"],
        "train": TRAIN,
        "hub": ["transformers>=5", *TRAIN],
        "bench": ["onnx", "psutil"],
        "ray": ["ray>=2.40"],
        "tensorrt": ["tensorrt-cu13", *CUDA_13, *GRAPHS],
        "tensorrt-rtx": ["tensorrt-rtx-cu13-libs", "tensorrt-rtx-cu13-bindings", *CUDA_13, *GRAPHS],
        "tensorrt-cu12": ["tensorrt-cu12>=10.3", CUDA_12, "nvidia-cuda-nvrtc-cu12", *GRAPHS],  # for drivers under 580
        "jetson": [CUDA_12, *GRAPHS],  # JetPack brings TensorRT and NVRTC
        "dev": ["pytest", "ruff", "mypy", "import-linter", "pillow>=11.3", *FORMATS],
    },
    entry_points={
        "console_scripts": [
            f"fusion-perception = {PACKAGE}.cli.main:main",
            *(f"{node}_node = {PACKAGE}.ros.{node}_node:main" for node in NODES),
        ]
    },
)
