"""The slips that could lie in the links that place a sensor, each with the pose that the sensor would then have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fusion_perception.frames import Reading
from fusion_perception.geometry.transform import Transform
from fusion_perception.health.slips import Slip, slips
from fusion_perception.preprocess.extrinsics import Extrinsics


@dataclass(frozen=True, eq=False)
class Suspect:
    """A slip in one of the links that place a sensor."""

    slip: Slip
    link: Transform  # as it is given
    pose: Transform  # the sensor's, had the link been as meant
    rig_sensor: str = ""  # whose mount in the rig file the link is

    @property
    def text(self) -> str:
        where = "Its mount in the rig file" if self.rig_sensor else f"The link {self.link.dst} -> {self.link.src}"
        return f"{where} {self.slip.what}"


def suspects(extrinsics: Extrinsics, reading: Reading, pose: Transform) -> Iterator[Suspect]:
    if mount := extrinsics.rig_mount(reading):
        link = Transform.from_rpy(pose.dst, pose.src, np.radians(mount.rpy_deg), mount.xyz_m)
        rest = link.inverse() @ mount.base_from_sensor(pose.dst, pose.src, reading.kind)
        yield from (Suspect(slip, link, slip.meant @ rest, reading.sensor) for slip in slips(link, True))
        return
    for link, near, own in extrinsics.links(reading):
        if own or reading.kind == "lidar":
            for slip in slips(link):
                change = link.inverse() @ slip.meant if own else link @ slip.meant.inverse()
                yield Suspect(slip, link, pose @ near.inverse() @ change @ near)
