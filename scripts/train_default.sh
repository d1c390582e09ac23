#!/bin/sh
# Trains a pack from nothing by the recipe of `default`. That pack was tuned in stages, which its card lists; this
# script has not been run to the end. Repeat the command to resume.
#
#     scripts/train_default.sh DATA OUT [MINUTES]
#
# DATA holds kitti, astyx, argoverse1, argoverse2_crops and point_classes. The weights take on their terms, which
# forbid commercial use. On one AVX2 core, 600 minutes give the fusion network about as many steps as `default` had.
set -eu
out=$(realpath -m "$2")
mkdir -p "$out"
cd "$1"

seq 0 399 >"$out/astyx_train.txt"
# Every second sweep is enough, since neighbours hardly differ.
ls argoverse1/log/lidar | sed 's/^PC_//; s/\.ply$//' | awk 'NR % 2' >"$out/argoverse1_train.txt"

# Each step allocates the same large arrays. This keeps glibc from handing them back to the kernel in between.
export MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=2000000000

exec fusion-perception train kitti/object astyx argoverse1 \
    kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 \
    kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync \
    --split kitti/object/ImageSets/train_here.txt --split "$out/astyx_train.txt" --split "$out/argoverse1_train.txt" \
    --crops kitti/gt_database --small-objects argoverse2_crops --backgrounds point_classes/nuscenes --simulated 400 \
    --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 \
    --minutes "${3:-600}" --out "$out"
