"""The scores in a terminal."""

import shutil
from collections.abc import Iterable, Sequence

import rich.box
import rich.table
from rich.console import Console

from fusion_perception.tools.evaluation.faults.study import Study
from fusion_perception.tools.evaluation.protocols import ScoredRun
from fusion_perception.tools.evaluation.subjects import Subject
from fusion_perception.tools.evaluation.summary import fault_table, tables


def print_scores(subjects: Sequence[Subject], runs: Sequence[ScoredRun], studies: Iterable[Study]) -> None:
    # A figure that is cut short is worse than a line that wraps.
    console = Console(markup=False, highlight=False, emoji=False, width=max(shutil.get_terminal_size().columns, 160))
    for subject in subjects:
        console.print(
            f"{subject.path}: {len(subject.samples)} frames of {subject.samples[0].source.name}", soft_wrap=True
        )
    sections = [(table, list[str]()) for table in tables(runs)]
    sections += [(fault_table(study), study.notes()) for study in studies]
    for table, notes in sections:
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, column in enumerate(table.columns):
            shown.add_column("\n".join(column.rsplit(" ", 1)), justify="left" if index < table.names else "right")
        for row in table.rows:
            shown.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(shown if table.rows else "No labelled object counts.")
        for note in notes:
            console.print(note, soft_wrap=True)
