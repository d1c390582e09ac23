"""Ray-casts the drive that `demo` plays."""

from __future__ import annotations

import tempfile
from pathlib import Path

from mcap.reader import make_reader
from mcap.writer import Writer

from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from fusion_perception.simulator.sensors import SimulatedCamera, SimulatedLidar, drive

SECONDS = 2.0
RIG: list[SimulatedLidar | SimulatedCamera] = [
    SimulatedLidar("/simulated/lidar/points", Transform.from_rpy("base_link", "lidar", (0, 0, 0), (1.0, 0, 1.875))),
    SimulatedCamera(
        "/simulated/camera/image_raw/compressed",
        Transform.from_parts("base_link", "camera_optical", BODY_FROM_OPTICAL, (1.4, 0, 1.6)),
        phase_ms=10,
    ),
]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_bag(Path(scratch, "bag"), drive(RIG, SECONDS))
        with Path(scratch, "bag/bag.mcap").open("rb") as source, SAMPLE_DRIVE.open("wb") as target:
            # As one chunk, each sweep is compressed against the one before, which it mostly repeats.
            writer = Writer(target, chunk_size=2**30)
            channels = {}
            writer.start("ros2")
            for schema, channel, record in make_reader(source).iter_messages():
                assert schema is not None
                if channel.id not in channels:
                    kind = writer.register_schema(schema.name, schema.encoding, schema.data)
                    channels[channel.id] = writer.register_channel(
                        channel.topic, channel.message_encoding, kind, channel.metadata
                    )
                writer.add_message(channels[channel.id], record.log_time, record.data, record.publish_time)
            writer.finish()  # type: ignore[no-untyped-call]
