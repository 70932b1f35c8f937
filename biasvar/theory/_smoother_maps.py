"""Affine maps from y to some values, one for each design and path value, and the moments of those values.

A smoother's law needs several such maps: to its fitted values, its predictions and any coefficients. If the
values are W·y + c and the noise is L·z, then their mean is W·E y + c and their covariance (WL)(WL)ᵀ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from biasvar._schema import Array
from biasvar.theory._noise import NoiseRoot


class Map:
    """The map values = matrix·y + offset. A subclass must give `size` and `matrix`, and may speed up the rest."""

    @property
    def size(self) -> int:
        """The number of path values."""
        raise NotImplementedError

    @property
    def offsets(self) -> Array | float:
        """The constants, which broadcast against (designs, path, values)."""
        return 0.0

    def matrix(self, point: int) -> Array:
        """Return the matrices at one path value, as (designs, values, n)."""
        raise NotImplementedError

    def matrices(self) -> Iterator[Array]:
        return map(self.matrix, range(self.size))

    def apply(self, y: Array) -> Array:
        """Return the values for responses (designs, n), as (designs, path, values)."""
        return (
            np.stack([(matrix @ y[..., None])[..., 0] for matrix in self.matrices()], axis=1) + self.offsets
        )

    def scaled(self, factors: Array) -> "Map":
        """Return the map with each value multiplied by its factor."""
        return _Scaled(self, factors)

    def variances(self, noise: NoiseRoot) -> Array:
        """Return the variance of each value, as (designs, path, values)."""
        roots = map(noise.after, self.matrices())
        return np.stack([np.vecdot(root, root) for root in roots], axis=1)

    def forms(self, bias: Array, noise: NoiseRoot) -> Iterator[tuple[Array, Array]]:
        """Yield, at each path value, R and v such that ‖bias + matrix·ε‖² = ‖bias‖² + ‖R·z‖² + 2vᵀz.

        z are the noise's independent innovations, or a rotation of them where their variances are all 1.
        """
        for point, matrix in enumerate(self.matrices()):
            root = noise.after(matrix)
            yield root, (bias[:, point, None] @ root)[:, 0]

    def spread(self, bias: Array, noise: NoiseRoot) -> tuple[Array, Array]:
        """Return the values' total variance, and Var‖bias + matrix·ε‖², each as (designs, responses, path)."""
        moments = [_moments(root, pull, noise.mixing) for root, pull in self.forms(bias, noise)]
        variance, loss_variance = np.stack(moments, axis=-1)
        return variance, loss_variance

    def as_hat(self, noise: NoiseRoot) -> "Hat":
        """Return the sums over the training rows, for a map S to the fitted values."""
        identity, found = np.eye(noise.n)[None], []
        own = noise.after(identity)
        for matrix in self.matrices():
            left = noise.after(identity - matrix)
            # tr SΩ = tr Ω − tr (I − S)Ω
            covariance = noise.total - _inner(left, own)
            found.append([np.trace(matrix, axis1=1, axis2=2), covariance, _inner(left, left)])
        trace, covariance, residual = np.stack(found, axis=-1)
        return Hat(trace=trace, covariance=covariance, residual=residual)


@dataclass(frozen=True, kw_only=True)
class Hat:
    """Sums over the training rows, each as (designs, path)."""

    trace: Array  # tr S
    covariance: Array  # Σ Cov(ŷᵢ, yᵢ) = tr SΩ
    residual: Array  # Σ Var(yᵢ − ŷᵢ)


@dataclass(frozen=True)
class Dense(Map):
    """Matrices that are written out."""

    weights: Array  # (designs, path, values, n)
    constants: Array  # (designs, path, values)

    @property
    def size(self) -> int:
        return int(self.weights.shape[1])

    @property
    def offsets(self) -> Array:
        return self.constants

    def matrix(self, point: int) -> Array:
        return self.weights[:, point]


@dataclass(frozen=True)
class _Scaled(Map):
    """Another map, with each value multiplied by a factor."""

    inner: Map
    factors: Array

    @property
    def size(self) -> int:
        return self.inner.size

    def matrix(self, point: int) -> Array:
        return self.inner.matrix(point) * self.factors[:, None]

    def apply(self, y: Array) -> Array:
        return self.inner.apply(y) * self.factors


@dataclass(frozen=True, kw_only=True)
class Filtered(Map):
    """The matrices seen·diag(gains)·scoring. Only the gains change along the path, so a long path costs little."""

    seen: Array  # (designs, values, r)
    gains: Array  # (designs, path, r)
    scoring: Array  # (designs, r, n)
    orthonormal: bool  # whether the rows of `scoring` are
    # For fitted values, if `scoring` is an orthogonal matrix that makes S diagonal: the diagonal of I − S.
    lost: Array | None = None

    @property
    def size(self) -> int:
        return int(self.gains.shape[1])

    def matrix(self, point: int) -> Array:
        return (self.seen * self.gains[:, point, None]) @ self.scoring

    def apply(self, y: Array) -> Array:
        return (self.gains * (y[:, None] @ self.scoring.mT)) @ self.seen.mT

    def scaled(self, factors: Array) -> "Filtered":
        return replace(self, seen=self.seen * factors[:, None])

    def variances(self, noise: NoiseRoot) -> Array:
        if self._independent(noise):
            return noise.sigma**2 * self.gains**2 @ (self.seen**2).mT
        triangle = np.asarray(np.linalg.qr(noise.after(self.scoring).mT, mode="r"))
        roots = ((self.seen * self.gains[:, point, None]) @ triangle.mT for point in range(self.size))
        return np.stack([np.vecdot(root, root) for root in roots], axis=1)

    def forms(self, bias: Array, noise: NoiseRoot) -> Iterator[tuple[Array, Array]]:
        triangle, pulls = np.linalg.qr(self.seen, mode="r"), self.gains * (bias @ self.seen)
        scores = noise.after(self.scoring)
        for point in range(self.size):
            yield (triangle * self.gains[:, point, None]) @ scores, (pulls[:, point, None] @ scores)[:, 0]

    def spread(self, bias: Array, noise: NoiseRoot) -> tuple[Array, Array]:
        if not self._independent(noise):
            return super().spread(bias, noise)
        inner, sd = self.seen.mT @ self.seen, noise.sigma * self.gains
        pull, variances = sd * (bias @ self.seen), sd**2
        variance = np.vecdot(variances, np.diagonal(inner, axis1=1, axis2=2)[:, None])
        loss_variance = 2 * np.vecdot(variances @ inner**2, variances) + 4 * np.vecdot(pull, pull)
        return variance[:, None], loss_variance[:, None]

    def as_hat(self, noise: NoiseRoot) -> Hat:
        scores = noise.after(self.scoring)
        trace = np.vecdot(self.gains, np.vecdot(self.seen.mT, self.scoring)[:, None])
        covariance = np.vecdot(self.gains, np.vecdot(noise.after(self.seen.mT), scores)[:, None])
        if self.lost is not None:
            residual = np.vecdot(self.lost**2, np.vecdot(scores, scores)[:, None])
        else:
            fitted = np.vecdot(self.gains @ ((self.seen.mT @ self.seen) * (scores @ scores.mT)), self.gains)
            residual = np.maximum(noise.total[:, None] - 2 * covariance + fitted, 0)
        return Hat(trace=trace, covariance=covariance, residual=residual)

    def _independent(self, noise: NoiseRoot) -> bool:
        """Return whether the scores are independent, with variance σ²."""
        return self.orthonormal and noise.white and noise.mixing is None


def _moments(root: Array, pull: Array, mixing: Array | None) -> Array:
    """Return E‖root·z‖² and Var(‖root·z‖² + 2·pullᵀz), where z has the standard deviations `mixing`."""
    if mixing is None:
        values, n = root.shape[1:]
        gram = root @ root.mT if values < n else root.mT @ root
        mean, squares = np.trace(gram, axis1=1, axis2=2), _inner(gram, gram)
        return np.array([mean, 2 * squares + 4 * np.vecdot(pull, pull)])[..., None]
    if 8 * root.shape[1] < root.shape[2]:  # an n × n matrix would dwarf the root
        each = (_moments(root * sd[:, None], pull * sd, None) for sd in mixing.swapaxes(0, 1))
        return np.concatenate(list(each), axis=-1)
    gram, variances = root.mT @ root, mixing**2
    mean = np.vecdot(variances, np.diagonal(gram, axis1=1, axis2=2)[:, None])
    return np.array([mean, np.vecdot(2 * variances @ gram**2 + 4 * pull[:, None] ** 2, variances)])


def _inner(first: Array, second: Array) -> Array:
    """Return Σᵢⱼ firstᵢⱼ·secondᵢⱼ for each design."""
    return np.vecdot(first.reshape(len(first), -1), second.reshape(len(second), -1))
