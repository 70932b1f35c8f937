"""The way into theory for binomial and Poisson responses. No law of additive noise holds for them.

Exact values exist only where `_enumeration` can list a fit's law. Like the simulation's means, they are taken over
the data sets on which the estimate exists, and `separation` is the probability of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from biasvar._claims import Claim, Conditions, Facts, Known, Statement
from biasvar._claims.estimators import LikelihoodOptimum, OnStandardized, stated_likelihood
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array
from biasvar.theory._directions import column_spreads
from biasvar.theory._enumeration import MAX_NUMBERS, ListedFits, NotEnumerable, listed_fits, outcomes_of
from biasvar.theory._likelihood import cumulant, unit_mean
from biasvar.theory._theory import Theory

# The most predictions that theory makes of one estimator. Beyond that, only its coefficients have exact values.
MAX_PREDICTIONS = 5 * 10**7
# A smaller chance that the estimate does not exist changes no exact value.
NEVER = 1e-12


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The laws of the responses of some designs, worked out from η alone. Arrays are (designs, n)."""

    family: str
    phi: Array
    eta: Array  # without the log of the exposure
    size: Array  # the trials or the exposure

    @property
    def is_binary(self) -> bool:
        return self.family == "binomial" and self.size.flat[0] == 1

    @lazy
    def mean(self) -> Array:
        return self.size * unit_mean(self.family, self.eta)

    @lazy
    def variance(self) -> Array:
        return self.mean * (1 - self.mean / self.size) if self.family == "binomial" else self.mean

    def bounded_spread(self, y: Array) -> tuple[Array, Array]:
        """Return a term within ±1 for each of y (designs, responses, n), which has mean 0, and its variance.

        It is (E cos z − cos z)/2 for z = (y − μ)/√(1 + Var y), which grows like z² at first, and whose moments
        the characteristic function gives.
        """
        frequency = 1 / np.sqrt(1 + self.variance)
        first, second = self._mean_cosine(frequency), self._mean_cosine(2 * frequency)
        terms = (first[:, None] - np.cos(frequency[:, None] * (y - self.mean[:, None]))) / 2
        return terms, np.maximum((1 + second) / 2 - first**2, 0) / 4

    def _mean_cosine(self, frequency: Array) -> Array:
        """Return E cos(frequency·(y − μ))."""
        real, imaginary = -2 * np.sin(frequency / 2) ** 2, np.sin(frequency)  # of e^(i·frequency) − 1
        if self.family == "poisson":
            return np.exp(self.mean * real) * np.cos(self.mean * (imaginary - frequency))
        p = self.mean / self.size
        log_length, angle = np.log1p(2 * p * (1 - p) * real) / 2, np.arctan2(p * imaginary, 1 + p * real)
        return np.exp(self.size * log_length) * np.cos(self.size * (angle - p * frequency))


def rows_of(facts: Facts, given: Conditions) -> Rows:
    """Return the laws of the responses under these conditions."""
    assert given.eta is not None and given.offset is not None
    size = facts.family.trials * np.exp(given.offset)
    return Rows(family=facts.family.kind, phi=given.phi, eta=given.eta - given.offset, size=size)


def units_of(statements: Sequence[Statement], phi: Array) -> Array:
    """Return what the estimator divides each column by before its fit, as (designs, p)."""
    standardizes = any(isinstance(each, OnStandardized) for each in statements)
    return column_spreads(phi) if standardizes else np.ones_like(phi[:, 0])


@dataclass(frozen=True, kw_only=True)
class ListedLaw:
    """The law of a fit's metrics at one path value, given that it exists."""

    missing: float  # the probability that it does not
    omitted: float  # a bound on the probability of the outcomes that are not listed
    probability: Array  # (outcomes,)
    values: dict[str, Array]  # of each outcome, for the metrics that are means
    others: dict[str, Array]  # the exact values of the other metrics


class LikelihoodTheory(Theory):
    """All that theory says of one problem with binomial or Poisson responses."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._outcomes, self._listed = Memo(), Memo()

    def known(
        self, claim: Claim | None, statements: Sequence[Statement], size: int, with_covariance: bool = False
    ) -> Known:
        note = np.zeros(size, dtype=int)
        if isinstance(laws := self.listed(statements), str):
            return Known(note=note)
        exact = [
            {name: law.probability @ each for name, each in law.values.items()}
            | law.others
            | {"separation": np.array(law.missing)}
            for law in laws
        ]
        values = {name: np.array([each[name] for each in exact]) for name in exact[0]}
        return Known(values=values, note=note, is_partial=bool(values["separation"].max() > NEVER))

    def limits(self, claim: Claim | None) -> Known:
        return Known()

    def listed(self, statements: Sequence[Statement]) -> list[ListedLaw] | str:
        """Return an estimator's law at each path value, or else the reason why it cannot be listed."""
        if not (statement := stated_likelihood(tuple(statements))):
            return "the estimator is tuned, or does not say which likelihood it maximises"
        if not self.facts.fixed:
            return "on a random design, a likelihood fit has no exact law"
        units = units_of(statements, self.facts.fixed.phi)[0]
        return self._listed.get(statement, partial(self._list, statement, units))

    def _list(self, statement: LikelihoodOptimum, units: Array) -> list[ListedLaw] | str:
        facts, intercept = self.facts, statement.intercept
        assert facts.fixed
        rows = rows_of(facts, facts.fixed)
        try:
            outcomes = self._outcomes.get(
                intercept, lambda: outcomes_of(rows.family, rows.phi[0], rows.eta[0], rows.size[0], intercept)
            )
            constant = facts.constant.column if facts.constant else None
            with np.errstate(all="ignore"):  # a trial step may overflow, and is then halved
                path = listed_fits(statement, rows.family, outcomes, facts.n, constant, units)
        except NotEnumerable as reason:
            return str(reason)
        # With `normal`, the simulation scores on the whole population, and a mean over the points is not that.
        predicts = not facts.test.normal and len(outcomes.y) * len(path) * facts.test.count <= MAX_PREDICTIONS
        laws = []
        for fits in path:
            values, others = _of_coefficients(fits, statement, facts)
            if predicts:
                losses, parts = _of_predictions(fits, facts)
                values, others = values | losses, others | parts
            laws.append(
                ListedLaw(
                    missing=fits.missing,
                    omitted=outcomes.omitted,
                    probability=fits.probability,
                    values=values,
                    others=others,
                )
            )
        return laws


def _of_coefficients(
    fits: ListedFits, statement: LikelihoodOptimum, facts: Facts
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return each outcome's value of the metrics that are means, and the exact values of the others."""
    theta, chances = fits.theta, fits.probability
    mean = chances @ theta
    covariance = (theta - mean).T * chances @ (theta - mean)
    values = {"norm2": np.vecdot(theta, theta)}
    others = {
        "covariance": covariance,
        "coef_variance": covariance.diagonal(),
        "variance": covariance.trace(),
        "selection_rate": np.where(fits.borderline, np.nan, chances @ (theta != 0)),
    }
    if facts.family.kind == "binomial":  # that of counts has Σ log y!, which the statistic does not tell
        values["train_error"] = fits.likelihood / facts.n
    if facts.truth.has_targets:
        values["bias"] = errors = theta - facts.truth.targets(statement.intercept)
        values["mse"], others["bias2"] = np.vecdot(errors, errors), np.sum((chances @ errors) ** 2)
    return values, others


def _of_predictions(fits: ListedFits, facts: Facts) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return each outcome's losses at the test points, beyond those of the truth, and the parts of their means."""
    test, family, chances = facts.test, facts.family.kind, fits.probability
    assert test.eta is not None and test.offset is not None
    size, true_eta = facts.family.trials * np.exp(test.offset), test.eta - test.offset
    true_mean = unit_mean(family, true_eta)

    def log_loss(eta: Array) -> Array:
        excess = cumulant(family, eta) - cumulant(family, true_eta) - true_mean * (eta - true_eta)
        return excess @ (size * test.weights)

    def squared_error(mean: Array) -> Array:
        return (mean - true_mean) ** 2 @ (size**2 * test.weights)

    found, average = np.empty((2, len(chances))), np.zeros(test.count)
    step = max(MAX_NUMBERS // (8 * test.count), 1)
    for part in (slice(start, start + step) for start in range(0, len(chances), step)):
        eta = fits.intercept[part, None] + fits.theta[part] @ test.phi.T
        mean = unit_mean(family, eta)
        found[:, part] = log_loss(eta), squared_error(mean)
        average += chances[part] @ mean
    bias = log_loss(chances @ fits.intercept + test.phi @ (chances @ fits.theta))
    parts = {
        "log_loss_bias": bias,
        "log_loss_variance": chances @ found[0] - bias,
        "pred_bias2": squared_error(average),
        "pred_variance": chances @ found[1] - squared_error(average),
    }
    return {"log_loss": found[0], "pred_error": found[1]}, parts
