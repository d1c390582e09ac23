"""A calibration as files: the rig, JSON, static TF and URDF."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fusion_perception.calibration.estimate import LATE, X
from fusion_perception.calibration.findings import SensorResult
from fusion_perception.config.rig import Mount, Rig, SensorEntry, write_rig
from fusion_perception.geometry.transform import Transform, rpy_deg

VERSION = 1
FILES = RIG, JSON, LAUNCH, URDF, REPORT = (
    "rig.yaml",
    "calibration.json",
    "static_tf.launch.py",
    "joints.urdf",
    "report.html",
)
LAUNCH_TEXT = '''"""The calibrated mounts on /tf_static. Stop whatever else publishes these frames first."""

from launch import LaunchDescription
from launch_ros.actions import Node

FLAGS = ("--frame-id", "--child-frame-id", "--x", "--y", "--z", "--qx", "--qy", "--qz", "--qw")
MOUNTS = [
{rows}]


def generate_launch_description():
    arguments = [[str(word) for pair in zip(FLAGS, mount) for word in pair] for mount in MOUNTS]
    return LaunchDescription(
        [Node(package="tf2_ros", executable="static_transform_publisher", arguments=words) for words in arguments]
    )
'''


def write_outputs(folder: Path, findings: Sequence[SensorResult], rig: Rig, sensors: Mapping[str, SensorEntry]) -> None:
    base = findings[0].after.base_from_sensor.dst
    entries = dict(sensors) | {found.name: _entry(found, sensors[found.name]) for found in findings}
    calibrated = rig.model_copy(update={"base_frame": base or rig.base_frame, "sensors": entries})
    write_rig(calibrated, folder / RIG, f"Written by `fusion-perception calibrate`. {JSON} has the uncertainties.")

    described: dict[str, object] = {}
    links: dict[str, Transform] = {}
    for found in findings:
        mount = found.after.base_from_sensor
        # Two sensors may name one frame, as a stereo pair does. TF has room for only the first.
        key = mount.src if mount.src and mount.src not in described else f"{mount.src} ({found.name})".strip()
        described[key] = _described(found, entries[found.name])
        if base and mount.src not in ("", base):
            links.setdefault(mount.src, mount)
    content = {"version": VERSION, "base_frame": base, "sensors": described}
    content["not_placed"] = [name for name in sensors if all(found.name != name for found in findings)]
    (folder / JSON).write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    rows = [
        (base, child, *np.append(m.translation_m, m.quaternion_xyzw).round(7).tolist()) for child, m in links.items()
    ]
    (folder / LAUNCH).write_text(LAUNCH_TEXT.format(rows="".join(f"    {row!a},\n" for row in rows)), encoding="utf-8")
    _urdf(base, links).write(folder / URDF, encoding="utf-8", xml_declaration=True)


def _entry(found: SensorResult, entry: SensorEntry) -> SensorEntry:
    unmoved = entry.mount and abs(found.change[:LATE]).max() < 1e-9 and found.against != "the ground"
    return entry.model_copy(
        update={
            "mount": entry.mount if unmoved else Mount.of(found.after.base_from_sensor, entry.kind),
            "time_offset_ms": round(entry.time_offset_ms + round(found.after.offset_s * 1e3, 1), 6),
            "doppler_sign": -entry.doppler_sign if found.flipped else entry.doppler_sign,
        }
    )


def _described(found: SensorResult, entry: SensorEntry) -> dict[str, object]:
    values = {
        name: {"correction": round(value, 4), "sigma": round(sigma, 4), "applied": made}
        for name, (value, sigma, made) in found.values.items()
    }
    doppler = {"doppler_sign": entry.doppler_sign, "doppler_agreement": found.doppler and round(found.doppler[1], 3)}
    return {
        "name": found.name,
        "kind": entry.kind,
        "topic": entry.topic,
        "verdict": found.verdict,
        "base_from_sensor": (found.after.base_from_sensor.matrix.round(9) + 0.0).tolist(),
        "rotation_change_deg": round(float(np.degrees(np.linalg.norm(found.change[:X]))), 4),
        "translation_change_m": round(float(np.linalg.norm(found.change[X:LATE])), 4),
        "time_offset_ms": entry.time_offset_ms,
        **(doppler if entry.kind == "radar" else {}),
        "against": found.against,
        "cues": found.estimate.cues,
        "measured": values,
        "not_shown": found.not_shown,
        "note": found.note,
    }


def _urdf(base: str, links: Mapping[str, Transform]) -> ElementTree.ElementTree:
    robot = ElementTree.Element("robot", name="calibrated_rig")
    ElementTree.SubElement(robot, "link", name=base)
    for child, mount in links.items():
        ElementTree.SubElement(robot, "link", name=child)
        joint = ElementTree.SubElement(robot, "joint", name=f"{child}_joint", type="fixed")
        ElementTree.SubElement(joint, "parent", link=base)
        ElementTree.SubElement(joint, "child", link=child)
        xyz, rpy = (
            " ".join(f"{n:.7f}" for n in row) for row in (mount.translation_m, np.radians(rpy_deg(mount.rotation)))
        )
        ElementTree.SubElement(joint, "origin", xyz=xyz, rpy=rpy)
    ElementTree.indent(robot)
    return ElementTree.ElementTree(robot)
