"""Common mistakes in an estimator, and the one search that finds which of them a model made.

A mistake is named only if, once made on purpose, it reproduces the model's fits. Each kind of claim has a list of
mistakes below, from the simplest to the most involved. To add one, give its words and its misfit in such a list.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Generic, Protocol, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from biasvar._claims import (
    Claim,
    GeneralisedClaim,
    Kernel,
    KernelClaim,
    NeighborsClaim,
    RidgeClaim,
    SplineClaim,
    TikhonovClaim,
)
from biasvar._claims.estimators import ROBUST_KINDS, NetOptimum, Optimum, SteinRule
from biasvar._schema import Array
from biasvar.testing._claim import (
    ROUNDING_UNIT,
    affine_map,
)
from biasvar.testing._trials import (
    ClaimTrial,
    IntervalTrial,
    OptimumTrial,
)

# A mistake accounts for a mismatch if it leaves no more than this share of it, as an iterative solver may.
LEFT_OVER = 0.02
SEARCH_POINTS, SEARCH_ROUNDS = 41, 9
SCALINGS: dict[str, Callable[[Array], Array]] = {
    "standard deviation": lambda phi: phi.std(axis=0),
    "root mean square": lambda phi: np.sqrt((phi**2).mean(axis=0)),
    "range": lambda phi: np.ptp(phi, axis=0),
    "largest magnitude": lambda phi: np.abs(phi).max(axis=0),
}
INTERCEPTS = {
    "free": "the model fits a free intercept, and the claim has none (add 'intercept': True to the claim)",
    "none": "the model fits no intercept, and the claim has a free one",
    "penalised": "a penalised intercept: it is shrunk like the coefficient of a column of ones",
    "uncentred": "the intercept is the mean of y, but the columns are not centred",
    "unshifted": "the intercept is the mean of y, without subtracting the columns' means times the coefficients",
}
# Factors on a penalty, which may depend on the number of rows.
COUNTS: dict[str, Callable[[int], float]] = {
    "": lambda n: 1,
    "multiplied by n, as when the loss is a mean over rows and not a sum": lambda n: n,
    "divided by n": lambda n: 1 / n,
    "multiplied by n − 1": lambda n: n - 1,
    "divided by n − 1": lambda n: 1 / (n - 1),
}
LASSO_FACTORS: dict[str, Callable[[int], float]] = {
    "doubled": lambda n: 2,
    "halved, as when the squared error has no ½": lambda n: 0.5,
    "divided by n, as when the loss is a sum over rows and not a mean": lambda n: 1 / n,
    "divided by 2n, as when the loss is the plain sum of squares": lambda n: 0.5 / n,
    "multiplied by n": lambda n: n,
}
# A mistake that makes the rows' standard deviations this power of the claimed ones.
SCALE_POWERS = {
    0.0: "the model weighs all rows alike",
    0.5: "each squared residual gets the square root of its weight, as when 1/scale is taken for 1/scale²",
    2.0: "each squared residual gets the square of its weight, as when the rows are multiplied by the weights",
    -1.0: "each row gets the inverse of its weight",
}


class Measured(Protocol):
    """What the search needs of a trial: its design's name, its error, and the error that it is allowed."""

    @property
    def name(self) -> str: ...
    @property
    def mismatch(self) -> float: ...
    @property
    def allowed(self) -> float: ...


T = TypeVar("T", bound=Measured)


@dataclass(frozen=True)
class Mistake(Generic[T]):
    """A mistake in words, and the error that is left in a trial once the mistake is made on purpose."""

    words: str | Callable[[Sequence[T]], str]  # a function gets the trials that the mistake reproduces
    misfit: Callable[[T], float]


def likeliest(mistakes: Iterable[Mistake[T]], trials: Sequence[T]) -> str:
    """Return the simplest mistake that reproduces the most failed trials, or "" if none reproduces over half."""
    wrong = [trial for trial in trials if trial.mismatch > trial.allowed]
    best: Mistake[T] | None = None
    explained: list[T] = []
    least = np.inf
    for mistake in mistakes if wrong else ():
        found, excess = _reproduced(mistake, wrong, needed=max(len(explained), len(wrong) // 2 + 1))
        # A later mistake is more involved, so it must do clearly better.
        if found and (len(found) > len(explained) or excess < least / 2):
            best, explained, least = mistake, found, excess
        if len(explained) == len(wrong) and least <= 1:
            break
    if best is None:
        return ""
    words = best.words if isinstance(best.words, str) else best.words(explained)
    rest = ", ".join(trial.name for trial in wrong if trial not in explained)
    return f"{words}. That does not account for: {rest}" if rest else words


def _reproduced(mistake: Mistake[T], trials: Sequence[T], needed: int) -> tuple[list[T], float]:
    """Return the trials that the mistake reproduces, if enough, and its worst misfit over what is allowed."""
    found, excess = [], 0.0
    for done, trial in enumerate(trials, start=1):
        misfit = mistake.misfit(trial)
        if misfit <= max(trial.allowed, LEFT_OVER * trial.mismatch) < np.inf:
            found.append(trial)
            excess = max(excess, misfit / max(trial.allowed, ROUNDING_UNIT))
        if len(found) + len(trials) - done < needed:
            return [], np.inf
    return found, excess


def _minimiser(misfits: Callable[[Array], ArrayLike], reach: float) -> float:
    """Return the number within ±reach that has the least misfit, from ever finer grids."""
    centre = 0.0
    for _ in range(SEARCH_ROUNDS):
        grid = centre + np.linspace(-reach, reach, SEARCH_POINTS)
        found = np.asarray(misfits(grid))
        centre, reach = float(grid[found.argmin()]), grid[1] - grid[0]
        if found.max() <= 1.1 * found.min():  # flat, so a finer search gains nothing
            break
    return centre


def _misfits(trial: ClaimTrial, claim: Claim, scaling: str = "", intercept: str = "") -> Array:
    """Return how far the model is from each value on another claim's path.

    `scaling` and `intercept` name further mistakes to make, from `SCALINGS` and `INTERCEPTS`. The intercept may
    also be "centred", by the plain means of y and of the columns.
    """
    scales = column_scales(scaling, trial.phi) if scaling else 1.0
    phi, rows, level = trial.phi / scales, trial.rows / scales, np.zeros((1, 1))
    if intercept:
        claim = replace(claim, intercept=intercept in ("free", "unshifted"))
    if intercept == "penalised":
        phi, rows = (np.column_stack([each, np.ones(len(each))]) for each in (phi, rows))
    if intercept == "unshifted":
        rows = rows + phi.mean(axis=0)
    if intercept == "centred":
        phi, rows = phi - phi.mean(axis=0), rows - phi.mean(axis=0)
    if intercept in ("centred", "uncentred"):
        level = trial.y.mean(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        predictions = level + affine_map(claim, trial.sigma, phi, rows)(trial.y - level)
        return np.nan_to_num(trial.size_of(predictions - trial.predictions), nan=np.inf)


def column_scales(scaling: str, phi: Array) -> Array:
    scales = SCALINGS[scaling](phi)
    return np.where(scales > 0, scales, 1)


def scaling_words(scaling: str) -> str:
    return f"hidden scaling: each column is divided by its {scaling} before the fit"


def _factor_words(factor: float) -> str:
    return f"off by a relative {factor - 1:+.2g}" if abs(factor - 1) < 0.01 else f"multiplied by {factor:.4g}"


# Ridge, and the other estimators that filter the design's directions


def linear_mistakes(claim: Claim, sigma: float | None) -> Iterator[Mistake[ClaimTrial]]:
    """Yield every combination of a wrong intercept, a hidden scaling and a wrong penalty, fewest changes first."""
    intercepts = [name for name in INTERCEPTS if name != ("free" if claim.intercept else "none")]
    if not isinstance(claim, RidgeClaim):  # other claims may fix the number of columns
        intercepts.remove("penalised")
    changes = itertools.product(["", *intercepts], ["", *SCALINGS], ["", "none", "other"])
    for intercept, scaling, penalty in sorted(changes, key=lambda each: -each.count(""))[1:]:
        yield _combined_mistake(intercept, scaling, penalty, sigma)


def _combined_mistake(intercept: str, scaling: str, penalty: str, sigma: float | None) -> Mistake[ClaimTrial]:
    """Return these mistakes made together. The penalty is as claimed (""), "none", or some "other" one."""

    def misfits(trial: ClaimTrial, factors: Array) -> Array:
        return _misfits(
            trial, _with_penalty(trial.claim, factors) if penalty else trial.claim, scaling, intercept
        )

    @cache
    def best_factor(trial: ClaimTrial) -> float:
        return float(np.exp(_minimiser(lambda logs: misfits(trial, np.exp(logs)), reach=30)))

    def misfit(trial: ClaimTrial) -> float:
        if penalty != "other":
            return float(misfits(trial, np.zeros(1))[0])
        least, *far = misfits(trial, best_factor(trial) * np.array([1, 0.1, 10]))
        # Where a far larger or smaller penalty does as well, the fits say nothing about it.
        return float(least) if min(far) > 2 * least + trial.allowed else np.inf

    def words(trials: Sequence[ClaimTrial]) -> str:
        parts = [INTERCEPTS[intercept]] if intercept else []
        if scaling:
            parts.append(scaling_words(scaling))
        if penalty == "none":
            parts.append("the model is plain least squares, with no penalty")
        if penalty == "other":
            parts.append(_penalty_words(trials, np.array([best_factor(trial) for trial in trials]), sigma))
        return "; and ".join(parts)

    return Mistake(words, misfit)


def _has_penalty(claim: Claim) -> bool:
    return isinstance(claim, TikhonovClaim) or (
        isinstance(claim, RidgeClaim) and claim.unit != "df" and bool(claim.values[0])
    )


def _with_penalty(claim: Claim, factors: Array) -> Claim:
    """Return the claim with its own penalty times each factor, or else ridge with the factors as α."""
    if isinstance(claim, TikhonovClaim) and factors.all():
        return replace(claim, alphas=claim.alphas * factors)
    if isinstance(claim, RidgeClaim) and _has_penalty(claim):
        return replace(claim, values=claim.values * factors)
    return RidgeClaim(intercept=claim.intercept, unit="alpha", values=factors)


def _penalty_words(trials: Sequence[ClaimTrial], factors: Array, sigma: float | None) -> str:
    # Factors count as equal when they differ by little beside their distance from 1.
    """Describe the factors by which the penalty is off in these trials, by a familiar slip if one explains them."""
    slack = 1e-3 * min(np.abs(np.log(factors)).max(), 1)
    steady = {
        words: float(np.median(ratios))
        for words, count in COUNTS.items()
        if np.ptp(np.log(ratios := factors / [count(max(len(trial.phi), 2)) for trial in trials])) <= slack
    }
    low, high = factors.min(), factors.max()
    if not _has_penalty(trials[0].claim):
        return f"the model is ridge with α = {low:.6g}" + (
            "" if "" in steady else f" to {high:.6g}, by design"
        )
    if not steady:
        return f"the penalty varies with the design, from {low:.6g} to {high:.6g} times the claimed one"
    known = {"": 1.0}
    if sigma:
        known["multiplied by σ², as when α is taken for λ (α = σ²λ)"] = sigma**2
        known["divided by σ², as when λ is taken for α (α = σ²λ)"] = sigma**-2
    known |= {
        "doubled, as when only the squared error has a ½": 2,
        "halved, as when only the penalty has a ½": 0.5,
    }
    for (counted, rest), (named, value) in itertools.product(steady.items(), known.items()):
        if (counted or named) and abs(np.log(rest / value)) <= slack:
            return "the penalty is " + ", and ".join(filter(None, [counted, named]))
    counted, rest = next(iter(steady.items()))
    words = "the penalty is " + ", and ".join(filter(None, [counted, _factor_words(rest)]))
    is_plain = sigma or (abs(rest - 1) < 0.01 and not counted)
    return words + ("" if is_plain else "; if that is σ² or 1/σ², then λ and α = σ²λ are confused")


# Smoothers, and generalised least squares

Change = Callable[[ClaimTrial], Claim]  # gives the claim that the model meets instead


def smoother_mistakes(trial: ClaimTrial) -> Iterator[Mistake[ClaimTrial]]:
    """Yield a smoother's mistakes. Any number that one needs is found on this one failed trial."""
    if isinstance(trial.claim, GeneralisedClaim) and trial.claim.intercept:
        words = "the columns and y are centred by their plain means, not by their weighted ones"
        yield _meets(words, _with(), intercept="centred")
    for words, change in _changed_settings(trial):
        yield _meets(words, change)
    if isinstance(trial.claim, KernelClaim):
        words = "the model subtracts the mean of y before the fit, and the claim does not"
        yield _meets(words, _with(), intercept="uncentred")
    yield Mistake(
        "the model matches the claim at its own rows, but not elsewhere. "
        "A smoothing spline, for one, must go on as a straight line beyond the data",
        lambda each: float(each.size_of((each.predictions - each.expected)[:, : len(each.phi)])),
    )


def _meets(words: str, change: Change, intercept: str = "") -> Mistake[ClaimTrial]:
    """Return the mistake of a model that meets the changed claim."""
    return Mistake(words, lambda trial: float(_misfits(trial, change(trial), intercept=intercept)[0]))


def _with(**settings: object) -> Change:
    """Return the change that gives a claim these settings."""
    return lambda trial: replace(trial.claim, **settings)  # type: ignore[arg-type]


def _times(setting: str, factor: Callable[[int], float]) -> Change:
    """Return the change that multiplies a setting by a factor, which may depend on n."""
    return lambda trial: _with(**{setting: getattr(trial.claim, setting) * factor(len(trial.phi))})(trial)


def _nearest(trial: ClaimTrial, change: Callable[[float], Change]) -> float:
    """Return the number whose change leaves the least misfit."""
    return _minimiser(lambda grid: [_misfits(trial, change(value)(trial))[0] for value in grid], reach=10)


def _wrong_size(trial: ClaimTrial, setting: str, words: str) -> tuple[str, Change]:
    """Find the factor on a setting that best reproduces the trial."""

    def change(log: float) -> Change:
        return _times(setting, lambda n: np.exp(log))

    log = _nearest(trial, change)
    return f"{words} is {_factor_words(np.exp(log))}", change(log)


def _wrong_penalties(trial: ClaimTrial, setting: str) -> Iterator[tuple[str, Change]]:
    yield from (
        (f"the penalty is {words}", _times(setting, count)) for words, count in COUNTS.items() if words
    )
    yield _wrong_size(trial, setting, "the penalty")


def _changed_settings(trial: ClaimTrial) -> Iterator[tuple[str, Change]]:
    """Yield each setting that the claimed kind of smoother may have wrong, in words and as a change."""
    match claim := trial.claim:
        case KernelClaim(kernel="polynomial"):
            yield from _wrong_penalties(trial, "alphas")
            for degree in range(max(int(claim.parameter) - 1, 1), int(claim.parameter) + 2):
                yield f"the kernel's degree is {degree}", _with(parameter=degree)
        case KernelClaim():
            yield from _wrong_penalties(trial, "alphas")
            words, change = _wrong_size(trial, "parameter", "the width")
            yield (
                f"{words} (the rbf kernel's gamma is 1/(2·width²))" if claim.kernel == "rbf" else words,
                change,
            )
            for kernel in set(get_args(Kernel)) - {"polynomial", claim.kernel}:
                yield f"the kernel is {kernel}", _with(kernel=kernel)
        case SplineClaim(unit="alpha"):
            yield from _wrong_penalties(trial, "values")
        case SplineClaim():
            for more in (1, -1, 2):
                yield (
                    f"the spline has {claim.values[0] + more:g} degrees of freedom",
                    _with(values=claim.values + more),
                )
        case NeighborsClaim():
            for count in range(1, len(trial.phi) + 1):
                yield f"the model averages {count} neighbours", partial(_with_neighbors, count)
        case GeneralisedClaim():
            yield from _generalised_mistakes(trial, claim)


def _with_neighbors(count: int, trial: ClaimTrial) -> Claim:
    return NeighborsClaim(counts=np.array([min(count, len(trial.phi))]))


def _generalised_mistakes(trial: ClaimTrial, claim: GeneralisedClaim) -> Iterator[tuple[str, Change]]:
    yield INTERCEPTS["none" if claim.intercept else "free"], _with(intercept=not claim.intercept)
    for power, words in SCALE_POWERS.items():
        yield words, partial(_with_scale_power, power, claim.rho)
    yield "the model assumes independent noise of one size", partial(_with_scale_power, 0.0, 0.0)
    if claim.alphas[0]:
        yield from _wrong_penalties(trial, "alphas")
    angle = _nearest(trial, lambda angle: _with(rho=np.tanh(angle / 2)))
    yield f"the model assumes rho = {round(np.tanh(angle / 2), 5) + 0.0:g}", _with(rho=np.tanh(angle / 2))


def _with_scale_power(power: float, rho: float, trial: ClaimTrial) -> Claim:
    claim = trial.claim
    assert isinstance(claim, GeneralisedClaim)
    return replace(claim, rho=rho, scale=lambda inputs: claim.scale(inputs) ** power)


# The lasso and its relatives


def optimum_mistakes(optimum: Optimum, trial: OptimumTrial) -> Iterator[Mistake[OptimumTrial]]:
    """Yield the mistakes of a fit that its optimum defines. An unfamiliar penalty is found on this one trial."""

    def meets(words: str, other: Optimum) -> Mistake[OptimumTrial]:
        return Mistake(words, lambda each: each.miss(other))

    yield meets(
        INTERCEPTS["none" if optimum.intercept else "free"], replace(optimum, intercept=not optimum.intercept)
    )
    if isinstance(optimum, SteinRule):
        yield meets(
            f"the model has 'positive': {not optimum.positive}",
            replace(optimum, positive=not optimum.positive),
        )
        return
    for words, factor in LASSO_FACTORS.items():
        yield Mistake(f"the penalty is {words}", partial(_miss_with_penalty, optimum, factor))
    for scaling in SCALINGS:
        yield Mistake(scaling_words(scaling), partial(_miss_with_scaling, optimum, scaling))
    yield meets(
        f"the model has l1_ratio = {1 - optimum.l1_ratio:g}", replace(optimum, l1_ratio=1 - optimum.l1_ratio)
    )
    if (implied := _implied_factor(optimum, trial)) > 0:
        yield meets(
            f"the penalty is {_factor_words(implied)}", replace(optimum, alphas=optimum.alphas * implied)
        )


def _miss_with_penalty(optimum: NetOptimum, factor: Callable[[int], float], trial: OptimumTrial) -> float:
    return trial.miss(replace(optimum, alphas=optimum.alphas * factor(len(trial.phi))))


def _miss_with_scaling(optimum: NetOptimum, scaling: str, trial: OptimumTrial) -> float:
    return trial.miss(optimum, column_scales(scaling, trial.phi))


def _implied_factor(optimum: NetOptimum, trial: OptimumTrial) -> float:
    """Return the factor on the penalty that the fits imply, or 0 if every coefficient is 0.

    At a nonzero coefficient, the loss's gradient equals the penalty's, and so shows its size.
    """
    gradient = (trial.y - trial.intercept[:, None] - trial.theta @ trial.phi.T) @ trial.phi / len(trial.phi)
    pull = optimum.alphas[0] * (
        optimum.l1_ratio * np.sign(trial.theta) + (1 - optimum.l1_ratio) * trial.theta
    )
    return float(np.median(gradient[pull != 0] / pull[pull != 0])) if pull.any() else 0.0


# Standard errors and limits


def interval_mistakes(kind: str) -> Iterator[Mistake[IntervalTrial]]:
    """Yield the mistakes in standard errors that are claimed to be of this kind."""

    def gives(words: str, se: Callable[[IntervalTrial], Array]) -> Mistake[IntervalTrial]:
        return Mistake(words, lambda each: each.miss(se(each)))

    def miss_as(other: str, each: IntervalTrial) -> float:
        return each.miss(each.se(other)) if each.defines(other) else np.inf

    def miss_with(divisor: Callable[[IntervalTrial], int], each: IntervalTrial) -> float:
        return each.miss(each.se(kind) * np.sqrt(each.dof / divisor(each))) if divisor(each) > 0 else np.inf

    def from_own_residuals(each: IntervalTrial) -> Array:
        own = each.whitened((each.trial.y - each.trial.expected[:, : each.n]).T)
        return each.se(kind) * np.sqrt(np.sum(own**2, axis=0) / each.squares.sum(axis=-1))[:, None]

    yield Mistake(
        "the limits use the normal quantile, not Student's",
        lambda each: each.miss(each.se(kind), normal=True),
    )
    for other in ("classical", *ROBUST_KINDS, "posterior"):
        words = f"they are {other} standard errors. If that is meant, add 'interval': '{other}' to the claim"
        yield Mistake(words, partial(miss_as, other))
    divisors: dict[str, Callable[[IntervalTrial], int]] = {
        "n": lambda each: each.n,
        "n − 1": lambda each: each.n - 1,
        "one more": lambda each: each.dof + 1,
        "one less": lambda each: each.dof - 1,
    }
    for name, divisor in divisors.items():
        words = f"RSS should be divided by its degrees of freedom, but is divided by {name}"
        yield Mistake(words, partial(miss_with, divisor))
    yield gives("they are variances, without the square root", lambda each: each.se(kind) ** 2)
    yield gives("σ̂ comes from the model's own residuals, not from those of least squares", from_own_residuals)
    yield gives(
        "they take σ as known, and do not estimate it",
        lambda each: each.trial.sigma * np.sqrt(each.weights.sum(axis=0)),
    )
