"""Scoring estimators that predict the mean of a binomial or Poisson response, where others predict η.

Neighbours, trees and hard classifiers can predict a mean at the edge of its range. Their log loss is then infinite,
and is reported so: any finite number would depend on where the probabilities were cut off. The other losses hold.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from biasvar._data.loss import LogLoss, Loss
from biasvar._estimators.base import Fits, PreparedEstimator
from biasvar._estimators.batch import Batch
from biasvar._schema import Array

AT_EDGE = (
    "it predicted a mean at or past the edge of its range, such as a probability of 0. Where that makes a log loss "
    "infinite, the study is ranked by pred_error, or by error_rate if that is under `metrics`"
)


def eta_of(loss: LogLoss, means: Array) -> tuple[Array, Array]:
    """Return the η of these means, offset included, and which of them lay at the edge. One that is infinite is NaN."""
    inside = np.where(np.isinf(means), np.nan, np.clip(means, 0, loss.largest))
    return loss.link(inside), (means <= 0) | (means >= loss.largest)


def row_losses(loss: Loss, y: Array, eta: Array, inputs: Array) -> Array:
    """Return each row's loss, for y as (designs, responses, rows) and η as (designs, responses, path, rows).

    A fit's η lacks any offset, which is added here. The `inputs` lead with 1, or with (designs × responses).
    """
    if isinstance(loss, LogLoss):
        offset = loss.offset(inputs)
        eta = eta + offset.reshape(*(y.shape[:2] if len(offset) > 1 else (1, 1)), 1, -1)
    return loss.observed(y[:, :, None], eta)


def training_loss(loss: Loss, fitted: Array, batch: Batch) -> Array:
    """Return the loss summed over the training rows, from η there as (designs, responses, path, n)."""
    if isinstance(loss, LogLoss):
        fitted = fitted + loss.offset(batch.designs.inputs)[:, None, None]
    return loss.observed(batch.y[:, :, None], fitted).sum(axis=-1)


def predicting_eta(smoother: PreparedEstimator, loss: LogLoss) -> PreparedEstimator:
    """Return a smoother of y as an estimator of η. That is not affine in y, so its claim is left behind."""
    return replace(
        smoother,
        fit=partial(_fit, smoother.fit, loss),
        claim=None,
        traits=replace(smoother.traits, counts_df=False),
    )


def _fit(smooth: Callable[[Batch], Fits], loss: LogLoss, batch: Batch) -> Fits:
    fits = smooth(batch)
    assert batch.queries and fits.fitted is not None and fits.predictions is not None
    fitted = eta_of(loss, fits.fitted)[0] - loss.offset(batch.designs.inputs)[:, None, None]
    predictions, at_edge = eta_of(loss, fits.predictions)
    offset = loss.offset(batch.queries.inputs)  # of queries that all share, or of each replicate's own
    predictions -= offset if len(offset) == 1 else offset.reshape(*batch.y.shape[:2], 1, -1)
    return replace(
        fits,
        train_loss=training_loss(loss, fitted, batch),
        fitted=fitted,
        predictions=predictions,
        warning=AT_EDGE if at_edge.any() else "",
    )
