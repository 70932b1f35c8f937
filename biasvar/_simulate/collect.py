"""Collecting: from an estimator's totals to its estimates, its exact values and the evidence for its checks.

This runs on a worker whenever a cell reaches a stopping point. `tree.py` then puts all cells' results together.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._checks.base import Comparison, Evidence
from biasvar._checks.registry import evidence_on, ridge_limits
from biasvar._data import Problem
from biasvar._metrics.accumulators import Tally
from biasvar._metrics.base import Totals
from biasvar._metrics.subject import Subject
from biasvar._results.variables import Variable, Variables, scalars
from biasvar._schema import Array
from biasvar._simulate.plan import CellPlan
from biasvar._variables import metrics_of, variables_of
from biasvar._variables.metrics import estimate_all, estimate_variables, known_of
from biasvar.theory._theory import Theory


@dataclass(frozen=True, kw_only=True)
class EstimatorResult:
    """What one estimator in one cell adds to the result."""

    replicates: int
    variables: Variables
    evidence: list[Evidence]
    metric_errors: dict[str, str]  # the first, for each metric that some fits have no value of
    # With `precision`: its metric's standard errors, without the part that comes from the test points.
    replicate_mcse: Array | None

    def to_record(self) -> dict[str, Any]:
        """Return the fields for a checkpoint.

        Samples go along the last axis, as in the totals that they came from, so that the two are stored once.
        """
        return vars(self) | {"variables": _with_samples_moved(self.variables, 0, -1)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "EstimatorResult":
        """Return the result that `to_record` described."""
        stored = record["variables"].items()
        variables = {name: Variable(tuple(dims), np.asarray(values)) for name, (dims, values) in stored}
        return cls(
            replicates=record["replicates"],
            variables=_with_samples_moved(variables, -1, 0),
            evidence=[Evidence(*row) for row in record["evidence"]],
            metric_errors=record["metric_errors"],
            replicate_mcse=record["replicate_mcse"],
        )


def _with_samples_moved(variables: Variables, source: int, destination: int) -> Variables:
    return variables | {
        name: Variable(dims, np.moveaxis(values, source, destination))
        for name, (dims, values) in variables.items()
        if dims and dims[0] == "sample"
    }


def estimator_results(
    cell: CellPlan, tallies: dict[str, Tally], replicates: int
) -> dict[str, EstimatorResult]:
    """Estimate every metric of these estimators, set theory beside it, and gather the checks' evidence."""
    subjects = [cell.estimators[name].subject for name in tallies]
    theories = {problem: theory.hand_over() for problem, theory in cell.theories.items()}
    with np.errstate(all="ignore"):
        return {each.name: _result(cell, each, tallies[each.name], replicates, theories) for each in subjects}


def _result(
    cell: CellPlan, subject: Subject, tally: Tally, replicates: int, theories: dict[Problem, Theory]
) -> EstimatorResult:
    """Return one estimator's variables and evidence, from its totals over so many replicates."""
    totals, metrics = Totals(subject=subject, tally=tally, replicates=replicates), metrics_of(subject)
    known, theory = known_of(subject, theories), theories[subject.problem]
    comparison = Comparison(
        totals=totals, estimates=estimate_all(metrics, totals, known), known=known, theory=theory
    )
    variables = variables_of(metrics, comparison)
    evidence = evidence_on(comparison)
    replicate_mcse = None
    for metric in metrics:
        if cell.goal and metric.name == cell.goal.metric.name and metric.name in comparison.estimates:
            own = estimate_variables(metric, comparison.estimates[metric.name], subject)
            replicate_mcse = own[f"{metric.name}_mcse"].values if f"{metric.name}_mcse" in own else None
    return EstimatorResult(
        replicate_mcse=replicate_mcse,
        replicates=replicates,
        variables=variables,
        evidence=evidence,
        metric_errors={
            name: each.gaps.first_error
            for name, each in comparison.estimates.items()
            if each.gaps and each.gaps.first_error
        },
    )


def problem_variables(cell: CellPlan, results: Iterable[EstimatorResult]) -> Variables:
    """Return one cell's part of the result's `/problem` group."""
    of_estimators = [result.variables for result in results]
    problem, signal = cell.problem, cell.problem.signal
    found = scalars(
        {"n": problem.n, "p": problem.p, "sigma": problem.facts.noise.sigma, "intercept": signal.intercept}
    )
    found |= scalars({"noise_variance": problem.facts.test.noise_variance})
    if not problem.knows_truth:
        found |= scalars(dict.fromkeys(("sigma", "noise_variance"), np.nan))
    if (errors := problem.facts.test.noise_errors) is not None:
        found |= scalars({"noise_variance_mcse": np.linalg.norm(errors)})
    for name, floor in problem.facts.test.irreducible.items():
        found |= scalars({f"{name}_irreducible": floor.value})
        if floor.errors is not None:
            found |= scalars({f"{name}_irreducible_mcse": np.linalg.norm(floor.errors)})
    found["feature"] = Variable(("coef",), np.array(problem.layout.features.names))
    if signal.coefficients is not None:
        name, dimension = ("theta_inputs", "input") if signal.on_inputs else ("theta0", "coef")
        found[name] = Variable((dimension,), problem.facts.truth.where_fixed(signal.coefficients))
    if designs := cell.designs:
        found["phi"] = Variable(("row", "coef"), designs.phi[0])
        found["singular_values"] = Variable(("direction",), designs.spectrum(False).s[0])
    with np.errstate(all="ignore"):
        found |= ridge_limits(problem, of_estimators)
    return found | _from_table(problem) | _first_data_set(problem)


def _from_table(problem: Problem) -> Variables:
    """Return a table's response, and its inputs unless they are the design itself."""
    found, design = Variables(), problem.spec.design
    if table := design.table():
        if problem.spec.features or design.scale != "none":
            found["inputs"] = Variable(("row", "input"), table.inputs)
        if table.response is not None:
            found["response"] = Variable(("row",), table.response)
    return found


def _first_data_set(problem: Problem) -> Variables:
    """Return the first replicate's data for figures, if it has few enough dimensions to be drawn."""
    if problem.dim > 1 and problem.p > 2:
        return {}
    first = problem.sampler().draw(0, 1)
    found = {"sample_y": Variable(("row",), first.y[0, 0])}
    if problem.p <= 2 and problem.loss.is_quadratic:  # for figures that draw the contours of the RSS
        found["sample_phi"] = Variable(("row", "coef"), first.conditions.phi[0])
    if curve := problem.curve:
        found["sample_x"] = Variable(("row",), first.inputs[0, :, 0])
        found["curve_x"] = Variable(("curve",), curve.inputs[:, 0])
        found["curve_phi"] = Variable(("curve", "coef"), curve.phi)
        found["curve_truth"] = Variable(("curve",), curve.truth)
    return found
