"""Building each cell's problem: its design, truth and noise.

`_data` does nearly all of that. What is left for this module needs estimators, which `_data` does not know: the
decomposition that they share, and a truth that is fitted to a table (`truth.fit`).
"""

from dataclasses import replace

import numpy as np

from biasvar._data import Draws, Problem, ProblemSpec, problem_of
from biasvar._data.layout import Layout
from biasvar._data.truth import FittedTruth
from biasvar._errors import SettingError
from biasvar._estimators import OLS, Batch, Context, Designs
from biasvar._estimators.tuned_ridge import TunedRidge
from biasvar._lazy import Memo
from biasvar._schema import Span

TRIAL_START = 2**40  # past the most replicates that a run can have
TRIAL_REPLICATES = 8


class Layouts:
    """The designs and test points of one study. Cells that differ only in truth, noise or estimators share them."""

    def __init__(self) -> None:
        self._layouts = Memo()
        self._designs: dict[int, tuple[Layout, Designs]] = {}  # by id, which holding the layout keeps unique

    def of(self, spec: ProblemSpec) -> Layout:
        """Return this problem's layout, which is built when it is first asked for."""
        if spec.design.kind == "function":  # its parameters may be any objects, which cannot be compared
            return Layout.of(spec)
        key = spec.design, spec.fixed_seed, spec.feature_spec, spec.test, spec.polynomial_loss, spec.loss.name
        return self._layouts.get(key, lambda: Layout.of(spec))

    def designs(self, layout: Layout) -> Designs:
        """Return the fixed design, or one that is typical of the random ones. It is decomposed once for all cells."""
        if id(layout) not in self._designs:
            designs = Designs(layout.typical_phi[None], layout.constant, layout.train.inputs[None])
            self._designs[id(layout)] = layout, designs
        return self._designs[id(layout)][1].with_same_spectra()


def make_problem(spec: ProblemSpec, layout: Layout | None = None) -> Problem:
    """Return the problem that these settings describe."""
    layout = layout or Layout.of(spec)
    return problem_of(spec, layout, _fitted_truth(spec, layout) if spec.truth.fit else None)


def _fitted_truth(spec: ProblemSpec, layout: Layout) -> FittedTruth:
    """Return a table's own fit, with a free intercept, and σ̂ from the residuals of least squares."""
    table = spec.design.table()
    if table is None or table.response is None:
        raise SettingError("truth.fit", "needs data. Use design: {kind: table, path: …, response: …}.")
    columns, constant = layout.truth_columns(spec)
    (n, p), designs = columns.shape, Designs(columns[None], constant)
    context = Context(name="truth", n=n, p=p, sigma=1.0, designs=designs, free_intercept=True)
    batch, s = Batch(designs=designs, y=table.response[None, None]), context.singular_values(True)
    if len(s) == 0:
        raise SettingError("truth.fit", "no column of the table varies. Choose other columns.")
    sigma = float(np.sqrt(batch.project(True).residual_variance[0, 0])) if n > len(s) + 1 else None
    if sigma is None and spec.noise.sigma is None and not spec.noise.snr:
        raise SettingError(
            "noise",
            f"σ cannot be estimated, because least squares fits all {n} rows exactly. "
            "Add, for example, noise: {sigma: 0.5}, or use fewer columns.",
        )
    fine = Span.model_construct(log=(s[-1] ** 2 * 1e-8, s[0] ** 2 * 1e4), num=4000)
    estimator = (
        OLS(kind="ols") if spec.truth.fit == "ols" else TunedRidge.model_construct(by="evidence", alpha=fine)
    )
    fits = estimator.prepare(context).fit(batch)
    assert fits.intercept is not None and fits.theta is not None
    return FittedTruth(intercept=fits.intercept.item(), theta=fits.theta.ravel(), sigma=sigma)


def trial_draws(problem: Problem) -> Draws:
    """Return a few data sets that no run fits, and that are the same for every `seed`."""
    reseeded = replace(problem, spec=problem.spec.model_copy(update={"seed": problem.spec.fixed_seed}))
    return reseeded.sampler().draw(TRIAL_START, TRIAL_START + TRIAL_REPLICATES)
