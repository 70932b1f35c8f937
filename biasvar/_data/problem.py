"""A problem: one cell's design, truth, responses and test inputs, resolved to numbers.

A `Problem` is the source of a cell's data sets, and all that the rest of biasvar knows of how they arise. The one
here draws them from a design, a signal and a family. `data_function.py` has the other, which calls a user's function.
Theory gets only a problem's `facts`, which are put together at the end of this module.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from biasvar._claims.facts import (
    Conditions,
    Constant,
    Facts,
    GaussianRows,
    RandomRows,
    TrueCoefficients,
    TruePoints,
)
from biasvar._data.features import Features
from biasvar._data.gaussian import GaussianFamily
from biasvar._data.glm import GlmFamily, intercept_for_mean
from biasvar._data.layout import Layout
from biasvar._data.loss import Loss
from biasvar._data.populations import Normal
from biasvar._data.sampling import (
    DesignSampler,
    Draws,
    Family,
    Sampler,
    conditions_at,
    fresh_inputs,
    truth_given,
)
from biasvar._data.spec import ProblemSpec, TestInputs
from biasvar._data.streams import Stream
from biasvar._data.truth import FittedTruth, Signal
from biasvar._errors import SettingError
from biasvar._lazy import lazy
from biasvar._schema import Array

CURVE_POINTS = 101
TEST_STREAM, TEST_ROWS = "test rows", 200


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """Where y is observed (`layout`), its linear predictor there (`signal`), and its distribution (`family`)."""

    spec: ProblemSpec
    layout: Layout
    signal: Signal
    family: Family
    facts: Facts
    # In these a source of data may differ from one that a config describes in full.
    knows_truth: bool = True  # whether E y and the noise's size are known at every input
    is_tested: bool = True  # whether there are test points
    has_gaps: bool = False  # whether the inputs may hold NaN
    drawn_test_rows: int = 0  # how many rows are scored in each data set, if they come with it
    largest_block: int | None = None  # the most replicates in a unit of work, if they are slow to draw

    @staticmethod
    def of(spec: ProblemSpec, layout: Layout, fitted: FittedTruth | None) -> "Problem":
        """Return the problem that `design`, `truth` and `noise` or `family` describe."""
        signal = _signal(spec, layout, fitted)
        family: Family
        if glm := spec.glm:
            if glm.mean is not None:
                intercept = intercept_for_mean(glm.mean, glm.loss, spec, layout, signal)
                signal = signal.with_intercept(intercept, layout.constant)
            family = GlmFamily(spec=spec, signal=signal, loss=glm.loss)
        else:
            family = GaussianFamily.of(spec, layout, signal, fitted.sigma if fitted else None)
        facts = facts_of(spec, layout, signal, family)
        return Problem(spec=spec, layout=layout, signal=signal, family=family, facts=facts)

    @property
    def n(self) -> int:
        """The number of training rows."""
        return self.facts.n

    @property
    def p(self) -> int:
        """The number of features."""
        return self.facts.p

    @property
    def dim(self) -> int:
        """The number of inputs."""
        return int(self.layout.train.inputs.shape[1])

    @property
    def random(self) -> bool:
        """Whether each replicate draws a design of its own."""
        return self.facts.fixed is None

    @property
    def constant(self) -> Constant | None:
        """The feature that never varies, if there is one."""
        return self.layout.constant

    @property
    def loss(self) -> Loss:
        """The main loss, by which estimators are tuned and ranked."""
        return self.family.losses[0]

    @property
    def sigma(self) -> float | None:
        """The noise's σ, if it is known."""
        return self.facts.noise.sigma if self.knows_truth else None

    @property
    def has_one_truth(self) -> bool:
        """Whether E y is a known function of the inputs, and the same in every replicate."""
        return self.knows_truth and not self.signal.varies

    @property
    def has_own_features(self) -> bool:
        """Whether this is one estimator's view of the study's problem, in features of its own."""
        return self.layout.feature_spec != self.spec.feature_spec

    @lazy
    def curve(self) -> TruePoints | None:
        """Evenly spaced points along the input, at which figures draw the fits. None if there are several inputs."""
        if self.dim > 1 or not self.has_one_truth:
            return None
        inputs = np.linspace(*self.layout.span, CURVE_POINTS)[:, None]
        try:
            truth = self.family.mean(inputs, self.signal.at(inputs))
        except SettingError:
            if getattr(self.loss, "exposure", None):  # without which no fit has a mean there either
                return None
            # The truth need only exist where data are drawn: log(x) on (0, 1] has no value at this grid's end.
            truth = np.full(CURVE_POINTS, np.nan)
        return TruePoints(inputs=inputs, phi=self.layout.features.apply(inputs), truth=truth)

    def sampler(self, rows: int | None = None, stream: str = "") -> Sampler:
        """Return the sampler of the training sets.

        With the name of a `stream`, return one of further data sets with so many `rows`, such as validation sets.
        They are independent of the training sets, and their inputs are fresh even if the design is fixed. A design
        that has no population gives its own rows again, with fresh responses.
        """
        rows, population = rows or self.n, self.layout.population
        if population is None and rows != self.n:
            raise SettingError(
                "size",
                f"is {rows}, but a {self.spec.design.kind} has no population to draw rows from, so its own "
                f"{self.n} rows serve again with fresh noise. Remove it, or use {self.n}.",
            )
        return self._sampler(rows, stream, None if stream and population else self.facts.fixed)

    def test_sampler(self) -> Sampler:
        """Return the sampler of new observations at the test inputs, all of equal weight, for users' metrics.

        A population's test points may be a few weighted ones that suit squared error alone. So each replicate gets a
        sample of its own instead, whose luck is then part of a metric's standard error.
        """
        test, points = self.spec.test, self.facts.test
        size = test.size if isinstance(test, TestInputs) else None
        if size or (self.layout.population and test in (None, "population")):
            return self._sampler(size or TEST_ROWS, TEST_STREAM, None)
        fixed = conditions_at(self.signal, self.family, self.layout, points.inputs[None], points.phi[None])
        return self._sampler(points.count, TEST_STREAM, fixed)

    def _sampler(self, rows: int, stream: str, fixed: Conditions | None) -> Sampler:
        seed, prior = self.spec.seed, None
        if (sd := self.signal.prior_sd) is not None:
            # The stream has one name, so that further rows share their replicate's θ₀.
            prior = Stream(seed, "theta of each replicate", sd.shape, np.random.Generator.standard_normal)
        return DesignSampler(
            layout=self.layout,
            signal=self.signal,
            family=self.family,
            truth=self.facts.truth,
            inputs=fixed or fresh_inputs(self.spec, self.layout, rows, stream),
            responses=self.family.responses(seed, stream, rows),
            prior=prior,
        )

    # An estimator may see the same data sets in its own features, or be scored at its own test points.

    def with_features(self, own: Features | None) -> Self:
        """Return the problem in an estimator's own features, or the problem itself if they are the study's."""
        studys = self.spec.feature_spec
        if own is None or own == studys:
            return self
        if own.are_inputs and studys.are_inputs and own.size(self.dim) == self.dim == self.p:
            return self
        return self._in_layout(self.layout.in_features(self.spec, own))

    def with_sampled_points(self) -> Self:
        """Return the problem for a fit that is not linear in the features, which a product rule would misjudge."""
        test = self.layout.test
        is_product_rule = test.exact_if_linear and test.contrasts is None
        return self._in_layout(self.layout.with_sampled_points(self.spec)) if is_product_rule else self

    def _in_layout(self, layout: Layout) -> Self:
        return replace(self, layout=layout, facts=facts_of(self.spec, layout, self.signal, self.family))

    def in_own_features(self, draws: Draws) -> Draws:
        """Return the study's draws in this problem's features."""
        if not self.has_own_features:
            return draws
        conditions = replace(draws.conditions, phi=self.layout.features.apply(draws.inputs))
        truth, test = (
            truth_given(self.facts.truth, conditions),
            draws.test and self.in_own_features(draws.test),
        )
        return replace(draws, conditions=conditions, truth=truth, test=test)


def _signal(spec: ProblemSpec, layout: Layout, fitted: FittedTruth | None) -> Signal:
    """Return the signal that the `truth` section describes."""
    truth, intercept = spec.truth, spec.truth.intercept or 0.0
    if truth.function is not None:
        return Signal(features=layout.features, intercept=intercept, function=truth.function)
    if fitted:
        intercept, theta = fitted.intercept, fitted.theta
    else:
        theta = truth.coefficients(layout.truth_columns(spec)[0], layout.train.weights, spec.fixed_seed)
    prior_sd = truth.prior_sd(len(theta))
    signal = Signal(
        features=layout.features,
        coefficients=theta if prior_sd is None else np.zeros(len(theta)),
        on_inputs=spec.truth_on_inputs,
        varies=prior_sd is not None,
        prior_sd=prior_sd,
    )
    return signal.with_intercept(intercept, layout.constant)


def facts_of(spec: ProblemSpec, layout: Layout, signal: Signal, family: Family) -> Facts:
    """Return what theory may know of the problem, in the layout's features."""
    train, test = layout.train, layout.test
    is_studys = layout.feature_spec == spec.feature_spec
    fixed = None
    if not spec.design.is_random:
        eta = signal.at(train.inputs, train.phi if is_studys else None)
        fixed = family.conditions(train.inputs[None], train.phi[None], eta[None])
        fixed = replace(fixed, columns=signal.prior_columns(train.inputs[None]))
    # The truth as coefficients of the inputs, if it is linear in them and the features are the first p of them.
    slopes = None
    linear_in_inputs = signal.on_inputs or spec.feature_spec.are_inputs
    if signal.coefficients is not None and linear_in_inputs and layout.feature_spec.are_inputs:
        slopes = np.pad(signal.coefficients, (0, train.inputs.shape[1] - len(signal.coefficients)))
    truth = _true_coefficients(layout, signal, slopes, is_studys)
    points = family.test_points(layout, signal.at(test.inputs, test.phi if is_studys else None))
    root = layout.test_root if points.exact_if_linear and truth.theta is not None else None
    return Facts(
        n=spec.design.shape[0],
        truth=truth,
        family=family.facts,
        noise=family.noise,
        test=replace(points, columns=signal.prior_columns(test.inputs), root=root),
        fixed=fixed,
        rows=_random_rows(spec, layout, slopes, signal.intercept) if fixed is None else RandomRows(),
    )


def _true_coefficients(
    layout: Layout, signal: Signal, slopes: Array | None, is_studys: bool
) -> TrueCoefficients:
    """Return θ₀ for the layout's features. There is one only if they are the columns that the truth multiplies."""
    p = len(layout.features.names)
    are_all_inputs = slopes is not None and len(slopes) == p
    in_model = not signal.on_inputs if is_studys else signal.on_inputs and are_all_inputs
    return TrueCoefficients(
        p=p,
        theta=signal.coefficients if in_model else None,
        input_theta=None if slopes is None else slopes[:p],
        intercept=signal.intercept,
        constant=layout.constant,
        varies=signal.varies,
        prior_sd=signal.prior_sd,
    )


def _random_rows(spec: ProblemSpec, layout: Layout, slopes: Array | None, intercept: float) -> RandomRows:
    """Return what is known of a random design's rows."""
    design = spec.design
    linear, centred = design.has_density and layout.feature_spec.are_inputs, design.scale != "none"
    gaussian = None
    # Rows that were scaled together are neither normal nor independent.
    if slopes is not None and not centred and isinstance(layout.population, Normal):
        gaussian = GaussianRows(covariance=layout.population.covariance, theta=slopes, intercept=intercept)
    return RandomRows(linear=linear, centred=centred, gaussian=gaussian)
