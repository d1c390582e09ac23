format_version: 1
origin:
  licence: CC-BY-NC-SA-3.0
  derived_from: [timm/resnet18.a1_in1k (Apache-2.0)]
  training_data: 'KITTI (Geiger, Lenz, Stiller and Urtasun): 583 sweeps, 419 images and 14870 object crops'
  command: fusion-perception train kitti/object kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 --split kitti/object/ImageSets/train_here.txt --crops kitti/gt_database --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --minutes 112 --out pack
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 32
  focal_px: 480.0
camera:
  onnx: {name: camera.onnx, sha256: e698a4bd72daede64f7c7bbfba1ecc34c615bb2b6a119e04a799303a97931539}
  weights: {name: camera.safetensors, sha256: 3742b0e0cb18df00e128237879ffa15666e8e86e006f7e3d3a670f86913b4d70}
  input:
    smallest: [1, 3, 64, 64]
    usual: [1, 3, 384, 832]
    largest: [1, 3, 1024, 1024]
  steps: 3099
fusion:
  onnx: {name: fusion.onnx, sha256: e9432c255448e0a6ba7f00f8e8dc89c95bfb1ff719944333a2d29815c9aead70}
  weights: {name: fusion.safetensors, sha256: 2dc125591a8ca3852403f64cf73a8ca08a5ca571d1e1aa14ebe195da8889910a}
  input:
    smallest: [1, 80, 80, 32]
    usual: [1, 560, 560, 32]
    largest: [1, 960, 960, 32]
  steps: 28807
scores: {}
