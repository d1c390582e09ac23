<?xml version="1.0"?>
<package format="3">
  <name>fusion_perception</name>
  <version>0.3.0</version>
  <description>3D boxes from cameras, LiDARs and radars, for ROS 2</description>
  <maintainer email="maintainers@fusion-perception.example">fusion_perception maintainers</maintainer>
  <license>Apache-2.0</license>
  <license>CC-BY-NC-SA-3.0</license><!-- the weights in models/default -->

  <!-- The Python libraries come from pip: see setup.py and docs/install.md. -->
  <!-- autoware_perception_msgs is used where it is installed. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>radar_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
