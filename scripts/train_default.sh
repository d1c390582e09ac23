#!/bin/sh
# Trains `default` from nothing, and then prunes its camera network. Repeat the command to resume.
#
#     scripts/train_default.sh DATA OUT [MINUTES [PRUNING_MINUTES]]
#
# The model card lists what DATA holds. The weights take on its terms, which forbid commercial use. The minutes suit
# a GPU with 16 cores beside it, and a CPU needs a few hundred times as many.
set -eu
out=$(realpath -m --relative-to="$1" "$2")
whole=$out/checkpoints/whole
cd "$1"

seq 0 399 >astyx_train.txt
# Every second sweep is enough, since neighbours hardly differ.
ls argoverse1/log/lidar | sed 's/^PC_//; s/\.ply$//' | awk 'NR % 2' >argoverse1_train.txt

# Each step allocates the same large arrays. This keeps glibc from handing them back to the kernel in between.
export MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=2000000000

train() {
    fusion-perception train kitti/object astyx argoverse1 \
        kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 \
        kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync \
        --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --split argoverse1_train.txt \
        --images images/vehicle_dataset --images images/Vehicles-OpenImages.v1-416x416.yolov8 \
        --images images/traffic-cones-1 --images images/CamVid --frames 5000 \
        --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 "$@"
}

train --crops kitti/gt_database --small-objects argoverse2_crops --simulated 800 \
    --backgrounds point_classes/nuscenes --backgrounds clutter/SensorsCalibration \
    --width 1.25 --minutes "${3:-20.5}" --out "$whole"
cp "$whole"/checkpoints/teacher.*.npy "$out/checkpoints"  # DETR's labels serve again
train --from "$whole" --prune 0.5 --rehearsal 0 --minutes "${4:-4}" --out "$out"
