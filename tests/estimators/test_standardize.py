"""`standardize` and the adaptive lasso, against scikit-learn and the literal formulas."""

import numpy as np
import pytest
from oracles import config, outcomes
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import biasvar

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

SCALES, ALPHAS = np.array([100, 1, 0.01, 5, 1]), [0.02, 0.1, 0.5, 3]
TIGHT = {"tol": 1e-13, "max_iter": 10**5}


def rows(rng, n):
    return (rng.standard_normal((n, 5)) + rng.standard_normal((n, 1)) + 2) * SCALES


def settings_of(estimators, sampling="fixed", n=24, **changes):
    design = {"kind": "function", "function": rows, "n": n, "sampling": sampling}
    truth = {"theta": ([1, -2, 0.5, 0, 0] / SCALES).tolist(), "intercept": 3}
    return config(**{"design": design, "truth": truth, "replicates": 4, "estimators": estimators} | changes)


def standardized(model, X, y):
    scaler = StandardScaler().fit(X)
    coef = model.fit(scaler.transform(X), y).coef_ / scaler.scale_
    return {"coef": coef, "intercept": model.intercept_ - scaler.mean_ @ coef}


def scaled_ridge(X, y, alpha):
    return standardized(Ridge(alpha), X, y)


def scaled_net(X, y, alpha):
    return standardized(ElasticNet(alpha, l1_ratio=0.5, **TIGHT), X, y)


def adaptive(X, y, alpha, gamma=1):
    weights = np.abs(LinearRegression().fit(X, y).coef_) ** gamma
    lasso = Lasso(alpha, **TIGHT).fit(X * weights, y)
    return {"coef": lasso.coef_ * weights, "intercept": lasso.intercept_}


@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize(
    ("entry", "function"),
    [
        ({"kind": "ridge", "standardize": True}, scaled_ridge),
        ({"kind": "elastic_net", "standardize": True}, scaled_net),
        ({"kind": "adaptive_lasso"}, adaptive),
    ],
)
def test_each_fit_and_each_fold_is_that_of_a_plain_function(entry, function, sampling):
    paths = {
        "ours": entry | {"alpha": ALPHAS},
        "theirs": {"kind": "function", "function": function, "vary": {"alpha": ALPHAS}},
    }
    tuned = {f"{name}_tuned": path | {"tune": {"by": "kfold", "folds": 3}} for name, path in paths.items()}
    found = biasvar.run(settings_of(paths | tuned, sampling), jobs=1)["estimators"]
    for variable in ("/sample_estimate", "/train_error", "_tuned/sample_estimate", "_tuned/criterion"):
        np.testing.assert_allclose(
            found["ours" + variable], found["theirs" + variable], rtol=1e-6, atol=1e-10
        )


def test_tuned_ridge_scales_each_of_its_own_folds():
    common = {"alpha": ALPHAS, "standardize": True}
    estimators = {
        "own": {"kind": "tuned_ridge", "by": "kfold"} | common,
        "wrapped": {"kind": "ridge", "tune": {"by": "kfold"}} | common,
    }
    found = biasvar.run(settings_of(estimators), jobs=1)["estimators"]
    for variable in ("criterion", "candidate_mse_exact", "sample_estimate"):
        np.testing.assert_allclose(found["own"][variable], found["wrapped"][variable])


@pytest.mark.parametrize("n", [24, 4])
def test_the_exact_values_are_those_of_the_literal_formula(n):
    settings = settings_of({"ridge": {"kind": "ridge", "alpha": 2, "standardize": True}}, n=n)
    result = biasvar.run(settings, jobs=1)
    X = result["problem/phi"].values - result["problem/phi"].values.mean(axis=0)
    operator, theta = np.linalg.solve(X.T @ X + 2 * np.diag(X.var(axis=0)), X.T), settings["truth"]["theta"]
    found = result["estimators/ridge"]
    np.testing.assert_allclose(found["bias_exact"][0], operator @ X @ theta - theta)
    np.testing.assert_allclose(found["covariance_exact"][0], 0.5**2 * operator @ operator.T)


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_standardized_fits_get_verdicts_that_can_fail(sampling):
    """A correct estimator fails by chance with probability at most 1e-6."""
    claim = {"kind": "ridge", "alpha": 3, "standardize": True}
    estimators = {kind: {"kind": kind, "standardize": True} for kind in ("ridge", "liu", "lasso")} | {
        "pcr": {"kind": "pcr", "components": [2, 5], "standardize": True, "interval": "classical"},
        "pipeline": {"kind": "sklearn", "class": make_pipeline(StandardScaler(), Ridge(3)), "claim": claim},
        "unscaled": {"kind": "sklearn", "class": Ridge(3), "claim": claim},
        "unscaled_lasso": {
            "kind": "sklearn",
            "class": Lasso(0.1, **TIGHT),
            "claim": claim | {"kind": "lasso", "alpha": 0.1},
        },
    }
    result = biasvar.run(settings_of(estimators, sampling, replicates=40), jobs=1)
    for name in estimators:
        verdicts = outcomes(result, estimator=name)
        assert ("fail" in verdicts) == name.startswith("unscaled"), name
        assert verdicts & {"pass", "fail"}, name


@pytest.mark.parametrize(
    "entry",
    [
        {"kind": "lasso", "tune": {"by": "bic"}},
        {"kind": "adaptive_lasso", "gamma": 2, "first": "ridge", "tune": {"by": "kfold"}},
        {"kind": "hierarchical"},
    ],
)
def test_a_standardized_fit_does_not_depend_on_the_units(entry):
    X, found = rows(np.random.default_rng(0), 20), []
    for units in (np.ones(5), SCALES):
        design, truth = {"kind": "matrix", "rows": X / units}, {"theta": (units / SCALES).tolist()}
        settings = config(
            design=design, truth=truth, replicates=4, estimators={"it": entry | {"standardize": True}}
        )
        found.append(biasvar.run(settings, jobs=1)["estimators/it/sample_estimate"] / units)
    np.testing.assert_allclose(*found, rtol=1e-7)


def test_the_adaptive_lasso_needs_ridge_first_on_a_wide_design():
    with pytest.raises(biasvar.InputError, match="Use first: ridge"):
        biasvar.run(settings_of({"it": {"kind": "adaptive_lasso"}}, n=5))
    result = biasvar.run(settings_of({"it": {"kind": "adaptive_lasso", "first": "ridge"}}, n=5), jobs=1)
    nonzero = result["estimators/it/nonzero"]
    assert nonzero[0] == 0 and nonzero[-1] > 1


def test_the_adaptive_lasso_fits_the_data_of_a_function():
    def data(rng):
        X = rows(rng, 20)
        return {"X": X, "y": X[:, 1] + rng.standard_normal(20)}

    estimators = {
        "ours": {"kind": "adaptive_lasso", "alpha": 0.1, "intercept": True},
        "theirs": {"kind": "function", "function": adaptive, "params": {"alpha": 0.1}},
    }
    found = biasvar.run({"data": {"function": data}, "replicates": 4, "estimators": estimators}, jobs=1)
    np.testing.assert_allclose(
        found["estimators/ours/train_error"][0], found["estimators/theirs/train_error"]
    )
