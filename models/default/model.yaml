format_version: 3
architecture: pillar_fusion
classes:
- {name: car, size_m: [4.0, 1.7, 1.55], motion: car, autoware: CAR}
- {name: truck, size_m: [9.0, 2.6, 3.2], motion: truck, autoware: TRUCK}
- {name: pedestrian, size_m: [0.8, 0.65, 1.75], motion: pedestrian, autoware: PEDESTRIAN}
- {name: cyclist, size_m: [1.75, 0.6, 1.75], motion: two_wheeler, autoware: BICYCLE}
origin:
  licence: CC BY-NC-SA 3.0 AND CC BY-NC-SA 4.0
  derived_from: [timm/resnet18.a1_in1k (Apache-2.0)]
  runs:
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun): 583 sweeps, 419 images and 14870 object crops', command: fusion-perception train kitti/object kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --minutes 112 --out pack}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from first --networks fusion --minutes 52 --out second}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from second --networks fusion --minutes 72 --out third}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from second --networks refiner --minutes 68 --out fourth}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 943 sweeps, 779 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from fifth --networks refiner --minutes 7 --out sixth}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 1000 sweeps, 836 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from sixth --networks refiner --minutes 26 --out seventh}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 1000 sweeps, 836 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from seventh --networks fusion --minutes 62 --out eighth}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 1000 sweeps, 836 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from seventh --networks monocular --minutes 9 --out ninth}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 1000 sweeps, 836 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from seventh --networks refiner --minutes 14 --out tenth}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH): 1000 sweeps, 836 images and 14843 object crops', command: fusion-perception train kitti/object astyx kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from joined --networks fusion --minutes 20 --out eleventh}
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 40
  focal_px: 480.0
  refiner_points: 128
camera:
  onnx: {name: camera.onnx, sha256: 8a3339194965697ef274f5a40ee04fa8dd59278e91f852acefbaa611dc792083}
  weights: {name: camera.safetensors, sha256: 0a0a748656de2451ee87631c00997aba2f9269e209544b24455e533a3506d5fa}
  input:
    smallest: [1, 3, 64, 64]
    usual: [1, 3, 384, 832]
    largest: [1, 3, 1024, 1024]
  steps: 3099
  cpu: {name: camera.cpu.onnx, sha256: 8bdf501a7899ab713c9cf3b39889e9a8e43ec587ea3ba4f4d11f07d46fad5380}
  source:
fusion:
  onnx: {name: fusion.onnx, sha256: 01e5c9a454ea2af586d8c81eb5e26b2628d30c74dc1f0b1cc981db4377b64ee4}
  weights: {name: fusion.safetensors, sha256: 22bfeda9bdbab2796dedab03258ebf13286f6fded626174913e4813d5b81df4a}
  input:
    smallest: [1, 80, 80, 40]
    usual: [1, 560, 560, 40]
    largest: [1, 960, 960, 40]
  steps: 56350
  cpu: {name: fusion.cpu.onnx, sha256: e3c2bfe549637cca0f16a8819427dd939f72d8f63dcf985c1adc9f6d6c4f3c6d}
  source:
refiner:
  onnx: {name: refiner.onnx, sha256: 0cd8f37cd66268275b35eb013ea12c68fd35f4e67f6f4f0e1af523762cf04cca}
  weights: {name: refiner.safetensors, sha256: 46c662326dc58d443901a97a4fb29fa8dbc65316de0f1f2be13369363dda68fc}
  input:
    smallest: [1, 1, 128, 16]
    usual: [1, 48, 128, 16]
    largest: [1, 300, 128, 16]
  steps: 46207
  cpu:
  source:
sparse: true
late: [0.004, 0.334, 0.96, 0.085, 0.92, -0.433]
scores:
  kitti_val_here_car_moderate_3d_r40: 76.9
  kitti_val_here_car_moderate_bev_r40: 85.8
  kitti_drive_0009_car_centre_ap: 94.5
  astyx_val_car_centre_ap: 82.5
  argoverse2_car_centre_ap: 80.6
  aimotive_car_centre_ap: 85.1
