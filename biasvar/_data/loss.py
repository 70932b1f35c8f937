"""Losses: how far a prediction is from a response.

A loss holds no truth and no noise level, so an estimator may be given one for its training error and its tuning.
A prediction is always given as η, on the scale of the linear predictor. Every method works element by element.

Gaussian responses have squared error. Binomial and Poisson ones have log losses, and the squared error of their mean.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import special

from biasvar._data.expression import evaluate
from biasvar._errors import SettingError
from biasvar._schema import Array


class Loss(Hashable, Protocol):
    """A loss L(y, η)."""

    @property
    def name(self) -> str:
        """The name under which a result records this loss."""

    @property
    def is_quadratic(self) -> bool:
        """Whether `expected` is (η − mean)², so that test points need only match the inputs' low moments."""

    @property
    def is_discrete(self) -> bool:
        """Whether the responses are counts, of successes or of events."""

    def observed(self, y: Array, eta: Array) -> Array:
        """Return L(y, η) for responses that were drawn, as training error and tuning need it."""

    def expected(self, mean: Array, eta: Array) -> Array:
        """Return E L(y, η) for a new response with this true mean, without any term that η has no part in."""


@dataclass(frozen=True)
class SquaredError:
    """The loss (y − η)², whose expectation is Var y + (η − E y)²."""

    name = "squared_error"
    is_quadratic = True
    is_discrete = False

    def observed(self, y: Array, eta: Array) -> Array:
        return (y - eta) ** 2

    def expected(self, mean: Array, eta: Array) -> Array:
        return (eta - mean) ** 2


SQUARED_ERROR = SquaredError()


# The log losses of binomial and Poisson responses: their negative log-likelihoods under the canonical link.
#
# Both are A(η) − yη plus a term in y alone, where A is the cumulant function, so that E y = A′(η) and Var y = A″(η).
# Here η includes the row's offset. A fit's intercept + Φθ never does, so whoever scores it adds `offset`.


# e^η and e^−η stay finite and above 0 up to here.
MAX_ETA = 700.0
# A prediction of certainty has this η in place of infinity, so that it loses 0 where it is right, and not NaN.
CERTAIN = 1e100
INFINITE_LOSS = 1e50  # a log loss above this comes from such a prediction that may be wrong


class LogLoss:
    """A negative log-likelihood, with the derivatives that fitting it takes."""

    name: ClassVar[str] = "log_loss"
    is_quadratic: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = True
    family: ClassVar[str]

    @property
    def largest(self) -> float:
        """The largest possible response. The least is 0."""
        raise NotImplementedError

    def offset(self, inputs: Array) -> Array:
        """Return the known part of η at inputs (…, dim), as (…)."""
        return np.zeros(inputs.shape[:-1])

    def link(self, mean: Array) -> Array:
        """Return the η at which a response has this mean."""
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        """Return E y = A′(η)."""
        raise NotImplementedError

    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return y − A′(η) and A″(η), both to full relative accuracy where the mean is near a limit."""
        raise NotImplementedError

    def variance_slope(self, eta: Array) -> Array:
        """Return A‴(η)/A″(η), the slope of the log of the variance."""
        raise NotImplementedError

    def observed(self, y: Array, eta: Array) -> Array:
        raise NotImplementedError

    def expected(self, mean: Array, eta: Array) -> Array:
        """Return A(η) − mean·η."""
        raise NotImplementedError

    def variance(self, eta: Array) -> Array:
        """Return Var y = A″(η)."""
        return self.residual_and_variance(np.zeros(()), eta)[1]

    def entropy(self, eta: Array) -> Array:
        """Return the expected loss of the true η."""
        raise NotImplementedError

    def distribution(self, count: Array, mean: Array) -> Array:
        """Return P(y ≤ count) for a response with this mean."""
        raise NotImplementedError


@dataclass(frozen=True)
class BinomialLoss(LogLoss):
    """The loss of y successes in m trials, with A(η) = m·log(1 + e^η). It is the sum over the trials."""

    family = "binomial"
    trials: int = 1

    @property
    def largest(self) -> float:
        return self.trials

    def link(self, mean: Array) -> Array:
        return np.clip(special.logit(mean / self.trials), -CERTAIN, CERTAIN)

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):  # several times as fast as SciPy's expit
            return self.trials / (1 + np.exp(-eta))

    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(np.clip(eta, -MAX_ETA, MAX_ETA))
        failure = 1 / (1 + odds)
        success = odds * failure
        return y * failure - (self.trials - y) * success, self.trials * success * failure

    def variance_slope(self, eta: Array) -> Array:
        return -np.tanh(eta / 2)

    def observed(self, y: Array, eta: Array) -> Array:
        # A(η) − yη, in terms that do not cancel.
        return self.trials * np.log1p(np.exp(-np.abs(eta))) + np.maximum((self.trials - y) * eta, -y * eta)

    def expected(self, mean: Array, eta: Array) -> Array:
        return self.observed(mean, eta)

    def entropy(self, eta: Array) -> Array:
        return self.observed(self.mean(eta), eta)

    def distribution(self, count: Array, mean: Array) -> Array:
        chance = special.betainc(np.maximum(self.trials - count, 1), count + 1, 1 - mean / self.trials)
        return np.where(count < self.trials, chance, 1)


@dataclass(frozen=True)
class PoissonLoss(LogLoss):
    """The loss e^η − yη + log y! of a count, whose offset is the log of its exposure."""

    family = "poisson"
    exposure: Any = None  # an expression in the inputs

    @property
    def largest(self) -> float:
        return np.inf

    def offset(self, inputs: Array) -> Array:
        if self.exposure is None:
            return super().offset(inputs)
        exposure = evaluate(self.exposure, inputs, "family.exposure")
        if exposure.min() <= 0:
            raise SettingError(
                "family.exposure", f"reaches {exposure.min():g}. Keep it above 0 at every input."
            )
        return np.log(exposure)

    def link(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.maximum(np.log(mean), -CERTAIN)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = np.exp(np.clip(eta, -MAX_ETA, MAX_ETA))
        return y - mean, mean

    def variance_slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def observed(self, y: Array, eta: Array) -> Array:
        return np.exp(eta) - y * eta + special.gammaln(y + 1)

    def expected(self, mean: Array, eta: Array) -> Array:
        return np.exp(eta) - mean * eta

    def entropy(self, eta: Array) -> Array:
        # The sum over the counts, or for a large mean its asymptotic series. They meet to within 10⁻⁹.
        mean = np.exp(eta)
        large, counts = np.maximum(mean, 100), np.arange(220.0)
        found = np.log(2 * np.pi * np.e * large) / 2 - (1 / 12 + (1 / 24 + 19 / 360 / large) / large) / large
        losses = self.observed(counts, eta[mean < 100, None])
        found[mean < 100] = np.vecdot(np.exp(-losses), losses)
        return found

    def distribution(self, count: Array, mean: Array) -> Array:
        return special.pdtr(count, mean)


@dataclass(frozen=True)
class SquaredErrorOfMean:
    """The loss (y − μ̂)², for the mean μ̂ = A′(η) of a log loss. For one trial it is the Brier score."""

    of: LogLoss
    name = "squared_error"
    is_quadratic = False
    is_discrete = True

    def observed(self, y: Array, eta: Array) -> Array:
        return (y - self.of.mean(eta)) ** 2

    def expected(self, mean: Array, eta: Array) -> Array:
        predicted = self.of.mean(eta)
        return predicted * (predicted - 2 * mean)
