"""The binomial and Poisson families, in which y has the mean A′(η + offset) and is scored by its log loss.

Each response is the quantile of one uniform number. So the cells of a sweep are paired as closely as they can be:
where one has the larger mean, it has at least as large a response.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._claims.facts import Conditions, FamilyFacts, Irreducible, NoiseFacts, NormalPoints, TestPoints
from biasvar._data.layout import Layout
from biasvar._data.loss import BinomialLoss, LogLoss, Loss, SquaredErrorOfMean
from biasvar._data.populations import GROUPS, Normal
from biasvar._data.sampling import Family, Responses, ResponseStream
from biasvar._data.spec import MAX_COUNT, ProblemSpec
from biasvar._data.streams import Stream, stream_name
from biasvar._data.truth import Signal
from biasvar._errors import SettingError
from biasvar._schema import Array

# With a larger standard deviation of the true η, the mean response is too steep for the normal quadratures.
MAX_SPREAD = 6.0
# A fixed design with up to so many rows may have exact values by enumeration, which hold at the test points.
ENUMERABLE_ROWS = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class GlmFamily(Family):
    """Independent binomial or Poisson responses, under the canonical link."""

    spec: ProblemSpec
    signal: Signal
    loss: LogLoss

    @property
    def losses(self) -> tuple[Loss, ...]:
        return self.loss, SquaredErrorOfMean(self.loss)

    @property
    def facts(self) -> FamilyFacts:
        return FamilyFacts(kind=self.loss.family, trials=getattr(self.loss, "trials", 1))

    @property
    def noise(self) -> NoiseFacts:
        # The dispersion is 1, so λ = α.
        reason = f"the responses are {self.loss.family}, so no law of additive noise holds"
        return NoiseFacts(sigma=1.0, gaussian=False, unknown=True, no_verdict=reason)

    def mean(self, inputs: Array, eta: Array) -> Array:
        return self.loss.mean(eta + self.loss.offset(inputs))

    def conditions(self, inputs: Array, phi: Array, eta: Array) -> Conditions:
        offset = self.loss.offset(inputs)
        with np.errstate(over="ignore"):
            mean = self.loss.mean(eta + offset)
        if mean.max() > MAX_COUNT:
            raise SettingError(
                "truth",
                f"gives a mean count of exp({(eta + offset).max():.3g}), and the limit is {MAX_COUNT:.0e}. "
                "It is the log of the mean, so make it smaller, or scale the inputs.",
            )
        return Conditions(inputs=inputs, phi=phi, mean=mean, eta=eta + offset, offset=offset)

    def responses(self, seed: int, stream: str, rows: int) -> ResponseStream:
        """Return the stream in which y is the least count whose distribution function passes a uniform number."""
        loss = self.loss
        uniforms = Stream(seed, stream_name(stream, "quantiles"), (rows,), np.random.Generator.random)

        def draw(given: Conditions, start: int, stop: int) -> Responses:
            uniform = uniforms.read(start, stop).reshape(len(given.mean), -1, rows)
            mark = uniform[0, 0, :2].sum()
            if loss.largest == 1:
                return Responses((uniform >= 1 - given.mean[:, None]).astype(float), given, mark)
            mean = np.broadcast_to(given.mean[:, None], uniform.shape).ravel()
            y = _quantiles(uniform.ravel(), mean, loss.largest, loss.distribution)
            return Responses(y.reshape(uniform.shape), given, mark)

        return draw

    def test_points(self, layout: Layout, eta: Array) -> TestPoints:
        test, loss, spec = layout.test, self.loss, self.spec
        offset = loss.offset(test.inputs)
        eta, normal = eta + offset, None
        if spec.test in (None, "population") and (
            spec.design.is_random or spec.design.shape[0] > ENUMERABLE_ROWS
        ):
            normal = _normal_points(spec, layout, self.signal, offset)
        if eta.max() > 100 and not isinstance(loss, BinomialLoss):  # its square would overflow in a variance
            self.conditions(test.inputs, test.phi, eta - offset)
        nodes, weights = _normal_rule(normal) if normal else (eta, test.weights)

        def average(values: Array) -> Irreducible:
            if normal or test.contrasts is None:
                return Irreducible(float(weights @ values))
            return Irreducible(float(weights @ values), np.pad(test.contrasts @ values, (0, GROUPS)))

        irreducible = {loss.name: average(loss.entropy(nodes))}
        if isinstance(loss, BinomialLoss):
            irreducible["error_rate"] = average(special.expit(-np.abs(nodes)))
        variance = average(loss.variance(nodes))
        return TestPoints(
            inputs=test.inputs,
            phi=test.phi,
            truth=loss.mean(eta),
            weights=test.weights,
            noise_variance=variance.value,
            contrasts=test.contrasts,
            noise_errors=variance.errors,
            eta=eta,
            offset=offset,
            irreducible=irreducible,
            normal=normal,
        )


def _normal_points(spec: ProblemSpec, layout: Layout, signal: Signal, offset: Array) -> NormalPoints | None:
    """Return the population's features and η as linear functions of standard normals, if that is what they are."""
    population = layout.population
    is_linear = spec.truth.function is None and spec.feature_spec.polynomial_degree in (0, 1)
    if not (isinstance(population, Normal) and is_linear and layout.feature_spec.polynomial_degree in (0, 1)):
        return None
    inputs = layout.scaling.apply(
        population.inputs(np.eye(population.dim + 1)[:, 1:])
    )  # at 0, then at each axis
    values = np.column_stack([signal.at(inputs) + offset[0], layout.features.apply(inputs)])
    values[1:] -= values[0]
    normal = NormalPoints(eta=values[:, 0], phi=values[:, 1:])
    return normal if normal.spread <= MAX_SPREAD and np.ptp(offset) == 0 else None


def _normal_rule(normal: NormalPoints) -> tuple[Array, Array]:
    """Return values of the true η and their weights, so close together that a function with a kink is averaged too."""
    z = np.arange(-16, 16, 1 / 256)
    weights = np.exp(-(z**2) / 2)
    return normal.eta[0] + normal.spread * z, weights / weights.sum()


def intercept_for_mean(
    mean: float, loss: LogLoss, spec: ProblemSpec, layout: Layout, signal: Signal
) -> float:
    """Return the intercept at which the training rows' expected total, over their trials or exposure, is `mean`."""
    from scipy.optimize import brentq  # costs a fifth of a second, and few studies need it

    train = layout.train
    offset = loss.offset(train.inputs)
    eta, weights = signal.at(train.inputs, train.phi), train.weights * np.exp(offset)
    if spec.design.is_random and (normal := _normal_points(spec, layout, signal, offset)):
        eta, weights = _normal_rule(normal)
        eta = eta - offset[0]
    if not isinstance(loss, BinomialLoss):
        return float(np.log(mean) - special.logsumexp(eta, b=weights / weights.sum()))
    low, high = special.logit(mean) - eta.max() - 1, special.logit(mean) - eta.min() + 1
    return float(brentq(lambda shift: weights @ special.expit(eta + shift) - mean, low, high, maxiter=1000))


def _quantiles(
    levels: Array, mean: Array, largest: float, distribution: Callable[[Array, Array], Array]
) -> Array:
    """Return the least counts k with distribution(k, mean) > level.

    This steps from the Cornish–Fisher approximation, which is seldom off. SciPy's `ppf` takes many times as long.
    """
    z, share = special.ndtri(levels + 2.0**-60), mean / largest
    guess = mean + z * np.sqrt(mean * (1 - share)) + (z**2 - 1) * (1 - 2 * share) / 6
    counts = np.clip(np.rint(guess), 0, largest)
    moving = np.flatnonzero(distribution(counts, mean) <= levels)
    may_fall = counts > 0
    may_fall[moving] = False
    while len(moving):
        counts[moving] += 1
        moving = moving[distribution(counts[moving], mean[moving]) <= levels[moving]]
    moving = np.flatnonzero(may_fall)
    while len(moving := moving[distribution(counts[moving] - 1, mean[moving]) > levels[moving]]):
        counts[moving] -= 1
        moving = moving[counts[moving] > 0]
    return counts
