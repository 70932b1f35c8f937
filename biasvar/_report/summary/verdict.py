"""The run's verdict in plain words, with what would settle it and the checks that need a look.

The summary gives it in a line. `biasvar check` and the page add its false-alarm rate and its power.
"""

from dataclasses import replace

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.document import Passage
from biasvar._results.labels import Labels
from biasvar._results.parts import by_cell_and_point, config, estimators, group, replicate_counts
from biasvar._results.verdicts import RunVerdict, check_rows, described, most_striking, unfitted_points
from biasvar._schema import Array
from biasvar._text.label import Label, Words
from biasvar._text.numbers import counted, share_of


class Verdict:
    """The words for a result's checks."""

    def __init__(self, result: xr.DataTree, labels: Labels) -> None:
        self._result, self._labels, self._checks = result, labels, group(result, "checks")
        self._outcome, self._words = RunVerdict.of(result), self._checks["verdict"].values
        self._short = self._checks["wants_replicates"].values > 0
        self.word = self._outcome.verdict
        troubles = {
            "Failed checks": self._words == "fail",
            "Inconclusive checks": (self._words == "inconclusive") & ~self._short,
        }
        # By heading: the checks that failed, and those that more replicates would not settle.
        self.troubles = {head: check_rows(result, rows) for head, rows in troubles.items() if rows.any()}
        self.is_alarming = self.word == "fail" or bool(self._outcome.unfitted)
        self._only_short = bool(self._short.any() and not self.is_alarming and not self.troubles)

    def passages(self, shown_checks: int = 4, stored_word: bool = False) -> list[Passage]:
        """Return the verdict, and the most striking of the checks that need a look.

        A run that was merely short goes without its word unless `stored_word` asks for it, since INCONCLUSIVE
        reads as if something had gone wrong.
        """
        word = "" if self._only_short and not stored_word else f"{self.word.upper()}."
        line = Label.join(["Verdict:", word, self._meaning(), self._remedy(), self._unchecked()], " ")
        colour = "fail" if self.is_alarming else "short" if self._only_short else self.word.replace(" ", "-")
        return [
            Passage(paragraphs=[*self._unfitted(), line, *self._provisos()], role=f"verdict {colour}"),
            *(
                Passage(
                    paragraphs=[f"{heading}:"],
                    items=most_striking(self._result, rows, self._labels, shown_checks),
                )
                for heading, rows in self.troubles.items()
            ),
        ]

    def details(self) -> Passage:
        """Return the count of the checks, their false-alarm rate and their power."""
        if self.word == "no theory":
            return Passage(role="note")
        # Those without a fit have sentences of their own, under their labels.
        sentences = [f"Checks: {replace(self._outcome, unfitted=()).headline}."]
        if visible := self._outcome.visible:
            sentences.append(f"With 95% power, each check could have seen {', or '.join(visible)}.")
        return Passage(paragraphs=sentences, role="note")

    def by_estimator(self, heading: str, limit: int) -> list[tuple[Label, int, list[Label]]]:
        """Return each estimator's label, its number of checks under a heading, and the first `limit` of them."""
        return [
            (
                self._labels.estimator(str(name)),
                len(rows),
                described(self._result, rows.head(limit), self._labels, named=False),
            )
            for name, rows in self.troubles[heading].groupby("estimator", sort=False)
        ]

    def _provisos(self) -> list[Label]:
        """Return a sentence for each check that shows less than its agreement would suggest."""
        sentences = []
        for name, info in catalogue.checks(self._result).items():
            passed = (self._checks["check"].values == name) & (self._words == "pass")
            if info.remark and passed.any():
                sentences.append(Label.of("For ", self._owners(passed), f", {info.remark}."))
        return sentences

    def _owners(self, rows: Array) -> Label:
        """Return the estimators that these checks belong to."""
        return self._labels.estimators(self._checks["estimator"].values[rows])

    def _share(self, word: str) -> str:
        """Return how many of the checks that could be made had this verdict."""
        return share_of(self._outcome.counts[word], int(np.sum(self._words != "no theory")), "check")

    def _meaning(self) -> Words:
        """Return what the verdict means for the reader."""
        if self.word == "no theory":
            return "Nothing could be checked against exact theory."
        if self.word == "pass":
            return f"The simulation agrees with exact theory in {self._share('pass')}."
        if self.word == "fail":
            lead = f"The simulation contradicts exact theory in {self._share('fail')}. "
            return Label.of(lead, "Do not rely on the numbers of ", self._owners(self._words == "fail"), ".")
        calm = "Nothing disagreed with exact theory"
        if self._only_short:
            return f"{calm}."
        if self._outcome.unfitted:
            missing = self._labels.estimators(self._outcome.unfitted)
            return f"{calm}, but results are missing for " + missing + "."
        return f"{calm}, but {self._share('inconclusive')} stayed unsettled."

    def _remedy(self) -> str:
        """Return how to settle the checks that had too few replicates, if there are any."""
        if not self._short.any():
            return ""
        which = (
            self._share("inconclusive")
            if self._only_short
            else counted(self._short.sum(), "inconclusive check")
        )
        attrs = self._checks.attrs
        needed, subsample = int(attrs["settling_replicates"]), int(attrs["settling_subsample"])
        if not needed:
            return f"More replicates would settle {which}; a new run will say how many."
        if subsample and replicate_counts(self._result).min() >= needed:
            return f"To settle {which}, set subsample to {subsample}."
        keys = "replicates and subsample" if subsample else "replicates"
        no_early_stop = ", and remove precision" if "precision" in config(self._result) else ""
        return f"To settle {which}, set {keys} to {needed}{no_early_stop}."

    def _unchecked(self) -> Words:
        """Return a sentence on the estimators that had no check, if others had."""
        names, made = self._checks["estimator"].values, self._words != "no theory"
        unchecked = ~np.isin(names, [*set(names[made]), *self._outcome.unfitted])
        return (
            "No check applies to " + self._owners(unchecked) + "." if made.any() and unchecked.any() else ""
        )

    def _unfitted(self) -> list[Label]:
        """Return a sentence for each estimator that is left without a fit somewhere."""
        sentences = []
        for name, data in estimators(self._result).items():
            unfitted = unfitted_points(data)
            if count := np.count_nonzero(unfitted):
                total = np.count_nonzero(np.isfinite(data["used"].values))
                where = f" at {count:,} of {total:,} points" if count < total else ""
                error = by_cell_and_point(data, "first_error")[unfitted][0]
                label = self._labels.estimator(name)
                sentences.append("Every fit of " + label + f" failed{where}. The first error: {error}")
        return sentences
