format_version: 1
origin:
  licence: CC BY-NC-SA 3.0 AND CC BY-NC-SA 4.0
  derived_from: [timm/resnet18.a1_in1k (Apache-2.0)]
  runs:
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun): 583 sweeps, 419 images and 14870 object crops', command: fusion-perception train kitti/object kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --minutes 112 --out pack}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from first --networks fusion --minutes 52 --out second}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from second --networks fusion --minutes 72 --out third}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from second --networks refiner --minutes 68 --out fourth}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from fifth --networks refiner --minutes 7 --out sixth}
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 32
  focal_px: 480.0
  refiner_points: 128
camera:
  onnx: {name: camera.onnx, sha256: e698a4bd72daede64f7c7bbfba1ecc34c615bb2b6a119e04a799303a97931539}
  weights: {name: camera.safetensors, sha256: 3742b0e0cb18df00e128237879ffa15666e8e86e006f7e3d3a670f86913b4d70}
  input:
    smallest: [1, 3, 64, 64]
    usual: [1, 3, 384, 832]
    largest: [1, 3, 1024, 1024]
  steps: 3099
fusion:
  onnx: {name: fusion.onnx, sha256: 83504632deba2a8a39585631aae55f0ae2804e8258cf8c0949acc3eb57e441c3}
  weights: {name: fusion.safetensors, sha256: ab412191e990aa1ed9ac8d578d330bd2740466c005a4573460d6945f22674b8b}
  input:
    smallest: [1, 80, 80, 32]
    usual: [1, 560, 560, 32]
    largest: [1, 960, 960, 32]
  steps: 43657
refiner:
  onnx: {name: refiner.onnx, sha256: 2ded7bb64f0f00e4b87e86338a6a49ef7e7dcba67302e85145bd3ee28ed13fca}
  weights: {name: refiner.safetensors, sha256: 563699cac75fb35a982e14937b171555a44fb36e803b6a5b1d475703406d8364}
  input:
    smallest: [1, 1, 128, 16]
    usual: [1, 48, 128, 16]
    largest: [1, 300, 128, 16]
  steps: 27677
scores:
  kitti_val_here_car_moderate_3d_r40: 75.2
  kitti_val_here_car_moderate_bev_r40: 85.6
  kitti_drive_0009_car_centre_ap: 94.2
  astyx_val_car_centre_ap: 84.7
  argoverse2_car_centre_ap: 81.1
  aimotive_car_centre_ap: 81.7
