#!/usr/bin/env bash
# shellcheck source=/dev/null
source /opt/fusion_perception/install/setup.bash
exec "$@"
