"""Who has the least of each loss, in a sentence, and what a reader must know beside it.

The decisions are those of `_results/ranking.py`. This file only finds the words.
"""

from collections import Counter

import xarray as xr

from biasvar._report.summary.wording import NAMED, listed, on_an_edge, share_of, with_aside
from biasvar._results import catalogue
from biasvar._results.check_rows import FAILED_CHECK
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import cells
from biasvar._results.ranking import (
    CONSTANT_MEANING,
    MAX_FAILED,
    NO_ESTIMATE,
    NOT_COMPARABLE,
    WITH_CONSTANT,
    Placing,
    Ranking,
    best_on_an_edge,
    rankings,
)
from biasvar._results.rounding import NOTE as ROUNDING
from biasvar._results.rounding import RoundingGaps
from biasvar._results.variables import INFINITE_MEAN
from biasvar._text.numbers import Rounded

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
