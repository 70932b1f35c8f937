"""Cross-validation and holdout: how fits do on rows that they have not seen.

This is the only place where rows are split. `tune`, `tuned_ridge`, `tuned_degree` and `assess` each hand it a function
that fits, and get back the losses or the predictions on the held-out rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from biasvar._claims.facts import Points
from biasvar._data.loss import LogLoss, Loss
from biasvar._data.streams import generator
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fit, Fits
from biasvar._estimators.batch import Batch
from biasvar._estimators.means import with_offset
from biasvar._estimators.spec import LinearEstimator
from biasvar._schema import Array, Count, Number

DEFAULT_FOLDS = 5
DEFAULT_FRACTION = 0.25
# Replicates are validated a few at a time, so that their rows and predictions are about this many numbers.
PIECE_NUMBERS = 2**20


def predictions_at(fits: Fits, points: Points) -> Array:
    """Return the fits' η at these points, as (designs, responses, path, rows), with NaN for a fit that is not `ok`.

    Fits that make their own predictions must have been asked for them at these points.
    """
    if fits.predictions is not None:
        return np.where(fits.ok[..., None], fits.predictions, np.nan)
    assert fits.theta is not None and fits.intercept is not None
    slopes = fits.theta.reshape(len(points.phi), -1, fits.theta.shape[-1]) @ points.phi.mT
    predictions = slopes.reshape(*fits.theta.shape[:-1], -1)
    predictions += np.where(fits.ok, fits.intercept, np.nan)[..., None]
    return predictions


def mean_losses(losses: Sequence[Loss], fits: Fits, points: Points, y: Array) -> Array:
    """Return each fit's mean losses on y (designs, responses, rows), as (losses, designs, responses, path).

    The first of the losses is the study's own. A fit that failed has NaN.
    """
    eta, rows = with_offset(losses[0], predictions_at(fits, points), points.inputs), y.shape[-1]
    return np.array([loss.observed(y[:, :, None], eta) @ np.ones(rows) / rows for loss in losses])


@dataclass(frozen=True, kw_only=True)
class HeldOutLoss:
    """The losses of each candidate on the held-out rows of each split."""

    by_split: Array  # (losses, designs, responses, candidates, splits)
    weights: Array  # (designs, responses, 1, splits): each split's share of the held-out rows that count
    error: str  # why the first fit that failed did so

    @property
    def mean(self) -> Array:
        """The mean over all held-out rows, as (losses, designs, responses, candidates)."""
        return np.vecdot(self.by_split, self.weights)

    @property
    def all_left_out(self) -> Array:
        """Which replicates (designs, responses) have no score, because no split gave an estimate."""
        return np.isnan(self.weights[:, :, 0, 0])

    def standard_error(self) -> Array:
        """Return √(Σ wₖ(lossₖ − mean)²/(K − 1)), which treats the K splits as independent."""
        spread = np.vecdot((self.by_split - self.mean[..., None]) ** 2, self.weights)
        return np.sqrt(spread / np.maximum(np.count_nonzero(self.weights, axis=-1) - 1, 1))


@dataclass(frozen=True, kw_only=True)
class CrossValidation:
    """Splits of shuffled rows. Each holds out some places of the shuffle, and trains on all others.

    Each replicate has its own shuffle, which is the same for all estimators. Were a shuffle shared between
    replicates, its luck would be missing from every standard error.

    Binary responses are stratified, as is usual: the shuffle is sorted by y and dealt out in turn, so that every fold
    gets its share of the events. Counts are not, since folds that all have the same mean flatter the fit.
    """

    held: list[Array]  # the places that each split holds out
    seed: int
    stratified: bool = False

    @classmethod
    def folds(cls, context: Context, count: int | None, key: str) -> "CrossValidation":
        """Return splits that hold out each row once. `key` is the setting to blame if the rows are too few."""
        count, places = count or DEFAULT_FOLDS, np.arange(context.n)
        _require_rows(context, count, key)
        if isinstance(loss := context.loss, LogLoss):
            held = [places[at::count] for at in range(count)]
            return cls(held=held, seed=context.seed, stratified=loss.largest == 1)
        return cls(held=np.array_split(places, count), seed=context.seed)

    @classmethod
    def holdout(cls, context: Context, fraction: float | None, key: str) -> "CrossValidation":
        """Return one split that holds out this share of the rows, and leaves at least one on each side."""
        _require_rows(context, 2, key)
        count = np.clip(round(context.n * (fraction or DEFAULT_FRACTION)), 1, context.n - 1)
        return cls(held=[np.arange(count)], seed=context.seed)

    def predict(self, fit: Fit, batch: Batch) -> tuple[Array, Array]:
        """Return each row's fold, and the η (path, n) of the fits without that fold, for a batch of one data set."""
        rows, predictions = [], []
        for fits, points, held in self._fit_splits(fit, batch, np.zeros(1, dtype=int)):
            rows.append(held.designs.rows[0])
            predictions.append(predictions_at(fits, points)[0, 0])
        fold = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
        in_order = np.argsort(np.concatenate(rows))
        return fold[in_order], np.hstack(predictions)[:, in_order]

    def score(self, fit: Fit, candidates: int, batch: Batch, losses: Sequence[Loss]) -> HeldOutLoss:
        """Fit a path of this many candidates to each split's training rows, and score it on the other rows.

        A split whose training rows give no candidate an estimate, as when they have one class, says nothing about
        which is best, and is left out.
        """
        (designs, responses, n), p = batch.y.shape, batch.designs.phi.shape[-1]
        count, error = designs * responses, ""
        by_split = np.empty((len(losses), count, candidates, len(self.held)))
        sizes = np.tile([float(len(places)) for places in self.held], (count, 1))
        step = max(PIECE_NUMBERS // (n * (p + candidates)), 1)
        for piece in np.split(np.arange(count), range(step, count, step)):
            for split, (fits, points, held) in enumerate(self._fit_splits(fit, batch, piece)):
                of_split = by_split[..., split]
                of_split[:, piece] = mean_losses(losses, fits, points, held.y)[:, :, 0]
                left_out = piece[fits.separated.all(axis=(1, 2))]
                of_split[:, left_out] = sizes[left_out, split] = 0
                error = error or fits.error
        total = sizes.sum(axis=1, keepdims=True)
        return HeldOutLoss(
            by_split=by_split.reshape(len(losses), designs, responses, candidates, -1),
            weights=(sizes / np.where(total > 0, total, np.nan)).reshape(designs, responses, 1, -1),
            error=error,
        )

    def _fit_splits(self, fit: Fit, batch: Batch, replicates: Array) -> Iterator[tuple[Fits, Points, Batch]]:
        """Yield for each split these replicates' fits to its training rows, and its held-out points and data."""
        n = batch.y.shape[-1]
        orders = np.array(
            [generator(self.seed, "folds", batch.start + at).permutation(n) for at in replicates]
        )
        if self.stratified:
            shuffled = np.take_along_axis(batch.y.reshape(-1, n)[replicates], orders, axis=1)
            orders = np.take_along_axis(orders, shuffled.argsort(kind="stable"), axis=1)
        for places in self.held:
            training = batch.of_rows(replicates, np.sort(np.delete(orders, places, axis=1)))
            held = batch.of_rows(replicates, np.sort(orders[:, places]))
            points = held.designs.points
            yield fit(replace(training, queries=points)), points, held


def _require_rows(context: Context, needed: int, key: str) -> None:
    if context.n < needed:
        raise SettingError(key, f"needs {needed} rows, but n is {context.n}. Use more rows or fewer folds.")


class Validating(LinearEstimator):
    """The keys of a built-in estimator that tunes itself, and may hold rows back to do so."""

    by: str
    folds: Annotated[Count, Field(ge=2)] | None = None
    """For `kfold`: the number of folds. It is 5 by default."""
    fraction: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """For `holdout`: the share of the rows that is held back. It is 0.25 by default."""

    def cross_validation(self, context: Context) -> CrossValidation | None:
        """Return the splits that `by` asks for, or None for a rule that holds no rows back."""
        for key, rule in (("folds", "kfold"), ("fraction", "holdout")):
            if getattr(self, key) is not None and self.by != rule:
                raise SettingError(key, f"applies to by: {rule}, not to {self.by}. Remove it.")
        if self.by == "kfold":
            return CrossValidation.folds(context, self.folds, "by")
        return CrossValidation.holdout(context, self.fraction, "by") if self.by == "holdout" else None
