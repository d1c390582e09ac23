# NOT RUN YET: it passes actionlint, and GitHub has never executed it.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ros:
    name: Build and test on ${{ matrix.distro }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --init --shm-size 1g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install the system's packages
        run: |
          apt-get update
          apt-get install -y --no-install-recommends python3-venv python3-dev libusb-1.0-0 \
            "ros-$ROS_DISTRO"-{vision-msgs,radar-msgs,autoware-perception-msgs}
      - name: Install the Python libraries
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          python3 -m venv --system-site-packages .venv
          touch .venv/COLCON_IGNORE
          .venv/bin/pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu
          .venv/bin/pip install --no-cache-dir --editable ".[train,hub,bench,ray,dev]" \
            "numpy<2" "opencv-python-headless<4.12"
      - name: Build with colcon, and replay the sample drive by ros2 launch
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          mkdir /workspace
          cd /workspace
          "$GITHUB_WORKSPACE/.venv/bin/python" -m colcon build --base-paths "$GITHUB_WORKSPACE"
          source install/setup.bash
          timeout 600 ros2 launch fusion_perception replay.launch.py rate:=0 namespace:=robot \
            "bag:=$GITHUB_WORKSPACE/fusion_perception/recordings/sample_drive.mcap" | tee replay.log
          grep -E 'Boxes came for ([0-9]+) of \1 sweeps' replay.log
      - name: Test
        # With CI set, a test fails without the real recordings, which are not in the repository. So it skips.
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          CI=false PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/pytest --ignore test/packaging

  docker:
    name: Build the ${{ matrix.name }} image
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: cpu, runner: ubuntu-24.04, file: Dockerfile, target: cpu}
          - {name: rviz, runner: ubuntu-24.04, file: Dockerfile, target: rviz}
          - {name: tensorrt, runner: ubuntu-24.04, file: Dockerfile, target: tensorrt}
          - {name: jetson, runner: ubuntu-24.04-arm, file: Dockerfile.jetson, target: ""}
    steps:
      - uses: actions/checkout@v4
      - name: Make room for NVIDIA's libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/hostedtoolcache
      - name: Build
        run: docker build --file "docker/${{ matrix.file }}" --target "${{ matrix.target }}" --tag fusion_perception .
      - name: Replay the sample drive on each middleware
        if: matrix.name == 'cpu'
        run: |
          bag=/opt/fusion_perception/src/fusion_perception/fusion_perception/recordings/sample_drive.mcap
          for middleware in rmw_fastrtps_cpp rmw_cyclonedds_cpp; do
            timeout 600 docker run --rm --network none --shm-size 1g --env "RMW_IMPLEMENTATION=$middleware" \
              fusion_perception fusion-perception run --bag "$bag" --rate 0 --autoware detections 2>&1 | tee replay.log
            grep -E 'Boxes came for ([0-9]+) of \1 sweeps' replay.log
          done
