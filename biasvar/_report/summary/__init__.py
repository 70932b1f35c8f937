"""The summary of a run: what it found, on one screen.

`contents` puts the document together from `findings`, `table`, `intervals`, `remarks` and `verdict`. `layout` lays it
out for a terminal, a notebook and the report's page.
"""

import itertools

import numpy as np
import xarray as xr

from biasvar._report.summary import remarks
from biasvar._report.summary.intervals import on_intervals
from biasvar._report.summary.losses import (
    MOST_ROWS,
    RankedEstimators,
    decomposition,
    on_comparisons,
    on_paths,
)
from biasvar._report.summary.verdict import Verdict
from biasvar._report.terminal import as_text, templates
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

# What the summary says of a result, and in which order.
#
# It gives the finding, the table of bias², variance and error, what else applies, and the verdict. Whatever undermines
# the finding comes before it. A study of intervals starts with those.


SCREEN = 32  # lines. The table gives up rows to fit, but keeps half of them and one for each estimator.


def summarise(result: xr.DataTree) -> list[Passage]:
    """Return the summary of a result that has been through `whole`."""
    labels = Labels(result)
    verdict = Verdict(result, labels)
    below = remarks.passages(result, labels)
    body = [*_found(result, labels, MOST_ROWS), *below]
    if (excess := len(as_text("title", [*body, *verdict.passages()]).splitlines()) - SCREEN) > 0:
        rows = max((len(table.rows) for passage in body for table in passage.tables), default=0)
        body = [*_found(result, labels, min(rows - excess, MOST_ROWS)), *below]
    return [*verdict.passages(), *body] if verdict.is_alarming else [*body, *verdict.passages()]


def size_of(result: xr.DataTree) -> str:
    """Return the replicates, the cells, and whether they hold for one drawn design: another may have another winner."""
    counts, stored = replicate_counts(result), config(result)
    size = f"{counts.min():,}" + (f" to {counts.max():,}" if np.ptp(counts) else "") + " replicates"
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


def _found(result: xr.DataTree, labels: Labels, most_rows: int) -> list[Passage]:
    """Return the passages on the losses and on the intervals, with the study's subject first."""
    names, intervals = list(estimators(result)), on_intervals(result, labels)
    same = _same_fits(result)
    # A study is about its intervals if there is nothing else to compare, or if some estimators differ only in them.
    if not any(passage.tables for passage in intervals) or (len(names) > 1 and not any(same)):
        return [
            *_on_losses(result, labels, names, min(most_rows, MOST_ROWS - len(names) * bool(intervals))),
            *intervals,
        ]
    if len(names) > 1 and all(same):
        tables = decomposition(_comparisons(result, labels, names[:1]), MOST_ROWS // 2)
        return [*intervals, Passage(paragraphs=["The estimators all make the same fit."], tables=tables)]
    return [*intervals, *_on_losses(result, labels, names, MOST_ROWS // 2)]


def _same_fits(result: xr.DataTree) -> list[bool]:
    """Return, for each pair of estimators, whether their main loss is the same everywhere."""
    losses = [by_cell_and_point(data, catalogue.main_loss(result)) for data in estimators(result).values()]
    return [
        one.shape == other.shape and np.allclose(one, other, rtol=ALIKE, atol=0, equal_nan=True)
        for one, other in itertools.combinations(losses, 2)
    ]


def _comparisons(result: xr.DataTree, labels: Labels, names: list[str]) -> list[RankedEstimators]:
    """Return a comparison for each loss that has a value, the main loss first."""
    losses = catalogue.leading_losses(result)
    return [each for loss in losses if (each := RankedEstimators(result, labels, loss, names)).placings]


def _on_losses(result: xr.DataTree, labels: Labels, names: list[str], most_rows: int) -> list[Passage]:
    if not (comparisons := _comparisons(result, labels, names)):
        return []
    findings = [
        *(each.finding() for each in comparisons),
        *on_comparisons(comparisons, labels),
        *on_paths(comparisons, labels),
    ]
    tables = decomposition(comparisons, max(most_rows, MOST_ROWS // 2, min(len(names), MOST_ROWS)))
    return [Passage(paragraphs=findings, role="findings"), Passage(tables=tables)]


__all__ = ["Overview", "overview"]


class Overview:
    """A result's findings, bias², variance and verdict. It prints as text, and a notebook shows it with tables."""

    def __init__(self, result: xr.DataTree) -> None:
        self._title = f"{result.attrs['title'] or 'biasvar'}: {size_of(result)}"
        self._passages = summarise(result)

    def __repr__(self) -> str:
        return encodable(as_text(self._title, self._passages))

    def _repr_html_(self) -> str:
        return templates().get_template("notebook.html").render(title=self._title, passages=self._passages)


def overview(result: xr.DataTree) -> Overview:
    """Return the summary that `biasvar run` prints, as an object that prints and shows itself in a notebook."""
    return Overview(whole(result))
