"""The `bound` check: up to λ = 2/‖θ₀‖², ridge is no worse than least squares (T8 of docs/theory.md).

It has two halves. In theory, Error(λ) ⪯ V(0) must hold on each design. In the simulation, ridge's losses less
those of least squares on the same draws must not be significantly above 0.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Comparison, Evidence, EvidenceStatus
from biasvar._checks.law import DOUBTFUL, Checked, LawCheck, LawObserver, claim_of
from biasvar._checks.prediction import StandardisedLosses, prediction_test, under_one_law
from biasvar._claims.estimators import RidgeClaim
from biasvar._claims.facts import Facts
from biasvar._data import Problem
from biasvar._estimators import OLS, Estimator, PreparedEstimator
from biasvar._metrics.accumulators import Maximum
from biasvar._metrics.comparisons import Difference
from biasvar._metrics.losses import MSE, PRED_ERROR, fits_used
from biasvar._metrics.observers import Observer
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo, Variables, along_path, scalars
from biasvar._schema import Array
from biasvar.theory._modal_law import ModalLaw
from biasvar.theory._modes import ridge_alphas
from biasvar.theory._ridge import dominance, dominance_margin, lambda_bound, threshold
from biasvar.theory._theory import Theory

ROLE = "vs_ols"
MSE_GAP, PREDICTION_GAP = Difference(MSE, ROLE, "OLS"), Difference(PRED_ERROR, ROLE, "OLS")
# A gain counts as measured from this many paired standard errors.
MEASURABLE = 3.0
MARGIN_ROUNDING = 1e-9


def rivals_for_bound(prepared: PreparedEstimator) -> dict[str, Estimator]:
    """Return the least squares that a ridge estimator is paired with, even if the config does not list it."""
    is_ridge = isinstance(prepared.claim, RidgeClaim) and (prepared.path or prepared.claim.values.any())
    return {ROLE: OLS(kind="ols", intercept=prepared.intercept)} if is_ridge else {}


class RidgeBound(LawCheck):
    """Tests ridge against least squares, at each penalty that the bound covers."""

    info = CheckInfo(name="bound", label="bound", identifies=False)

    def applies(self, subject: Subject) -> bool:
        return ROLE in subject.rivals

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        if subject.facts.noise.no_verdict and not subject.facts.noise.unknown:
            return self.law_observers(subject, theory)  # they still tell a measurable gain from rounding
        return super().observers(subject, theory)

    def law_observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        if subject.facts.one_law:
            return []
        # A model without coefficients has no `mse`, and is held to the bound by its predictions.
        gaps = [gap for gap in (MSE_GAP, PREDICTION_GAP) if gap.applies(subject)]
        return [_Violations(subject, theory), *(_LossGapObserver(subject, theory, gap) for gap in gaps)]

    def test(self, comparison: Comparison) -> list[Evidence]:
        subject, theory = comparison.subject, comparison.theory
        claim, law = _ridge_claim(subject), _fixed_law(comparison)
        scope = _scope(subject.facts, claim, law)
        if scope.obstacle:
            return self.without_theory(subject, f"the bound does not apply: {scope.obstacle}")
        if not scope.covered.any():
            weakest = np.argmax(claim.values) if claim.unit == "df" else np.argmin(claim.values)
            reason = f"every penalty is above the bound, λ = {scope.bound:.6g}, where it promises nothing"
            return [self.without_test(int(weakest), reason, EvidenceStatus.NO_THEORY)]
        points = np.flatnonzero(scope.covered).tolist()
        if law and theory.fixed.modal_rounding(claim_of(subject.rivals[ROLE])).doubtful.any():
            return [self.without_test(k, DOUBTFUL, EvidenceStatus.DOUBTFUL) for k in points]
        if law:
            margin = dominance_margin(*_in_singular_basis(law))[0]
        else:
            margin = -_Violations(subject, theory).total(comparison.totals.tally).value
        return self._rows(comparison, scope, holds=margin >= -MARGIN_ROUNDING)

    def _rows(self, comparison: Comparison, scope: "_Scope", holds: Array) -> list[Evidence]:
        """Return a row for each covered penalty. `holds` says where the matrix inequality does."""
        gaps = [gap for gap in (MSE_GAP, PREDICTION_GAP) if gap.name in comparison.estimates]
        too_high = [_gap_test(comparison, gap, scope).p_value for gap in gaps]
        p_values = np.minimum(len(gaps) * np.min(too_high, axis=0), 1)
        test, gap = _gap_test(comparison, PREDICTION_GAP, scope), comparison.estimates[PREDICTION_GAP.name]
        better = _measurably_better(comparison, scope)
        # Rounding is weighed against the loss itself: near λ = 0 it would swamp the difference, harmlessly.
        slack = prediction_test(comparison).slack
        assert gap.mcse is not None
        points = np.flatnonzero(scope.covered).tolist()
        return Evidence.along_path(
            self.name,
            points,
            finding=[
                f"Error(λ) ⪯ V(0) {'holds' if holds[k] else 'FAILS'} in theory; "
                f"ridge is {'' if better[k] else 'not '}measurably better than OLS, "
                f"by {-gap.value[k]:.3g} ± {gap.mcse[k]:.2g} in prediction error"
                for k in points
            ],
            p_value=np.where(holds, p_values, 0.0)[points],
            replicates=test.count[points],
            dof=test.random[points].astype(float),
            slack=slack[points],
        )


def bound_variables(comparison: Comparison) -> Variables:
    """Return a ridge estimator's bound and threshold, and where along its path it beats least squares."""
    law = _fixed_law(comparison)
    scope = _scope(comparison.subject.facts, _ridge_claim(comparison.subject), law)
    found = _limits(scope, law) | scalars({"bound_obstacle": scope.obstacle})
    found |= along_path({"measurably_better": _measurably_better(comparison, scope).astype(np.int8)})
    if law and not scope.obstacle:
        found |= along_path({"dominance": dominance(*_in_singular_basis(law))[0]})
    return found


def problem_limits(problem: Problem, estimators: list[Variables]) -> Variables:
    """Return a cell's bound and threshold, given the variables of its estimators.

    A free intercept changes them, so they are those of the first ridge estimator, or else of a default one.
    """
    for variables in estimators:
        if "lambda_bound" in variables:
            return {name: variables[name] for name in ("lambda_bound", "lambda_threshold")}
    claim = RidgeClaim(intercept=problem.spec.free_intercept, unit="alpha", values=np.zeros(1))
    law = Theory(problem.facts).fixed.modal_law(claim) if problem.facts.has_fixed_law else None
    return _limits(_scope(problem.facts, claim, law), law)


@dataclass(frozen=True, kw_only=True)
class _Scope:
    """Where the bound promises that ridge is no worse than least squares, or why it promises nothing."""

    bound: float  # on λ
    covered: Array  # over the path
    obstacle: str = ""


def bound_of(facts: Facts, intercept: bool) -> float:
    """Return 2/‖θ₀‖² for the penalised coefficients, or NaN if the truth is outside the model."""
    return np.nan if facts.truth.theta is None else lambda_bound(facts.truth.reference(intercept)[1:])


def _scope(facts: Facts, claim: RidgeClaim, law: ModalLaw | None) -> _Scope:
    """Return the penalties that the bound covers. `law` is that on a fixed design, and None on a random one."""
    bound = bound_of(facts, claim.intercept)
    slopes = facts.p - 1 if claim.intercept and facts.constant else facts.p
    rank = int(np.count_nonzero(law.design.s)) if law else min(facts.free_rows(claim.intercept), slopes)
    missed_intercept = not claim.intercept and facts.truth.reference(False)[0] != 0
    obstacles = {
        "the truth is outside the model": facts.truth.theta is None,
        "the truth has an intercept that the estimator does not fit": missed_intercept,
        "there is no noise": facts.noise.sigma == 0,
        "the noise's covariance is unknown": facts.noise.unknown,
        "the noise is correlated or of unequal variance": not facts.noise.white,
        f"the design has rank {rank}, short of its {slopes} columns": rank < slopes,
        "there is no coefficient to penalise": slopes == 0,
        "a given df is another λ on each drawn design": law is None and claim.unit == "df",
    }
    for obstacle, holds in obstacles.items():
        if holds:
            return _Scope(bound=bound, covered=np.zeros(len(claim.values), dtype=bool), obstacle=obstacle)
    s = law.design.s if law else np.ones((1, 1))
    lam = ridge_alphas(claim.unit, claim.values, s, facts.noise.sigma)[0] / facts.noise.sigma**2
    return _Scope(bound=bound, covered=lam <= bound * (1 + 1e-12))


def _limits(scope: _Scope, law: ModalLaw | None) -> Variables:
    """Return the bound and the threshold as variables. The threshold is known only on a fixed design."""
    exact_threshold = np.nan
    if law and not scope.obstacle:
        s, inside, _, sigma = _in_singular_basis(law)
        exact_threshold = threshold(s[0, 0], inside[0, 0], sigma)
    return scalars({"lambda_bound": scope.bound, "lambda_threshold": exact_threshold})


def _ridge_claim(subject: Subject) -> RidgeClaim:
    """Return the claim of an estimator that is known to be ridge."""
    assert isinstance(subject.prepared.claim, RidgeClaim)
    return subject.prepared.claim


def _fixed_law(comparison: Comparison) -> ModalLaw | None:
    """Return ridge's law on a fixed design, or None if there is no such law."""
    subject = comparison.subject
    return comparison.theory.fixed.modal_law(claim_of(subject)) if subject.facts.has_fixed_law else None


def _in_singular_basis(law: ModalLaw) -> tuple[Array, Array, Array, float]:
    """Return s, wᵀθ₀, 1 − f and σ, which are the arguments of the matrix inequality, as (designs, path, r)."""
    inside = law.space.inside[:, int(law.claim.intercept) :]
    return law.design.s[:, None], inside[:, None], law.modes.lost, law.facts.noise.sigma


@dataclass(frozen=True, kw_only=True)
class _GapTest:
    """The test of ridge's loss less that of least squares against 0, as arrays over the path."""

    p_value: Array  # one-sided, against ridge being worse
    count: Array
    random: Array  # False where the difference is the same in every replicate
    gains: Array  # whether ridge is better by more than rounding


def _measurably_better(comparison: Comparison, scope: _Scope) -> Array:
    """Return a mask of the covered penalties at which ridge's gain is clear of both chance and rounding."""
    if not scope.covered.any():
        return scope.covered
    gap, test = comparison.estimates[PREDICTION_GAP.name], _gap_test(comparison, PREDICTION_GAP, scope)
    assert gap.mcse is not None
    return scope.covered & (-gap.value > MEASURABLE * gap.mcse) & test.gains & test.random


def _gap_test(comparison: Comparison, gap: Difference, scope: _Scope) -> _GapTest:
    """Return the test of one loss's difference, which is worked out once."""
    subject, theory, totals = comparison.subject, comparison.theory, comparison.totals
    if subject.facts.one_law:
        return totals.memo.get((RidgeBound, gap.name), lambda: _gap_under_one_law(comparison, gap, scope))
    test = _LossGapObserver(subject, theory, gap).total(totals.tally).test()
    return _GapTest(p_value=test.too_high, count=test.count, random=test.random, gains=test.too_low < 0.5)


def _gap_under_one_law(comparison: Comparison, gap: Difference, scope: _Scope) -> _GapTest:
    """Test a difference by its exact law wherever ridge looks worse. Elsewhere nothing speaks against the bound."""
    subject, loss, count = comparison.subject, gap.of.name, fits_used(comparison.totals)
    own, rival = (
        comparison.theory.fixed.modal_rounding(claim_of(each)) for each in (subject, subject.rivals[ROLE])
    )
    excess, rounding = comparison.estimates[gap.name].value, (own.of_loss(loss) + rival.of_loss(loss))[0, 0]
    p_value = np.ones(subject.size)
    if (looks_worse := scope.covered & ~(excess <= rounding)).any():
        weights, linear = own.law.loss_spectrum(loss, rival.law, looks_worse)
        test = under_one_law(excess=excess, rounding=rounding, weights=weights, linear=linear, count=count)
        p_value[looks_worse] = test.too_high[looks_worse]
    # The two losses differ by chance wherever ridge shrinks at all.
    random = scope.covered & (own.law.gains != rival.law.gains)[0].any(axis=-1)
    return _GapTest(p_value=p_value, count=count, random=random, gains=excess < -rounding)


def _covered(checked: Checked) -> Array:
    """Return a mask of the penalties that the bound covers."""
    facts = checked.subject.facts
    return _scope(facts, _ridge_claim(checked.subject), checked.modal_law if facts.fixed else None).covered


class _Violations(LawObserver[Maximum]):
    """Finds the design of full rank on which the matrix inequality has the least room."""

    name = "violations of the bound"

    def compare(self, checked: Checked) -> Maximum | None:
        if not _covered(checked).any():
            return None
        margin = dominance_margin(*_in_singular_basis(checked.modal_law))
        return Maximum(np.where(checked.modal_law.design.full_rank[:, None], -margin, -1).max(axis=0))


class _LossGapObserver(LawObserver[StandardisedLosses]):
    """Standardises each replicate's difference of losses by its own standard deviation."""

    def __init__(self, subject: Subject, theory: Theory, gap: Difference) -> None:
        super().__init__(subject, theory)
        self._gap, self.name = gap, f"standardised {gap.name}"

    def compare(self, checked: Checked) -> StandardisedLosses | None:
        if not (covered := _covered(checked)).any():
            return None
        loss, claim = self._gap.of.name, claim_of(checked.subject.rivals[ROLE])
        rival = checked.laws.rounding(claim)
        comparable = checked.modal_law.design.full_rank[:, None] & ~rival.doubtful
        return StandardisedLosses.of(
            excess=checked.arranged(self._gap.measure(checked.scored)),
            rounding=checked.rounding.of_loss(loss) + rival.of_loss(loss),
            sd=checked.modal_law.loss_sd(loss, checked.laws.modal_law(claim), covered),
            valid=checked.valid & comparable[:, None] & covered,
        )
