"""The exact law of a likelihood fit on a small or grouped fixed design, by listing what the responses can be.

The fit sees y only through the sufficient statistic Xᵀy. So its law is a list: for each value of that statistic,
its probability and the minimum that theory's own solver finds.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from biasvar._claims.estimators import LikelihoodOptimum
from biasvar._schema import Array
from biasvar.theory._likelihood import MAX_CONDITION, DesignStack, Objective, unit_mean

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


class NotEnumerable(Exception):
    """The law cannot be listed. The message says why, for the user."""


TOO_MANY = "the responses of this design have too many outcomes to list"


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """The values of the sufficient statistic, on a design whose equal rows are merged into groups."""

    phi: Array  # (groups, p)
    size: Array  # (groups,): the trials or the exposure
    y: Array  # (outcomes, groups): for each value, one of the responses that give it
    probability: Array  # (outcomes,)
    omitted: float  # a bound on the probability of the values that are left out


def outcomes_of(family: str, phi: Array, eta: Array, size: Array, intercept: bool) -> Outcomes:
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
class ListedFits:
    """An estimator's law at one path value, given that its estimate exists."""

    missing: float  # the probability that it does not
    probability: Array  # (outcomes,)
    intercept: Array  # (outcomes,)
    theta: Array  # (outcomes, p)
    likelihood: Array  # (outcomes,): Σ mA(η) − yη at the fit
    # Whether the lasso's penalty is ever exactly balanced at a 0, so that rounding decides what is selected.
    borderline: Array  # (p,)


def listed_fits(
    statement: LikelihoodOptimum, family: str, outcomes: Outcomes, n: int, constant: int | None, units: Array
) -> list[ListedFits]:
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
        found[point] = ListedFits(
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
