"""Scores as tables, for the terminal and the report, and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fusion_perception.tools.evaluation.faults.study import Study, gain
from fusion_perception.tools.evaluation.protocols import PROTOCOLS, ScoredRun
from fusion_perception.tools.evaluation.scores import Scores
from fusion_perception.tools.evaluation.subjects import Subject

FORMAT_VERSION = 1
_CAPITALS = {"ap", "aph", "nds", "bev", "aos", "2d", "3d", "r40", "r11", "hota", "deta", "assa", "mota"}
_UNITS = {"m": "(m)", "rad": "(rad)", "mps": "(m/s)", "percent": "(%)"}
_SAFETY = ("missed", "phantom_frames", "stopped_frames")
_FRACTIONS = ("_m", "_rad", "_mps", "scale", "attribute")


@dataclass(frozen=True)
class Table:
    protocol: str
    title: str
    names: int  # how many of the first columns hold names
    columns: list[str]
    rows: list[list[str]]  # with several runs, a row's name is given only in the first


def tables(runs: Sequence[ScoredRun]) -> Iterator[Table]:
    """One for each protocol, with the runs below each other."""
    for protocol in dict.fromkeys(name for run in runs for name in run.scores):
        scored = [(run.name, run.scores[protocol].rows) for run in runs if protocol in run.scores]
        keys = list(dict.fromkeys(key for row in scored[0][1].values() for key in row))
        several_runs = len(runs) > 1
        rows = []
        for name, first in scored[0][1].items():
            if first.get("objects") == 0:
                continue
            for index, (run, by_name) in enumerate(scored):
                title = "" if index else name
                cells = [_cell(key, by_name[name].get(key)) for key in keys]
                rows.append([title, run, *cells] if several_runs else [title, *cells])
        names = ["", "run"] if several_runs else [""]
        yield Table(protocol, PROTOCOLS[protocol].title, len(names), [*names, *map(_heading, keys)], rows)


def fault_table(study: Study) -> Table:
    others = [name for name, row in study.clean.rows.items() if name != "car" and row["objects"]]
    rows = [
        [
            f"{trial.name} !" if study.harms(trial) else trial.name,
            trial.text,
            _cell("ap", trial.ap),
            *(_change(gain(trial, other)) for other in (study.clean, study.lidar_alone)),
            *(_cell("ap", trial.rows[name]["ap"]) for name in others),
            str(trial.missing_frames),
            *(_cell(key, trial.safety.get(key)) for key in _SAFETY),
        ]
        for trial in study.trials
    ]
    columns = ["", "", "car AP", "over clean", "over LiDAR", *(f"{name} AP" for name in others), "blind frames"]
    columns += map(_heading, _SAFETY)
    return Table("faults", f"Far centre AP under faults: {study.run}", 2, columns, rows)


def _change(value: float | None) -> str:
    return "-" if value is None else f"{round(value, 1) + 0.0:+.1f}"


def _heading(key: str) -> str:
    return " ".join(word.upper() if word in _CAPITALS else _UNITS.get(word, word) for word in key.split("_"))


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    decimals = 3 if key.endswith(_FRACTIONS) else 1
    return str(value) if isinstance(value, int) else f"{value:.{decimals}f}"


def as_json(subjects: Sequence[Subject], runs: Sequence[ScoredRun], studies: Mapping[int, Study]) -> dict[str, object]:
    """`studies` go by the index of their run."""

    def rows(scores: dict[str, Scores]) -> dict[str, object]:
        return {protocol: each.rows for protocol, each in scores.items()}

    return {
        "format_version": FORMAT_VERSION,
        "datasets": [
            {
                "path": str(s.path),
                "split": s.split and str(s.split),
                "source": s.samples[0].source.name,
                "frames": len(s.samples),
            }
            for s in subjects
        ],
        "runs": [
            {
                "name": run.name,
                "origin": run.origin,
                "frames_without_results": run.missing_frames,
                "scores": rows(run.scores),
                "by_dataset": [rows(part) for part in run.parts or [run.scores]],
            }
            | ({"faults": studies[index].as_json()} if index in studies else {})
            for index, run in enumerate(runs)
        ],
    }
