"""Where a problem is observed and tested: its inputs and their features, before any truth or noise."""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import Constant
from biasvar._data.designs import Scaling
from biasvar._data.features import FeatureMap, Features
from biasvar._data.populations import Population, Rule
from biasvar._data.spec import ProblemSpec, TestInputs
from biasvar._errors import SettingError
from biasvar._schema import MAX_MAGNITUDE, Array


@dataclass(frozen=True, kw_only=True)
class Sites(Rule):
    """Weighted inputs, scaled, with their features."""

    phi: Array


@dataclass(frozen=True, kw_only=True)
class Layout:
    population: Population | None
    scaling: Scaling  # of the test inputs: the fixed design's own, or by the population's moments
    span: tuple[float, float]  # the first input's range
    features: FeatureMap
    train: Sites  # the training inputs, or for a random design the points that stand for them
    test: Sites
    constant: Constant | None
    typical_phi: Array  # the fixed design's Φ, or one with a random design's expected Gram matrix

    @classmethod
    def of(cls, spec: ProblemSpec) -> "Layout":
        design, population = spec.design, spec.design.population(spec.fixed_seed)
        raw = None if design.is_random else design.inputs(spec.fixed_seed)
        scaling = _population_scaling(spec, population) if raw is None else Scaling.of(raw, design.scale)
        span = _span(population, raw, scaling)
        features = spec.feature_spec.build(design.names(), span, spec.fixed_seed)

        train, test = _sites(spec, population, scaling, features, None if raw is None else scaling.apply(raw))
        return cls(
            population=population,
            scaling=scaling,
            span=span,
            features=features,
            train=train,
            test=test,
            constant=constant_of(train.phi, test.phi),
            typical_phi=_typical_phi(spec, train),
        )

    def in_features(self, spec: ProblemSpec, own: Features) -> "Layout":
        """The same design in an estimator's own features, with points that stand for the population in both."""
        features = own.build(spec.design.names(), self.span, spec.fixed_seed)
        fixed = None if spec.design.is_random else self.train.inputs
        train, test = _sites(spec, self.population, self.scaling, features, fixed, own)
        return replace(
            self,
            features=features,
            train=train,
            test=test,
            constant=constant_of(train.phi, test.phi),
            typical_phi=_typical_phi(spec, train),
        )

    def for_any_function(self, spec: ProblemSpec, rule: Rule) -> Rule:
        """Return the rule, or points for the same population if it was made for polynomials in several inputs."""
        if not rule.exact_if_linear or rule.inputs.shape[1] == 1:
            return rule
        assert self.population
        sampled = self.population.points(spec.feature_spec.polynomial_degree or 1, False, spec.fixed_seed)
        return replace(sampled, inputs=self.scaling.apply(sampled.inputs))


def _sites(
    spec: ProblemSpec,
    population: Population | None,
    scaling: Scaling,
    features: FeatureMap,
    fixed: Array | None,
    own: Features | None = None,
) -> tuple[Sites, Sites]:
    """The training and the test sites. `fixed` is a fixed design's inputs, already scaled."""

    def sites(rule: Rule) -> Sites:
        return Sites(**vars(rule), phi=checked_features(features, rule.inputs))

    def scaled(rule: Rule) -> Sites:
        return sites(replace(rule, inputs=scaling.apply(rule.inputs)))

    train = scaled(_population_points(spec, population, own)) if fixed is None else sites(Rule.given(fixed))
    test_points = _test_points(spec, population, own)
    return train, train if test_points is None else scaled(test_points)


def _typical_phi(spec: ProblemSpec, train: Sites) -> Array:
    if spec.design.is_random:
        return train.phi * np.sqrt(spec.design.shape[0] * train.weights)[:, None]
    return train.phi


def _population_scaling(spec: ProblemSpec, population: Population | None) -> Scaling:
    if spec.design.scale == "none":
        return Scaling()
    assert population
    rule = population.points(1, True, spec.fixed_seed)
    return Scaling.of_population(rule.inputs, rule.weights, spec.design.shape[0], spec.design.scale)


def _span(population: Population | None, raw: Array | None, scaling: Scaling) -> tuple[float, float]:
    ends = population.extent(raw) if population else raw
    assert ends is not None
    first = scaling.apply(ends)[:, 0]
    return float(first.min()), float(first.max())


def checked_features(features: FeatureMap, inputs: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        phi = features.apply(inputs)
    if not max(phi.max(), -phi.min()) <= MAX_MAGNITUDE:
        raise SettingError("features", f"exceed {MAX_MAGNITUDE:g}. Lower the degree, or scale the inputs.")
    return phi


def _population_points(spec: ProblemSpec, population: Population | None, own: Features | None) -> Rule:
    """They must do for the study's features, in which the truth may be given, and for any of the estimator's own."""
    assert population
    degrees = [each.polynomial_degree for each in (spec.feature_spec, own or spec.feature_spec)]
    highest = max(1 if degree is None else degree for degree in degrees)
    return population.points(highest, spec.polynomial_loss and None not in degrees, spec.fixed_seed)


def _test_points(spec: ProblemSpec, population: Population | None, own: Features | None) -> Rule | None:
    """The unscaled test inputs and their weights; None where the training points serve."""
    test, design = spec.test or ("population" if population else "train"), spec.design
    if test == "train":
        if design.is_random:
            raise SettingError("test", "a random design has no inputs of its own. Use test: population.")
        return None
    if isinstance(test, TestInputs) and test.rows:
        if len(test.rows[0]) != design.shape[1]:
            problem = f"have {len(test.rows[0])} columns, but the design has {design.shape[1]}. Give as many."
            raise SettingError("test.rows", problem)
        return Rule.given(np.array(test.rows))
    if population is None:
        raise SettingError("test", f"a {design.kind} has no population. Use train, or give rows.")
    if isinstance(test, TestInputs) and test.size:
        return population.test_sample(test.size, spec.fixed_seed)
    return None if design.is_random else _population_points(spec, population, own)


def constant_of(phi: Array, test_phi: Array) -> Constant | None:
    first = phi[0]
    (columns,) = np.nonzero((first != 0) & (phi == first).all(axis=0) & (test_phi == first).all(axis=0))
    return Constant(column=int(columns[0]), value=float(first[columns[0]])) if len(columns) else None


# Inputs that are drawn anew in each replicate.


def stream_name(stream: str, name: str) -> str:
    return f"{stream} {name}" if stream else name


class FreshInputs:
    """A random design is scaled by its own rows. `further` rows are scaled as the test inputs are."""

    def __init__(self, spec: ProblemSpec, layout: Layout, *, rows: int, stream: str, further: bool) -> None:
        assert layout.population
        self._read = layout.population.reader(rows, spec.seed, stream_name(stream, "random inputs"))
        self._scale, self._scaling, self._further = spec.design.scale, layout.scaling, further

    def read(self, start: int, stop: int) -> Array:
        """(replicates, rows, dim)."""
        inputs = self._read(start, stop)
        if self._further or self._scale == "none":
            return self._scaling.apply(inputs)
        return Scaling.of_each(inputs, self._scale, self._scaling).apply(inputs)
