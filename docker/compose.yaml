# Replay with RViz. Not run yet: see docs/install.md.
#   BAG=/absolute/path/to/bag docker compose -f docker/compose.yaml up --build
services:
  replay:
    build: {context: .., dockerfile: docker/Dockerfile, target: rviz}
    command: [ros2, launch, fusion_perception, replay.launch.py, "bag:=${BAG}", "rate:=${RATE:-0.3}", "rviz:=true"]
    network_mode: none  # a replay needs only loopback
    shm_size: 1gb
    stop_signal: SIGINT
    environment:
      DISPLAY: ${DISPLAY:-:0}
      QT_X11_NO_MITSHM: "1"
    volumes:
      - {type: bind, source: "${BAG:?set BAG to a bag's absolute path}", target: "${BAG}", read_only: true}
      - {type: bind, source: /tmp/.X11-unix, target: /tmp/.X11-unix, read_only: true}
