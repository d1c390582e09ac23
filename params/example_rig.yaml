# A rig file is optional. List every sensor to use; leave out what TF and CameraInfo already say.
version: 1
base_frame: base_link
body: {x_m: [-1.0, 3.7], y_m: [-1.0, 1.0], height_m: 2.0}
sensors:
  roof:                           # the first LiDAR sets the rate and the stamps
    kind: lidar
    topic: /lidar/roof/points
    required: true                # without it, a planner gets nothing
    mount: {xyz_m: [1.2, 0, 1.9], rpy_deg: [0, 0, 0]}
  front:
    kind: camera
    topic: /camera/front/image_raw/compressed
    mount: {xyz_m: [1.7, 0, 1.5], rpy_deg: [0, 2, 0]}   # looks ahead, 2 degrees down
    lens: {width: 1920, height: 1080, fx: 1400, fy: 1400, cx: 960, cy: 540, distortion: [-0.3, 0.1, 0, 0, 0]}
  bumper:
    kind: radar
    topic: /radar/front/scan
