format_version: 3
architecture: pillar_fusion
classes:
- name: car
  size_m: [4.0, 1.7, 1.55]
  motion: car
  autoware: CAR
- name: truck
  size_m: [9.0, 2.6, 3.2]
  motion: truck
  autoware: TRUCK
- name: pedestrian
  size_m: [0.8, 0.65, 1.75]
  motion: pedestrian
  autoware: PEDESTRIAN
- name: cyclist
  size_m: [1.75, 0.6, 1.75]
  motion: two_wheeler
  autoware: BICYCLE
origin:
  licence: Apache-2.0
  derived_from: []
  runs:
  - {data: 'Simulation (fusion-perception simulate): 1701 sweeps, 0 images and 0 object crops', command: fusion-perception train clear weather --minutes 56 --out simulated}
scores: {kitti_val_here_car_moderate_3d_r40: 57.5, kitti_val_here_car_moderate_bev_r40: 72.3, kitti_drive_0009_car_centre_ap: 92.1, astyx_val_car_centre_ap: 80.2, argoverse2_car_centre_ap: 81.9, aimotive_car_centre_ap: 72.8}
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 40
  focal_px: 480.0
  refiner_points: 128
camera:
fusion:
  onnx: {name: fusion.onnx, sha256: 3710aef109814770b0ea8f03eddadba80c9d97a97baaa4005e1917479e3c6a62}
  weights: {name: fusion.safetensors, sha256: 28ca04cdcf27b480b511853d22ac541647f0bd04075e1ec103c2cb0cfc6d6d4c}
  input:
    smallest: [1, 80, 80, 40]
    usual: [1, 560, 560, 40]
    largest: [1, 960, 960, 40]
  steps: 7704
  cpu: {name: fusion.cpu.onnx, sha256: f2002186cdbdc0ba49ffb2498adfcaac5fe4527c6a7f9654531d2a975f6a238a}
  source:
  linked: true
  fp16: {name: fusion.fp16.onnx, sha256: 1dd7e14f8a4181225c4b25f3d2ddf71c1ee39c08f3301abb43cfa2ff589cbab9}
  int8: {name: fusion.int8.onnx, sha256: 87a07374cae79daa653bc2c4b7ed5275d46f4771709597feb4b3d7671ae8be61}
refiner:
  onnx: {name: refiner.onnx, sha256: 3271b35d0ee9f2b278d3e5f796ef08dcf303679974a1d3bf02c5224c50394b00}
  weights: {name: refiner.safetensors, sha256: 6d9dcf43e6c41655dbdaf0b81fd5c535150d63418fe34b5d2d108c2c83ffac4d}
  input:
    smallest: [1, 1, 16, 16]
    usual: [1, 48, 128, 16]
    largest: [1, 300, 128, 16]
  steps: 8891
  cpu:
  source:
  linked: true
  fp16:
  int8:
sparse: true
radar: false
width: 1.0
own_classes:
late:
