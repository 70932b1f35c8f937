"""The exact law of a linear smoother: at x, its bias is w(x)ᵀμ − f(x), and its variance w(x)ᵀΩw(x).

Weights take n² numbers or more for each design, so many designs are summed up a few at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biasvar._claims.estimators import SmootherClaim
from biasvar._claims.facts import Conditions, Facts, TruePoints
from biasvar._lazy import lazy
from biasvar._schema import Array
from biasvar.theory._law import RESOLVED, UNIT, Law, Rounding, effective_df, path_slices
from biasvar.theory._noise import NoiseRoot
from biasvar.theory._smoother_maps import Map
from biasvar.theory._smoother_readings import Readings, chosen_test_points, reading_maps, readings_of
from biasvar.theory._weights import Weights, numbers_per_design, weights_of

# Exact values are withheld where the bound on their relative error passes this.
SHOWN_ERROR = 0.01


@dataclass(frozen=True, kw_only=True)
class _Summary:
    """All that is kept of the weights. Arrays lead with the designs."""

    metrics: dict[str, Array]
    biases: dict[str, Array]  # by loss
    hat_trace: Array
    loss_sd: Array
    # (designs, path): how far rounding may move the vector whose squared length is the loss
    miss_error: Array
    condition: Array
    readings: Readings


class SmootherLaw(Law):
    """The law of one smoother on some designs, from its weights."""

    claim: SmootherClaim

    def __init__(self, *, facts: Facts, given: Conditions, root: Array, claim: SmootherClaim) -> None:
        self.facts, self.given, self.root, self.claim = facts, given, root, claim
        self.chosen = chosen_test_points(facts)

    @lazy
    def _weights(self) -> Weights:
        """The weights on a fixed design, which are few enough to keep."""
        return weights_of(self.claim, self.facts, self.given)

    def _pieces(self) -> Iterator[tuple[slice, Weights]]:
        """Yield a few designs at a time, with their weights."""
        designs = len(self.given.mean)
        if designs == 1:
            yield slice(None), self._weights
            return
        for piece in path_slices(designs, 2 * numbers_per_design(self.claim, self.facts)):
            yield piece, weights_of(self.claim, self.facts, _some(self.given, piece))

    @lazy
    def summary(self) -> _Summary:
        """The exact values and the law of the readings, on all the designs."""
        with np.errstate(all="ignore"):
            summaries = [self._summary(weights) for _, weights in self._pieces()]
        return summaries[0] if len(summaries) == 1 else _joined(summaries)

    def read_noise(self, noise: Array) -> Array:
        """Return what noise (designs, responses, n) adds to the readings, as (designs, responses, path, readings)."""
        pieces = []
        for designs, weights in self._pieces():
            parts = [
                np.stack([noise[designs] @ matrix.mT for matrix in each.matrices()], axis=2)
                for each in reading_maps(weights, self.chosen)
            ]
            pieces.append(np.concatenate(parts, axis=-1))
        return np.concatenate(pieces)

    def prediction_loss(self, noise: Array) -> Array:
        losses = []
        for designs, weights in self._pieces():
            space, target = weights.loss_space(self.root)
            errors = space.apply(weights.given.mean + noise[designs]) - target
            losses.append(np.vecdot(errors, errors))
        return np.concatenate(losses)

    def _summary(self, weights: Weights) -> _Summary:
        facts, mean = self.facts, weights.given.mean
        noise = NoiseRoot(facts, weights.given)
        space, target = weights.loss_space(self.root)
        bias = _bias(weights, space, target)
        variance, loss_variance = space.spread(bias, noise)
        hat, missed = weights.fitted.as_hat(noise), _bias(weights, weights.fitted, mean[:, None])
        bias2, biases = np.vecdot(bias, bias)[:, None], {"pred_error": bias}
        metrics = {
            "pred_variance": variance,
            "pred_bias2": bias2,
            "pred_error": variance + bias2,
            "train_error": (np.vecdot(missed, missed) + hat.residual)[:, None] / facts.n,
            "effective_df": effective_df(facts, weights.given, hat.covariance[:, None], hat.trace),
        }
        if weights.coefficients:
            biases["mse"] = self._coefficient_bias(weights)
            metrics |= self._coefficient_metrics(weights.coefficients, biases["mse"], noise)
        readings = readings_of(weights, self.chosen, noise)
        # The length of all the weights in the loss, from the variance, or else from that of a typical prediction.
        # Without noise the first is 0/0.
        length = np.fmax(2 * np.sqrt(variance.max(axis=1)) / weights.noise_size, readings.typical_length)
        # A prediction loss is a sum over the test points, whose rounding grows with their number.
        sizes = weights.y_length + np.linalg.norm(target) + np.sqrt(bias2[:, 0])
        return _Summary(
            metrics={name: np.broadcast_to(value, variance.shape) for name, value in metrics.items()},
            biases=biases,
            hat_trace=hat.trace,
            loss_sd=np.sqrt(loss_variance),
            miss_error=UNIT * (2 * weights.blur * length + (4 + facts.test.count**0.5 / 2) * sizes),
            condition=weights.condition,
            readings=readings,
        )

    def _coefficient_bias(self, weights: Weights) -> Array:
        assert weights.coefficients
        return _bias(weights, weights.coefficients, self.facts.truth.reference(self.claim.intercept))[..., 1:]

    def _coefficient_metrics(self, coefficients: Map, bias: Array, noise: NoiseRoot) -> dict[str, Array]:
        variance = coefficients.variances(noise)[:, None, :, 1:].sum(axis=-1)
        mean, bias2 = (
            bias + self.facts.truth.reference(self.claim.intercept)[1:],
            np.vecdot(bias, bias)[:, None],
        )
        norm2 = np.vecdot(mean, mean)[:, None] + variance
        return {"variance": variance, "bias2": bias2, "mse": variance + bias2, "norm2": norm2}

    @property
    def metrics(self) -> dict[str, Array]:
        return self.summary.metrics

    @property
    def hat_trace(self) -> Array:
        return self.summary.hat_trace

    @property
    def unknown(self) -> Array:
        return ~(UNIT * self.summary.condition <= SHOWN_ERROR)

    def bias_vectors(self, loss: str) -> Array:
        return self.summary.biases[loss]

    def loss_sd(self, loss: str) -> Array:
        assert loss == "pred_error"
        return self.summary.loss_sd

    def exact_values(self, with_covariance: bool) -> dict[str, Array]:
        values = {name: each[0, 0] for name, each in self.metrics.items()}
        if coefficients := self._weights.coefficients:
            noise = NoiseRoot(self.facts, self.given)
            values["bias"] = self.bias_vectors("mse")[0]
            values["coef_variance"] = coefficients.variances(noise)[0, :, 1:]
            if with_covariance:
                roots = (noise.after(matrix)[0, 1:] for matrix in coefficients.matrices())
                values["covariance"] = np.array([root @ root.T for root in roots])
        return {name: self._where_known(each) for name, each in values.items()}

    def loss_spectrum(self, loss: str) -> tuple[Array, Array]:
        space, _ = self._weights.loss_space(self.root)
        forms = space.forms(self.bias_vectors(loss), NoiseRoot(self.facts, self.given))
        weights, linear = np.stack([_spectrum(root[0], pull[0]) for root, pull in forms], axis=1)
        return weights, linear

    def pointwise(self, curve: TruePoints) -> tuple[Array, Array]:
        predictions = self._weights.at_curve(curve)
        bias = _bias(self._weights, predictions, curve.truth)[0]
        variance = predictions.variances(NoiseRoot(self.facts, self.given))[0]
        return self._where_known(bias), self._where_known(variance)

    def _where_known(self, values: Array) -> Array:
        """Return values along the path, with NaN where rounding leaves no digit of them."""
        return np.where(self.unknown[0], np.nan, values.T).T


def _bias(weights: Weights, values: Map, target: Array) -> Array:
    """Return map(E y) − target, and exactly 0 where the smoother is known to be unbiased."""
    bias = values.apply(weights.given.mean) - target
    return np.where(np.expand_dims(weights.unbiased, -1), 0, bias)


def _spectrum(root: Array, pull: Array) -> Array:
    """Return the weights of zᵢ² and of zᵢ in ‖root·z‖² + 2·pullᵀz, along the axes of its quadratic part."""
    root = np.nan_to_num(root, posinf=0, neginf=0)
    if len(root) < root.shape[1]:
        _, lengths, axes = np.linalg.svd(root, full_matrices=False)
        return np.array([lengths**2, 2 * axes @ pull])
    squares, axes = np.linalg.eigh(np.nan_to_num(root.T @ root, posinf=0, neginf=0))
    return np.array([np.maximum(squares, 0), 2 * pull @ axes])


def _some(given: Conditions, designs: slice) -> Conditions:
    """Return the conditions of some of the designs."""
    return replace(given, **{name: each[designs] for name, each in vars(given).items() if each is not None})


def _joined(pieces: list[Any]) -> Any:
    """Return arrays, or mappings or records of them, joined along the designs."""
    first = pieces[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    if isinstance(first, dict):
        return {name: _joined([piece[name] for piece in pieces]) for name in first}
    return type(first)(**_joined([vars(piece) for piece in pieces]))


class SmootherRounding(Rounding):
    """The rounding of a smoother's law. The directions that it tests are the innovations of the readings."""

    law: SmootherLaw

    def __init__(self, law: SmootherLaw) -> None:
        self.law, self._readings = law, law.summary.readings

    @property
    def doubtful(self) -> Array:
        sizes = [
            self.law.metrics[name].max(axis=1) for name in ("pred_error", "norm2") if name in self.law.metrics
        ]
        return ~((UNIT * self.law.summary.condition <= RESOLVED**2) & (np.max(sizes, axis=0) < 1e140))

    @property
    def unresolved(self) -> Array:
        return self._readings.unresolved

    @property
    def resolved(self) -> Array:
        return self._readings.resolved

    @property
    def slack(self) -> Array:
        return self._readings.slack

    def standardise_fits(
        self, estimates: Array | None, predictions: Array | None, noise: Array | None = None
    ) -> tuple[Array, Array]:
        readings = self._readings
        deviations = self._read(estimates, predictions) - readings.mean[:, None]
        if noise is not None:
            deviations -= self.law.read_noise(noise)
        if readings.innovating.shape[1] == 1:  # one product serves all responses
            innovations = (deviations.swapaxes(1, 2) @ readings.innovating[:, 0].mT).swapaxes(1, 2)
        else:
            innovations = (readings.innovating @ deviations[..., None])[..., 0]
        stray = np.where(readings.resolved, 0, np.abs(innovations) / readings.allowed).max(axis=-1)
        return np.where(readings.resolved, innovations / readings.sd, 0), stray

    def _read(self, estimates: Array | None, predictions: Array | None) -> Array:
        """Return the fits' readings: their predictions at the chosen test points, then any coefficients."""
        chosen = self.law.chosen
        if predictions is not None:
            values = predictions[..., chosen]
        else:
            assert estimates is not None
            values = estimates[..., :1] + estimates[..., 1:] @ self.law.facts.test.phi[chosen].T
        if self._readings.mean.shape[-1] == len(chosen):
            return values
        assert estimates is not None, "a claim with coefficients needs fits that have them"
        return np.concatenate([values, estimates], axis=-1)

    def of_loss(self, loss: str) -> Array:
        assert loss == "pred_error"
        error = self.law.summary.miss_error[:, None]
        return error * (2 * np.sqrt(self.law.metrics[loss]) + error)
