"""The data that an estimator is given, with the work that several estimators can share.

A `Batch` holds the data sets of many replicates. All estimators of a cell get the same one, so each design is
factorised once, in `Designs`, and each response is projected on it once, in `Projection`. Estimators that work column
by column, as the lasso does, share `Columns` and `Centred` in the same way.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from biasvar._claims.facts import Constant, Points
from biasvar._estimators.svd import (
    NEGLIGIBLE,
    OFFSET_WEIGHT,
    RANK_TOLERANCE,
    Spectrum,
    decompose,
)
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array

# ‖y‖² − ‖scores‖² saves a matrix product, but cancels when the signal dwarfs the noise.
MAX_CANCELLATION = 1e3

T = TypeVar("T")


class Designs:
    """A stack of feature matrices (designs, n, p). A fixed design is factorised once for the whole run."""

    def __init__(
        self,
        phi: Array,
        constant: Constant | None = None,
        inputs: Array | None = None,
        rows: Array | None = None,
        further: Sequence[Mapping[str, Array]] = (),
    ) -> None:
        self.phi, self.constant = phi, constant
        self.inputs = phi if inputs is None else inputs  # (designs, n, dim), of which the features were made
        # The rows' numbers in the whole data set, rising, as (designs, n) or (1, n).
        self.rows = np.arange(phi.shape[1])[None] if rows is None else rows
        self._further = further  # each whole data set's further arrays, if a data function gave any
        self.memo = Memo()  # for what an estimator works out once for these designs
        self._spectra: dict[bool, Spectrum] = {}

    @property
    def points(self) -> Points:
        """The designs' own rows, as places to predict at."""
        return Points(inputs=self.inputs, phi=self.phi)

    def slopes(self, intercept: bool) -> Array:
        """Return which columns have a coefficient. A constant feature has none if a free intercept replaces it."""
        return np.arange(self.phi.shape[-1]) != (self.constant.column if intercept and self.constant else -1)

    def spectrum(self, intercept: bool) -> Spectrum:
        """Return the designs' SVD, which is worked out on the first call."""
        if intercept not in self._spectra:
            skip = self.constant.column if intercept and self.constant else None
            self._spectra[intercept] = decompose(self.phi, intercept, skip)
        return self._spectra[intercept]

    def further(self, design: int) -> Mapping[str, Array]:
        """Return the further arrays that a data function gave with one design, such as its instruments."""
        return self._further[design] if self._further else {}

    def with_same_spectra(self) -> "Designs":
        """Return a copy for another cell, which shares the SVD.

        What estimators have put in the memo stays behind, since it may depend on the cell.
        """
        copy = Designs(self.phi, self.constant, self.inputs, self.rows)
        copy._spectra = self._spectra
        return copy

    @lazy
    def drowned_columns(self) -> list[int]:
        """The first design's columns that vary only in the last bits of their offset, and so count as constant."""
        phi = self.phi[0]
        spread = (phi - phi[0]).std(axis=0)
        return np.flatnonzero(
            (spread > 0) & (spread <= RANK_TOLERANCE * OFFSET_WEIGHT * np.abs(phi[0]))
        ).tolist()

    def leading(self, columns: int) -> "Designs":
        """Return the designs cut down to this many of their first columns."""
        constant = self.constant if self.constant and self.constant.column < columns else None
        return Designs(np.ascontiguousarray(self.phi[..., :columns]), constant)

    def times(self, factors: Array) -> "Designs":
        """Return the designs with their columns multiplied by these factors (designs, p)."""
        return Designs(self.phi * factors[:, None], self.constant, self.inputs, self.rows)

    def scaled(self, scaling: "ColumnScaler") -> tuple[Array, "Designs"]:
        """Return the factors that this scaling puts on the columns, and the scaled designs. Both are kept."""

        def make() -> tuple[Array, Designs]:
            factors = scaling(self)
            return factors, self.times(factors)

        return self.memo.get(scaling, make)

    def of_rows(self, designs: Array, rows: Array) -> "Designs":
        """Return a stack of these whole designs, each cut down to its own line of `rows`."""
        at = designs[:, None], rows
        phi = self.phi[at]
        n = self.phi.shape[1]
        further = [
            {
                name: each[own] if each.shape[:1] == (n,) else each
                for name, each in self.further(design).items()
            }
            for design, own in (zip(designs, rows, strict=True) if self._further else ())
        ]
        return Designs(phi, self.constant, phi if self.inputs is self.phi else self.inputs[at], rows, further)


# Gives the factors (designs, p) by which to multiply the columns.
ColumnScaler = Callable[[Designs], Array]


def level_of(y: Array, intercept: bool) -> Array:
    """Return what a free intercept takes out of each response: its mean, or 0 without an intercept."""
    if not intercept:
        return np.zeros(y.shape[:-1])
    # The mean of equal numbers may be rounded, and a fit would then take what is left for a signal.
    return np.where((y == y[..., :1]).all(axis=-1), y[..., 0], y.mean(axis=-1))


class Projection:
    """Responses in their design's singular basis: y = level + u·scores + residual."""

    def __init__(self, spectrum: Spectrum, y: Array, intercept: bool) -> None:
        self.spectrum, self.n, self.intercept = spectrum, y.shape[-1], intercept
        self.level = level_of(y, intercept)
        self._centred = y - self.level[..., None] if intercept else y
        self.residual_dof = spectrum.residual_dof(intercept)  # (designs,)
        self.scores = spectrum.scores(self._centred)  # (designs, responses, r)
        total = np.vecdot(self._centred, self._centred)
        self.rss = total - np.einsum("dbr,dbr->db", self.scores, self.scores)  # that of least squares
        if not (self.rss * MAX_CANCELLATION > total).all():
            self.rss = np.vecdot(self.residual, self.residual)

    @property
    def residual_variance(self) -> Array:
        """Least squares' σ̂² = RSS/(residual degrees of freedom), or NaN if none are left."""
        return self.rss / np.where(self.residual_dof > 0, self.residual_dof, np.nan)[:, None]

    @lazy
    def residual(self) -> Array:
        """The residuals of least squares, as (designs, responses, n)."""
        residual = self._centred - self.scores @ self.spectrum.u.mT
        residual[self.residual_dof <= 0] = 0
        return residual


@dataclass(frozen=True, kw_only=True)
class FurtherRows:
    """Observations that are drawn beside each data set's own, for `tune` to validate on."""

    points: Points  # led by (designs × responses), or by 1 if all share them
    y: Array  # (designs, responses, rows)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The data sets of consecutive replicates: one design with many responses, or many designs with one each."""

    designs: Designs
    y: Array  # (designs, responses, n)
    start: int = 0  # the first replicate's number
    # Where an estimator that predicts is to do so. The points lead with 1, or with (designs × responses).
    queries: Points | None = None
    path: Array | None = None  # each replicate's own path values, as (designs, responses, path)
    validation: FurtherRows | None = None  # for an estimator with `validation_rows`
    memo: Memo = field(default_factory=Memo)

    def with_responses(self, y: Array, start: int) -> "Batch":
        """Return a batch with the same designs and other responses, whose first replicate is `start`."""
        return replace(self, y=y, start=start, memo=Memo())

    def scaled(self, scaling: ColumnScaler) -> "Batch":
        """Return the same data sets with their columns scaled. Estimators that scale alike share their work on them."""
        return replace(self, designs=self.designs.scaled(scaling)[1], memo=self.memo.get(scaling, Memo))

    def of_rows(self, replicates: Array, rows: Array) -> "Batch":
        """Return these data sets, each with a design of its own that is cut down to its line of `rows`."""
        design, response = np.divmod(replicates, self.y.shape[1])
        return Batch(
            designs=self.designs.of_rows(design, rows),
            y=self.y[design[:, None], response[:, None], rows][:, None],
            start=self.start + int(replicates[0]),
            path=None if self.path is None else self.path[design, response][:, None],
        )

    def only(self, number: int) -> "Batch":
        """Return a batch of just one of the data sets, counted from the batch's first."""
        design, response = divmod(number, self.y.shape[1])
        designs, at = self.designs, (slice(design, design + 1), slice(response, response + 1))
        if len(self.y) > 1:
            designs = Designs(designs.phi[at[0]], designs.constant, designs.inputs[at[0]], designs.rows)
        validation = None
        if further := self.validation:
            own = slice(number, number + 1) if len(further.points.phi) > 1 else slice(None)
            points = Points(inputs=further.points.inputs[own], phi=further.points.phi[own])
            validation = FurtherRows(points=points, y=further.y[at])
        return Batch(designs=designs, y=self.y[at], start=self.start + number, validation=validation)

    def derived(self, make: Callable[["Batch", bool], T], intercept: bool) -> T:
        """Return `make(batch, intercept)`, which is worked out once for all the estimators that ask."""
        return self.memo.get((make, intercept), lambda: make(self, intercept))

    def project(self, intercept: bool) -> Projection:
        """Return the responses in their designs' singular bases, centred if the intercept is free."""
        return self.derived(_projection, intercept)


def _projection(batch: Batch, intercept: bool) -> Projection:
    return Projection(batch.designs.spectrum(intercept), batch.y, intercept)


class Columns:
    """The columns of a stack of designs, with their lengths. A column that is only rounding error is set to 0."""

    def __init__(self, designs: Designs, intercept: bool) -> None:
        count, n, p = designs.phi.shape
        self.values = np.array(designs.phi.mT, dtype=float, order="C")  # (designs, p, n)
        self.centre = np.zeros((count, p))
        if intercept:
            for _ in range(2):  # the rounding of a large mean would pass for a direction
                mean = self.values @ np.ones(n) / n
                self.values -= mean[..., None]
                self.centre += mean
        self.lengths = np.sqrt(np.vecdot(self.values, self.values))
        # A column that comes this close to a span is in it, by the rule that decides the rank for `ols`.
        offsets = OFFSET_WEIGHT * np.sqrt(n) * np.abs(self.centre)
        self.floors = np.maximum(RANK_TOLERANCE * np.maximum(self.lengths, offsets), NEGLIGIBLE)
        vanishing = self.lengths <= self.floors
        self.values[vanishing] = self.lengths[vanishing] = 0
        self.max_rank = min(p, n - 1 if intercept else n)

    @classmethod
    def of(cls, designs: Designs, intercept: bool) -> "Columns":
        """Return the columns, which are worked out once for all estimators and batches that share the designs."""
        return designs.memo.get(("contiguous columns", intercept), lambda: cls(designs, intercept))

    @lazy
    def gram(self) -> Array:
        """ΦᵀΦ, as (designs, p, p)."""
        return self.values @ self.values.mT

    @lazy
    def factors(self) -> tuple[Array, Array]:
        """Orthonormal axes (designs, n, p) for tall designs, and the columns (designs, p, p) in terms of them."""
        axes, triangle = np.linalg.qr(self.values.mT)
        return axes, np.ascontiguousarray(triangle.mT)


class Centred:
    """A batch's responses beside its columns. Estimators share it by `batch.derived(Centred, intercept)`."""

    def __init__(self, batch: Batch, intercept: bool) -> None:
        self.columns = Columns.of(batch.designs, intercept)
        self.level = level_of(batch.y, intercept)
        self.y = np.array(batch.y - self.level[..., None], order="C")

    @lazy
    def products(self) -> Array:
        """Φᵀy, as (designs, responses, p)."""
        return self.y @ self.columns.values.mT
