"""The first replicates, stored whole for figures and paired comparisons."""

import functools
from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._metrics.accumulators import Accumulator, Kept, Named, merged
from biasvar._metrics.base import Mean, Metric
from biasvar._metrics.clouds import Deviations
from biasvar._metrics.decomposition import COEFFICIENT_ERRORS, PREDICTION_ERRORS
from biasvar._metrics.losses import NORM2, TrainingError, reportable
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import replicates_last, squared_length
from biasvar._metrics.subject import Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import Variable, Variables
from biasvar._schema import Array
from biasvar.theory._theory import Theory

_SPREADS = {f"{errors.whole.name}_spread": errors for errors in (COEFFICIENT_ERRORS, PREDICTION_ERRORS)}


class Samples(Recorder):
    """Adds `sample_estimate`, `sample_intercept`, `sample_curve`, and `sample_<metric>` for sampled metrics.

    The first two end after `store.estimates` replicates, and NaN fills in when the cells are stacked.
    `sample_<loss>_spread` is half a fit's squared distance from the fit before it, by which variances are paired.
    """

    names = (
        "sample_estimate",
        "sample_intercept",
        "sample_curve",
        "sample_theta0",
        *(f"sample_{name}" for name in _SPREADS),
    )

    def __init__(self, metrics: list[Metric]) -> None:
        # The training error is kept for the figure `training` alone, and so needs none of a sampled metric's medians.
        means = [metric for metric in metrics if isinstance(metric, Mean)]
        self._means = [mean for mean in means if mean.sampled or isinstance(mean, TrainingError)]

    def applies(self, subject: Subject) -> bool:
        return subject.detail.samples > 0

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_FirstReplicates(subject, self._means)]

    def variables(self, comparison: Comparison) -> Variables:
        subject = comparison.subject
        kept, found = _FirstReplicates(subject, self._means).total(comparison.totals.tally), Variables()

        def add(name: str, values: Array, *dims: str) -> None:
            found[f"sample_{name}"] = Variable(("sample", "path", *dims), np.moveaxis(values, -1, 0))

        for mean in self._means:
            if mean.name in comparison.estimates:
                add(
                    mean.name,
                    mean.rescaling(subject.problem).value(kept.values.by_name[mean.name].values),
                    *mean.info.dims,
                )
        for name, errors in _SPREADS.items():
            if errors.whole.name in comparison.estimates and name in kept.values.by_name:
                add(name, kept.values.by_name[name].values)
        if kept.estimates and reportable(NORM2, comparison.totals).any():
            add("estimate", kept.estimates.values, "coef")
            if kept.intercepts and not subject.prepared.predicts:
                add("intercept", kept.intercepts.values)
        if kept.truths:
            found["sample_theta0"] = Variable(("sample", "coef"), kept.truths.values.T)
        if kept.curves:
            add("curve", kept.curves.values, "curve")
        return found


@dataclass(frozen=True, kw_only=True)
class _Sampled(Accumulator):
    """What is kept of the first replicates."""

    values: Named[Kept]  # by metric
    estimates: Kept | None
    intercepts: Kept | None
    curves: Kept | None  # unless they are intercept + Φθ
    truths: Kept | None  # θ₀, if each replicate has its own


class _FirstReplicates(Observer[_Sampled]):
    """Keeps the first replicates' estimates, curves and values of the sampled metrics."""

    name = "samples"
    keeps_samples = True

    def __init__(self, subject: Subject, means: list[Mean]) -> None:
        self.limit, self._means, self._subject = subject.detail.samples, means, subject

    def observe(self, scored: ScoredFits) -> _Sampled:
        return functools.reduce(merged, map(self._kept, scored.parts_before(self.limit)))

    def _kept(self, scored: ScoredFits) -> _Sampled:
        subject, count = self._subject, scored.before(self.limit)
        estimates = intercepts = curves = truths = None
        if subject.prepared.has_coefficients and (whole := scored.before(subject.detail.estimates)) > 0:
            both = scored.masked(scored.estimates)
            intercepts, estimates = Kept.first(both[:, 0], whole), Kept.first(both[:, 1:], whole)
            if subject.facts.truth.varies and subject.facts.truth.has_targets:
                truths = Kept.first(scored.theta0, whole)
        if subject.problem.curve and (subject.prepared.predicts or not subject.problem.loss.is_quadratic):
            curves = Kept.first(_mean_curves(scored), count)
        values = {mean.name: mean.measure(scored) for mean in self._means}
        for name, errors in _SPREADS.items():
            # By type, since a worker process has its own copies of the metrics.
            if type(errors.whole) in map(type, self._means) and errors.can_be_split(subject):
                values[name] = _spread(errors.deviations(scored))
        return _Sampled(
            values=Named({name: Kept.first(each, count) for name, each in values.items()}),
            estimates=estimates,
            intercepts=intercepts,
            curves=curves,
            truths=truths,
        )


def _mean_curves(scored: ScoredFits) -> Array:
    """Return each fit's mean response along the one input, as (path, points, replicates)."""
    problem, curve = scored.problem, scored.problem.curve
    assert curve
    if scored.fits.predictions is None:
        eta = scored.masked(scored.estimates[:, :1] + curve.phi @ scored.estimates[:, 1:])
    else:  # the queries are the test points, and then the curve
        eta = replicates_last(scored.fits.predictions)[:, problem.facts.test.count :]
    return problem.family.mean(curve.inputs, eta.mT).mT


def _spread(errors: Deviations) -> Array:
    """Return ‖eᵢ − eᵢ₋₁‖²/2, whose mean is the variance. It is NaN for a batch's first fit, and beside a failed one.

    Distances from a batch's mean would not pair two estimators whose batches differ in size.
    """
    spread = squared_length(np.diff(errors.values, axis=-1)) / 2
    if errors.valid is not None:
        spread = np.where(errors.valid[:, 1:] & errors.valid[:, :-1], spread, np.nan)
    return np.pad(spread, [(0, 0), (1, 0)], constant_values=np.nan)
