from fusion_perception.config.rig import Rig
from fusion_perception.ingest.discovery import CLOUD, COMPRESSED_IMAGE, IMAGE, RADAR_SCAN, choose_sensors


def chosen(topics):
    return {name: (sensor.kind, sensor.topic) for name, sensor in choose_sensors(Rig(), topics).items()}


def test_each_physical_sensor_counts_once():
    topics = {
        "/sensing/lidar/top/pointcloud_raw": CLOUD,
        "/sensing/lidar/left/pointcloud_raw": CLOUD,
        "/sensing/lidar/concatenated/pointcloud": CLOUD,
        "/perception/obstacle_segmentation/pointcloud": CLOUD,
        "/map/pointcloud_map": CLOUD,
        "/fusion_perception/points": CLOUD,
        "/fusion_perception/front/overlay": IMAGE,
        "/front/image_raw": IMAGE,
        "/front/image_raw/compressed": COMPRESSED_IMAGE,
        "/front/image_rect_color": IMAGE,
        "/front/depth/image_raw": IMAGE,
        "/radar/front/scan_raw": RADAR_SCAN,
        "/radar/front/detection_points": CLOUD,
    }
    assert chosen(topics) == {
        "lidar_left": ("lidar", "/sensing/lidar/left/pointcloud_raw"),
        "lidar_top": ("lidar", "/sensing/lidar/top/pointcloud_raw"),
        "front": ("camera", "/front/image_raw"),
        "front_depth": ("depth", "/front/depth/image_raw"),
        "radar_front_scan": ("radar", "/radar/front/scan_raw"),
    }


def test_a_merged_cloud_serves_where_it_is_the_only_one():
    assert chosen({"/points_merged": CLOUD}) == {"merged": ("lidar", "/points_merged")}


def test_bare_topics_get_distinct_valid_names():
    assert list(chosen({"/points": CLOUD, "/pointcloud": CLOUD, "/0/image": IMAGE})) == [
        "lidar",
        "lidar_lidar",
        "camera_0",
    ]


def test_the_stages_of_an_autoware_lidar_are_one_sensor_and_two_livox_units_are_two():
    stages = ["pointcloud_raw", "pointcloud_raw_ex", "pointcloud", "pointcloud_before_sync", "rectified/pointcloud_ex"]
    topics = {f"/sensing/lidar/top/{stage}": CLOUD for stage in [*stages, "self_cropped/pointcloud_ex"]}
    topics |= {"/localization/util/measurement_range/pointcloud": CLOUD, "/ti_mmwave/pcl": CLOUD}
    topics |= {f"/livox/lidar_192_168_1_{unit}": "livox_ros_driver2/msg/CustomMsg" for unit in (12, 13)}
    assert list(chosen(topics).values()) == [
        ("lidar", "/livox/lidar_192_168_1_12"),
        ("lidar", "/livox/lidar_192_168_1_13"),
        ("lidar", "/sensing/lidar/top/pointcloud_raw_ex"),
        ("radar", "/ti_mmwave/pcl"),
    ]
