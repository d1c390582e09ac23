# Nav2 on this package's planner topics. Merge these sections into your own Nav2 parameter file.
# It is written for Jazzy and later, and for a robot 0.7 m long: set `footprint` and the stop polygon to yours.
#
# The planner topics stop when the LiDAR cannot be trusted. Two timeouts turn that silence into a halt:
# `expected_update_rate` in the costmaps, and `source_timeout` in the collision monitor.
# Humble's collision monitor ignores a silent source and drives on, so there only the costmaps halt the robot.

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      update_frequency: 10.0
      publish_frequency: 2.0
      rolling_window: true
      width: 20
      height: 20
      resolution: 0.1
      footprint: "[[0.35, 0.3], [0.35, -0.3], [-0.35, -0.3], [-0.35, 0.3]]"
      plugins: ["obstacle_layer", "inflation_layer"]
      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        # The ground and what is overhead are gone already. These heights are in odom, and would cut off a slope.
        min_obstacle_height: -1000.0
        max_obstacle_height: 1000.0
        observation_sources: points scan
        points:
          topic: /fusion_perception/obstacle_points
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -1000.0
          max_obstacle_height: 1000.0
          obstacle_max_range: 14.0
          expected_update_rate: 0.5  # a period, in seconds
        scan:
          topic: /fusion_perception/scan
          data_type: LaserScan
          marking: false
          clearing: true
          inf_is_valid: true  # infinity clears; NaN, which is unseen, does not
          min_obstacle_height: -1000.0
          max_obstacle_height: 1000.0
          raytrace_max_range: 15.0
          expected_update_rate: 0.5
      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.8
        cost_scaling_factor: 3.0

global_costmap:
  global_costmap:
    ros__parameters:
      # Beside your own static and inflation layers.
      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        min_obstacle_height: -1000.0
        max_obstacle_height: 1000.0
        observation_sources: scan
        scan:
          topic: /fusion_perception/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true
          min_obstacle_height: -1000.0
          max_obstacle_height: 1000.0
          obstacle_max_range: 14.0
          raytrace_max_range: 15.0
          expected_update_rate: 0.5

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    source_timeout: 0.5
    base_shift_correction: true
    polygons: ["stop", "approach"]
    stop:
      type: polygon
      action_type: stop
      points: "[[0.6, 0.35], [0.6, -0.35], [0.0, -0.35], [0.0, 0.35]]"  # Humble takes a flat list of numbers
      min_points: 1  # noise is gone already. On Humble: max_points: 0
    approach:
      type: polygon
      action_type: approach
      footprint_topic: /local_costmap/published_footprint
      time_before_collision: 1.5
      simulation_time_step: 0.1
      min_points: 1
    observation_sources: ["points"]
    points:
      type: pointcloud
      topic: /fusion_perception/obstacle_points
      min_height: -1000.0
      max_height: 1000.0
