"""A counterexample, small enough to work by hand, to each tempting statement in docs/theory.md.

Simulated means are held within six standard errors: correct code fails a test with probability below 1e-6.
"""

import numpy as np
from numpy.testing import assert_allclose
from oracles import assert_near, outcomes, run
from scipy import stats

from biasvar import theory


def ridge_on(rows, theta, sigma, alpha, **changes):
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": alpha}}
    design = {"kind": "matrix", "rows": rows}
    return run(
        design=design, truth={"theta": theta}, noise={"sigma": sigma}, estimators=estimators, **changes
    )


def assert_difference(result, metric, expected):
    ridge = result["estimators/ridge"]
    assert_allclose(ridge[f"{metric}_diff_exact"], expected)
    assert_near(ridge[f"{metric}_diff"], ridge[f"{metric}_diff_mcse"], expected)
    assert np.all(6 * ridge[f"{metric}_diff_mcse"] < abs(expected))


def test_better_coefficients_can_predict_worse(seed):
    # Ridge halves the first coefficient (error 4 + 1 for 4) and keeps 1/17 of the second (64/17² for 64).
    result = ridge_on([[1, 0], [0, 0.25]], [4, 0], 2, 1, test={"rows": [[1, 0]]}, seed=seed, replicates=20000)
    assert_difference(result, "mse", 1 + 64 / 17**2 - 64)
    assert_difference(result, "pred_error", 1)


def test_a_coefficient_can_grow_or_change_sign_and_none_becomes_zero(seed):
    # G + 3I = [[5, 1], [1, 5]] and Gθ₀ = (7.8, 3.6), so ridge gives (35.4, 10.2)/24 for θ₀ = (4, −0.2).
    result = ridge_on([[1, 0], [0, 1], [1, 1]], [4, -0.2], 1e-6, [3, 1e6], seed=seed, replicates=2)
    ols, ridge = (result[f"estimators/{name}/sample_estimate"].values[0] for name in ("ols", "ridge"))
    assert_allclose(ols, [4, -0.2], atol=1e-5)
    assert_allclose(ridge[0], [1.475, 0.425], atol=1e-5)
    assert np.all(ridge[1] > 0)


def test_on_a_random_design_ridge_can_have_more_variance_and_still_meets_the_bound(seed):
    # With one input, G is χ² on n degrees of freedom, b(λ|Φ) = −αθ₀/(G + α) and V(λ|Φ) = σ²G/(G + α)².
    n, theta, sigma, alpha = 12, 3.0, 0.5, 10.0
    result = run(
        seed=seed,
        replicates=10000,
        design={"kind": "gaussian", "n": n, "sampling": "random"},
        truth={"theta": [theta]},
        estimators={"ridge": {"kind": "ridge", "alpha": [2 * sigma**2 / theta**2, alpha]}},
    )
    mean, ridge = stats.chi2(n).expect, result["estimators/ridge"].sel(alpha=alpha)
    bias = mean(lambda g: -alpha * theta / (g + alpha))
    within = mean(lambda g: sigma**2 * g / (g + alpha) ** 2)
    between = mean(lambda g: (-alpha * theta / (g + alpha) - bias) ** 2)
    assert_near(ridge["bias"], ridge["bias_mcse"], bias)
    assert_near(ridge["variance"], ridge["variance_mcse"], within + between)
    assert abs(bias + alpha * theta / (n + alpha)) > 12 * ridge["bias_mcse"].item()
    assert ridge["variance"] - 6 * ridge["variance_mcse"] > sigma**2 / (n - 2) > within
    assert outcomes(result, check="bound") == {"pass"}


def test_the_bound_on_lambda_is_no_bound_on_alpha(seed):
    # α = 2/θ₀² keeps a third: error 4/9 + σ²/9 for σ². α = 2σ²/θ₀² keeps 2/3: error 1/9 + 4σ²/9.
    assert theory.lambda_bound([1]) == 2
    assert_difference(ridge_on([[1]], [1], 0.5, 2, seed=seed), "mse", 4 / 9 + 0.25 / 9 - 0.25)
    assert_difference(
        ridge_on([[1]], [1], 0.5, 0.5, seed=seed, replicates=20000), "mse", 1 / 9 + 1 / 9 - 0.25
    )


def test_the_bound_fails_without_full_column_rank(seed):
    # Least squares has the bias (0, −1) and ridge (−1/9, −1), so along (1, 3) ridge loses despite λ ≤ 2/‖θ₀‖².
    result = ridge_on([[1, 0], [0, 0]], [1, 1], 0.5, 1 / 8, test={"rows": [[1, 3]]}, seed=seed)
    assert_difference(result, "pred_error", (3 + 1 / 9) ** 2 + 0.25 * (8 / 9) ** 2 - (9 + 0.25))
    assert outcomes(result, check="bound") == {"no theory"}
    assert np.isnan(theory.lambda_threshold([[1, 0], [0, 0]], [1, 1], 0.5))


def test_the_bound_fails_under_correlated_noise(seed):
    # The mean of two errors with correlation −0.9 has variance σ²/20 = 0.0125. At the bound, ridge keeps 0.8.
    design, truth = {"kind": "matrix", "rows": [[1], [1]]}, {"theta": [1]}
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "lambda": 2}}
    result = run(
        seed=seed, design=design, truth=truth, noise={"sigma": 0.5, "rho": -0.9}, estimators=estimators
    )
    assert_difference(result, "mse", 0.2**2 + (0.8**2 - 1) * 0.0125)
    assert outcomes(result, check="bound") == {"no theory"}
