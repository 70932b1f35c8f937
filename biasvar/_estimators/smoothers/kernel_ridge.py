"""Kernel ridge regression along a path of penalties.

Each design's kernel matrix is reduced to tridiagonal form once, and that serves every penalty.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import scipy  # which loads `spatial` on first use
from pydantic import Field, model_validator
from scipy.linalg import lapack

from biasvar._claims.estimators import Kernel, KernelClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import UNBOUNDED, Context, PreparedEstimator
from biasvar._estimators.filters import MARGIN
from biasvar._estimators.smoothers.base import InputSmoother, prepare_smoother
from biasvar._schema import Array, Count, Grid, Positive, UnknownKeyError, grid_values

# K + αI counts as singular once an eigenvalue is below this share of ‖K‖, where rounding alone decides the fit.
SINGULAR = 1e-14
FAILURE = "the kernel matrix overflows, or is singular in double precision at this alpha. Raise alpha."
# The default grid is read from at most this many rows. A direction of K has a signal from this many σ.
TRIAL_ROWS, CLEAR_SIGNAL = 500, 5
# The range of its least α, as a share of ‖K‖: rounding allows no less, and a weak signal may need this much.
LEAST_SHARE = (1e-12, 1e-6)
POINTS_PER_DECADE = 4
# Columns that LAPACK may take at a time.
BLOCK = 32


class KernelRidge(InputSmoother):
    """f(x) = k(x)ᵀ(K + αI)⁻¹y, for the kernel's values K among the rows and k(x) between them and x.

    With a free intercept, f(x) = b + k(x)ᵀc for c = (K + αI)⁻¹(y − b), and the b at which c sums to 0.
    """

    kind: Literal["kernel_ridge"]
    kernel: Kernel = "rbf"
    """`rbf` is exp(−‖x − x′‖²/(2·width²)), `laplace` is exp(−‖x − x′‖/width), and `polynomial` is (1 + xᵀx′)^degree."""
    width: Positive | None = None
    """The width, which an `rbf` or `laplace` kernel requires."""
    degree: Annotated[Count, Field(le=100)] | None = None
    """The degree, which a `polynomial` kernel requires."""
    alpha: Grid | None = None
    """The penalties α, above 0. By default a log grid suits the size of K."""
    intercept: bool | None = None
    """Whether to fit a free, unpenalised intercept. By default there is one for a `table`, or if the truth has one."""
    needs_trial: ClassVar[bool] = True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needed, other = ("degree", "width") if self.kernel == "polynomial" else ("width", "degree")
        if getattr(self, other) is not None:
            raise UnknownKeyError(other, f"does not apply to the {self.kernel} kernel. Give its {needed}.")
        if getattr(self, needed) is None:
            raise ValueError(f"the {self.kernel} kernel needs its {needed}. Add {needed}.")
        return self

    def prepare(self, context: Context) -> PreparedEstimator:
        parameter, n = self.width or self.degree, context.n
        assert parameter
        alphas = (
            _default_alphas(self.kernel, parameter, context)
            if self.alpha is None
            else grid_values(self.alpha)
        )
        # Outside code that claims to be kernel ridge means scikit-learn's, which has no intercept.
        by_default = context.free_intercept and not context.claimed
        intercept = by_default if self.intercept is None else self.intercept
        if alphas.min() == 0:
            raise SettingError(
                "alpha", "has the value 0, where a kernel matrix may have no inverse. Use, say, 1e-6."
            )
        return prepare_smoother(
            smoothing=_Reduced,
            claim=KernelClaim(kernel=self.kernel, parameter=parameter, alphas=alphas, intercept=intercept),
            path={"alpha": alphas},
            flexibility=-alphas,
            operations=20.0 * n**3 if context.random else 8.0 * n * n * len(alphas),
            extent=(alphas[0], alphas[-1]) if self.alpha is None else UNBOUNDED,
            numbers=lambda rows, queries: rows * max(rows, len(alphas)),
            failure=FAILURE,
        )


def _default_alphas(kernel: Kernel, parameter: float, context: Context) -> Array:
    """Return a grid from where the fit keeps all the signal of a trial data set to where it is nearly flat."""
    assert context.trial
    rows = slice(None, None, math.ceil(context.n / TRIAL_ROWS))
    inputs, y = context.trial.designs.inputs[0, rows], context.trial.y[0, 0, rows]
    with np.errstate(all="ignore"):
        gram = _kernel(kernel, parameter, inputs, inputs)
    if not np.trace(gram) < 1e290:  # every fit will fail, and say why
        gram = np.eye(len(y))
    values, vectors = np.linalg.eigh(gram)
    has_signal = np.abs((y - y.mean()) @ vectors) > CLEAR_SIGNAL * context.least_sigma
    share = np.clip(values[has_signal].min(initial=np.inf) / (MARGIN * values[-1]), *LEAST_SHARE)
    largest = values[-1] * context.n / len(y)
    # Whole powers of ten keep the grid the same on machines whose eigenvalues differ in the last bits.
    low, high = np.round(np.log10([share * largest, MARGIN * largest]))
    return np.logspace(low, high, POINTS_PER_DECADE * int(high - low) + 1)


def _kernel(kernel: Kernel, parameter: float, places: Array, inputs: Array) -> Array:
    """Return the kernel between each place and each row of inputs, as (places, n).

    At a distance d, it is exp(−d²/(2·width²)) for `rbf`, and otherwise exp(−d/width). The polynomial one is (1 +
    xᵀx′)^degree.
    """
    if kernel == "polynomial":
        return (1 + places @ inputs.mT) ** parameter
    metric, divisor = ("sqeuclidean", 2 * parameter**2) if kernel == "rbf" else ("euclidean", parameter)
    values = scipy.spatial.distance.cdist(places, inputs, metric)
    values /= -divisor
    return np.exp(values, out=values)


class _Reduced:
    """The kernel matrices as K = Q·T·Qᵀ with T tridiagonal, so that each penalty costs only a solve in O(n)."""

    def __init__(self, claim: KernelClaim, inputs: Array) -> None:
        self.claim, self.inputs = claim, inputs
        gram = np.array([_kernel(claim.kernel, claim.parameter, rows, rows) for rows in inputs])
        floor = SINGULAR * np.abs(gram).sum(axis=-1).max(axis=-1, keepdims=True)
        self.q, diagonal, beside = map(np.array, zip(*map(_tridiagonal, gram), strict=True))
        # All pivots are positive exactly where all eigenvalues are.
        regular = (_pivots(diagonal, beside, claim.alphas - floor) > 0).all(axis=0)
        self._pivots = np.where(regular, _pivots(diagonal, beside, claim.alphas), np.nan)[..., None]
        self._multipliers = beside.T[..., None, None] / self._pivots[:-1]
        self._of_ones = self._solve(np.ones((*inputs.shape[:2], 1))) if claim.intercept else None

    def fit(self, y: Array) -> "_Expansion":
        if self._of_ones is None:
            dual, level = self._solve(y), np.zeros((1, 1, 1, y.shape[-1]))
        else:
            mean = y.mean(axis=1, keepdims=True)  # taken out first, since a large offset would cost digits
            dual = self._solve(y - mean)
            shift = dual.sum(axis=2, keepdims=True) / self._of_ones.sum(axis=2, keepdims=True)
            dual, level = dual - shift * self._of_ones, mean[:, None] + shift
        fitted = y[:, None] - self.claim.alphas[:, None, None] * dual
        return _Expansion(reduced=self, dual=dual, level=level, fitted=fitted)

    def _solve(self, y: Array) -> Array:
        """Return (K + αI)⁻¹y, as (designs, path, n, responses)."""
        scores = (self.q.mT @ y).swapaxes(0, 1)[:, :, None]
        solved = np.repeat(scores, self.claim.size, axis=2)  # (n, designs, path, responses)
        for row, multiplier in enumerate(self._multipliers):
            solved[row + 1] -= multiplier * solved[row]
        solved /= self._pivots
        for row in reversed(range(len(self._multipliers))):
            solved[row] -= self._multipliers[row] * solved[row + 1]
        n, designs, size, responses = solved.shape
        dual = self.q @ solved.swapaxes(0, 1).reshape(designs, n, -1)
        return np.asarray(dual.reshape(designs, n, size, responses).swapaxes(1, 2))


@dataclass(frozen=True, kw_only=True)
class _Expansion:
    """Fits of the form f(x) = level + k(x)ᵀ·dual."""

    reduced: _Reduced
    dual: Array  # (K + αI)⁻¹(y − level)
    level: Array
    fitted: Array

    def predict(self, places: Array, responses: slice, out: Array) -> None:
        claim, dual = self.reduced.claim, self.dual[..., responses]
        for design, rows in enumerate(self.reduced.inputs):
            similarities = _kernel(claim.kernel, claim.parameter, places[design], rows)
            if dual.shape[-1] == 1:  # the path then makes the columns of one product
                out[design, ..., 0] = dual[design, ..., 0] @ similarities.T
            else:
                np.matmul(similarities, dual[design], out=out[design])
        out += self.level[..., responses]


def _tridiagonal(matrix: Array) -> tuple[Array, Array, Array]:
    """Return Q, and the diagonal and subdiagonal of T, for a symmetric matrix Q·T·Qᵀ."""
    n = len(matrix)
    q = np.eye(n)
    if n == 1:
        return q, matrix[0], np.zeros(0)
    reflectors, diagonal, beside, factors, _ = lapack.dsytrd(matrix.T, lower=1, lwork=BLOCK * n)
    q[1:, 1:] = lapack.dorgqr(reflectors[1:, :-1], factors, lwork=BLOCK * n)[0]
    return q, diagonal, beside


def _pivots(diagonal: Array, beside: Array, shifts: Array) -> Array:
    """Return D of T + shift·I = L·D·Lᵀ, as (n, designs, path)."""
    pivots = diagonal.T[..., None] + shifts
    for row, square in enumerate(beside.T[..., None] ** 2):
        pivots[row + 1] -= square / pivots[row]
    return pivots
