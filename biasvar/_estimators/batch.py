"""The data that an estimator is given, with the work that several estimators can share."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from biasvar._claims import Constant
from biasvar._estimators.spectrum import Spectrum, decompose
from biasvar._schema import Array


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


@dataclass(frozen=True)
class Projection:
    """Responses in their design's singular basis: y = level + u·scores + residual."""

    spectrum: Spectrum
    level: Array  # (designs, responses); zero without an intercept
    scores: Array  # (designs, responses, r)
    residual: Array  # (designs, responses, n), that of least squares
    rss: Array  # (designs, responses)


@dataclass(frozen=True)
class Batch:
    designs: Designs
    y: Array  # (designs, responses, n)
    start: int = 0  # the first replicate's number
    probes: Array | None = None  # features at which a black box is to predict
    _projections: dict[bool, Projection] = field(default_factory=dict)

    def project(self, intercept: bool) -> Projection:
        if intercept not in self._projections:
            spectrum = self.designs.spectrum(intercept)
            level = self.y.mean(axis=-1) if intercept else np.zeros(self.y.shape[:-1])
            y = self.y - level[..., None] if intercept else self.y
            scores = y @ spectrum.u
            # ‖y‖² − ‖scores‖² would cancel to nothing when the signal dwarfs the noise.
            residual = scores @ spectrum.u.mT
            np.subtract(y, residual, out=residual)
            saturated = spectrum.rank + intercept >= y.shape[-1]
            residual[saturated] = 0
            projection = Projection(spectrum, level, scores, residual, np.vecdot(residual, residual))
            self._projections[intercept] = projection
        return self._projections[intercept]

    def part(self, rows: Array, columns: int) -> "Batch":
        return Batch(self.designs.part(rows, columns), self.y[..., rows], self.start)
