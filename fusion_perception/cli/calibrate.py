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
from fusion_perception.files import OutputFolder, released_with, validated
from fusion_perception.health.codes import Code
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
    """Measure and correct the extrinsics and the clocks, with no target and no labels."""
    # They are imported here, so that the other commands start without them.
    from fusion_perception.calibration.absent_sensors import absent_calibrations
    from fusion_perception.calibration.earlier_run import JSON, RIG, edits_in, keep_copy, with_edits
    from fusion_perception.calibration.outputs import FILES, REPORT, write_outputs
    from fusion_perception.calibration.report import write_report
    from fusion_perception.calibration.survey import survey
    from fusion_perception.calibration.whole_rig import calibrate_rig

    settings = validated(DetectorSettings, {"model": model, "backend": backend, "range_m": RANGE_M}, "Options")
    vehicle = load_rig(rig)
    recording = open_recording(bag, split)
    released = released_with(JSON, ("version", "base_frame", "sensors", "not_placed"), FILES)
    folder = OutputFolder(out, "calibrate", (rig, bag, split), released, unguarded=[RIG])
    folder.check(FILES)
    if edits := edits_in(out):
        vehicle = with_edits(vehicle, edits.rig, recording.types)
    runner = OfflineRunner(recording, vehicle)
    _check_sweeps(runner, recording.name, skip)

    with folder.staged() as scratch:
        detector = load_detector(settings, say)
        max_frames = min(frames, runner.sweeps - skip)
        preprocessed = progress(islice(runner.preprocessed(), skip, None), max_frames, "Reading")
        seen = survey(((frame, sample.mounted) for frame, sample in preprocessed), detector.detect, max_frames)
        seen.note(runner.faults())
        if not seen.keyframes:
            raise PerceptionError(f"{recording.name} gave no usable sweep. {' '.join(seen.warnings)}")
        sensors = {
            name: entry.model_copy(update={"time_offset_ms": runner.synchroniser.offset_ns(name) / 1e6})
            for name, entry in runner.synchroniser.sensors.items()
        }
        # Extrinsics that cannot be true are not written down, since they would then hide a repair of TF.
        refuted = {name for name, code in seen.diagnostics if code in (Code.BAD_EXTRINSICS, Code.NOT_OPTICAL)}
        extrinsics = runner.preprocessor.placer.extrinsics
        absent = absent_calibrations(recording, vehicle, sensors, {*seen.calibrations, *refuted}, extrinsics)
        results = calibrate_rig(seen.keyframes, seen.calibrations | absent, base_height_m)
        write_outputs(scratch, results, vehicle, sensors, edits)
        write_report(scratch / REPORT, recording.name, seen, results)
        if edits and edits.are_new:
            copy = keep_copy(out)
            say(f"Your settings in {out / RIG} are kept, unless --rig has others. The file as you left it is {copy}.")

    for warning in seen.warnings:
        say(f"warning: {warning}")
    left_behind = sensors.keys() - {result.name for result in results}
    if left_behind and results[0].applied.any():
        say(
            f"warning: {', '.join(sorted(left_behind))} could not be moved with {results[0].name}, for want of usable "
            "extrinsics. Mend those as the warnings say, and calibrate again before you use this result."
        )
    say(f"{recording.name}, {len(seen.keyframes)} frames:")
    for result in results:
        _tell(result)
    say(f"Wrote {', '.join(FILES)} to {out}. Use the result with --rig {out / RIG}")


def _check_sweeps(runner: OfflineRunner, recording: str, skip: int) -> None:
    sensors = runner.synchroniser.sensors.values()
    if all(sensor.kind != "lidar" for sensor in sensors):
        topics = ", ".join(sensor.topic for sensor in sensors)
        raise PerceptionError(
            f"{recording} has no LiDAR, only {topics}. Sensors are measured against one, so record it too."
        )
    if skip >= runner.sweeps:
        raise PerceptionError(f"--skip is {skip}, and {recording} has {runner.sweeps} sweeps. Skip fewer.")


def _tell(result: "SensorResult") -> None:
    say(f"{result.name}, against {result.against}: {result.verdict}. {result.note}".rstrip())
    for name, value in result.values.items():
        say(f"  {name:<15}{value.correction:+8.2f} +- {value.sigma:.2f}{'  corrected' if value.applied else ''}")
    if result.doppler:
        say(f"  doppler_sign is {'flipped' if result.flipped else 'right'}, by {result.doppler.cue}")
    for advice in dict.fromkeys(result.not_shown.values()):
        names = ", ".join(name for name, text in result.not_shown.items() if text == advice)
        say(f"  Not shown, so left unchanged: {names}. {advice}")
