"""The designs and responses on which an estimator is probed. They are the same in every call."""

from collections.abc import Callable

import numpy as np

from biasvar._schema import Array

# Responses beyond the affine basis, as multiples of fresh draws: a threshold or a clip shows at some size.
SIZES = (0.1, -1.0, 100.0, -100.0)


def _normals(*shape: int) -> Array:
    # The legacy generator's stream is frozen across NumPy's versions.
    return np.random.RandomState(shape).standard_normal(shape)


def _uneven(n: int, p: int) -> Array:
    """Columns are neither centred nor of one length, or hidden centring and scaling would change nothing."""
    return (_normals(n, p) + 0.3) * np.geomspace(0.6, 1.7, p)


def _collinear(p: int) -> Array:
    return _normals(2 * p + 5, 1) + 0.01 * _uneven(2 * p + 5, p)


def _repeated_column(p: int) -> Array:
    phi = _uneven(2 * p + 3, p)
    phi[:, -1] = 2 * phi[:, 0]
    return phi


def _constant_column(p: int) -> Array:
    phi = _uneven(2 * p + 1, p)
    phi[:, 0] = 1
    return phi


# Each has its own number of rows, which tells a factor n from a constant one.
DESIGNS: dict[str, Callable[[int], Array]] = {
    "tall": lambda p: _uneven(3 * p + 6, p),
    "wide": lambda p: _uneven(max(2 * p // 3, 2), p),
    "collinear": _collinear,
    "badly_scaled": lambda p: _uneven(2 * p + 4, p) * np.geomspace(100, 0.01, p),
    "intercept": lambda p: _uneven(2 * p + 2, p) + np.linspace(5, -8, p),
    "repeated_column": _repeated_column,
    "constant_column": _constant_column,
}


def responses(phi: Array) -> Array:
    """A response μ, then μ + ‖μ‖eᵢ for each row, which fix an affine map; then others; then μ again."""
    n, p = phi.shape
    signal = phi @ _normals(p)
    mu = 1 + 2 * signal / (np.abs(signal).max() or 1) + 0.3 * _normals(n)
    others = np.array(SIZES)[:, None] * (mu + _normals(len(SIZES), n))
    return np.vstack([mu, mu + np.linalg.norm(mu) * np.eye(n), others, mu])


def query_rows(phi: Array) -> Array:
    """The training rows, a step along each axis, and the origin: predictions there fix every coefficient."""
    lengths = np.linalg.norm(phi, axis=0)
    steps = np.where(lengths > 0, lengths, 1) / np.sqrt(len(phi))
    return np.vstack([phi, np.diag(steps), np.zeros(len(steps))])
