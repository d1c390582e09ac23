"""`calibrate`"""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fusion_perception.cli import common
from fusion_perception.cli.common import progress, say
from fusion_perception.config.rig import load_rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import staged, validated
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.runner import OfflineRunner

if TYPE_CHECKING:
    from fusion_perception.calibration.results import SensorResult

DEFAULTS = DetectorSettings()
RANGE_M = 50.0


def calibrate(
    bag: Annotated[Path, Argument(help="A bag or a data set's folder, of ordinary driving.")],
    out: Annotated[Path, Option(help="Folder for rig.yaml, calibration.json, static TF, URDF and the report.")],
    rig: common.RigOption = None,
    frames: Annotated[int, Option(min=10, max=2000, help="The most frames to use. Long stops are passed over.")] = 200,
    skip: Annotated[int, Option(min=0, help="Sweeps to pass over at the start.")] = 0,
    base_height_m: Annotated[
        float | None, Option(min=-10, max=10, help="The base frame's true height above the ground.")
    ] = None,
    split: common.SplitOption = None,
    model: common.ModelOption = DEFAULTS.model,
    backend: common.BackendOption = DEFAULTS.backend,
) -> None:
    """Measure and correct the mounts and the clocks, with no target and no labels."""
    # Here, so that the other commands start without them.
    from fusion_perception.calibration.outputs import FILES, JSON, REPORT, RIG, write_outputs
    from fusion_perception.calibration.report import write_report
    from fusion_perception.calibration.survey import survey
    from fusion_perception.calibration.whole_rig import calibrate_rig

    settings = validated(DetectorSettings, {"model": model, "backend": backend, "range_m": RANGE_M}, "Options")
    vehicle = load_rig(rig)
    recording = open_recording(bag, split)
    for target in filter(Path.exists, (out / name for name in FILES)):
        if any(given and target.samefile(given.expanduser()) for given in (rig, bag, split)):
            raise PerceptionError(f"{target} is an input, and is never overwritten. Choose another folder for --out.")
    if (out / RIG).exists() and not (out / JSON).exists():
        raise PerceptionError(f"{out / RIG} was not written by calibrate, and would be lost. Choose another --out.")
    pipeline = OfflineRunner(recording, vehicle)
    if all(sensor.kind != "lidar" for sensor in pipeline.synchroniser.sensors.values()):
        topics = ", ".join(sensor.topic for sensor in pipeline.synchroniser.sensors.values())
        raise PerceptionError(
            f"{recording.name} has no LiDAR, only {topics}. Sensors are measured against one, so record its clouds too."
        )
    if skip >= pipeline.sweeps:
        raise PerceptionError(f"--skip is {skip}, and {recording.name} has {pipeline.sweeps} sweeps. Skip fewer.")

    with staged(out) as scratch:
        detector = load_detector(settings, say)
        most = min(frames, pipeline.sweeps - skip)
        shown = progress(islice(pipeline.preprocessed(), skip, None), most, "Reading")
        seen = survey(((frame, sample.mounted) for frame, sample in shown), detector.detect, most)
        seen.diagnostics |= {(fault.source, fault.code): fault for fault in pipeline.faults()}
        if not seen.keyframes:
            raise PerceptionError(f"{recording.name} gave no usable sweep. {' '.join(seen.warnings)}")
        findings = calibrate_rig(seen.keyframes, seen.calibrations, base_height_m)
        sensors = {
            name: entry.model_copy(update={"time_offset_ms": pipeline.synchroniser.offset_ns(name) / 1e6})
            for name, entry in pipeline.synchroniser.sensors.items()
        }
        write_outputs(scratch, findings, vehicle, sensors)
        write_report(scratch / REPORT, recording.name, seen, findings)
    for warning in seen.warnings:
        say(f"warning: {warning}")
    say(f"{recording.name}, {len(seen.keyframes)} frames:")
    for found in findings:
        _tell(found)
    say(f"Wrote {', '.join(FILES)} to {out}. Use the result with --rig {out / RIG}")


def _tell(found: "SensorResult") -> None:
    say(f"{found.name}, against {found.against}: {found.verdict}. {found.note}".rstrip())
    for name, (value, sigma, made) in found.values.items():
        say(f"  {name:<15}{value:+8.2f} +- {sigma:.2f}{'  corrected' if made else ''}")
    if found.doppler:
        say(f"  doppler_sign is {'flipped' if found.flipped else 'right'}, by {found.doppler.cue}")
    for advice in dict.fromkeys(found.not_shown.values()):
        names = ", ".join(name for name, text in found.not_shown.items() if text == advice)
        say(f"  Not shown, so left unchanged: {names}. {advice}")
