"""Say why a model's fits miss an affine claim.

The cause is a common mistake if one reproduces the fits, and otherwise whatever pattern the errors show. To add a
mistake, give its words and its misfit in `_linear_mistakes` or `_smoother_mistakes`.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from biasvar._claims.estimators import (
    Claim,
    GeneralisedClaim,
    Kernel,
    KernelClaim,
    NeighborsClaim,
    RidgeClaim,
    SmootherClaim,
    SplineClaim,
    TikhonovClaim,
)
from biasvar._schema import Array
from biasvar.testing._claim import ClaimTrial, affine_map
from biasvar.testing._designs import slopes
from biasvar.testing._trials import (
    DOES_NOT_WORK,
    INTERCEPTS,
    NEARLY_RIGHT,
    PENALTY_SLIPS,
    SCALINGS,
    Mistake,
    column_scales,
    early_stop_hint,
    factor_words,
    likeliest,
    scaling_words,
)
from biasvar.theory._modes import modes_of
from biasvar.theory._svd import directions

# A symptom counts once it is this share of the whole mismatch.
NOTICEABLE = 0.01
SEARCH_POINTS, SEARCH_ROUNDS = 41, 9
# A mistake that makes the rows' standard deviations this power of the claimed ones.
SCALE_POWERS = {
    0.0: "the model weighs all rows alike",
    0.5: "each squared residual gets the square root of its weight, as when 1/scale is taken for 1/scale²",
    2.0: "each squared residual gets the square of its weight, as when the rows are multiplied by the weights",
    -1.0: "each row gets the inverse of its weight",
}


def likely_cause(trials: Sequence[ClaimTrial], sigma: float | None) -> str:
    """Return why a model misses an affine claim. `sigma` is the σ that the user gave, if any."""
    claim, wrong = trials[0].claim, [trial for trial in trials if trial.predicts_wrongly]
    if wrong:
        is_smoother = isinstance(claim, SmootherClaim)
        if mistake := likeliest(
            _smoother_mistakes(wrong[0]) if is_smoother else _linear_mistakes(claim, sigma), wrong
        ):
            return mistake
    errors, full_rank = [trial.error for trial in wrong], [trial for trial in trials if trial.has_full_rank]
    is_slight = bool(wrong) and max(errors) <= NEARLY_RIGHT
    if claim.is_linear_model and full_rank and all(trial.passed for trial in full_rank) and not is_slight:
        return _short_rank_cause(trials)
    if not wrong:
        only_breaks = all(trial.passed or trial.remark for trial in trials)
        return DOES_NOT_WORK if only_breaks else "predict matches the claim, but coef_ does not"
    if all(trial.has_right_coefficients for trial in wrong):
        return "the coefficients match the claim, so the mistake is in the intercept or in predict"
    # At short rank a wrong matrix may be singular, and its rounding error looks like anything.
    cause = _symptom([trial for trial in wrong if trial.has_full_rank] or wrong)
    return f"{cause}. {early_stop_hint(max(errors))}" if np.median(errors) < NEARLY_RIGHT else cause


def _symptom(wrong: Sequence[ClaimTrial]) -> str:
    """Return the first property of an affine, linear model that these fits noticeably lack."""

    def shows(size: Callable[[ClaimTrial], float | Array]) -> bool:
        return any(size(trial) > max(trial.allowed, NOTICEABLE * trial.mismatch) for trial in wrong)

    def bend_in_y(trial: ClaimTrial) -> Array:
        """Return what the affine map through the first n + 1 fits leaves unexplained of the others."""
        n, y, seen = len(trial.phi), trial.y - trial.y[0], trial.predictions - trial.predictions[0]
        return trial.size_of(seen - y @ np.linalg.solve(y[1 : n + 1], seen[1 : n + 1]))

    def bend_in_features(trial: ClaimTrial) -> Array:
        """Return what the plane through the predictions at the origin and on the axes leaves of the others."""
        seen = trial.predictions
        return trial.size_of(seen - seen[:, -1:] - slopes(seen, trial.phi) @ trial.rows.T)

    if shows(lambda trial: trial.gap_between_repeats(trial.predictions)):
        return "the model is random, so not affine in y: two fits to the same data differ"
    if shows(bend_in_y):
        return "the model is not affine in y, as when it tunes, selects, thresholds or stops by the data"
    if wrong[0].claim.is_linear_model and shows(bend_in_features):
        return "the model is affine in y, but its predictions are not linear in the features"
    return "the model is affine in y, but not the claimed estimator, and no common mistake reproduces it"


def _short_rank_cause(trials: Sequence[ClaimTrial]) -> str:
    """Return why a model fails only on the designs without full column rank."""
    failed = [trial for trial in trials if not trial.passed]
    determined = [trial for trial in failed if _determined(trial)]
    if not determined:
        others = [trial.name for trial in trials if trial.passed]
        return (
            "the model needs full column rank, or does not pick the solution of least norm without it. "
            f"If it promises no more, pass designs={others}"
        )
    cause = (
        "the model is wrong where Φ has a null space, as a wide design does. "
        "The claim has exactly one solution there too, so this is an error in the model"
    )
    if all(_stays_in_row_space(trial) for trial in determined):
        cause += (
            ". Its coefficients stay in the row space of Φ, as after a thin SVD or in the dual form, "
            "and the claim's do not"
        )
    return cause


def _determined(trial: ClaimTrial) -> bool:
    """Return whether a penalty, a start or a cut fixes θ along the null space, so that it is no convention."""
    if isinstance(trial.claim, GeneralisedClaim):
        return bool(trial.claim.alphas[0] > 0)
    design = directions(trial.phi[None], trial.claim.intercept)
    return bool(np.isfinite(modes_of(trial.claim, design, trial.sigma).leak).all())


def _stays_in_row_space(trial: ClaimTrial) -> bool:
    """Return whether the model's coefficients have no part in the null space of Φ, although the claim's do."""
    design = directions(trial.phi[None], trial.claim.intercept)
    basis = design.w[0][:, design.s[0] > 0]

    def outside(predictions: Array) -> float:
        theta = slopes(predictions, trial.phi)
        return float(trial.size_of((theta - theta @ basis @ basis.T) * trial.steps))

    return not trial.remark and outside(trial.predictions) <= trial.allowed < outside(trial.expected)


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


def _linear_mistakes(claim: Claim, sigma: float | None) -> Iterator[Mistake[ClaimTrial]]:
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
    """Return whether the claim has a penalty that a factor could scale."""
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
    """Describe the factors by which the penalty is off in these trials, by a familiar slip if one explains them."""
    # Factors count as equal when they differ by little beside their distance from 1.
    slack = 1e-3 * min(np.abs(np.log(factors)).max(), 1)
    steady = {
        words: float(np.median(ratios))
        for words, count in ({"": lambda n: 1} | PENALTY_SLIPS).items()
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
    words = "the penalty is " + ", and ".join(filter(None, [counted, factor_words(rest)]))
    is_plain = sigma or (abs(rest - 1) < 0.01 and not counted)
    return words + ("" if is_plain else "; if that is σ² or 1/σ², then λ and α = σ²λ are confused")


def _smoother_mistakes(trial: ClaimTrial) -> Iterator[Mistake[ClaimTrial]]:
    """Yield the mistakes of a smoother, or of `gls`. Any number that one needs is found on this one failed trial."""
    match claim := trial.claim:
        case KernelClaim():
            yield from _wrong_penalties(trial, "alphas")
            if claim.kernel == "polynomial":
                for degree in range(max(int(claim.parameter) - 1, 1), int(claim.parameter) + 2):
                    yield _meets(f"the kernel's degree is {degree}", parameter=degree)
            else:
                gamma = " (the rbf kernel's gamma is 1/(2·width²))" if claim.kernel == "rbf" else ""
                yield _wrong_size(trial, "parameter", "the width is {}" + gamma)
                for kernel in sorted(set(get_args(Kernel)) - {"polynomial", claim.kernel}):
                    yield _meets(f"the kernel is {kernel}", kernel=kernel)
            yield _meets(
                "the model subtracts the mean of y before the fit, and the claim does not", "uncentred"
            )
        case SplineClaim(unit="alpha"):
            yield from _wrong_penalties(trial, "values")
        case SplineClaim():
            for df in claim.values[0] + np.array([1, -1, 2]):
                yield _meets(f"the spline has {df:g} degrees of freedom", values=np.array([df]))
        case NeighborsClaim():
            for count in range(1, len(trial.phi) + 1):
                yield Mistake(f"the model averages {count} neighbours", partial(_misfit_of_neighbors, count))
        case GeneralisedClaim():
            yield from _generalised_mistakes(trial, claim)
    yield Mistake(
        "the model matches the claim at its own rows, but not elsewhere. "
        "A smoothing spline, for one, must go on as a straight line beyond the data",
        lambda each: float(each.size_of((each.predictions - each.expected)[:, : len(each.phi)])),
    )


def _generalised_mistakes(trial: ClaimTrial, claim: GeneralisedClaim) -> Iterator[Mistake[ClaimTrial]]:
    """Yield the mistakes of generalised least squares, which are mostly in the noise that it assumes."""

    def scale_to(power: float) -> Callable[[Array], Array]:
        return lambda inputs: claim.scale(inputs) ** power

    def assumes(rho: float) -> Mistake[ClaimTrial]:
        return _meets(f"the model assumes rho = {round(rho, 5) + 0.0:g}", rho=rho)

    if claim.intercept:
        yield _meets(
            "the columns and y are centred by their plain means, not by their weighted ones", "centred"
        )
    yield _meets(INTERCEPTS["none" if claim.intercept else "free"], intercept=not claim.intercept)
    for power, words in SCALE_POWERS.items():
        yield _meets(words, scale=scale_to(power))
    yield _meets("the model assumes independent noise of one size", scale=scale_to(0), rho=0.0)
    if claim.alphas[0]:
        yield from _wrong_penalties(trial, "alphas")
    yield _nearest(trial, lambda value: assumes(np.tanh(value / 2)))


def _meets(words: str, centring: str = "", **settings: Any) -> Mistake[ClaimTrial]:
    """Return the mistake of a model that meets the claim with these settings, and with an intercept made so."""
    return Mistake(
        words, lambda trial: _misfits(trial, replace(trial.claim, **settings), intercept=centring)[0]
    )


def _scaled(words: str, setting: str, factor: Callable[[int], float]) -> Mistake[ClaimTrial]:
    """Return the mistake of multiplying one of the claim's settings by a factor, which may depend on n."""

    def misfit(trial: ClaimTrial) -> float:
        settings = {setting: getattr(trial.claim, setting) * factor(len(trial.phi))}
        return _meets(words, **settings).misfit(trial)

    return Mistake(words, misfit)


def _wrong_penalties(trial: ClaimTrial, setting: str) -> Iterator[Mistake[ClaimTrial]]:
    """Yield the familiar slips in a penalty, and then the constant factor that best reproduces this trial."""
    for words, factor in PENALTY_SLIPS.items():
        yield _scaled(f"the penalty is {words}", setting, factor)
    yield _wrong_size(trial, setting, "the penalty is {}")


def _wrong_size(trial: ClaimTrial, setting: str, words: str) -> Mistake[ClaimTrial]:
    """Return the factor on a setting that best reproduces the trial. `words` have a {} for it."""
    return _nearest(
        trial, lambda log: _scaled(words.format(factor_words(np.exp(log))), setting, lambda n: np.exp(log))
    )


def _nearest(trial: ClaimTrial, mistake_at: Callable[[float], Mistake[ClaimTrial]]) -> Mistake[ClaimTrial]:
    """Return, of the mistakes that one number tells apart, that with the least misfit in this trial."""
    return mistake_at(_minimiser(lambda grid: [mistake_at(value).misfit(trial) for value in grid], reach=10))


def _misfit_of_neighbors(count: int, trial: ClaimTrial) -> float:
    return float(_misfits(trial, NeighborsClaim(counts=np.array([min(count, len(trial.phi))])))[0])
