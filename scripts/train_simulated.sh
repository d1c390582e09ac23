#!/bin/sh
# Trains `simulated` from nothing. Repeat the command to resume.
#
#     scripts/train_simulated.sh DATA OUT [MINUTES]
#
# DATA holds point_classes/ika and clutter/SensorsCalibration, whose terms allow commercial use. The minutes suit a GPU.
set -eu
out=$(realpath -m "$2")
cd "$1"

export MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=2000000000

[ -d towns ] || fusion-perception simulate --drives 20 --seconds 0.1 --out towns
exec fusion-perception train towns --simulated 600 \
    --backgrounds point_classes/ika --backgrounds clutter/SensorsCalibration \
    --minutes "${3:-4.5}" --out "$(realpath --relative-to=. "$out")"
