"""What `doctor` reports, as JSON and as text."""

from __future__ import annotations

import re
import textwrap
from typing import Literal

from fusion_perception.files import Strict
from fusion_perception.frames import SensorState
from fusion_perception.health.codes import Code, Diagnostic

WIDTH = 120


class Finding(Strict):
    level: Literal["warning", "error"]
    source: str
    code: str
    evidence: str
    fix: str
    frames: int  # of those examined; 0 if it is of the whole recording

    @staticmethod
    def of(diagnostic: Diagnostic, error: bool, frames: int = 0) -> Finding:
        evidence, *fix = re.split(r"(?<=\.) (?=[A-Z])", diagnostic.text, maxsplit=1)
        level: Literal["warning", "error"] = "error" if error else "warning"
        return Finding(
            level=level,
            source=diagnostic.source,
            code=diagnostic.code.value,
            evidence=evidence,
            fix="".join(fix),
            frames=frames,
        )


class SensorReport(Strict):
    name: str
    kind: str
    topic: str
    state: SensorState = "lost"  # in most frames
    code: str = Code.NO_DATA.value
    type: str | None = None
    messages: int = 0
    rate_hz: float | None = None
    lost: int = 0
    longest_gap_ms: float | None = None
    clock: str = "unknown"
    clock_offset_ms: float = 0  # added to its stamps
    delay_ms: float | None = None  # from stamp to arrival, where both are on one clock
    qos: str = "not recorded"
    fields: str = ""
    frame_id: str | None = None
    mount: str | None = None
    ground: str | None = None
    images: str | None = None
    overlay: str | None = None


class Report(Strict):
    format_version: Literal[2] = 2
    name: str
    frames: int = 0  # that were examined
    base_frame: str | None = None
    ego_motion: str | None = None
    sensors: list[SensorReport] = []
    left_out: dict[str, str] = {}  # why, by topic
    notes: list[str] = []  # what is unusual, and has been dealt with
    findings: list[Finding] = []
    rig_file: str | None = None
    repaired: list[str] = []  # the sensors that the rig file moves

    @property
    def errors(self) -> int:
        return sum(finding.level == "error" for finding in self.findings)

    def text(self) -> str:
        lines = [self.name]
        for sensor in self.sensors:
            lines += ["", f"{sensor.kind} {sensor.name}: {sensor.topic}"]
            lines += [_item(label, value) for label, value in _rows(sensor).items() if value]
        lines += ["", *(f"Left out {topic}: {why}" for topic, why in self.left_out.items())]
        lines += [f"note: {note}" for note in self.notes]
        if self.frames:
            lines += [f"{self.frames} frames examined in {self.base_frame!r}; ego motion from {self.ego_motion}", ""]
        for finding in self.findings:
            frames = f", in {finding.frames} frames" if finding.frames else ""
            lines += [
                f"{finding.level}: {finding.source} [{finding.code}]{frames}",
                _item("seen", finding.evidence),
                _item("fix", finding.fix),
                "",
            ]
        warnings = len(self.findings) - self.errors
        lines += [f"Errors: {self.errors}. Warnings: {warnings}." if self.findings else "Nothing is wrong."]
        if self.rig_file:
            lines.append(f"A starter rig file is in {self.rig_file}")
        if self.repaired:
            lines.append(f"It repairs the extrinsics of {', '.join(self.repaired)}. Use it whole, with --rig.")
        return "\n".join(lines)


def _item(label: str, value: str) -> str:
    first = f"  {label:<8}"
    return textwrap.fill(
        value,
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _rows(sensor: SensorReport) -> dict[str, str | None]:
    rate = f"{sensor.messages} messages"
    if sensor.rate_hz:
        rate += f" at {sensor.rate_hz:g} Hz, {sensor.lost} lost, longest gap {sensor.longest_gap_ms:g} ms"
    delay = "" if sensor.delay_ms is None else f"; arrives {sensor.delay_ms:g} ms after its stamp"
    frame = None if sensor.frame_id is None else f"{sensor.frame_id!r}{f', at {sensor.mount}' if sensor.mount else ''}"
    rows = {
        "state": sensor.state if sensor.state == "ok" else f"{sensor.state} [{sensor.code}]",
        "type": sensor.type,
        "rate": rate,
        "clock": sensor.clock + delay,
        "QoS": sensor.qos,
        "fields": sensor.fields,
    }
    return rows | {"frame": frame, "ground": sensor.ground, "images": sensor.images, "overlay": sensor.overlay}
