"""Cross-validation and holdout: splits of shuffled rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from biasvar._claims import Points
from biasvar._data.streams import generator
from biasvar._errors import SettingError
from biasvar._estimators.base import Context
from biasvar._estimators.batch import Batch, FurtherRows
from biasvar._estimators.spec import LinearEstimator
from biasvar._schema import Array, Count, Number

DEFAULT_FOLDS = 5
# Replicates are validated a few at a time, so that their rows and predictions are about this many numbers.
PIECE_NUMBERS = 2**20

# From training data and held-out rows to each candidate's mean squared error, (designs, responses, candidates).
HeldOutError = Callable[[Batch, FurtherRows], Array]


@dataclass(frozen=True, kw_only=True)
class Splits:
    """Each split holds out some places of a shuffle of the rows, and trains on all others."""

    held: list[Array]
    seed: int

    @classmethod
    def folds(cls, context: Context, count: int, key: str) -> "Splits":
        _require_rows(context, count, key)
        return cls(held=np.array_split(np.arange(context.n), count), seed=context.seed)

    @classmethod
    def holdout(cls, context: Context, fraction: float, key: str) -> "Splits":
        _require_rows(context, 2, key)
        count = np.clip(round(context.n * fraction), 1, context.n - 1)
        return cls(held=[np.arange(count)], seed=context.seed)

    @property
    def weights(self) -> Array:
        """Return each split's share of all held-out rows."""
        sizes = np.array([len(places) for places in self.held])
        return np.asarray(sizes / sizes.sum())

    def errors(self, batch: Batch, error: HeldOutError, candidates: int) -> Array:
        """Return the held-out error of each split, as (designs, responses, candidates, splits).

        Each replicate has its own shuffle, which is the same for all estimators. Were a shuffle shared between
        replicates, its luck would be missing from every standard error.
        """
        (designs, responses, n), p = batch.y.shape, batch.designs.phi.shape[-1]
        found = np.empty((designs * responses, candidates, len(self.held)))
        step = max(PIECE_NUMBERS // (n * (p + candidates)), 1)
        for piece in np.split(np.arange(len(found)), range(step, len(found), step)):
            orders = np.array(
                [generator(self.seed, "folds", batch.start + at).permutation(n) for at in piece]
            )
            for split, places in enumerate(self.held):
                training = _rows_of(batch, piece, np.delete(orders, places, axis=1))
                held = _rows_of(batch, piece, orders[:, places])
                points = Points(inputs=held.designs.inputs, phi=held.designs.phi)
                found[piece, :, split] = error(training, FurtherRows(points=points, y=held.y))[:, 0]
        return found.reshape(designs, responses, candidates, -1)


def _require_rows(context: Context, needed: int, key: str) -> None:
    if context.n < needed:
        raise SettingError(key, f"needs {needed} rows, but n is {context.n}. Use more rows or fewer folds.")


def _rows_of(batch: Batch, replicates: Array, rows: Array) -> Batch:
    """Return these replicates of the batch, each as a design of its own that is cut down to its line of `rows`."""
    rows, (design, response) = np.sort(rows), np.divmod(replicates, batch.y.shape[1])
    return Batch(
        designs=batch.designs.of_rows(design, rows),
        y=batch.y[design[:, None], response[:, None], rows][:, None],
        start=batch.start + int(replicates[0]),
        path=None if batch.path is None else batch.path[design, response][:, None],
    )


# The keys of a built-in estimator that holds rows back.


class Validating(LinearEstimator):
    """An estimator that may hold rows back."""

    by: str
    folds: Annotated[Count, Field(ge=2)] | None = None
    fraction: Annotated[Number, Field(gt=0, lt=1)] | None = None

    def splits(self, context: Context) -> Splits | None:
        """None for a rule that holds no rows back."""
        for key, rule in (("folds", "kfold"), ("fraction", "holdout")):
            if getattr(self, key) is not None and self.by != rule:
                raise SettingError(key, f"applies to by: {rule}, not to {self.by}. Remove it.")
        if self.by == "kfold":
            return Splits.folds(context, self.folds or DEFAULT_FOLDS, "by")
        return Splits.holdout(context, self.fraction or 0.25, "by") if self.by == "holdout" else None
