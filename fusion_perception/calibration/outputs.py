"""A calibration as files: the rig, JSON, static TF and URDF."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fusion_perception.calibration.earlier_run import JSON, RIG, Edits, checksum
from fusion_perception.calibration.estimate import LATE, ROTATION, TRANSLATION
from fusion_perception.calibration.results import GROUND, SensorResult
from fusion_perception.config.rig import Mount, Rig, SensorEntry, write_rig
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.transform import Transform, rpy_deg

VERSION = 1
LAUNCH = "static_tf.launch.py"
URDF = "joints.urdf"
REPORT = "report.html"
FILES = (RIG, JSON, LAUNCH, URDF, REPORT)
LAUNCH_TEXT = '''"""The calibrated extrinsics on /tf_static. Stop whatever else publishes these frames first."""

from launch import LaunchDescription
from launch_ros.actions import Node

FLAGS = ("--frame-id", "--child-frame-id", "--x", "--y", "--z", "--qx", "--qy", "--qz", "--qw")
LINKS = [
{rows}]


def generate_launch_description():
    arguments = [[str(word) for pair in zip(FLAGS, link) for word in pair] for link in LINKS]
    return LaunchDescription(
        [Node(package="tf2_ros", executable="static_transform_publisher", arguments=words) for words in arguments]
    )
'''


def write_outputs(
    folder: Path,
    results: Sequence[SensorResult],
    rig: Rig,
    sensors: Mapping[str, SensorEntry],
    edits: Edits | None = None,
) -> None:
    base = results[0].after.base_from_sensor.dst
    entries = dict(sensors) | {result.name: _calibrated_entry(result, sensors[result.name]) for result in results}
    calibrated = rig.model_copy(update={"base_frame": base or rig.base_frame, "sensors": entries})
    write_rig(calibrated, folder / RIG, f"Written by `fusion-perception calibrate`. {JSON} has the uncertainties.")
    _write_json(folder / JSON, base, results, entries, edits)
    links = _tf_links(results)
    _write_launch(folder / LAUNCH, links)
    _write_urdf(folder / URDF, base, links)


def _calibrated_entry(result: SensorResult, entry: SensorEntry) -> SensorEntry:
    """A `mount` that has not moved stays as the user typed it."""
    unmoved = abs(result.change[:LATE]).max() < 1e-9 and result.against != GROUND
    mount = entry.mount if entry.mount and unmoved else Mount.of(result.after.base_from_sensor, entry.kind)
    offset_ms = round(entry.time_offset_ms + round(result.after.offset_s * 1e3, 1), 6)
    sign = -entry.doppler_sign if result.flipped else entry.doppler_sign
    return entry.model_copy(update={"mount": mount, "time_offset_ms": offset_ms, "doppler_sign": sign})


def _write_json(
    path: Path, base: str, results: Sequence[SensorResult], entries: Mapping[str, SensorEntry], edits: Edits | None
) -> None:
    by_frame: dict[str, object] = {}
    for result in results:
        frame = result.after.base_from_sensor.src
        key = frame if frame and frame not in by_frame else f"{frame} ({result.name})".strip()
        by_frame[key] = _described(result, entries[result.name])
    placed = {result.name for result in results if result.in_frames}
    not_placed = [name for name in entries if name not in placed]
    content = {"version": VERSION, "base_frame": base, "sensors": by_frame, "not_placed": not_placed}
    content["rig_sha256"] = checksum(path.with_name(RIG))
    if edits:
        content["rig_edits"] = edits.rig.model_dump(mode="json", exclude_defaults=True)
    path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _described(result: SensorResult, entry: SensorEntry) -> dict[str, object]:
    described: dict[str, object] = {
        "name": result.name,
        "kind": entry.kind,
        "topic": entry.topic,
        "verdict": result.verdict,
        "base_from_sensor": (result.after.base_from_sensor.matrix.round(9) + 0.0).tolist(),
        "rotation_change_deg": round(float(np.degrees(np.linalg.norm(result.change[ROTATION]))), 4),
        "translation_change_m": round(float(np.linalg.norm(result.change[TRANSLATION])), 4),
        "time_offset_ms": entry.time_offset_ms,
    }
    if entry.kind == "radar":
        described["doppler_sign"] = entry.doppler_sign
        described["doppler_agreement"] = round(result.doppler.agreement, 3) if result.doppler else None
    measured = {
        name: {"correction": round(value.correction, 4), "sigma": round(value.sigma, 4), "applied": value.applied}
        for name, value in result.values.items()
    }
    return described | {
        "against": result.against,
        "cues": result.estimate.cues,
        "measured": measured,
        "not_shown": result.not_shown,
        "note": result.note,
    }


def _tf_links(results: Sequence[SensorResult]) -> list[Transform]:
    """Two sensors may name one frame, as a stereo pair does. TF has room for only the first."""
    by_child: dict[str, Transform] = {}
    for result in results:
        link = result.after.base_from_sensor
        if link.dst and link.src not in ("", link.dst):
            by_child.setdefault(link.src, link)
    return list(by_child.values())


def _write_launch(path: Path, links: Sequence[Transform]) -> None:
    rows = ""
    for link in links:
        numbers = np.append(link.translation_m, link.quaternion_xyzw).round(7).tolist()
        rows += f"    {(link.dst, link.src, *numbers)!a},\n"
    path.write_text(LAUNCH_TEXT.format(rows=rows), encoding="utf-8")


def _write_urdf(path: Path, base: str, links: Sequence[Transform]) -> None:
    robot = ElementTree.Element("robot", name="calibrated_rig")
    ElementTree.SubElement(robot, "link", name=base)
    for link in links:
        ElementTree.SubElement(robot, "link", name=link.src)
        joint = ElementTree.SubElement(robot, "joint", name=f"{link.src}_joint", type="fixed")
        ElementTree.SubElement(joint, "parent", link=base)
        ElementTree.SubElement(joint, "child", link=link.src)
        rpy_rad = np.radians(rpy_deg(link.rotation))
        ElementTree.SubElement(joint, "origin", xyz=_spaced(link.translation_m), rpy=_spaced(rpy_rad))
    ElementTree.indent(robot)
    ElementTree.ElementTree(robot).write(path, encoding="utf-8", xml_declaration=True)


def _spaced(numbers: Array) -> str:
    return " ".join(f"{number:.7f}" for number in numbers)
