"""A metric's variables: its estimate, its standard error, its exact value, its limit and its notes."""

from dataclasses import replace

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._claims import Known
from biasvar._data import Problem
from biasvar._metrics.base import Estimate, Metric, Totals
from biasvar._metrics.losses import reportable
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import NOTE_TEXTS, Note, Tails, Variable, Variables, along_path
from biasvar._schema import Array
from biasvar.theory._theory import Theory


def known_of(subject: Subject, theories: dict[Problem, Theory]) -> Known:
    """What theory knows of a subject and of its rivals."""

    def known(of: Subject, with_covariance: bool = False) -> Known:
        return theories[of.problem].known(of.prepared.claim, of.prepared.statements, of.size, with_covariance)

    own = known(subject, subject.detail.covariance and (Has.COEFFICIENTS | Has.THETA0) in subject.has)
    return replace(own, rivals={role: known(rival) for role, rival in subject.rivals.items()})


def estimate_all(metrics: list[Metric], totals: Totals, known: Known) -> dict[str, Estimate]:
    found = {}
    for metric in metrics:
        if (wanted := reportable(metric, totals)).any():
            estimate = metric.estimate(totals)
            if not wanted.all():
                mcse = None if estimate.mcse is None else _only(wanted, estimate.mcse)
                estimate = replace(estimate, value=_only(wanted, estimate.value), mcse=mcse)
            found[metric.name] = without_false_errors(
                estimate, metric, known, totals.subject.facts.noise.finite_kurtosis
            )
    return found


def without_false_errors(estimate: Estimate, metric: Metric, known: Known, finite_kurtosis: bool) -> Estimate:
    """Drop the standard error of a mean whose terms have no variance, whatever the sample's spread says."""
    note = _theory_note(metric, known)
    match metric.info.tails:
        case Tails.SQUARES:
            lacking = note >= Note.HEAVY_TAILS
        case Tails.ESTIMATES:
            lacking = note >= Note.INFINITE_MEAN
        case Tails.NOISE:
            lacking = np.array(not finite_kurtosis)
        case _:
            return estimate
    if estimate.mcse is None or estimate.certain or not lacking.any():
        return estimate
    return replace(estimate, mcse=_only(~lacking, estimate.mcse))


def _only(points: Array, values: Array) -> Array:
    """The values (path, …) at these points of the path, and NaN at the others."""
    return np.where(points, values.T, np.nan).T


def _theory_note(metric: Metric, known: Known) -> Array:
    if metric.info.tails in (Tails.OWN, Tails.BOUNDED):
        return np.zeros_like(known.note)
    return np.maximum(known.note, known.rivals[metric.rival].note) if metric.rival else known.note


def estimate_variables(metric: Metric, estimate: Estimate, subject: Subject, suffix: str = "") -> Variables:
    """An estimate and its standard error, as the result shows them."""
    dims, name, rescaling = ("path", *metric.info.dims), metric.name + suffix, metric.rescaling(subject)
    found = {name: Variable(dims, rescaling.value(estimate.value))}
    if estimate.mcse is not None:
        found[f"{name}_mcse"] = Variable(
            dims, np.where(np.isinf(found[name].values), np.nan, rescaling.error(estimate.mcse))
        )
    return found


def metric_variables(metrics: list[Metric], comparison: Comparison) -> Variables:
    subject, known = comparison.subject, comparison.known
    limits, found, notes = comparison.theory.limits(subject.prepared.claim), Variables(), dict[str, Array]()
    for metric in metrics:
        if (estimate := comparison.estimates.get(metric.name)) is None:
            continue
        found |= estimate_variables(metric, estimate, subject)
        dims, shown = ("path", *metric.info.dims), metric.rescaling(subject).value
        if estimate.gaps:
            found[f"{metric.name}_failed"] = Variable(dims, estimate.gaps.count)
        if metric.has_exact:
            exact = estimate.value if estimate.certain else metric.exact(known)
            exact = np.full(estimate.value.shape, np.nan) if exact is None else shown(exact)
            found[f"{metric.name}_exact"] = Variable(dims, exact)
        if (limit := metric.exact(limits)) is not None:
            found[f"{metric.name}_limit"] = Variable(dims, shown(limit))
        if variable := metric.info.note:
            notes[variable] = np.maximum(notes.get(variable, Note.NONE), _note(metric, estimate, known))
    return found | along_path({name: _texts(levels) for name, levels in notes.items()})


def _texts(notes: Array) -> Array:
    """An array of text is as wide as its longest, and most paths need none of the long ones."""
    return np.array(NOTE_TEXTS[: notes.max() + 1])[notes]


def _note(metric: Metric, estimate: Estimate, known: Known) -> Array:
    """Along the path: what theory knows of the metric's tails, or what its largest values show."""
    if estimate.certain:
        return np.zeros_like(known.note)
    note = _theory_note(metric, known)
    if estimate.heavy_tails is False:
        return note
    heavy = np.reshape(estimate.heavy_tails, (len(note), -1)).any(axis=1)
    return np.maximum(note, np.where(heavy, Note.HEAVY_TAILS, Note.NONE))
