# Written by `fusion-perception calibrate`. calibration.json has the uncertainties.
version: 1
base_frame: base_link
body:
  x_m: [-1.0, 3.7]
  y_m: [-1.0, 1.0]
  height_m: 2.0
sensors:
  roof:
    kind: lidar
    topic: /simulated/lidar/points
    mount:
      xyz_m: [1.0, 0.0, 1.875]
    required: true
  front:
    kind: camera
    topic: /simulated/camera/image_raw/compressed
    mount:
      xyz_m: [1.4, 0.0, 1.6]
      rpy_deg: [0.032, -0.097, -0.011]
