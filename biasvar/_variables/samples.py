"""The first replicates, which a result holds whole for figures and paired comparisons.

They are `sample_<metric>` for each sampled metric, the fits' coefficients, intervals and curves, and their
calibration under a log loss. Coefficients end after `store.estimates` replicates, and NaN fills in when the cells
are stacked.
"""

import functools

import numpy as np

from biasvar._metrics.accumulators import Kept, Named, merged
from biasvar._metrics.base import Mean, Metric, Totals
from biasvar._metrics.decomposition import can_be_split, deviations_of
from biasvar._metrics.intervals import Limits
from biasvar._metrics.likelihood_scoring import LikelihoodScoring
from biasvar._metrics.losses import LOSSES, NORM2, TRAIN_ERROR
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import Variable, Variables
from biasvar._schema import Array

CALIBRATED_FITS, CALIBRATION_GROUPS = 25, 20

_BY_COEFFICIENT, _BY_GROUP = ("sample", "path", "coef"), ("calibration_sample", "path", "calibration_group")
# The dimensions of all that is kept, other than the metrics' values.
_DIMS = {
    "sample_estimate": _BY_COEFFICIENT,
    "sample_intercept": ("sample", "path"),
    "sample_theta0": ("sample", "coef"),  # if each replicate has its own
    "sample_lower": _BY_COEFFICIENT,
    "sample_upper": _BY_COEFFICIENT,
    "sample_se": _BY_COEFFICIENT,
    "sample_curve": ("sample", "path", "curve"),  # unless it is intercept + Φθ
    # Half a fit's squared distance from the fit before it, by which two estimators' variances are paired.
    "sample_mse_spread": ("sample", "path"),
    "sample_pred_error_spread": ("sample", "path"),
    "calibration_predicted": _BY_GROUP,
    "calibration_true": _BY_GROUP,
}
NAMES = tuple(_DIMS)
_OF_COEFFICIENTS = ("estimate", "intercept", "lower", "upper", "se")


def sample_variables(estimated: list[Metric], totals: Totals) -> Variables:
    """Return the first replicates of a subject that has estimates of these metrics."""
    subject, names = totals.subject, {metric.name for metric in estimated}
    if not subject.detail.samples:
        return {}
    kept = FirstReplicates(subject, estimated).total(totals.tally).by_name
    values = {name: np.moveaxis(each.values, -1, 0) for name, each in kept.items()}
    # Where coefficients may not be reported, nor may anything that is made from them.
    withheld = {f"sample_{loss.name}_spread" for loss in LOSSES if loss.name not in names}
    if NORM2.name not in names:
        withheld |= {f"sample_{name}" for name in _OF_COEFFICIENTS}
    wanted = values.keys() - withheld
    found = {name: Variable(dims, values[name]) for name, dims in _DIMS.items() if name in wanted}
    for mean in _sampled(estimated):
        name, shown = f"sample_{mean.name}", mean.rescaling(subject.problem).value
        found[name] = Variable(("sample", "path", *mean.info.dims), shown(values[name]))
    return found


def _sampled(metrics: list[Metric]) -> list[Mean]:
    """Return the metrics whose first values are kept. The training error's serve one figure, and get no median."""
    return [each for each in metrics if isinstance(each, Mean) and (each.sampled or each is TRAIN_ERROR)]


class FirstReplicates(Observer[Named[Kept]]):
    """Keeps the first replicates, by the name of their variable."""

    name = "samples"
    keeps_samples = True

    def __init__(self, subject: Subject, metrics: list[Metric]) -> None:
        self.limit, self._estimates = subject.detail.samples, subject.detail.estimates
        self._means, self._has = _sampled(metrics), subject.has
        self._spreads = [loss.name for loss in LOSSES if loss in metrics and can_be_split(loss, subject.has)]

    def observe(self, scored: ScoredFits) -> Named[Kept]:
        return functools.reduce(merged, map(self._kept, scored.parts_before(self.limit)))

    def _kept(self, scored: ScoredFits) -> Named[Kept]:
        values = {mean.name: mean.measure(scored) for mean in self._means}
        values |= {f"{loss}_spread": deviations_of(loss, scored).from_previous() for loss in self._spreads}
        if scored.problem.curve and (scored.prepared.predicts or Has.LIKELIHOOD in self._has):
            values["curve"] = _mean_curves(scored)
        if Has.INTERVAL in self._has:
            values |= _interval_limits(scored)
        kept = {
            f"sample_{name}": Kept.first(each, scored.before(self.limit)) for name, each in values.items()
        }
        if Has.COEFFICIENTS in self._has and (count := scored.before(self._estimates)) > 0:
            kept |= {name: Kept.first(each, count) for name, each in self._coefficients(scored).items()}
        count = scored.before(min(CALIBRATED_FITS, self.limit))
        if isinstance(scored.scoring, LikelihoodScoring) and count > 0:
            predicted, true = _calibration(scored, scored.scoring, count)
            kept |= {"calibration_predicted": Kept(predicted), "calibration_true": Kept(true)}
        return Named(kept)

    def _coefficients(self, scored: ScoredFits) -> dict[str, Array]:
        estimates = scored.masked(scored.estimates)
        found = {"sample_estimate": estimates[:, 1:]}
        if not scored.prepared.predicts:
            found["sample_intercept"] = estimates[:, 0]
        if Has.TARGETS in self._has and Has.ONE_THETA0 not in self._has:
            found["sample_theta0"] = scored.theta0
        return found


def _mean_curves(scored: ScoredFits) -> Array:
    """Return each fit's mean response along the one input, as (path, points, replicates)."""
    problem, curve = scored.problem, scored.problem.curve
    assert curve
    if scored.fits.predictions is None:
        eta = scored.masked(scored.estimates[:, :1] + curve.phi @ scored.estimates[:, 1:])
    else:  # the queries are the test points, and then the curve
        eta = replicates_last(scored.fits.predictions)[:, problem.facts.test.count :]
    return problem.family.mean(curve.inputs, eta.mT).mT


def _interval_limits(scored: ScoredFits) -> dict[str, Array]:
    """Return the intervals' limits, and any standard errors, with NaN where a fit has no interval."""
    limits, interval = Limits.of(scored), scored.fits.interval
    found = {"lower": limits.lower, "upper": limits.upper}
    if scored.prepared.outputs.se:
        se = np.nan if interval is None or interval.se is None else replicates_last(interval.se)
        found["se"] = np.where(np.isnan(limits.lower), np.nan, se)
    return found


def _calibration(scored: ScoredFits, scoring: LikelihoodScoring, count: int) -> Array:
    """Return the mean prediction and the true mean response in groups of test inputs, which each fit orders.

    The shape is (2, path, groups, `count`), with NaN where there is no fit.
    """
    found = np.full((2, scored.prepared.size, CALIBRATION_GROUPS, count), np.nan)
    for point, replicate in np.ndindex(scored.prepared.size, count):
        if scored.valid is None or scored.valid[point, replicate]:
            curve = scoring.curves(scored.evaluated[None, point, :, replicate])
            predicted = curve.loss.mean(curve.eta[0])
            found[:, point, :, replicate] = _grouped(predicted, curve.mean.ravel(), curve.weights)
    return found


def _grouped(predicted: Array, true: Array, weights: Array) -> Array:
    """Return the means of both in groups of equal weight, from the least prediction up. Ties are shared evenly."""
    place = np.unique(predicted, return_inverse=True)[1]
    weight, *totals = (
        np.append(0, np.bincount(place, weights * each).cumsum()) for each in (1, predicted, true)
    )
    edges = np.linspace(0, weight[-1], CALIBRATION_GROUPS + 1)
    return np.diff([np.interp(edges, weight, total) for total in totals]) / np.diff(edges)
