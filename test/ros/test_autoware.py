"""Our serialised messages, read back by the generated types."""

from dataclasses import replace

import numpy as np
import pytest
from tracking.world import boxes, ego_at, frame_of, pose

from fusion_perception.config.rig import Rig
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.pipeline import Scene
from fusion_perception.recordings import messages
from fusion_perception.ros import autoware
from fusion_perception.tracking.paths import moved
from fusion_perception.tracking.tracker import Tracker

pytestmark = pytest.mark.slow
HEAD = messages.header(5, "map")
TRIANGLE = np.array([[1.0, 0], [-1, 0.5], [-1, -0.5]])


def read(message):
    import autoware_perception_msgs.msg
    from rclpy.serialization import deserialize_message

    kind = getattr(autoware_perception_msgs.msg, message.__msgtype__.rpartition("/")[2])
    return deserialize_message(messages.serialised(message), kind)


def first_sighting():
    found = Boxes.join([boxes((20, 3, np.radians(30))), Boxes.of([[9, 0, 0.2, 2, 1, 0.4, 0.5]], [4])])
    outlines = np.full(1, None)
    outlines[0] = TRIANGLE
    return Tracker().update(0, ego_at(0), found, outlines=outlines).tracks


def test_twist_and_its_covariance_are_in_the_objects_own_axes():
    tracks = replace(
        first_sighting(),
        boxes=boxes((20, 3, 0), (9, 0, 0)),
        velocity=np.array([[10.0, 0], [0, 0]]),
        covariance=np.tile(np.diag([0.5, 0.1, 4, 1]), (2, 1, 1)),
    )
    car = read(autoware.tracked_objects(HEAD, moved(tracks, pose(100, 0, np.pi / 2, "map")), 7)).objects[0].kinematics
    at = car.pose_with_covariance
    twist = car.twist_with_covariance
    assert (at.pose.position.x, at.pose.position.y, at.pose.orientation.z) == pytest.approx((97, 20, 0.5**0.5))
    assert (twist.twist.linear.x, twist.twist.linear.y) == pytest.approx((10, 0))
    np.testing.assert_allclose([at.covariance[[0, 7]], twist.covariance[[0, 7]]], [[0.1, 0.5], [4, 1]])


def test_a_first_sighting_has_no_twist_and_an_unknown_obstacle_its_footprint():
    car, thing = read(autoware.detected_objects(HEAD, first_sighting())).objects
    assert (car.classification[0].label, thing.classification[0].label) == (car.classification[0].CAR, 0)
    assert not car.kinematics.has_twist and car.kinematics.orientation_availability == car.kinematics.SIGN_UNKNOWN
    assert (car.shape.type, car.shape.dimensions.x, thing.shape.type) == (car.shape.BOUNDING_BOX, 4, car.shape.POLYGON)
    assert [[corner.x, corner.y] for corner in thing.shape.footprint.points] == TRIANGLE.tolist()

    car, thing = read(autoware.predicted_objects(HEAD, moved(first_sighting(), pose(5, 5, 1, "map")), 7)).objects
    state = car.kinematics
    assert car.object_id != thing.object_id and state.initial_twist_with_covariance.covariance[0] == 100
    assert np.isfinite(state.initial_pose_with_covariance.covariance).all()
    assert state.predicted_paths[0].path == [state.initial_pose_with_covariance.pose] * 17


def test_without_map_autowares_topic_gets_nothing_and_the_reason_is_an_error(graph):
    from autoware_perception_msgs.msg import PredictedObjects

    from fusion_perception.ros.autoware_outlets import AutowareOutlets

    outlets = AutowareOutlets(graph.node, "predictions")
    target = "/perception/object_recognition/objects"
    heard = graph.listen(PredictedObjects, target)
    scene = Scene(Rig())
    graph.spin_until(
        lambda: all(each.get_subscription_count() for each in graph.node.publishers if each.topic_name == target)
    )
    for k, root in enumerate(("odom", "map")):
        ego = replace(ego_at(k / 10), world_from_base=pose(0, 0, dst=root))
        diagnostics = outlets.publish(scene.update(frame_of(k / 10, boxes((20, 0, 0)), ego)))
        assert [diagnostic.stops for diagnostic in diagnostics] == [True] * (root == "odom")
    graph.spin_until(lambda: heard)
    assert [array.header.frame_id for array in heard] == ["map"] and not outlets.faults()


def test_detections_reach_autowares_stock_tracker_and_a_topic_with_no_reader_warns(graph, monkeypatch):
    from autoware_perception_msgs.msg import DetectedObjects

    from fusion_perception.ros import autoware_outlets

    monkeypatch.setattr(autoware_outlets, "DISCOVERY_S", 0)
    stock = "/perception/object_recognition/detection/centerpoint/objects"
    outlets = autoware_outlets.AutowareOutlets(graph.node, "detections")
    (fault,) = outlets.faults()
    assert fault.code == "no_reader" and stock in fault.text and not fault.stops

    heard = graph.listen(DetectedObjects, stock)
    graph.spin_until(lambda: not outlets.faults())
    outlets.publish(Scene(Rig(unknown_obstacles=False)).update(frame_of(0, boxes((20, 0, 0)))))
    graph.spin_until(lambda: heard)
    assert [each.kinematics.pose_with_covariance.pose.position.x for each in heard[0].objects] == [20]
    assert graph.node.count_publishers("/perception/object_recognition/detection/objects") == 1
