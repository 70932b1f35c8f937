"""A problem as one estimator sees it: the same data sets, but its own features or its own test points.

Nothing is drawn from such a view. The study's problem draws, and `seen_by` puts the draws into the view's features.
"""

from dataclasses import replace

from biasvar._data.features import Features
from biasvar._data.layout import Sites
from biasvar._data.problem import Problem
from biasvar._data.sampling import Draws, truth_given


def with_features(problem: Problem, own: Features | None) -> Problem:
    """Return the problem in an estimator's own features, or the problem itself if they are the study's."""
    if own is None:
        return problem
    studys, dim = problem.spec.feature_spec, problem.dim
    both_are_all_inputs = own.are_inputs and studys.are_inputs and own.size(dim) == dim == problem.p
    if own == studys or both_are_all_inputs:
        return problem
    return problem.in_layout(problem.layout.in_features(problem.spec, own))


def with_sampled_points(problem: Problem) -> Problem:
    """Return the problem for a fit that is not linear in the features, which a product rule would misjudge."""
    layout, test = problem.layout, problem.layout.test
    if not test.exact_if_linear or test.contrasts is not None:
        return problem
    sampled = layout.for_any_function(problem.spec, test)
    return problem.in_layout(replace(layout, test=Sites.of(sampled, layout.features)))


def seen_by(problem: Problem, draws: Draws) -> Draws:
    """Return the study's draws in this problem's features."""
    if not problem.has_own_features:
        return draws
    conditions = replace(draws.conditions, phi=problem.layout.features.apply(draws.inputs))
    test = draws.test and seen_by(problem, draws.test)
    return replace(draws, conditions=conditions, truth=truth_given(problem, conditions), test=test)
