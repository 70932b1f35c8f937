"""Who has the least of each loss, in a sentence, and what a reader must know beside it.

The decisions are those of `_results/ranking.py`. This file only finds the words.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.document import Cell, TextTable
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Labels
from biasvar._results.parts import cells, group
from biasvar._results.ranking import (
    CONSTANT_MEANING,
    MAX_FAILED,
    NO_ESTIMATE,
    NOT_COMPARABLE,
    WITH_CONSTANT,
    WORSE_BY,
    Placing,
    Ranking,
    best_on_an_edge,
    rankings,
)
from biasvar._results.rounding import NOTE as ROUNDING
from biasvar._results.rounding import RoundingGaps
from biasvar._results.variables import INFINITE_MEAN
from biasvar._results.verdicts import FAILED_CHECK
from biasvar._text.label import NAMED, Label, Words, listed, on_an_edge, with_aside
from biasvar._text.numbers import ABSENT, Rounded, share_of

# With enough replicates any gain is measurable. One below this share of the loss is not worth calling a win.
NEGLIGIBLE = 0.001


class RankedEstimators:
    """Some estimators, ranked by one loss in each cell, with the words for each placing."""

    def __init__(self, result: xr.DataTree, labels: Labels, loss: str, names: list[str]) -> None:
        self.result, self.labels = result, labels
        self.info, self.loss = catalogue.metrics(result)[loss], labels.metric(loss)
        self.rankings = rankings(result, loss, names=names)
        self.cells = [labels.cell(cell) for cell in cells(result)]
        self.placings = [each for ranking in self.rankings for each in ranking.placings]
        self.has_rivals = any(len(ranking.placings) > 1 for ranking in self.rankings)
        self.found = {each.name: each.found for each in self.placings}
        self._rounding = {name: RoundingGaps(result, name) for name in self.found}
        self._has_gap = {name: self._rounding[name].of(each) for name, each in self.found.items()}

    def place(self, placing: Placing) -> Label:
        """Return the point of its path, which is empty without one."""
        return self.labels.place(*placing.path_value)

    def name(self, placing: Placing, marked: bool = False) -> Label:
        """Return the estimator and its point. `marked` is for where it stands without its number and its caveats."""
        aside = Label.join([self.place(placing), FAILED_CHECK if marked and placing.failed_check else ""])
        return with_aside(self.labels.estimator(placing.name), aside)

    def number(self, placing: Placing, part: Estimates | None = None) -> Rounded:
        """Return its loss, or the bias² or variance in `part`."""
        found = part or placing.found
        return self.rounded(placing, found.estimate[placing.at], found.mcse[placing.at])

    def rounded(self, placing: Placing, value: float, mcse: float = 0) -> Rounded:
        """Return a value of its loss or of a part of that, which is 0 if rounding alone could have made it."""
        floor = self._rounding[placing.name].floor(self.info)[placing.cell]
        return Rounded("0") if abs(value) < floor else Rounded.of(value, mcse)

    def caveats(self, placing: Placing) -> list[str]:
        """Return what must be said beside its number, apart from its note on tails."""
        flags = {
            ROUNDING: self._has_gap[placing.name][placing.at],
            FAILED_CHECK: placing.failed_check,
            f"{placing.failed - placing.separated:,} failed": placing.failed - placing.separated,
            f"{placing.separated:,} {NO_ESTIMATE}": placing.separated,
            NOT_COMPARABLE: self.has_rivals and not placing.comparable,
            WITH_CONSTANT: placing.with_constant,
        }
        return [words for words, holds in flags.items() if holds]

    def finding(self) -> Label:
        """Return the outcome in one sentence. There must be a placing."""
        if len(self.rankings) > 1:
            return self._wins() if self.has_rivals else self._range()
        return self._outcome() if self.has_rivals else self._only_value()

    def _value(self, placing: Placing) -> str:
        caveats = ", ".join(self.caveats(placing))
        return str(self.number(placing)) + (f" ({caveats})" if caveats else "")

    def _doubt(self, placing: Placing) -> str:
        """Return why its average cannot be relied on. A few failed fits are no reason."""
        if placing.note or placing.failed_check or self._has_gap[placing.name][placing.at]:
            return ", ".join(filter(None, [placing.note, *self.caveats(placing)]))
        return ""

    def _only_value(self) -> Label:
        """Return the finding for one estimator in one cell."""
        (only,) = self.placings
        name = self.labels.estimator(only.name) if has_choice(only) else self.name(only)
        lead = Label.of("The ", self.loss, " of ", name)
        if only.note:
            return lead + f" has no reliable average ({self._doubt(only)})."
        where = " is least at " + self.place(only) + ", where it" if has_choice(only) else ""
        return lead + where + f" is {self._value(only)}."

    def _outcome(self) -> Label:
        """Return the finding for several estimators in one cell."""
        (ranking,) = self.rankings
        first, *ties = ranking.leaders
        if len(ranking.compared) < 2:
            return Label.of(
                "In ", self.loss, f", too many {_lacking(self.placings)} for any estimator to be called best."
            )
        if first.note == INFINITE_MEAN:
            return Label.of("The ", self.loss, " has an infinite mean, so no estimator is best.")
        if len(ranking.leaders) == len(ranking.placings):
            return Label.of("The ", self.loss, " does not tell the estimators apart.")
        lead, doubt = Label.of("In ", self.loss, ", ", self.name(first)), self._doubt(first)
        if ties:
            lead += f" leads ({doubt}), but " if doubt else " leads, but "
            return lead + listed([self.name(each, marked=True) for each in ties]) + " cannot be told from it."
        if doubt:
            return lead + f" leads, but its average is unreliable ({doubt})."
        if close := _close_behind(ranking):
            names = listed([self.name(each, marked=True) for each in (first, *close)])
            return Label.of("In ", self.loss, ", ", names, f" lead, and differ by under {NEGLIGIBLE:.1%}.")
        others = [each for each in ranking.compared[1:] if not self._doubt(each)]
        if not others:
            return lead + " is best."
        rival = next((each for each in others if each.name == self.result.attrs["baseline"]), others[0])
        saving = rival.gap / rival.cost
        amount = "over 99%" if saving > 0.99 else f"about {100 * saving:.2g}%"
        return lead + f" is best, with {amount} less than " + self.name(rival) + "."

    def _wins(self) -> Label:
        """Return the finding for several estimators in a sweep."""
        refuted = {each.name for each in self.placings if each.failed_check}
        counts = Counter(
            each.winner.name for each in self.rankings if each.winner and not _close_behind(each)
        )
        wins = [
            (self.labels.estimator(name) + (f" ({FAILED_CHECK})" if name in refuted else ""), count)
            for name, count in counts.most_common()
        ]
        total, lead = len(self.rankings), Label.of("In ", self.loss, ", ")
        if not wins:
            return lead + f"none of the {total:,} cells has a clear winner."
        (first, most), *others = wins
        clauses = [first + f" is best in {share_of(most, total, 'cell')}"]
        clauses += [name + f" in {count:,}" for name, count in others[: NAMED - 2]]
        if rest := sum(count for _, count in others[NAMED - 2 :]):
            clauses.append(Label.of(f"the rest in {rest:,}"))
        if undecided := total - counts.total():
            verb = "has" if undecided == 1 else "have"
            return lead + listed(clauses) + f"; {undecided:,} {verb} no clear winner."
        return lead + listed(clauses) + "."

    def _range(self) -> Label:
        """Return the finding for one estimator in a sweep."""
        sound = sorted((each for each in self.placings if not each.note), key=lambda each: each.cost)
        names = listed([self.labels.estimator(name) for name in self.found])
        lead = Label.of(
            "The least " if any(map(has_choice, self.placings)) else "The ", self.loss, " of ", names
        )
        if not sound:
            return lead + " has no reliable average in any cell."
        least, greatest = (
            f"{self._value(each)} at " + Label.join([self.cells[each.cell], self.place(each)])
            for each in (sound[0], sound[-1])
        )
        extent = " runs from " + least + " to " + greatest if len(sound) > 1 else " is " + least
        lacking = len(self.cells) - len(sound)
        caveat = f"; {share_of(lacking, len(self.cells), 'cell')} gave no reliable average" if lacking else ""
        return lead + extent + caveat + "."


def _close_behind(ranking: Ranking) -> list[Placing]:
    """Return those whose gap from the best is too small to matter, however well it is measured."""
    return [each for each in ranking.compared[1:] if abs(each.gap) < NEGLIGIBLE * each.cost]


def has_choice(placing: Placing) -> bool:
    """Return whether the estimator's path has more than one point."""
    return bool(placing.path_value[0]) and placing.found.estimate.shape[1] > 1


def _lacking(placings: list[Placing]) -> str:
    """Return words for why some estimators cannot be compared."""
    left_out = [each for each in placings if not each.comparable]
    causes = {
        "fits failed": any(each.failed > each.separated for each in left_out),
        "data sets have no estimate": any(each.separated for each in left_out),
    }
    return " or ".join(words for words, holds in causes.items() if holds) or "fits failed"


def on_comparisons(comparisons: list[RankedEstimators], labels: Labels) -> list[Label]:
    """Return a sentence each on the estimators, the data sets and the constant that the rankings leave out."""
    placings = [each for comparison in comparisons if comparison.has_rivals for each in comparison.placings]
    sentences = []
    if names := dict.fromkeys(each.name for each in placings if not each.comparable):
        named = listed(list(map(labels.estimator, names)))
        lead = f"Where over {MAX_FAILED:.0%} of the {_lacking(placings)}, "
        sentences.append(Label.of(lead, named, " cannot be compared with the others."))
    if names := dict.fromkeys(each.name for each in placings if each.separated and each.leads):
        named = listed(list(map(labels.estimator, names)))
        sentences.append(
            Label.of("The lead of ", named, " holds only on the data sets that have an estimate.")
        )
    if any(each.with_constant for each in placings):
        sentences.append(Label.of(f"In the coefficients, {CONSTANT_MEANING}."))
    return sentences


def on_paths(comparisons: list[RankedEstimators], labels: Labels) -> list[Label]:
    """Return what to bear in mind of a path's best value: it flatters, and a short grid may have missed it."""
    placings = [each for comparison in comparisons if comparison.has_rivals for each in comparison.placings]
    sentences = []
    if paths := {each.name: each.path_value[0] for each in placings if has_choice(each)}:
        which = Label.of("The best point of each path")
        if len(paths) == 1:
            ((name, parameter),) = paths.items()
            which = Label.of("The best ", labels.path(parameter), " of ", labels.estimator(name))
        sentences.append(which + " is chosen by knowing the truth. Tuning from data would do worse.")
    on_edge = dict.fromkeys(
        name
        for comparison in comparisons
        for name, found in comparison.found.items()
        if best_on_an_edge(comparison.result, name, found)
    )
    if on_edge:
        sentences.append(on_an_edge(list(map(labels.estimator, on_edge))))
    return sentences


# The summary's table: each estimator's bias², variance and error, with their standard errors and exact values.
#
# It has room for a few rows. They are every estimator in every cell if those fit, else the best of each cell, else that
# of evenly spaced cells. A lone estimator is shown along its path, in every cell if that fits.
# A sweep and a path keep their own order.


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
        for row, entries in zip(rows, block, strict=True):
            if row.heading:
                body.append([row.heading])
            body.append([entries[at] for at in kept])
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
