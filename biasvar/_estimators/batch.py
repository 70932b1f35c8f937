"""The data that an estimator is given, with the work that several estimators can share."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from biasvar._claims import Constant
from biasvar._estimators.spectrum import Spectrum, decompose
from biasvar._schema import Array

# ‖y‖² − ‖scores‖² saves a matrix product, but cancels when the signal dwarfs the noise.
MAX_CANCELLATION = 1e3

T = TypeVar("T")


class Designs:
    """A stack of feature matrices (designs, n, p). A fixed design is factorised once for the whole run."""

    def __init__(self, phi: Array, constant: Constant | None = None) -> None:
        self.phi, self.constant = phi, constant
        self._spectra: dict[bool, Spectrum] = {}
        self._parts: dict[Hashable, Designs] = {}

    def spectrum(self, intercept: bool) -> Spectrum:
        if intercept not in self._spectra:
            skip = self.constant.column if intercept and self.constant else None
            self._spectra[intercept] = decompose(self.phi, intercept, skip)
        return self._spectra[intercept]

    def part(self, rows: Array, columns: int) -> "Designs":
        """These rows of the leading columns."""
        key = rows.tobytes(), columns
        if key not in self._parts:
            constant = self.constant if self.constant and self.constant.column < columns else None
            self._parts[key] = Designs(self.phi[:, rows, :columns], constant)
        return self._parts[key]


class Projection:
    """Responses in their design's singular basis: y = level + u·scores + residual."""

    def __init__(self, batch: "Batch", intercept: bool) -> None:
        spectrum, y = batch.designs.spectrum(intercept), batch.y
        self.spectrum, self.n = spectrum, y.shape[-1]
        self.level = y.mean(axis=-1) if intercept else np.zeros(y.shape[:-1])  # (designs, responses)
        self._centred = y - self.level[..., None] if intercept else y
        self._saturated = spectrum.rank + intercept >= self.n
        # (designs, responses, r), laid out so that each score's replicates are neighbours.
        self.scores = (spectrum.u.mT @ self._centred.mT).mT
        total = np.vecdot(self._centred, self._centred)
        self.rss = total - np.einsum("dbr,dbr->db", self.scores, self.scores)  # that of least squares
        if not (self.rss * MAX_CANCELLATION > total).all():
            self.rss = np.vecdot(self.residual, self.residual)

    @functools.cached_property
    def residual(self) -> Array:
        residual = self._centred - self.scores @ self.spectrum.u.mT
        residual[self._saturated] = 0
        return residual


@dataclass(frozen=True)
class Batch:
    designs: Designs
    y: Array  # (designs, responses, n)
    start: int = 0  # the first replicate's number
    probes: Array | None = None  # features at which a black box is to predict
    _derived: dict[Hashable, Any] = field(default_factory=dict)

    def derived(self, make: Callable[["Batch", bool], T], intercept: bool) -> T:
        """`make(batch, intercept)`, worked out once for all the estimators that ask."""
        if (make, intercept) not in self._derived:
            self._derived[make, intercept] = make(self, intercept)
        return cast(T, self._derived[make, intercept])

    def project(self, intercept: bool) -> Projection:
        return self.derived(Projection, intercept)

    def part(self, rows: Array, columns: int) -> "Batch":
        return Batch(self.designs.part(rows, columns), self.y[..., rows], self.start)
