<?xml version='1.0' encoding='utf-8'?>
<robot name="calibrated_rig">
  <link name="base_link" />
  <link name="lidar" />
  <joint name="lidar_joint" type="fixed">
    <parent link="base_link" />
    <child link="lidar" />
    <origin xyz="1.0000000 0.0000000 1.8750000" rpy="0.0000000 -0.0000000 0.0000000" />
  </joint>
  <link name="camera_optical" />
  <joint name="camera_optical_joint" type="fixed">
    <parent link="base_link" />
    <child link="camera_optical" />
    <origin xyz="1.4000000 0.0000000 1.6000000" rpy="-1.5691012 0.0005522 -1.5709941" />
  </joint>
</robot>