"""Early stopping: gradient descent on the ridge loss, and gradient flow, its limit for infinitely small steps.

The descent really takes every step, so that theory's closed form is checked against something other than itself.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from biasvar._claims.estimators import DescentClaim, FlowClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Execution, Fits, Outputs, PreparedEstimator
from biasvar._estimators.batch import Batch
from biasvar._estimators.filters import filtered_variance, intercepts, ridge_fits, spectral_estimator
from biasvar._estimators.spec import LinearEstimator
from biasvar._estimators.standardize import Penalised
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array, Grid, Number, Positive, WholeGrid, grid_values

MAX_STEPS = 10_000_000
RIDGE_DISTANCE = MetricInfo(
    name="ridge_distance2",
    label="squared distance from ridge",
    tails=Tails.SQUARES,
    note="note",
    in_tables=False,
    standard=True,
)


class GradientDescent(LinearEstimator):
    """Gradient descent repeats θ ← θ − γ(Φᵀ(Φθ − y)/σ² + λθ). It converges to ridge for γ < 2/(λ + s²ₘₐₓ/σ²)."""

    kind: Literal["gradient_descent"]
    steps: WholeGrid
    """The numbers of steps after which the fit is scored, up to 10⁷."""
    step_size: Positive | None = None
    """The step γ."""
    step_fraction: Positive | None = None
    """In place of `step_size`: γ as a share of the largest step that converges on each design. It is 0.5 by default."""
    lam: Annotated[Number, Field(ge=0)] | None = Field(None, alias="lambda")
    """The penalty λ. It is 0 by default."""
    alpha: Annotated[Number, Field(ge=0)] | None = None
    """In place of `lambda`: the penalty α = σ²λ."""
    start: tuple[Number, ...] | None = None
    """The first θ. It is all zeros by default."""

    @model_validator(mode="after")
    def _alternatives(self) -> Self:
        self.one_of("step_size", "step_fraction", required=False)
        self.one_of("lambda", "alpha", required=False)
        if grid_values(self.steps).max() > MAX_STEPS:
            raise SettingError("steps", f"exceeds {MAX_STEPS:,}. Use fewer, or kind: gradient_flow.")
        return self

    def prepare(self, context: Context) -> PreparedEstimator:
        if not context.sigma:
            raise SettingError(
                "kind", "descends a loss that is divided by σ², and σ is 0. Use gradient_flow."
            )
        intercept, steps = self.frees_intercept(context), grid_values(self.steps, whole=True)
        start = np.zeros(context.p) if self.start is None else np.array(self.start)
        if len(start) != context.p:
            raise SettingError("start", f"has {len(start)} entries, but p is {context.p}. Give {context.p}.")
        start = np.where(context.designs.slopes(intercept), start, 0)
        lam = self.lam or (self.alpha or 0.0) / context.sigma**2
        descent = _Descent(
            steps, self.step_size, self.step_fraction or 0.5, lam, context.sigma, start, intercept
        )
        safe = float(descent.safe_step(context.designs.spectrum(intercept).s)[0])
        step = self.step_size or descent.fraction * safe
        warnings = []
        if step >= safe:
            warnings.append(
                f"the step size {step:.6g} is not below the safe threshold {safe:.6g}; it cannot converge"
            )
        elif context.random and self.step_size and step >= safe / (1 + np.sqrt(context.p / context.n)) ** 2:
            warnings.append(
                f"the step size {step:.6g} may pass a drawn design's safe threshold, at most {safe:.6g}"
            )
        return PreparedEstimator(
            fit=descent.fit,
            intercept=intercept,
            path={"steps": steps},
            claim=DescentClaim(
                intercept=intercept,
                normal_equations=True,
                steps=steps,
                step_size=self.step_size,
                step_fraction=descent.fraction,
                unit="alpha" if self.lam is None else "lambda",
                penalty=self.lam or self.alpha or 0.0,
                start=start,
            ),
            outputs=Outputs(extras=(RIDGE_DISTANCE,)),
            execution=Execution(operations=float(steps.max()) * context.p * (context.p + 30)),
            constants={} if context.random else {"step_size": step, "safe_step_size": safe},
            warnings=tuple(warnings),
        )


@dataclass(frozen=True)
class _Descent:
    """The settings of one descent. Its step is `size` if that is given, or else `fraction` of the safe step."""

    steps: Array
    size: float | None
    fraction: float
    lam: float
    sigma: float
    start: Array
    intercept: bool

    def safe_step(self, s: Array) -> Array:
        """Return each design's threshold 2/(λ + s²ₘₐₓ/σ²), below which a step size converges."""
        curvature = self.lam + (s[:, 0] / self.sigma) ** 2
        return 2 / np.where(curvature > 0, curvature, 1)

    def fit(self, batch: Batch) -> Fits:
        """Iterate on all the batch's data sets at once, and keep θ after each of the numbers of steps."""
        data = batch.project(self.intercept)
        spectrum, p = data.spectrum, len(self.start)
        phi = (batch.designs.phi - spectrum.centre[:, None]) * batch.designs.slopes(self.intercept)
        y = batch.y - data.level[..., None]
        step = np.reshape(self.size or self.fraction * self.safe_step(spectrum.s), (-1, 1, 1))
        # One step is θ ← θ·update + push.
        update = np.eye(p) - step * (phi.mT @ phi / self.sigma**2 + self.lam * np.eye(p))
        push = step / self.sigma**2 * (y @ phi)
        current, done = np.broadcast_to(self.start, push.shape), 0
        theta, rss = np.empty((*y.shape[:2], len(self.steps), p)), np.empty((*y.shape[:2], len(self.steps)))
        for point in np.argsort(self.steps):
            for _ in range(self.steps[point] - done):
                current = current @ update
                current += push
            theta[:, :, point], done = current, self.steps[point]
            missed = data.scores - (current @ spectrum.w) * spectrum.s[:, None]
            rss[:, :, point] = data.rss + np.vecdot(missed, missed)
        alpha = np.full((1, 1, 1), self.lam * self.sigma**2)
        ridge = ridge_fits(data, alpha).theta
        assert ridge is not None
        gap = theta - ridge
        level = intercepts(data.level, spectrum.centre, theta)
        return Fits(
            theta=theta,
            intercept=level,
            train_loss=rss,
            unit_variance=lambda: filtered_variance(spectrum, self._kept(spectrum.s, step)[:, None]),
            extras={RIDGE_DISTANCE.name: np.vecdot(gap, gap)},
        )

    def _kept(self, s: Array, step: Array) -> Array:
        """Return the filter factors (designs, path, r) that the steps amount to, for classical intervals.

        They are ridge's, times the share 1 − (1 − γ(s²/σ² + λ))^steps of the way to ridge that has been covered.
        """
        power, steps = (s[:, None] / self.sigma) ** 2, self.steps[:, None]
        pace = step * (power + self.lam)
        # 1 − pace would round a slow direction's progress away.
        slow = -np.expm1(steps * np.log1p(-np.minimum(pace, 0.5)))
        covered = np.where(pace < 0.5, slow, 1 - (1 - pace) ** steps)
        return covered * power / np.where(power > 0, power + self.lam, 1)


class GradientFlow(Penalised):
    """Gradient descent in continuous time: dθ/dt = Φᵀ(y − Φθ) from θ = 0. Its filter factors are 1 − exp(−time·s²)."""

    kind: Literal["gradient_flow"]
    time: Grid
    """The times at which the flow is stopped."""

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        times = grid_values(self.time)

        def flow(s: Array) -> tuple[Array, Array]:
            exponent = -times[:, None] * s[:, None] ** 2
            return -np.expm1(exponent), np.exp(exponent)

        claim = FlowClaim(intercept=self.frees_intercept(context), times=times)
        return spectral_estimator(flow, claim, {"time": times})
