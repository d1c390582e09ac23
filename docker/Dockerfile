# ROS 2 Jazzy on x86. Not built yet: see docs/install.md.
#   docker build -f docker/Dockerfile --target cpu -t fusion_perception:cpu .
#   docker build -f docker/Dockerfile --target tensorrt -t fusion_perception:tensorrt .
FROM ros:jazzy-ros-base-noble AS cpu

# ROS's repository keeps only the newest version of a package, so apt versions are not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv ros-jazzy-radar-msgs ros-jazzy-vision-msgs \
        ros-jazzy-autoware-perception-msgs ros-jazzy-rmw-cyclonedds-cpp \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/fusion_perception/src/fusion_perception
RUN bash /opt/fusion_perception/src/fusion_perception/docker/install.sh

# Fast DDS would send to a process on the same host by shared memory, which fails in silence between root and
# another user, and across two /dev/shm.
ENV FASTDDS_BUILTIN_TRANSPORTS=UDPv4

ENTRYPOINT ["bash", "/opt/fusion_perception/src/fusion_perception/docker/entrypoint.sh"]
CMD ["ros2", "launch", "fusion_perception", "vehicle.launch.py"]

# TensorRT and the CUDA runtime come as wheels. The NVIDIA Container Toolkit adds the host's driver.
FROM cpu AS tensorrt
RUN bash /opt/fusion_perception/src/fusion_perception/docker/install.sh "[tensorrt]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM cpu AS rviz
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ros-jazzy-rviz2 \
    && rm -rf /var/lib/apt/lists/*
