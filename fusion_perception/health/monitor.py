"""The health monitor: from a frame's evidence to one status for each sensor, and the planner's go or stop."""

from __future__ import annotations

from fusion_perception.config.rig import Rig
from fusion_perception.frames import BOX_SOURCE, Detections, Health, Kind
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.health.coverage import CoverageCheck
from fusion_perception.health.depth_view import check_depth_view
from fusion_perception.health.image_check import ImageCheck
from fusion_perception.health.reach import ReachCheck
from fusion_perception.health.required import RequiredCheck
from fusion_perception.health.rules import may_drive, status_of, unusable

_NO_LIDAR = Diagnostic(
    "sensors",
    Code.NO_LIDAR,
    "No LiDAR is usable, so the planner topics have stopped. See that sensor's own message.",
)
_BLIND = Diagnostic(
    "detector",
    Code.BLIND,
    "No sensor that could find objects gave usable data. See each sensor's own message. Without a LiDAR, that takes "
    "a camera that is not dark or covered, with the stage `monocular`; or a radar, with the stage `radar`; and a pack "
    "that was trained with that sensor.",
)


class HealthMonitor:
    """What it has learnt of the rig outlives a jump in time."""

    def __init__(self, rig: Rig) -> None:
        self.images = ImageCheck()
        self.coverage = CoverageCheck()
        self.reach = ReachCheck()
        self._required = RequiredCheck([name for name, sensor in rig.sensors.items() if sensor.required])

    def judge(self, detections: Detections) -> Health:
        frame = detections.frame
        sensors = dict(frame.rig_sensors) | frame.present
        evidence = [*detections.diagnostics, *self.images.update(detections)]
        evidence += _unexplained(detections, sensors, evidence)
        used = frame.without(unusable(evidence))

        if "lidar" in sensors.values() and "lidar" not in used.present.values():
            evidence.append(_NO_LIDAR)
        elif detections.boxes is None:
            evidence.append(_BLIND)
        else:
            evidence += self.coverage.check(used) or self.reach.check(used) or check_depth_view(used)
        evidence += self._required.check(used)

        statuses = {name: status_of(name, evidence) for name in sensors}
        if frame.external_boxes is not None or BOX_SOURCE in unusable(evidence):
            statuses[BOX_SOURCE] = status_of(BOX_SOURCE, evidence)
        return Health(statuses, may_drive(evidence), tuple(evidence))


def _unexplained(detections: Detections, sensors: dict[str, Kind], evidence: list[Diagnostic]) -> list[Diagnostic]:
    """No sensor is dropped in silence, whichever step or detector left it out."""
    explained = unusable(evidence) | {each.source for each in evidence if each.code is Code.LOAD_SHEDDING}
    present = detections.frame.present
    found = []
    for name, kind in sensors.items():
        # A radar's Doppler serves the tracker, whatever the detector made of its returns.
        shaped = kind in detections.sensors or (kind == "radar" and detections.boxes is not None)
        if name not in explained and not (name in present and shaped):
            text = f"This {kind} had no part in the boxes. Check that the pack and `stages` take a {kind}."
            found.append(Diagnostic(name, Code.NOT_USED, text))
    return found
