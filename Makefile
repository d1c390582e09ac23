PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# The extra that runs the networks on a GPU: tensorrt-rtx, tensorrt, tensorrt-cu12 or jetson.
RTX_CAPABILITIES := 8.0 8.6 8.9 12.0 12.1
CAPABILITY := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -m1 '^[0-9]')
ifneq ($(shell uname -m),x86_64)
GPU ?= jetson
else
GPU ?= $(if $(filter-out $(RTX_CAPABILITIES),$(CAPABILITY)),tensorrt,tensorrt-rtx)
endif
# Newer releases of torch need the bindings of CUDA 13, which would not load with CUDA 12.
TORCH := $(if $(filter jetson tensorrt-cu12,$(GPU)),2.9.1,2.13.0)
ifeq ($(GPU),jetson)
# JetPack's TensorRT is a system package.
VENV_FLAGS := --system-site-packages
endif

ifdef ROS_DISTRO
# A sourced ROS is used as it is. Its extensions were built against NumPy 1.
VENV_FLAGS := --system-site-packages
HOLD := "numpy<2" "opencv-python-headless<4.12"
else ifneq ($(GPU),jetson)
# ROS's wheels exist only for x86-64.
ROS_EXTRA := ,ros
endif

.PHONY: setup demo test test-core test-training test-nodes lint test-gpu test-packaging

setup: $(VENV)/.ready

$(VENV)/.installed: setup.py
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	touch $(VENV)/COLCON_IGNORE
	$(BIN)/pip install --quiet torch==$(TORCH) $(HOLD) --editable ".[train,hub,bench,ray,dev,$(GPU)$(ROS_EXTRA)]"
	$(BIN)/python -m compileall -q fusion_perception
	$(BIN)/python -m fusion_perception.warm_up
	touch $@

$(VENV)/.ready: $(VENV)/.installed fusion_perception/recordings/interfaces.py
ifneq ($(ROS_DISTRO)$(ROS_EXTRA),)
	$(BIN)/python -m fusion_perception.ros.generate_messages
endif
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
