"""Runs the whole pipeline once for each fault."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.protocol import Detector
from fusion_perception.recordings.output import LINES
from fusion_perception.recordings.recording import Recording
from fusion_perception.recordings.results import jsonl_writer
from fusion_perception.runner import Unusable
from fusion_perception.tools.evaluation.centre_ap import FAR_CENTRE
from fusion_perception.tools.evaluation.faults.catalogue import Fault, misfit, usual_faults
from fusion_perception.tools.evaluation.faults.clean_run import CleanRun
from fusion_perception.tools.evaluation.faults.injection import FaultyRecording
from fusion_perception.tools.evaluation.faults.study import CLEAN, LIDAR_ALONE, Study, Trial
from fusion_perception.tools.evaluation.planner_run import PLANNER_LINES, PlannerRunner
from fusion_perception.tools.evaluation.pool import Pool
from fusion_perception.tools.evaluation.protocols import ScoredRun
from fusion_perception.tools.evaluation.safety import ROW, SAFETY
from fusion_perception.tools.evaluation.scorer import Scorer
from fusion_perception.tools.evaluation.variants import Variant

Progress = Callable[[Iterable[Fault], int, str], Iterable[Fault]]


@dataclass(frozen=True)
class Trials:
    scorer: Scorer
    variant: Variant
    detector: Detector
    rig: Rig
    clean_runs: Sequence[Sequence[CleanRun]]  # of the clean run: for each subject, one for each of its recordings

    def study(self, run: ScoredRun, asked: Sequence[Fault], progress: Progress) -> Study:
        """With none asked for, the usual faults."""
        sensors = {
            n: s.entry.kind for part in self.clean_runs for clean_run in part for n, s in clean_run.sensors.items()
        }
        faults = asked or usual_faults(sensors)
        left_out = {fault.name: why for fault in faults if (why := misfit(fault, sensors, self.rig))}
        faults = [fault for fault in faults if fault.name not in left_out]
        clean = _scored(CLEAN, run.pool, run.missing_frames, None)
        alone = None
        if set(sensors.values()) == {"lidar"}:
            alone = replace(clean, name=LIDAR_ALONE)
        elif "lidar" in sensors.values():
            alone = replace(self, variant=replace(self.variant, kinds=("lidar",)))._trial(LIDAR_ALONE, None)
        faulty = [self._trial(fault.name, fault) for fault in progress(faults, len(faults), "Faults")]
        return Study(run.name, clean, alone, faulty, left_out)

    def _trial(self, name: str, fault: Fault | None) -> Trial:
        variant = self.variant
        with tempfile.TemporaryDirectory() as folder:
            lines = Path(folder, LINES)
            planner_lines = Path(folder, PLANNER_LINES)
            with jsonl_writer(lines) as write, jsonl_writer(planner_lines) as write_planned:
                for recording, rig in self._recordings(fault):
                    with suppress(Unusable):  # its objects count as missed
                        runner = PlannerRunner(
                            recording, rig, variant.kinds, variant.track_score, write_planned, for_ap=True
                        )
                        for frame in runner.run(self.detector):
                            write(frame)
            found = self.scorer.own_boxes(lines)
            planned = self.scorer.own_boxes(planner_lines)
        return _scored(name, self.scorer.pool(found, planned), found.count(None), fault)

    def _recordings(self, fault: Fault | None) -> Iterable[tuple[Recording, Rig]]:
        for subject, clean_runs in zip(self.scorer.subjects, self.clean_runs, strict=True):
            # A data set that knows each point's beam is thinned by that, exactly as by --beam-step.
            step = fault.beam_step if fault and fault.beam_step > 1 and subject.knows_beams else 1
            for recording, clean_run in zip(subject.recordings(self.variant.beam_step * step), clean_runs, strict=True):
                if fault is None or step > 1:
                    yield recording, self.rig
                else:
                    faulty = FaultyRecording(recording, clean_run, self.rig, fault)
                    yield faulty, faulty.rig


def _scored(name: str, pool: Pool, missing_frames: int, fault: Fault | None) -> Trial:
    return Trial(name, FAR_CENTRE.score(pool).rows, missing_frames, fault, SAFETY.score(pool).rows[ROW])
