"""The report: one HTML file that needs no other, and no script."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fusion_perception.geometry.arrays import Array
from fusion_perception.tools.evaluation.centre_ap import BANDS_M, BY_RANGE
from fusion_perception.tools.evaluation.faults.study import Study
from fusion_perception.tools.evaluation.mistakes import picture_mistakes
from fusion_perception.tools.evaluation.protocols import ScoredRun
from fusion_perception.tools.evaluation.subjects import Subject
from fusion_perception.tools.evaluation.summary import fault_table, tables


@dataclass(frozen=True)
class Chart:
    """Both axes run from 0 to 100."""

    title: str
    across: str
    up: str
    ticks: list[tuple[float, str]]
    lines: dict[int, list[tuple[float, float]]]  # by the run's number
    dots: bool = False


def write_report(path: Path, subjects: Sequence[Subject], runs: Sequence[ScoredRun], studies: Iterable[Study]) -> None:
    pages = Environment(
        loader=PackageLoader("fusion_perception", "tools/evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    pages.filters["jpeg"] = _data_url
    text = pages.get_template("report.html").render(
        subjects=subjects,
        runs=runs,
        sections=[(table, list(_charts(table.protocol, runs))) for table in tables(runs)],
        studies=[(study, fault_table(study)) for study in studies],
        mistakes=picture_mistakes([run.pool for run in runs]),
        sources=[source for source in dict.fromkeys(s.samples[0].source for s in subjects) if source.credit],
    )
    path.write_text(text, encoding="utf-8", errors="replace")


def _charts(protocol: str, runs: Sequence[ScoredRun]) -> Iterator[Chart]:
    scored = {number: run.scores[protocol] for number, run in enumerate(runs) if protocol in run.scores}
    first = next(iter(scored.values()))
    for name in dict.fromkeys(name for scores in scored.values() for name in scores.curves):
        if first.rows[name].get("objects") != 0:
            curves = {number: scores.curves[name] for number, scores in scored.items() if name in scores.curves}
            lines = {n: list(zip(np.linspace(0, 100, len(c)), 100 * c, strict=True)) for n, c in curves.items()}
            up = "3D precision" if protocol == "kitti" else "precision"
            yield Chart(name, "recall", up, [(x, str(x)) for x in range(0, 101, 25)], lines)
    if protocol == BY_RANGE.name:
        ticks = [(50 * (near + far) / BANDS_M[-1], f"{near}-{far}") for near, far in pairwise(BANDS_M)]
        for name in runs[0].pool.classes:
            lines = {
                number: [(x, ap) for x, band in ticks if (ap := scores.rows[f"{name} {band} m"]["ap"]) is not None]
                for number, scores in scored.items()
            }
            if any(lines.values()):
                yield Chart(name, "range (m)", "AP", ticks, lines, dots=True)


def _data_url(rgb: Array) -> str:
    data = cv2.imencode(".jpg", rgb[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
