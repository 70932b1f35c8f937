"""Nearest neighbours: the mean response of the k nearest rows, along a path of k.

The rows are sorted by distance once for each place, and running totals then give every k.
"""

from typing import Literal

import numpy as np
import scipy  # which loads `spatial` on first use

from biasvar._claims.estimators import TIED_DISTANCE_SHARE, TIED_LENGTH_SHARE, NeighborsClaim
from biasvar._data.loss import LogLoss
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._estimators.means import predicting_eta
from biasvar._estimators.smoothers.base import InputSmoother, prepare_smoother
from biasvar._schema import Array, Span, WholeGrid, grid_values


class NearestNeighbors(InputSmoother):
    """The mean of y over the nearest rows, by Euclidean distance. Of tied rows, the earlier counts as the nearer."""

    kind: Literal["knn"]
    fits_any_family = True
    neighbors: WholeGrid | None = None
    """The numbers of rows to average. By default there are up to 25 values, from 1 to n."""

    def prepare(self, context: Context) -> PreparedEstimator:
        n = context.n
        counts = grid_values(
            Span(log=(1, n), num=25) if self.neighbors is None else self.neighbors, whole=True
        )
        if counts.min() < 1 or counts.max() > n:
            value = counts.max() if counts.max() > n else counts.min()
            raise SettingError("neighbors", f"has the value {value}, but there are {n} rows. Use 1 to {n}.")
        prepared = prepare_smoother(
            smoothing=_Neighborhoods,
            claim=NeighborsClaim(counts=counts),
            path={"neighbors": counts},
            flexibility=-counts,
            extent=(1, n),
            numbers=lambda rows, queries: rows * max(rows, queries),
            operations=2000.0 * n * n if context.random else 100.0 * n * counts.max(),
        )
        return predicting_eta(prepared, context.loss) if isinstance(context.loss, LogLoss) else prepared


class _Neighborhoods:
    """The rows of a stack of designs, each with its nearest neighbours."""

    def __init__(self, claim: NeighborsClaim, inputs: Array) -> None:
        # Tuning fits on fewer rows than the largest k may ask for, and then takes them all.
        self.inputs, self.counts = inputs, np.minimum(claim.counts, inputs.shape[1])
        self.of_rows = self.nearest(inputs)

    def nearest(self, places: Array) -> Array:
        """Return the numbers of the nearest rows, nearest first, as (designs, places, rank).

        Distances that differ only by rounding are tied, and tied rows keep their own order.
        """
        distances = np.empty((*places.shape[:2], self.inputs.shape[1]))
        for design, rows in enumerate(self.inputs):
            scipy.spatial.distance.cdist(places[design], rows, out=distances[design])
        # Each row's number goes into the last bits of its distance, far below a tie, since sorting is four
        # times as fast as `argsort`.
        n, wanted, bits = self.inputs.shape[1], self.counts.max(), distances.view(np.int64)
        number_mask = 2 ** n.bit_length() - 1
        bits &= ~number_mask
        bits |= np.arange(n)
        bits.sort(axis=-1)
        nearest = bits[..., :wanted] & number_mask

        longest = np.linalg.norm(self.inputs, axis=-1).max(axis=-1, keepdims=True)
        blur = TIED_LENGTH_SHARE * (np.linalg.norm(places, axis=-1) + longest)[..., None]
        if (has_ties := ~_is_farther(distances[..., : wanted + 1], blur).all(axis=-1)).any():
            farther, order = _is_farther(distances[has_ties], blur[has_ties]), bits[has_ties] & number_mask
            shells = np.pad(np.cumsum(farther, axis=-1), ((0, 0), (1, 0)))
            nearest[has_ties] = np.take_along_axis(order, np.lexsort((order, shells)), axis=-1)[:, :wanted]
        return nearest

    def fit(self, y: Array) -> "_Means":
        return _Means(self, y)


def _is_farther(distances: Array, blur: Array) -> Array:
    """Return whether each of the sorted distances exceeds the one before it by more than rounding."""
    return np.diff(distances) > TIED_DISTANCE_SHARE * distances[..., 1:] + blur


class _Means:
    """The fits to some responses, which are means over the neighbourhoods."""

    def __init__(self, neighborhoods: _Neighborhoods, y: Array) -> None:
        self._neighborhoods, self._y = neighborhoods, y
        self.fitted = np.empty((len(y), len(neighborhoods.counts), *y.shape[1:]))
        self._average(neighborhoods.of_rows, y, self.fitted)

    def predict(self, places: Array, responses: slice, out: Array) -> None:
        self._average(self._neighborhoods.nearest(places), self._y[..., responses], out)

    def _average(self, nearest: Array, y: Array, out: Array) -> None:
        """Write the mean of y over the first k of the nearest rows into `out`, for every k."""
        counts, (designs, n, responses) = self._neighborhoods.counts, y.shape
        rows, y = nearest + n * np.arange(designs)[:, None, None], y.reshape(-1, responses)
        if responses == 1:
            out[..., 0] = (np.cumsum(y[rows, 0], axis=-1)[..., counts - 1] / counts).mT
            return
        # With many responses, all the partial sums at once would not fit in the cache.
        total, done = np.zeros(out[:, 0].shape), 0
        for point in np.argsort(counts):
            for rank in range(done, counts[point]):
                total += y[rows[..., rank]]
            done = counts[point]
            np.divide(total, done, out=out[:, point])
