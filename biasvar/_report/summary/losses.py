"""What the summary says of the losses: who has the least of each, and the table of bias², variance and error.

The decisions are those of `_results/ranking.py`. This module only finds the words, and chooses the rows.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.document import Content, TextTable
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
    on_edges,
    rankings,
)
from biasvar._results.rounding import NOTE as ROUNDING
from biasvar._results.rounding import RoundingGaps
from biasvar._results.variables import INFINITE_MEAN
from biasvar._results.verdicts import FAILED_CHECK
from biasvar._text.label import NAMED, Label, Words, full_list, short_list, with_aside
from biasvar._text.numbers import ABSENT, Rounded, share_of

# With enough replicates any gain is measurable. One below this share of the loss is not worth calling a win.
NEGLIGIBLE = 0.001
MOST_ROWS = 14
PATH_POINTS = 7
BEST = "*"
# An exact bias² below this share of the exact variance is the square of a rounding error.
UNBIASED = 1e-20


class LossComparison:
    """Some estimators, ranked by one loss in each cell, with the words and numbers for each placing."""

    def __init__(self, result: xr.DataTree, labels: Labels, loss: str, names: list[str]) -> None:
        known = catalogue.metrics(result)
        self.result, self.labels, self.info, self.loss = result, labels, known[loss], labels.metric(loss)
        self.rankings = rankings(result, loss, names=names)
        self.cells = [labels.cell(cell) for cell in cells(result)]
        self.placings = [each for ranking in self.rankings for each in ranking.placings]
        self.has_rivals = any(len(ranking.placings) > 1 for ranking in self.rankings)
        found = {each.name: each.found for each in self.placings}
        self.found = {name: found[name] for name in names if name in found}
        # Each estimator's bias² and variance.
        self.parts = {
            name: [Estimates.of(each.data, known[part]) for part in self.info.parts]
            for name, each in self.found.items()
        }
        rounding = {name: RoundingGaps(result, name) for name in self.found}
        self._has_gap = {name: rounding[name].of(each) for name, each in self.found.items()}
        self._floor = {name: each.floor(self.info) for name, each in rounding.items()}

    def place(self, placing: Placing) -> Label:
        """Return the point of its path, which is empty without one."""
        return self.labels.place(*placing.path_value)

    def name(self, placing: Placing, marked: bool = False) -> Label:
        """Return the estimator and its point. `marked` is for where it stands without its number and its caveats."""
        aside = Label.join([self.place(placing), FAILED_CHECK if marked and placing.failed_check else ""])
        return with_aside(self.labels.estimator(placing.name), aside)

    def names(self, placings: Iterable[Placing]) -> Label:
        """Return a list of estimators with their points, and with a mark on any that failed a check."""
        return short_list([self.name(each, marked=True) for each in placings])

    def rounded(self, placing: Placing, value: float, mcse: float = 0) -> Rounded:
        """Return a value of its loss or of a part of that, which is 0 if rounding alone could have made it."""
        return (
            Rounded("0") if abs(value) < self._floor[placing.name][placing.cell] else Rounded.of(value, mcse)
        )

    def number(self, placing: Placing) -> Rounded:
        """Return its loss."""
        return self.rounded(placing, placing.estimate, placing.mcse)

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

    def value(self, placing: Placing) -> Label:
        """Return its loss with its caveats, for a sentence."""
        return with_aside(Label.of(str(self.number(placing))), Label.join(self.caveats(placing)))

    def doubt(self, placing: Placing) -> str:
        """Return why its average cannot be relied on. A few failed fits are no reason."""
        if placing.note or placing.failed_check or self._has_gap[placing.name][placing.at]:
            return ", ".join(filter(None, [placing.note, *self.caveats(placing)]))
        return ""


def comparisons_of(result: xr.DataTree, labels: Labels, names: list[str]) -> list[LossComparison]:
    """Return a comparison of these estimators for each loss that has a value, the main loss first."""
    every = (LossComparison(result, labels, loss, names) for loss in catalogue.leading_losses(result))
    return [each for each in every if each.placings]


def _has_choice(placing: Placing) -> bool:
    """Return whether the estimator's path has more than one point."""
    return bool(placing.path_value[0]) and placing.found.estimate.shape[1] > 1


# The findings


def findings(result: xr.DataTree, labels: Labels, comparisons: list[LossComparison]) -> list[Label]:
    """Return the outcome for each loss, and what a reader must know beside it. Losses that agree share a sentence."""
    outcomes: dict[Label, list[Label]] = {}  # with the losses that they hold for
    for each in comparisons:
        is_sweep = len(each.rankings) > 1
        if each.has_rivals:
            outcomes.setdefault(_wins(each) if is_sweep else _outcome(each), []).append(each.loss)
        else:
            outcomes[_range(each) if is_sweep else _only_value(each)] = []  # it names its loss itself
    rivals = [each for comparison in comparisons if comparison.has_rivals for each in comparison.placings]
    return [
        *(
            "In " + full_list(losses) + ", " + words if losses else words
            for words, losses in outcomes.items()
        ),
        *_reservations(rivals, labels),
        *on_edges(result, (pair for each in comparisons for pair in each.found.items())),
    ]


def _only_value(comparison: LossComparison) -> Label:
    """Return the sentence on one estimator in one cell."""
    (only,) = comparison.placings
    name = comparison.labels.estimator(only.name) if _has_choice(only) else comparison.name(only)
    lead = Label.of("The ", comparison.loss, " of ", name)
    if only.note:
        return lead + f" has no reliable average ({comparison.doubt(only)})."
    where = " is least at " + comparison.place(only) + ", where it" if _has_choice(only) else ""
    return lead + where + " is " + comparison.value(only) + "."


def _range(comparison: LossComparison) -> Label:
    """Return the sentence on one estimator in a sweep."""
    placings, total = comparison.placings, len(comparison.cells)
    sound = sorted((each for each in placings if not each.note), key=lambda each: each.cost)
    names = comparison.labels.estimators(comparison.found)
    lead = Label.of(
        "The least " if any(map(_has_choice, placings)) else "The ", comparison.loss, " of ", names
    )
    if not sound:
        return lead + " has no reliable average in any cell."
    least, greatest = (
        comparison.value(each) + " at " + Label.join([comparison.cells[each.cell], comparison.place(each)])
        for each in (sound[0], sound[-1])
    )
    extent = " runs from " + least + " to " + greatest if len(sound) > 1 else " is " + least
    lacking = total - len(sound)
    caveat = f"; {share_of(lacking, total, 'cell')} gave no reliable average" if lacking else ""
    return lead + extent + caveat + "."


def _outcome(comparison: LossComparison) -> Label:
    """Return how several estimators compare in one cell, to follow “In prediction error,”."""
    (ranking,) = comparison.rankings
    first, *ties = ranking.leaders
    if len(ranking.compared) < 2:
        return Label.of(f"too many {_lacking(ranking.placings)} for any estimator to be called best.")
    if first.note == INFINITE_MEAN:
        return Label.of("the mean is infinite, so no estimator is best.")
    if len(ranking.leaders) == len(ranking.placings):
        return Label.of("the estimators cannot be told apart.")
    leader, doubt = comparison.name(first), comparison.doubt(first)
    if ties:
        leads = f" leads ({doubt}), but " if doubt else " leads, but "
        return leader + leads + comparison.names(ties) + " cannot be told from it."
    if doubt:
        return leader + f" leads, but its average is unreliable ({doubt})."
    if close := _close_behind(ranking):
        return comparison.names([first, *close]) + f" lead, and differ by under {NEGLIGIBLE:.1%}."
    others = [each for each in ranking.compared[1:] if not comparison.doubt(each)]
    if not others:
        return leader + " is best."
    rival = next((each for each in others if each.name == comparison.result.attrs["baseline"]), others[0])
    saving = rival.gap / rival.cost
    amount = "over 99%" if saving > 0.99 else f"about {100 * saving:.2g}%"
    return leader + f" is best, with {amount} less than " + comparison.name(rival) + "."


def _wins(comparison: LossComparison) -> Label:
    """Return how several estimators compare over a sweep, to follow “In prediction error,”."""
    ranked, refuted = comparison.rankings, {each.name for each in comparison.placings if each.failed_check}

    def label(name: str) -> Label:
        return comparison.labels.estimator(name) + (f" ({FAILED_CHECK})" if name in refuted else "")

    counts = Counter(each.winner.name for each in ranked if each.winner and not _close_behind(each))
    if not counts:
        always = [
            label(name)
            for name in comparison.found
            if all(each.best and name in (leader.name for leader in each.leaders) for each in ranked)
        ]
        if 0 < len(always) < len(comparison.found):
            return (
                "no cell has a clear winner, but "
                + short_list(always)
                + f" {'is' if len(always) == 1 else 'are'} never measurably beaten."
            )
        return Label.of(f"none of the {len(ranked):,} cells has a clear winner.")
    (first, most), *others = counts.most_common()
    clauses = [label(first) + f" is best in {share_of(most, len(ranked), 'cell')}"]
    clauses += [label(name) + f" in {count:,}" for name, count in others[: NAMED - 2]]
    if rest := sum(count for _, count in others[NAMED - 2 :]):
        clauses.append(Label.of(f"the rest in {rest:,}"))
    if undecided := len(ranked) - counts.total():
        return short_list(clauses) + f"; {undecided:,} {'has' if undecided == 1 else 'have'} no clear winner."
    return short_list(clauses) + "."


def _close_behind(ranking: Ranking) -> list[Placing]:
    """Return those whose gap from the best is too small to matter, however well it is measured."""
    return [each for each in ranking.compared[1:] if abs(each.gap) < NEGLIGIBLE * each.cost]


def _lacking(placings: list[Placing]) -> str:
    """Return words for why some estimators cannot be compared."""
    left_out = [each for each in placings if not each.comparable]
    causes = {
        "fits failed": any(each.failed > each.separated for each in left_out),
        "data sets have no estimate": any(each.separated for each in left_out),
    }
    return " or ".join(words for words, holds in causes.items() if holds) or "fits failed"


def _reservations(placings: list[Placing], labels: Labels) -> Iterator[Label]:
    """Yield what a ranking leaves out, and that a path's best point flatters it."""
    if failing := [each.name for each in placings if not each.comparable]:
        lead = f"Where over {MAX_FAILED:.0%} of the {_lacking(placings)}, "
        yield lead + labels.estimators(failing) + " cannot be compared with the others."
    if partial := [each.name for each in placings if each.separated and each.leads]:
        yield (
            "The lead of "
            + labels.estimators(partial)
            + " holds only on the data sets that have an estimate."
        )
    if any(each.with_constant for each in placings):
        yield Label.of(f"In the coefficients, {CONSTANT_MEANING}.")
    if paths := {each.name: each.path_value[0] for each in placings if _has_choice(each)}:
        which = Label.of("The best point of each path")
        if len(paths) == 1:
            ((name, parameter),) = paths.items()
            which = Label.of("The best ", labels.path(parameter), " of ", labels.estimator(name))
        yield which + " is chosen by knowing the truth. Tuning from data usually does worse."


# The table


class _Row(NamedTuple):
    """The placing that a row shows, with the name of its cell, its mark as a leader, and a remark."""

    placing: Placing
    cell: Words = ""
    leads: bool = False
    remark: Words = ""
    setting: Words = ""  # the cell's name, where it belongs with the estimator's


# A row has the cell, the mark and the estimator, then three estimates each with its exact value, and then remarks.
_BIAS, _VARIANCE = 3, 5


def decomposition(comparisons: list[LossComparison], most_rows: int) -> TextTable:
    """Return the table of bias², variance and error. Losses after the first are in it if there is room for them."""
    shown: list[LossComparison] = []
    headings: list[Words] = []
    body: list[list[Content]] = []
    left_out: list[Words] = []
    for comparison in comparisons:
        rows, lacking = _rows(comparison, most_rows)
        if shown and (left_out or lacking or len(body) + len(shown) + len(rows) >= most_rows):
            left_out.append("the " + comparison.loss)
            continue
        shown.append(comparison)
        headings += [comparison.loss.capitalised(), *[""] * (len(rows) - 1)]
        body += [_contents(comparison, row) for row in rows]
        left_out += lacking
    bias = min(each.info.bias_word for each in shown)  # the shorter word serves for both
    error = "error" if len(shown) > 1 else shown[0].loss
    header: list[Words] = ["", "", "", bias, "exact", "variance", "exact", error, "exact", ""]
    kept = [at for at in range(len(header)) if any(row[at] not in ("", Label(), ABSENT) for row in body)]
    for part in {_BIAS, _VARIANCE} - set(kept):  # as under a prior, where only theory can tell the two apart
        header[part + 1] = "exact " + header[part]
    return TextTable(
        header=[header[at] for at in kept],
        rows=[[row[at] for at in kept] for row in body],
        label_columns=sum(at < _BIAS for at in kept),
        headings=headings if len(shown) > 1 else (),
        note=_key(shown, body, left_out),
        spare_columns=[kept.index(part + 1) for part in (_BIAS, _VARIANCE) if {part, part + 1} <= set(kept)],
        spare_note="summary.csv has the exact bias² and variance.",
    )


def _rows(comparison: LossComparison, most: int) -> tuple[list[_Row], list[Words]]:
    """Return the rows for one loss, and words for what they leave out. A sweep and a path keep their own order.

    A lone estimator is shown along its path. Several are all shown in every cell, if that takes at most `most` rows.
    Otherwise each cell has a row for its best, or evenly spaced cells have.
    """
    placings, is_sweep = comparison.placings, len(comparison.rankings) > 1
    if not comparison.has_rivals:
        paths = [(best, np.flatnonzero(best.found.present[best.cell]).tolist()) for best in placings]
        if not is_sweep and _has_choice(placings[0]):
            ((best, points),) = paths
            chosen = _spaced(points, [best.point], min(most, PATH_POINTS))
            rows = [
                _Row(replace(best, point=at), remark="least" if at == best.point else "") for at in chosen
            ]
            return rows, ["the rest of the path"] if len(chosen) < len(points) else []
        if sum(len(points) for _, points in paths) <= most:
            return [
                _Row(replace(best, point=at), comparison.cells[best.cell] if at == points[0] else "")
                for best, points in paths
                for at in points
            ], []
    if len(rows := _every_row(comparison)) <= (most if is_sweep else MOST_ROWS):
        return rows, []
    if not is_sweep:
        return rows[:most], ["the other estimators"]
    firsts = {each.placings[0].cell: each.placings[0] for each in comparison.rankings if each.placings}
    # With one estimator, the bottom of the U and the peak are what the sweep is about.
    by_cost = [] if comparison.has_rivals else sorted(firsts, key=lambda cell: firsts[cell].cost)
    chosen = _spaced(list(firsts), [*by_cost[:1], *by_cost[-1:]], most)
    lacking: list[Words] = ["the other estimators"] if comparison.has_rivals else []
    if hidden := len(firsts) - len(chosen):
        lacking.append(f"the other {hidden:,} cells" if hidden > 1 else "the other cell")
    return [_leader_row(comparison, firsts[cell]) for cell in chosen], lacking


def _spaced(positions: list[int], needed: list[int], most: int) -> list[int]:
    """Return at most `most` evenly spaced positions, of which the nearest give way to those that are needed."""
    if len(positions) <= most:
        return positions
    spaced = [positions[round(at)] for at in np.linspace(0, len(positions) - 1, most)]
    for position in set(needed) - set(spaced):
        inner = [each for each in spaced[1:-1] if each not in needed]
        spaced[spaced.index(inner[np.abs(np.subtract(inner, position)).argmin()])] = position
    return sorted(spaced)


def _leads(comparison: LossComparison, placing: Placing) -> bool:
    """Return whether it gets the mark of the best, which takes a rival."""
    return placing.leads and len(comparison.rankings[placing.cell].compared) > 1


def _every_row(comparison: LossComparison) -> list[_Row]:
    """Return each cell's estimators, best first. One that the sweep does not change has one row, at the end."""
    rows, unchanged = [], []
    for name in comparison.found:
        own = [each for each in comparison.placings if each.name == name]
        values = {(each.estimate, each.mcse, each.point, each.failed_check) for each in own}
        if comparison.has_rivals and len(own) == len(comparison.cells) > 1 == len(values):
            unchanged.append(_Row(own[0], leads=all(_leads(comparison, each) for each in own)))
    for cell, ranking in zip(comparison.cells, comparison.rankings, strict=True):
        changing = [
            each for each in ranking.placings if all(each.name != row.placing.name for row in unchanged)
        ]
        rows += [
            _Row(each, cell if each is changing[0] else "", _leads(comparison, each), _gap(comparison, each))
            for each in changing
        ]
    if not unchanged:
        return rows
    if len(unchanged) == len(comparison.found) - 1:  # the sweep is the path of the one that it changes
        return [row._replace(cell="", setting=row.cell) for row in rows] + unchanged
    return [*rows, unchanged[0]._replace(cell="every cell"), *unchanged[1:]]


def _gap(comparison: LossComparison, placing: Placing) -> str:
    """Return its gap from the best, if that is measurably better and yet prints alike."""
    best = comparison.rankings[placing.cell].placings[0]
    if placing.tied or not placing.comparable or placing.note or best.note:
        return ""
    if not comparison.number(placing).looks_like(comparison.number(best)):
        return ""
    return f"{WORSE_BY} {Rounded.of(placing.gap, placing.gap_mcse)}"


def _leader_row(comparison: LossComparison, first: Placing) -> _Row:
    """Return the row that stands for a whole cell: its first estimator, with a remark on the ties."""
    ranking, remarks = comparison.rankings[first.cell], []
    if ties := ranking.leaders[1:]:
        is_short = len(ties) == 1 or any(each.failed_check for each in ties)
        remarks.append(
            "tied with " + (comparison.names(ties) if is_short else Label.of(f"{len(ties):,} others"))
        )
    if failing := [each.name for each in ranking.placings[1:] if not each.comparable]:
        remarks.append(comparison.labels.estimators(failing) + f" {NOT_COMPARABLE}")
    return _Row(first, comparison.cells[first.cell], _leads(comparison, first), Label.join(remarks, "; "))


def _contents(comparison: LossComparison, row: _Row) -> list[Content]:
    """Return all that a row could show. The table drops the columns in which no row has anything."""
    placing, parts = row.placing, comparison.parts[row.placing.name]
    # The finding has named a lone estimator.
    is_named = len(comparison.found) > 1 or not (row.cell or _has_choice(placing))
    name = comparison.name(placing) if is_named else comparison.place(placing)
    contents: list[Content] = [row.cell, BEST if row.leads else "", with_aside(name, Label.of(row.setting))]
    bias2, variance = (float(part.exact[placing.at]) for part in parts)
    exact_values = [0 if bias2 < UNBIASED * variance < np.inf else bias2, variance, placing.exact]
    for found, exact in zip((*parts, placing.found), exact_values, strict=True):
        estimate, mcse = found.estimate[placing.at], found.mcse[placing.at]
        if placing.note or np.isnan(estimate):
            missing = placing.note if found is placing.found else ""
            contents += [missing or ABSENT, _exact(comparison, placing, exact, mcse=0)]
        else:
            number = comparison.rounded(placing, estimate, mcse)
            contents += [number, _exact(comparison, placing, exact, mcse if number.error else 0)]
    return [*contents, Label.join([*comparison.caveats(placing), row.remark])]


def _exact(comparison: LossComparison, placing: Placing, exact: float, mcse: float) -> Content:
    """Return an exact value, to the last digit of an estimate that has this standard error."""
    if not np.isfinite(exact):
        return "" if np.isnan(exact) else "∞"
    return Rounded(comparison.rounded(placing, exact, mcse if exact else 0).value)


def _key(shown: list[LossComparison], body: list[list[Content]], left_out: list[Words]) -> Label:
    """Return the key to the table, which explains only what is in it."""
    sentences: list[Words] = ["± is the Monte Carlo standard error."]
    if any(mark for _, mark, *_ in body):
        sentences.append(f"{BEST} marks the best, and those that cannot be told from it.")
    if len(shown) == 1 and shown[0].info.bias_word == "bias":  # which a reader would take for a coefficient's
        sentences.append("Bias and variance are parts of the " + shown[0].loss + ".")
    sentences += [
        each.loss.capitalised() + " includes the noise."
        for each in shown
        if each.info.includes_noise and not (group(each.result, "problem")["noise_variance"] == 0).all()
    ]
    if any(str(row[_BIAS]).startswith("-") for row in body):
        sentences.append(f"An unbiased estimate of a small {shown[0].info.bias_word} can be negative.")
    if left_out:
        sentences.append("`biasvar table` has " + short_list(list(map(Label.of, left_out))) + ".")
    return Label.join(sentences, " ")
