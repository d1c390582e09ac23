"""One sensor's stream, in words."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from rosbags.rosbag2.metadata import parse_qos

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.depth_image import DepthImage
from fusion_perception.ingest.clocks import EPOCH_NS
from fusion_perception.ingest.clouds import DATATYPES, decode_sweep, stamp_of
from fusion_perception.ingest.depth_images import depth_size
from fusion_perception.ingest.images import image_size
from fusion_perception.ingest.synchroniser import Synchroniser
from fusion_perception.recordings.bag_reader import Bag
from fusion_perception.recordings.recording import Recording
from fusion_perception.tools.doctor.report import SensorReport


def describe(name: str, synchroniser: Synchroniser, recording: Recording) -> SensorReport:
    sensor = synchroniser.sensors[name]
    stream = synchroniser.timing.streams.get(name)
    channel = recording.channels.get(sensor.topic) if isinstance(recording, Bag) else None
    kind = channel.type if channel else recording.types.get(sensor.topic)
    report = SensorReport(name=name, kind=sensor.kind, topic=sensor.topic, type=kind)
    if stream is None or (first := next(recording.messages([sensor.topic]), None)) is None:
        return report
    offset_ns = synchroniser.timing.clocks.offset_ns(name)
    period_ns = stream.period_ns
    delay_ns = stream.delay_ns
    stamp_ns = stamp_of(first.value)
    clock = "Unix time" if stamp_ns > EPOCH_NS else f"from power-on or simulated, first at {stamp_ns / 1e9:.1f} s"
    if offset_ns:
        clock += f", moved by {offset_ns / 1e9:+.3f} s"
    elif delay_ns is None:
        clock += f", {(stamp_ns - first.arrival_ns) / 1e9:+.1f} s from the arrival times"
    found = {
        "messages": stream.count,
        "rate_hz": period_ns and round(1e9 / period_ns, 1),
        "lost": stream.lost,
        "longest_gap_ms": period_ns and round(stream.longest_gap_ns / 1e6, 1),
        "clock": clock,
        "clock_offset_ms": round(offset_ns / 1e6, 1),
        "delay_ms": None if delay_ns is None or offset_ns else round(delay_ns / 1e6, 1),
        "qos": (channel and _qos(channel.qos)) or report.qos,
        "fields": _fields(first.value, sensor.kind),
        "frame_id": first.value.header.frame_id,
    }
    return report.model_copy(update=found)


def describe_depth(depth: DepthImage) -> str:
    assert depth.ground_plane is not None
    return (
        f"{depth.ground_plane[3]:.2f} m below it; {(depth.inverse_depth > 0).mean():.0%} of its pixels have a depth, "
        f"with a sigma of {4 * depth.sigma_per_m:.1%} at 4 m, which shows obstacles out to {depth.reach_m:.0f} m"
    )


def _qos(stored: str) -> str:
    try:
        offered = {f"{qos.reliability.name}, {qos.durability.name}" for qos in parse_qos(stored)}
    except Exception:  # each release of rosbag2 writes it its own way
        return ""
    return " and ".join(sorted(offered)).lower().replace("_", " ")


def _fields(message: Any, kind: str) -> str:
    if hasattr(message, "returns"):
        return f"{len(message.returns)} returns of range, azimuth, elevation and Doppler"
    if hasattr(message, "tracks"):
        return f"{len(message.tracks)} tracks with position and velocity"
    if not hasattr(message, "fields"):
        text = str(message.encoding if hasattr(message, "encoding") else message.format)
        with suppress(PerceptionError):  # a finding names it
            text += ", {} x {}".format(*(depth_size if kind == "depth" else image_size)(message))
        return text
    names = " ".join(f"{field.name}:{DATATYPES.get(field.datatype, '?')}" for field in message.fields[:30])
    text = f"{names}; {message.height} x {message.width} points"
    with suppress(PerceptionError):
        if kind == "lidar":
            points, times_s = decode_sweep(message)
            span = "none, so no deskewing" if times_s is None else f"{times_s.min():+.3f} to {times_s.max():+.3f} s"
            text += f", {len(points)} valid; point times {span}"
    return text
