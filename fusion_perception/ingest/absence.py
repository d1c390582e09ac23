"""Why a sensor is missing."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from fusion_perception.config.rig import SensorEntry
from fusion_perception.frames import Kind
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest.discovery import PACKETS_ADVICE, TYPES, is_packets
from fusion_perception.ingest.matching import SILENT_FRAMES, SensorQueue

_NOT_WORTH_LISTING = ("/fusion_perception/", "/diagnostics", "/parameter_events", "/rosout")


def no_sensor(types: Mapping[str, str], kinds: Collection[Kind], left_out: Mapping[str, str]) -> Diagnostic:
    others = [f"{topic} ({kind})" for topic, kind in sorted(types.items()) if not topic.startswith(_NOT_WORTH_LISTING)]
    fix = "Use a driver that publishes clouds or images, or name the topic in a rig file."
    if any(map(is_packets, types.values())):
        fix = PACKETS_ADVICE
    elif not others:
        fix = "Start the drivers, and check that ROS_DOMAIN_ID and RMW_IMPLEMENTATION are theirs."
    seen = ", ".join(others[:12]) or "none"
    text = (
        "No "
        + " found, and no ".join(kinds).replace("lidar", "LiDAR").replace("depth", "depth camera")
        + f" found (topics: {seen})."
    )
    reasons = "".join(f" Not {topic}: {why}." for topic, why in left_out.items() if not is_packets(types[topic]))
    return Diagnostic("sensors", Code.NO_SENSORS, f"{text}{reasons} {fix}")


def absence(
    name: str, sensor: SensorEntry, channel: SensorQueue, types: Mapping[str, str], stamp_ns: int | None, window_ns: int
) -> Diagnostic:
    """From the frame of this stamp, or else from all."""
    topic = sensor.topic
    published = types.get(sensor.topic)
    if published is None:
        known = ", ".join(t for t, kind in types.items() if kind in TYPES[sensor.kind]) or "none"
        return Diagnostic(
            name, Code.NO_TOPIC, f"There is no topic {topic}. Check the rig file; these would fit: {known}."
        )
    if published not in TYPES[sensor.kind]:
        text = f"{topic} carries {published}, and a {sensor.kind} needs {' or '.join(TYPES[sensor.kind])}."
        return Diagnostic(name, Code.NO_TOPIC, f"{text} Check the rig file.")
    if channel.stamp_ns is None:
        return Diagnostic(name, Code.NO_DATA, f"No message has come on {topic} yet. Check its driver.")
    if channel.refused >= SILENT_FRAMES:
        text = f"The stamps on {topic} are stuck at {channel.stamp_ns / 1e9:.3f} s. Fix its driver's clock."
        return Diagnostic(name, Code.STAMPS_STUCK, text)
    if stamp_ns is None or channel.unheard_frames > SILENT_FRAMES:
        text = f"{topic} has been silent since its stamp {channel.stamp_ns / 1e9:.3f} s. Check its driver."
        return Diagnostic(name, Code.SILENT, text)
    text = (
        f"{topic} has no message within {window_ns / 1e6:.0f} ms of the sweep; its newest is "
        f"{(channel.stamp_ns - stamp_ns) / 1e9:+.3f} s from it. "
        "Check its rate and clock, or raise slop_ms or wait_ms in a rig file."
    )
    return Diagnostic(name, Code.OUT_OF_SYNC, text)
