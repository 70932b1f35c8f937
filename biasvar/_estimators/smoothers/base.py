"""What the smoothers share: they see the inputs, have no coefficients, and predict wherever they are asked.

A smoother works in two stages, so that a fixed design pays for the first only once. A `Smoothing` holds the work
that depends on the inputs alone, and fits responses into `SmootherFits`. `prepare_smoother` makes an estimator of that.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
from pydantic import model_validator

from biasvar._claims.estimators import SmootherClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    UNBOUNDED,
    Execution,
    Fits,
    Outputs,
    PreparedEstimator,
    Search,
    Traits,
    failed_where,
)
from biasvar._estimators.batch import Batch
from biasvar._estimators.spec import Estimator
from biasvar._schema import Array

# Drawn designs are fitted a few at a time, so that their matrices stay near this size.
PIECE_NUMBERS = 2**19


class SmootherFits(Protocol):
    """A smoother's fits to some data sets. Arrays are (designs, path, points, responses)."""

    @property
    def fitted(self) -> Array:
        """Its predictions at its own rows."""

    def predict(self, places: Array, responses: slice, out: Array) -> None:
        """Write the predictions of these responses at places (designs, points, dim)."""


class Smoothing(Protocol):
    """A smoother with the work done that depends on the inputs alone."""

    def fit(self, y: Array) -> SmootherFits:
        """Return the fits to responses of shape (designs, n, responses)."""


class InputSmoother(Estimator):
    """An estimator that sees the inputs, not the features."""

    @model_validator(mode="after")
    def _no_features(self) -> Self:
        if self.features is not None:
            raise SettingError("features", f"does not apply, since {self.kind} sees the inputs. Remove it.")
        return self


def prepare_smoother(
    *,
    smoothing: Callable[[Any, Array], Smoothing],
    claim: SmootherClaim,
    path: Mapping[str, Array],
    flexibility: Array,
    operations: float,
    numbers: Callable[[int, int], int],
    extent: tuple[float, float] = UNBOUNDED,
    failure: str = "",
) -> PreparedEstimator:
    """Return the estimator for a smoother. `smoothing` takes the claim and inputs (designs, n, dim).

    `numbers` gives the size of one design's working arrays, from the counts of rows and of queries, which decides
    how many designs are fitted at once. `failure` is the message for a fit that comes out as NaN.
    """
    return PreparedEstimator(
        fit=partial(_fit, smoothing, claim, numbers, failure),
        intercept=False,
        outputs=Outputs(coefficients=False, predictions=True),
        traits=Traits(counts_df=True),
        path=path,
        claim=claim,
        search=Search(flexibility=flexibility, extent=extent),
        execution=Execution(operations=operations),
    )


def _fit(
    smoothing: Callable[[Any, Array], Smoothing],
    claim: SmootherClaim,
    numbers: Callable[[int, int], int],
    failure: str,
    batch: Batch,
) -> Fits:
    """Fit a batch, a few designs at a time, and predict at its queries."""
    assert batch.queries
    inputs, queries = batch.designs.inputs, batch.queries.inputs
    designs, responses, n = batch.y.shape
    y, points = np.ascontiguousarray(batch.y.mT), queries.shape[1]
    # With the responses last, every step runs along neighbours in memory.
    fitted, predictions = (np.empty((designs, claim.size, count, responses)) for count in (n, points))
    if len(queries) > 1:
        queries = queries.reshape(designs, -1, *queries.shape[1:])
    else:
        queries = np.broadcast_to(queries, (designs, 1, *queries.shape[1:]))
    step = max(PIECE_NUMBERS // numbers(n, points), 1)
    for piece in (slice(first, first + step) for first in range(0, designs, step)):
        prepare = partial(smoothing, claim, inputs[piece])
        curves = (batch.designs.memo.get(claim, prepare) if designs == 1 else prepare()).fit(y[piece])
        fitted[piece] = curves.fitted
        _predict(curves, queries[piece], predictions[piece])
    residuals = y[:, None] - fitted
    rss = np.einsum("dknb,dknb->dbk", residuals, residuals)
    return Fits(
        train_loss=rss,
        status=failed_where(np.isnan(rss)),
        predictions=np.moveaxis(predictions, -1, 1),
        fitted=np.moveaxis(fitted, -1, 1),
        error=failure if np.isnan(rss).any() else "",
    )


def _predict(curves: SmootherFits, queries: Array, out: Array) -> None:
    """Write the predictions at queries (designs, 1 or responses, points, dim) into `out`."""
    if queries.shape[1] == 1:
        curves.predict(queries[:, 0], slice(None), out)
        return
    for response in range(queries.shape[1]):
        own = slice(response, response + 1)
        curves.predict(queries[:, response], own, out[..., own])
