"""The penalties of a ridge estimator whose config gives none.

They are chosen with the truth in view, so that the path shows the best λ and the bound 2/‖θ₀‖². An estimator
never sees the truth, which is why this is not part of ridge itself.
"""

import numpy as np

from biasvar._checks.ridge_bound import bound_of
from biasvar._data import Problem
from biasvar._estimators import Context, Estimator
from biasvar._estimators.penalties import MARGIN, spanning_alphas
from biasvar._estimators.ridge import Ridge


def with_default_penalties(spec: Estimator, context: Context, problem: Problem) -> Estimator:
    """Return the estimator with a grid of λ, if it is ridge without a penalty or claims to be."""
    if claimed := spec.claimed:
        return spec.model_copy(update={"claim": with_default_penalties(claimed, context, problem)})
    if not isinstance(spec, Ridge) or spec.has_penalty:
        return spec
    intercept = spec.frees_intercept(context)
    if np.isfinite(bound := bound_of(problem.facts, intercept)):
        values = spanning_alphas(context, intercept, through=bound * context.sigma**2) / context.sigma**2
        values[np.argmin(np.abs(np.log(values / bound)))] = bound
    else:
        # The least α then shrinks the signal by under σ/5 in all, so that it is as good as none.
        test = problem.facts.test
        signal = test.truth - (test.weights @ test.truth if intercept else 0)
        depth = max(MARGIN, 5 * np.sqrt(context.n * test.weights @ signal**2) / context.sigma)
        values = spanning_alphas(context, intercept, depth=depth) / context.sigma**2
    return spec.model_copy(update={"lam": tuple(values)})
