"""The weights w(x) with which each linear smoother predicts w(x)ᵀy.

One class for each claim works them out from its definition, by another route than the estimator's own.
`_smoother_law` turns the weights into exact values.
"""

import copy
from dataclasses import replace

import numpy as np
import scipy  # which loads `spatial` on first use

from biasvar._claims.estimators import (
    TIED_DISTANCE_SHARE,
    TIED_LENGTH_SHARE,
    AffineValues,
    GeneralisedClaim,
    KernelClaim,
    NeighborsClaim,
    SmootherClaim,
    SplineClaim,
    WeightsClaim,
)
from biasvar._claims.facts import Conditions, Facts, Points
from biasvar._schema import Array
from biasvar.theory._law import GRAM_CONDITION, UNIT
from biasvar.theory._modes import ridge_alphas
from biasvar.theory._noise import NoiseRoot
from biasvar.theory._smoother_maps import Dense, Filtered, Map
from biasvar.theory._svd import ORDINARY_CONDITION, Directions, directions


class Weights:
    """A smoother's maps from y to its fitted values, predictions and coefficients, on some designs."""

    fitted: Map
    coefficients: Map | None = None  # to [intercept, θ]
    # Each (designs, path). The weights' relative error is at most `condition` rounding units. In a value with
    # weights w, a fit's error is at most `blur`·‖w‖ such units, as if y were off by a vector of that length.
    condition: Array
    blur: Array
    # (designs, path): where it has no bias at all, so that none is made of rounding
    unbiased: Array | bool = False

    def __init__(self, facts: Facts, given: Conditions) -> None:
        self.facts, self.given = facts, given
        # (designs, 1): an upper value of the noise's size in one direction, and of ‖y‖.
        self.noise_size = 2 * np.sqrt(NoiseRoot(facts, given).total / facts.n)[:, None]
        self.y_length = np.linalg.norm(given.mean, axis=-1, keepdims=True) + self.noise_size * facts.n**0.5

    def at(self, points: Points) -> Map:
        """Return the map to the predictions at these points."""
        raise NotImplementedError

    def at_curve(self, curve: Points) -> Map:
        """Return the map to the predictions along the problem's curve."""
        return self.at(curve)

    def at_test(self, chosen: Array | slice) -> Map:
        """Return the map to the predictions at some of the test points."""
        test = self.facts.test
        return self.at(Points(inputs=test.inputs[chosen], phi=test.phi[chosen]))

    def loss_space(self, root: Array) -> tuple[Map, Array]:
        """Return a map and a target whose squared distance is the prediction loss. `root` is `Theory.root`."""
        roots = np.sqrt(self.facts.test.weights)
        return self.at_test(slice(None)).scaled(roots), roots * self.facts.test.truth


class _GivenWeights(Weights):
    """Weights that the claim gives outright, as probing outside code found them."""

    def __init__(self, claim: WeightsClaim, facts: Facts, given: Conditions) -> None:
        assert facts.fixed, "given weights belong to one design"
        super().__init__(facts, given)
        self._claim, self.fitted = claim, _dense(claim.fitted)
        self.coefficients = _dense(claim.coefficients) if claim.coefficients else None
        self.condition = np.broadcast_to(claim.accuracy / UNIT, (1, claim.size))
        self.blur = self.condition * self.y_length

    def at_curve(self, curve: Points) -> Map:
        assert self._claim.curve, "a problem with one input needs the weights along its curve"
        return _dense(self._claim.curve)

    def at_test(self, chosen: Array | slice) -> Map:
        return _dense(self._claim.test, chosen)


def _dense(values: AffineValues, chosen: Array | slice = slice(None)) -> Dense:
    return Dense(values.weights[:, chosen][None], values.offsets[:, chosen][None])


class _Balls(Map):
    """The map that gives 1/k to each row within the radius that holds k of them."""

    def __init__(self, places: Array, inputs: Array, counts: Array) -> None:
        """`places` is (designs, points, dim), and `inputs` (designs, n, dim)."""
        self._counts, self._factors = counts, np.ones((1, 1))
        self._distances = np.array(
            [scipy.spatial.distance.cdist(*each) for each in zip(places, inputs, strict=True)]
        )
        radii = np.sort(self._distances, axis=-1)
        lengths = np.linalg.norm(places, axis=-1) + np.linalg.norm(inputs, axis=-1).max(
            axis=-1, keepdims=True
        )
        tied = np.diff(radii) <= TIED_DISTANCE_SHARE * radii[..., 1:] + TIED_LENGTH_SHARE * lengths[..., None]
        self._radii = radii[..., counts - 1]
        # Where the k-th row is tied with the next, the ball cannot take both.
        self._split = np.pad(tied, ((0, 0), (0, 0), (0, 1)))[..., counts - 1]
        self._tied, self._sorted = tied, radii

    @property
    def size(self) -> int:
        return len(self._counts)

    def matrix(self, point: int) -> Array:
        count = self._counts[point]
        within = self._distances <= self._radii[..., point, None]
        if (split := self._split[..., point]).any():
            within[split] = _with_earliest(
                self._distances[split], self._sorted[split], self._tied[split], count
            )
        weights = within.astype(float)
        weights *= self._factors / count
        return weights

    def scaled(self, factors: Array) -> Map:
        scaled = copy.copy(self)
        scaled._factors = self._factors * factors[:, None]
        return scaled


def _with_earliest(distances: Array, radii: Array, tied: Array, count: int) -> Array:
    """Return a mask of the rows inside the shell of ties that holds the k-th, and of the shell's first up to k."""
    inner = count - 1 - np.cumprod(tied[:, : count - 1][:, ::-1], axis=-1).sum(axis=-1)
    outer = count - 1 + np.cumprod(tied[:, count - 1 :], axis=-1).sum(axis=-1)
    each = np.arange(len(radii))
    inside = distances < radii[each, inner, None]
    shell = ~inside & (distances <= radii[each, outer, None])
    return inside | (shell & (np.cumsum(shell, axis=-1) <= (count - inner)[:, None]))


class _Neighbors(Weights):
    """Nearest neighbours predict the mean of y over the k rows nearest to x."""

    def __init__(self, claim: NeighborsClaim, facts: Facts, given: Conditions) -> None:
        super().__init__(facts, given)
        self._counts, self.fitted = claim.counts, _Balls(given.inputs, given.inputs, claim.counts)
        self.condition = np.ones((len(given.inputs), claim.size))
        self.blur = self.y_length * np.sqrt(claim.counts)

    def at(self, points: Points) -> Map:
        inputs = self.given.inputs
        return _Balls(
            np.broadcast_to(points.inputs, (len(inputs), *points.inputs.shape)), inputs, self._counts
        )


# A solver finds the α of a given df to within this many rounding units.
SEARCH_ERROR = 1e4


class _Spectral(Weights):
    """Weights that shrink y along each eigenvector of a kernel matrix K by κ/(κ + α), for its eigenvalue κ."""

    def _shrink(self, *, vectors: Array, values: Array, alphas: Array, norm: Array, free: int = 0) -> None:
        """Set the weights. The first `free` vectors are kept whole, and `norm` (designs,) is at least ‖K‖."""
        values, alphas = np.maximum(values, 0)[:, None], alphas[..., None]
        gains = 1 / (values + alphas)
        self._scoring, self._gains = vectors.mT, _led_by(1, free, gains)
        self.fitted = Filtered(
            seen=vectors,
            gains=_led_by(1, free, values * gains),
            scoring=vectors.mT,
            orthonormal=True,
            lost=_led_by(0, free, 1 / (1 + values / alphas)),
        )
        # An error δK moves a prediction by wᵀ·δK·a, where a = (K + αI)⁻¹y.
        scores = np.abs(self.given.mean[:, None] @ vectors[..., free:]) + self.noise_size[..., None]
        self.condition = 1 + norm[:, None] * gains.max(axis=-1)
        self.blur = (
            norm[:, None] * np.linalg.norm(gains * scores, axis=-1) + self.y_length * self.facts.n**0.5
        )

    def _map(self, seen: Array) -> Map:
        return Filtered(seen=seen, gains=self._gains, scoring=self._scoring, orthonormal=True)


def _led_by(value: float, count: int, others: Array) -> Array:
    """Return `others` with `count` copies of a value put before them on the last axis."""
    return np.concatenate([np.full((*others.shape[:-1], count), float(value)), others], axis=-1)


class _KernelRidge(_Spectral):
    """Kernel ridge has w(x) = (K + αI)⁻¹k(x), with an unpenalised constant if the intercept is free."""

    def __init__(self, claim: KernelClaim, facts: Facts, given: Conditions) -> None:
        super().__init__(facts, given)
        self._claim = claim
        gram = np.array([self._kernel(rows, rows) for rows in given.inputs])
        finite = np.isfinite(gram).all(axis=(1, 2))
        gram[~finite] = 0
        if claim.intercept:
            # The kernel's weights sum to 0, and the constant undoes the mean of each curve over the rows.
            basis = np.linalg.qr(np.ones((facts.n, 1)), mode="complete").Q
            values, turn = np.linalg.eigh(basis[:, 1:].T @ gram @ basis[:, 1:])
            vectors = np.concatenate(
                [np.broadcast_to(basis[:, :1], gram[..., :1].shape), basis[:, 1:] @ turn], axis=-1
            )
            self._means, norm = gram.mean(axis=1, keepdims=True), np.linalg.norm(gram, axis=(1, 2))
        else:
            values, vectors = np.linalg.eigh(gram)
            norm = values[:, -1]
        # A power multiplies the rounding of its base.
        norm = np.where(finite, norm, np.inf) * (
            max(claim.parameter, 1) if claim.kernel == "polynomial" else 1
        )
        self._shrink(
            vectors=vectors, values=values, alphas=claim.alphas, norm=norm, free=int(claim.intercept)
        )

    def _kernel(self, places: Array, rows: Array) -> Array:
        kernel, parameter = self._claim.kernel, self._claim.parameter
        if kernel == "polynomial":
            return (1 + places @ rows.T) ** parameter
        widths = scipy.spatial.distance.cdist(places, rows) / parameter
        return np.exp(-(widths**2) / 2 if kernel == "rbf" else -widths)

    def at(self, points: Points) -> Map:
        similarities = np.array([self._kernel(points.inputs, rows) for rows in self.given.inputs])
        if not self._claim.intercept:
            return self._map(similarities @ self._scoring.mT)
        seen = (similarities - self._means) @ self._scoring.mT
        seen[..., 0] = self._scoring[:, :1, 0]
        return self._map(seen)


class _Spline(_Spectral):
    """A natural cubic spline is a straight line plus Σ cᵢ|x − xᵢ|³/12, with c orthogonal to every straight line."""

    def __init__(self, claim: SplineClaim, facts: Facts, given: Conditions) -> None:
        super().__init__(facts, given)
        x = given.inputs[..., 0]
        self._low, self._span = x.min(axis=-1, keepdims=True), np.ptp(x, axis=-1, keepdims=True)
        self._knots = self._placed(x)
        basis, triangle = np.linalg.qr(_line(self._knots), mode="complete")
        lines, curves = basis[..., :2], basis[..., 2:]
        self._to_lines = np.linalg.inv(triangle[:, :2])
        gram = self._kernel(self._knots)
        values, turn = np.linalg.eigh(curves.mT @ gram @ curves)
        self._curves = curves @ turn
        self._tilts = lines.mT @ gram @ self._curves  # the straight part of each curve, which the line undoes
        if claim.unit == "df":
            alphas = ridge_alphas("df", claim.values - 2, np.sqrt(np.maximum(values, 0)), facts.noise.sigma)
        else:
            alphas = claim.values / self._span**3
        vectors = np.concatenate([lines, self._curves], axis=-1)
        self._shrink(
            vectors=vectors, values=values, alphas=alphas, norm=gram.sum(axis=-1).max(axis=-1), free=2
        )
        if claim.unit == "df":
            self.blur += SEARCH_ERROR * self.y_length

    def _placed(self, x: Array) -> Array:
        """Return x in units where the knots run from 0 to 1."""
        return (x - self._low) / self._span

    def _kernel(self, places: Array) -> Array:
        """Return |x − xᵢ|³/12, continued by its tangent beyond the knots, where the cubes would cancel to that."""
        inside = np.clip(places, 0, 1)[..., None]
        gaps = inside - self._knots[:, None]
        return gaps * np.abs(gaps) * (gaps + 3 * (places[..., None] - inside)) / 12

    def at(self, points: Points) -> Map:
        places = self._placed(points.inputs[:, 0])
        straight = _line(places) @ self._to_lines
        curved = self._kernel(places) @ self._curves - straight @ self._tilts
        return self._map(np.concatenate([straight, curved], axis=-1))


def _line(x: Array) -> Array:
    return np.stack([np.ones_like(x), x], axis=-1)


class Whitener:
    """A root U of the assumed Ω⁻¹ = UᵀU. It takes from each row what the next one predicts of it."""

    def __init__(self, scale: Array, rho: float) -> None:
        self._scale, self._rho = scale[..., None], rho
        self._lengths = np.r_[np.full(scale.shape[-1] - 1, np.sqrt((1 - rho) * (1 + rho))), 1][:, None]
        self.condition = scale.max(axis=-1) / scale.min(axis=-1) * (1 + abs(rho)) / (1 - abs(rho))

    def times(self, columns: Array) -> Array:
        """Return U·columns."""
        found = columns / self._scale
        found[:, :-1] -= self._rho * found[:, 1:]
        return found / self._lengths

    def transposed_times(self, columns: Array) -> Array:
        """Return Uᵀ·columns."""
        found = columns / self._lengths
        found[:, 1:] -= self._rho * found[:, :-1]
        return found / self._scale


class _Generalised(Weights):
    """Generalised least squares has θ̂ = (ΦᵀΩ⁻¹Φ + αI)⁻¹ΦᵀΩ⁻¹y, which is ridge on the whitened data."""

    coefficients: Filtered

    def __init__(self, claim: GeneralisedClaim, facts: Facts, given: Conditions) -> None:
        super().__init__(facts, given)
        self._reference = facts.truth.reference(claim.intercept)
        whitener = Whitener(claim.scale(given.inputs), claim.rho)
        design = directions(given.phi, claim.intercept, facts.constant)
        columns = whitener.times(design.u * design.s[:, None])
        # A free intercept is the weighted mean `level`·y, less that of the fitted slopes. Otherwise it is 0.
        ones = whitener.times(np.ones((len(columns), facts.n, 1)))
        level = ones / (ones.mT @ ones) if claim.intercept else np.zeros_like(ones)
        tilt = level.mT @ columns
        inner = directions(columns - ones @ tilt)
        slopes = design.w @ inner.w
        seen = np.zeros((len(columns), facts.p + 1, slopes.shape[-1] + 1))
        seen[:, 0, 0], seen[:, 1:, 1:] = 1, slopes
        seen[:, :1, 1:] = -(design.centre[:, None] @ slopes + tilt @ inner.w)
        s, alphas = inner.s[:, None], claim.alphas[:, None]
        gains = np.where(s > 0, s, 0) / np.where(s > 0, s**2 + alphas, 1)
        self.coefficients = Filtered(
            seen=seen,
            gains=np.concatenate([np.ones((*gains.shape[:2], 1)), gains], axis=-1),
            scoring=whitener.transposed_times(np.concatenate([level, inner.u], axis=-1)).mT,
            orthonormal=False,
        )
        self.fitted = self._through(_with_ones(given.phi))
        in_model = facts.truth.theta is not None and (claim.intercept or self._reference[0] == 0)
        self.unbiased = in_model & design.full_rank[:, None] & (claim.alphas == 0)
        self._bound_rounding(claim, whitener, design, inner)

    def _bound_rounding(
        self, claim: GeneralisedClaim, whitener: Whitener, design: Directions, inner: Directions
    ) -> None:
        """Set `condition` and `blur` from each direction's size, over the curvature that holds it in place."""
        norms = np.linalg.norm(whitener.times(self.given.phi), axis=1) * design.slopes
        reach = (norms[:, None] @ np.abs(self.coefficients.seen[:, 1:, 1:]))[:, 0]
        # An ordinary SVD errs relative to the whole matrix, a careful one relative to each column.
        largest = np.maximum(inner.s[:, :1], norms.max(axis=-1, keepdims=True))
        ordinary = largest < 2 * ORDINARY_CONDITION * inner.s[:, -1:]
        reach = np.where(ordinary, np.maximum(reach, largest), reach)
        curvature = np.where(inner.s > 0, inner.s**2, np.inf)[:, None] + claim.alphas[:, None]
        worst = (reach[:, None] / np.sqrt(curvature)).max(axis=-1)
        # Along a null space only the penalty does, in a solver that does not find the rank, or finds another.
        in_doubt = (design.borderline | inner.borderline)[:, None]
        leaks = ~design.full_rank[:, None] & (in_doubt | (claim.normal_equations & (claim.alphas > 0)))
        worst = np.where(leaks, np.fmax(worst, largest / np.sqrt(claim.alphas)), worst)
        squared = worst if claim.normal_equations else np.minimum(worst, GRAM_CONDITION)
        self.condition = np.minimum(whitener.condition[:, None] + worst + squared**2, 1 / UNIT)
        self.blur = self.y_length * whitener.condition[:, None] * (self.facts.n**0.5 + worst + squared**2)

    def _through(self, rows: Array) -> Map:
        """Return the map to rows·[intercept, θ]."""
        return replace(self.coefficients, seen=rows @ self.coefficients.seen)

    def at(self, points: Points) -> Map:
        return self._through(_with_ones(points.phi))

    def loss_space(self, root: Array) -> tuple[Map, Array]:
        return self._through(root[:, :-1]), root[:, :-1] @ self._reference - root[:, -1]


def _with_ones(phi: Array) -> Array:
    return np.concatenate([np.ones((*phi.shape[:-1], 1)), phi], axis=-1)


def weights_of(claim: SmootherClaim, facts: Facts, given: Conditions) -> Weights:
    """Return a smoother's weights on the given designs. A new kind of smoother needs its case here."""
    match claim:
        case WeightsClaim():
            return _GivenWeights(claim, facts, given)
        case NeighborsClaim():
            return _Neighbors(claim, facts, given)
        case KernelClaim():
            return _KernelRidge(claim, facts, given)
        case SplineClaim():
            return _Spline(claim, facts, given)
        case GeneralisedClaim():
            return _Generalised(claim, facts, given)
    raise NotImplementedError(f"{type(claim).__name__} has no weights. Add its case to weights_of.")


def numbers_per_design(claim: SmootherClaim, facts: Facts) -> int:
    """Return the size of the largest matrix among a claim's weights."""
    if isinstance(claim, GeneralisedClaim):
        return facts.n * max(facts.p + 1, claim.size)
    return facts.n * max(facts.n, facts.test.count)
