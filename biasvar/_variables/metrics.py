"""A metric's variables: its estimate, its standard error, its exact value, its limit and its notes.

This is where a simulated estimate is first set beside theory. Theory may also overrule its standard error, if it
knows that the values averaged have no variance. The error of the test points is added to it last.
"""

from dataclasses import replace

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._claims.facts import Known
from biasvar._data import Problem
from biasvar._metrics.base import Estimate, Mean, Metric, Totals
from biasvar._metrics.losses import PRED_ERROR, PREDICTION_NOTE, replicates_note, reportable
from biasvar._metrics.point_errors import point_errors_of
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import HEAVY_TAILS, NOTE_TEXTS, Note, Tails, Variable, Variables, along_path
from biasvar._schema import Array
from biasvar.theory._theory import Theory

# An error below this share of a value changes none of the six digits to which exact values are shown.
NEGLIGIBLE = 1e-7


def known_of(subject: Subject, theories: dict[Problem, Theory]) -> Known:
    """Return what theory knows of a subject and of its rivals."""

    def known(of: Subject, with_covariance: bool = False) -> Known:
        return theories[of.problem].known(of.prepared.claim, of.prepared.statements, of.size, with_covariance)

    own = known(subject, subject.detail.covariance and (Has.COEFFICIENTS | Has.THETA0) in subject.has)
    rivals = {role: known(rival) for role, rival in subject.rivals.items()}
    for role, rival in rivals.items():
        # A pair is compared where both estimates exist, and neither one's own values are for just those data sets.
        if own.is_partial or rival.is_partial:
            rivals[role] = Known(note=rival.note)
    return replace(own, rivals=rivals)


def estimate_all(metrics: list[Metric], totals: Totals, known: Known) -> dict[str, Estimate]:
    """Return the estimates by name, of those metrics that the fits can give anywhere on the path."""
    found = {}
    for metric in metrics:
        if (wanted := reportable(metric, totals)).any():
            estimate = only_at(wanted, metric.estimate(totals))
            found[metric.name] = without_false_errors(
                estimate, metric, known, totals.subject.facts.noise.finite_kurtosis
            )
    return found


def without_false_errors(estimate: Estimate, metric: Metric, known: Known, finite_kurtosis: bool) -> Estimate:
    """Return the estimate without a standard error where its terms have no variance, whatever their spread says."""
    note = _theory_note(metric, known)
    match metric.info.tails:
        case Tails.SQUARES:
            lacking = note >= Note.HEAVY_TAILS.value
        case Tails.ESTIMATES:
            lacking = note >= Note.INFINITE_MEAN.value
        case Tails.NOISE:
            lacking = np.array(not finite_kurtosis)
        case _:
            return estimate
    if estimate.mcse is None or estimate.certain or not lacking.any():
        return estimate
    return replace(estimate, mcse=_only(~lacking, estimate.mcse))


def only_at(points: Array, estimate: Estimate) -> Estimate:
    """Return the estimate at these points of the path, with NaN at the others."""
    if points.all():
        return estimate
    mcse = None if estimate.mcse is None else _only(points, estimate.mcse)
    return replace(estimate, value=_only(points, estimate.value), mcse=mcse)


def _only(points: Array, values: Array) -> Array:
    """Return the values (path, …) at these points of the path, and NaN at the others."""
    return np.where(points, values.T, np.nan).T


def _theory_note(metric: Metric, known: Known) -> Array:
    """Return what theory knows of the metric's tails. A comparison has the worse of its two estimators'."""
    if metric.info.tails in (Tails.OWN, Tails.BOUNDED):
        return np.zeros_like(known.note)
    return np.maximum(known.note, known.rivals[metric.rival].note) if metric.rival else known.note


def estimate_variables(metric: Metric, estimate: Estimate, subject: Subject, suffix: str = "") -> Variables:
    """Return an estimate and its standard error, as the result shows them."""
    dims, name, rescaling = (
        ("path", *metric.info.dims),
        metric.name + suffix,
        metric.rescaling(subject.problem),
    )
    found = {name: Variable(dims, rescaling.value(estimate.value))}
    if estimate.mcse is not None:
        found[f"{name}_mcse"] = Variable(
            dims, np.where(np.isinf(found[name].values), np.nan, rescaling.error(estimate.mcse))
        )
    return found


def metric_variables(metrics: list[Metric], comparison: Comparison) -> Variables:
    """Return the variables of all metrics that have an estimate, and the notes that they share."""
    subject, known = comparison.subject, comparison.known
    limits, found, notes = comparison.theory.limits(subject.prepared.claim), Variables(), dict[str, Array]()
    for metric in metrics:
        if (estimate := comparison.estimates.get(metric.name)) is None:
            continue
        found |= estimate_variables(metric, estimate, subject)
        dims, shown = ("path", *metric.info.dims), metric.rescaling(subject.problem).value
        if estimate.gaps:
            found[f"{metric.name}_failed"] = Variable(dims, estimate.gaps.count)
        if metric.has_exact:
            exact = estimate.value if estimate.certain else metric.exact(known)
            exact = np.full(estimate.value.shape, np.nan) if exact is None else shown(exact)
            found[f"{metric.name}_exact"] = Variable(dims, exact)
        if (limit := metric.exact(limits)) is not None:
            found[f"{metric.name}_limit"] = Variable(dims, shown(limit))
        # Only under additive noise do wild coefficients mean wild predictions, so that the two share their notes.
        variable = replicates_note(metric.info) if Has.ADDITIVE_NOISE in subject.has else metric.info.note
        if variable:
            notes[variable] = np.maximum(notes.get(variable, 0), _note(metric, estimate, known))
    # The predictions' notes start as those of the replicates, and `with_point_errors` may add to them.
    notes.setdefault(PREDICTION_NOTE, notes.setdefault("note", known.note))
    for metric in metrics:
        if metric.name in found and metric.info.note and metric.info.note not in notes:
            notes[metric.info.note] = notes[replicates_note(metric.info)]
    return found | along_path({name: _texts(levels) for name, levels in notes.items()})


def _texts(notes: Array) -> Array:
    """Return the notes as text, in an array no wider than the longest of them needs."""
    return np.array(NOTE_TEXTS[: notes.max() + 1])[notes]


def _note(metric: Metric, estimate: Estimate, known: Known) -> Array:
    """Return, along the path, what theory knows of the metric's tails or what its largest values show."""
    if estimate.certain:
        return np.zeros_like(known.note)
    note = _theory_note(metric, known)
    if isinstance(metric, Mean) and metric.may_be_infinite and metric.info.tails == Tails.OWN:
        note = np.where(np.isinf(estimate.value), Note.INFINITE_MEAN, note)
    if estimate.heavy_tails is False:
        return note
    heavy = np.reshape(estimate.heavy_tails, (len(note), -1)).any(axis=1)
    return np.maximum(note, np.where(heavy, Note.HEAVY_TAILS, Note.NONE))


def with_point_errors(variables: Variables, metrics: list[Metric], totals: Totals) -> Variables:
    """Return the variables with wider standard errors where they depend on the test points.

    The terms are added as `<metric>_test_errors`. Theory's value given the points is no longer called exact: it
    becomes `<metric>_conditional`.
    """
    found = dict(variables)
    for metric in metrics:
        if f"{metric.name}_mcse" in variables and (errors := metric.point_errors(totals)) is not None:
            found |= _widened(metric, np.nan_to_num(errors, posinf=0, neginf=0), found)
    if (
        PRED_ERROR in metrics
        and (name := f"{PRED_ERROR.name}_mcse") in found
        and (terms := point_errors_of(totals))
    ):
        heavy = terms.heavy & (found[name].values > 1.1 * variables[name].values)
        notes = found[PREDICTION_NOTE].values
        found[PREDICTION_NOTE] = Variable(("path",), np.where(heavy & (notes == ""), HEAVY_TAILS, notes))
    return found


def _widened(metric: Metric, errors: Array, variables: Variables) -> Variables:
    """Return the variables that these terms, of shape (path, terms), change or add."""
    name, error = metric.name, np.linalg.norm(errors, axis=1)
    # A bias² of 0 or a difference of 0 has only rounding for its error, so the whole loss sets the scale too.
    scale = np.nan_to_num(np.abs(variables[name].values), posinf=np.inf)
    if metric.info.square_of == "predictions":
        scale = scale + NEGLIGIBLE * variables[PRED_ERROR.name].values
    if not (error > NEGLIGIBLE * scale).any():
        return {}
    found = {
        key: np.hypot(variables[key].values, error)
        for key in (f"{name}_mcse", f"{name}_conditional_mcse")
        if key in variables
    }
    if exact := variables.get(f"{name}_exact"):
        given_points = np.isfinite(exact.values) & (error > 0)
        found[f"{name}_exact"] = np.where(given_points, np.nan, exact.values)
        if given_points.any() and f"{name}_conditional" not in variables:
            found[f"{name}_conditional"], found[f"{name}_conditional_mcse"] = exact.values, error
    added = {key: Variable(("path",), values) for key, values in found.items()}
    if metric.info.best:  # rankings pair the terms of two estimators
        added[f"{name}_test_errors"] = Variable(("path", "test_term"), errors)
    return added
