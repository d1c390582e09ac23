"""Takes sensor messages, chooses those that make a frame, and says why a sensor is missing from one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from fusion_perception.calibration.rig import Rig, SensorEntry
from fusion_perception.frames import Kind, Problem
from fusion_perception.ingest import discovery
from fusion_perception.ingest.clouds import looks_like_radar
from fusion_perception.ingest.selection import Chosen, Selection
from fusion_perception.ingest.synchroniser import SILENT_FRAMES, Entry, Synchroniser

SILENCE_NS = 1_500_000_000
_NOT_WORTH_LISTING = ("/fusion_perception/", "/diagnostics", "/parameter_events", "/rosout")


class Intake:
    def __init__(self, rig: Rig, kinds: Collection[Kind]) -> None:
        self.sensors: dict[str, SensorEntry] = {}
        self._rig, self._kinds = rig, kinds
        self._sync = Synchroniser(round(rig.slop_ms * 1e6), round(rig.wait_ms * 1e6))
        self._types: dict[str, str] = {}
        self._infos: dict[str, Any] = {}
        self._radar_topics: set[str] = set()
        self._corrections_ns: dict[str, int] = {}
        self._started = False

    def connect(self, types: Mapping[str, str]) -> dict[str, str]:
        """Learn of topics and their types; a topic that vanishes stays expected. Returns those to `offer`."""
        self._types |= types
        sensors = discovery.choose_sensors(self._rig, self._types)
        for name, sensor in sensors.items():
            if sensor.topic in self._radar_topics:
                sensors[name] = sensor.model_copy(update={"kind": "radar"})
        self.sensors = {name: sensor for name, sensor in sensors.items() if sensor.kind in self._kinds}
        self._sync.expect({name: sensor.kind == "lidar" for name, sensor in self.sensors.items()})
        wanted = {s.topic for s in self.sensors.values() if self._types.get(s.topic) in discovery.TYPES[s.kind]}
        cameras = any(sensor.kind == "camera" for sensor in self.sensors.values())
        return {
            t: kind for t, kind in self._types.items() if t in wanted or (cameras and kind == discovery.CAMERA_INFO)
        }

    def classify(self, topic: str, message: Any) -> None:
        """A cloud that was taken for a LiDAR's may show a radar's fields."""
        as_lidar = any(sensor.topic == topic and sensor.kind == "lidar" for sensor in self.sensors.values())
        if as_lidar and not self._rig.sensors and looks_like_radar(message):
            self._radar_topics.add(topic)
            self.connect({})

    def correct_clock(self, sensor: str, offset_ns: int) -> None:
        """Add this to the sensor's stamps from now on, beside the rig's offset. It replaces the last correction."""
        self._corrections_ns[sensor] = offset_ns

    def offer(self, topic: str, message: Any, now_ns: int) -> None:
        if self._types[topic] == discovery.CAMERA_INFO:
            self._infos[topic] = message
            return
        self.classify(topic, message)
        if name := next((name for name, sensor in self.sensors.items() if sensor.topic == topic), None):
            stamp, correction_ns = message.header.stamp, self._corrections_ns.get(name, 0)
            stamp_ns = stamp.sec * 10**9 + stamp.nanosec + round(self.sensors[name].time_offset_ms * 1e6)
            self._sync.add(name, Entry(stamp_ns + correction_ns, now_ns, message, correction_ns))

    def poll(self, now_ns: int) -> list[Selection]:
        # CameraInfo may trail the first image. Waiting longer than it takes would send two sweeps at once.
        matches = self._sync.poll(now_ns, patient=not self._started and self._lens_is_due())
        self._started |= bool(matches)
        return [
            Selection(
                match.stamp_ns,
                match.epoch,
                tuple(self._chosen(name, entry) for name, entry in match.entries.items()),
                tuple(self._absence(name, match.stamp_ns) for name in self.sensors if name not in match.entries),
            )
            for match in matches
        ]

    def faults(self, now_ns: int | None) -> list[Problem]:
        """What is wrong with the inputs even when no frame comes out. Without a time, silence does not count."""
        lidars = {name for name, sensor in self.sensors.items() if sensor.kind == "lidar"}
        if not lidars:
            others = [
                f"{t} ({kind})" for t, kind in sorted(self._types.items()) if not t.startswith(_NOT_WORTH_LISTING)
            ]
            seen = ", ".join(others[:12]) or "none"
            text = f"No LiDAR found: no sensor_msgs/PointCloud2 topic looks like a sweep. Topics: {seen}. "
            return [
                Problem(
                    "lidar",
                    "missing",
                    text + "Use a driver that publishes clouds, or name the topic in a rig file.",
                    True,
                )
            ]
        found = {}
        for name, channel in self._sync.channels.items():
            silent = channel.arrival_ns is None or (now_ns is not None and now_ns - channel.arrival_ns > SILENCE_NS)
            if silent or channel.refused >= SILENT_FRAMES:
                found[name] = self._absence(name, None)
        blind = lidars <= found.keys()
        return [Problem(p.source, p.check, p.text, blind and p.source in lidars) for p in found.values()]

    def _absence(self, name: str, stamp_ns: int | None) -> Problem:
        sensor, channel = self.sensors[name], self._sync.channels[name]
        topic, published = sensor.topic, self._types.get(sensor.topic)
        if published is None:
            known = ", ".join(t for t, kind in self._types.items() if kind in discovery.TYPES[sensor.kind]) or "none"
            return Problem(name, "silent", f"There is no topic {topic}. Check the rig file; these would fit: {known}.")
        if published not in discovery.TYPES[sensor.kind]:
            needed = " or ".join(discovery.TYPES[sensor.kind])
            return Problem(
                name, "silent", f"{topic} carries {published}, and a {sensor.kind} needs {needed}. Check the rig file."
            )
        if channel.stamp_ns is None:
            return Problem(name, "silent", f"No message has come on {topic} yet. Check its driver.")
        if channel.refused >= SILENT_FRAMES:
            text = f"The stamps on {topic} are stuck at {channel.stamp_ns / 1e9:.3f} s. Fix its driver's clock."
            return Problem(name, "stamps", text)
        if stamp_ns is None or channel.unheard_frames > SILENT_FRAMES:
            return Problem(
                name,
                "silent",
                f"{topic} has been silent since its stamp {channel.stamp_ns / 1e9:.3f} s. Check its driver.",
            )
        text = (
            f"{topic} has no message within {self._rig.slop_ms:g} ms of the sweep; its newest is "
            f"{(channel.stamp_ns - stamp_ns) / 1e9:+.3f} s from it. "
            "Check its rate and clock, or raise slop_ms or wait_ms in a rig file."
        )
        return Problem(name, "sync", text)

    def _lens_is_due(self) -> bool:
        return any(
            sensor.kind == "camera" and not sensor.lens and queue and self._chosen(name, queue[-1]).info is None
            for name, sensor in self.sensors.items()
            for queue in [self._sync.channels[name].queue]
        )

    def _chosen(self, name: str, entry: Entry) -> Chosen:
        sensor, info = self.sensors[name], None
        if sensor.kind == "camera":
            namespace, frame_id = discovery.camera_namespace(sensor.topic), entry.message.header.frame_id
            same_frame = [
                topic for topic, found in self._infos.items() if frame_id and found.header.frame_id == frame_id
            ]
            nearby = [f"{namespace}/camera_info", *same_frame, f"{namespace.rpartition('/')[0]}/camera_info"]
            if namespace != sensor.topic.removesuffix("/compressed"):
                nearby.pop()  # one level up from a camera's own namespace lies another camera's
            info = next(
                (self._infos[t] for t in ([sensor.info_topic] if sensor.info_topic else nearby) if t in self._infos),
                None,
            )
        return Chosen(name, sensor, entry.stamp_ns, entry.message, info, entry.correction_ns)
