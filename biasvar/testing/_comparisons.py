"""The comparisons that `check_estimator` makes, each with the likely cause of its failure.

Each runs trials on some designs and raises an `AssertionError` if any fails. The cause is a common mistake, if one
reproduces the fits, or else whatever pattern the errors show. `headline` says who misses what.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from biasvar._claims import (
    Claim,
    GeneralisedClaim,
    Points,
    RidgeClaim,
    SmootherClaim,
)
from biasvar._claims.estimators import LikelihoodOptimum, Optimum
from biasvar._errors import InputError
from biasvar._estimators import Batch, Designs
from biasvar._estimators.outside.probing import Places, probe
from biasvar._estimators.spec import IntervalSettings
from biasvar._schema import Array
from biasvar.testing._claim import (
    MAX_ROUNDING,
    Claimed,
    room_for_rounding,
)
from biasvar.testing._designs import (
    noisy_responses,
    query_rows,
    responses,
    sample_weights,
)
from biasvar.testing._likelihood import LikelihoodTrial, likelihood_mistakes
from biasvar.testing._mistakes import (
    LEFT_OVER,
    Mistake,
    interval_mistakes,
    likeliest,
    linear_mistakes,
    optimum_mistakes,
    smoother_mistakes,
)
from biasvar.testing._trials import (
    ClaimTrial,
    IntervalTrial,
    LinearFitTrial,
    Model,
    OptimumTrial,
    ReferenceTrial,
    Score,
    Trial,
    claim_trial,
    reference_trial,
    stated_uncertainty,
    uncertainty_error,
)
from biasvar.theory._modes import modes_of, ridge_alphas
from biasvar.theory._svd import directions

# Below this error, a solver that stops early is likelier than another estimator.
NEARLY_RIGHT = 0.01
# A symptom counts once it is this share of the whole mismatch.
NOTICEABLE = 0.01
# Weights slow an iterative solver down, so it gets this multiple of the tolerance.
SOLVER_ROOM = 10
PROBE_NOISE = np.ones(8)  # the noise's size in each of the responses that stand for a study's
LINKS = {
    "binomial": "the link is another, such as the probit: the logit of {}",
    "poisson": "the link is another: the log of {}",
}
DOES_NOT_WORK = "fit(X, y) or predict(X) does not work on these NumPy arrays"

T = TypeVar("T", bound=LinearFitTrial)


def assert_passed(scores: Sequence[Score], headline: str, cause: Callable[[], str]) -> dict[str, float]:
    """Assert that every design passed, and return the error on each. `cause` is called only after a failure."""
    __tracebackhide__ = True
    if failed := [score for score in scores if not score.passed]:
        lines = [f"{headline} on {len(failed)} of {len(scores)} designs.", f"Likely cause: {cause()}."]
        lines += map(str, scores)
        lines += [f"The model warned: {score.warning}" for score in failed if score.warning][:1]
        raise AssertionError("\n".join(lines))
    return {score.design: score.error for score in scores}


def early_stop_hint(largest_error: float) -> str:
    """Return the advice for fits that miss their claim by only a little."""
    return (
        "It is nearly right, like a solver that stops early or works in single precision: "
        f"tighten the solver, or raise tolerance (the largest error is {largest_error:.2g})"
    )


# Against a claim


def assert_claim(
    model: Model,
    claimed: Claimed,
    matrices: dict[str, Array],
    tolerance: float,
    sigma: float | None,
    weighs: bool,
) -> dict[str, float]:
    """Assert that the model meets the claim in its fits, in any standard errors, and with weights if it `weighs`."""
    __tracebackhide__ = True
    headline = f"{model.name} misses the claim {claimed.text}"
    if claimed.kind == "affine":
        return assert_affine(model, matrices, tolerance, headline)
    claims, trials = [claimed.on(name, phi) for name, phi in matrices.items()], []
    for claim, (name, phi) in zip(claims, matrices.items(), strict=True):
        if not isinstance(claim, Claim):  # its conditions are the same on every design
            return assert_optimal(model, claim, matrices, tolerance, headline)
        trials.append(claim_trial(model, claim, claimed.sigma, name, phi, tolerance))
    errors = assert_passed([trial.score for trial in trials], headline, lambda: likely_cause(trials, sigma))
    # An object's `se_` follows no convention, so it counts only if the claim says what it is.
    if claimed.interval and (model.is_function or claimed.names_interval):
        assert_standard_errors(trials, claimed.interval, headline, required=claimed.names_interval)
    if weighs:
        assert_weighs_rows(model, trials, tolerance, headline)
    return errors


def likely_cause(trials: Sequence[ClaimTrial], sigma: float | None) -> str:
    """Return why a model misses an affine claim."""
    fitted = [trial for trial in trials if not trial.broken]
    wrong = [trial for trial in fitted if not trial.predicts_as_expected]
    claim = trials[0].claim
    is_linear = claim.is_linear_model
    if wrong:
        mistakes = (
            smoother_mistakes(wrong[0]) if isinstance(claim, SmootherClaim) else linear_mistakes(claim, sigma)
        )
        if mistake := likeliest(mistakes, wrong):
            return mistake
    if (
        is_linear
        and _only_short_rank_fails(trials)
        and (not wrong or max(t.error for t in wrong) > NEARLY_RIGHT)
    ):
        return _short_rank_cause(trials)
    if not wrong:
        if any(not trial.passed for trial in fitted):
            return "predict matches the claim, but coef_ does not"
        return DOES_NOT_WORK
    # At short rank a wrong matrix may be singular, and its rounding error looks like anything.
    telling = [trial for trial in wrong if trial.has_full_rank] or wrong
    symptoms = SYMPTOMS | LINEAR_SYMPTOMS if is_linear else SYMPTOMS
    cause = next(
        (words for words, symptom in symptoms.items() if any(_shows(trial, symptom) for trial in telling)),
        "the model is affine in y, but not the claimed estimator, and no common mistake reproduces it",
    )
    errors = [trial.error for trial in wrong]
    if np.median(errors) < NEARLY_RIGHT:
        cause += f". {early_stop_hint(max(errors))}"
    return cause


def _only_short_rank_fails(trials: Sequence[ClaimTrial]) -> bool:
    full = [trial for trial in trials if trial.has_full_rank]
    return bool(full) and all(trial.passed for trial in full)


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
    design, axes = directions(trial.phi[None], trial.claim.intercept), trial.axes
    basis, steps = design.w[0][:, design.s[0] > 0], trial.steps

    def outside(predictions: Array) -> float:
        theta = (predictions[:, axes] - predictions[:, -1:]) / steps
        return float(trial.size_of((theta - theta @ basis @ basis.T) * steps))

    return not trial.broken and outside(trial.predictions) <= trial.allowed < outside(trial.expected)


def _shows(trial: ClaimTrial, symptom: Callable[[ClaimTrial], Array]) -> bool:
    """Return whether the symptom is a noticeable part of the trial's mismatch."""
    return bool(trial.size_of(symptom(trial)) > max(trial.allowed, NOTICEABLE * trial.mismatch))


def _bend_in_y(trial: ClaimTrial) -> Array:
    """Return what the affine map through the first n + 1 fits leaves unexplained of the others."""
    n, y, seen = len(trial.phi), trial.y - trial.y[0], trial.predictions - trial.predictions[0]
    return seen - y @ np.linalg.solve(y[1 : n + 1], seen[1 : n + 1])


def _bend_in_features(trial: ClaimTrial) -> Array:
    """Return what the plane through the predictions at the origin and on the axes leaves of the others."""
    axes, seen = trial.axes, trial.predictions - trial.predictions[:, -1:]
    return seen - (seen[:, axes] / trial.steps) @ trial.rows.T


SYMPTOMS: dict[str, Callable[[ClaimTrial], Array]] = {
    "the model is random, so not affine in y: two fits to the same data differ": Trial.gaps_between_repeats,
    "the model is not affine in y, as when it tunes, selects, thresholds or stops by the data": _bend_in_y,
}
LINEAR_SYMPTOMS: dict[str, Callable[[ClaimTrial], Array]] = {
    "the model is affine in y, but its predictions are not linear in the features": _bend_in_features,
}


def assert_standard_errors(
    trials: Sequence[ClaimTrial], interval: IntervalSettings, headline: str, *, required: bool
) -> None:
    """Assert that any standard errors and limits are right, on the designs of full rank that leave residuals."""
    __tracebackhide__ = True
    kind = interval.kind or "classical"
    if not any(stated_uncertainty(trial) for trial in trials):
        if required:
            raise AssertionError(f"{headline}: it gives no standard errors, as se_, or as 'se' in a mapping.")
        return
    cases = [IntervalTrial(trial, interval) for trial in trials if trial.has_full_rank]
    cases = [case for case in cases if case.defines(kind)]
    if required and not cases:
        raise InputError(f"designs: none has the full rank and the residuals that {kind} needs. Add 'tall'.")
    unexplained = (
        "the fit is right, but no common mistake reproduces its standard errors or limits. "
        "If they are of another kind, add 'interval': None to the claim"
    )
    assert_passed(
        [case.score for case in cases],
        f"In its {kind} standard errors, {headline}",
        lambda: likeliest(interval_mistakes(kind), cases) or unexplained,
    )


def assert_weighs_rows(model: Model, plain: Sequence[ClaimTrial], tolerance: float, headline: str) -> None:
    """Assert that with `sample_weight` the model is `gls` with a scale of 1/√weight, on the designs of full rank.

    A model that refuses weights promises nothing, and passes.
    """
    __tracebackhide__ = True
    trials = []
    for trial in (each for each in plain if each.has_full_rank):
        weights = sample_weights(len(trial.phi))
        claim = _weighted_claim(trial, weights)
        if claim and room_for_rounding(claim, trial.sigma, trial.phi) <= MAX_ROUNDING:
            weighted = model.weighted(weights)
            trials.append(
                claim_trial(weighted, claim, trial.sigma, trial.name, trial.phi, SOLVER_ROOM * tolerance)
            )
    if not all(trial.fits.error for trial in trials):
        assert_passed(
            [trial.score for trial in trials],
            f"With sample_weight, {headline}",
            lambda: likely_cause(trials, None),
        )


def _weighted_claim(trial: ClaimTrial, weights: Array) -> GeneralisedClaim | None:
    """Return the claim with these weights, or None where it leaves open what weights should do."""
    claim = trial.claim
    if isinstance(claim, RidgeClaim) and claim.unit != "df":
        alphas = ridge_alphas(claim.unit, claim.values, np.ones((1, 1)), trial.sigma)[0]
    elif isinstance(claim, GeneralisedClaim) and not claim.rho and np.all(claim.scale(trial.phi) == 1):
        alphas = claim.alphas
    else:
        return None
    return GeneralisedClaim(
        intercept=claim.intercept, alphas=alphas, rho=0.0, scale=lambda inputs: weights[None] ** -0.5
    )


def assert_affine(
    model: Model, matrices: dict[str, Array], tolerance: float, headline: str
) -> dict[str, float]:
    """Assert that the model is affine in y, whatever its weights are."""
    __tracebackhide__ = True
    scores = [_affine_score(model, name, phi, tolerance) for name, phi in matrices.items()]
    return assert_passed(scores, headline, lambda: next(score.remark for score in scores if score.remark))


def _affine_score(model: Model, name: str, phi: Array, tolerance: float) -> Score:
    """Probe the model on one design, as a study does for `claim: affine`."""
    rows = query_rows(phi, between=True)[len(phi) :]
    trial = Batch(designs=Designs(phi[None]), y=noisy_responses(phi, PROBE_NOISE)[None])
    places = Places(test=Points(inputs=rows, phi=rows), shares=np.full(len(rows), 1 / len(rows)))
    (finding,) = probe(model.prepared(phi), trial, places, tolerance)[0].findings
    # Probing has made its own allowance for rounding.
    allowed = max(tolerance, finding.departure)
    return Score(design=name, phi=phi, error=finding.departure, allowed=allowed, remark=finding.reason)


def assert_optimal(
    model: Model,
    optimum: Optimum | LikelihoodOptimum,
    matrices: dict[str, Array],
    tolerance: float,
    headline: str,
) -> dict[str, float]:
    """Assert that the model's fits meet the conditions that define the lasso, a relative, or a likelihood fit."""
    __tracebackhide__ = True
    if isinstance(optimum, LikelihoodOptimum):
        fitted = [LikelihoodTrial(model, optimum, name, phi, tolerance) for name, phi in matrices.items()]
        cause = partial(_optimum_cause, fitted, partial(likelihood_mistakes, optimum))
        return assert_passed([trial.score for trial in fitted], headline, cause)
    trials = [OptimumTrial(model, optimum, name, phi, tolerance) for name, phi in matrices.items()]
    cause = partial(_optimum_cause, trials, partial(optimum_mistakes, optimum))
    return assert_passed([trial.score for trial in trials], headline, cause)


def _optimum_cause(trials: Sequence[T], mistakes: Callable[[T], Iterable[Mistake[T]]]) -> str:
    """Return why a model misses the conditions of its optimum. `mistakes` gets the first trial that fails."""
    wrong = [trial for trial in trials if not (trial.broken or trial.score.passed)]
    if not wrong:
        return DOES_NOT_WORK
    if all(trial.score.remark for trial in wrong):
        link = LINKS.get(wrong[0].family, "{}")
        return f"{link.format('predict')} is not the intercept plus X times the coefficients"
    if mistake := likeliest(mistakes(wrong[0]), wrong):
        return mistake
    cause = "the fits miss the optimality conditions, and no common mistake reproduces them"
    if (largest := max(trial.mismatch for trial in wrong)) < NEARLY_RIGHT:
        return f"{cause}. {early_stop_hint(largest)}"
    return f"{cause}. If a solver stops early, tighten it, or leave out the designs on which it does not converge"


# Against a reference


def assert_agrees(
    model: Model, reference: Model, matrices: dict[str, Array], tolerance: float, weighs: bool
) -> dict[str, float]:
    """Assert that the two agree in their fits, in any standard errors, and with weights if the model `weighs`."""
    __tracebackhide__ = True
    headline = f"{model.name} differs from the reference {reference.name}"
    pairs = [reference_trial(model, reference, name, phi, tolerance) for name, phi in matrices.items()]
    for pair in pairs:
        if broken := pair.of_reference.broken:
            raise InputError(f"reference: on the design {pair.name}, {broken}. (designs= chooses others.)")
    errors = assert_passed([pair.score for pair in pairs], headline, lambda: _reference_cause(pairs))
    scores = [
        replace(pair.score, error=uncertainty_error(pair, stated_uncertainty(pair.of_reference)))
        for pair in pairs
        if is_overdetermined(pair.phi)
    ]
    assert_passed(
        scores, f"In its standard errors, {headline}", lambda: "the fits agree, but se or the limits do not"
    )
    if weighs:
        weighted = []
        for name, phi in matrices.items():
            weights = sample_weights(len(phi))
            weighted.append(
                reference_trial(model.weighted(weights), reference.weighted(weights), name, phi, tolerance)
            )
        weighted = [pair for pair in weighted if not pair.of_reference.broken]
        if not all(pair.fits.error for pair in weighted):
            assert_passed(
                [pair.score for pair in weighted],
                f"With sample_weight, {headline}",
                lambda: _reference_cause(weighted),
            )
    return errors


def is_overdetermined(phi: Array) -> bool:
    """Return whether the design has full rank and leaves residuals, even beside an intercept."""
    return bool(directions(phi[None], True).full_rank[0]) and len(phi) > phi.shape[1] + 1


def _reference_cause(pairs: Sequence[ReferenceTrial]) -> str:
    """Return why a model differs from its reference."""
    wrong = [pair for pair in pairs if not (pair.broken or pair.predicts_as_expected)]
    if not wrong:
        fitted = [pair for pair in pairs if not pair.broken]
        return (
            DOES_NOT_WORK
            if all(pair.passed for pair in fitted)
            else "the predictions agree, but coef_ does not"
        )
    errors = [pair.mismatch for pair in wrong]
    if np.median(errors) < NEARLY_RIGHT and max(errors) < 10 * NEARLY_RIGHT:
        return f"the two differ only slightly. {early_stop_hint(max(errors))}"
    for who, trials in (("model", wrong), ("reference", [pair.of_reference for pair in wrong])):
        if any(each.size_of(each.gaps_between_repeats()) > each.allowed for each in trials):
            return f"the {who} is random: two fits to the same data differ. Fix its seed"
    full = [pair for pair in pairs if is_overdetermined(pair.phi)]
    if full and all(pair.passed for pair in full):
        others = [pair.name for pair in pairs if pair.passed]
        return f"they differ only without full column rank. If that is no fault, pass designs={others}"
    return _pattern(wrong)


def _pattern(wrong: Sequence[ReferenceTrial]) -> str:
    """Describe where the differences from the reference lie."""
    gaps = {pair: pair.predictions - pair.expected for pair in wrong}

    def vanish(rest: dict[ReferenceTrial, Array]) -> bool:
        return all(pair.size_of(each) <= LEFT_OVER * pair.mismatch for pair, each in rest.items())

    if vanish({pair: each - each[:, -1:] for pair, each in gaps.items()}):
        return "the slopes agree, but the intercepts do not"
    if vanish({pair: each[:, : len(pair.phi)] for pair, each in gaps.items()}):
        return "they agree at the training rows, but not elsewhere"
    agree = np.concatenate(
        [np.linalg.norm(each, axis=-1) <= pair.allowed * pair.units for pair, each in gaps.items()]
    )
    if agree.any():
        return (
            f"they agree on {agree.sum()} of {len(agree)} responses there, "
            "as when they tune or select by different rules, or break ties differently"
        )
    at_origin = [
        np.abs(each[:, -1]).max() > pair.allowed
        for pair in wrong[:1]
        for each in (pair.predictions, pair.expected)
    ]
    if at_origin[0] != at_origin[1]:
        return f"only the {'model' if at_origin[0] else 'reference'} fits an intercept"
    return "they differ on every response, so they are not the same estimator. Compare their penalties and scaling"


# Whatever the model computes


def assert_refits_afresh(model: Model, name: str, phi: Array, tolerance: float) -> None:
    """Assert that an object which was fitted before gives the same fit as a fresh copy. It may refuse to refit."""
    __tracebackhide__ = True
    y = model.coded(noisy_responses(phi, np.ones(2)))
    fresh = model.fits(phi, y, phi).predictions
    scores = []
    for words, earlier_phi in (("another y", phi), ("another X and y", 2 * phi[::-1])):
        refits = replace(model, earlier=(earlier_phi, model.coded(1 - 3 * y[0, ::-1]))).fits(phi, y, phi)
        assert fresh is not None and refits.predictions is not None
        if not refits.error:
            error = float(np.linalg.norm(refits.predictions - fresh) / np.linalg.norm(y))
            # A warm start may stop elsewhere than a cold one, while old coefficients are wrong by far more.
            allowed = MAX_ROUNDING + 2 * tolerance
            scores.append(Score(design=f"{name}, after {words}", phi=phi, error=error, allowed=allowed))
    assert_passed(
        scores,
        f"When it is fitted again, {model.name} differs from a fresh copy",
        lambda: "fit keeps something from the earlier fit, such as its coefficients or a factorisation",
    )


def assert_leaves_arrays_alone(model: Model, matrices: dict[str, Array], weighs: bool) -> None:
    """Assert that the model does not write into the arrays that it is given."""
    __tracebackhide__ = True
    scores = []
    for name, phi in matrices.items():
        variants = [model, model.weighted(sample_weights(len(phi)))] if weighs else [model]
        changed = dict.fromkeys(each for one in variants for each in one.overwritten(phi, responses(phi)[0]))
        remark = f"changed {', '.join(changed)}" if changed else ""
        scores.append(Score(design=name, phi=phi, error=0, allowed=0, remark=remark))
    assert_passed(
        scores,
        f"{model.name} overwrites its caller's arrays",
        lambda: (
            "an operation in place, such as X -= X.mean(axis=0) or overwrite_a=True. Copy the array first"
        ),
    )
