"""Theory where each replicate draws its own θ₀ from a normal prior with independent entries.

Every mean squared error of an affine estimator is a quadratic function of θ₀. The mean of such a function under the
prior is exactly its mean over 2k points, at ±√k standard deviations along each of the k axes. So the laws for a fixed
θ₀ serve, whatever the estimator. Bias² and variance are those given θ₀, averaged over the prior.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from biasvar._claims.estimators import Claim, Statement
from biasvar._claims.facts import Conditions, Facts, Known
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array
from biasvar.theory._law import ByDirection, Law, Rounding
from biasvar.theory._theory import Laws, Theory, stated_note


class PriorTheory(Theory):
    """All that theory says of a problem whose θ₀ is random. What is not quadratic in θ₀ has no exact value."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        assert facts.truth.prior_sd is not None
        self.sd = facts.truth.prior_sd
        axes = np.diag(self.sd)[self.sd > 0]
        self.steps = np.sqrt(len(axes)) * axes  # the points lie at ± each of these from the prior's mean

    def _work_out(
        self, claim: Claim | None, statements: Sequence[Statement], size: int, with_covariance: bool
    ) -> Known:
        if claim is None or self.facts.fixed or self.facts.noise.unknown:
            known = super()._work_out(claim, (), size, with_covariance)
        else:
            at_points = [
                Theory(_moved(self.facts, step)).known(claim, (), size, with_covariance)
                for step in (*self.steps, *-self.steps)
            ]
            known = replace(at_points[0], values=_averaged([each.values for each in at_points]))
        for statement in statements:
            known = replace(known, note=np.maximum(known.note, stated_note(statement, self.facts)))
        return known

    def limits(self, claim: Claim | None) -> Known:
        return Known()

    def given(self, conditions: Conditions) -> Laws:
        if self.facts.fixed and conditions is not self.facts.fixed and conditions.mixing is None:
            return self.fixed
        return _PriorLaws(self, conditions)

    def laws_at(self, step: Array, conditions: Conditions, svds: Memo | None = None) -> Laws:
        """Return the laws given that θ₀ lies this far from the prior's mean."""
        assert conditions.columns is not None
        moved = replace(
            conditions, mean=conditions.mean + conditions.columns @ step, steps=None, columns=None
        )
        root = self.root
        if self.facts.truth.theta is None:
            kept = self.facts.p + 2
            root = self._wide_root[:, :kept].copy()
            root[:, -1] -= self._wide_root[:, kept:] @ step
        return Laws(_moved(self.facts, step), moved, root, svds)

    @lazy
    def _wide_root(self) -> Array:
        """`root`, bordered by the truth's columns, so that all θ₀ outside the model share their coordinates."""
        test = self.facts.test
        assert test.columns is not None
        columns = np.column_stack([np.ones(test.count), test.phi, -test.truth, test.columns])
        return np.asarray(np.linalg.qr(columns * np.sqrt(test.weights)[:, None], mode="r"))


def _moved(facts: Facts, step: Array) -> Facts:
    """Return the facts of the problem whose θ₀ is fixed at this distance from the prior's mean."""
    test, fixed, rows = facts.test, facts.fixed, facts.rows
    assert test.columns is not None
    if fixed and fixed.columns is not None:
        fixed = replace(fixed, mean=fixed.mean + fixed.columns @ step)
    if normal := rows.gaussian:
        theta = normal.theta + np.pad(step, (0, len(normal.theta) - len(step)))
        rows = replace(rows, gaussian=replace(normal, theta=theta))
    test = replace(test, truth=test.truth + test.columns @ step)
    return replace(facts, truth=facts.truth.moved(step), test=test, fixed=fixed, rows=rows)


def _averaged(values: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Return the means over the points. Each coefficient's bias and variance give way to its mean squared error."""
    found = {name: np.mean([each[name] for each in values], axis=0) for name in values[0]}
    if found.pop("bias", None) is not None and "coef_variance" in found:
        found["coef_mse"] = found["coef_variance"] + np.mean([each["bias"] ** 2 for each in values], axis=0)
    return found


class _PriorLaws(Laws):
    """The laws on some designs, averaged over the prior.

    Fits are standardised by the law at one typical θ₀, which is `conditions`. The checks first take out what the
    claimed map makes of the gap between that and each replicate's own.
    """

    def __init__(self, theory: PriorTheory, conditions: Conditions) -> None:
        self._theory, self._drawn = theory, conditions
        self._typical = theory.laws_at(theory.sd, conditions)
        super().__init__(theory.facts, self._typical.conditions, theory.root)

    def rounding(self, claim: Claim) -> Rounding:
        return self._typical.rounding(claim)

    def _new_law(self, claim: Claim) -> Law:
        def at(step: Array) -> Law:
            return self._theory.laws_at(step, self._drawn, self._typical.svds).law(claim)

        pairs = ((at(step), at(-step)) for step in self._theory.steps)
        return _PriorLaw(self._typical.law(claim), pairs, self._facts, self._drawn is self._facts.fixed)


class _PriorLaw(Law):
    """One claim's law, averaged over the pairs of opposite points. Only their summaries are kept."""

    def __init__(
        self, typical: Law, pairs: Iterator[tuple[Law, Law]], facts: Facts, is_unconditional: bool
    ) -> None:
        self._typical = typical
        metrics, exact, variances, slopes = [], [], [], []
        for pair in pairs:
            metrics += [law.metrics for law in pair]
            variances += [law.loss_sd("pred_error") ** 2 for law in pair]
            exact += [law.exact_values(False) for law in pair] if is_unconditional else []
            above, below = (law.bias_vectors("pred_error") for law in pair)
            centre = (above + below) / 2
            slopes.append((above - below) / 2)
        self._metrics, self._exact = _averaged(metrics), _averaged(exact) if exact else {}
        if facts.truth.theta is None:  # a law then measures each coefficient from 0
            self._exact.pop("coef_mse", None)
        # The bias is b + Bz for z ~ N(0, I), so its square has the variance 2‖BᵀB‖² + 4‖Bᵀb‖².
        matrix = np.stack(slopes, axis=-2) / np.sqrt(len(slopes))
        between = 2 * np.square(matrix @ matrix.mT).sum(axis=(-2, -1))
        between += 4 * np.square(matrix @ centre[..., None]).sum(axis=(-2, -1))
        self._loss_sd = np.sqrt(np.mean(variances, axis=0) + between[:, None])

    @property
    def metrics(self) -> dict[str, Array]:
        return self._metrics

    @property
    def hat_trace(self) -> Array:
        return self._typical.hat_trace

    @property
    def unknown(self) -> Array:
        return self._typical.unknown

    def loss_sd(self, loss: str) -> Array:
        assert loss == "pred_error"
        return self._loss_sd

    def exact_values(self, with_covariance: bool) -> dict[str, Array]:
        return self._exact

    def by_direction(self) -> ByDirection | None:
        return self._typical.by_direction()
