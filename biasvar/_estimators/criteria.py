"""AIC, BIC, Mallows' Cp and GCV, which score a fit by its training loss and its degrees of freedom.

The degrees of freedom are the trace of the hat matrix for a fit that is affine in y, the number of nonzero
coefficients for one that selects, and whatever a user's function returns as `df`. A free intercept counts as one.
"""

from functools import partial

import numpy as np

from biasvar._claims import Points
from biasvar._data.loss import Loss
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, DegreesOfFreedom, Fits, PreparedEstimator
from biasvar._estimators.batch import Batch
from biasvar._schema import Array

# A fit that leaves fewer degrees of freedom than this interpolates, and its RSS is rounding error.
NONE_LEFT = 1e-6


def criterion(name: str, loss: Loss, batch: Batch, fits: Fits, df: Array, intercept: bool) -> Array:
    """Return each fit's criterion, or NaN where it has none. `Fits.train_loss` is −ℓ under a log loss.

    aic is n·log(RSS/n) + 2·df, or −2ℓ + 2·df, and bic has log n for the 2.
    cp is RSS + 2σ̂²·df with least squares' σ̂², and gcv is n·RSS/(n − df)².
    """
    n = batch.y.shape[-1]
    if name == "cp":
        return fits.train_loss + 2 * batch.project(intercept).residual_variance[..., None] * df
    price = np.log(n) if name == "bic" else 2
    if not loss.is_quadratic:
        return 2 * fits.train_loss + price * df
    df = np.where(n - df > NONE_LEFT, df, np.nan)
    if name == "gcv":
        return n * fits.train_loss / (n - df) ** 2
    return n * np.log(np.maximum(fits.train_loss / n, np.finfo(float).tiny)) + price * df


def require_defined(name: str, path: PreparedEstimator, context: Context) -> None:
    """Refuse a criterion that has no meaning for this estimator on this problem."""
    if degrees_of_freedom(path) is None:
        fix = "Use a function that returns them as df" if path.is_outside else "Use by: kfold"
        raise SettingError(
            "tune.by", f"{name} needs each fit's degrees of freedom, and these have none. {fix}."
        )
    if not context.loss.is_quadratic:
        if name in ("cp", "gcv"):
            raise SettingError(
                "tune.by", f"{name} is for squared error. Use aic, bic or kfold in this family."
            )
        return
    if name == "cp" and not path.has_coefficients:
        raise SettingError("tune.by", "cp takes σ̂² from least squares, so it needs coefficients. Use gcv.")
    fitted = context.rank(path.intercept) + path.intercept
    if name != "gcv" and path.has_coefficients and fitted >= context.n:
        raise SettingError(
            "tune.by",
            f"{name} needs rows to spare, but {fitted} coefficients can fit all {context.n} rows exactly. "
            "Use more rows, or by: kfold.",
        )


def degrees_of_freedom(path: PreparedEstimator) -> DegreesOfFreedom | None:
    """Return the function that gives the degrees of freedom of this estimator's fits, or None if nothing does."""
    if path.df:
        return path.df
    if path.traits.selects:
        return lambda batch, fits: path.intercept + np.count_nonzero(np.asarray(fits.theta), axis=-1)
    return partial(_hat_trace, path) if path.claim else None


def _hat_trace(path: PreparedEstimator, batch: Batch, fits: Fits) -> Array:
    """Return Σ ∂ŷᵢ/∂yᵢ for any affine estimator, from its fits to y = 0 and to each unit vector."""

    def trace(design: int) -> Array:
        designs, n = batch.only(design * batch.y.shape[1]).designs, batch.y.shape[-1]
        first_row = Points(inputs=designs.inputs[:, :1], phi=designs.phi[:, :1])
        probe = Batch(designs=designs, y=np.eye(n + 1, n)[None], queries=first_row)
        fitted = path.fit(probe).fitted_values(probe)[0]
        return np.trace(fitted[:n], axis1=0, axis2=2) - fitted[n].sum(axis=-1)

    return batch.designs.memo.get(
        (_hat_trace, path.claim), lambda: np.array([trace(design) for design in range(len(batch.y))])[:, None]
    )
