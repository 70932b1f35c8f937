"""The exact laws of binomial and Poisson responses, and of likelihood fits to them.

A likelihood fit sees y only through the sufficient statistic Xᵀy. So on a small or grouped fixed design its law is a
list: for each value of that statistic, its probability and the minimum that theory's own solver finds. Elsewhere it
has no exact values. Like the simulation's means, they are taken over the data sets on which the estimate exists, and
`separation` is the probability of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from biasvar._claims.estimators import Claim, LikelihoodOptimum, Statement, stated
from biasvar._claims.facts import Conditions, Facts, FamilyFacts, Known, TestPoints
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array
from biasvar.theory._glm_objective import MAX_CONDITION, DesignStack, Objective, cumulant, unit_mean
from biasvar.theory._svd import column_units
from biasvar.theory._theory import Theory

# The most fits that theory makes of one estimator: one for each value of the statistic and of the path.
MAX_FITS = 20_000
# The most numbers in one array, which also bounds the work for a single path value.
MAX_NUMBERS = 2_000_000
# Values of the statistic that are less likely are left out, which makes the list of a count finite.
NEGLIGIBLE = 1e-17
# Values of the statistic are the same if they agree to this share of the largest term.
SAME = 2.0**-44
# Theory's own fits must meet their conditions to this many standard deviations of the score.
ACCURACY = 1e-10
# Beyond this, rounding may move a correct fit by more than the checks allow.
MAX_FLATNESS = 1e8
# Outcomes that are together less likely than this may be in doubt.
UNSEEN = 1e-12
# Firth's objective is also minimised from this multiple of its first minimum, to find any other.
FURTHER_OUT = 3.0
# Newton's steps after which most likelihoods that have a maximum are near it.
FIRST_STEPS = 10
# The most predictions that theory makes of one estimator. Beyond that, only its coefficients have exact values.
MAX_PREDICTIONS = 5 * 10**7
# A smaller chance that the estimate does not exist changes no exact value.
NEVER = 1e-12

TOO_MANY = "the responses of this design have too many outcomes to list"


class ResponseLaw:
    """The law of the response at each row of some designs (designs, n), or at each test point, from η alone."""

    def __init__(self, family: FamilyFacts, given: Conditions | TestPoints) -> None:
        assert given.eta is not None and given.offset is not None
        self.family = family.kind
        self.eta = given.eta - given.offset  # without the log of the exposure
        self.size = family.trials * np.exp(given.offset)  # the trials or the exposure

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


class NotEnumerable(Exception):
    """The law cannot be listed. The message says why, for the user."""


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """The values of the sufficient statistic, on a design whose equal rows are merged into groups."""

    phi: Array  # (groups, p)
    size: Array  # (groups,): the trials or the exposure
    y: Array  # (outcomes, groups): for each value, one of the responses that give it
    probability: Array  # (outcomes,)
    omitted: float  # a bound on the probability of the values that are left out


def _outcomes_of(family: str, phi: Array, eta: Array, size: Array, intercept: bool) -> Outcomes:
    """Return the law of Φᵀy, and of Σy if the intercept is free, by adding one group after another."""
    rows, group = np.unique(np.column_stack([phi, eta]), axis=0, return_inverse=True)
    phi, eta, size = rows[:, :-1], rows[:, -1], np.bincount(group.ravel(), size)
    x = np.column_stack([np.ones(len(phi)), phi]) if intercept else phi
    x = x / np.maximum(np.abs(x).max(axis=0), np.finfo(float).tiny)
    y, probability, omitted = np.zeros((1, 0)), np.ones(1), 0.0
    for done in range(1, len(x) + 1):
        counts, chances = _law_of_a_group(family, eta[done - 1], size[done - 1])
        if len(y) * len(counts) * max(done, x.shape[1]) > MAX_NUMBERS:
            raise NotEnumerable(TOO_MANY)
        y = np.column_stack([np.repeat(y, len(counts), axis=0), np.tile(counts, len(y))])
        keys = np.round(y @ x[:done] / (SAME * 2.0 ** np.ceil(np.log2(1 + y.sum(axis=1).max()))))
        order = np.lexsort(keys.T)
        firsts = np.flatnonzero(np.append(True, np.diff(keys[order], axis=0).any(axis=1)))
        probability = np.add.reduceat(np.outer(probability, chances).ravel()[order], firsts)
        kept = probability > NEGLIGIBLE
        omitted += probability[~kept].sum() + NEGLIGIBLE * len(counts)
        y, probability = y[order[firsts[kept]]], probability[kept]
        if len(y) > MAX_FITS:
            raise NotEnumerable(TOO_MANY)
    return Outcomes(phi=phi, size=size, y=y, probability=probability / probability.sum(), omitted=omitted)


def _law_of_a_group(family: str, eta: float, size: float) -> tuple[Array, Array]:
    """Return the counts that a group can have, and their probabilities."""
    mean = size * float(unit_mean(family, np.array(eta)))
    reach = 10 * np.sqrt(mean) + 30  # by Bernstein's inequality, less than 1e-19 lies beyond
    if reach > MAX_FITS:
        raise NotEnumerable(TOO_MANY)
    counts = np.arange(max(np.floor(mean - reach), 0), np.ceil(mean + reach))
    log_chances = counts * eta - special.gammaln(counts + 1)
    if family == "binomial":
        log_chances -= special.gammaln(np.maximum(size - counts, -1) + 1)  # infinite beyond the trials
    else:
        log_chances += counts * np.log(size)
    chances = special.softmax(log_chances)
    return counts[chances > NEGLIGIBLE], chances[chances > NEGLIGIBLE]


@dataclass(frozen=True, kw_only=True)
class _ListedFits:
    """An estimator's law at one path value, given that its estimate exists."""

    missing: float  # the probability that it does not
    probability: Array  # (outcomes,)
    intercept: Array  # (outcomes,)
    theta: Array  # (outcomes, p)
    likelihood: Array  # (outcomes,): Σ mA(η) − yη at the fit
    # Whether the lasso's penalty is ever exactly balanced at a 0, so that rounding decides what is selected.
    borderline: Array  # (p,)


def _listed_fits(
    statement: LikelihoodOptimum, family: str, outcomes: Outcomes, n: int, constant: int | None, units: Array
) -> list[_ListedFits]:
    """Return the law at each path value, of a fit to the columns over their `units`.

    A free intercept takes the place of the `constant` column.
    """
    used = np.arange(outcomes.phi.shape[1]) != (constant if statement.intercept else None)
    if not used.any():
        raise NotEnumerable("the fit has no slopes")
    columns = DesignStack(
        family, (outcomes.phi / units)[None, :, used], outcomes.size[None], statement.intercept
    )
    count, width = len(outcomes.y), columns.x.shape[-1]
    if count * len(statement.alphas) > MAX_FITS or outcomes.y.size * width > MAX_NUMBERS:
        raise NotEnumerable(TOO_MANY)
    found, beta = {}, np.zeros((count, width))
    # The strongest penalty comes first, and each fit starts from the one before.
    objectives = Objective.along_path(statement, columns, outcomes.y, n)
    for point in np.argsort(-statement.alphas):
        objective = objectives[point]
        if columns.condition[0] > MAX_CONDITION or (columns.rank[0] < width and not objective.l2):
            raise NotEnumerable("the design's columns are dependent, or nearly so")
        is_plain = not (objective.l1 or objective.l2 or objective.firth)
        guess = objective.minimum(beta, FIRST_STEPS) if is_plain else beta
        exists = objective.exists(guess, statement.correct_intercept)
        if not exists.any():
            raise NotEnumerable("no responses on this design have an estimate")
        objective, chances = replace(objective, y=outcomes.y[exists]), outcomes.probability[exists]
        fit = beta[exists] = _minimum(objective, beta[exists], chances)
        plain = Objective(columns=columns, y=objective.y)
        if statement.correct_intercept:
            fit = plain.with_best_intercept(fit)
        theta, borderline = np.zeros((len(fit), len(used))), np.zeros(len(used), dtype=bool)
        theta[:, used] = fit[:, columns.is_slope]
        is_tied = (np.abs(objective.score(fit)) >= objective.l1 * (1 - 1e-7)) & (
            np.abs(fit) * np.abs(columns.x[0]).max(axis=0) < 1e-7
        )
        borderline[used] = (chances @ is_tied)[columns.is_slope] > UNSEEN
        found[point] = _ListedFits(
            missing=float(outcomes.probability[~exists].sum()),
            probability=chances / chances.sum(),
            intercept=fit[:, 0] * statement.intercept - theta[:, used] @ columns.centre[0],
            theta=theta / units,
            likelihood=plain.value(fit),
            borderline=borderline,
        )
    return [found[point] for point in range(len(found))]


def _minimum(objective: Objective, start: Array, chances: Array) -> Array:
    """Return each outcome's minimum, once it is sure to be one, and as far as can be told the only one."""
    beta = objective.minimum(start)
    gaps = objective.gaps(beta)
    if chances @ ~(np.abs(objective.flatness(beta)) < MAX_FLATNESS) > UNSEEN:
        raise NotEnumerable("for some responses the objective is so flat that rounding decides its minimum")
    if not np.all(gaps.size <= ACCURACY * gaps.sd):
        raise NotEnumerable("theory's own solver does not converge on this design")
    if objective.firth:
        distance = np.abs(objective.columns.eta(objective.minimum(FURTHER_OUT * beta) - beta)).max(axis=-1)
        if chances @ ~(distance < 1e-6) > UNSEEN:
            raise NotEnumerable(
                "for some responses on this design, Firth's objective has more than one minimum"
            )
    return beta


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

    def _work_out(
        self, claim: Claim | None, statements: Sequence[Statement], size: int, with_covariance: bool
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
        if not (statement := stated(statements, LikelihoodOptimum)):
            return "the estimator is tuned, or does not say which likelihood it maximises"
        if not self.facts.fixed:
            return "on a random design, a likelihood fit has no exact law"
        units = column_units(self.facts.fixed.phi, statement.standardized)[0]
        return self._listed.get(statement, partial(self._list, statement, units))

    def _list(self, statement: LikelihoodOptimum, units: Array) -> list[ListedLaw] | str:
        facts, intercept = self.facts, statement.intercept
        assert facts.fixed
        rows, phi = ResponseLaw(facts.family, facts.fixed), facts.fixed.phi[0]
        try:
            outcomes = self._outcomes.get(
                intercept, lambda: _outcomes_of(rows.family, phi, rows.eta[0], rows.size[0], intercept)
            )
            constant = facts.constant.column if facts.constant else None
            with np.errstate(all="ignore"):  # a trial step may overflow, and is then halved
                path = _listed_fits(statement, rows.family, outcomes, facts.n, constant, units)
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
    fits: _ListedFits, statement: LikelihoodOptimum, facts: Facts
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


def _of_predictions(fits: _ListedFits, facts: Facts) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return each outcome's losses at the test points, beyond those of the truth, and the parts of their means."""
    test, family, chances = facts.test, facts.family.kind, fits.probability
    truth = ResponseLaw(facts.family, test)
    size, true_eta, true_mean = truth.size, truth.eta, unit_mean(family, truth.eta)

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
