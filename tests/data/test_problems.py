"""Designs, features, truths and noise are what their config says. Stochastic tests alarm below 1e-6."""

import numpy as np
import pytest
from oracles import assert_near, config, run
from scipy import stats

import biasvar

OLS = {"ols": {"kind": "ols"}}


def draw(**changes):
    return biasvar.draw(config(**{"truth": {"theta": "equal"}, "estimators": OLS} | changes))


@pytest.mark.parametrize(
    ("correlation", "expected"),
    [
        ({"kind": "ar1", "rho": -0.5}, [[1, -0.5, 0.25], [-0.5, 1, -0.5], [0.25, -0.5, 1]]),
        ({"kind": "equal", "rho": 0.8}, 0.8 + 0.2 * np.eye(3)),
        ({"kind": "spectrum", "decay": 2}, np.diag([1, 1 / 4, 1 / 9])),
        (
            {"kind": "matrix", "rows": [[1, 0.3, 0], [0.3, 1, 0], [0, 0, 1]]},
            [[1, 0.3, 0], [0.3, 1, 0], [0, 0, 1]],
        ),
    ],
)
@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_inputs_have_their_covariance(correlation, expected, sampling, seed):
    design = {"kind": "gaussian", "n": 20_000, "dim": 3, "correlation": correlation, "sampling": sampling}
    x = draw(seed=seed, design=design)["x"].values
    products = x[:, :, None] * x[:, None]
    assert_near(products.mean(axis=0), stats.sem(products), np.array(expected))


@pytest.mark.parametrize(("scale", "sum_of_squares"), [("unit_variance", 3), ("unit_length", 1)])
def test_scaling_spares_constants_and_reaches_the_test_inputs(scale, sum_of_squares):
    design = {"kind": "matrix", "rows": [[1, 0], [1, 2], [1, 4]], "scale": scale}
    unit = np.sqrt(sum_of_squares / 2)
    np.testing.assert_allclose(draw(design=design)["phi"], [[1, -unit], [1, 0], [1, unit]])
    ols = run(design=design, truth={"theta": [1, 1]}, test={"rows": [[1, 6]]})["estimators/ols"]
    assert ols["pred_variance_exact"] == pytest.approx(0.25 * (1 / 3 + 16 / 8))


def test_polynomial_features_rise_and_subset_takes_the_first_inputs():
    line = draw(
        design={"kind": "grid", "n": 3, "low": 1, "high": 3}, features={"kind": "polynomial", "degree": 2}
    )
    assert line["phi"].values.tolist() == [[1, 1, 1], [1, 2, 4], [1, 3, 9]]
    data = draw(features={"kind": "subset", "count": 2}, truth={"theta": [1, 2, 3, 4, 5], "space": "inputs"})
    np.testing.assert_array_equal(data["phi"], data["x"][:, :2])
    np.testing.assert_allclose(data["truth"], data["x"].values @ [1, 2, 3, 4, 5])


def test_fourier_features_approach_the_gaussian_kernel(seed):
    features = {"kind": "fourier", "count": 3000, "width": 0.5}
    phi = draw(seed=seed, design={"kind": "grid", "n": 3}, features=features)["phi"].values
    terms = 3000 * phi[0] * phi
    assert_near(terms.mean(axis=1), stats.sem(terms, axis=1), np.exp([0, -0.5, -2]))


@pytest.mark.parametrize(("direction", "column"), [("top_eigenvector", -1), ("bottom_eigenvector", 0)])
def test_eigenvector_truths_match_eigh(direction, column):
    data = draw(truth={"theta": direction, "norm": 2})
    axis = np.linalg.eigh(data["phi"].values.T @ data["phi"].values)[1][:, column]
    np.testing.assert_allclose(data["theta0"], 2 * axis * np.sign(axis[np.abs(axis).argmax()]))


def test_nonzero_keeps_the_first_entries_and_the_norm():
    assert draw(truth={"theta": "equal", "nonzero": 4, "norm": 6})["theta0"].values.tolist() == [
        3,
        3,
        3,
        3,
        0,
    ]


def test_snr_is_the_signals_variance_over_the_noises():
    data = draw(noise={"snr": 4})
    assert data["truth"].var() / data["sigma"] ** 2 == pytest.approx(4)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ({}, stats.norm(scale=0.5)),
        ({"kind": "student", "df": 5}, stats.t(5, scale=0.5 * np.sqrt(3 / 5))),
        ({"kind": "laplace"}, stats.laplace(scale=0.5 / np.sqrt(2))),
    ],
)
def test_noise_has_scipys_distribution(noise, law, seed):
    data = draw(seed=seed, design={"kind": "grid", "n": 100_000}, noise={"sigma": 0.5, **noise})
    assert stats.kstest(data["y"] - data["truth"], law.cdf).pvalue > 1e-6


def test_a_function_may_be_text_or_a_callable():
    text = draw(truth={"function": "exp(-x1^2) + 2*max(x2, 0)"})
    code = draw(truth={"function": lambda x: np.exp(-(x[:, 0] ** 2)) + 2 * x[:, 1].clip(0)})
    np.testing.assert_allclose(text["y"], code["y"])


@pytest.mark.parametrize(
    "text", ["__import__('os')", "x1.real", "[x1][0]", "(lambda: 1)()", "open('f')", "'a'", "9**9**9**9"]
)
def test_a_function_is_never_code(text):
    with pytest.raises(biasvar.InputError, match=r"truth\.function"):
        draw(truth={"function": text})


def test_drawn_test_points_stay_near_the_population(seed):
    drawn, whole = (run(seed=seed, replicates=2, test=test) for test in ({"size": 100_000}, "population"))
    ratio = drawn["estimators/ols/pred_variance_conditional"] / whole["estimators/ols/pred_variance_exact"]
    assert 0 < abs(ratio - 1) < 6 * np.sqrt(2 / 100_000)


GAUSSIAN, BOX = {"kind": "gaussian"}, {"kind": "uniform"}


@pytest.mark.parametrize(
    ("design", "dim", "function", "mean_square"),
    [
        (GAUSSIAN, 2, "sin(2*pi*x1)", 0.5),
        (GAUSSIAN, 3, "sin(pi*x1)", 0.5),
        (GAUSSIAN, 3, "abs(x1) > 1.5", 2 * stats.norm.sf(1.5)),
        (GAUSSIAN, 3, "x1 * x2 + abs(x3)", 2),
        (GAUSSIAN, 8, "cos(3*x8)", 0.5),
        (BOX, 5, "sqrt(x1) + sqrt(x5)", 1 + 8 / 9),
    ],
)
def test_the_populations_points_average_any_function(design, dim, function, mean_square, seed):
    """The estimate is 0, so bias² is the function's mean square. The error has 15 degrees of freedom."""
    estimators = {"zero": {"kind": "pcr", "components": 0}}
    design, truth = design | {"n": 9, "dim": dim}, {"function": function}
    result = run(seed=seed, replicates=2, design=design, truth=truth, estimators=estimators)
    zero = result["estimators/zero"]
    assert abs(zero["pred_bias2"] - mean_square) < 6 * zero["pred_bias2_mcse"] < 0.05 * mean_square


@pytest.mark.parametrize("truth", [{"theta": [0] * 10 + [1] + [0] * 4}, {"function": "x1**4"}])
def test_the_populations_points_reach_a_polynomials_tails(truth, seed):
    design, features = GAUSSIAN | {"n": 20, "dim": 2}, {"kind": "polynomial", "degree": 4}
    estimators = {"zero": {"kind": "pcr", "components": 0}}
    result = run(
        seed=seed, replicates=2, design=design, features=features, truth=truth, estimators=estimators
    )
    zero = result["estimators/zero"]
    assert abs(zero["pred_bias2"] - 105) < 6 * zero["pred_bias2_mcse"] + 1e-8 < 5
    assert np.isnan(zero["pred_bias2_exact"]) == ("function" in truth)
