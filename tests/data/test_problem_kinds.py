"""Splines, contaminated and skewed noise, and scaled random designs. Stochastic tests alarm below about 1e-6."""

import numpy as np
import pytest
from oracles import FALSE_ALARM, THETA, assert_near, assert_same_bits, config, outcomes, run
from scipy import stats
from sklearn.preprocessing import SplineTransformer

import biasvar
from experiments.calibration.problems import SCENARIOS
from experiments.calibration.rates import REFERENCE

OLS = {"ols": {"kind": "ols"}}
CHI2 = {"kind": "chi2", "df": 3, "sigma": 0.5}
SCALED = config()["design"] | {"sampling": "random", "scale": "unit_variance"}


def draw(replicate=0, **changes):
    return biasvar.draw(config(**{"truth": {"theta": "equal"}, "estimators": OLS} | changes), replicate)


@pytest.mark.parametrize(("count", "degree"), [(4, 3), (9, 3), (5, 1), (6, 2)])
def test_splines_are_scikit_learns_also_beyond_the_range(count, degree):
    design = {"kind": "gaussian", "n": 5000, "sampling": "random"}
    data = draw(design=design, features={"kind": "spline", "count": count, "degree": degree})
    basis = SplineTransformer(n_knots=count - degree + 1, degree=degree).fit([[-3], [3]])
    assert abs(data["x"]).max() > 3
    np.testing.assert_allclose(data["phi"], basis.transform(data["x"].values), atol=1e-14)


def test_features_that_are_the_inputs_change_nothing():
    named = run(replicates=50, features={"kind": "inputs"}, truth={"theta": THETA, "space": "inputs"})
    assert_same_bits(named, run(replicates=50))


def contaminated_cdf(z):
    whole = np.sqrt(0.9 + 0.1 * 25)
    return 0.9 * stats.norm.cdf(z * whole) + 0.1 * stats.norm.cdf(z * whole / 5)


@pytest.mark.parametrize(
    ("noise", "cdf"),
    [
        ({"kind": "contaminated", "share": 0.1, "factor": 5}, contaminated_cdf),
        ({"kind": "chi2", "df": 3}, lambda z: stats.chi2(3).cdf(3 + z * np.sqrt(6))),
    ],
)
def test_noise_has_its_law_with_sigma_as_its_sd(noise, cdf, seed):
    data = draw(seed=seed, design={"kind": "grid", "n": 100_000}, noise=noise | {"sigma": 2})
    assert stats.kstest((data["y"] - data["truth"]) / 2, cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise": {"kind": "chi2", "sigma": 1}}, "needs its degrees of freedom"),
        ({"noise": CHI2 | {"df": 0}}, "noise.df: is 0"),
        ({"noise": {"kind": "contaminated", "share": 0.1, "sigma": 1}}, "needs its factor"),
        ({"noise": {"share": 0.1, "sigma": 1}}, "noise.share: does not apply to gaussian"),
        ({"features": {"kind": "spline", "count": 3}}, "degree 3 needs 4 or more"),
        ({"features": {"kind": "spline", "count": 5}}, "spline takes one input, not 5"),
        ({"design": SCALED | {"n": 1}}, "design.scale: needs two rows"),
    ],
)
def test_what_cannot_be_built_is_refused(changes, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(**changes)


@pytest.mark.parametrize("name", ["contaminated", "random, scaled", "user's random design"])
def test_correct_code_passes(name, seed):
    changes = SCENARIOS[name][0] | {"replicates": 2500, "seed": seed, "checks.false_alarm": FALSE_ALARM}
    assert outcomes(biasvar.run(REFERENCE, overrides=changes, jobs=1)) == {"pass"}


def test_skewed_noise_keeps_the_exact_values_and_only_the_fit_is_checked(seed):
    noise = {"rho": 0.5, "scale": "1 + abs(x1)"}
    skewed, normal = run(seed=seed, noise=CHI2 | noise), run(seed=seed, noise={"sigma": 0.5} | noise)
    ridge = skewed["estimators/ridge"]
    for metric in ("mse", "pred_variance", "train_error", "bias"):
        np.testing.assert_allclose(ridge[f"{metric}_exact"], normal[f"estimators/ridge/{metric}_exact"])
        assert_near(ridge[metric], ridge[f"{metric}_mcse"], ridge[f"{metric}_exact"])
    rows = biasvar.verdicts(skewed)
    of_fit, of_law = rows.query("check == 'same_fit'"), rows.query("check != 'same_fit'")
    assert set(of_fit["verdict"]) == {"pass"}
    assert set(of_law["verdict"]) == {"no theory"}
    assert of_law["detail"].str.contains("skewed").all()
    assert "direction_variance_mcse" not in ridge


def test_skewed_noise_keeps_the_theory_of_a_random_design(seed):
    ols = run(seed=seed, noise=CHI2, design=SCALED | {"scale": "none"}, estimators=OLS)["estimators/ols"]
    precision = np.linalg.inv(0.7 ** abs(np.subtract.outer(range(5), range(5))))
    assert ols["mse_exact"] == pytest.approx(0.25 * np.trace(precision) / (30 - 5 - 1))
    assert_near(ols["mse"], ols["mse_mcse"], ols["mse_exact"])
    assert_near(ols["mse_conditional"], ols["mse_conditional_mcse"], ols["mse_exact"])


@pytest.mark.slow
def test_standard_errors_match_the_spread_under_skewed_noise(seed):
    """With two rows the estimates are far from normal: an error that took them to be would be half the truth."""
    sweep = {"seed": list(range(1000 * seed, 1000 * seed + 120))}
    design = {"kind": "matrix", "rows": [[1, 0], [0, 1]]}
    ols = run(
        design=design,
        truth={"theta": [1, 1]},
        noise=CHI2 | {"df": 2},
        estimators=OLS,
        sweep=sweep,
        replicates=500,
    )
    ols = ols["estimators/ols"].to_dataset()
    for metric in ("mse", "variance", "pred_error", "bias", "coef_variance"):
        if f"{metric}_mcse" in ols:
            ratio = ols[metric].std("seed", ddof=1) / np.sqrt((ols[f"{metric}_mcse"] ** 2).mean("seed"))
            np.testing.assert_allclose(ratio, 1, atol=5.5 / np.sqrt(2 * 120), err_msg=metric)


@pytest.mark.parametrize(("scale", "sum_of_squares"), [("unit_variance", 30), ("unit_length", 1)])
def test_each_drawn_design_is_scaled_before_the_truth(scale, sum_of_squares):
    for replicate in (0, 7):
        data = draw(replicate, design=SCALED | {"scale": scale}, truth={"theta": THETA})
        raw = draw(replicate, design=SCALED | {"scale": "none"})["x"].values
        np.testing.assert_allclose(data["x"], stats.zscore(raw) * np.sqrt(sum_of_squares / 30), atol=1e-13)
        np.testing.assert_allclose(data["truth"], data["x"].values @ THETA, atol=1e-13)


@pytest.mark.parametrize(("scale", "variance"), [("unit_variance", 1), ("unit_length", 1 / 30)])
def test_test_inputs_of_a_scaled_random_design_are_scaled_by_the_population(scale, variance):
    design = {"kind": "uniform", "n": 30, "dim": 5, "low": 3, "high": 9, "sampling": "random", "scale": scale}
    ols = run(replicates=20, design=design, estimators=OLS)["estimators/ols"]
    np.testing.assert_allclose(ols["sample_pred_error"] - 0.25, variance * ols["sample_mse"])


def test_a_scaled_random_design_has_conditional_theory_but_no_closed_form(seed):
    """E tr(R⁻¹) = p(n − 3)/(n − p − 2) for the sample correlations R of independent normal inputs."""
    result = run(
        seed=seed,
        design={"kind": "gaussian", "n": 20, "dim": 5} | {"sampling": "random", "scale": "unit_length"},
    )
    ols, expected = result["estimators/ols"], 0.25 * 5 * 17 / 13
    assert np.isnan(ols["mse_exact"]) and "mse_limit" not in result["estimators/ridge"]
    assert_near(ols["mse_conditional"], ols["mse_conditional_mcse"], expected)
    assert_near(ols["mse"], ols["mse_mcse"], expected)


def test_centring_moves_the_interpolation_peak_by_one_row(seed):
    result = run(seed=seed, replicates=300, design=SCALED, sweep={"design.n": [3, 4, 5, 6, 7, 8]})
    infinite = result["estimators/ols/note"] == "infinite mean"
    assert infinite["design.n"][infinite].values.tolist() == [5, 6, 7]
    assert "fail" not in outcomes(result)
