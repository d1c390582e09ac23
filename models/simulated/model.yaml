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
- name: bus
  size_m: [11.5, 2.6, 3.3]
  motion: truck
  autoware: BUS
- name: motorcyclist
  size_m: [2.1, 0.8, 1.65]
  motion: motorcycle
  autoware: MOTORCYCLE
- name: traffic_cone
  size_m: [0.4, 0.4, 0.7]
  motion: static
  autoware: UNKNOWN
origin:
  licence: Apache-2.0 AND MIT
  derived_from: []
  runs:
  - {data: 'Simulation (fusion-perception simulate), ika (RWTH Aachen University), SensorsCalibration (PJLab-ADG): 668 sweeps, 0 images and 0 object crops', command: fusion-perception train towns --simulated 600 --backgrounds point_classes/ika --backgrounds clutter/SensorsCalibration --minutes 4.5 --out ../simpack}
scores:
  kitti_val_here_kitti_car_moderate_3d_r40: 58.4
  kitti_val_here_kitti_truck_moderate_3d_r40: 0.0
  kitti_val_here_kitti_pedestrian_moderate_3d_r40: 18.1
  kitti_val_here_kitti_cyclist_moderate_3d_r40: 12.4
  kitti_val_here_centre_car_ap: 92.1
  kitti_val_here_centre_truck_ap: 37.5
  kitti_val_here_centre_pedestrian_ap: 53.8
  kitti_val_here_centre_cyclist_ap: 74.1
  argoverse2_centre_car_ap: 80.4
  argoverse2_centre_truck_ap: 100.0
  argoverse2_centre_pedestrian_ap: 90.2
  argoverse2_centre_traffic_cone_ap: 0.0
  aimotive_centre_car_ap: 71.4
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 40
  focal_px: 480.0
  refiner_points: 128
camera:
fusion:
  onnx: {name: fusion.onnx, sha256: 114b641951d9f2a7968dd9897b0acbc6baef2c13de05c2b09d741282bf689ed4}
  weights: {name: fusion.safetensors, sha256: cee5646e06307c7da99c43fe595eb33dcc3e6b825719097d88a6a8d83de0533b}
  input:
    smallest: [1, 80, 80, 40]
    usual: [1, 560, 560, 40]
    largest: [1, 960, 960, 40]
  steps: 2865
  cpu: {name: fusion.cpu.onnx, sha256: ea4d187e77d07fa0132b52951a9107a8821064dc2c78eba455e1ea06c95fff09}
  source:
  linked: true
  fp16: {name: fusion.fp16.onnx, sha256: 21f4d6b2158621cf097baacdef039a39766882a484a86f7aee4b6962b8c21111}
  int8: {name: fusion.int8.onnx, sha256: 38262ee5be17322066488033565da4adcc579131b9c762ed5864ef6acc451eb3}
refiner:
  onnx: {name: refiner.onnx, sha256: 7813860719d144a6ce6362a970c5bcb0eea1b0dc04514401fefa628847dd81d5}
  weights: {name: refiner.safetensors, sha256: 36225f579e7ee9ee0c59acbeec8f030e34e97f6dcd4f75e3a515072b936c5e44}
  input:
    smallest: [1, 1, 16, 16]
    usual: [1, 48, 128, 16]
    largest: [1, 300, 128, 16]
  steps: 1294
  cpu:
  source:
  linked: true
  fp16:
  int8:
classifier:
  onnx: {name: classifier.onnx, sha256: d49da11c07ae5a94a7353ff0a4ec4fc938b93feeb5bdc9e65b240f10d0611cd5}
  weights: {name: classifier.safetensors, sha256: 87c637358c2408af85ca9847f5c70f63c787cfd7e7d915a8ad373895e4912166}
  input:
    smallest: [1, 8, 33, 32]
    usual: [48, 8, 33, 32]
    largest: [364, 8, 33, 32]
  steps: 3535
  cpu: {name: classifier.cpu.onnx, sha256: cdad1ee1e52e964af521394670582e28df2251649f1006244d211ebecc60f93e}
  source:
  linked: true
  fp16:
  int8:
calibration:
  car: [0.179, 1.781, 0.472, 0.754]
  truck: [-1.142, 1.176, 0.665, 1.155]
  pedestrian: [-1.327, 0.747, 0.859, 0.355]
  cyclist: [-1.228, 1.679, 0.799, 0.0]
  traffic_cone: [-1.052, 0.0, 0.817, 0.0]
sparse: true
radar: false
width: 1.0
own_classes:
late:
