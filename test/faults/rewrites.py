"""A healthy recording, rewritten as another rig or a faulty one would have made it. Each takes and gives messages."""

from dataclasses import replace

import numpy as np
from faults import layouts
from scipy.spatial.transform import Rotation

from fusion_perception.geometry.transform import Transform
from fusion_perception.ingest.clouds import decode_lidar, stamp_of
from fusion_perception.recordings import messages
from fusion_perception.recordings.deserialising import deserialised
from fusion_perception.recordings.storage.part import Channel

S = 10**9
FIELDS = ("x", "y", "z", "intensity")
LIVOX = Channel("", "livox_ros_driver2/msg/CustomMsg", "cdr")


def is_sweep(m):
    return m.value.__msgtype__.endswith("PointCloud2") and "radar" not in m.topic


def is_camera(m):
    return "camera" in m.topic


def each(recorded, chosen, change):
    return [replace(m, value=change(m.value)) if chosen(m) else m for m in recorded]


def restamped(recorded, chosen, stamp):
    def change(value):
        if hasattr(value, "transforms"):
            return replace(value, transforms=list(map(change, value.transforms)))
        return replace(value, header=messages.header(stamp(stamp_of(value)), value.header.frame_id))

    return each(recorded, chosen, change)


def with_points(recorded, change):
    return each(recorded, is_sweep, lambda cloud: messages.cloud(cloud.header, change(decode_lidar(cloud)), FIELDS))


def links(recorded):
    """The static ones, by child."""
    found = {}
    for entry in (entry for m in recorded if m.topic == "/tf_static" for entry in m.value.transforms):
        q = entry.transform.rotation
        t = entry.transform.translation
        child = entry.child_frame_id
        found[child] = Transform.from_quaternion(entry.header.frame_id, child, (q.x, q.y, q.z, q.w), (t.x, t.y, t.z))
    return found


def frame_of(recorded, chosen):
    return next(m.value.header.frame_id for m in recorded if chosen(m))


def with_link(recorded, chosen, change):
    """The chosen sensor's static link, changed."""
    known = links(recorded)
    child = frame_of(recorded, chosen)
    known[child] = change(known[child])
    return each(recorded, lambda m: m.topic == "/tf_static", lambda _: messages.tf(0, known.values()))


def remounted(recorded, rpy_deg=(0, 0, 0), raised_m=0.0, in_tf=True):
    """The same returns, from a LiDAR whose frame is turned and raised."""
    name = frame_of(recorded, is_sweep)
    turn = Transform.from_rpy(name, name, np.radians(rpy_deg), (0, 0, raised_m))
    moved = with_points(recorded, lambda p: np.column_stack([turn.inverse().apply(p[:, :3]), p[:, 3]]))
    return with_link(moved, is_sweep, lambda link: link @ turn) if in_tf else moved


def base_raised(recorded, by_m):
    down = Transform.from_rpy("base_link", "base_link", (0, 0, 0), (0, 0, -by_m))
    moved = [down @ link for link in links(recorded).values()]
    return each(recorded, lambda m: m.topic == "/tf_static", lambda _: messages.tf(0, moved))


def inverted(link):
    return Transform(link.dst, link.src, link.inverse().matrix)


def w_first(link):
    return Transform.from_quaternion(link.dst, link.src, np.roll(link.quaternion_xyzw, 1), link.translation_m)


def degrees_for_radians(link):
    angles = Rotation.from_matrix(link.rotation).as_euler("xyz", degrees=True).round(2)
    return Transform.from_rpy(link.dst, link.src, angles, link.translation_m)


def millimetres(link):
    return Transform.from_parts(link.dst, link.src, link.rotation, link.translation_m * 1000)


def skewed(points, mount, twist, stamped_last=False):
    """As a LiDAR that turns once in 0.1 s would have measured them from a moving vehicle, with their times."""
    sectors = ((np.pi - np.arctan2(points[:, 1], points[:, 0])) / (2 * np.pi) * 200).astype(int).clip(0, 199)
    moved = points.copy()
    times_s = sectors / 2000 - 0.1 * stamped_last
    for sector in np.unique(sectors):
        rows = np.flatnonzero(sectors == sector)
        now_from_then = Transform.from_twist(mount.dst, twist, times_s[rows[0]])
        moved[rows, :3] = ((now_from_then @ mount).inverse() @ mount).apply(points[rows, :3])
    return moved, times_s


def in_layout(recorded, name, twists, **options):
    """`twists` gives the vehicle's twist by stamp. A layout with point times gets a sweep that needs them."""
    mount = links(recorded)[frame_of(recorded, is_sweep)]
    layout = layouts.LIDARS.get(name)

    def change(cloud):
        points = decode_lidar(cloud)
        times_s = 0
        if layout is None or layout.time:
            points, times_s = skewed(points, mount, twists(stamp_of(cloud)), bool(layout and layout.stamped_last))
        if layout is None:
            return deserialised(LIVOX, layouts.livox_bytes(stamp_of(cloud), cloud.header.frame_id, points, times_s))
        return layouts.sweep(layout, cloud.header, points, times_s, **options)

    return each(recorded, is_sweep, change)


def with_holes(points):
    """30% of the result are no returns."""
    holes = np.resize([[np.nan] * 4, [np.inf, 0, 0, 0], [0] * 4], (len(points) * 3 // 7, 4))
    return np.insert(points, np.linspace(0, len(points), len(holes), endpoint=False).astype(int), holes, axis=0)


def split_in_two(recorded):
    """A second LiDAR, which looks backwards, takes the left half of each sweep."""
    known = links(recorded)
    name = frame_of(recorded, is_sweep)
    turn = Transform.from_rpy(name, "second", (0, 0, np.pi), (-0.5, 0.3, 0))
    both = []
    for m in with_link(recorded, is_sweep, lambda link: link):
        if m.topic == "/tf_static":
            m = replace(m, value=messages.tf(0, [*known.values(), known[name] @ turn]))
        elif is_sweep(m):
            points = decode_lidar(m.value)
            left = points[:, 1] > 0
            head = messages.header(stamp_of(m.value), "second")
            second = messages.cloud(head, turn.inverse().apply(points[left, :3]), "xyz")
            both.append(replace(m, topic="/zz_second/points", value=second))
            m = replace(m, value=messages.cloud(m.value.header, points[~left], FIELDS))
        both.append(m)
    return both


def looped(recorded, times, gap_ns=S // 10):
    """As `ros2 bag play --loop` without simulated time: the stamps repeat and the arrivals go on."""
    length_ns = recorded[-1].arrival_ns - recorded[0].arrival_ns + gap_ns
    return [replace(m, arrival_ns=m.arrival_ns + turn * length_ns) for turn in range(times) for m in recorded]
