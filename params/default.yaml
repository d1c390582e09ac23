# Every parameter, at its default. Copy this file and pass the copy as params:=FILE.
/**:
  ros__parameters:
    rig: ""                       # a rig file; without one, sensors are found by type and placed by TF
    sensors: lidar,depth,camera,radar   # the kinds to use
    model: default                # a shipped pack's name, or a pack's folder
    boxes_topic: ""               # another detector's Detection3DArray or DetectedObjects, in place of our proposals
    backend: auto                 # auto, tensorrt, onnxruntime or torch
    precision: auto               # auto, fp32, fp16 or int8
    stages: early,feature,late,radar,monocular   # the fusion stages to use; there is also cascade
    min_score: 0.4
    range_m: 70.0                 # ahead, behind and to each side; the work grows with its square
    autoware: shadow              # detections, tracks or predictions: also publish that on Autoware's own topic
    remember: true                # keep what is learnt of the vehicle in ROS_HOME; a replay never does
    autostart: true               # false: stay unconfigured until a lifecycle manager configures and activates
    lockstep: false               # keep step with the player; a replay at rate 0 sets it
    transport: shared_memory      # inline, if the nodes run on different hosts or as different users
