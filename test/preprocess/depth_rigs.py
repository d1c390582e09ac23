"""Ray-cast depth cameras, stereo pairs and a LiDAR, with the topics and frames of the real drivers."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.rays import rays_through
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.recordings import messages
from fusion_perception.recordings.recording import Message
from fusion_perception.simulator.rays import Solid, cast
from fusion_perception.simulator.shapes import block, pedestrian

GREY = (128, 128, 128)
START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 100_000_000
D435 = CameraModel(848, 480, 425.0, 425.0, 423.5, 239.5)
SMALL = D435.resized(424, 240)
DEPTH = "/camera/camera/depth/image_rect_raw"
OPTICAL = "camera_depth_optical_frame"
_FAR_AWAY = block((-300, -299), (0, 1), (0, 1), GREY)


def moved(solids, x, y, yaw=0.0):
    pose = Transform.from_rpy("", "", (0, 0, yaw), (x, y, 0))
    return [Solid.hull(pose.apply(solid.vertices), GREY) for solid in solids]


def cube(x, y=0.0, yaw=0.0):
    return moved([block((-0.15, 0.15), (-0.15, 0.15), (0, 0.3), GREY)], x, y, yaw)


def person(x, y=0.0, yaw=0.0, seed=0):
    return moved(pedestrian(0.5, 0.55, np.random.default_rng(seed).uniform(1.2, 1.9), GREY), x, y, yaw)


def wall(x, height_m=2.5):
    return [block((x, x + 8), (-30, 30), (0, height_m), GREY)]


def ramp(x, slope):
    corners = [(x + run, y, z) for run, z in ((0, 0), (20, 0), (20, 20 * slope)) for y in (-30, 30)]
    return [Solid.hull(np.array(corners, float), GREY)]


@dataclass(frozen=True)
class Camera:
    xyz_m: tuple = (0.0, 0.0, 0.5)
    rpy_deg: tuple = (0.0, 10.0, 0.0)
    intrinsics: CameraModel = SMALL
    sigma_per_m: float = 0.004  # 1.6% of the range at 4 m. Intel states under 2% at 2 m for a D435.

    def body(self, frame="camera_link"):
        return Transform.from_rpy("base_link", frame, np.radians(self.rpy_deg), self.xyz_m)

    def optical(self, frame=OPTICAL):
        return self.body() @ Transform.from_parts("camera_link", frame, BODY_FROM_OPTICAL, (0, 0, 0))

    def rays(self):
        rows, columns = np.indices((self.intrinsics.height, self.intrinsics.width))
        return rays_through(self.intrinsics, np.column_stack([columns.ravel(), rows.ravel()]).astype(float))

    def true_depth_m(self, solids, driven_m=0.0):
        rays = self.rays()
        lengths = np.linalg.norm(rays, axis=1)
        directions = rays / lengths[:, None] @ self.optical().rotation.T
        distance_m = cast([*solids, _FAR_AWAY], np.add(self.xyz_m, (driven_m, 0, 0)), directions)[0]
        return (distance_m / lengths).reshape(self.intrinsics.height, -1)

    def depth_m(self, solids, rng, driven_m=0.0):
        """With wavy noise, flying pixels, shadows beside edges, holes and stray pixels. NaN is unmeasured."""
        inverse = (1 / self.true_depth_m(solids, driven_m)).astype(np.float32)
        behind = cv2.erode(inverse, np.ones((3, 3)))
        jump = cv2.dilate(inverse, np.ones((3, 3))) - behind
        mixed = behind + jump * rng.random(inverse.shape)
        shadows = np.roll(inverse, -3, axis=1) - inverse > 0.1
        inverse = np.where((jump > 0.05) & (rng.random(inverse.shape) < 0.5), mixed, inverse)

        def waves(sigma_px):
            field = cv2.GaussianBlur(rng.normal(size=inverse.shape).astype(np.float32), (0, 0), sigma_px)
            return field / field.std()

        wave_px = self.intrinsics.fx / 100
        inverse += self.sigma_per_m * (0.9 * waves(wave_px) + 0.44 * rng.normal(size=inverse.shape))
        stray = rng.random(inverse.shape) < 0.001
        inverse[stray] = rng.uniform(0.05, 3, stray.sum())
        inverse[shadows | (waves(wave_px) > 1.9) | (inverse < 1 / 20) | (inverse > 1 / 0.2)] = np.nan
        inverse[:, : self.intrinsics.width // 30] = np.nan
        return (1 / inverse).astype(np.float32)

    def rgb(self, solids, rng, driven_m=0.0, contrast=1.0):
        """Every surface has a mottled texture that is fixed to the world."""
        depth_m = np.minimum(self.true_depth_m(solids, driven_m).reshape(-1, 1), 1e4)
        points = self.optical().apply(self.rays() * depth_m) + np.array([driven_m, 0, 0])
        grey = np.full(len(points), 120.0)
        pattern = np.random.default_rng(1)
        for wavelength_m in np.geomspace(0.04, 3, 40):
            axis = pattern.normal(size=3)
            phase = (points @ axis * 2 * np.pi / np.linalg.norm(axis) / wavelength_m).astype(np.float32)
            steps = np.hypot(*np.gradient(phase.reshape(self.intrinsics.height, -1))).ravel()
            grey += 8 * contrast * np.exp(-(steps**2) / 2) * np.sin(phase)  # a lens blurs what is finer than a pixel
        grey += rng.normal(0, 1, len(grey)) + np.linspace(20, -20, len(grey))
        return np.repeat(grey.clip(0, 255).astype(np.uint8), 3).reshape(self.intrinsics.height, -1, 3)


def millimetres(head, depth_m):
    return messages.depth_image(head, np.nan_to_num(depth_m * 1000).astype(np.uint16))


def stamp_ns(number):
    return START_NS + number * PERIOD_NS


def static(*links):
    return [Message("/tf_static", START_NS, messages.tf(START_NS, links))]


def odometry(frames, speed_mps=0.0):
    poses = [Transform.from_rpy("odom", "base_link", (0, 0, 0), (n * speed_mps / 10, 0, 0)) for n in range(-1, frames)]
    return [Message("/tf", stamp_ns(n), messages.tf(stamp_ns(n), [pose])) for n, pose in enumerate(poses, -1)]


def published(topic, frame, number, build, intrinsics=None):
    head = messages.header(stamp_ns(number), frame)
    info = [(f"{topic.rpartition('/')[0]}/camera_info", messages.camera_info(head, intrinsics))] if intrinsics else []
    return [Message(name, stamp_ns(number), value) for name, value in [*info, (topic, build(head))]]


def realsense(camera, depths_m, stated=None):
    """`stated` is the camera as TF has it."""
    found = static((stated or camera).optical())
    for number, depth_m in enumerate(depths_m):
        found += published(DEPTH, OPTICAL, number, lambda head, d=depth_m: millimetres(head, d), camera.intrinsics)
    return found


def zed_cloud(camera, depths_m):
    """Organised, with NaN for what was not measured, and in the camera's body frame."""
    found = static(camera.body("zed_left_camera_frame"))
    for number, depth_m in enumerate(depths_m):
        points = camera.rays() * depth_m.reshape(-1, 1) @ BODY_FROM_OPTICAL.T
        topic = "/zed/zed_node/point_cloud/cloud_registered"
        found += published(topic, "zed_left_camera_frame", number, lambda h, p=points: messages.cloud(h, p, "xyz"))
    return found


def stereo(cameras, images, stated=None):
    """`images` holds a left and a right one for each frame."""
    frames = ("left_optical", "right_optical")
    found = static(*(camera.optical(frame) for camera, frame in zip(stated or cameras, frames, strict=True)))
    for number, pair in enumerate(images):
        for side, frame, camera, rgb in zip(("left", "right"), frames, cameras, pair, strict=True):
            topic = f"/stereo/{side}/image_raw"
            found += published(topic, frame, number, lambda h, i=rgb: messages.image(h, i), camera.intrinsics)
    return found


def pair(left, baseline_m=0.12):
    return left, replace(left, xyz_m=tuple(np.subtract(left.xyz_m, (0, baseline_m, 0))))


def lidar(solids, frames, rng, height_m=1.2):
    """16 beams, of which the lowest meets the floor at 4.5 m."""
    azimuth, elevation = np.meshgrid(np.radians(np.arange(0, 360, 0.4)), np.radians(np.linspace(-15, 15, 16)))
    rays = np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], axis=2).reshape(-1, 3)
    rays /= np.linalg.norm(rays, axis=1)[:, None]
    distance_m = cast([*solids, _FAR_AWAY], (0, 0, height_m), rays)[0]
    hit = distance_m < 100
    found = static(Transform.from_rpy("base_link", "lidar", (0, 0, 0), (0, 0, height_m)))
    for number in range(frames):
        points = rays[hit] * rng.normal(distance_m[hit], 0.01)[:, None]
        found += published("/points", "lidar", number, lambda head, p=points: messages.cloud(head, p, "xyz"))
    return found


def in_order(*streams):
    return sorted((message for stream in streams for message in stream), key=lambda message: message.arrival_ns)


def gap_m(result, x, y):
    """From a place to the nearest track's box."""
    boxes = result.tracks.boxes
    offset = ((x, y) - boxes.center[:, :2]) @ (1, 1j) * np.exp(-1j * boxes.yaw)
    outside = np.maximum(abs(np.column_stack([offset.real, offset.imag])) - boxes.size[:, :2] / 2, 0)
    return np.linalg.norm(outside, axis=1).min(initial=np.inf)


def state_at(result, x, y):
    return result.obstacles.occupancy.resampled(np.array([[1, 0, x], [0, 1, y]], float), 1)[0, 0]
