PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

ifdef ROS_DISTRO
# A sourced ROS is used as it is. Its extensions were built against NumPy 1.
VENV_FLAGS := --system-site-packages
HOLD := "numpy<2" "opencv-python-headless<4.12"
else
ROS_EXTRA := ,ros
endif
ifeq ($(shell uname -m),x86_64)
GPU_EXTRA := tensorrt-rtx
else
GPU_EXTRA := jetson
endif

.PHONY: setup demo test test-core test-training test-nodes lint test-gpu test-packaging

setup: $(VENV)/.ready

$(VENV)/.installed: setup.py
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	touch $(VENV)/COLCON_IGNORE
	$(BIN)/pip install --quiet torch==2.13.0 $(HOLD) --editable ".[train,hub,bench,ray,dev,$(GPU_EXTRA)$(ROS_EXTRA)]"
	$(BIN)/python -m compileall -q fusion_perception
	touch $@

$(VENV)/.ready: $(VENV)/.installed fusion_perception/recordings/interfaces.py
	$(BIN)/python -m fusion_perception.ros.generate_messages
	touch $@

demo: setup
	$(BIN)/fusion-perception demo

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A sourced ROS brings pytest plugins that fail under a current pytest.
PYTEST := PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/pytest

# With --jobs 2 the parts run side by side.
test: test-core test-training test-nodes lint

test-core: setup
	$(PYTEST) --ignore test/packaging --ignore test/ros --ignore test/training --ignore test/released

test-training: setup
	$(PYTEST) test/training test/released

test-nodes: setup
	$(PYTEST) test/ros

# Holds each GPU backend and precision against the CPU's boxes. It skips only where there is no GPU.
test-gpu: $(VENV)/.installed
	$(PYTEST) test/detectors/pillar_fusion/test_on_gpu.py

# Installs the committed tree in fresh environments, so it needs the network.
test-packaging: $(VENV)/.installed
	$(PYTEST) test/packaging
