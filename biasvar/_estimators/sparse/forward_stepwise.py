"""Forward stepwise regression, along a path of numbers of steps. Its loop is in compiled/stepwise.py."""

from functools import partial
from typing import Literal

import numpy as np

from biasvar._claims.estimators import EndsInLeastSquares
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Execution, Fits, PreparedEstimator, Search, Traits
from biasvar._estimators.batch import Batch, Centred
from biasvar._estimators.filters import intercepts
from biasvar._estimators.sparse.compiled import for_compiled, load_compiled
from biasvar._estimators.spec import LinearEstimator
from biasvar._schema import Array, WholeGrid, grid_values

# From this many columns on, it pays to reduce a tall design to a square one first.
MANY_COLUMNS = 16


class ForwardStepwise(LinearEstimator):
    """Least squares on columns that are added one at a time, each the one that lowers the RSS most."""

    kind: Literal["forward_stepwise"]
    steps: WholeGrid | None = None
    """The numbers of columns. By default they run from 0 to the most that can be fitted."""

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept, n, p = self.frees_intercept(context), context.n, context.p
        most = min(context.slope_count(intercept), n - 1 if intercept else n)
        steps = np.arange(most + 1) if self.steps is None else grid_values(self.steps, whole=True)
        if steps.max() > most:
            raise SettingError(
                "steps", f"reaches {steps.max()}, but at most {most} columns can be fitted. Stay within that."
            )
        fit = partial(_fit, steps=steps, intercept=intercept)
        if not context.claimed:
            load_compiled(self.kind, fit)
        return PreparedEstimator(
            fit=fit,
            intercept=intercept,
            traits=Traits(selects=True),
            path={"steps": steps},
            statements=(
                EndsInLeastSquares(intercept=intercept, points=steps == context.slope_count(intercept)),
            ),
            search=Search(flexibility=steps, extent=(0, most)),
            execution=Execution(operations=8.0 * min(n, 2 * p) * p * steps.max()),
        )


def _fit(batch: Batch, *, steps: Array, intercept: bool) -> Fits:
    data = batch.derived(Centred, intercept)
    theta, rss, _ = _solve(data, steps, with_variance=False)
    return Fits(
        theta=theta,
        intercept=intercepts(data.level, data.columns.centre, theta),
        train_loss=rss,
        unit_variance=lambda: _solve(data, steps, with_variance=True)[2],
    )


def _solve(data: Centred, steps: Array, with_variance: bool) -> tuple[Array, Array, Array]:
    """Return θ, the RSS and, if they are wanted, the unit variances, each led by (designs, responses, path)."""
    from biasvar._estimators.sparse.compiled import stepwise

    columns, y, unexplained = data.columns.values, data.y, np.zeros(data.level.shape)
    p, n = columns.shape[1:]
    if p >= MANY_COLUMNS and n > 2 * p:
        axes, columns = data.columns.factors
        y = data.y @ axes
        outside = data.y - y @ axes.mT
        unexplained = np.vecdot(outside, outside)
    steps = np.minimum(steps, data.columns.max_rank)  # a fold has fewer rows than the whole
    shape = (*y.shape[:2], len(steps))
    theta, rss, variance = (
        np.zeros((*shape, p)),
        np.zeros(shape),
        np.zeros((*shape, p if with_variance else 0)),
    )
    stepwise.fill_steps(
        for_compiled(columns),
        for_compiled(data.columns.floors),
        y,
        steps,
        np.argsort(steps),
        stepwise.empty_work(y.shape[-1], p, steps.max()),
        theta,
        rss,
        variance,
    )
    return theta, rss + unexplained[..., None], variance
