"""The step of a proximal Newton method: an elastic net on weighted rows, solved exactly from a nearby solution.

For columns x, weights w and residuals r, the move d from the coefficients c minimises
½ Σᵢ wᵢ(dᵀxᵢ)² − Σᵢ rᵢdᵀxᵢ + Σⱼ l1ⱼ|cⱼ + dⱼ| + ½ Σⱼ l2ⱼ(cⱼ + dⱼ)². With the signs of the nonzero coefficients (the
members) held fixed, that is a linear system. A member that would change its sign leaves, and the column that most
breaks the optimality conditions enters, until neither happens.
"""

from typing import NamedTuple

import numpy as np

from biasvar._estimators.sparse.compiled.jit import entry, inlined, inner
from biasvar._schema import Array

# This share is added to the system's diagonal. A column in the span of the members then pushes one of them out.
DAMPING = 1e-13
# A column enters only if it breaks its condition by more than these shares of its penalty and of ‖r‖.
PENALTY_SLACK, RESIDUAL_SLACK = 1e-12, 1e-15


class Scratch(NamedTuple):
    """The working arrays of one problem with k columns, which the next one uses again."""

    members: Array  # (k,): their columns' numbers
    signs: Array  # (k,), by column: ±1 for a member, and else 0
    factor: Array  # (k, k): the Cholesky factor of the members' system
    move: Array  # (k,), by member
    row: Array  # (n,)


def scratch_for(k: int, n: int) -> Scratch:
    return Scratch(np.empty(k, dtype=np.int64), np.empty(k), np.empty((k, k)), np.empty(k), np.empty(n))


@entry
def solve_all(
    columns: Array,
    weights: Array,
    residuals: Array,
    l1: Array,
    l2: Array,
    coefficients: Array,
    scratch: Scratch,
) -> None:
    """Overwrite each fit's coefficients with c + d, or with NaN if the search does not end. It spoils the residuals.

    The columns (fits or 1, k, n) have length 1 or 0.
    """
    for fit in range(len(coefficients)):
        x = columns[fit % len(columns)]
        if not _solve(x, weights[fit], residuals[fit], l1[fit], l2[fit], coefficients[fit], scratch):
            coefficients[fit, 0] = np.nan


@inlined
def _solve(x: Array, w: Array, r: Array, l1: Array, l2: Array, c: Array, scratch: Scratch) -> bool:
    members, signs, move = scratch.members, scratch.signs, scratch.move
    count = factored = 0
    for j in range(len(c)):
        signs[j] = np.sign(c[j])
        if c[j] != 0:
            members[count] = j
            count += 1
    for _ in range(100 + 20 * len(c)):
        for at in range(factored, count):
            _factor_row(x, w, l2, at, scratch)
        for at in range(count):
            j = members[at]
            move[at] = _dot(x[j], r, len(r)) - l2[j] * c[j] - l1[j] * signs[j]
        _substitute(scratch.factor, move, count)
        # Go as far as no penalised member changes its sign.
        share, factored = 1.0, count
        for at in range(count):
            j = members[at]
            if l1[j] > 0 and signs[j] * (c[j] + share * move[at]) < 0:
                share, factored = -c[j] / move[at], at
        for at in range(count):
            j, change = members[at], share * move[at]
            c[j] += change
            for i in range(len(r)):
                r[i] -= change * w[i] * x[j, i]
        if factored < count:
            c[members[factored]] = signs[members[factored]] = 0
            count -= 1
            if share == 0 and factored == count:  # only rounding had let it in
                return True
            for at in range(factored, count):
                members[at] = members[at + 1]
        elif _enters(x, r, l1, count, scratch):
            count += 1
        else:
            return True
    return False


@inlined
def _factor_row(x: Array, w: Array, l2: Array, at: int, scratch: Scratch) -> None:
    """Work out one member's row of the Cholesky factor, from the rows before it."""
    members, factor, row = scratch.members, scratch.factor, scratch.row
    j = members[at]
    for i in range(len(w)):
        row[i] = w[i] * x[j, i]
    for other in range(at):
        product = _dot(row, x[members[other]], len(w))
        factor[at, other] = (product - _dot(factor[at], factor[other], other)) / factor[other, other]
    square = _dot(row, x[j], len(w))
    factor[at, at] = np.sqrt(max(square - _dot(factor[at], factor[at], at), 0) + DAMPING * square + l2[j])


@inlined
def _substitute(factor: Array, values: Array, count: int) -> None:
    """Overwrite the first values with the solution of factor·factorᵀ·solution = values."""
    for at in range(count):
        values[at] = (values[at] - _dot(factor[at], values, at)) / factor[at, at]
    for at in range(count - 1, -1, -1):
        values[at] /= factor[at, at]
        for other in range(at):
            values[other] -= factor[at, other] * values[at]


@inlined
def _enters(x: Array, r: Array, l1: Array, count: int, scratch: Scratch) -> bool:
    """Put the column that most breaks |xᵀr| ≤ l1 after the members, and return whether there is one."""
    most, found = RESIDUAL_SLACK * np.sqrt(_dot(r, r, len(r))), False
    for j in range(len(l1)):
        if scratch.signs[j] == 0:
            excess = abs(_dot(x[j], r, len(r))) - l1[j] * (1 + PENALTY_SLACK)
            if excess > most:
                most, found, scratch.members[count] = excess, True, j
    if found:
        j = scratch.members[count]
        scratch.signs[j] = np.sign(_dot(x[j], r, len(r)))
    return found


@inner
def _dot(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total
