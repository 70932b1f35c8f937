"""`claim: affine`: finding outside code's own weights on a fixed design.

If a fit is affine in y, then n + 1 fits determine it: one to a base response, and one with each entry raised by a
step. Theory can then give exact values from those weights. Fits to further responses, near and far, show whether
the model really is affine. `Departures` tells one that is not from one that only rounds.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._claims.estimators import AffineValues, Affinity, Finding, Leeway, Probed, WeightsClaim
from biasvar._claims.facts import Points
from biasvar._estimators.base import PreparedEstimator
from biasvar._estimators.batch import Batch, Designs
from biasvar._schema import Array

# A fit's rounding error is taken to stay below this multiple of the typical roughness.
ROUNDING_MARGIN = 20.0
# With a larger error than this, in standard deviations, no value from the weights deserves to be called exact.
MAX_ERROR = 0.01
# Below this departure, a solver that stops early is likelier than a rule that is not affine.
NEARLY_AFFINE = 0.1


@dataclass(frozen=True, kw_only=True)
class Departures:
    """How far the fits to further responses lie from what the weights predict.

    Sizes are in standard deviations of a fit, under the study's noise.
    """

    sizes: Array  # (responses, path); NaN where a fit that it rests on failed
    multiples: Array  # (responses,): each is this multiple of a response like the study's
    # (responses,): how many times the error of a fit to such a response, and that of a probe, enters each.
    trial_share: Array
    probe_share: Array
    # (path,): how far rounding typically moves a fit of either kind
    trial_roughness: Array
    probe_roughness: Array
    refit: Array  # (path,): how far a second fit to the same data lies from the first
    failure: str  # why the first fit that failed did so

    @property
    def _near(self) -> Array:
        """Which of the responses are like the study's."""
        return np.asarray(self.multiples == 1)

    @property
    def _rounding(self) -> Array:
        """The departure (responses, path) that rounding alone would typically cause."""
        return np.outer(self.trial_share, self.trial_roughness) + np.outer(
            self.probe_share, self.probe_roughness
        )

    @property
    def error(self) -> Array:
        """Along the path, how well the weights give a fit to data like the study's."""
        return np.asarray(np.fmax.reduce(np.fmax(self.sizes, self._rounding)[self._near]))

    def _allowed(self, tolerance: float) -> Array:
        """Return the largest departures of an affine model, as (responses, path).

        The tolerance is that for data like the study's. Other responses magnify a solver's errors.
        """
        shares = self.trial_share + self.probe_share
        magnified = np.maximum(shares / shares[self._near].max(), 1)
        return np.asarray(tolerance * magnified[:, None] + ROUNDING_MARGIN * self._rounding)

    def allowed_in_run(self, tolerance: float) -> Array:
        """Return how far the run's own fits may depart from the weights, along the path."""
        return np.asarray(self._allowed(tolerance)[self._near].max(axis=0))

    def finding(self, point: int, tolerance: float) -> Finding:
        """Return whether the model is affine at this point of its path, and if not, why."""
        sizes, refit = self.sizes[:, point], self.refit[point]
        if refit > tolerance:
            reason = f"two fits to the same data differ by {refit:.2g} standard deviations"
            return _not_affine(f"the model is random, so not affine in y: {reason}", refit, tolerance)
        if np.isnan(sizes[self._near]).all():
            reason = f"the model's weights are unknown, because a fit to a probe failed: {self.failure}"
            return Finding(outcome=Affinity.UNCLEAR, reason=reason)
        departure, beyond = (
            float(np.nanmax(sizes[self._near])),
            sizes > self._allowed(tolerance)[:, point],
        )
        if beyond[self._near].any():
            reason = f"its fits depart from its own weights by up to {departure:.2g} standard deviations"
            return _not_affine(f"the model is not affine in y: {reason}", departure, tolerance)
        if beyond.any():
            first = np.argmax(beyond)
            reason = (
                f"it is so on data like the study's, but with y multiplied by {self.multiples[first]:g} "
                f"its fit departs from its own weights by {sizes[first]:.2g} standard deviations"
            )
            scaled = sizes[first] / max(abs(self.multiples[first]), 1)
            return _not_affine(f"the model is not affine in y: {reason}", scaled, tolerance)
        if (error := self.error[point]) > MAX_ERROR:
            reason = (
                f"probing cannot tell whether the model is affine: the least change in y moves its fits by "
                f"{error:.2g} standard deviations, as rounding does in a nearly singular solve"
            )
            return Finding(outcome=Affinity.UNCLEAR, reason=reason, departure=departure)
        return Finding(outcome=Affinity.AFFINE, departure=departure)


def _not_affine(reason: str, departure: float, tolerance: float) -> Finding:
    if departure < NEARLY_AFFINE:
        reason += f". If a solver stops early, tighten it, or raise the tolerance from {tolerance:g}"
    return Finding(outcome=Affinity.NOT_AFFINE, reason=reason, departure=float(departure))


FITS_AT_ONCE = 32
# Multiples of the trial responses. A threshold, a clip or a rule for one sign shows at some size.
FAR_SIZES = np.array([0.01, -1.0, 100.0, -100.0])
# A nudge is this share of y, which single precision still feels, but at most the second share of the noise.
NUDGE, NUDGE_OF_NOISE = 1e-5, 1e-2
# Nudges of unequal length, so that rounding errors do not cancel exactly.
BACK = (5**0.5 - 1) / 2
NUDGED_PROBES = 5
# Theory allows for this multiple of the errors that were seen, and for the second share of ‖weights‖·‖y‖ at least.
ACCURACY_MARGIN, BEST_ACCURACY = 3.0, 1e-13


@dataclass(frozen=True, kw_only=True)
class Places:
    """Where a fit's predictions are wanted, besides its own rows."""

    test: Points
    shares: Array  # how much each test point counts
    curve: Points | None = None


def probe(
    prepared: PreparedEstimator, trial: Batch, places: Places, tolerance: float
) -> tuple[Probed, WeightsClaim | None]:
    """Return whether the estimator is affine at each path value, and its weights, which are NaN where it is not.

    `trial` is one design with several responses like the study's.
    """
    with np.errstate(all="ignore"):
        probing = _Probing(_Model(prepared, trial.designs, places), trial.y[0])
        departures = probing.departures()
        findings = tuple(departures.finding(point, tolerance) for point in range(prepared.size))
        if not any(each.outcome == Affinity.AFFINE for each in findings):
            return Probed(findings=findings), None
        leeway = Leeway(
            sd=probing.sd[:, probing.model.test],
            allowed=departures.allowed_in_run(tolerance),
            centre=probing.base,
            radius=probing.radius,
        )
        return Probed(findings=findings, leeway=leeway), probing.claim(findings, departures.error)


class _Model:
    """An estimator as a function from y to one row of values.

    The row holds its predictions at its own rows, the test points and the curve, and then β = [intercept, θ].
    """

    def __init__(self, prepared: PreparedEstimator, designs: Designs, places: Places) -> None:
        self.prepared, self.places, self._designs = prepared, places, designs
        asked = [places.test, places.curve] if places.curve else [places.test]
        self._queries = Points(
            inputs=np.concatenate([each.inputs for each in asked])[None],
            phi=np.concatenate([each.phi for each in asked])[None],
        )
        _, n, p = designs.phi.shape
        ends = np.cumsum([n, places.test.count, self._queries.count - places.test.count, p + 1]).tolist()
        self.fitted, self.test, self.curve, self.beta = map(slice, [0, *ends], ends)
        self.error = ""  # the first
        self.lacks_coefficients = np.full(prepared.size, not prepared.has_coefficients)
        self._done = 0  # so that no two fits get the same seed

    def __call__(self, y: Array) -> Array:
        """Return the values (responses, path, values) for y (responses, n). They are NaN where a fit failed."""
        fits = self.prepared.fit(
            Batch(designs=self._designs, y=y[None], start=self._done, queries=self._queries)
        )
        assert fits.fitted is not None and fits.theta is not None and fits.intercept is not None
        self._done, self.error = self._done + len(y), self.error or fits.error
        intercept, predictions = fits.intercept[..., None], fits.predictions
        if predictions is None:
            predictions = intercept + fits.theta @ self._queries.phi[0].T
        values = np.concatenate([fits.fitted, predictions, intercept, fits.theta], axis=-1)[0]
        failed = ~np.isfinite(values[..., : self.beta.start]).all(axis=-1)
        if fits.reportable is not None:
            self.lacks_coefficients |= (~fits.reportable[0] & ~failed).any(axis=0)
        values[failed] = np.nan
        return values


class _Probing:
    """The affine map through the fits to a base response, and to that with one entry raised by a step."""

    def __init__(self, model: _Model, trials: Array) -> None:
        self.model, self._trials, self.base = model, trials, trials[0]
        n = len(self.base)
        # A long step divides the fits' rounding by more, and shows what the model does with an outlier.
        self._step = float(np.linalg.norm(trials, axis=-1).max()) or 1.0
        self._noise = float(np.sqrt(trials.var(axis=0, ddof=1).mean())) or self._step
        self.radius = self._noise * (2 * n) ** 0.5
        self._at_trials = model(trials)
        self._weights = np.empty((*self._at_trials.shape[1:], n))
        for first in range(0, n, FITS_AT_ONCE):
            rows = np.arange(first, min(first + FITS_AT_ONCE, n))
            slopes = (model(self._probes(rows)) - self._at_trials[0]) / self._step
            self._weights[..., rows] = np.moveaxis(slopes, 0, -1)
        self._has_coefficients = not model.lacks_coefficients.any()
        self._scored = slice(None) if self._has_coefficients else slice(model.beta.start)
        self.sd = self._noise * self._reach()

    def _probes(self, rows: Array) -> Array:
        """Return a copy of the base response for each of these rows, with that row raised by the step."""
        y = np.tile(self.base, (len(rows), 1))
        y[np.arange(len(rows)), rows] += self._step
        return y

    def _reach(self) -> Array:
        """Return each value's standard deviation under unit noise, plus the typical one of its kind.

        The second is added because values of one kind share their rounding errors.
        """
        model, lengths = self.model, np.sqrt(np.vecdot(self._weights, self._weights))
        typical = np.empty_like(lengths)
        typical[:] = (lengths[:, model.test] @ model.places.shares)[:, None]
        typical[:, model.fitted] = lengths[:, model.fitted].mean(axis=-1, keepdims=True)
        typical[:, model.beta] = lengths[:, model.beta].mean(axis=-1, keepdims=True)
        # Where y has no weight at all, or no known one, the unit is the noise itself.
        return np.where(typical > 0, lengths + typical, 1)

    def _in_sd(self, gaps: Array) -> Array:
        """Return the largest of each fit's gaps in standard deviations, as (responses, path)."""
        return np.asarray((np.abs(gaps) / self.sd)[..., self._scored].max(axis=-1))

    def _roughness(self, y: Array, values: Array) -> Array:
        """Return how far the fits typically bend over a tiny nudge. Rounding does that, and a smooth rule does not."""
        size = min(NUDGE * self._step / y.shape[1] ** 0.5, NUDGE_OF_NOISE * self._noise)
        nudges = size * np.random.default_rng(0).standard_normal(y.shape)
        between = (BACK * self.model(y + nudges) + self.model(y - BACK * nudges)) / (1 + BACK)
        # The median passes over the few nudges that cross a threshold.
        return np.asarray(np.median(np.nan_to_num(self._in_sd(between - values)), axis=0))

    def departures(self) -> Departures:
        """Fit further responses, and measure how far those fits lie from the affine map."""
        model, trials, n = self.model, self._trials, len(self.base)
        far = FAR_SIZES[:, None] * trials[-len(FAR_SIZES) :]
        y, seen = np.vstack([trials[1:], far]), np.concatenate([self._at_trials[1:], model(far)])
        moves = y - self.base
        expected = self._at_trials[0] + np.moveaxis(self._weights @ moves.T, -1, 0)
        probes = self._probes(np.linspace(0, n - 1, NUDGED_PROBES).astype(int))
        own = np.maximum(np.linalg.norm(y, axis=-1) / self._step, 1)
        return Departures(
            sizes=self._in_sd(seen - expected),
            multiples=np.r_[np.ones(len(trials) - 1), FAR_SIZES],
            trial_share=own + np.abs(1 - moves.sum(axis=-1) / self._step),
            probe_share=np.linalg.norm(moves, axis=-1) / self._step,
            trial_roughness=self._roughness(trials, self._at_trials),
            probe_roughness=self._roughness(probes, model(probes)),
            refit=np.fmax.reduce(self._in_sd(model(trials[:2]) - self._at_trials[:2])),
            failure=model.error or "it was not finite",
        )

    def claim(self, findings: tuple[Finding, ...], error: Array) -> WeightsClaim:
        """Return the weights as a claim. `error` is that of a fit, along the path, in standard deviations."""
        model, weights = self.model, self._weights
        unknown = np.array([each.outcome != Affinity.AFFINE for each in findings])
        weights[unknown] = np.nan
        offsets = self._at_trials[0] - weights @ self.base

        def part(values: slice) -> AffineValues:
            return AffineValues(weights=weights[:, values], offsets=offsets[:, values])

        accuracy = np.maximum(ACCURACY_MARGIN * error * self._noise / self._step, BEST_ACCURACY)
        return WeightsClaim(
            intercept=model.prepared.intercept,
            fitted=part(model.fitted),
            test=part(model.test),
            curve=part(model.curve) if model.places.curve else None,
            coefficients=part(model.beta) if self._has_coefficients else None,
            accuracy=np.where(unknown, 1, accuracy),
        )
