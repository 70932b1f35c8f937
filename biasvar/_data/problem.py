"""One cell's design, truth, noise and test inputs, resolved to numbers."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

from biasvar._claims import (
    Conditions,
    Constant,
    Facts,
    GaussianRows,
    NoiseFacts,
    RandomRows,
    TestPoints,
    TrueCoefficients,
    TruePoints,
)
from biasvar._data.family import Family, GaussianFamily
from biasvar._data.features import Features
from biasvar._data.layout import Layout
from biasvar._data.loss import Loss
from biasvar._data.populations import GROUPS
from biasvar._data.signal import FittedTruth, Signal
from biasvar._data.spec import ProblemSpec
from biasvar._data.streams import generator, global_generators_kept
from biasvar._data.user_functions import NoiseDraws, UserPopulation
from biasvar._data.user_noise import MeasuredNoise, ignores_generator, measure_noise, trial_inputs
from biasvar._errors import SettingError
from biasvar._lazy import lazy
from biasvar._schema import Array

CURVE_POINTS = 101
# The size of the designs from which a user's random design gets its σ, whatever its own n.
REFERENCE_ROWS = 1024


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    spec: ProblemSpec
    layout: Layout
    signal: Signal
    facts: Facts
    noise_draws: NoiseDraws | None  # if the noise is a user's
    measured: MeasuredNoise | None  # likewise

    @classmethod
    def of(cls, spec: ProblemSpec, layout: Layout, fitted: FittedTruth | None = None) -> "Problem":
        signal = Signal.of(spec, layout, fitted)
        noise_draws, measured = spec.noise.user_draws(), None
        if noise_draws:
            noise_draws.require_repeatable(trial_inputs(spec, layout))
            measured = measure_noise(spec, layout, noise_draws)
        signal_variance, scale2 = _sizes(spec, layout, signal)
        residual = fitted.sigma if fitted else None
        sigma = spec.noise.standard_deviation(
            signal_variance, residual, measured.variance if measured else scale2
        )
        facts = _facts(spec, layout, signal, sigma, measured)
        return cls(
            spec=spec, layout=layout, signal=signal, facts=facts, noise_draws=noise_draws, measured=measured
        )

    @lazy
    def warnings(self) -> tuple[str, ...]:
        """Return what trial calls of a user's noise function show to be wrong with it."""
        if self.noise_draws and ignores_generator(self.noise_draws, trial_inputs(self.spec, self.layout)):
            name = self.noise_draws.function.name
            return (
                f"{name} gave the same errors in every trial call; draw them from the rng that it is given",
            )
        return ()

    @property
    def family(self) -> Family:
        return GaussianFamily(self.facts.noise.sigma)

    @property
    def loss(self) -> Loss:
        """The main loss, by which estimators are tuned and ranked."""
        return self.family.losses[0]

    @property
    def n(self) -> int:
        return self.facts.n

    @property
    def p(self) -> int:
        return self.facts.p

    @property
    def dim(self) -> int:
        return int(self.layout.train.inputs.shape[1])

    @property
    def sigma(self) -> float:
        return self.facts.noise.sigma

    @property
    def random(self) -> bool:
        return self.facts.fixed is None

    @property
    def constant(self) -> Constant | None:
        return self.layout.constant

    @lazy
    def curve(self) -> TruePoints | None:
        """Evenly spaced points along the input, if there is only one."""
        if self.dim > 1:
            return None
        inputs = np.linspace(*self.layout.span, CURVE_POINTS)[:, None]
        phi = self.layout.features.apply(inputs)
        try:
            truth = self.signal.at(inputs, phi)
        except SettingError:
            # The truth need only exist where data are drawn: log(x) on (0, 1] has no value at this grid's end.
            truth = np.full(CURVE_POINTS, np.nan)
        return TruePoints(inputs=inputs, phi=phi, truth=truth)


def _scale_squared(spec: ProblemSpec, inputs: Array) -> Array:
    scale = spec.noise.scale_at(inputs)
    return np.ones(len(inputs)) if scale is None else scale**2


def _sizes(spec: ProblemSpec, layout: Layout, signal: Signal) -> tuple[float, float]:
    """Return the signal's variance and the mean square of `noise.scale`, over the training inputs."""
    train, population = layout.train, layout.population

    def squares(inputs: Array, phi: Array, weights: Array) -> Array:
        mean = signal.at(inputs, phi)
        centred = mean - weights @ mean if np.ptp(mean) else np.zeros_like(mean)
        return np.array([centred**2, _scale_squared(spec, inputs)])

    values = squares(train.inputs, train.phi, train.weights)
    sizes = np.array([train.weights @ values[0], 1.0])
    if spec.noise.scale is not None:
        rule = layout.for_any_function(spec, train)
        sizes[1] = rule.weights @ _scale_squared(spec, rule.inputs)
    if spec.noise.snr and train.contrasts is not None and isinstance(population, UserPopulation):
        # These points are another sample at each n. Designs of one size give all n the same σ, unless the function
        # cannot make them or its law depends on n.
        weights, drawn = np.full(REFERENCE_ROWS, 1 / REFERENCE_ROWS), []
        with contextlib.suppress(SettingError), global_generators_kept():
            for call in range(GROUPS):
                rows = population.draws.draw(generator(spec.fixed_seed, "snr", call), REFERENCE_ROWS)
                inputs = layout.scaling.apply(rows)
                drawn.append(squares(inputs, layout.features.apply(inputs), weights) @ weights)
            reference = np.mean(drawn, axis=0)
            own_error = np.linalg.norm(train.contrasts @ values.T, axis=0)
            error = np.hypot(own_error, np.std(drawn, axis=0) * math.sqrt(2 / GROUPS))
            sizes = np.where(np.abs(reference - sizes) <= 6 * error, reference, sizes)
    return float(sizes[0]), float(sizes[1])


def test_points(
    spec: ProblemSpec, layout: Layout, truth: Array, sigma: float, measured: MeasuredNoise | None
) -> TestPoints:
    """Return the test points with the mean and the variance of a new response there."""
    test, variance, errors, truth_errors = layout.test, 1.0, None, None
    if measured:
        variance, errors = measured.floor, measured.floor_errors
        if measured.mean is not None and measured.mean_errors is not None:
            truth, truth_errors = truth + sigma * measured.mean, sigma * measured.mean_errors
    elif spec.noise.scale is not None:
        rule = layout.for_any_function(spec, test)
        squares = _scale_squared(spec, rule.inputs)
        variance = float(rule.weights @ squares)
        if rule.contrasts is not None:
            errors = np.zeros(2 * GROUPS)
            errors[slice(GROUPS) if rule is test else slice(GROUPS, None)] = rule.contrasts @ squares
    return TestPoints(
        inputs=test.inputs,
        phi=test.phi,
        truth=truth,
        weights=test.weights,
        noise_variance=sigma**2 * variance,
        contrasts=test.contrasts,
        exact_if_linear=test.exact_if_linear and truth_errors is None,
        noise_errors=None if errors is None else sigma**2 * errors,
        truth_errors=truth_errors,
    )


def _facts(
    spec: ProblemSpec, layout: Layout, signal: Signal, sigma: float, measured: MeasuredNoise | None
) -> Facts:
    noise, train, test = spec.noise, layout.train, layout.test
    scale = noise.scale_at(train.inputs)
    fixed = Conditions(
        inputs=train.inputs[None],
        phi=train.phi[None],
        mean=signal.at(train.inputs, train.phi)[None],
        scale=None if scale is None else scale[None],
    )
    return Facts(
        n=spec.design.shape[0],
        noise=NoiseFacts(
            sigma=sigma,
            rho=noise.rho,
            scaled=scale is not None,
            gaussian=noise.is_gaussian,
            finite_kurtosis=noise.has_kurtosis,
            unknown=noise.function is not None,
            no_verdict=noise.no_verdict,
        ),
        truth=TrueCoefficients(
            p=len(layout.features.names),
            theta=signal.theta0,
            input_theta=signal.of_inputs(spec, spec.feature_spec, len(layout.features.names)),
            intercept=signal.intercept,
            constant=layout.constant,
        ),
        test=test_points(spec, layout, signal.at(test.inputs, test.phi), sigma, measured),
        fixed=None if spec.design.is_random else fixed,
        rows=RandomRows(
            linear=has_linear_rows(spec, spec.feature_spec),
            centred=spec.design.is_random and spec.design.scale != "none",
            gaussian=gaussian_rows(spec, spec.feature_spec, signal),
        ),
    )


def has_linear_rows(spec: ProblemSpec, features: Features) -> bool:
    return spec.design.is_random and spec.design.has_density and features.are_inputs


def gaussian_rows(spec: ProblemSpec, features: Features, signal: Signal) -> GaussianRows | None:
    linear_truth = signal.on_inputs or spec.feature_spec.are_inputs
    # Rows that were scaled together are neither normal nor independent.
    if not (has_linear_rows(spec, features) and linear_truth and spec.design.scale == "none"):
        return None
    covariance = spec.design.gaussian_covariance()
    if covariance is None or signal.coefficients is None:
        return None
    theta = np.pad(signal.coefficients, (0, len(covariance) - len(signal.coefficients)))
    return GaussianRows(covariance=covariance, theta=theta, intercept=signal.intercept)
