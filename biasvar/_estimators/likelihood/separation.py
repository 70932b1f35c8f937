"""Maximum likelihood without a penalty, and the decision whether the maximum exists.

It does not exist if the data are separated: some direction raises η only in rows where every trial is a success,
lowers it only in rows where y is 0, and moves at least one. The likelihood then rises for ever along it (Albert and
Anderson, 1984). That is a linear programme, but most fits carry a proof one way or the other, and need none.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._estimators.base import Status
from biasvar._estimators.likelihood.newton import Likelihood, minimise
from biasvar._schema import Array

# Nearly every maximum that exists is found in this many steps.
FIRST_STEPS = 16
# With a curvature above this share of the largest response, rounding cannot have made a step look short.
CLEAR_CURVATURE = 1e-9
# Rows that overlap by less than this share of the columns' spread count as tied.
TIE = 1e-10


@dataclass(frozen=True, kw_only=True)
class Unpenalised(Likelihood):
    """The objectives −ℓ, on columns that are orthonormal or zero. `l2` only holds the zero ones' coefficients at 0."""

    def fit(self, start: Array) -> tuple[Array, Array]:
        """Take a few steps, decide whether the maximum exists where they leave doubt, and go on where it does."""
        coefficients, converged = minimise(self, start, FIRST_STEPS)
        status = np.full(len(start), Status.OK)
        if (doubtful := ~self._proves_maximum(coefficients, converged)).any():
            status[doubtful] = self.only(doubtful)._existence(coefficients[doubtful])
        if (unfinished := ~converged & (status == Status.OK)).any():
            coefficients[unfinished], status[unfinished] = Likelihood.fit(
                self.only(unfinished), coefficients[unfinished]
            )
        return coefficients, status

    def _proves_maximum(self, coefficients: Array, converged: Array) -> Array:
        """Return which fits prove that the maximum exists.

        A Newton step Δη gives the means μ + A″Δη, which have the data's Φᵀy. If |Δη| < 1, they lie strictly inside
        their range, and that rules out separation. It remains to see that the step was not made of rounding error.
        """
        variance = self.loss.residual_and_variance(self.y, self.combined(coefficients) + self.offset)[1]
        floor = CLEAR_CURVATURE * np.maximum(self.y.max(axis=-1), 1)
        proven = converged & (variance.min(axis=-1) > floor)
        if (unclear := converged & ~proven).any():
            curvatures = np.linalg.eigvalsh(self.only(unclear).hessian(variance[unclear]))
            proven[unclear] = curvatures[:, 0] > floor[unclear]
        return proven

    def _existence(self, coefficients: Array) -> Array:
        """Return each fit's status by whether its maximum exists, given where Newton's method has got to."""
        sides = (self.y == self.loss.largest).astype(int) - (self.y == 0)
        margins = sides * self.combined(coefficients)
        # Under complete separation, the coefficients are themselves a direction that shows it.
        complete = margins.min(axis=-1) > TIE * np.abs(margins).max(axis=-1)
        status, known = np.full(len(sides), Status.SEPARATED), dict[tuple[int, bytes], Status]()
        for fit in np.flatnonzero(~complete).tolist():
            design = fit % len(self.columns)
            if (key := (design, sides[fit].tobytes())) not in known:
                known[key] = _by_linear_programme(self.columns[design], sides[fit])
            status[fit] = known[key]
        return status


def _by_linear_programme(columns: Array, sides: Array) -> Status:
    """Return whether the data are separated. `sides` is 1 where η may rise, −1 where it may fall, and else 0."""
    from scipy.optimize import linprog  # slow to import, and seldom needed

    rows = columns.T * np.sqrt(len(sides))
    margins, pinned = (sides[:, None] * rows)[sides != 0], rows[sides == 0]
    answer = linprog(
        -margins.sum(axis=0),
        A_ub=-margins,
        b_ub=np.zeros(len(margins)),
        A_eq=pinned,
        b_eq=np.zeros(len(pinned)),
        bounds=(-1, 1),
        options={"primal_feasibility_tolerance": TIE, "presolve": False},
    )
    if not answer.success:
        return Status.FAILED
    # The columns are orthonormal, so the greatest sum of margins is either 0 or at least 1.
    return Status.SEPARATED if -answer.fun > 0.5 else Status.OK
