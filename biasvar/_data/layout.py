"""Where a problem is observed and tested: its inputs, scaled, and their features.

A layout needs neither θ₀ nor the noise, so the cells of a sweep over those can share one.
"""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims.facts import Constant
from biasvar._data.features import FeatureMap, Features
from biasvar._data.populations import AffinePopulation, Population, Rule
from biasvar._data.spec import ProblemSpec, TestInputs
from biasvar._errors import SettingError
from biasvar._lazy import lazy
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """The map x ↦ (x − shift)/divisor that `design.scale` asks for. Without a shift, it changes nothing."""

    shift: Array | None = None
    divisor: Array | float = 1.0
    varies: Array | bool = True  # for each input; one that does not vary is left as it is

    @classmethod
    def of(cls, inputs: Array, scale: str) -> "Scaling":
        """Return the scaling of one design by its own means and standard deviations."""
        if scale == "none":
            return cls()
        varies, spread = np.ptp(inputs, axis=0) > 0, inputs.std(axis=0) * _length(len(inputs), scale)
        shift, divisor = np.where(varies, inputs.mean(axis=0), 0), np.where(varies, spread, 1)
        return cls(shift=shift, divisor=divisor, varies=varies)

    @classmethod
    def of_population(cls, population: Population, n: int, scale: str, seed: int) -> "Scaling":
        """Return the scaling by a population's means and standard deviations, for designs of n rows."""
        if scale == "none":
            return cls()
        rule = population.points(1, True, seed)
        varies, mean = np.ptp(rule.inputs, axis=0) > 0, rule.weights @ rule.inputs
        spread = np.sqrt(rule.weights @ (rule.inputs - mean) ** 2) * _length(n, scale)
        return cls(shift=np.where(varies, mean, 0), divisor=np.where(varies, spread, 1), varies=varies)

    @classmethod
    def of_each(cls, designs: Array, scale: str, population: "Scaling") -> "Scaling":
        """Return the scaling of each of several designs. An input that is constant only by chance becomes 0."""
        varies = np.ptp(designs, axis=1, keepdims=True) > 0
        centre = np.where(varies, designs.mean(axis=1, keepdims=True), designs[:, :1])
        spread = designs.std(axis=1, keepdims=True) * _length(designs.shape[1], scale)
        return cls(shift=np.where(varies | population.varies, centre, 0), divisor=np.where(varies, spread, 1))

    def apply(self, inputs: Array) -> Array:
        """Return the scaled inputs."""
        return inputs if self.shift is None else (inputs - self.shift) / self.divisor


def _length(n: int, scale: str) -> float:
    """Return what an input's standard deviation is multiplied by, to give its divisor."""
    return float(np.sqrt(n)) if scale == "unit_length" else 1.0


@dataclass(frozen=True, kw_only=True)
class Sites(Rule):
    """Weighted inputs, already scaled, with their features."""

    phi: Array

    @classmethod
    def of(cls, rule: Rule, features: FeatureMap) -> "Sites":
        """Return a rule's points with their features."""
        return cls(**vars(rule), phi=features.checked(rule.inputs))


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """A problem's training and test inputs, in one set of features."""

    population: Population | None  # None for a design that is given row by row
    scaling: Scaling  # of the test inputs: the fixed design's own, or by the population's moments
    span: tuple[float, float]  # the first input's range
    feature_spec: Features
    features: FeatureMap
    train: Sites  # the training inputs, or for a random design the points that stand for them
    test: Sites
    constant: Constant | None
    typical_phi: Array  # the fixed design's Φ, or one with a random design's expected Gram matrix

    @classmethod
    def of(cls, spec: ProblemSpec) -> "Layout":
        """Return the layout in the study's features."""
        design, seed = spec.design, spec.fixed_seed
        population = design.population(seed)
        if design.is_random:
            assert population
            scaling = Scaling.of_population(population, design.shape[0], design.scale, seed)
            fixed, extent = None, population.extent(None)
        else:
            rows = design.inputs(seed)
            scaling = Scaling.of(rows, design.scale)
            fixed, extent = scaling.apply(rows), population.extent(rows) if population else rows
        first_input = scaling.apply(extent)[:, 0]
        span = float(first_input.min()), float(first_input.max())
        return _layout(spec, spec.feature_spec, population, scaling, span, fixed)

    def in_features(self, spec: ProblemSpec, own: Features) -> "Layout":
        """Return the same design in an estimator's own features."""
        fixed = None if spec.design.is_random else self.train.inputs
        return _layout(spec, own, self.population, self.scaling, self.span, fixed)

    def with_sampled_points(self, spec: ProblemSpec) -> "Layout":
        """Return the layout with test points that suit any function of the inputs, and not only polynomials."""
        return replace(self, test=Sites.of(self.for_any_function(spec, self.test), self.features))

    def truth_columns(self, spec: ProblemSpec) -> tuple[Array, Constant | None]:
        """Return the training columns that the truth's coefficients multiply, and the constant among them."""
        return (self.train.inputs, None) if spec.truth_on_inputs else (self.train.phi, self.constant)

    @lazy
    def features_are_inputs(self) -> bool:
        """Whether the features are all the inputs, and nothing else."""
        return np.array_equal(self.train.phi, self.train.inputs)

    @lazy
    def test_root(self) -> Array | None:
        """The triangle T with TᵀT = E[(1, φ)ᵀ(1, φ)] at the test points, if the population tells it.

        That is so where the features are the inputs. Its first row is (1, E x), and below it is the Cholesky
        factor of Cov x. To find it from the points would take p³ operations.
        """
        dim, population = self.test.inputs.shape[1], self.population
        are_inputs = self.feature_spec.are_inputs and self.test.phi.shape[1] == dim
        if not (are_inputs and self.test.exact_if_linear and isinstance(population, AffinePopulation)):
            return None
        mean, spread = population.mean_and_spread()
        root = np.eye(dim + 1)
        root[0, 1:], root[1:, 1:] = self.scaling.apply(mean), spread / self.scaling.divisor
        return root

    def for_any_function(self, spec: ProblemSpec, rule: Rule) -> Rule:
        """Return the rule, or points for the same population if it was made for polynomials in several inputs."""
        if not rule.exact_if_linear or rule.inputs.shape[1] == 1:
            return rule
        assert self.population
        sampled = self.population.points(spec.feature_spec.polynomial_degree or 1, False, spec.fixed_seed)
        return replace(sampled, inputs=self.scaling.apply(sampled.inputs))


def _layout(
    spec: ProblemSpec,
    feature_spec: Features,
    population: Population | None,
    scaling: Scaling,
    span: tuple[float, float],
    fixed: Array | None,
) -> Layout:
    """Return the layout in these features. `fixed` is a fixed design's inputs, already scaled."""
    feature_spec.size(spec.design.shape[1])  # refuses features that do not suit the inputs
    features = feature_spec.build(spec.design.names(), span, spec.fixed_seed)

    def scaled_sites(rule: Rule) -> Sites:
        return Sites.of(replace(rule, inputs=scaling.apply(rule.inputs)), features)

    if fixed is None:
        train = scaled_sites(_population_rule(spec, population, feature_spec))
        typical_phi = train.phi * np.sqrt(spec.design.shape[0] * train.weights)[:, None]
    else:
        train = Sites.of(Rule.given(fixed), features)
        typical_phi = train.phi
    test_rule = _test_rule(spec, population, feature_spec)
    test = train if test_rule is None else scaled_sites(test_rule)
    return Layout(
        population=population,
        scaling=scaling,
        span=span,
        feature_spec=feature_spec,
        features=features,
        train=train,
        test=test,
        constant=_constant_feature(train.phi, test.phi),
        typical_phi=typical_phi,
    )


def _population_rule(spec: ProblemSpec, population: Population | None, features: Features) -> Rule:
    """Return points that stand for the population, in these features and in the study's, which the truth may use.

    The loss chooses them. Where it is a polynomial in the inputs, a few points that match moments average it exactly.
    """
    assert population
    degrees = [spec.feature_spec.polynomial_degree, features.polynomial_degree]
    highest = max(1 if degree is None else degree for degree in degrees)
    if not spec.loss.is_quadratic:
        return population.few_points(highest, spec.fixed_seed)
    return population.points(highest, spec.polynomial_loss and None not in degrees, spec.fixed_seed)


def _test_rule(spec: ProblemSpec, population: Population | None, features: Features) -> Rule | None:
    """Return the unscaled test inputs and their weights, or None where the training points serve."""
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
    return None if design.is_random else _population_rule(spec, population, features)


def _constant_feature(phi: Array, test_phi: Array) -> Constant | None:
    """Return the first feature that has one value, other than 0, at every training and test input."""
    for column in np.flatnonzero((phi[0] != 0) & (phi[0] == phi[-1])):
        value = phi[0, column]
        if (phi[:, column] == value).all() and (test_phi[:, column] == value).all():
            return Constant(column=int(column), value=float(value))
    return None
