"""Exact coverage and rejection rates, and what else is known of an estimator's intervals."""

from typing import TYPE_CHECKING

import numpy as np

from biasvar._claims import Claim, Facts, SmootherClaim
from biasvar._claims.intervals import IntervalStatement
from biasvar._schema import Array
from biasvar.theory._interval_law import MAX_ROWS, MAX_WORK, IntervalLaw
from biasvar.theory._random import _unpenalised
from biasvar.theory._regression import Regression
from biasvar.theory._statements import values_of

if TYPE_CHECKING:
    from biasvar.theory._theory import Theory

# Beside a rate's own name: how far rounding may move the estimate, in its standard deviations.
BLUR = "{} blur"


def why_no_rates(statement: IntervalStatement, claim: Claim | None, theory: "Theory") -> str:
    """What keeps theory from knowing any coverage or rejection rate; empty if nothing does."""
    facts = theory.facts
    if not facts.has_targets:
        return "the truth has no θ₀ in these features, so the intervals have nothing to cover"
    if statement.naive:
        return "the interval is naive: its estimator is tuned, selects, or is otherwise not affine in y"
    if claim is None or statement.kind is None:
        return "the intervals are the function's own; with a claim and an interval kind they would be checked"
    if not claim.is_linear_model:
        return "a claim to be affine does not say how the standard errors are made"
    if not facts.gaussian_noise:
        return "coverage is known exactly only under Gaussian noise"
    if facts.fixed is None:
        if _exact_given_each_design(statement, claim, facts).any():
            return ""
        return (
            "on a random design, only least squares' classical interval in a true model has a known coverage"
        )
    if IntervalLaw(statement, Regression.of(claim, theory)).too_large:
        return (
            f"the exact rates would take too long: they are given up to n = {MAX_ROWS:,}, "
            f"and for robust kinds up to p·n³ = {MAX_WORK:.0e}"
        )
    return ""


@values_of.register(IntervalStatement)
def _values(statement: IntervalStatement, claim: Claim | None, theory: "Theory") -> dict[str, Array]:
    if claim is None or statement.kind is None or not theory.facts.has_targets or not claim.is_linear_model:
        return {}
    with np.errstate(all="ignore"):
        if theory.facts.fixed:
            return _on_a_fixed_design(statement, claim, theory)
        return _on_random_designs(statement, claim, theory)


def _on_a_fixed_design(statement: IntervalStatement, claim: Claim, theory: "Theory") -> dict[str, Array]:
    law = IntervalLaw(statement, Regression.of(claim, theory))
    sd = np.sqrt(theory.fixed.law(claim).exact_values(with_covariance=False)["coef_variance"])
    values = {"model_se": law.model_se, "se_error": np.where(law.model_se == sd, 0, law.model_se / sd - 1)}
    if why_no_rates(statement, claim, theory):
        return values
    width, holds = law.under_gaussian_noise(sd)
    return values | {
        "width": width,
        "coverage": holds["truth"].chance,
        "coverage_debiased": holds["mean"].chance,
        "rejection": 1 - holds["zero"].chance,
        BLUR.format("coverage"): holds["truth"].blur,
        BLUR.format("rejection"): holds["zero"].blur,
    }


def _exact_given_each_design(statement: IntervalStatement, claim: Claim, facts: Facts) -> Array:
    """Where along the path the interval is the textbook's: least squares, white noise and a true model."""
    true_model = facts.theta is not None and (claim.intercept or not facts.intercept)
    textbook = statement.kind in ("classical", "posterior") and facts.white_noise and true_model
    return _unpenalised(facts, claim) & (textbook and not isinstance(claim, SmootherClaim))


def _on_random_designs(statement: IntervalStatement, claim: Claim, theory: "Theory") -> dict[str, Array]:
    facts = theory.facts
    plain = _exact_given_each_design(statement, claim, facts)
    if not plain.any():
        return {}
    one = np.where(plain[:, None], np.ones(facts.p), np.nan)
    values = {}
    # Given each design, se² is unbiased for the variance of an unbiased estimate.
    if (variance := theory.known(claim, (), len(plain)).values.get("coef_variance")) is not None:
        values = {"model_se": one * np.sqrt(variance), "se_error": one * 0 * variance}
    if not facts.gaussian_noise:
        return values
    null = np.where(facts.reference(claim.intercept)[1:] == 0, one, np.nan)
    level = statement.level
    return values | {
        "coverage": level * one,
        "coverage_debiased": level * one,
        "rejection": (1 - level) * null,
    }
