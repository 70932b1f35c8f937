"""The cubic smoothing spline, along a path of penalties or of degrees of freedom."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
import scipy  # its submodules load on first use
from pydantic import model_validator

from biasvar._claims import SplineClaim
from biasvar._errors import SettingError
from biasvar._estimators.fitter import UNBOUNDED, Context, Fitter
from biasvar._estimators.smoothers.predicting import InputSmoother, predicting_fitter, smoother_memory
from biasvar._estimators.smoothers.spline_filter import SplineFilter, roughness_for_df
from biasvar._schema import Array, Grid, Span, grid_values

# The default grid ends this many degrees of freedom short of interpolation, where α would be 0.
SHORT_OF_INTERPOLATION = 0.001


class SmoothingSpline(InputSmoother):
    """f minimises ‖y − f‖² + α∫f″², and is linear beyond the data. `df` chooses α by the trace of the smoother."""

    kind: Literal["smoothing_spline"]
    alpha: Grid | None = None
    df: Grid | None = None
    needs_trial: ClassVar[bool] = True

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        self.one_of("alpha", "df", required=False)
        return self

    def prepare(self, context: Context) -> Fitter:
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
        fitter = predicting_fitter(
            smoothing=_Knots,
            claim=claim,
            path={claim.unit: claim.values},
            flexibility=claim.values if claim.unit == "df" else -claim.values,
            extent=(2, end) if claim.unit == "df" else UNBOUNDED,
            memory=smoother_memory(
                context,
                kept=19 * n * claim.size,
                working=10 * n * claim.size,
                per_replicate=3 * n * claim.size,
            ),
            operations=(20_000.0 if context.random else 1000.0) * n * claim.size,
            square=False,
            failure="the spline overflows, or has fewer than two distinct inputs to fit.",
        )
        if claim.unit == "df" and claim.values.max() > fewest:
            warning = (
                f"df goes up to {claim.values.max():g}, but a trial design had only {fewest} distinct inputs, and a "
                "spline has no more degrees of freedom than that. effective_df says how many it had; lower df"
            )
            return replace(fitter, warnings=(warning,))
        return fitter

    def _claim(self, distinct: int, end: float) -> SplineClaim:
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
    """The inputs in order, in units where they span 1."""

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
    """Between two knots, a spline is the cubic with their values and slopes."""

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
