"""The summary of a run: what it found, on one screen.

It gives the finding and the table of bias², variance and error (`losses`), what else applies (`intervals`, `remarks`),
and the verdict in a line (`verdict`). Whatever undermines the finding comes before it, and a study of intervals starts
with those. The summary is a document, which a terminal, a notebook and the report's page each lay out.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from biasvar._report.html import render
from biasvar._report.summary.intervals import on_intervals
from biasvar._report.summary.losses import MOST_ROWS, LossComparison, comparisons_of, decomposition, findings
from biasvar._report.summary.remarks import Remarks
from biasvar._report.summary.verdict import Verdict
from biasvar._report.terminal import as_text
from biasvar._results import catalogue
from biasvar._results.document import Passage
from biasvar._results.labels import Labels
from biasvar._results.parts import (
    by_cell_and_point,
    cells,
    config,
    estimators,
    replicate_counts,
    setting,
    whole,
)
from biasvar._results.ranking import ALIKE
from biasvar._text.escaping import encodable
from biasvar._text.numbers import span

SCREEN = 32  # lines
FEWEST_ROWS = 4  # of a sweep or a path: its ends, its best and its worst
EXTRA_WORTH = 3  # the rows of the table that are worth as much as one further metric, or one detail


class Overview:
    """A result's findings, bias², variance and verdict. It prints as text, and a notebook shows it with tables."""

    def __init__(self, result: xr.DataTree) -> None:
        self._title = f"{result.attrs['title'] or 'biasvar'}: {size_of(result)}"
        self._passages = summarise(result, SCREEN)

    def __repr__(self) -> str:
        return encodable(as_text(self._title, self._passages))

    def _repr_html_(self) -> str:
        return render("notebook.html", title=self._title, passages=self._passages)


def overview(result: xr.DataTree) -> Overview:
    """Return the summary that `biasvar run` prints, as an object that prints and shows itself in a notebook."""
    return Overview(whole(result))


def size_of(result: xr.DataTree) -> str:
    """Return the replicates, the cells, and whether they hold for one drawn design: another may have another winner."""
    counts, stored = replicate_counts(result), config(result)
    size = f"{span(counts)} replicates"
    if len(counts) > 1:
        size += f" in each of {len(counts):,} cells"
    drawn = [
        setting(stored, cell, "design.kind") in ("gaussian", "uniform", "function")
        and setting(stored, cell, "design.sampling") != "random"
        for cell in cells(result)
    ]
    if not any(drawn):
        return size
    which = "" if len(drawn) == 1 else ", each" if all(drawn) else f", {sum(drawn):,} of them"
    return f"{size}{which} on one drawn design"


def summarise(result: xr.DataTree, lines: float = math.inf) -> list[Passage]:
    """Return the fullest summary that takes at most so many lines of a terminal, or else the shortest.

    No finding, caution, warning or failed check is ever left out. The result must have been through `whole`.
    """
    labels, names, same = Labels(result), list(estimators(result)), _same_fits(result)
    verdict, remarks, intervals = (
        Verdict(result, labels),
        Remarks.of(result, labels),
        on_intervals(result, labels),
    )
    # A study is about its intervals if there is nothing else to compare, or if some estimators differ only in them.
    about_intervals = any(passage.tables for passage in intervals) and (len(names) == 1 or any(same))
    if about_intervals and len(names) > 1 and all(same):
        comparisons = comparisons_of(result, labels, names[:1])
        finding = Passage(paragraphs=["The estimators all make the same fit."])
    else:
        comparisons = comparisons_of(result, labels, names)
        finding = Passage(paragraphs=findings(result, labels, comparisons), role="findings")
    conclusion, opening = verdict.passages(), [finding] if comparisons else []
    room = lines - _height([*conclusion, *intervals, *opening]) - 1  # one line is the title
    table, below = _fullest(comparisons, remarks, room)
    body = (intervals + opening + table if about_intervals else opening + table + intervals) + below
    return conclusion + body if verdict.is_alarming else body + conclusion


class _Form(NamedTuple):
    """A part of the summary at one length, with its lines in a terminal and the worth of what it shows."""

    passages: list[Passage]
    lines: int
    worth: int


def _fullest(comparisons: list[LossComparison], remarks: Remarks, room: float) -> list[list[Passage]]:
    """Return the table and the remarks that together show the most in so many lines, or else the shortest."""

    def table(rows: int) -> _Form:
        tables = [decomposition(comparisons, rows)] if comparisons else []
        passages = [Passage(tables=tables)]
        return _Form(passages, _height(passages), sum(len(each.rows) for each in tables))

    def below(most: int) -> _Form:
        passages, shown = remarks.passages(most), sum(min(most, count) for count in remarks.extras)
        return _Form(passages, _height(passages), EXTRA_WORTH * shown)

    def shortfall(forms: tuple[_Form, _Form]) -> tuple[float, int]:
        return max(sum(each.lines for each in forms) - room, 0), -sum(each.worth for each in forms)

    best = table(MOST_ROWS), below(max(remarks.extras))
    if shortfall(best)[0]:
        rows, items = range(MOST_ROWS, FEWEST_ROWS - 1, -1), range(max(remarks.extras), -1, -1)
        best = min(itertools.product(map(table, rows), map(below, items)), key=shortfall)
    return [each.passages for each in best]


def _height(passages: list[Passage]) -> int:
    """Return the lines that passages add to a document in a terminal."""
    return as_text("title", passages).count("\n")


def _same_fits(result: xr.DataTree) -> list[bool]:
    """Return, for each pair of estimators, whether their main loss is the same everywhere."""
    losses = [by_cell_and_point(data, catalogue.main_loss(result)) for data in estimators(result).values()]
    return [
        one.shape == other.shape and np.allclose(one, other, rtol=ALIKE, atol=0, equal_nan=True)
        for one, other in itertools.combinations(losses, 2)
    ]
