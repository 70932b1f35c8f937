"""What a likelihood fit minimises, in theory's own code: its conditions, its minimum, and whether it has one.

Row i has the negative log-likelihood mᵢA(ηᵢ) − yᵢηᵢ. For mᵢ trials A(η) = log(1 + e^η), and for a count with the
exposure mᵢ it is e^η. Many data sets are handled at once, along the first axis.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads `optimize` on first use
from scipy import special

from biasvar._claims.estimators import LikelihoodOptimum
from biasvar._lazy import lazy
from biasvar._schema import Array
from biasvar.theory._svd import TINY

# The rounding error allowed in a sum, as a share of the sizes of its terms.
ROUNDING = 5e-13
# A direction of the scaled design that is shorter than this share of the longest is taken for none.
RANK_SHARE = 1e-13
# A design with a larger condition number has no certain rank, or answer to whether its responses are separated.
MAX_CONDITION = 1e6
MAX_STEPS, MAX_HALVINGS, SWEEPS = 80, 30, 3
# Newton's method converges quadratically, so after a step that moves η by less than this, only rounding is left.
SETTLED = 1e-9


def cumulant(family: str, eta: Array) -> Array:
    """Return A(η)."""
    return np.logaddexp(0, eta) if family == "binomial" else np.exp(eta)


def unit_mean(family: str, eta: Array) -> Array:
    """Return A′(η), the mean of one trial or of a unit of exposure."""
    return special.expit(eta) if family == "binomial" else np.exp(eta)


class DesignStack:
    """Designs (sets, n, p) with each row's trials or exposure (sets, n). One may stand for all the data sets.

    A free intercept becomes the first column of `x`, and the others are centred, which changes no slope.
    Coefficients of `x` are called β.
    """

    def __init__(self, family: str, phi: Array, size: Array, intercept: bool) -> None:
        self.family, self.phi, self.size, self.intercept = family, phi, size, intercept
        self.x, self.centre = phi, np.zeros_like(phi[:, 0])
        if intercept:
            self.centre = np.where(np.ptp(phi, axis=1) > 0, phi.mean(axis=1), phi[:, 0])
            self.x = np.concatenate([np.ones_like(phi[..., :1]), phi - self.centre[:, None]], axis=-1)
        self.is_slope = np.arange(self.x.shape[-1]) >= intercept

    def beta(self, intercept: Array, theta: Array) -> Array:
        """Return β, from a fit's intercept (sets,) and θ (sets, p)."""
        return (
            np.column_stack([intercept + np.vecdot(theta, self.centre), theta]) if self.intercept else theta
        )

    def eta(self, beta: Array) -> Array:
        """Return the linear predictor at each row."""
        return _times(beta, self.x.mT)

    def gram(self, weights: Array) -> Array:
        """Return XᵀWX."""
        return self.x.mT * weights[:, None] @ self.x

    @lazy
    def sizes(self) -> tuple[Array, Array, Array]:
        """X², |X| and |Φ|, entry by entry, which every value of a path needs."""
        return self.x**2, np.abs(self.x), np.abs(self.phi)

    @lazy
    def _decomposition(self) -> tuple[Array, Array]:
        lengths = np.linalg.norm(self.x, axis=1, keepdims=True)
        u, s, _ = np.linalg.svd(self.x / np.where(lengths > 0, lengths, 1), full_matrices=False)
        s = np.where(s > RANK_SHARE * s[:, :1], s, 0)
        return u * (s > 0)[:, None], s

    @property
    def span(self) -> Array:
        """An orthonormal basis of the columns' span, which columns of zeros pad."""
        return self._decomposition[0]

    @property
    def rank(self) -> Array:
        return np.count_nonzero(self._decomposition[1], axis=-1)

    @property
    def condition(self) -> Array:
        """The condition number on that span, with all columns of one length."""
        s = self._decomposition[1]
        return np.maximum(s[:, 0] / np.min(s, axis=-1, where=s > 0, initial=np.inf), 1)

    def weighted_span(self, weights: Array) -> Array:
        """Return Q with orthonormal columns, such that QQᵀ is the hat matrix of W^½X."""
        q = np.linalg.qr(self.span * np.sqrt(weights)[..., None])[0]
        return q * self.span.any(axis=1, keepdims=True)


def _times(rows: Array, matrices: Array) -> Array:
    """Return each row (sets, k) times its matrix, or times the only one."""
    return rows @ matrices[0] if len(matrices) == 1 else (rows[:, None] @ matrices)[:, 0]


@dataclass(frozen=True, kw_only=True)
class ScoreGaps:
    """How far fits are from their conditions, with an entry for each of (sets, columns)."""

    size: Array  # by how much the score equation is missed, beyond rounding
    rounding: Array  # what was allowed for that
    sd: Array  # the root of the objective's curvature, which without a penalty is the score's standard deviation


@dataclass(frozen=True, kw_only=True)
class Objective:
    """−ℓ + l1·‖θ‖₁ + l2·‖θ‖²/2, less ½ log det XᵀWX if `firth`, for responses y (sets, n)."""

    columns: DesignStack
    y: Array
    l1: float = 0.0
    l2: float = 0.0
    firth: bool = False

    @classmethod
    def along_path(
        cls, statement: LikelihoodOptimum, columns: DesignStack, y: Array, n: int | None = None
    ) -> list["Objective"]:
        """Return the stated objective at each path value. Give `n` if some of the n rows are merged into groups."""
        factor = (n or y.shape[-1]) if statement.penalty == "net" else 1
        share = statement.l1_ratio if statement.penalty == "net" else 0
        return [
            cls(
                columns=columns,
                y=y,
                l1=weight * share,
                l2=weight * (1 - share),
                firth=statement.penalty == "firth",
            )
            for weight in (factor * statement.alphas).tolist()
        ]

    def first(self, count: int) -> "Objective":
        """Return the objective of the first `count` data sets."""
        whole = self.columns
        if len(whole.x) <= count:
            return replace(self, y=self.y[:count])
        columns = DesignStack(whole.family, whole.phi[:count], whole.size[:count], whole.intercept)
        return replace(self, columns=columns, y=self.y[:count])

    def _moments(self, beta: Array) -> tuple[Array, Array, Array]:
        """Return each row's A′(η), the variance of its response, and its residual y − μ."""
        size, eta = self.columns.size, self.columns.eta(beta)
        mean = unit_mean(self.columns.family, eta)
        if self.columns.family == "poisson":
            return mean, size * mean, self.y - size * mean
        failure = special.expit(-eta)  # 1 − p would lose its digits where p is near 1
        return mean, size * mean * failure, self.y * failure - (size - self.y) * mean

    def _skew(self, mean: Array) -> Array:
        """Return A‴/A″."""
        return 1 - 2 * mean if self.columns.family == "binomial" else np.ones_like(mean)

    def value(self, beta: Array) -> Array:
        """Return the objective, up to a constant."""
        columns, eta, theta = self.columns, self.columns.eta(beta), beta[:, self.columns.is_slope]
        value = np.sum(columns.size * cumulant(columns.family, eta) - self.y * eta, axis=-1)
        value += self.l1 * np.abs(theta).sum(axis=-1) + self.l2 * np.vecdot(theta, theta) / 2
        return value - np.linalg.slogdet(columns.gram(self._moments(beta)[1]))[1] / 2 if self.firth else value

    def score(self, beta: Array) -> Array:
        """Return minus the gradient of all but the ‖θ‖₁ term: Xᵀ(y − μ + h·A‴/2A″) − l2·θ, with h for Firth only."""
        return self._score(beta, *self._moments(beta))

    def _score(self, beta: Array, mean: Array, variance: Array, residual: Array) -> Array:
        columns = self.columns
        if self.firth:
            q = columns.weighted_span(variance)
            residual = residual + np.vecdot(q, q) * self._skew(mean) / 2
        return _times(residual, columns.x) - self.l2 * columns.is_slope * beta

    def gaps(self, beta: Array) -> ScoreGaps:
        """Return how far β is from the conditions of a minimum.

        They say that the score g is l1·sign θⱼ where θⱼ ≠ 0, and at most l1 in size elsewhere. With c the curvature,
        that is g = clip(g + cθ, −l1, l1), whose gap is small where a solver gives 1e-17 for 0.
        """
        columns, (mean, variance, residual) = self.columns, self._moments(beta)
        squares, x_sizes, phi_sizes = columns.sizes
        score, l1 = self._score(beta, mean, variance, residual), self.l1 * columns.is_slope
        curvature = _times(variance, squares) + self.l2 * columns.is_slope
        gap = np.abs(score - np.clip(score + curvature * beta, -l1, l1))
        # The fit's own η was summed from columns that were not centred.
        theta = np.abs(beta[:, columns.is_slope])
        eta_size = np.abs(beta[:, :1]) * columns.intercept + _times(theta, phi_sizes.mT)
        terms = self.y + columns.size * mean + variance * eta_size
        if self.firth:  # leverages lose the digits of the condition number
            terms += columns.condition[:, None]
        # A solver that rotates the columns spreads each row's error over all of them.
        rounding = ROUNDING * _times(terms + terms.mean(axis=-1, keepdims=True), x_sizes)
        sd = np.sqrt(np.where(curvature > 0, curvature, 1))
        return ScoreGaps(size=np.maximum(gap - rounding, 0), rounding=rounding, sd=sd)

    def gaps_of(self, statement: LikelihoodOptimum, intercept: Array, theta: Array) -> ScoreGaps:
        """Return how far fits are from the stated estimator, beyond the tolerance that it states."""
        columns, beta = self.columns, self.columns.beta(intercept, theta)
        if statement.correct_intercept:
            # The slopes are held to Firth's conditions at Firth's own intercept, which the fit does not report.
            gaps, plain = self.gaps(self.with_best_intercept(beta)), replace(self, firth=False).gaps(beta)
            gaps.size[:, 0] = plain.size[:, 0]
            return gaps
        gaps = self.gaps(beta)
        if not columns.intercept:  # a stray intercept moves each score by about so many standard deviations
            stray = np.abs(intercept) * np.sqrt(self._moments(beta)[1].sum(axis=-1))
            gaps = replace(gaps, size=np.maximum(gaps.size, stray[:, None] * gaps.sd))
        return replace(gaps, size=np.maximum(gaps.size - statement.tolerance * (self.l1 + self.l2), 0))

    def with_best_intercept(self, beta: Array) -> Array:
        """Return β with the intercept that is best for its slopes, by the secant method on the intercept's score."""
        best, beta, step = beta.copy(), beta.copy(), np.full(len(beta), 1e-3)
        before = self.score(beta)[:, 0]
        least = np.abs(before)
        for _ in range(MAX_STEPS):
            beta[:, 0] += step
            now = self.score(beta)[:, 0]
            # Rounding may throw the method off once it is there, so the best point is kept.
            best[np.abs(now) < least], least = beta[np.abs(now) < least], np.fmin(least, np.abs(now))
            with np.errstate(all="ignore"):
                length = np.fmin(np.abs(step * now / (before - now)), 1)
            # The score falls as the intercept rises.
            step, before = np.where(np.abs(step) > SETTLED, np.sign(now) * length, 0), now
            if not step.any():
                break
        return best

    def exists(self, guess: Array, corrects_intercept: bool = False) -> Array:
        """Return whether the estimate exists. A guess near it spares most data sets a linear programme."""
        columns = self.columns
        full = self.y == (columns.size if columns.family == "binomial" else np.inf)
        if self.firth or self.l1 or self.l2:
            is_pure = (self.y == 0).all(axis=-1) | full.all(axis=-1)
            return ~(is_pure & (columns.intercept and (corrects_intercept or not self.firth)))
        sides = full.astype(float) - (self.y == 0)  # the way in which each η may run off
        exists = self._is_near_a_root(guess)
        undecided = ~exists
        while undecided.any():
            first = int(undecided.argmax())
            direction = _separating(columns.span[first % len(columns.span)], sides[first])
            exists[first], undecided[first] = direction is None, False
            if direction is not None and len(columns.span) == 1:  # it may separate other responses too
                undecided &= (sides * direction < np.abs(direction)).any(axis=-1)
        return exists

    def _is_near_a_root(self, beta: Array) -> Array:
        """Return where Newton's next step moves every η by less than ½, which proves that there is a maximum.

        The means μ + W·(that move) then lie strictly within their range, and they meet the score equations exactly.
        """
        columns, (_, variance, residual) = self.columns, self._moments(beta)
        # Residuals that are lost in rounding prove nothing.
        clear: Array = np.asarray(((variance > 1e-10 * columns.size) & (variance < 1e100)).all(axis=-1))
        variance = np.where(clear[:, None], variance, 1)
        q, root = columns.weighted_span(variance), np.sqrt(variance)
        move = _times(_times(residual / root, q), q.mT) / root
        return np.asarray(clear & (np.abs(move) < 0.5).all(axis=-1))

    def minimum(self, start: Array, steps: int = MAX_STEPS) -> Array:
        """Return where Newton's method ends on one design, with each step halved until the objective falls."""
        beta, moving = start.copy(), np.arange(len(start))
        for _ in range(steps):
            part, here = replace(self, y=self.y[moving]), beta[moving]
            step, level = part._newton_step(here), part.value(here)
            length = np.abs(self.columns.eta(step)).max(axis=-1)
            # Far from the minimum the quadratic is a poor guide, so a step may little more than double η.
            step /= np.maximum(length / (4 + np.abs(self.columns.eta(here)).max(axis=-1)), 1)[:, None]
            for _ in range(MAX_HALVINGS):
                worse: Array = ~(part.value(here + step) <= level + ROUNDING * (1 + np.abs(level)))
                if not worse.any():
                    break
                step[worse] /= 2
            beta[moving] += step
            if not (moving := moving[length > SETTLED]).size:
                break
        return beta

    def flatness(self, beta: Array) -> Array:
        """Return tr(H⁻¹XᵀX) for the Hessian H, which is about how far an error in the residuals moves η."""
        columns = self.columns
        hessian = columns.gram(self._moments(beta)[1]) + np.diag(self.l2 * columns.is_slope)
        damped = hessian * (1 + 1e-14 * np.eye(hessian.shape[-1])) + TINY * np.eye(hessian.shape[-1])
        return np.linalg.solve(damped, columns.x.mT @ columns.x).trace(axis1=1, axis2=2)

    def _newton_step(self, beta: Array) -> Array:
        """Return the step to the minimum of the objective's quadratic model, in which ‖θ‖₁ stays as it is."""
        columns, (mean, variance, residual) = self.columns, self._moments(beta)
        score = self._score(beta, mean, variance, residual)
        hessian = columns.gram(variance) + np.diag(self.l2 * columns.is_slope)
        if self.l1:
            return _with_l1(hessian, score, beta, self.l1 * columns.is_slope) - beta
        units = 1 / np.sqrt(np.diagonal(hessian, axis1=1, axis2=2))
        if self.firth:
            # The Hessian of ½ log det XᵀWX is ½Xᵀ(diag(h·A⁗/A″) − D(H∘H)D)X, for D = diag(A‴/A″).
            q, skew = columns.weighted_span(variance), self._skew(mean)
            fourth = (3 * skew**2 - 1) / 2
            pairs = np.einsum("sna,snb,snj->sabj", q, q, skew[..., None] * columns.x, optimize=True)
            hessian -= (
                columns.gram(np.vecdot(q, q) * fourth) - np.einsum("sabj,sabk->sjk", pairs, pairs)
            ) / 2
        # Firth's objective need not be convex. With the eigenvalues' sizes, the step still leads downhill.
        values, vectors = np.linalg.eigh(hessian * units[:, None] * units[..., None])
        return units * _times(_times(units * score, vectors) / np.maximum(np.abs(values), 1e-14), vectors.mT)


def _with_l1(hessian: Array, score: Array, start: Array, l1: Array) -> Array:
    """Return about the β that minimises δᵀHδ/2 − score·δ + Σ l1ⱼ|βⱼ|, for δ = β − start.

    Coordinate descent finds which coefficients are 0. The others are then solved for, as far as their signs hold.
    """
    beta, score = start.copy(), score.copy()
    for j in np.tile(np.arange(len(l1)), SWEEPS):
        pull = score[:, j] + hessian[:, j, j] * beta[:, j]
        best = (pull - np.clip(pull, -l1[j], l1[j])) / hessian[:, j, j]
        score -= hessian[:, j] * (best - beta[:, j])[:, None]
        beta[:, j] = best
    free, identity = (beta != 0) | (l1 == 0), np.eye(len(l1))
    system = np.where(
        free[:, None] & free[..., None], hessian * (1 + 1e-14 * identity) + TINY * identity, identity
    )
    step = np.linalg.solve(system, (free * (score - l1 * np.sign(beta)))[..., None])[..., 0]
    to_zero = np.where((l1 > 0) & (beta * step < 0), -beta / step, np.inf)
    length = np.minimum(to_zero.min(axis=-1, keepdims=True), 1)
    return np.where(to_zero == length, 0, beta + length * step)


def _separating(span: Array, sides: Array) -> Array | None:
    """Return a change of η in the columns' span along which the likelihood rises for ever, or None if there is none.

    It may only raise η where every trial is a success, and only lower it where y is 0 (Albert and Anderson).
    """
    low, high = np.minimum(sides, 0), np.maximum(sides, 0)
    found = scipy.optimize.milp(-sides @ span, constraints=(span, low, high), bounds=(-np.inf, np.inf))
    # The changes form a cone, so if there is any, one of them reaches the limit of 1.
    if -found.fun < 0.5:
        return None
    change = span @ found.x
    return np.where(np.abs(change) > 1e-9, change, 0)
