"""Cross-validation and holdout: splits of shuffled rows, and how many replicates may share a shuffle."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import Points
from biasvar._errors import SettingError
from biasvar._estimators.fitter import Context, Fitter
from biasvar._estimators.linalg.batch import Batch, FurtherRows
from biasvar._estimators.memory import FLOAT, Memory
from biasvar._schema import Array
from biasvar._streams import generator

DEFAULT_FOLDS = 5
# Shuffles are fitted a few at a time, so that their rows and predictions are about this many numbers.
PIECE_NUMBERS = 2**20
# The trial that measures what a shuffle does to the choice: this many shuffles, each with the same responses.
TRIAL_SHUFFLES, TRIAL_RESPONSES = 16, 64
# Sharing may add this share to the variance of a mean choice, which is 12% of its standard error.
ADDED_VARIANCE = 0.25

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

        The replicates that share a shuffle form a group. Each group is fitted as one design with many responses.
        """
        (designs, responses, n), p = batch.y.shape, batch.designs.phi.shape[-1]
        count, shared = designs * responses, batch.replicates_per_shuffle
        shuffles, firsts, group_of, sizes = np.unique(
            (batch.start + np.arange(count)) // shared,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        # A group that the batch cuts short is filled up with other replicates, whose errors are dropped.
        members = np.minimum(firsts[:, None] + np.arange(sizes.max()), count - 1)
        found = np.empty((*members.shape, candidates, len(self.held)))
        step = max(PIECE_NUMBERS // (n * (p + members.shape[1] * candidates)), 1)
        for piece in (slice(first, first + step) for first in range(0, len(members), step)):
            orders = np.array([generator(self.seed, "folds", at).permutation(n) for at in shuffles[piece]])
            for split, places in enumerate(self.held):
                training = _rows_of(batch, members[piece], np.delete(orders, places, axis=1))
                held = _rows_of(batch, members[piece], orders[:, places])
                points = Points(inputs=held.designs.inputs, phi=held.designs.phi)
                found[piece, ..., split] = error(training, FurtherRows(points=points, y=held.y))
        by_replicate = found[group_of, np.arange(count) - firsts[group_of]]
        return by_replicate.reshape(designs, responses, candidates, -1)

    def memory(self, n: int, p: int, candidates: int) -> Memory:
        """Return the bytes needed to validate models of p columns."""
        piece = max(PIECE_NUMBERS, n * p)
        return Memory(
            working=FLOAT * 4 * piece,
            per_replicate=FLOAT * (2 * n + candidates * (3 * len(self.held) + len(self.held[0]))),
        )


def _require_rows(context: Context, needed: int, key: str) -> None:
    if context.n < needed:
        raise SettingError(key, f"needs {needed} rows, but n is {context.n}. Use more rows or fewer folds.")


def _rows_of(batch: Batch, members: Array, rows: Array) -> Batch:
    """Return a batch with a design for each group of replicates, cut down to that group's rows in their order."""
    rows, (design, response) = np.sort(rows), np.divmod(members, batch.y.shape[1])
    return Batch(
        designs=batch.designs.of_rows(design[:, 0], rows),
        y=batch.y[design[..., None], response[..., None], rows[:, None]],
        start=batch.start + int(members[0, 0]),
        path=None if batch.path is None else batch.path[design, response],
    )


def sharing_shuffles(fitter: Fitter, trial: Batch) -> Fitter:
    """Return the fitter with as many replicates to a shuffle as leaves them nearly independent.

    Replicates that share a shuffle of a fixed design share its factorisations, which is far faster. But g of
    them have a mean whose variance is 1 + (g − 1)ρ times what its standard error assumes, where ρ is the share of
    the variance that is due to the shuffle. So ρ is measured, on the responses of the trial.
    """
    responses, choices = trial.y.shape[1], []
    for shuffle in range(TRIAL_SHUFFLES):
        batch = replace(trial, start=trial.start + shuffle * responses, replicates_per_shuffle=responses)
        with np.errstate(all="ignore"):
            choice = fitter.fit(batch).choice
        assert choice
        choices.append(choice.index[0])
    correlation, shared = _share_due_to_rows(np.array(choices, dtype=float)), responses
    while (shared - 1) * correlation > ADDED_VARIANCE:
        shared //= 2
    return replace(fitter, fit=lambda batch: fitter.fit(replace(batch, replicates_per_shuffle=shared)))


def _share_due_to_rows(table: Array) -> float:
    """Return the rows' share of the variance in a two-way analysis of variance with random effects."""
    rows, columns = table.shape
    within = table - table.mean(axis=0)
    effects = within.mean(axis=1)
    interaction = np.sum((within - effects[:, None]) ** 2) / ((rows - 1) * (columns - 1))
    return float((effects.var(ddof=1) - interaction / columns) / (table.var() or 1))
