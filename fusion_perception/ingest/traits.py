"""What messages tell of a found topic that its name did not: a radar, a map, or a sensor that is there already."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fusion_perception.config.rig import SensorEntry
from fusion_perception.ingest.clouds import looks_like_radar, time_field

WORLD_FRAMES = ("map", "odom", "world", "earth", "camera_init")
SHARED_FRAMES = ("", "base_link", "base_footprint", "livox_frame")  # drivers move several sensors' data into these
# a cloud under the one, beside another so much denser, is no LiDAR's
MIN_SWEEP_POINTS = 500
DENSER = 20


@dataclass(frozen=True)
class Traits:
    frame_id: str
    radar_fields: bool = False
    timed: bool = False
    dense: bool = False
    sparse: bool = False

    @staticmethod
    def of(message: Any, before: Traits | None) -> Traits:
        """A LiDAR that is covered for a while stays a LiDAR, and a topic keeps its first frame."""
        frame_id = before.frame_id if before else message.header.frame_id.lstrip("/")
        if not hasattr(message, "fields"):
            return Traits(frame_id)
        count = message.width * message.height
        known = before or Traits(frame_id, sparse=True)
        return Traits(
            frame_id,
            known.radar_fields or looks_like_radar(message),
            known.timed or time_field(message) is not None,
            known.dense or count >= MIN_SWEEP_POINTS * DENSER,
            known.sparse and count < MIN_SWEEP_POINTS,
        )


def sift(
    found: Mapping[str, SensorEntry], traits: Mapping[str, Traits], base_frame: str
) -> tuple[dict[str, SensorEntry], dict[str, str]]:
    """The sensors, and by topic why the others are left out."""
    sensors, left_out = {}, {}
    known = {name: traits[sensor.topic] for name, sensor in found.items() if sensor.topic in traits}
    any_dense = any(each.dense for each in known.values())
    for name, sensor in found.items():
        its = known.get(name)
        radar = its and sensor.kind == "lidar" and (its.radar_fields or (its.sparse and any_dense and not its.timed))
        sensors[name] = sensor.model_copy(update={"kind": "radar"}) if radar else sensor
    first: dict[tuple[str, str], str] = {}
    # The rawest stays: a cloud with its points' times, and of two names the shorter.
    for name in sorted(known, key=lambda name: (not known[name].timed, len(found[name].topic))):
        sensor = sensors[name]
        frame_id = known[name].frame_id
        if frame_id in WORLD_FRAMES and sum(other.kind == sensor.kind for other in sensors.values()) > 1:
            left_out[sensors.pop(name).topic] = f"it is in {frame_id!r}, as a map is"
        elif frame_id not in (*SHARED_FRAMES, base_frame):
            kept = first.setdefault((sensor.kind, frame_id), sensor.topic)
            if kept != sensor.topic:
                left_out[sensors.pop(name).topic] = f"it shares the frame {frame_id!r} with {kept}"
    return sensors, left_out
