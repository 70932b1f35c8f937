"""Exact bias and variance of ridge regression on a fixed design, for plain arrays.

The model is y = Φθ₀ + ε with Cov ε = σ²I, and ridge is θ̂ = (σ²λI + G)⁻¹Φᵀy with G = ΦᵀΦ. At λ = 0 it is
least squares, of minimum norm where the rank is short. Each function takes the penalty as `lam`, or as
`alpha=` for α = σ²λ. It may be a number or an array, whose shape then leads the answer's.
"""

# This package shares no solver, factorisation or unit conversion with the estimators, on purpose: a check of
# code against itself cannot fail. Do not merge the two.
#
# The private modules serve whole studies. Start at `_theory`, which turns an estimator's claims into exact values.
#
#   _law, _svd, _noise                      what every affine estimator's law is made of
#   _modes, _modal_law, _modal_rounding     estimators that shrink independent directions, such as ridge
#   _weights, _smoother_*                   estimators that are given by their weights, such as neighbours
#   _intervals, _quadratic_forms            the coverage and width of intervals
#   _random_designs, _prior                 averages over designs, and over θ₀
#   _sparse_risk, _sparse_conditions        the lasso and James-Stein: exact risks, and what each fit must meet
#   _glm_law, _glm_objective                the same two for binomial and Poisson responses

from biasvar.theory._ridge import (
    bias,
    covariance,
    error,
    filter_factors,
    lambda_bound,
    lambda_threshold,
    prediction_error,
    safe_step,
)

__all__ = [
    "bias",
    "covariance",
    "error",
    "filter_factors",
    "lambda_bound",
    "lambda_threshold",
    "prediction_error",
    "safe_step",
]
