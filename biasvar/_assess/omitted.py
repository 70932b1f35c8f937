"""Whether the categories that were left out explain part of what passes for noise."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betainc

from biasvar._assess.fit import TableFit, standardised
from biasvar._schema import Array
from biasvar._tables import Table

FALSE_ALARM = 0.01  # for all the tests of one table together
LEAST_FALL = 0.05  # in σ. With many rows, a category can be significant and yet change nothing.
MAX_NUMBERS = 2e7  # in the indicators of all categories, past which they are only tried one by one
_RANK_TOLERANCE = 1e-8  # on columns of unit length


@dataclass(frozen=True)
class Omitted:
    """Least squares with these categories added to the inputs."""

    columns: tuple[str, ...]
    sigma: float
    matters: bool


def omitted_categories(table: Table, fit: TableFit) -> list[Omitted]:
    """Each alone and then, if there are several, all together. Those that leave no residual cannot be judged."""
    codes = {
        each.column: np.unique(each.codes, return_inverse=True)[1]  # a missing level counts as one more
        for each in table.omissions
        if each.codes is not None
    }
    if not (codes and fit.spare_rows):
        return []
    sets: list[tuple[str, ...]] = [(name,) for name in codes]
    if len(codes) > 1 and fit.rows * sum(levels.max() for levels in codes.values()) <= MAX_NUMBERS:
        sets.append(tuple(codes))
    data = standardised(fit.inputs, fit.response).project(True)
    basis, residual, found = data.spectrum.u[0, :, : fit.rank], data.residual[0, 0], []
    for names in sets:
        rss, spare = _residual_with(basis, residual, [codes[name] for name in names])
        if 0 < spare < fit.spare_rows:
            # The F test, in the form that an exact fit does not break.
            p_value = betainc(spare / 2, (fit.spare_rows - spare) / 2, min(rss / (residual @ residual), 1))
            sigma = math.sqrt(rss / spare)
            matters = p_value < FALSE_ALARM / len(sets) and sigma <= (1 - LEAST_FALL) * fit.sigmas[0]
            found.append(Omitted(names, sigma, bool(matters)))
    return found


def _residual_with(basis: Array, residual: Array, categories: list[Array]) -> tuple[float, int]:
    """The residual sum of squares and its degrees of freedom, with the categories beside the inputs' basis.

    The one with most levels is fitted by taking off its levels' means, which needs no column for each.
    """
    *others, largest = sorted(categories, key=np.max)
    indicators = [(codes[:, None] == np.unique(codes)) / np.sqrt(np.bincount(codes)) for codes in others]
    columns = pd.DataFrame(np.column_stack([basis, *indicators, residual]))
    within = (columns - columns.groupby(largest).transform("mean")).to_numpy()
    u, s, _ = np.linalg.svd(within[:, :-1], full_matrices=False)
    u = u[:, s > _RANK_TOLERANCE]
    left = within[:, -1] - u @ (u.T @ within[:, -1])
    return float(left @ left), len(residual) - (int(largest.max()) + 1) - u.shape[1]
