"""One run's scores under each fault, beside its clean score and that of its LiDAR alone."""

from __future__ import annotations

from dataclasses import dataclass, field

from fusion_perception.tools.evaluation.faults.catalogue import Fault
from fusion_perception.tools.evaluation.scores import Row

ALLOWED_DROP = 1.0  # in cars' far centre AP, below the LiDAR alone
CLEAN = "clean"
LIDAR_ALONE = "lidar alone"


@dataclass(frozen=True)
class Trial:
    name: str
    rows: dict[str, Row]  # of far centre AP, by class
    missing_frames: int  # frames that gave no boxes
    fault: Fault | None = None
    safety: Row = field(default_factory=dict)  # missed obstacles, phantoms and stops

    @property
    def ap(self) -> float | None:
        return self.rows["car"]["ap"]

    @property
    def text(self) -> str:
        return self.fault.text if self.fault else ""


@dataclass(frozen=True)
class Study:
    run: str
    clean: Trial
    lidar_alone: Trial | None  # None where the run uses no LiDAR
    faulty: list[Trial]
    left_out: dict[str, str]  # why, by fault

    @property
    def trials(self) -> list[Trial]:
        return [self.clean, *filter(None, [self.lidar_alone]), *self.faulty]

    def harms(self, trial: Trial) -> bool:
        """Whether a broken camera or radar did worse than none."""
        if not trial.fault or "lidar" in trial.fault.kinds:
            return False
        return (gain(trial, self.lidar_alone) or 0) < -ALLOWED_DROP

    def notes(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            reasons.setdefault(reason, []).append(name)
        lines = [f"Left out, since {reason}: {', '.join(names)}." for reason, names in reasons.items()]
        judged = [trial for trial in self.faulty if trial.fault and "lidar" not in trial.fault.kinds]
        if judged and gain(self.clean, self.lidar_alone) is not None:
            harmful = [trial.name for trial in judged if self.harms(trial)]
            lines.append(
                f"Camera or radar faults more than {ALLOWED_DROP:g} below the LiDAR alone: "
                f"{len(harmful)} of {len(judged)}{', marked !' if harmful else ''}."
            )
        return lines

    def as_json(self) -> dict[str, object]:
        def scores(trial: Trial) -> dict[str, object]:
            return {"far": trial.rows, "safety": trial.safety, "frames_without_results": trial.missing_frames}

        return {
            "clean": scores(self.clean),
            "lidar_alone": self.lidar_alone and scores(self.lidar_alone),
            "under": {t.name: {"what": t.text, **scores(t), "below_lidar_alone": self.harms(t)} for t in self.faulty},
            "left_out": self.left_out,
        }


def gain(trial: Trial, over: Trial | None) -> float | None:
    return None if trial.ap is None or over is None or over.ap is None else trial.ap - over.ap
