"""The cubic smoothing spline, along a path of penalties or of degrees of freedom.

The spline is the posterior mean of an integrated Wiener process of intensity 1/α, called the roughness here, seen
in noise of variance 1. Its values and slopes at the knots come from an information filter, run from each end.
Unlike the usual banded equations, the filter never divides by a gap between two knots, and its matrices are sums
of positive terms. So inputs may be as close as random ones are, or repeated.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
import scipy  # its submodules load on first use
from pydantic import model_validator

from biasvar._claims.estimators import SplineClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import UNBOUNDED, Context, PreparedEstimator
from biasvar._estimators.smoothers.base import InputSmoother, prepare_smoother
from biasvar._schema import Array, Grid, Span, grid_values

# The search for the roughness that gives a number of degrees of freedom.
SEARCH_STEPS = 100
SEARCH_TOLERANCE = 1e-13  # a share of df
# The range of the log of the roughness. At the upper end, any spline interpolates.
SEARCH_RANGE = (-60.0, 120.0)


class _Sweep:
    """What the rows before each knot say of the value and the slope there.

    That is the information matrix [[a, −b], [−b, c]], whose determinant is d. Arrays are (n, designs, path).
    """

    def __init__(self, gaps: Array, roughness: Array) -> None:
        self._gaps = gaps = gaps.T[..., None]
        # The process's covariance over a gap h is roughness·[[h³/3, h²/2], [h²/2, h]].
        self._noise = tuple(roughness * power for power in (gaps**3 / 3, gaps**2 / 2, gaps))
        self.a, self.b, self.c, self.d, self._damping = np.zeros((5, len(gaps) + 1, *roughness.shape))
        for row, (h, q11, q12, q22) in enumerate(zip(gaps, *self._noise, strict=True)):
            a, b, c, d = self.with_own_row(row)
            damping = self._damping[row] = 1 / (1 + a * q11 + 2 * b * q12 + (c + d * q11 / 4) * q22)
            moved = b + h * a
            self.a[row + 1] = (a + d * q22) * damping
            self.b[row + 1] = (moved + d * q12) * damping
            self.c[row + 1] = (c + h * (b + moved) + d * q11) * damping
            self.d[row + 1] = d * damping

    def with_own_row(self, rows: int | slice) -> tuple[Array, Array, Array, Array]:
        """Return a, b, c and d at these knots, once each knot's own observation is included."""
        return self.a[rows] + 1, self.b[rows], self.c[rows], self.d[rows] + self.c[rows]

    def evidence(self, y: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the information vector that goes with each knot's matrix, for y (n, designs, 1, responses)."""
        (a, b, c, _), (q11, q12, q22) = self.with_own_row(slice(None, -1)), self._noise
        carrying = np.array(
            [1 + b * q12 + c * q22, a * q12 + b * q22, b * q11 + c * q12, 1 + a * q11 + b * q12]
        )
        carrying *= self._damping[:-1]
        carrying[2:] -= self._gaps * carrying[:2]
        of_value, of_slope = np.zeros((2, *self.a.shape[1:], y.shape[-1]))
        yield of_value, of_slope
        for row, (m11, m12, m21, m22) in enumerate(carrying.swapaxes(0, 1)[..., None]):
            seen = of_value + y[row]
            of_value, of_slope = m11 * seen + m12 * of_slope, m21 * seen + m22 * of_slope
            yield of_value, of_slope


class SplineFilter:
    """Both sweeps combined, which gives the posterior covariance of the value and the slope at each knot."""

    def __init__(self, gaps: Array, roughness: Array) -> None:
        """`gaps` (designs, n − 1) lie between the sorted inputs. `roughness` is 1/α, as (designs, path)."""
        self._forward, self._backward = _Sweep(gaps, roughness), _Sweep(gaps[:, ::-1], roughness)
        a, b, c, d = self._forward.with_own_row(slice(None))
        # Seen from the other end, a slope has the other sign.
        later = self._backward
        a2, b2, c2, d2 = later.a[::-1], later.b[::-1], later.c[::-1], later.d[::-1]
        determinant = d + d2 + a * c2 + a2 * c + 2 * b * b2
        self._covariance = (c + c2) / determinant, (b - b2) / determinant, (a + a2) / determinant

    @property
    def trace(self) -> Array:
        """The smoother's trace, as (designs, path). A row's leverage is the posterior variance of its value."""
        return self._covariance[0].sum(axis=0)

    def smooth(self, y: Array) -> Array:
        """Return the values and slopes (n, 2, designs, path, responses) for sorted y (designs, n, responses)."""
        y = y.swapaxes(0, 1)[:, :, None]
        v11, v12, v22 = (part[..., None] for part in self._covariance)
        states = np.empty((len(y), 2, *v11.shape[1:-1], y.shape[-1]))
        for row, evidence in enumerate(self._forward.evidence(y)):
            states[row, 0], states[row, 1] = evidence
        for row, (later_value, later_slope) in zip(
            reversed(range(len(y))), self._backward.evidence(y[::-1]), strict=True
        ):
            value, slope = states[row, 0] + y[row] + later_value, states[row, 1] - later_slope
            states[row, 0], states[row, 1] = (
                v11[row] * value + v12[row] * slope,
                v12[row] * value + v22[row] * slope,
            )
        return states


def roughness_for_df(gaps: Array, df: Array) -> Array:
    """Return the 1/α at which each design's smoother has each trace, by secant steps within a bracket."""
    n, curved = gaps.shape[1] + 1, df > 2
    # Tuning fits on fewer rows than the largest df may ask for, and then comes as near as it can.
    distinct = 1 + np.count_nonzero(gaps, axis=-1)[:, None]
    wanted = np.where(df < distinct, df, distinct - 0.01)
    wanted = np.where(curved & (wanted > 2), wanted, np.nan)
    low, high = (np.full(wanted.shape, end) for end in SEARCH_RANGE)
    # On an even grid, df is near 1 + (n·roughness)^¼/√8.
    guess, slope = np.log(64 * ((wanted - 1) ** 4 - 1) / n), np.full(wanted.shape, 0.3)
    previous, settled = None, np.isnan(wanted)
    for _ in range(SEARCH_STEPS):
        trace = SplineFilter(gaps, np.exp(guess)).trace
        settled |= (np.abs(trace - wanted) <= SEARCH_TOLERANCE * wanted) | (high - low < SEARCH_TOLERANCE)
        if settled.all():
            break
        excess = np.log(np.maximum(trace - 2, 1e-300) / (wanted - 2))
        low, high = np.where(excess < 0, guess, low), np.where(excess < 0, high, guess)
        if previous is not None:
            slope = (excess - previous[1]) / (guess - previous[0])
        previous, step = (guess, excess), guess - excess / slope
        guess = np.where(settled, guess, np.where((low < step) & (step < high), step, (low + high) / 2))
    return np.where(np.isnan(wanted), 0, np.exp(guess))


# The default grid ends this many degrees of freedom short of interpolation, where α would be 0.
SHORT_OF_INTERPOLATION = 0.001


class SmoothingSpline(InputSmoother):
    """The cubic smoothing spline: f minimises ‖y − f‖² + α∫f″², and is linear beyond the data."""

    kind: Literal["smoothing_spline"]
    alpha: Grid | None = None
    """The penalties α, above 0."""
    df: Grid | None = None
    """In place of `alpha`: the traces of the smoother. By default they run from 2 to just below the number of
    distinct inputs."""
    needs_trial: ClassVar[bool] = True

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        self.one_of("alpha", "df", required=False)
        return self

    def prepare(self, context: Context) -> PreparedEstimator:
        inputs, n = (context.trial or context).designs.inputs, context.n
        if inputs.shape[-1] > 1:
            raise SettingError(
                "kind", f"smoothing_spline takes one input, not {inputs.shape[-1]}. Use kernel_ridge."
            )
        fewest = min(len(np.unique(design)) for design in inputs)
        distinct = n if context.random else fewest
        if distinct < 3:
            raise SettingError("kind", f"smoothing_spline needs 3 distinct inputs, not {distinct}. Add rows.")
        end = max(fewest, 3) - SHORT_OF_INTERPOLATION
        claim = self._claim(distinct, end)
        prepared = prepare_smoother(
            smoothing=_Knots,
            claim=claim,
            path={claim.unit: claim.values},
            flexibility=claim.values if claim.unit == "df" else -claim.values,
            extent=(2, end) if claim.unit == "df" else UNBOUNDED,
            operations=(20_000.0 if context.random else 1000.0) * n * claim.size,
            numbers=lambda rows, queries: max(rows, queries) * claim.size,
            failure="the spline overflows, or has fewer than two distinct inputs to fit.",
        )
        if claim.unit == "df" and claim.values.max() > fewest:
            warning = (
                f"df goes up to {claim.values.max():g}, but a trial design had only {fewest} distinct inputs, and a "
                "spline has no more degrees of freedom than that. effective_df says how many it had; lower df"
            )
            return replace(prepared, warnings=(warning,))
        return prepared

    def _claim(self, distinct: int, end: float) -> SplineClaim:
        """Return the path as a claim, or refuse values at which the spline is not defined."""
        if self.alpha is not None:
            if (alphas := grid_values(self.alpha)).min() == 0:
                raise SettingError(
                    "alpha", "has the value 0, which leaves no smoothing. Use a small one, or df."
                )
            return SplineClaim(unit="alpha", values=alphas)
        default = Span(log=(2, end), num=max(25, round(5 * np.log(end))))
        df = grid_values(default if self.df is None else self.df)
        if df.min() < 2 or df.max() >= distinct:
            raise SettingError(
                "df",
                f"has the value {df.min() if df.min() < 2 else df.max():g}. Use 2, which is a straight line, "
                f"or more, and stay below the {distinct} distinct inputs.",
            )
        return SplineClaim(unit="df", values=df)


class _Knots:
    """The sorted inputs of a stack of designs, with their filter, in units where they span 1."""

    def __init__(self, claim: SplineClaim, inputs: Array) -> None:
        self.order = np.argsort(inputs[..., 0], axis=-1)
        self.x = np.take_along_axis(inputs[..., 0], self.order, axis=-1)
        self.span = self.x[:, -1:] - self.x[:, :1]
        gaps = np.diff(self.x) / self.span
        roughness = (
            roughness_for_df(gaps, claim.values) if claim.unit == "df" else self.span**3 / claim.values
        )
        self.filter = SplineFilter(gaps, roughness)

    def fit(self, y: Array) -> "_Splines":
        return _Splines(self, y)


class _Splines:
    """The fits to some responses. Between two knots, a spline is the cubic with their values and slopes."""

    def __init__(self, knots: _Knots, y: Array) -> None:
        self._knots, self._designs = knots, np.arange(len(y))[:, None]
        self._states = knots.filter.smooth(y[self._designs, knots.order])
        self.fitted = self._states[np.argsort(knots.order), 0, self._designs].swapaxes(1, 2)

    def predict(self, places: Array, responses: slice, out: Array) -> None:
        x, span, designs, places = self._knots.x, self._knots.span, self._designs, places[..., 0]
        inside = np.clip(places, x[:, :1], x[:, -1:])
        following = np.array([np.searchsorted(*each) for each in zip(x, inside, strict=True)])
        right = np.clip(following, 1, x.shape[1] - 1)
        gap = x[designs, right] - x[designs, right - 1]
        t = (inside - x[designs, right - 1]) / np.where(gap > 0, gap, 1)
        gap, beyond = gap / span, (places - inside) / span
        weights = [
            (1 + 2 * t) * (1 - t) ** 2,
            gap * t * (1 - t) ** 2 + np.minimum(beyond, 0),
            t * t * (3 - 2 * t),
            gap * t * t * (t - 1) + np.maximum(beyond, 0),
        ]
        # Each prediction mixes four rows of the states: the value and the slope to its left, and those to its right.
        states = self._states[..., responses]
        rows = (2 * (right - 1)[..., None] + np.arange(4)) * len(x) + designs[..., None]
        mixing = scipy.sparse.csr_array(
            (np.stack(weights, axis=-1).ravel(), rows.ravel(), np.arange(0, rows.size + 1, 4)),
            shape=(places.size, 2 * x.size),
        )
        mixed = mixing @ states.reshape(2 * x.size, -1)
        out[...] = mixed.reshape(*places.shape, *states.shape[-2:]).swapaxes(1, 2)
