"""The exact path of ‖y − Xθ‖²/2 + l1·‖θ‖₁ + l2·‖θ‖²/2, by an active-set method.

Given the nonzero columns A and their signs s, the optimum solves (X_AᵀX_A + l2·I)θ = X_Aᵀy − l1·s. Each
penalty starts from the set of the one before. A coefficient that would change sign on the way to that solution
leaves the set, and a column whose gradient exceeds l1 enters it, until neither happens. These are the
optimality conditions, so the result is exact. Every change lowers the objective, so ties cannot cause a cycle.

The system is held as a Cholesky factor L, with L·scores = X_Aᵀy and L·pulls = s, so Lᵀθ = scores − l1·pulls.
L comes from the Gram matrix, which is fast but squares the condition number. Once a column is nearly a
combination of the active ones, the fit turns *careful*, and takes L from an orthonormal basis of the columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from biasvar._estimators.sparse.compiled.jit import NOWHERE, entry, inlined, inner
from biasvar._schema import Array

# The fit turns careful when less than this share of a column's squared length is outside the active span.
GRAM_PIVOT = 1e-4
# The rounding error of a gradient, per unit of its column's length and of the terms that the residual sums.
GRADIENT_ROUNDING = 2e-14
# A smaller coefficient, in the same units, is zero. It is below the former, or the column would enter again.
ZERO = GRADIENT_ROUNDING / 4
# An exchange of columns must lower ‖θ‖₁ by this share of what it moves. Less is a tie.
LEAST_SAVING = 1e-11
# The short formula for the RSS is used while it keeps about ten digits.
RSS_CANCELLATION = 1e-6
ENTRIES_AT_ONCE = 8  # each round of entries costs a solve and a gradient, and a wrong entry only leaves again
CHANGES_PER_COLUMN = 50  # at one penalty, before the fit counts as failed

# The factor is stale after l2 has changed, or the fit has turned careful.
_STATE = np.dtype(
    [("count", np.int64), ("l1", float), ("l2", float), ("careful", bool), ("stale", bool)], align=True
)


class Data(NamedTuple):
    """One data set."""

    columns: Array  # (p, n)
    lengths: Array
    floors: Array  # a column that comes this close to a span is in it
    max_rank: int
    gram: Array  # (p, p)
    has_gram_row: Array  # rows are worked out when they are first needed
    y: Array
    y_length: float
    products: Array  # Xᵀy


class ActiveSet(NamedTuple):
    """The nonzero coefficients and their factor, in order of entry, with room for one candidate after them."""

    state: Any  # a record of `_STATE`
    members: Array
    signs: Array
    values: Array
    lower: Array  # L
    scores: Array
    pulls: Array
    # Only when careful: orthonormal rows with L·basis = X_Aᵀ. Column j is lengthened by √l2 at the place n + j.
    basis: Array
    # Scratch space: one number for each member, for each column, and for each row.
    solution: Array
    gradient: Array
    suspects: Array
    residual: Array


def empty_set(n: int, p: int, capacity: int) -> ActiveSet:
    """Return an active set with no members, and room for this many."""
    room = capacity + 1
    return ActiveSet(
        state=np.zeros(1, _STATE)[0],
        members=np.empty(room, np.int64),
        signs=np.empty(room),
        values=np.empty(room),
        lower=np.empty((room, room)),
        scores=np.empty(room),
        pulls=np.empty(room),
        basis=np.empty((room, n + p)),
        solution=np.empty(room),
        gradient=np.empty(p),
        suspects=np.empty(p, np.int64),
        residual=np.empty(n),
    )


@inner
def _dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@inner
def _subtract(target: Array, factor: float, source: Array, count: int) -> None:
    for i in range(count):
        target[i] -= factor * source[i]


# The next three take four rows at a time, which runs about twice as fast as one.


@inner
def _solve_lower(lower: Array, vector: Array, count: int) -> None:
    """Replace the vector by L⁻¹·vector."""
    for i in range(count % 4):
        vector[i] = (vector[i] - _dot(lower[i], vector, i)) / lower[i, i]
    for i in range(count % 4, count, 4):
        e, f, g, h = lower[i], lower[i + 1], lower[i + 2], lower[i + 3]
        a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        for j in range(i):
            a -= e[j] * vector[j]
            b -= f[j] * vector[j]
            c -= g[j] * vector[j]
            d -= h[j] * vector[j]
        a = a / e[i]
        b = (b - a * f[i]) / f[i + 1]
        c = (c - a * g[i] - b * g[i + 1]) / g[i + 2]
        d = (d - a * h[i] - b * h[i + 1] - c * h[i + 2]) / h[i + 3]
        vector[i], vector[i + 1], vector[i + 2], vector[i + 3] = a, b, c, d


@inner
def _solve_upper(lower: Array, vector: Array, count: int) -> None:
    """Replace the vector by L⁻ᵀ·vector."""
    for i in range(count - 4, -1, -4):
        e, f, g, h = lower[i], lower[i + 1], lower[i + 2], lower[i + 3]
        d = vector[i + 3] / h[i + 3]
        c = (vector[i + 2] - d * h[i + 2]) / g[i + 2]
        b = (vector[i + 1] - d * h[i + 1] - c * g[i + 1]) / f[i + 1]
        a = (vector[i] - d * h[i] - c * g[i] - b * f[i]) / e[i]
        vector[i], vector[i + 1], vector[i + 2], vector[i + 3] = a, b, c, d
        for j in range(i):
            vector[j] -= a * e[j] + b * f[j] + c * g[j] + d * h[j]
    for i in range(count % 4 - 1, -1, -1):
        vector[i] /= lower[i, i]
        _subtract(vector, vector[i], lower[i], i)


@inner
def _subtract_rows(target: Array, factors: Array, matrix: Array, rows: Array, count: int) -> None:
    """Subtract a combination of some rows of the matrix."""
    for i in range(count % 4):
        _subtract(target, factors[i], matrix[rows[i]], len(target))
    for i in range(count % 4, count, 4):
        a, b, c, d = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        e, f, g, h = matrix[rows[i]], matrix[rows[i + 1]], matrix[rows[i + 2]], matrix[rows[i + 3]]
        for j in range(len(target)):
            target[j] -= a * e[j] + b * f[j] + c * g[j] + d * h[j]


@inlined
def _solve(active: ActiveSet, l1: float) -> None:
    """Set `solution` to the optimum for the present members and signs."""
    for i in range(active.state.count):
        active.solution[i] = active.scores[i] - l1 * active.pulls[i]
    _solve_upper(active.lower, active.solution, active.state.count)


# The factor.


@inner
def _project_by_gram(data: Data, active: ActiveSet, column: int) -> bool:
    """Write the column's row of L after the members'. Return whether the Gram matrix is accurate enough."""
    count, gram = active.state.count, data.gram[column]
    if not data.has_gram_row[column]:
        for j in range(len(gram)):
            gram[j] = _dot(data.columns[column], data.columns[j], len(data.y))
        data.has_gram_row[column] = True
    row, whole = active.lower[count], gram[column] + active.state.l2
    for i in range(count):
        row[i] = gram[active.members[i]]
    _solve_lower(active.lower, row, count)
    outside = whole - _dot(row, row, count)
    row[count] = math.sqrt(max(outside, 0.0))
    has_room = count < data.max_rank or active.state.l2 > 0
    return has_room and outside > GRAM_PIVOT * whole and row[count] > data.floors[column]


@inner
def _basis_width(data: Data, active: ActiveSet) -> int:
    return active.basis.shape[1] if active.state.l2 > 0 else len(data.y)


@inner
def _project_by_basis(data: Data, active: ActiveSet, column: int) -> None:
    """Write the column's row of L, and of the basis, after the members'."""
    count, n, width = active.state.count, len(data.y), _basis_width(data, active)
    row, rest = active.lower[count], active.basis[count]
    for i in range(len(rest)):
        rest[i] = data.columns[column, i] if i < n else 0.0
    rest[n + column] = math.sqrt(active.state.l2)
    for i in range(count):
        row[i] = 0.0
    for _ in range(2):  # the second pass removes the rounding error of the first
        for i in range(count):
            along = _dot(active.basis[i], rest, width)
            _subtract(rest, along, active.basis[i], width)
            row[i] += along
    row[count] = math.sqrt(_dot(rest, rest, width))
    for i in range(width):
        rest[i] /= row[count]


@inner
def _append(data: Data, active: ActiveSet, column: int, sign: float, value: float) -> None:
    """Make the column that was just projected a member."""
    count = active.state.count
    row = active.lower[count]
    if active.state.careful:
        active.scores[count] = _dot(active.basis[count], data.y, len(data.y))
    else:
        active.scores[count] = (data.products[column] - _dot(row, active.scores, count)) / row[count]
    active.pulls[count] = (sign - _dot(row, active.pulls, count)) / row[count]
    active.members[count], active.signs[count], active.values[count] = column, sign, value
    active.state.count = count + 1


@inlined
def _project(data: Data, active: ActiveSet, column: int) -> None:
    """Write the column's row of L after the members', unless the fit has to turn careful first."""
    if active.state.careful:
        _project_by_basis(data, active, column)
    elif not _project_by_gram(data, active, column):
        active.state.careful = active.state.stale = True


@inner
def _refactor(data: Data, active: ActiveSet) -> None:
    """Build the factor anew. It may be left stale again, if the fit turns careful on the way."""
    count = active.state.count
    active.state.count, active.state.stale = 0, False
    for i in range(count):
        _project(data, active, active.members[i])
        if active.state.stale:
            active.state.count = count
            return
        _append(data, active, active.members[i], active.signs[i], active.values[i])


@inner
def _rotate(cos: float, sin: float, a: float, b: float) -> tuple[float, float]:
    return cos * a + sin * b, cos * b - sin * a


@inner
def _remove(data: Data, active: ActiveSet, place: int) -> None:
    """Delete a member's row of L, and rotate what is left back into a triangle."""
    lower, basis, scores, pulls = active.lower, active.basis, active.scores, active.pulls
    active.state.count = count = active.state.count - 1
    for i in range(place, count):
        active.members[i] = active.members[i + 1]
        active.signs[i], active.values[i] = active.signs[i + 1], active.values[i + 1]
        for j in range(i + 2):
            lower[i, j] = lower[i + 1, j]
    for i in range(place, count):
        radius = math.hypot(lower[i, i], lower[i, i + 1])
        cos, sin = lower[i, i] / radius, lower[i, i + 1] / radius
        for j in range(i, count):
            lower[j, i], lower[j, i + 1] = _rotate(cos, sin, lower[j, i], lower[j, i + 1])
        scores[i], scores[i + 1] = _rotate(cos, sin, scores[i], scores[i + 1])
        if active.state.careful:
            for j in range(_basis_width(data, active)):
                basis[i, j], basis[i + 1, j] = _rotate(cos, sin, basis[i, j], basis[i + 1, j])
    # A short column has a huge pull, whose rounding error a rotation would leave in the others.
    for i in range(place, count):
        pulls[i] = (active.signs[i] - _dot(lower[i], pulls, i)) / lower[i, i]


# The search for the right set.


@inlined
def _terms(data: Data, active: ActiveSet) -> float:
    """Return the size of the terms that the residual sums, to which its rounding error is proportional."""
    size = data.y_length
    if not active.state.careful:
        for i in range(active.state.count):
            size += data.lengths[active.members[i]] * abs(active.values[i])
    return size


@inlined
def _advance(data: Data, active: ActiveSet) -> bool:
    """Move towards the set's optimum. If a coefficient reaches zero first, remove it and return False."""
    _solve(active, active.state.l1)
    values, solution = active.values, active.solution
    leaving, step, zero = NOWHERE, math.inf, ZERO * data.y_length
    for i in range(active.state.count):
        length = data.lengths[active.members[i]]
        start, end = active.signs[i] * values[i], active.signs[i] * solution[i]
        if end * (length * length + active.state.l2) <= zero * length:
            reached = max(start, 0.0) / (start - end) if end < min(start, 0.0) else 1.0
            if reached < step:
                leaving, step = i, reached
    if leaving == NOWHERE:
        for i in range(active.state.count):
            values[i] = solution[i]
        return True
    for i in range(active.state.count):
        values[i] += step * (solution[i] - values[i])
    _remove(data, active, leaving)
    return False


@inlined
def _gradients(data: Data, active: ActiveSet) -> None:
    """Set `gradient` to Xᵀ(y − Xθ)."""
    gradient, residual, n = active.gradient, active.residual, len(data.y)
    if active.state.careful:
        for i in range(n):
            residual[i] = data.y[i]
        for i in range(active.state.count):
            _subtract(residual, active.scores[i] - active.state.l1 * active.pulls[i], active.basis[i], n)
        for j in range(len(gradient)):
            gradient[j] = _dot(data.columns[j], residual, n)
    else:
        for j in range(len(gradient)):
            gradient[j] = data.products[j]
        _subtract_rows(gradient, active.values, data.gram, active.members, active.state.count)


@inlined
def _exchange(data: Data, active: ActiveSet, column: int) -> bool:
    """Let a column in the members' span replace one of them, if that gives the same fit with a smaller ‖θ‖₁."""
    count, weights = active.state.count, active.solution
    for i in range(count):
        weights[i] = active.lower[count, i]
    _solve_upper(active.lower, weights, count)  # column = X_A·weights
    replaced, moved = 0.0, 0.0
    for i in range(count):
        if abs(weights[i]) * data.lengths[active.members[i]] <= data.floors[column]:
            weights[i] = 0.0
        replaced += weights[i] * active.signs[i]
        moved += abs(weights[i])
    if not abs(replaced) - 1 > LEAST_SAVING * moved:
        return False
    sign, leaving, step = math.copysign(1.0, replaced), NOWHERE, math.inf
    for i in range(count):
        rate = sign * weights[i] * active.signs[i]
        if rate > 0 and abs(active.values[i]) < step * rate:
            leaving, step = i, abs(active.values[i]) / rate
    _subtract(active.values, sign * step, weights, count)
    _remove(data, active, leaving)
    _project_by_basis(data, active, column)
    _append(data, active, column, sign, sign * step)
    return True


@inner
def _list_suspects(gradient: Array, lengths: Array, l1: float, rounding: float, suspects: Array) -> int:
    """List the columns whose gradient may exceed l1, and return how many they are."""
    count = 0
    for j in range(len(gradient)):
        if abs(gradient[j]) > l1 - rounding * lengths[j]:
            suspects[count] = j
            count += 1
    return count


@inner
def _steepest(gradient: Array, lengths: Array, rounding: float, suspects: Array, count: int) -> int:
    """Return the suspect with the largest gradient. Of those that tie within rounding, it is the first."""
    column, largest = NOWHERE, -math.inf
    for i in range(count):
        j = suspects[i]
        if abs(gradient[j]) - rounding * lengths[j] > largest:
            column, largest = j, abs(gradient[j])
    return column


@inner
def _enter(data: Data, active: ActiveSet, count: int, rounding: float) -> bool:
    """Bring in the steepest of this many suspects. Return False if none of them breaks its condition."""
    state, gradient, before = active.state, active.gradient, active.state.count
    while state.count < before + ENTRIES_AT_ONCE:
        column = _steepest(gradient, data.lengths, rounding, active.suspects, count)
        if column == NOWHERE:
            break
        _project(data, active, column)
        if state.stale:
            return True
        outside = active.lower[state.count, state.count]
        if state.l2 == 0 and (outside <= data.floors[column] or state.count == data.max_rank):
            if state.count > before:
                break
            # This needs no gradient, so it decides even where l1 is smaller than the gradient's rounding.
            if _exchange(data, active, column):
                return True
        elif abs(gradient[column]) - state.l1 > rounding * data.lengths[column]:
            _append(data, active, column, math.copysign(1.0, gradient[column]), 0.0)
        gradient[column] = math.nan
    return state.count > before


@inlined
def _admit(data: Data, active: ActiveSet) -> bool:
    """Bring in columns that break their condition. Return False if none does."""
    if active.state.count == len(active.gradient):
        return False
    _gradients(data, active)
    for i in range(active.state.count):
        active.gradient[active.members[i]] = math.nan  # which no comparison selects
    rounding = GRADIENT_ROUNDING * _terms(data, active)
    count = _list_suspects(active.gradient, data.lengths, active.state.l1, rounding, active.suspects)
    return count > 0 and _enter(data, active, count, rounding)


@inlined
def _settle(data: Data, active: ActiveSet) -> bool:
    """Change the set until it is optimal. Return whether it became so."""
    for _ in range(CHANGES_PER_COLUMN * len(active.members)):
        if active.state.stale:
            _refactor(data, active)
        elif _advance(data, active) and not _admit(data, active):
            return math.isfinite(_dot(active.values, active.values, active.state.count) + data.y_length)
    return False


# What is read off an optimal set.


@inlined
def _rss(data: Data, active: ActiveSet, l1: float) -> float:
    """Return the residual sum of squares of `solution`, which was solved at this l1."""
    count, n, theta = active.state.count, len(data.y), active.solution
    rss = data.y_length**2
    for i in range(count):
        rss += (l1 * active.pulls[i]) ** 2 - active.scores[i] ** 2 - active.state.l2 * theta[i] ** 2
    if rss > RSS_CANCELLATION * _terms(data, active) ** 2:
        return rss
    for i in range(n):
        active.residual[i] = data.y[i]
    _subtract_rows(active.residual, theta, data.columns, active.members, count)
    return _dot(active.residual, active.residual, n)


@inner
def _unit_variances(active: ActiveSet, variances: Array) -> None:
    """Write the members' variances under unit noise: the diagonal of M⁻¹ − l2·M⁻², for M = LLᵀ."""
    count, inverse = active.state.count, active.solution
    for i in range(count):
        for j in range(count):
            inverse[j] = 1.0 if j == i else 0.0
        _solve_lower(active.lower, inverse, count)
        _solve_upper(active.lower, inverse, count)
        variances[active.members[i]] = max(inverse[i] - active.state.l2 * _dot(inverse, inverse, count), 0.0)


class Paths(NamedTuple):
    """What is asked for, and the arrays that are filled. They start as zeros."""

    l1: Array  # (designs, responses, penalties)
    l2: Array
    order: Array  # of the penalties, from the largest
    relax: Array  # shares of l1 at which each optimal set is solved again
    theta: Array  # (designs, responses, relax, penalties, p)
    rss: Array  # (designs, responses, relax, penalties); NaN where the fit failed
    unit_variance: Array  # (designs, responses, penalties, p), or empty if it is not wanted


@inlined
def _follow(data: Data, active: ActiveSet, paths: Paths, design: int, response: int) -> None:
    """Fit one data set at every penalty."""
    state = active.state
    state.count, state.careful = 0, False
    for point in paths.order:
        state.l1 = paths.l1[design, response, point]
        state.stale = state.l2 != paths.l2[design, response, point]
        state.l2 = paths.l2[design, response, point]
        if state.stale and state.l2 == 0:  # without that term, the members may be dependent
            state.count = 0
        if not _settle(data, active):
            for level in range(len(paths.relax)):
                paths.rss[design, response, level, point] = math.nan
            state.count = 0
            continue
        for level in range(len(paths.relax)):
            l1 = paths.relax[level] * state.l1
            if l1 == state.l1:
                for i in range(state.count):
                    active.solution[i] = active.values[i]
            else:
                _solve(active, l1)
            theta = paths.theta[design, response, level, point]
            for i in range(state.count):
                theta[active.members[i]] = active.solution[i]
            paths.rss[design, response, level, point] = _rss(data, active, l1)
        if paths.unit_variance.size:
            _unit_variances(active, paths.unit_variance[design, response, point])


@entry
def fill_paths(
    columns: Array,
    lengths: Array,
    floors: Array,
    max_rank: int,
    gram: Array,
    has_gram_row: Array,
    y: Array,
    products: Array,
    active: ActiveSet,
    paths: Paths,
) -> None:
    """Fit a batch. The arrays are those of `Data`, led by (designs) or by (designs, responses).

    `gram` is either every design's, with `has_gram_row` all true, or room for one, with it all false.
    """
    is_given = has_gram_row[0]
    for design in range(len(columns)):
        for j in range(len(has_gram_row)):
            has_gram_row[j] = is_given
        for response in range(y.shape[1]):
            values = y[design, response]
            data = Data(
                columns=columns[design],
                lengths=lengths[design],
                floors=floors[design],
                max_rank=max_rank,
                gram=gram[design if is_given else 0],
                has_gram_row=has_gram_row,
                y=values,
                y_length=math.sqrt(_dot(values, values, len(values))),
                products=products[design, response],
            )
            _follow(data, active, paths, design, response)
