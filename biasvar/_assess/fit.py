"""What the table's own response says, before anything is simulated."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from biasvar._errors import InputError
from biasvar._estimators import Batch, Designs
from biasvar._estimators.linalg.batch import Projection
from biasvar._estimators.linalg.penalties import MARGIN, shrinkage
from biasvar._estimators.tuning import criteria
from biasvar._estimators.tuning.plug_in import residual_variance
from biasvar._schema import MAX_MAGNITUDE, Array
from biasvar._tables import UNCALCULATED, Table, varies

MIN_ROWS = 3
MAX_INPUTS = 5000  # the simulation holds matrices of inputs × inputs
# Past this, GCV stands in for leave-one-out, which costs a fit for each candidate and chooses much the same.
MAX_LOO_ROWS = 2000
EXACT_FIT = 1e-10  # residual σ over the response's, below which rounding is all the noise there is
CANDIDATES_PER_DECADE = 4
MAX_CANDIDATES = 81
CRITERIA = {"loo": criteria.leave_one_out, "gcv": criteria.generalised}


@dataclass(frozen=True)
class TableFit:
    """Ridge on the standardised inputs, with a free intercept."""

    names: tuple[str, ...]
    inputs: Array  # (rows, columns), in the table's units
    response: Array
    singular_values: Array  # up to the rank
    directions: Array  # (columns, rank)
    scores: Array  # the centred response in the left singular basis
    rule: Literal["loo", "gcv"]
    candidates: Array
    alpha: float
    sigmas: tuple[float, ...]  # the residual estimate; without residuals, a low and a high stand-in

    @property
    def rows(self) -> int:
        return len(self.response)

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    @property
    def spare_rows(self) -> int:
        """The residual degrees of freedom of least squares."""
        return self.rows - 1 - self.rank

    @property
    def finer_candidates(self) -> Array:
        """Twice as fine as the candidates, and including them."""
        return np.geomspace(self.candidates[0], self.candidates[-1], 2 * len(self.candidates) - 1)

    def standardised_coefficients(self, alpha: float | Array) -> Array:
        """w·diag(s/(s² + α))·scores, with the columns last. α = 0 is least squares, of least norm."""
        s = self.singular_values
        return (self.scores * s / (s**2 + np.asarray(alpha)[..., None])) @ self.directions.T

    def in_table_units(self, alpha: float) -> tuple[float, Array]:
        """The intercept and the coefficients."""
        coefficients = self.standardised_coefficients(alpha) / self.inputs.std(axis=0)
        return float(self.response.mean() - self.inputs.mean(axis=0) @ coefficients), coefficients

    def effective_df(self, alpha: float) -> float:
        """Σ s²/(s² + α), which leaves out the intercept."""
        return float(shrinkage(self.singular_values, np.array(alpha))[0].sum())


def standardised(inputs: Array, response: Array) -> Batch:
    """One data set for the estimators. Every column must vary."""
    columns = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    return Batch(designs=Designs(columns[None]), y=response[None, None])


def fit_table(table: Table, source: str) -> TableFit:
    """The table comes from `without_constants`."""
    y, n = table.response, len(table.inputs)
    assert y is not None
    if n < MIN_ROWS:
        raise InputError(
            f"{source} has {n} complete row(s), too few to choose a penalty. Give {MIN_ROWS} or more."
        )
    if len(table.names) > MAX_INPUTS:
        raise InputError(
            f"{source} has {len(table.names):,} inputs, and the limit is {MAX_INPUTS:,}. "
            "Choose fewer with `columns` (or --columns)."
        )
    _refuse_extremes(table, y, source)
    if not varies(y):
        hint = f" {UNCALCULATED}." if table.response_name in table.all_zero else ""
        raise InputError(
            f"{source}: {table.response_name!r} is {y[0]:g} in every row, so there is nothing to predict. "
            f"Choose another response.{hint}"
        )
    if not varies(table.inputs).any():
        hint = f" {table.all_zero[0]!r} is 0 in every row. {UNCALCULATED}." if table.all_zero else ""
        raise InputError(f"{source}: every input is constant. Add a column that varies.{hint}")
    data = standardised(table.inputs, y).project(True)
    rank = int(data.spectrum.rank[0])
    s, w, scores = data.spectrum.s[0, :rank], data.spectrum.w[0, :, :rank], data.scores[0, 0, :rank]

    sigma = math.sqrt(residual_variance(data, True)[0, 0]) if n > rank + 1 else None
    if sigma is not None and sigma < EXACT_FIT * y.std():
        raise InputError(
            f"{source}: the inputs give {table.response_name!r} exactly, so there is no noise for ridge to "
            "reduce. Leave out, with `columns` (or --columns), any that is derived from it, and remove repeated rows."
        )
    # The best α is never much below σ²/‖θ‖², and with many rows that lies far under the spectrum.
    lowest = s[-1] ** 2 if sigma is None else 1 / max(np.sum((scores / s) ** 2) / sigma**2, 1 / s[-1] ** 2)
    candidates = _whole_decades(lowest / MARGIN, s[0] ** 2 * MARGIN)
    rule: Literal["loo", "gcv"] = "loo" if n <= MAX_LOO_ROWS else "gcv"
    errors = CRITERIA[rule](data, candidates[None], True)
    return TableFit(
        names=table.names,
        inputs=table.inputs,
        response=y,
        singular_values=s,
        directions=w,
        scores=scores,
        rule=rule,
        candidates=candidates,
        alpha=_rounded(candidates[errors.argmin()]),
        sigmas=_stand_in_sigmas(data, candidates, errors.min()) if sigma is None else (sigma,),
    )


def _refuse_extremes(table: Table, y: Array, source: str) -> None:
    sizes = np.append(np.abs(table.inputs).max(axis=0), np.abs(y).max())
    for name, size in zip((*table.names, table.response_name), sizes, strict=True):
        if size and not 1 / MAX_MAGNITUDE < size < MAX_MAGNITUDE:
            raise InputError(
                f"{source}: column {name!r} reaches {size:g}, too far from 1 to square safely. Change its units."
            )


def _rounded(value: float) -> float:
    """To the digits that the answer prints, so that what is pasted is what was fitted."""
    return float(f"{value:.3g}")


def _whole_decades(low: float, high: float) -> Array:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    count = min((last - first) * CANDIDATES_PER_DECADE + 1, MAX_CANDIDATES)
    return np.geomspace(float(f"1e{first}"), float(f"1e{last}"), count)


def _stand_in_sigmas(data: Projection, candidates: Array, validation_error: float) -> tuple[float, ...]:
    """The evidence's σ̂, which can miss the noise, and the validation error's, which counts more than noise."""
    alpha = candidates[criteria.evidence(data, candidates[None], True).argmin()]
    lost = shrinkage(data.spectrum.s[0], np.array(alpha))[1]
    variances = data.scores[0, 0] ** 2 @ lost / (data.n - 1), validation_error
    return tuple(sorted({_rounded(math.sqrt(variance)) for variance in variances}))
