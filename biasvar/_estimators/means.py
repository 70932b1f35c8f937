"""From predicted means to the linear predictor η, for binomial and Poisson responses.

Fits are scored by their η, without the offset of any exposure. Neighbours and outside models predict a mean instead,
and this module converts it. A mean may lie at the edge of its range. Its log loss is then infinite, and is reported
so: any finite number would depend on where the probabilities were cut off. The other losses hold.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from biasvar._data.loss import LogLoss, Loss
from biasvar._estimators.base import Fit, Fits, PreparedEstimator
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


def _offset(loss: LogLoss, inputs: Array, eta: Array) -> Array:
    """Return the offsets, shaped to be added to η. The `inputs` lead with 1, or with (designs × responses)."""
    offset = loss.offset(inputs)
    return offset.reshape(*(eta.shape[:2] if len(offset) > 1 else (1, 1)), 1, -1)


def with_offset(loss: Loss, eta: Array, inputs: Array) -> Array:
    """Return the fits' η (designs, responses, path, rows) at these inputs as a loss takes it, with any offset."""
    return eta + _offset(loss, inputs, eta) if isinstance(loss, LogLoss) else eta


def training_losses(loss: Loss, fitted: Array, batch: Batch) -> Array:
    """Return each training row's loss, from the fits' η there. Both are (designs, responses, path, n)."""
    return loss.observed(batch.y[:, :, None], with_offset(loss, fitted, batch.designs.inputs))


def predicting_eta(smoother: PreparedEstimator, loss: LogLoss) -> PreparedEstimator:
    """Return a smoother of y as an estimator of η. That is not affine in y, so its claim is left behind."""
    return replace(
        smoother,
        fit=partial(_fit, smoother.fit, loss),
        claim=None,
        traits=replace(smoother.traits, counts_df=False),
    )


def _fit(smooth: Fit, loss: LogLoss, batch: Batch) -> Fits:
    """Smooth y, and return the smoothed means as η, less the offsets."""
    fits = smooth(batch)
    assert batch.queries and fits.fitted is not None and fits.predictions is not None
    fitted, (predictions, at_edge) = eta_of(loss, fits.fitted)[0], eta_of(loss, fits.predictions)
    fitted -= _offset(loss, batch.designs.inputs, fitted)
    predictions -= _offset(loss, batch.queries.inputs, predictions)
    return replace(
        fits,
        train_loss=training_losses(loss, fitted, batch).sum(axis=-1),
        fitted=fitted,
        predictions=predictions,
        warning=AT_EDGE if at_edge.any() else "",
    )
