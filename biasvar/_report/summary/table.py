"""The summary's table: each estimator's bias², variance and error, with their standard errors and exact values.

It has room for a few rows. They are every estimator in every cell if those fit, else the best of each cell, else that
of evenly spaced cells. A lone estimator is shown along its path, in every cell if that fits.
A sweep and a path keep their own order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from biasvar._report.summary.findings import RankedEstimators, has_choice
from biasvar._report.summary.wording import listed
from biasvar._results import catalogue
from biasvar._results.document import Cell, TextTable, Words
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label
from biasvar._results.parts import group
from biasvar._results.ranking import NOT_COMPARABLE, WORSE_BY, Placing
from biasvar._text.numbers import ABSENT, Rounded

MOST_ROWS = 14
PATH_POINTS = 7
BEST = "*"
LONG_NAME = 28  # characters of a cell's name, past which it gets a line of its own in a large sweep
# An exact bias² below this share of the exact variance is the square of a rounding error.
UNBIASED = 1e-20


@dataclass(frozen=True)
class _Row:
    """The placing that a row shows, with the name of its cell, its mark as a leader, and a remark."""

    placing: Placing
    cell: Words = ""
    leads: bool = False
    remark: Words = ""
    heading: Words = ""  # the cell's name, if it stands above the row


def decomposition(comparisons: list[RankedEstimators], most_rows: int) -> list[TextTable]:
    """Return the table, unless no loss has a value. Losses after the first are in it if there is room for them."""
    shown: list[tuple[RankedEstimators, list[_Row]]] = []
    left_out: list[Words] = []
    for comparison in comparisons:
        rows, lacking = _rows(comparison, most_rows)
        if shown and (
            left_out or lacking or sum(len(each) + 1 for _, each in shown) + len(rows) >= most_rows
        ):
            left_out.append("the " + comparison.loss)
            continue
        shown.append((comparison, rows))
        left_out += lacking
    if not shown:
        return []
    blocks = [[_cells(comparison, row) for row in rows] for comparison, rows in shown]
    error = "error" if len(shown) > 1 else shown[0][0].loss
    bias = min(comparison.info.bias_word for comparison, _ in shown)  # the shorter word serves for both
    header: list[Words] = ["", "", "", bias, "exact", "variance", "exact", error, "exact", ""]
    kept = [at for at in range(len(header)) if any(row[at] for block in blocks for row in block)]
    body: list[list[Cell]] = []
    for (comparison, rows), block in zip(shown, blocks, strict=True):
        if len(shown) > 1:
            body.append([comparison.loss.capitalised()])
        for row, cells in zip(rows, block, strict=True):
            if row.heading:
                body.append([row.heading])
            body.append([cells[at] for at in kept])
    note = _note(shown, [row[3] for block in blocks for row in block], left_out)
    return [
        TextTable(
            header=[header[at] for at in kept],
            rows=body,
            label_columns=0,
            note=note,
            spare_columns=[kept.index(at) for at in (4, 6) if at in kept],
            spare_note="summary.csv has the exact bias² and variance.",
        )
    ]


def _rows(comparison: RankedEstimators, most: int) -> tuple[list[_Row], list[Words]]:
    """Return at most `most` rows, and words for what they leave out."""
    placings = comparison.placings
    if len(comparison.rankings) == 1 == len(placings) and has_choice(placings[0]):
        (best,) = placings
        points = np.flatnonzero(best.found.present[0]).tolist()
        chosen = _spaced(points, [best.point], min(most, PATH_POINTS))
        rows = [_Row(replace(best, point=at), remark="least" if at == best.point else "") for at in chosen]
        return rows, ["the rest of the path"] if len(chosen) < len(points) else []
    if not comparison.has_rivals and sum(each.found.present[each.cell].sum() for each in placings) <= most:
        return [
            _Row(replace(best, point=at), comparison.cells[best.cell] if at == points[0] else "")
            for best in placings
            for points in [np.flatnonzero(best.found.present[best.cell]).tolist()]
            for at in points
        ], []
    if len(rows := _every_row(comparison)) <= most:
        return rows, []
    if len(comparison.rankings) == 1:
        return rows[:most], ["the other estimators"]
    firsts = {
        ranking.placings[0].cell: ranking.placings[0] for ranking in comparison.rankings if ranking.placings
    }
    # With one estimator, the bottom of the U and the peak are what the sweep is about.
    by_cost = [] if comparison.has_rivals else sorted(firsts, key=lambda cell: firsts[cell].cost)
    is_wide = comparison.has_rivals and max(len(cell.plain) for cell in comparison.cells) > LONG_NAME
    chosen = _spaced(list(firsts), [*by_cost[:1], *by_cost[-1:]], most // 2 if is_wide else most)
    lacking: list[Words] = ["the other estimators"] if comparison.has_rivals else []
    if hidden := len(firsts) - len(chosen):
        lacking.append(f"the other {hidden:,} cells" if hidden > 1 else "the other cell")
    rows = [_leader_row(comparison, firsts[cell]) for cell in chosen]
    return [replace(row, cell="", heading=row.cell) for row in rows] if is_wide else rows, lacking


def _spaced(positions: list[int], needed: list[int], most: int) -> list[int]:
    """Return at most `most` evenly spaced positions, of which the nearest give way to those that are needed."""
    if len(positions) <= most:
        return positions
    spaced = [positions[round(at)] for at in np.linspace(0, len(positions) - 1, most)]
    for position in set(needed) - set(spaced):
        inner = [each for each in spaced[1:-1] if each not in needed]
        spaced[spaced.index(inner[np.abs(np.subtract(inner, position)).argmin()])] = position
    return sorted(spaced)


def _leads(comparison: RankedEstimators, placing: Placing) -> bool:
    return placing.leads and len(comparison.rankings[placing.cell].compared) > 1


def _every_row(comparison: RankedEstimators) -> list[_Row]:
    """Return each cell's estimators, best first. One that the sweep does not change has one row, at the end."""
    rows, unchanged = [], []
    for name in comparison.found:
        own = [each for each in comparison.placings if each.name == name]
        values = {(each.estimate, each.mcse, each.point, each.failed_check) for each in own}
        if comparison.has_rivals and len(own) == len(comparison.cells) > 1 == len(values):
            unchanged.append(_Row(own[0], "every cell", all(_leads(comparison, each) for each in own)))
    for cell, ranking in zip(comparison.cells, comparison.rankings, strict=True):
        changing = [
            each for each in ranking.placings if all(each.name != row.placing.name for row in unchanged)
        ]
        rows += [
            _Row(each, cell if each is changing[0] else "", _leads(comparison, each), _gap(comparison, each))
            for each in changing
        ]
    return rows + unchanged


def _gap(comparison: RankedEstimators, placing: Placing) -> str:
    """Return its gap from the best, if that is measurably better and yet prints alike."""
    best = comparison.rankings[placing.cell].placings[0]
    if placing.tied or not placing.comparable or placing.note or best.note:
        return ""
    if not comparison.number(placing).looks_like(comparison.number(best)):
        return ""
    return f"{WORSE_BY} {Rounded.of(placing.gap, placing.gap_mcse)}"


def _leader_row(comparison: RankedEstimators, first: Placing) -> _Row:
    """Return the row that stands for a whole cell: its first estimator, with a remark on the ties."""
    ranking, remarks = comparison.rankings[first.cell], []
    if ties := ranking.leaders[1:]:
        is_short = len(ties) == 1 or any(each.failed_check for each in ties)
        names = listed([comparison.name(each, marked=True) for each in ties])
        remarks.append("tied with " + (names if is_short else Label.of(f"{len(ties):,} others")))
    if failing := [each.name for each in ranking.placings[1:] if not each.comparable]:
        remarks.append(listed(list(map(comparison.labels.estimator, failing))) + f" {NOT_COMPARABLE}")
    return _Row(first, comparison.cells[first.cell], _leads(comparison, first), Label.join(remarks, "; "))


def _cells(comparison: RankedEstimators, row: _Row) -> list[Cell]:
    """Return the cell's name, the mark, the estimator, three estimates each with its exact value, and remarks."""
    placing, known = row.placing, catalogue.metrics(comparison.result)
    # The finding has named a lone estimator.
    is_named = len(comparison.found) > 1 or not (row.cell or has_choice(placing))
    name = comparison.name(placing) if is_named else comparison.place(placing)
    cells: list[Cell] = [row.cell, BEST if row.leads else "", name]
    parts = [Estimates.of(placing.found.data, known[part]) for part in comparison.info.parts]
    bias2, variance = (float(part.exact[placing.at]) for part in parts)
    exact = [0 if bias2 < UNBIASED * variance < np.inf else bias2, variance, placing.exact]
    for found, value in zip((*parts, placing.found), exact, strict=True):
        number = None
        if not (placing.note or np.isnan(found.estimate[placing.at])):
            number = comparison.number(placing, found)
        missing = placing.note if found is placing.found else ""
        cells += [number or missing or ABSENT, _exact(comparison, placing, value, number)]
    return [*cells, Label.join([*comparison.caveats(placing), row.remark])]


def _exact(comparison: RankedEstimators, placing: Placing, exact: float, estimate: Rounded | None) -> Cell:
    """Return an exact value, to the last digit of its estimate if that has a standard error."""
    if not np.isfinite(exact):
        return "" if np.isnan(exact) else "∞"
    plain = comparison.rounded(placing, exact)
    if plain.value == "0" or not (estimate and estimate.error):
        return plain
    return Rounded(Rounded.of(exact, float(estimate.error)).value)


def _note(
    shown: list[tuple[RankedEstimators, list[_Row]]], biases: Sequence[Cell], left_out: list[Words]
) -> Label:
    """Return the key to the table, which explains only what is in it."""
    sentences: list[Words] = ["± is the Monte Carlo standard error."]
    if any(row.leads for _, rows in shown for row in rows):
        sentences.append(f"{BEST} marks the best, and those that cannot be told from it.")
    sentences += [
        each.loss.capitalised() + " includes the noise."
        for each, _ in shown
        if each.info.includes_noise and not (group(each.result, "problem")["noise_variance"] == 0).all()
    ]
    if any(isinstance(each, Rounded) and each.value.startswith("-") for each in biases):
        sentences.append(f"An unbiased estimate of a small {shown[0][0].info.bias_word} can be negative.")
    if left_out:
        sentences.append("`biasvar table` has " + listed(list(map(Label.of, left_out))) + ".")
    return Label.join(sentences, " ")
