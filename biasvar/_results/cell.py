"""A cell's totals, turned into its share of the result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._accumulators import Tally
from biasvar._checks.base import Comparison, Evidence
from biasvar._checks.caveats import with_claim, with_failures
from biasvar._engine.blocks import Job
from biasvar._engine.subject import Subject
from biasvar._errors import RunError
from biasvar._metrics.base import Totals
from biasvar._problems import Problem
from biasvar._results.metric_variables import estimate_all, known_of, metric_variables
from biasvar._results.registry import checks_of, metrics_of, recorders_of
from biasvar._variables import Variable, Variables
from biasvar.theory._theory import Theory


@dataclass(frozen=True, kw_only=True)
class Share:
    """What one estimator in one cell adds to the result."""

    replicates: int
    variables: Variables
    evidence: list[Evidence]
    metric_errors: dict[str, str]  # the first, for each metric that some fits have no value of

    def to_record(self) -> dict[str, Any]:
        """Samples go last, as in the totals that they came from, so that a checkpoint finds the two equal."""
        return vars(self) | {"variables": _with_samples_moved(self.variables, 0, -1)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Share":
        """From its fields, as a checkpoint gives them back."""
        stored = record["variables"].items()
        variables = {name: Variable(tuple(dims), np.asarray(values)) for name, (dims, values) in stored}
        return cls(
            replicates=record["replicates"],
            variables=_with_samples_moved(variables, -1, 0),
            evidence=[Evidence(*row) for row in record["evidence"]],
            metric_errors=record["metric_errors"],
        )


def _with_samples_moved(variables: Variables, source: int, destination: int) -> Variables:
    return variables | {
        name: Variable(dims, np.moveaxis(values, source, destination))
        for name, (dims, values) in variables.items()
        if dims and dims[0] == "sample"
    }


@dataclass(frozen=True, kw_only=True)
class FinishedCell:
    job: Job
    shares: dict[str, Share]
    precise: bool | None  # whether it reached the precision, if it was run to one


def theories_of(subjects: Iterable[Subject]) -> dict[Problem, Theory]:
    """One for each set of features that these subjects and their rivals see."""
    problems = {each.problem for subject in subjects for each in (subject, *subject.rivals.values())}
    return {problem: Theory(problem.facts) for problem in problems}


def shares_of(job: Job, tallies: dict[str, Tally], replicates: int) -> dict[str, Share]:
    """Estimate every metric of these estimators, set theory beside it, and gather the checks' evidence."""
    subjects = [job.tracks[name].subject for name in tallies]
    # Fresh ones, so that the cell's laws are freed when it is done.
    theories = theories_of(subjects)
    with np.errstate(all="ignore"):
        return {each.name: _share(each, tallies[each.name], replicates, theories) for each in subjects}


def _share(subject: Subject, tally: Tally, replicates: int, theories: dict[Problem, Theory]) -> Share:
    totals, metrics = Totals(subject=subject, tally=tally, replicates=replicates), metrics_of(subject)
    known, theory = known_of(subject, theories), theories[subject.problem]
    comparison = Comparison(
        totals=totals, estimates=estimate_all(metrics, totals, known), known=known, theory=theory
    )
    variables = metric_variables(metrics, comparison)
    for recorder in recorders_of(subject, metrics):
        added = recorder.variables(comparison)
        if clashes := added.keys() & variables.keys():
            raise RunError(f"{subject.name}: the result would hold {min(clashes)} twice. Rename that metric.")
        variables |= added
    for recorder in recorders_of(subject, metrics):
        variables = recorder.revised(variables, comparison)
    rows = [row for check in checks_of(subject) for row in check.evidence(comparison)]
    evidence = with_claim(with_failures(sorted(rows, key=lambda row: row.point), totals), subject)
    return Share(
        replicates=replicates,
        variables=variables,
        evidence=evidence,
        metric_errors={
            name: each.gaps.first_error
            for name, each in comparison.estimates.items()
            if each.gaps and each.gaps.first_error
        },
    )
