"""Which columns repeat what the others say."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from biasvar._assess.fit import TableFit

HIGH_INFLATION = 10.0
_ROUNDING = 1e-9


def exact_groups(fit: TableFit) -> list[list[str]]:
    """Sets of columns in which each is a linear combination of the others and a constant."""
    w = fit.directions
    # Two columns share such a relation just when the projector on the null space links them.
    linked = np.abs(np.eye(len(w)) - w @ w.T) > _ROUNDING
    count, labels = connected_components(linked, directed=False)
    groups = ([fit.names[column] for column in np.flatnonzero(labels == label)] for label in range(count))
    return [group for group in groups if len(group) > 1]


def inflated(fit: TableFit) -> dict[str, float]:
    """The high variance inflation factors, 1/(1 − R²), highest first. They mean nothing in an exact group."""
    factors = fit.rows * ((fit.directions / fit.singular_values) ** 2).sum(axis=1)
    order = np.argsort(-factors, kind="stable")
    return {fit.names[column]: float(factors[column]) for column in order if factors[column] > HIGH_INFLATION}
