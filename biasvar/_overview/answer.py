"""All that a summary says of a result. The terminal, the notebook and the page only lay it out."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from biasvar._overview import remarks
from biasvar._overview.contests import Contest, has_choice
from biasvar._overview.further import further_heading, further_lines
from biasvar._overview.verdict import Verdict
from biasvar._overview.wording import listed, on_an_edge
from biasvar._reading import catalogue
from biasvar._reading.coverage_findings import CoverageFinding, coverage_findings
from biasvar._reading.labels import Label, Labels
from biasvar._reading.parts import cells, config, replicate_counts, setting, swept
from biasvar._reading.ranking import CONSTANT_MEANING, MAX_FAILED


@dataclass(frozen=True, kw_only=True)
class Answer:
    title: str
    size: str  # the replicates, the cells, and whether they hold for one drawn design
    is_sweep: bool
    verdict: Verdict
    findings: list[Label]  # a sentence for each loss, and one for the intervals
    warnings: list[Label]
    contests: list[Contest]  # for each loss that has a value, prediction error first
    remarks: list[tuple[Label, list[Label]]]  # by estimator
    precision: Label
    coverage: list[CoverageFinding]
    further_heading: str
    further: list[Label]

    @classmethod
    def of(cls, result: xr.DataTree) -> "Answer":
        labels, counts, is_sweep = Labels(result), replicate_counts(result), bool(swept(result))
        size = f"{counts.min():,}" + (f" to {counts.max():,}" if np.ptp(counts) else "") + " replicates"
        losses = sorted(catalogue.losses(result), key=lambda name: name != catalogue.MAIN_LOSS)
        contests = [contest for loss in losses if (contest := Contest(result, labels, loss)).placings]
        coverage = coverage_findings(result, labels)
        return cls(
            title=result.attrs["title"],
            size=size
            + (f" in each of {len(counts):,} cells" if len(counts) > 1 else "")
            + _on_designs(result),
            is_sweep=is_sweep,
            verdict=Verdict.of(result, labels),
            findings=[
                *(each.finding for each in contests),
                *_on_comparisons(contests, labels),
                *_on_paths(contests, labels),
                *_on_intervals(coverage),
            ],
            warnings=remarks.warnings(result, labels),
            contests=contests,
            remarks=remarks.remarks(result, labels),
            precision=remarks.precision(result, labels),
            coverage=coverage,
            further_heading=further_heading(result),
            further=further_lines(result, labels),
        )


def _on_designs(result: xr.DataTree) -> str:
    """Return the end of the first line. Another draw of a fixed design may have another winner."""
    stored = config(result)
    drawn = [
        setting(stored, cell, "design.kind") in ("gaussian", "uniform", "function")
        and setting(stored, cell, "design.sampling") != "random"
        for cell in cells(result)
    ]
    if not any(drawn):
        return ""
    which = "" if len(drawn) == 1 else ", each" if all(drawn) else f", {sum(drawn):,} of them"
    return f"{which} on one drawn design"


def _on_comparisons(contests: list[Contest], labels: Labels) -> list[Label]:
    """Return a sentence on those that the rankings leave out, and one on a constant that they do."""
    placings = [each for contest in contests if contest.has_rivals for each in contest.placings]
    sentences = []
    if names := dict.fromkeys(each.name for each in placings if not each.comparable):
        lead = f"Where over {MAX_FAILED:.0%} of the fits failed, " + listed(
            list(map(labels.estimator, names))
        )
        sentences.append(lead + " cannot be compared with the others.")
    if any(each.with_constant for each in placings):
        sentences.append(Label.of(f"In the coefficients, {CONSTANT_MEANING}."))
    return sentences


def _on_paths(contests: list[Contest], labels: Labels) -> list[Label]:
    """Return what to bear in mind of a path's best value: it flatters, and a short grid may have missed it."""
    placings = [each for contest in contests if contest.has_rivals for each in contest.placings]
    sentences = []
    if parameters := dict.fromkeys(each.path_value[0] for each in placings if has_choice(each)):
        named = listed(list(map(labels.path, parameters)))
        sentences.append(
            "This is with the best " + named + ", which only someone who knows the truth could choose."
        )
    if names := dict.fromkeys(name for contest in contests for name in contest.on_an_edge):
        sentences.append(on_an_edge(list(map(labels.estimator, names))))
    return sentences


def _on_intervals(coverage: list[CoverageFinding]) -> list[Label]:
    scored = [each for each in coverage if each.is_scored]
    if short := [each.estimator for each in scored if each.falls_short]:
        return [
            "The intervals of " + listed(short) + " cover less often than they should, in at least one case."
        ]
    return [Label.of("No interval was found to cover less often than it should.")] if scored else []
