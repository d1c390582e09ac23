"""Judges a found topic by its data and its frame: it may be a radar, a map, a copy, or a sensor despite its name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusion_perception.config.rig import SensorEntry
from fusion_perception.frames import KINDS, Kind
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.frame_names import is_shared_frame, is_world_frame
from fusion_perception.ingest.clouds import frame_id_of, looks_like_radar, time_field
from fusion_perception.ingest.depth_topics import depth_camera_of, may_be_depth
from fusion_perception.ingest.discovery import UNNAMED_DEPTH_REASON, PassedOver, add_sensor
from fusion_perception.ingest.sweep_pattern import Directions, Sectors

MAX_SPARSE_POINTS = 500  # so few, beside a dense point cloud, are no LiDAR's
MIN_DENSE_POINTS = 10_000
MIN_LASER_POINTS = 100  # a radar's returns lie in a plane too, but they are fewer
MAX_LASER_POINTS = 5_000
MAX_PLANE_M = 0.02
MIN_COPY_OVERLAP = 0.5  # of the directions that two point clouds in one frame cover
DEPTH_ENCODINGS = re.compile("32fc1|16uc1|compresseddepth")  # REP-118
COLOUR_ENCODINGS = re.compile(r"rgb|bgr|bayer|yuv|yuy|uyvy|nv\d|^jpe?g|26[45]|hevc")
_RIGHT = re.compile("(?<![a-z])right(?![a-z])")
_PLANAR = PassedOver("its points lie in one plane, as a 2D laser's do, and show no heights", unusable=True)


@dataclass(frozen=True)
class Traits:
    frame_id: str
    cloud: bool = False
    depth: bool = False
    colour: bool = False
    radar_fields: bool = False
    timed: bool = False
    dense: bool = False
    sparse: bool = False
    planar: bool = False
    sectors: Sectors = frozenset()  # of its first message

    @staticmethod
    def of(message: Any, before: Traits | None) -> Traits:
        """A LiDAR that is covered for a while stays a LiDAR, and a topic keeps its first frame."""
        if not hasattr(message, "fields"):
            return before or _image_traits(message)
        count = message.width * message.height
        known = before or _first_traits(message)
        return replace(
            known,
            radar_fields=known.radar_fields or looks_like_radar(message),
            timed=known.timed or time_field(message) is not None,
            dense=known.dense or count >= MIN_DENSE_POINTS,
            sparse=known.sparse and count < MAX_SPARSE_POINTS,
            planar=known.planar and count <= MAX_LASER_POINTS,
        )


def _image_traits(message: Any) -> Traits:
    frame_id = frame_id_of(message)
    encoding = str(getattr(message, "encoding", None) or getattr(message, "format", "")).lower()
    colour = bool(COLOUR_ENCODINGS.search(encoding)) and "depth" not in frame_id.rpartition("color")[2]
    return Traits(frame_id, depth=bool(DEPTH_ENCODINGS.search(encoding)), colour=colour)


def _first_traits(cloud: Any) -> Traits:
    frame_id = frame_id_of(cloud)
    directions = Directions(cloud)
    return Traits(
        frame_id,
        cloud=True,
        depth="optical" in frame_id.lower(),
        sparse=True,
        planar=_is_planar(directions.points[:, :3]),
        sectors=frozenset(directions.shares),
    )


def _is_planar(points: Array) -> bool:
    if not MIN_LASER_POINTS <= len(points) <= MAX_LASER_POINTS:
        return False
    if len(points) < MAX_SPARSE_POINTS:  # so few may be a radar's, unless the plane is the sensor's own
        return bool(abs(points[:, 2]).max() < MAX_PLANE_M)
    thickness_m = np.sqrt(abs(np.linalg.eigvalsh(np.cov(points.T))[0]))
    return bool(thickness_m < MAX_PLANE_M)


class Sifter:
    """From what the topics' names suggest to what their messages show."""

    def __init__(
        self,
        named: Mapping[str, SensorEntry],
        passed_over: Mapping[str, PassedOver],
        traits: Mapping[str, Traits],
        base_frame: str,
    ) -> None:
        self.sensors = dict(named)
        self.left_out = dict(passed_over)  # by topic
        self._traits = traits
        self._base_frame = base_frame
        self._admit_own_frames()
        self._find_depth()
        self._leave_out_unusable()
        self._find_radars()
        self._leave_out_maps()
        self._leave_out_copies()

    def _heard(self, kind: Kind | None = None) -> dict[str, Traits]:
        """By name, of the sensors that have sent something."""
        sensors = {name: sensor for name, sensor in self.sensors.items() if kind in (None, sensor.kind)}
        return {name: self._traits[sensor.topic] for name, sensor in sensors.items() if sensor.topic in self._traits}

    def _count(self, kind: Kind) -> int:
        return sum(sensor.kind == kind for sensor in self.sensors.values())

    def _leave_out(self, name: str, why: PassedOver) -> None:
        self.left_out[self.sensors.pop(name).topic] = why

    def _is_own(self, frame_id: str) -> bool:
        return not (frame_id == self._base_frame or is_shared_frame(frame_id) or is_world_frame(frame_id))

    def _admit_own_frames(self) -> None:
        """A topic that was passed over for its name is a sensor after all if no other sensor has its frame."""
        for topic, why in list(self.left_out.items()):
            its = self._traits.get(topic)
            if its is None or why.may_be in (None, "depth") or (why.may_be == "camera" and not its.colour):
                continue
            assert why.may_be is not None
            others = self._heard(why.may_be).values()
            if len(others) < self._count(why.may_be) or any(_is_copy(its, other) for other in others):
                continue
            # Where one of the two has been moved into a common frame, the frames tell nothing.
            if all(self._is_own(each.frame_id) for each in (its, *others)):
                add_sensor(self.sensors, why.may_be, topic)
                del self.left_out[topic]

    def _find_depth(self) -> None:
        """A point cloud without times is a camera's if it lies in an optical frame, or in that of a depth image."""
        for name, its in self._heard("depth").items():
            if its.colour:
                self._leave_out(name, PassedOver("it is depth that has been coloured for viewing"))
        for name, its in self._heard("camera").items():
            if its.depth:
                self._leave_out(name, PassedOver(UNNAMED_DEPTH_REASON, "depth", unusable=True))
        for topic, why in list(self.left_out.items()):
            its_own = self._traits.get(topic)
            if why.may_be and its_own and may_be_depth(topic) and (its_own.depth or why.may_be == "depth"):
                if its_own.cloud and any(self._is_near_twin(topic, name) for name in self.sensors):
                    continue
                add_sensor(self.sensors, "depth", topic)
                del self.left_out[topic]
        frames = {its.frame_id for its in self._heard("depth").values() if self._is_own(its.frame_id)}
        for name, its in self._heard("lidar").items():
            if (its.depth or its.frame_id in frames) and not its.timed:
                self.sensors[name] = self.sensors[name].model_copy(update={"kind": "depth"})

    def _is_near_twin(self, topic: str, name: str) -> bool:
        """Whether the topic lies in the folder of a depth camera that is used, as a filtered cloud does."""
        sensor = self.sensors[name]
        return sensor.kind == "depth" and topic.startswith(f"{depth_camera_of(sensor.topic)}/")

    def _leave_out_unusable(self) -> None:
        lasers = [name for name, its in self._heard("lidar").items() if its.planar and not its.radar_fields]
        if len(lasers) < self._count("lidar"):  # alone it stays, so that its lack of ground stops the planner
            for name in lasers:
                self._leave_out(name, _PLANAR)

    def _find_radars(self) -> None:
        any_dense = any(its.dense for its in self._heard().values())
        for name, its in self._heard("lidar").items():
            if its.radar_fields or (its.sparse and any_dense and not its.timed):
                self.sensors[name] = self.sensors[name].model_copy(update={"kind": "radar"})

    def _leave_out_maps(self) -> None:
        """Beside a sensor's own point cloud, one in a world frame is a map or a registered copy."""
        for kind in KINDS:
            in_world = {name: its.frame_id for name, its in self._heard(kind).items() if is_world_frame(its.frame_id)}
            if len(in_world) < self._count(kind):
                for name, frame_id in in_world.items():
                    reason = f"it is in {frame_id!r}, as a map is. If it is a sensor's, list it in a rig file"
                    self._leave_out(name, PassedOver(reason))

    def _leave_out_copies(self) -> None:
        """The rawest stays: a point cloud with its points' times, and of two names the shorter."""
        for kind in KINDS:
            heard = {name: its for name, its in self._heard(kind).items() if self._is_own(its.frame_id)}
            kept: list[str] = []
            ranks = {n: (not its.timed, its.cloud, len(self.sensors[n].topic), n) for n, its in heard.items()}
            for name in sorted(heard, key=ranks.__getitem__):
                alike = (other for other in kept if not self._are_left_and_right(name, other))
                original = next((other for other in alike if _is_copy(heard[name], heard[other])), None)
                if original is None:
                    kept.append(name)
                    continue
                reason = f"it shares the frame {heard[name].frame_id!r} with {self.sensors[original].topic}"
                self._leave_out(name, PassedOver(reason))

    def _are_left_and_right(self, *names: str) -> bool:
        """By CameraInfo's rules, both cameras of a stereo pair name the left one's frame."""
        sensors = [self.sensors[name] for name in names]
        sides = {bool(_RIGHT.search(sensor.topic.lower())) for sensor in sensors}
        return sensors[0].kind == "camera" and len(sides) == 2


def _is_copy(one: Traits, other: Traits) -> bool:
    """Two LiDARs may be published in one frame, but then they cover different directions."""
    fewer = min(len(one.sectors), len(other.sectors))
    return one.frame_id == other.frame_id and len(one.sectors & other.sectors) >= MIN_COPY_OVERLAP * fewer
