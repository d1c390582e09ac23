"""nuScenes' native tables, written from MMDetection3D's info files."""

import json
from collections import defaultdict

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

CATEGORIES = {"pedestrian": "human.pedestrian.adult", "bus": "vehicle.bus.rigid", "barrier": "movable_object.barrier"}
CATEGORIES |= {"traffic_cone": "movable_object.trafficcone", "construction_vehicle": "vehicle.construction"}
ATTRIBUTES = ("vehicle.moving", "vehicle.parked")
EMPTY = ("attribute", "category", "instance", "sample_annotation", "visibility")


def matrix(wxyz, translation):
    result = np.eye(4)
    result[:3, :3] = Rotation.from_quat(np.roll(wxyz, -1)).as_matrix()
    result[:3, 3] = translation
    return result


def _pose(m):
    m = np.array(m)
    return {
        "translation": m[:3, 3].tolist(),
        "rotation": np.roll(Rotation.from_matrix(m[:3, :3]).as_quat(), 1).tolist(),
    }


class Tables:
    def __init__(self):
        self.rows = defaultdict(dict, {name: {} for name in EMPTY})
        self.add("log", "log")
        self.add("map", "map", filename="map.png", log_tokens=["log"])
        for name in ATTRIBUTES:
            self.add("attribute", name, name=name)

    def add(self, table, token, **row):
        self.rows[table][token] = {"token": token, **row}
        return self.rows[table][token]

    def sample(self, token, scene, stamp_us):
        self.add("scene", scene, name=scene, log_token="log")
        self.add("sample", token, scene_token=scene, timestamp=stamp_us)

    def reading(self, sample, channel, stamp_us, filename, ego_from_sensor, map_from_ego, intrinsic=()):
        token = f"{sample}-{channel}"
        modality = {"L": "lidar", "C": "camera", "R": "radar"}[channel[0]]
        self.add("sensor", channel, channel=channel, modality=modality)
        self.add("calibrated_sensor", token, sensor_token=channel, camera_intrinsic=intrinsic, **_pose(ego_from_sensor))
        self.add("ego_pose", token, timestamp=stamp_us, **_pose(map_from_ego))
        links = {"sample_token": sample, "ego_pose_token": token, "calibrated_sensor_token": token}
        self.add(
            "sample_data",
            token,
            timestamp=stamp_us,
            filename=filename,
            is_key_frame=True,
            width=1600,
            height=900,
            **links,
        )

    def annotation(self, sample, name, box, map_from_lidar, points, before=None, attribute=None):
        """From a box in the LiDAR's frame. `before` is the same object's last annotation."""
        token = str(len(self.rows["sample_annotation"]))
        category = CATEGORIES.get(name, name if "." in name else f"vehicle.{name}")
        instance = before["instance_token"] if before else token
        self.add("category", category, name=category)
        self.add("instance", instance, category_token=category)
        if before:
            before["next"] = token
        x, y, _ = map_from_lidar[:3, :3] @ (np.cos(box[6]), np.sin(box[6]), 0)
        half = np.arctan2(y, x) / 2
        return self.add(
            "sample_annotation",
            token,
            sample_token=sample,
            instance_token=instance,
            attribute_tokens=[attribute] if attribute else [],
            translation=(map_from_lidar @ (*box[:3], 1))[:3].tolist(),
            size=[box[4], box[3], box[5]],
            rotation=[np.cos(half), 0, 0, np.sin(half)],
            num_lidar_pts=points,
            num_radar_pts=0,
            prev=before["token"] if before else "",
            next="",
        )

    def write(self, root):
        (root / "v1.0-mini").mkdir(parents=True)
        Image.new("L", (1, 1)).save(root / "map.png")
        for name, rows in self.rows.items():
            (root / f"v1.0-mini/{name}.json").write_text(json.dumps(list(rows.values())))
        return root


def key_frame(folder):
    """The one frame that has sensor data, and its info."""
    (info,) = json.loads(next(folder.glob("*.json")).read_text())["data_list"]
    names = {
        index: name
        for name, index in json.loads(next(folder.glob("*.json")).read_text())["metainfo"]["categories"].items()
    }
    tables = Tables()
    token = info["token"]
    lidar = info["lidar_points"]
    stamp_us = round(info["timestamp"] * 1e6)
    map_from_lidar = np.array(info["ego2global"]) @ lidar["lidar2ego"]
    tables.sample(token, "scene-0061", stamp_us)
    tables.reading(
        token, "LIDAR_TOP", stamp_us, str(folder / lidar["lidar_path"]), lidar["lidar2ego"], info["ego2global"]
    )
    for channel, camera in info["images"].items():
        map_from_ego = map_from_lidar @ np.linalg.inv(np.array(camera["cam2ego"]) @ camera["lidar2cam"])
        file = str(folder / camera["img_path"])
        at_us = round(camera["timestamp"] * 1e6)
        tables.reading(token, channel, at_us, file, camera["cam2ego"], map_from_ego, camera["cam2img"])
    for o in info["instances"]:
        tables.annotation(
            token,
            names.get(o["bbox_label_3d"], "movable_object.debris"),
            o["bbox_3d"],
            map_from_lidar,
            o["num_lidar_pts"],
        )
    return tables, info


def mini_val(path, frames):
    """Labels alone. The info has no ids, so each box continues the one that moves to its place."""
    tables = Tables()
    last = []
    infos = json.loads(path.read_text())["infos"][frames]
    for info in infos:
        token = info["token"]
        mount = matrix(info["lidar2ego_rotation"], info["lidar2ego_translation"])
        pose = matrix(info["ego2global_rotation"], info["ego2global_translation"])
        tables.sample(token, "scene-0103" if "n008" in info["lidar_path"] else "scene-0916", info["timestamp"])
        tables.reading(token, "LIDAR_TOP", info["timestamp"], info["lidar_path"], mount, pose)
        rows = []
        map_from_lidar = pose @ mount
        for box, name, velocity, points in zip(
            *(info[key] for key in ("gt_boxes", "gt_names", "gt_velocity", "num_lidar_pts")), strict=True
        ):
            x, y, z, width, length, height, turn = box
            velocity = np.nan_to_num(np.array(velocity, float))
            was = (map_from_lidar @ (*((x, y) - velocity / 2), z, 1))[:3]
            same = (r for r in last if not r["next"] and r["size"] == [width, length, height])
            before = next((r for r in same if np.linalg.norm(was - r["translation"]) < 1), None)
            attribute = ATTRIBUTES[int(np.hypot(*velocity) < 0.5)] if name in ("car", "truck", "bus") else None
            box = [x, y, z, length, width, height, -turn - np.pi / 2]
            rows.append(tables.annotation(token, name, box, map_from_lidar, points, before, attribute))
        last = rows
    return tables, infos
