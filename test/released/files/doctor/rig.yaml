# A starter rig file. Use it with --rig, or rig:= in a launch file.
# Add the vehicle's outline, as in  body: {x_m: [-1.0, 3.7], y_m: [-1.0, 1.0], height_m: 2.0}
# roof: the mount below is what would explain its fault. Check it.
version: 1
base_frame: base_link
sensors:
  roof:
    kind: lidar
    topic: /roof/points
    mount:
      xyz_m: [1.0, 0.0, 1.8]
      rpy_deg: [-0.193, 0.559, -0.018]
    required: true
  front: {kind: camera, topic: /front/image_raw/compressed}
