"""The designs and responses to which a model under test is fitted. They are the same in every call.

Each design has a feature that trips some solvers, and is scaled to where the claimed penalty matters most.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from biasvar._claims.estimators import (
    Claim,
    GeneralisedClaim,
    KernelClaim,
    LikelihoodOptimum,
    NetOptimum,
    Optimum,
    RidgeClaim,
    SmootherClaim,
    SplineClaim,
    SteinRule,
    TikhonovClaim,
)
from biasvar._schema import Array
from biasvar.theory._modes import modes_of
from biasvar.theory._svd import directions

Makers = Mapping[str, Callable[[int], Array]]  # from the number of columns
USUAL_COLUMNS = 6
# Responses beyond the affine basis, as multiples of fresh draws: a threshold or a clip shows at some size.
SIZES = (0.1, -1.0, 100.0, -100.0)
# Powers of two leave a design's digits, and so its exact collinearity, as they are.
SCALES = 2.0 ** np.array(sorted(range(-160, 161), key=abs))
# The lasso's α is brought near this share of the least one that leaves no coefficient.
SHARE_OF_LARGEST = 0.1
# A spline's α is brought near this share of the cube of the inputs' range, which leaves several degrees of freedom.
SHARE_OF_CUBE = 1e-3


def _normals(*shape: int) -> Array:
    """Return standard normals that depend on their shape alone."""
    # The legacy generator's stream is frozen across NumPy's versions.
    return np.random.RandomState(shape).standard_normal(shape)


def _uneven(n: int, p: int) -> Array:
    """Return columns that are neither centred nor of one length, so that hidden centring or scaling shows."""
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
DESIGNS: Makers = {
    "tall": lambda p: _uneven(3 * p + 6, p),
    "wide": lambda p: _uneven(max(2 * p // 3, 2), p),
    "collinear": _collinear,
    "badly_scaled": lambda p: _uneven(2 * p + 4, p) * np.geomspace(100, 0.01, p),
    "intercept": lambda p: _uneven(2 * p + 2, p) + np.linspace(5, -8, p),
    "repeated_column": _repeated_column,
    "constant_column": _constant_column,
}
# For a claim that takes one input. The number of columns that it would want elsewhere only adds rows.
ONE_INPUT_DESIGNS: Makers = {
    "even": lambda p: np.linspace(-1, 1, 2 * p + 2)[:, None],
    "uneven": lambda p: np.sort(_normals(2 * p + 5, 1), axis=0),
    "unsorted": lambda p: _normals(2 * p + 3, 1),
    "intercept": lambda p: np.sort(_normals(2 * p + 4, 1), axis=0) + 8,
}


def responses(phi: Array) -> Array:
    """Return the responses to fit, one in each row.

    The first n + 1 determine an affine map: a response μ, then μ + ‖μ‖eᵢ for each i. A few others show whether the
    model is such a map. The last is μ again, which shows whether it is random.
    """
    n, p = phi.shape
    signal = phi @ _normals(p)
    mu = 1 + 2 * signal / (np.abs(signal).max() or 1) + 0.3 * _normals(n)
    others = np.array(SIZES)[:, None] * (mu + _normals(len(SIZES), n))
    return np.vstack([mu, mu + np.linalg.norm(mu) * np.eye(n), others, mu])


def noisy_responses(phi: Array, noise: Array) -> Array:
    """Return the response μ with further noise of each of these sizes."""
    return responses(phi)[0] + noise[:, None] * _normals(len(noise), len(phi))


def sample_weights(n: int) -> Array:
    """Return uneven weights with mean 1, so that a model may rescale them to sum to n."""
    weights = np.geomspace(1, 8, n)[np.argsort(_normals(n, 2)[:, 0])]
    return weights / weights.mean()


def query_rows(phi: Array, between: bool = False) -> Array:
    """Return the rows to predict at: the training rows, a step along each axis, and the origin.

    Those reveal every coefficient. A fit that is not linear is also asked `between` the training rows, at places to
    which no two of them are equally near.
    """
    lengths = np.linalg.norm(phi, axis=0)
    steps = np.where(lengths > 0, lengths, 1) / np.sqrt(len(phi))
    inner = phi[:-1] + np.diff(phi, axis=0) / np.e if between else phi[:0]
    return np.vstack([phi, inner, np.diag(steps), np.zeros(len(steps))])


def on_axes(phi: Array) -> slice:
    """Return where the steps along the axes are among the query rows."""
    return slice(-phi.shape[1] - 1, -1)


def slopes(predictions: Array, phi: Array) -> Array:
    """Return the coefficients (responses, p) that a linear model's predictions at the query rows reveal."""
    axes = on_axes(phi)
    return (predictions[:, axes] - predictions[:, -1:]) / query_rows(phi)[axes].diagonal()


def telling_scale(claim: Claim | Optimum, sigma: float, phi: Array) -> float:
    """Return the factor on the design at which the claim is tested most sharply.

    At a fixed size, α = 1e-9 could not be told from 0, nor α = 1e9 from twice that.
    """
    match claim:
        case GeneralisedClaim():
            return _for_filter(
                RidgeClaim(intercept=claim.intercept, unit="alpha", values=claim.alphas), sigma, phi
            )
        case KernelClaim(kernel="polynomial"):
            size = 1 / np.linalg.norm(phi, axis=1).mean()
        case KernelClaim():
            size = claim.parameter / np.median(pdist(phi))
        case SplineClaim(unit="alpha"):
            size = np.cbrt(claim.values[0] / SHARE_OF_CUBE) / np.ptp(phi)
        case NetOptimum() if claim.alphas[0] > 0:
            centred = phi - phi.mean(axis=0) if claim.intercept else phi
            largest = np.abs(responses(phi)[0] @ centred).max() / len(phi)
            size = claim.alphas[0] / (SHARE_OF_LARGEST * largest)
            if claim.l1_ratio < 1:  # the squared penalty goes with the square of the size
                squared = claim.alphas[0] * (1 - claim.l1_ratio) / np.mean(centred**2)
                size = max(size * claim.l1_ratio, np.sqrt(squared))
        case LikelihoodOptimum() if claim.alphas[0] > 0:
            # The score is about √n times a column's size, and the curvature about n/4 times its square.
            factor, share = (len(phi), claim.l1_ratio) if claim.penalty == "net" else (1, 0)
            weight = factor * claim.alphas[0] / np.sqrt(len(phi))
            size = max(4 * weight * share, np.sqrt(4 * weight * (1 - share) / np.sqrt(len(phi)))) / np.median(
                phi.std(axis=0)
            )
        case SmootherClaim() | NetOptimum() | SteinRule() | LikelihoodOptimum():
            size = 1
        case _:
            return _for_filter(claim, sigma, phi)
    return float(2.0 ** np.round(np.log2(size)))


def _for_filter(claim: Claim, sigma: float, phi: Array) -> float:
    """Return the factor at which the filter factors react most to the claim's penalty or time."""
    if isinstance(claim, TikhonovClaim):  # at tiny sizes, rounding in its null space would react too
        claim = RidgeClaim(
            intercept=claim.intercept, unit="alpha", values=claim.alphas * claim.matrix.diagonal().mean()
        )
    design = directions(phi[None], claim.intercept)
    copies = {
        name: np.broadcast_to(value, (len(SCALES), *value.shape[1:]))
        for name, value in vars(design).items()
        if name != "slopes"
    }
    with np.errstate(all="ignore"):
        kept, nudged = (
            modes_of(claim, replace(design, **copies | {"s": scales[:, None] * design.s}), sigma).kept[:, 0]
            for scales in (SCALES, 1.01 * SCALES)
        )
        converges = np.all(np.abs(1 - nudged) <= 1, axis=-1)
        reaction = np.where(converges, np.linalg.norm(nudged - kept, axis=-1), 0)
    # Rounded, so that a claim that no size affects gets the first scale, which is 1.
    return float(SCALES[np.argmax(reaction.round(8))])
