#!/usr/bin/env bash
# Builds the workspace inside an image. The argument is pip's extras, such as "[tensorrt]".
set -eo pipefail
cd /opt/fusion_perception
# shellcheck source=/dev/null
source "/opt/ros/$ROS_DISTRO/setup.bash"

python3 -m venv --system-site-packages venv
# ROS's extensions were built against NumPy 1.
venv/bin/pip install --no-cache-dir "./src/fusion_perception${1:-}" "numpy<2" "opencv-python-headless<4.12"
venv/bin/pip uninstall --yes fusion_perception
# Run by the venv's Python, colcon makes the nodes start with it too.
venv/bin/python -m colcon build --base-paths src
# The compiled loops serve only the kind of CPU that builds the image. Another compiles its own at the first start.
# shellcheck source=/dev/null
source install/setup.bash
venv/bin/python -m fusion_perception.warm_up
