"""Default settings give the conclusions that a careful choice of settings would."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import biasvar

pytestmark = pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")

OLS = {"kind": "ols"}
KFOLD = {"tune": {"by": "kfold"}}
LINEAR = {
    "replicates": 20,
    "design": {"kind": "gaussian", "n": 30, "dim": 3},
    "truth": {"theta": [1, 2, 3]},
    "noise": {"sigma": 1},
}


def fitted(settings=LINEAR, **changes):
    """Return the estimators' groups of a run."""
    return biasvar.run(settings | changes, jobs=1)["estimators"]


def failures(result):
    return int((biasvar.verdicts(result)["verdict"] == "fail").sum())


@pytest.mark.parametrize(
    "estimator",
    [
        {"kind": "tuned_ridge", "by": "holdout", "alpha": [1e-6, 1e-3, 1]},
        {"kind": "tuned_degree", "by": "holdout", "degree": [1, 3, 7]},
        {"kind": "ridge", "alpha": [1e-6, 1e-3, 1], "tune": {"by": "kfold", "folds": 2}},
    ],
    ids=lambda estimator: estimator["kind"],
)
def test_the_luck_of_the_folds_is_in_the_standard_error(estimator, seed):
    """The ratio is about √(χ²₉/9), which leaves this range once in 30,000 runs."""
    study = {
        "replicates": 400,
        "problem_seed": 0,
        "design": {"kind": "grid", "n": 14},
        "features": {"kind": "polynomial", "degree": 7},
        "truth": {"function": "sin(2*pi*x)"},
        "noise": {"sigma": 0.3},
        "estimators": {"it": estimator},
    }
    runs = fitted(study, sweep={"seed": [10 * seed + run for run in range(10)]})["it"]
    spread = np.std(runs["train_error"].values, ddof=1)
    assert 0.2 < spread / np.mean(runs["train_error_mcse"].values) < 2.1


def test_a_median_of_counts_has_a_standard_error_that_covers_other_seeds(seed):
    """Each count is Binomial(7, 0.44), which is at most 2 with a chance of 0.34, and at most 3 with 0.63."""

    def guess(X, y, rng):
        return (rng.random(8) < 0.44).astype(float)

    found = fitted(
        seed=seed,
        replicates=300,
        design={"kind": "gaussian", "n": 10, "dim": 8},
        truth={"theta": [1] + [0] * 7},
        metrics=["false_positives"],
        estimators={"it": guess, "ols": OLS},
    )["it"]
    median, mcse = float(found["false_positives_median"]), float(found["false_positives_median_mcse"])
    assert 0.1 < mcse <= 0.5
    assert abs(median - stats.binom.median(7, 0.44)) <= 4 * mcse


@pytest.mark.parametrize(
    "estimator",
    [
        {"kind": "ridge"},
        {"kind": "ridge", **KFOLD},
        {"kind": "ridge", "tune": {"by": "oracle"}},
        {"kind": "tuned_ridge", "by": "gcv"},
        {"kind": "lasso"},
        {"kind": "lasso", **KFOLD},
        {"kind": "elastic_net", "l1_ratio": 0.001},
        {"kind": "elastic_net", "l1_ratio": 0.001, **KFOLD},
        {"kind": "liu"},
    ],
    ids=str,
)
def test_a_default_grid_reaches_least_squares_where_there_is_almost_no_noise(estimator, seed):
    """Columns of unequal length, too. A grid that stops short is worse by powers of ten."""
    rows = np.random.default_rng(seed).standard_normal((40, 3)) * [1, 100, 0.1]
    found = fitted(
        seed=seed,
        design={"kind": "matrix", "rows": rows.tolist()},
        noise={"sigma": 1e-6},
        estimators={"ols": OLS, "it": estimator},
    )
    assert found["it/mse"].min() < 3 * found["ols/mse"]


def test_ridge_reaches_least_squares_for_a_truth_that_is_a_function():
    found = fitted(
        truth={"function": "x1 + 2*x2"},
        noise={"sigma": 1e-4},
        estimators={"ols": OLS, "it": {"kind": "ridge"}},
    )
    assert found["it/pred_error"].min() < 1.01 * found["ols/pred_error"]


def test_stepwise_goes_on_to_the_last_column():
    design, truth = {"kind": "gaussian", "n": 80, "dim": 60}, {"theta": "equal", "norm": 50}
    found = fitted(design=design, truth=truth, estimators={"ols": OLS, "it": {"kind": "forward_stepwise"}})
    assert float(found["it/mse"].min()) == pytest.approx(float(found["ols/mse"]))


@pytest.mark.parametrize(
    ("truth", "sigma", "estimator", "finer"),
    [
        ("sin(120*x)", 0.05, {"kind": "smoothing_spline"}, {"df": {"linear": [2, 99], "num": 98}}),
        ("sin(6*x)", 1e-3, {"kind": "kernel_ridge", "width": 1}, {"alpha": {"log": [1e-9, 1], "num": 60}}),
        ("0*x", 1, {"kind": "kernel_ridge", "width": 1}, {"alpha": {"log": [1, 1e6], "num": 20}}),
    ],
)
def test_a_smoothers_default_grid_is_as_good_as_a_fine_one(truth, sigma, estimator, finer):
    found = fitted(
        design={"kind": "grid", "n": 100},
        truth={"function": truth},
        noise={"sigma": sigma},
        estimators={"default": estimator, "fine": estimator | finer},
    )
    assert found["default/pred_error"].min() < 1.03 * found["fine/pred_error"].min()


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_kernel_ridge_frees_the_studys_intercept(sampling, seed):
    kernel = {"kind": "kernel_ridge", "width": 1, "alpha": [0.3]}
    study = LINEAR | {
        "seed": seed,
        "replicates": 100,
        "design": {"kind": "gaussian", "n": 12, "dim": 2, "sampling": sampling},
        "truth": {"function": "sin(2*x1)", "intercept": 100},
        "estimators": {"free": kernel, "origin": kernel | {"intercept": False}},
    }
    result, errors = biasvar.run(study, jobs=1), []
    for replicate in range(100):
        data = biasvar.draw(study, replicate)
        x, y, ones = data["x"].values, data["y"].values, np.ones((12, 1))
        gram = np.exp(-cdist(x, x, "sqeuclidean") / 2)
        *dual, level = np.linalg.solve(np.block([[gram + 0.3 * np.eye(12), ones], [ones.T, 0]]), np.r_[y, 0])
        errors.append(np.mean((y - level - gram @ dual) ** 2))
    assert result["estimators/free/train_error"].item() == pytest.approx(np.mean(errors))
    assert result["estimators/origin/pred_error"] > 100 * result["estimators/free/pred_error"]
    assert failures(result) == 0


def coefficients(X, y):
    return np.linalg.solve(X.T @ X, X.T @ y)


def predictor(X, y):
    theta = coefficients(X, y)
    return lambda rows: rows @ theta


def in_logs(X, y):
    theta = coefficients(np.log(X), y)
    return lambda rows: np.log(rows) @ theta


def test_a_function_through_the_origin_gets_the_studys_intercept():
    def function(code, **keys):
        return {"kind": "function", "function": code, **keys}

    pairs = {
        "bare": (coefficients, "ols"),
        "predictor": (predictor, "ols"),
        "both": (lambda X, y: {"coef": coefficients(X, y), "predict": predictor(X, y)}, "ols"),
        "declined": (function(coefficients, intercept=False), "origin"),
        "stated": (lambda X, y: {"coef": coefficients(X, y), "intercept": 0}, "origin"),
        "curved": (in_logs, "logs"),
    }
    others = {"ols": OLS, "origin": OLS | {"intercept": False}, "logs": function(in_logs, intercept=False)}
    found = fitted(
        design={"kind": "uniform", "n": 30, "dim": 3, "low": 1, "high": 2},
        truth={"theta": [1, 2, 0], "intercept": 10},
        estimators=others | {name: own for name, (own, _) in pairs.items()},
    )
    for name, (_, same) in pairs.items():
        np.testing.assert_allclose(found[name]["train_error"], found[same]["train_error"], err_msg=name)
    np.testing.assert_allclose(found["bare/sample_intercept"], found["ols/sample_intercept"])


@pytest.mark.parametrize("features", [{"kind": "polynomial", "degree": 2}, {"kind": "spline", "count": 5}])
def test_features_that_span_a_constant_are_not_centred(features):
    found = fitted(
        design={"kind": "grid", "n": 30},
        features=features,
        truth={"function": "x", "intercept": 10},
        estimators={
            "ols": OLS,
            "it": lambda X, y: {"coef": coefficients(X, y), "rank": np.linalg.matrix_rank(X)},
        },
    )
    assert found["it/rank"] == found["it"].sizes.get("coef", features.get("count", 3))
    np.testing.assert_allclose(found["it/pred_error"], found["ols/pred_error"])


def test_lawless_and_wang_predict_the_same_in_any_units(seed):
    rows, errors = np.random.default_rng(seed).standard_normal((20, 3)), []
    for units in (np.ones(3), np.array([1e3, 1, 1e-2])):
        found = fitted(
            design={"kind": "matrix", "rows": (rows * units).tolist()},
            truth={"theta": (0.5 / units).tolist(), "intercept": 1},
            estimators={"it": {"kind": "tuned_ridge", "by": "lw"}},
        )
        errors.append(found["it/pred_error"])
    np.testing.assert_allclose(*errors)


CORRELATED = {"kind": "gaussian", "n": 100, "dim": 2, "correlation": {"kind": "equal", "rho": 0.5}}
FIRST, CLASSICAL = {"kind": "subset", "count": 1}, OLS | {"interval": "classical"}


@pytest.mark.parametrize(
    "short",
    [
        {
            "truth": {"theta": [1, 1]},
            "estimators": {"long": CLASSICAL, "it": CLASSICAL | {"features": FIRST}},
        },
        {"truth": {"theta": [1, 1], "space": "inputs"}, "features": FIRST, "estimators": {"it": CLASSICAL}},
    ],
    ids=["its own features", "the study's"],
)
def test_a_short_regression_has_the_omitted_variables_bias(short, seed):
    """The bias is ρθ₂ = 0.5, which is 3.8 standard errors. False alarms come once in 1,000 runs."""
    study = LINEAR | short | {"seed": seed, "replicates": 300, "design": CORRELATED | {"sampling": "random"}}
    result = biasvar.run(study, jobs=1)
    found = result["estimators/it"].isel(coef=0)
    assert float(found["bias_exact"]) == pytest.approx(0.5)
    assert abs(found["bias"] - 0.5) < 5 * found["bias_mcse"]
    assert found["coverage"] < 0.15
    assert "mse" not in found and failures(result) == 0


@pytest.mark.parametrize("kind", ["ols", "gls"])
def test_a_short_regression_on_a_fixed_design_has_exact_bias_and_coverage(kind, seed):
    short = {"kind": kind, "interval": "classical", "features": FIRST} | ({"rho": 0} if kind == "gls" else {})
    study = LINEAR | {"seed": seed, "replicates": 2000, "design": CORRELATED, "truth": {"theta": [1, 0.4]}}
    study["estimators"] = {"it": short}
    result, (kept, omitted) = biasvar.run(study, jobs=1), biasvar.draw(study, 0)["x"].values.T
    found, bias = result["estimators/it"].isel(coef=0), 0.4 * (kept @ omitted) / (kept @ kept)
    assert found["bias_exact"].item() == pytest.approx(bias)
    # The t statistic is doubly noncentral: the omitted column moves the estimate, and inflates the residuals.
    squares = stats.ncx2(99, np.sum((0.4 * omitted - bias * kept) ** 2)).ppf((np.arange(500) + 0.5) / 500)
    reach, shift = stats.t.ppf(0.975, 99) * np.sqrt(squares / 99), bias * np.linalg.norm(kept)
    coverage = np.mean(stats.norm.cdf(reach - shift) - stats.norm.cdf(-reach - shift))
    assert found["coverage_exact"].item() == pytest.approx(coverage, abs=1e-4)
    assert failures(result) == 0


@pytest.mark.parametrize("level", [5, 0.1])
def test_a_constant_response_gives_zero_slopes(level):
    def rare(rng, x):
        return np.where(rng.random(len(x)) < 0.02, rng.standard_normal(len(x)), 0)

    rules = ("loo", "gcv", "kfold", "evidence", "hk", "hkb", "lw", "kibria_am", "kibria_gm", "kibria_median")
    estimators = {by: {"kind": "tuned_ridge", "by": by} for by in rules}
    estimators |= {kind: {"kind": kind} for kind in ("james_stein", "hierarchical")}
    estimators |= {kind: {"kind": kind, **KFOLD} for kind in ("lasso", "elastic_net", "forward_stepwise")}
    study = LINEAR | {
        "design": {"kind": "gaussian", "n": 12, "dim": 3},
        "truth": {"theta": [0, 0, 0], "intercept": level},
        "noise": {"kind": "function", "function": rare},
        "estimators": estimators,
    }
    found = fitted(study)
    constant = [
        replicate for replicate in range(8) if np.ptp(biasvar.draw(study, replicate)["y"].values) == 0
    ]
    assert constant
    for name in estimators:
        assert found[name]["failed"] == 0, name
        assert not found[name]["sample_estimate"][constant].any(), name
