"""The run's verdict in plain words, with what would settle it and the checks that need a look."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from biasvar._report.summary.wording import listed, share_of
from biasvar._results import catalogue
from biasvar._results.check_rows import CheckRows
from biasvar._results.findings import RunVerdict
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import by_cell_and_point, config, estimators, group, replicate_counts
from biasvar._schema import Array
from biasvar._text.numbers import counted


@dataclass(frozen=True, kw_only=True)
class Verdict:
    word: str  # as the checks store theirs: pass, fail, inconclusive or no theory
    only_short: bool  # inconclusive for want of replicates, and for no other reason
    unfitted: list[Label]  # a sentence for each estimator that is left without a fit somewhere
    sentences: list[Label]  # what the verdict means, and what to do about it
    details: list[Label]  # the count of checks, and what they could have seen
    # By heading: the checks that failed, and those that more replicates would not settle.
    troubles: dict[str, CheckRows]

    @classmethod
    def of(cls, result: xr.DataTree, labels: Labels) -> "Verdict":
        outcome, checks = RunVerdict.of(result), group(result, "checks")
        words = checks["verdict"].values
        short = checks["wants_replicates"].values > 0
        troubles = {
            "Failed checks": words == "fail",
            "Inconclusive checks": (words == "inconclusive") & ~short,
        }
        only_short = bool(short.any() and not outcome.unfitted and not np.any(list(troubles.values())))
        sentences = [_meaning(checks, labels, outcome, only_short)]
        if short.any():
            which = (
                ("them" if short.sum() > 1 else "it")
                if only_short
                else counted(short.sum(), "inconclusive check")
            )
            sentences.append(Label.of(_remedy(result, which)))
        names, made = checks["estimator"].values, words != "no theory"
        if made.any() and (unchecked := ~np.isin(names, [*set(names[made]), *outcome.unfitted])).any():
            sentences.append("No check applies to " + _named(checks, unchecked, labels) + ".")
        # Those without a fit have sentences of their own, under their labels.
        headline = replace(outcome, unfitted=()).headline
        tally = [] if outcome.verdict == "no theory" else [f"Checks: {headline}.", outcome.sensitivity]
        return cls(
            word=outcome.verdict,
            only_short=only_short,
            unfitted=_unfitted(result, labels),
            sentences=sentences,
            details=[*map(Label.of, filter(None, tally)), *_remarks(result, labels)],
            troubles={
                heading: CheckRows(result, rows, labels) for heading, rows in troubles.items() if rows.any()
            },
        )

    @property
    def shown_word(self) -> str:
        """Empty where the run was merely short, since INCONCLUSIVE reads as if something had gone wrong."""
        return "" if self.only_short else self.word.upper()


def _named(checks: xr.Dataset, rows: Array, labels: Labels) -> Label:
    """The estimators that these checks belong to."""
    return listed([labels.estimator(name) for name in dict.fromkeys(checks["estimator"].values[rows])])


def _meaning(checks: xr.Dataset, labels: Labels, outcome: RunVerdict, only_short: bool) -> Label:
    words = checks["verdict"].values

    def those(word: str) -> str:
        return share_of(outcome.counts[word], int(np.sum(words != "no theory")), "check")

    if outcome.verdict == "no theory":
        return Label.of("Nothing could be checked against exact theory.")
    if outcome.verdict == "fail":
        return Label.of(
            f"The simulation contradicts exact theory in {those('fail')}. Do not rely on the numbers of ",
            _named(checks, words == "fail", labels),
            ".",
        )
    calm = "Nothing disagreed with exact theory, but "
    if outcome.verdict == "pass":
        return Label.of(f"The simulation agrees with exact theory in {those('pass')}.")
    if only_short:
        return Label.of(calm, f"{those('inconclusive')} had too few replicates to rule out a small error.")
    if outcome.unfitted:
        missing = listed([labels.estimator(name) for name in outcome.unfitted])
        return Label.of(calm, "results are missing for ", missing, ".")
    return Label.of(calm, f"{those('inconclusive')} stayed unsettled.")


def _remedy(result: xr.DataTree, which: str) -> str:
    attrs, counts = group(result, "checks").attrs, replicate_counts(result)
    if "settling_replicates" not in attrs:
        return f"Release 1.0 did not store how many replicates would settle {which}; a new run will say."
    needed, subsample = int(attrs["settling_replicates"]), int(attrs["settling_subsample"])
    if subsample and counts.min() >= needed:
        return f"The checks saw only some of the replicates. To settle {which}, set subsample to {subsample}."
    where = " in each cell" if len(counts) > 1 else ""
    keys = "replicates and subsample" if subsample else "replicates"
    no_early_stop = ", and remove precision" if "precision" in config(result) else ""
    return f"{needed:,} replicates{where} would settle {which}: set {keys} to {needed}{no_early_stop}."


def _unfitted(result: xr.DataTree, labels: Labels) -> list[Label]:
    sentences = []
    for name, data in estimators(result).items():
        used = by_cell_and_point(data, "used")
        if count := np.count_nonzero(used == 0):
            total = np.count_nonzero(np.isfinite(used))
            where = f" at {count:,} of {total:,} points" if count < total else ""
            error = by_cell_and_point(data, "first_error")[used == 0][0]
            sentences.append(
                "Every fit of " + labels.estimator(name) + f" failed{where}. The first error: {error}"
            )
    return sentences


def _remarks(result: xr.DataTree, labels: Labels) -> list[Label]:
    """What some checks have to add about the estimators that passed them."""
    checks, sentences = group(result, "checks"), []
    for name, info in catalogue.checks(result).items():
        passed = (checks["check"].values == name) & (checks["verdict"].values == "pass")
        if info.remark and passed.any():
            sentences.append(Label.of("For ", _named(checks, passed, labels), f", {info.remark}."))
    return sentences
