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
  licence: Apache-2.0 AND CC BY 4.0 AND CC BY-NC 4.0 AND CC BY-NC-SA 3.0 AND CC BY-NC-SA 4.0
  derived_from: [timm/resnet18.a1_in1k (Apache-2.0), facebook/detr-resnet-50 (Apache-2.0)]
  runs:
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH), Argoverse 1 (Argo AI), nuScenes (Motional), SensorsCalibration (PJLab-ADG), Simulation (fusion-perception simulate), Argoverse 2 (Argo AI), Nepali vehicle annotation (Roboflow Universe), Vehicles-OpenImages (Roboflow Universe), Traffic cones (Roboflow Universe), CamVid (Brostow, Fauqueur and Cipolla): 1917 sweeps, 7440 images and 16573 object crops', command: fusion-perception train kitti/object astyx argoverse1 kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --split argoverse1_train.txt --crops kitti/gt_database --small-objects argoverse2_crops --simulated 800 --backgrounds point_classes/nuscenes --backgrounds clutter/SensorsCalibration --images images/vehicle_dataset --images images/Vehicles-OpenImages.v1-416x416.yolov8 --images images/traffic-cones-1 --images images/CamVid --frames 5000 --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --width 1.25 --minutes 20.5 --out ../pack}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH), Argoverse 1 (Argo AI), Nepali vehicle annotation (Roboflow Universe), Vehicles-OpenImages (Roboflow Universe), Traffic cones (Roboflow Universe), CamVid (Brostow, Fauqueur and Cipolla): 1079 sweeps, 7440 images and 0 object crops', command: fusion-perception train kitti/object astyx argoverse1 kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --split argoverse1_train.txt --images images/vehicle_dataset --images images/Vehicles-OpenImages.v1-416x416.yolov8 --images images/traffic-cones-1 --images images/CamVid --frames 5000 --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --from full --prune 0.5 --rehearsal 0 --minutes 75 --out pack}
scores:
  held_out_labelled_car_far_ap_before: 84.3
  held_out_labelled_car_far_ap_now: 84.1
  held_out_labelled_truck_far_ap_before: 69.6
  held_out_labelled_truck_far_ap_now: 75.1
  held_out_labelled_pedestrian_far_ap_before: 67.2
  held_out_labelled_pedestrian_far_ap_now: 61.3
  held_out_labelled_cyclist_far_ap_before: 75.6
  held_out_labelled_cyclist_far_ap_now: 74.6
  kitti_val_here_kitti_car_moderate_3d_r40: 77.5
  kitti_val_here_kitti_truck_moderate_3d_r40: 0.0
  kitti_val_here_kitti_pedestrian_moderate_3d_r40: 47.7
  kitti_val_here_kitti_cyclist_moderate_3d_r40: 15.8
  kitti_val_here_centre_car_ap: 95.2
  kitti_val_here_centre_truck_ap: 42.1
  kitti_val_here_centre_pedestrian_ap: 84.4
  kitti_val_here_centre_cyclist_ap: 81.5
  kitti_val_here_with_camera_kitti_car_moderate_3d_r40: 79.9
  kitti_val_here_with_camera_kitti_truck_moderate_3d_r40: 0.0
  kitti_val_here_with_camera_kitti_pedestrian_moderate_3d_r40: 47.2
  kitti_val_here_with_camera_kitti_cyclist_moderate_3d_r40: 13.0
  kitti_val_here_with_camera_centre_car_ap: 96.2
  kitti_val_here_with_camera_centre_truck_ap: 48.8
  kitti_val_here_with_camera_centre_pedestrian_ap: 79.3
  kitti_val_here_with_camera_centre_cyclist_ap: 81.2
  argoverse2_centre_car_ap: 81.9
  argoverse2_centre_truck_ap: 100.0
  argoverse2_centre_pedestrian_ap: 71.0
  argoverse2_centre_traffic_cone_ap: 0.0
  aimotive_centre_car_ap: 98.2
  astyx_val_far_car_ap: 46.5
  astyx_val_far_truck_ap: 42.6
  astyx_val_far_pedestrian_ap: 42.8
  astyx_val_far_cyclist_ap: 100.0
  astyx_val_centre_car_ap: 83.8
  astyx_val_centre_truck_ap: 61.6
  astyx_val_centre_pedestrian_ap: 59.9
  astyx_val_centre_cyclist_ap: 100.0
  astyx_val_with_radar_and_camera_far_car_ap: 85.8
  astyx_val_with_radar_and_camera_far_truck_ap: 90.0
  astyx_val_with_radar_and_camera_far_pedestrian_ap: 59.5
  astyx_val_with_radar_and_camera_far_cyclist_ap: 0.0
  astyx_val_with_radar_and_camera_centre_car_ap: 95.2
  astyx_val_with_radar_and_camera_centre_truck_ap: 87.5
  astyx_val_with_radar_and_camera_centre_pedestrian_ap: 72.7
  astyx_val_with_radar_and_camera_centre_cyclist_ap: 0.0
  kitti_drive_0009_far_car_ap: 92.8
  kitti_drive_0009_centre_car_ap: 96.9
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 40
  focal_px: 480.0
  refiner_points: 128
camera:
  onnx: {name: camera.onnx, sha256: 1f85f9050e43211f69113515f9580477d958809bedd7c4d8aa5ad1c1e45d416d}
  weights: {name: camera.safetensors, sha256: f32dc44f084150e69808d71ebd0fe2cd171214ec09b5f5ce1ad89856feceaed9}
  input:
    smallest: [1, 3, 64, 64]
    usual: [1, 3, 384, 832]
    largest: [1, 3, 1024, 1024]
  steps: 16488
  cpu: {name: camera.cpu.onnx, sha256: dca8683ef34ce33235137f87c528b89b498084c34d0ed91addd9157b88bc913c}
  source:
  linked: true
  fp16: {name: camera.fp16.onnx, sha256: 4fa514064c5b15f4cd42bc95f65e0d97d31d67250e228350ccae872c3b055066}
  int8: {name: camera.int8.onnx, sha256: a25f7e9e6e9a05601ee5fd580c8f5a4404fe002bf017830a2016b75db61e8d93}
fusion:
  onnx: {name: fusion.onnx, sha256: 5e65bd8d9398330563917e257996b124d6e385d2ee6dd323574c2b1e3abe7f7f}
  weights: {name: fusion.safetensors, sha256: cf44993b129b63033f08e62eb7d9a7d60effb9fa816fbfccd99f168736aed1dc}
  input:
    smallest: [1, 80, 80, 40]
    usual: [1, 560, 560, 40]
    largest: [1, 960, 960, 40]
  steps: 8357
  cpu: {name: fusion.cpu.onnx, sha256: 22d7ead543eff331d5f3b0589beed8e8ab5d74a98fd439cf81a0bc9ea35a6616}
  source:
  linked: true
  fp16: {name: fusion.fp16.onnx, sha256: ccdab9c944392e946a0fe2eb88afc939fcd7181c78ebc07c5c5a2652388144d5}
  int8: {name: fusion.int8.onnx, sha256: 0b0c61f2a9f2f5c38140c4cbc9523fdd9ca482a00879dba1f40fb0e4a4987c9c}
refiner:
  onnx: {name: refiner.onnx, sha256: 90547ba6f16a2ab3b737df743f47cc2a975dd99ff2a34ef1d0274dd975534b88}
  weights: {name: refiner.safetensors, sha256: 6ff4bd8dc841f820c50b9a0d78a545736005bb699cfcd3a3d748ef3956745cf8}
  input:
    smallest: [1, 1, 16, 16]
    usual: [1, 48, 128, 16]
    largest: [1, 300, 128, 16]
  steps: 4834
  cpu:
  source:
  linked: true
  fp16:
  int8:
classifier:
  onnx: {name: classifier.onnx, sha256: fe4d3ce0d977b10865223b51aac240c1b1c7d7cc7416fd8550f0521d8cdc7d48}
  weights: {name: classifier.safetensors, sha256: bf969501415adfc8ead57309e7a7596a34a1bc7695ad0e95684ab66b36d94dc6}
  input:
    smallest: [1, 8, 33, 32]
    usual: [48, 8, 33, 32]
    largest: [364, 8, 33, 32]
  steps: 8353
  cpu: {name: classifier.cpu.onnx, sha256: 33b62bb3c078038374d8c7610b31a65dbb1550b970500b1b5ed0cc95c3c9855c}
  source:
  linked: true
  fp16:
  int8:
calibration:
  car: [0.458, 2.03, 0.466, 2.079]
  truck: [-0.838, 1.31, 0.554, 1.468]
  pedestrian: [-0.583, 0.651, 0.677, 0.103]
  cyclist: [-0.3, 1.634, 0.72, 1.151]
  traffic_cone: [0.979, 0.461, 1.091, 0.0]
sparse: true
radar: true
width: 1.25
own_classes:
late: [0.034, 0.623, 0.486, 0.035, 0.48, -0.096]
feature: [0.097, 0.549, 0.241, 0.156, 0.398, 0.207, 0.102, 0.225]
