"""A problem as an estimator with features of its own sees it: the same data, in other columns."""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import TestPoints, TruePoints
from biasvar._data.features import Features
from biasvar._data.layout import Layout, Sites, checked_features
from biasvar._data.problem import Problem, gaussian_rows, has_linear_rows, test_points
from biasvar._data.sampling import Draws
from biasvar._data.user_noise import MeasuredNoise, measure_noise
from biasvar._lazy import lazy


@dataclass(frozen=True, kw_only=True, eq=False)
class Refeatured(Problem):
    """Nothing is drawn from it: `seen_by` turns the study's draws into its own."""

    study: Problem

    @lazy
    def curve(self) -> TruePoints | None:
        curve = self.study.curve
        return curve and replace(curve, phi=self.layout.features.apply(curve.inputs))


def with_features(problem: Problem, own: Features | None) -> Problem:
    spec, facts = problem.spec, problem.facts
    all_inputs = own is not None and own.are_inputs and own.size(problem.dim) == problem.dim
    if (
        own is None
        or own == spec.feature_spec
        or (all_inputs and spec.feature_spec.are_inputs and problem.p == problem.dim)
    ):
        return problem
    layout = problem.layout.in_features(spec, own)
    test, measured = _test_points_of(problem, layout)
    facts = replace(
        facts,
        truth=replace(
            facts.truth,
            p=len(layout.features.names),
            # Its coefficients estimate something only if its columns are those that the truth's multiply.
            theta=problem.signal.coefficients if all_inputs and problem.signal.on_inputs else None,
            input_theta=problem.signal.of_inputs(spec, own, len(layout.features.names)),
            constant=layout.constant,
        ),
        test=test,
        fixed=facts.fixed and replace(facts.fixed, phi=layout.train.phi[None]),
        rows=replace(
            facts.rows, linear=has_linear_rows(spec, own), gaussian=gaussian_rows(spec, own, problem.signal)
        ),
    )
    return Refeatured(
        spec=spec,
        layout=layout,
        signal=problem.signal,
        facts=facts,
        noise_draws=problem.noise_draws,
        measured=measured,
        study=problem,
    )


def with_sampled_points(problem: Problem) -> Problem:
    """Return the problem for a fit that is not linear in the features, which a product rule would misjudge."""
    test = problem.layout.test
    if not test.exact_if_linear or test.contrasts is not None:
        return problem
    rule = problem.layout.for_any_function(problem.spec, test)
    sites = Sites(**vars(rule), phi=checked_features(problem.layout.features, rule.inputs))
    layout = replace(problem.layout, test=sites)
    points, measured = _test_points_of(problem.study if isinstance(problem, Refeatured) else problem, layout)
    return replace(problem, layout=layout, facts=replace(problem.facts, test=points), measured=measured)


def _test_points_of(study: Problem, layout: Layout) -> tuple[TestPoints, MeasuredNoise | None]:
    """Return the study's truth and noise at the test points of another layout."""
    test, measured = layout.test, study.measured
    truth = study.signal.at(test.inputs, checked_features(study.layout.features, test.inputs))
    if study.noise_draws and not np.array_equal(test.inputs, study.facts.test.inputs):
        measured = measure_noise(study.spec, layout, study.noise_draws)
    return test_points(study.spec, layout, truth, study.sigma, measured), measured


def seen_by(problem: Problem, draws: Draws) -> Draws:
    """The study's draws, in this problem's features."""
    if not isinstance(problem, Refeatured):
        return draws
    return replace(
        draws, conditions=replace(draws.conditions, phi=problem.layout.features.apply(draws.inputs))
    )
