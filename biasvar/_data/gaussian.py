"""The Gaussian family: y = η + σ·ε, with additive noise of any kind, scored by squared error.

`noise.py` has the settings of ε. This module turns them into numbers: it finds σ, draws the responses, and says
what the noise adds to the prediction error. The rest of `_data` sees it only as a `Family`.
"""

import contextlib
import math
from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims.facts import Conditions, NoiseFacts, TestPoints
from biasvar._data.layout import Layout
from biasvar._data.noise import Noise
from biasvar._data.populations import GROUPS
from biasvar._data.sampling import Family, Responses, ResponseStream, fresh_inputs
from biasvar._data.spec import ProblemSpec
from biasvar._data.streams import Stream, generator, global_generators_kept, stream_name
from biasvar._data.truth import Signal
from biasvar._data.user_functions import NoiseCalls, UserPopulation
from biasvar._data.user_noise import MeasuredNoise, measure_noise
from biasvar._errors import SettingError
from biasvar._schema import MAX_MAGNITUDE, Array

# The size of the designs from which a user's random design gets its σ, whatever its own n.
REFERENCE_ROWS = 1024
# A noise function is taken to ignore its generator if so many trial calls give the same errors.
EQUAL_TRIALS = 200

# Under these kinds of noise, no estimate can be checked against its law.
_NO_VERDICT = {
    "chi2": "chi2 noise is skewed, so the exact values hold but the laws that the checks rest on do not",
    "function": "the noise comes from a function, whose law and dependence are unknown",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianFamily(Family):
    """Responses y = η + σ·ε, where the `noise` section describes ε."""

    spec: ProblemSpec
    layout: Layout
    sigma: float
    # If the errors come from a user's function: that function, and what it drew at the layout's test points.
    function: NoiseCalls | None
    measured: MeasuredNoise | None

    @classmethod
    def of(
        cls, spec: ProblemSpec, layout: Layout, signal: Signal, residual_sd: float | None
    ) -> "GaussianFamily":
        """Return the family of a problem. `residual_sd` is that of a table's own fit, under `truth.fit`."""
        function, measured = None, None
        if spec.noise.function:
            function = NoiseCalls(spec.noise.function, spec.noise.params)
            inputs = _one_design(spec, layout)
            function.require_same(function.trial(inputs), function.trial(inputs))
            measured = measure_noise(spec, layout, function)
        signal_variance, mean_square_scale = _signal_and_scale(spec, layout, signal)
        error_variance = measured.variance if measured else mean_square_scale
        sigma = _sigma(spec.noise, signal_variance, residual_sd, error_variance)
        return cls(spec=spec, layout=layout, sigma=sigma, function=function, measured=measured)

    @property
    def noise(self) -> NoiseFacts:
        noise = self.spec.noise
        return NoiseFacts(
            sigma=self.sigma,
            rho=noise.rho,
            scaled=noise.scale is not None,
            gaussian=noise.kind == "gaussian",
            finite_kurtosis=noise.has_kurtosis,
            unknown=self.function is not None,
            no_verdict=_NO_VERDICT.get(noise.kind, ""),
        )

    def noise_share(self, test: TestPoints) -> float:
        # `scale` or a user's function may shrink the noise. Default grids have the margin for a factor of 3.
        sd = math.sqrt(test.noise_variance)
        return sd / self.sigma if 0 < sd < self.sigma / 3 else 1.0

    def warnings(self) -> dict[str, str]:
        if (calls := self.function) is None:
            return {}
        inputs = _one_design(self.spec, self.layout)
        first = calls.trial(inputs)
        if not all(np.array_equal(first, calls.trial(inputs, number=k)) for k in range(1, EQUAL_TRIALS)):
            return {}
        name = calls.function.name
        return {
            "noise": f"{name} gave the same errors in every trial call; draw them from the rng that it is given"
        }

    def conditions(self, inputs: Array, phi: Array, eta: Array) -> Conditions:
        return Conditions(inputs=inputs, phi=phi, mean=eta, scale=self.spec.noise.scale_at(inputs))

    def responses(self, seed: int, stream: str, rows: int) -> ResponseStream:
        """Return the stream of y = mean + σ·scale(x)·AR(mixing·errors), where the errors are built in or a user's."""
        noise, name = self.spec.noise, stream_name(stream, "noise")
        errors = Stream(seed, name, (rows,), noise.draw_errors)
        mixing = Stream(seed, stream_name(stream, "mixing"), (rows,), noise.draw_mixing)

        def draw(given: Conditions, start: int, stop: int) -> Responses:
            if calls := self.function:
                designs = enumerate(
                    np.broadcast_to(given.inputs, (stop - start, *given.inputs.shape[1:])), start
                )
                with global_generators_kept():
                    y = np.array([calls.draw_replicate(seed, name, number, x) for number, x in designs])
            else:
                y = errors.read(start, stop)
            # Errors without a verdict may be discrete, or round to their least value, and so repeat by chance.
            mark = (generator(seed, name, start).random(2) if noise.kind in _NO_VERDICT else y[0, :2]).sum()
            y = y.reshape(len(given.inputs), -1, rows)
            if noise.is_mixture:
                given = replace(given, mixing=mixing.read(start, stop).reshape(y.shape))
                y *= given.mixing
            y = noise.correlate(y)
            y *= self.sigma if given.scale is None else self.sigma * given.scale[:, None]
            y += given.own_mean
            return Responses(y, given, mark)

        return draw

    def test_points(self, layout: Layout, eta: Array) -> TestPoints:
        sigma, test = self.sigma, layout.test
        mean, mean_errors = eta, None
        if measured := self._measured_in(layout):
            variance, variance_errors = measured.floor, measured.floor_errors
            if measured.mean is not None and measured.mean_errors is not None:
                mean, mean_errors = eta + sigma * measured.mean, sigma * measured.mean_errors
        else:
            variance, variance_errors = _mean_square_scale(self.spec, layout)
        return TestPoints(
            inputs=test.inputs,
            phi=test.phi,
            truth=mean,
            weights=test.weights,
            noise_variance=sigma**2 * variance,
            contrasts=test.contrasts,
            exact_if_linear=test.exact_if_linear and mean_errors is None,
            noise_errors=None if variance_errors is None else sigma**2 * variance_errors,
            truth_errors=mean_errors,
        )

    def _measured_in(self, layout: Layout) -> MeasuredNoise | None:
        """Return a user's errors at a layout's test points. An estimator may have other points than the study."""
        if self.function and not np.array_equal(layout.test.inputs, self.layout.test.inputs):
            return measure_noise(self.spec, layout, self.function)
        return self.measured


def _one_design(spec: ProblemSpec, layout: Layout) -> Array:
    """Return the inputs of the first replicate, to try a noise function on."""
    if not spec.design.is_random:
        return layout.train.inputs
    return np.asarray(fresh_inputs(spec, layout, spec.design.shape[0])(0, 1)[0])


def _sigma(noise: Noise, signal_variance: float, residual_sd: float | None, error_variance: float) -> float:
    """Return σ as it is given, or else such that σ·ε has the size that `snr` or a table's residuals call for."""
    wanted_sd = math.sqrt(signal_variance / noise.snr) if noise.snr else residual_sd
    if noise.sigma == 0:
        return 0.0
    if noise.sigma:
        sigma = noise.sigma
    elif wanted_sd is not None and 0 < error_variance < math.inf:
        sigma = wanted_sd / math.sqrt(error_variance)
    elif noise.function and wanted_sd is None:
        sigma = 1.0
    else:
        raise SettingError("noise", "needs the noise's size. Add, for example, noise: {sigma: 0.5}.")
    if sigma < 1 / MAX_MAGNITUDE:
        cause = "the signal does not vary" if noise.snr else f"σ is {sigma:g}"
        raise SettingError("noise", f"{cause}, so the noise would vanish. Give a larger sigma, or sigma: 0.")
    return sigma


def _scale_squared(noise: Noise, inputs: Array) -> Array:
    scale = noise.scale_at(inputs)
    return np.ones(len(inputs)) if scale is None else scale**2


def _mean_square_scale(spec: ProblemSpec, layout: Layout) -> tuple[float, Array | None]:
    """Return the mean of `noise.scale`² over the test inputs, and its error as `TestPoints.noise_errors` has it."""
    if spec.noise.scale is None:
        return 1.0, None
    rule = layout.for_any_function(spec, layout.test)
    squares, errors = _scale_squared(spec.noise, rule.inputs), None
    if rule.contrasts is not None:
        errors = np.zeros(2 * GROUPS)
        errors[slice(GROUPS) if rule is layout.test else slice(GROUPS, None)] = rule.contrasts @ squares
    return float(rule.weights @ squares), errors


def _signal_and_scale(spec: ProblemSpec, layout: Layout, signal: Signal) -> tuple[float, float]:
    """Return the signal's variance and the mean of `noise.scale`², both over the training inputs."""
    train, population = layout.train, layout.population

    def squares(inputs: Array, phi: Array, weights: Array) -> Array:
        """Return two rows, whose weighted means are those two numbers."""
        eta = signal.at(inputs, phi)
        centred = eta - weights @ eta if np.ptp(eta) else np.zeros_like(eta)
        variation = centred**2 + signal.prior_variation(inputs, weights)
        return np.array([variation, _scale_squared(spec.noise, inputs)])

    values = squares(train.inputs, train.phi, train.weights)
    sizes = np.array([train.weights @ values[0], 1.0])
    if spec.noise.scale is not None:
        rule = layout.for_any_function(spec, train)
        sizes[1] = rule.weights @ _scale_squared(spec.noise, rule.inputs)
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
