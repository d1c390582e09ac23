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
  licence: Apache-2.0 AND CC BY-NC-SA 3.0 AND CC BY-NC-SA 4.0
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
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH), Argoverse 1 (Argo AI), nuScenes (Motional), Simulation (fusion-perception simulate), Argoverse 2 (Argo AI): 1275 sweeps, 836 images and 16573 object crops', command: 'fusion-perception train kitti/object astyx argoverse1 kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --split argoverse1_train.txt --crops kitti/gt_database --small-objects argoverse2_crops --backgrounds point_classes/nuscenes --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --rehearsal 0 --simulated 160 --networks fusion,refiner --from default --minutes 18 --out twelfth'}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH), Argoverse 1 (Argo AI), nuScenes (Motional), Simulation (fusion-perception simulate), Argoverse 2 (Argo AI): 1315 sweeps, 836 images and 16573 object crops', command: 'fusion-perception train kitti/object astyx argoverse1 kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --split argoverse1_train.txt --crops kitti/gt_database --small-objects argoverse2_crops --backgrounds point_classes/nuscenes --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --rehearsal 0 --simulated 200 --networks fusion,refiner --from twelfth --minutes 35 --out thirteenth'}
  - {data: 'KITTI (Geiger, Lenz, Stiller and Urtasun), Astyx HiRes2019 (Astyx GmbH), Argoverse 1 (Argo AI), nuScenes (Motional), Simulation (fusion-perception simulate), Argoverse 2 (Argo AI): 1215 sweeps, 836 images and 16573 object crops', command: fusion-perception train kitti/object astyx argoverse1 kitti/tracking/training/velodyne/0000 kitti/tracking/training/velodyne/0003 kitti/tracking/training/velodyne/0012 kitti/raw/2011_09_26/2011_09_26_drive_0001_sync --split kitti/object/ImageSets/train_here.txt --split astyx_train.txt --split argoverse1_train.txt --crops kitti/gt_database --small-objects argoverse2_crops --backgrounds point_classes/nuscenes --hold-out 09_26_drive_0015 --hold-out 09_26_drive_0036 --hold-out 09_26_drive_0106 --hold-out astyx_0200 --rehearsal 0 --simulated 100 --networks refiner --from thirteenth --minutes 7 --out fourteenth}
scores: {kitti_val_here_car_moderate_3d_r40: 76.4, kitti_val_here_car_moderate_bev_r40: 85.7, kitti_val_here_pedestrian_moderate_3d_r40: 36.4, kitti_val_here_cyclist_moderate_3d_r40: 18.6, kitti_drive_0009_car_centre_ap: 94.7, kitti_drive_0009_car_centre_ap_with_cameras: 95.4, astyx_val_car_centre_ap: 82.8, astyx_val_car_far_ap_with_radar_and_camera: 81.0, argoverse2_car_centre_ap: 80.5, argoverse2_pedestrian_centre_ap: 66.5, aimotive_car_centre_ap: 76.1, sustech_car_centre_ap: 89.4, sustech_truck_centre_ap: 32.1, sustech_rider_centre_ap: 80.5, sustech_pedestrian_centre_ap: 57.2, sustech_pedestrian_under_a_roof_centre_ap: 40.5, sustech_pedestrian_by_a_wall_centre_ap: 48.9}
encoding:
  classes: [car, truck, pedestrian, cyclist]
  cell_m: 0.25
  pillar_channels: 40
  focal_px: 480.0
  refiner_points: 128
camera:
  onnx: {name: camera.onnx, sha256: cb74fec07250d7a36ca4400d808c75f6423a9acc0616f6ff756e2ee0d64b5002}
  weights: {name: camera.safetensors, sha256: 0a0a748656de2451ee87631c00997aba2f9269e209544b24455e533a3506d5fa}
  input:
    smallest: [1, 3, 64, 64]
    usual: [1, 3, 384, 832]
    largest: [1, 3, 1024, 1024]
  steps: 3099
  cpu: {name: camera.cpu.onnx, sha256: 8bdf501a7899ab713c9cf3b39889e9a8e43ec587ea3ba4f4d11f07d46fad5380}
  source:
  linked: true
  fp16: {name: camera.fp16.onnx, sha256: ac27792984d38e290c9f77584adc8f83ad063972c0dd0c49c583e0adbea75fc3}
  int8: {name: camera.int8.onnx, sha256: f27c6207a2b1b21283583307afaf93ea6e32ce5d04cf85ebaaaf9fc01c0aac4b}
fusion:
  onnx: {name: fusion.onnx, sha256: fc611dbda152f269c7b2018964023328a382cde9fb6d2120734ebf9c0b1c79a3}
  weights: {name: fusion.safetensors, sha256: 1fd0567647244ec3e5d902145763e584a0bc52b817156d3e842c564134072e02}
  input:
    smallest: [1, 80, 80, 40]
    usual: [1, 560, 560, 40]
    largest: [1, 960, 960, 40]
  steps: 63194
  cpu: {name: fusion.cpu.onnx, sha256: 84bd8d952b696572f9cbdea7d6f61b7febcf4e1c2da74dbc7b28aed43063f861}
  source:
  linked: true
  fp16: {name: fusion.fp16.onnx, sha256: 7af5b9251e0ad3a3435b406e0a6ee2064620448c1dc8227f8859137532dae3af}
  int8: {name: fusion.int8.onnx, sha256: 58a4e092654dd3c907df278a72c2f397b987642a8662c53edc9df5ec02a90812}
refiner:
  onnx: {name: refiner.onnx, sha256: 410090f1016b5bfc44298f189e8eb8a6cf7a20958d4f163224351ca5ebf58351}
  weights: {name: refiner.safetensors, sha256: c41501539057c76e879dd6734df8bdd54d9ab32b1f0cdf6abfe600feeb128237}
  input:
    smallest: [1, 1, 16, 16]
    usual: [1, 48, 128, 16]
    largest: [1, 300, 128, 16]
  steps: 52313
  cpu:
  source:
  linked: true
  fp16:
  int8:
sparse: true
radar: true
width: 1.0
own_classes:
late: [0.012, 0.178, 0.828, 0.075, 0.687, -0.343]
