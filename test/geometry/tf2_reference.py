"""Answers look-ups with Debian's tf2. Runs under the system's Python, with JSON on standard input and output."""

import json
import sys

import rospy
import tf2_py
from geometry_msgs.msg import Quaternion, TransformStamped, Vector3


def answers(links, queries):
    buffer = tf2_py.BufferCore(rospy.Duration(100))
    for parent, child, stamp_ns, xyzw, xyz in links:
        link = TransformStamped(child_frame_id=child)
        link.header.frame_id = parent
        link.header.stamp = rospy.Time(0, stamp_ns or 0)
        link.transform.rotation = Quaternion(*xyzw)
        link.transform.translation = Vector3(*xyz)
        (buffer.set_transform if stamp_ns else buffer.set_transform_static)(link, "test")
    for dst, src, stamp_ns in queries:
        try:
            found = buffer.lookup_transform_core(dst, src, rospy.Time(0, stamp_ns)).transform
        except tf2_py.TransformException:
            yield None
        else:
            q, t = found.rotation, found.translation
            yield [q.x, q.y, q.z, q.w], [t.x, t.y, t.z]


json.dump([list(answers(*case)) for case in json.load(sys.stdin)], sys.stdout)
