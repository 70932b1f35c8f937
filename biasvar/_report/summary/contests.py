"""The rankings by one loss, in words: who has the least of it in each cell, and who cannot be told from them."""

from collections import Counter

import numpy as np
import xarray as xr

from biasvar._report.summary.wording import NAMED, listed, share_of, with_aside
from biasvar._results import estimates as rounding_gaps
from biasvar._results.check_rows import FAILED_CHECK
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import cells
from biasvar._results.ranking import (
    NOT_COMPARABLE,
    WITH_CONSTANT,
    WORSE_BY,
    Placing,
    best_on_an_edge,
    rankings,
)
from biasvar._results.variables import INFINITE_MEAN
from biasvar._text.numbers import Rounded


class Contest:
    """The estimators, compared by one loss, with the words for each placing."""

    def __init__(self, result: xr.DataTree, labels: Labels, loss: str) -> None:
        self.loss, self.rankings = labels.metric(loss), rankings(result, loss)
        self.cells = [labels.cell(cell) for cell in cells(result)]
        self.placings = [each for ranking in self.rankings for each in ranking.placings]
        self.has_rivals = any(len(ranking.placings) > 1 for ranking in self.rankings)
        self.has_exact = any(map(self.exact, self.placings))
        found = {each.name: each.found for each in self.placings}
        self.on_an_edge = [name for name, each in found.items() if best_on_an_edge(result, name, each)]
        self._labels, self._baseline = labels, result.attrs["baseline"]
        self._estimators = {name: labels.estimator(name) for name in found}
        self._rounding = {
            name: rounding_gaps.RoundingGaps(result, name).of(each) for name, each in found.items()
        }

    def estimator(self, placing: Placing) -> Label:
        return self._estimators[placing.name]

    def place(self, placing: Placing) -> Label:
        """Return the point of its path, which is empty without one."""
        return self._labels.place(*placing.path_value)

    def name(self, placing: Placing) -> Label:
        return with_aside(self.estimator(placing), self.place(placing))

    def marked_name(self, placing: Placing) -> Label:
        """Return its name for where it stands without its number, and so without its caveats."""
        aside = Label.join([self.place(placing), FAILED_CHECK if placing.failed_check else ""])
        return with_aside(self.estimator(placing), aside)

    def number(self, placing: Placing) -> Rounded | None:
        """Return its average, or None where that is unreliable."""
        return None if placing.note else Rounded.of(placing.estimate, placing.mcse)

    def exact(self, placing: Placing) -> str:
        return f"{placing.exact:.6g}" if np.isfinite(placing.exact) else ""

    def caveat(self, placing: Placing) -> str:
        """Return all that must be said beside its number."""
        flags = {
            placing.note: True,
            rounding_gaps.NOTE: self._rounding[placing.name][placing.at],
            FAILED_CHECK: placing.failed_check,
            f"{placing.failed:,} failed": placing.failed,
            NOT_COMPARABLE: self.has_rivals and not placing.comparable,
            WITH_CONSTANT: placing.with_constant,
        }
        return ", ".join(words for words, holds in flags.items() if words and holds)

    def value(self, placing: Placing) -> str:
        number, caveat = self.number(placing), self.caveat(placing)
        return f"{number} ({caveat})" if number and caveat else str(number or caveat)

    def difference(self, placing: Placing) -> str:
        """Return its gap from the best, if that is measurably better and yet prints alike."""
        own, best = self.number(placing), self.number(self.rankings[placing.cell].placings[0])
        if placing.tied or not placing.comparable or not (own and best and own.looks_like(best)):
            return ""
        return f"{WORSE_BY} {Rounded.of(placing.gap, placing.gap_mcse)}"

    @property
    def finding(self) -> Label:
        """Return the outcome in one sentence. There must be a placing."""
        if len(self.rankings) > 1:
            return self._wins() if self.has_rivals else self._range()
        return self._outcome() if self.has_rivals else self._value()

    def _doubt(self, placing: Placing) -> str:
        """Return why its average cannot be relied on. A few failed fits are no reason."""
        doubtful = placing.note or placing.failed_check or self._rounding[placing.name][placing.at]
        return self.caveat(placing) if doubtful else ""

    def _value(self) -> Label:
        (only,) = self.placings
        lead = Label.of(
            "The ", self.loss, " of ", self.estimator(only) if has_choice(only) else self.name(only)
        )
        if only.note:
            return lead + f" has no reliable average ({self.caveat(only)})."
        where = " is least at " + self.place(only) + ", where it" if has_choice(only) else ""
        return lead + where + f" is {self.value(only)}."

    def _outcome(self) -> Label:
        (ranking,) = self.rankings
        first, *ties = ranking.leaders
        if len(ranking.compared) < 2:
            return Label.of("In ", self.loss, ", too many fits failed for any estimator to be called best.")
        if first.note == INFINITE_MEAN:
            return Label.of("The ", self.loss, " has an infinite mean, so no estimator is best.")
        if len(ranking.leaders) == len(ranking.placings):
            return Label.of("The ", self.loss, " does not tell the estimators apart.")
        lead, doubt = Label.of("In ", self.loss, ", ", self.name(first)), self._doubt(first)
        if ties:
            lead += f" leads ({doubt}), but " if doubt else " leads, but "
            return lead + listed([self.marked_name(each) for each in ties]) + " cannot be told from it."
        if doubt:
            return lead + f" leads, but its average is unreliable ({doubt})."
        others = [each for each in ranking.compared[1:] if not self._doubt(each)]
        if not others:
            return lead + " is best."
        rival = next((each for each in others if each.name == self._baseline), others[0])
        saving = rival.gap / rival.cost
        amount = "over 99%" if saving > 0.99 else f"about {100 * saving:.2g}%"
        return lead + f" is best, with {amount} less than " + self.name(rival) + "."

    def _wins(self) -> Label:
        refuted = {each.name for each in self.placings if each.failed_check}
        counts = Counter(each.winner.name for each in self.rankings if each.winner)
        wins = [
            (self._estimators[name] + (f" ({FAILED_CHECK})" if name in refuted else ""), count)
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
        undecided = total - sum(count for _, count in wins)
        ending = (
            f"; {undecided:,} {'has' if undecided == 1 else 'have'} no clear winner." if undecided else "."
        )
        return lead + listed(clauses) + ending

    def _range(self) -> Label:
        sound = sorted((each for each in self.placings if not each.note), key=lambda each: each.cost)
        lead = Label.of("The ", self.loss, " of ", listed(list(dict.fromkeys(self._estimators.values()))))
        if not sound:
            return lead + " has no reliable average in any cell."
        ends = [
            f"{self.value(each)} at " + Label.join([self.cells[each.cell], self.place(each)])
            for each in (sound[0], sound[-1])
        ]
        extent = " runs from " + ends[0] + " to " + ends[1] if len(sound) > 1 else " is " + ends[0]
        lacking = len(self.cells) - len(sound)
        caveat = f"; {share_of(lacking, len(self.cells), 'cell')} gave no reliable average" if lacking else ""
        return lead + extent + caveat + "."


def has_choice(placing: Placing) -> bool:
    """Return whether the estimator's path has more than one point."""
    return bool(placing.path_value[0]) and placing.found.estimate.shape[1] > 1
