import threading

import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.selection import decode
from fusion_perception.recordings import messages
from fusion_perception.runner import OfflineRunner
from support import Memory, sample_messages

pytestmark = pytest.mark.slow


def test_a_tf_callback_does_not_wait_for_the_frame_in_work(graph, monkeypatch):
    from rclpy.serialization import deserialize_message
    from tf2_msgs.msg import TFMessage

    from fusion_perception.health import lidar_check
    from fusion_perception.ros.calibration_node import CalibrationNode

    node = CalibrationNode()
    static = deserialize_message(messages.serialised(sample_messages(1)[0].value), TFMessage)
    callback = next(each.callback for each in node.subscriptions if each.topic_name == "/tf_static")
    synced = decode(next(OfflineRunner(Memory(sample_messages(1)), Rig()).selections()))
    view_ground = lidar_check.view_ground
    returned = []

    def while_fitting(*arguments):
        thread = threading.Thread(target=callback, args=(static,), daemon=True)
        thread.start()
        thread.join(10)
        returned.append(not thread.is_alive())
        return view_ground(*arguments)

    monkeypatch.setattr(lidar_check, "view_ground", while_fitting)
    assert node.process(synced).frame_id == "lidar" and returned and all(returned)
    node.catch_up()
    assert node.process(synced).frame_id == "base_link"
    node.close()
