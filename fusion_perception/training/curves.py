"""The losses of a run as it goes: a file that outlives a kill, a line for the terminal, and a page."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment

from fusion_perception.geometry.arrays import Array

LOSSES = "losses.csv"
PAGE = "training.html"
BARS = "▁▂▃▄▅▆▇█"
WIDTH = 600
HEIGHT = 160
_PAGE = Environment(autoescape=True).from_string(
    """<!doctype html><meta charset="utf-8"><title>Training</title>
<style>body{font:15px system-ui;margin:2em}td,th{padding:.2em 1em;text-align:right}svg{max-width:100%}</style>
<h1>Training</h1>
{% if table %}<p>{{ title }}</p><table>{% for row in table %}{% set cell = "th" if loop.first else "td" %}
<tr>{% for text in row %}<{{ cell }}>{{ text }}</{{ cell }}>{% endfor %}</tr>{% endfor %}</table>{% endif %}
{% for name, points, low, high, steps in curves %}<h2>Loss of the {{ name }} network</h2>
<svg viewBox="-60 -10 680 200" width="680"><path d="M0 0V160H600" fill="none" stroke="#999"/>
<polyline points="{{ points }}" fill="none" stroke="#1767b3" stroke-width="2"/>
<g text-anchor="end" font-size="13"><text x="-6" y="5">{{ high }}</text><text x="-6" y="160">{{ low }}</text>
<text x="600" y="180">step {{ steps }}</text></g></svg>{% endfor %}"""
)


class Curves:
    def __init__(self, checkpoints: Path) -> None:
        self._path = checkpoints / LOSSES

    def add(self, name: str, step: int, loss: float) -> str:
        """Gives the curve so far, in bars."""
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"{name},{step},{loss:.4f}\n")
        self.write_page()
        return "".join(BARS[round(level * (len(BARS) - 1))] for level in _levels(self._read()[name].values())[-30:])

    def write_page(self, title: str = "", table: Sequence[Sequence[str]] = ()) -> None:
        curves = []
        for name, losses in self._read().items():
            last_step = max(losses)
            across = np.array(list(losses)) / last_step * WIDTH
            down = (1 - _levels(losses.values())) * HEIGHT
            points = " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(across, down, strict=True))
            curves.append((name, points, f"{min(losses.values()):.3g}", f"{max(losses.values()):.3g}", last_step))
        page = _PAGE.render(title=title, table=table, curves=curves)
        (self._path.parent.parent / PAGE).write_text(page, encoding="utf-8")

    def _read(self) -> dict[str, dict[int, float]]:
        curves: dict[str, dict[int, float]] = {}
        self._path.touch()
        for name, step, loss in csv.reader(self._path.read_text(encoding="utf-8").splitlines()):
            curves.setdefault(name, {})[int(step)] = float(loss)
        return curves


def _levels(losses: Iterable[float]) -> Array:
    values = np.nan_to_num(list(losses), posinf=0)
    return np.asarray((values - values.min()) / max(np.ptp(values), 1e-9))
