"""`tune` by AIC, BIC, Cp and GCV, and the metrics of an estimator's own error estimate, against plain loops."""

import numpy as np
import pytest
from oracles import THETA, assert_near, config, outcomes, run
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss

import biasvar

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

ALPHAS, N = [0.01, 0.1, 0.3, 1, 3], 30
ROUGHNESS = np.diff(np.eye(5), axis=0).T @ np.diff(np.eye(5), axis=0)


def centred(data):
    return data["phi"].values - data["phi"].values.mean(axis=0), data["y"].values - data["y"].values.mean()


def smoother(X, y, alpha, penalty):
    hat = X @ np.linalg.solve(X.T @ X + alpha * penalty, X.T)
    return np.sum((y - hat @ y) ** 2), 1 + np.trace(hat)


def net(X, y, alpha, ratio):
    coef = ElasticNet(alpha=alpha, l1_ratio=ratio, tol=1e-13, max_iter=10**5).fit(X, y).coef_
    used = X[:, coef != 0]
    trace = smoother(used, y, N * alpha * (1 - ratio), np.eye(used.shape[1]))[1]
    return np.sum((y - X @ coef) ** 2), trace


def ridge_with_df(X, y, alpha):
    inverse = np.linalg.inv(X.T @ X + alpha * np.eye(5))
    return {"coef": inverse @ X.T @ y, "df": np.trace(inverse @ X.T @ X)}


PATHS = {
    "ridge": ({"kind": "ridge"}, lambda X, y, a: smoother(X, y, a, np.eye(5))),
    "scaled": ({"kind": "ridge", "standardize": True}, lambda X, y, a: smoother(X, y, a, np.diag(X.var(0)))),
    "tikhonov": ({"kind": "tikhonov", "matrix": ROUGHNESS}, lambda X, y, a: smoother(X, y, a, ROUGHNESS)),
    "lasso": ({"kind": "lasso"}, lambda X, y, a: net(X, y, a, 1)),
    "net": ({"kind": "elastic_net", "l1_ratio": 0.3}, lambda X, y, a: net(X, y, a, 0.3)),
}


@pytest.mark.parametrize(
    ("by", "sampling"), [("aic", "fixed"), ("bic", "random"), ("cp", "random"), ("gcv", "fixed")]
)
def test_each_criterion_is_its_formula(by, sampling):
    estimators = {name: entry | {"alpha": ALPHAS} for name, (entry, _) in PATHS.items()}
    estimators["mine"] = {"kind": "function", "function": ridge_with_df, "vary": {"alpha": ALPHAS}}
    settings = config(
        design={"kind": "gaussian", "n": N, "dim": 5, "sampling": sampling},
        truth={"theta": THETA, "intercept": 2},
        replicates=4,
        estimators={name: entry | {"tune": {"by": by}} for name, entry in estimators.items()},
    )
    result = biasvar.run(settings, jobs=1)
    X, y = centred(biasvar.draw(settings, 3))
    variance = np.linalg.lstsq(X, y)[1][0] / (N - 6)
    for name in estimators:
        rss, df = np.array([PATHS.get(name, PATHS["ridge"])[1](X, y, alpha) for alpha in ALPHAS]).T
        expected = {
            "aic": N * np.log(rss / N) + 2 * df,
            "bic": N * np.log(rss / N) + np.log(N) * df,
            "cp": rss + 2 * variance * df,
            "gcv": N * rss / (N - df) ** 2,
        }[by]
        found = result[f"estimators/{name}"]
        np.testing.assert_allclose(found["criterion"][3], expected, rtol=1e-7, err_msg=name)
        assert found["sample_alpha"][3] == ALPHAS[expected.argmin()]


def test_gcv_of_neighbours_has_n_over_k_degrees_of_freedom_and_never_interpolates():
    settings = config(
        replicates=4, estimators={"knn": {"kind": "knn", "neighbors": [1, 2, 5], "tune": {"by": "gcv"}}}
    )
    data = biasvar.draw(settings, 0)
    X, y = data["phi"].values, data["y"].values
    order = np.linalg.norm(X[:, None] - X, axis=-1).argsort(axis=1)
    expected = [np.mean((y - y[order[:, :k]].mean(axis=1)) ** 2) / (1 - 1 / k) ** 2 for k in (2, 5)]
    np.testing.assert_allclose(
        biasvar.run(settings, jobs=1)["estimators/knn/criterion"][0], [np.inf, *expected]
    )


@pytest.mark.parametrize(
    ("changes", "entry", "message"),
    [
        ({}, {"kind": "constrained", "t": [1, 2], "tune": {"by": "aic"}}, "degrees of freedom"),
        (
            {"design": {"kind": "gaussian", "n": 5, "dim": 5}},
            {"kind": "ridge", "tune": {"by": "bic"}},
            "rows to spare",
        ),
        ({}, {"kind": "knn", "tune": {"by": "cp"}}, "needs coefficients"),
        ({}, {"kind": "ridge", "tune": {"by": "aic", "rule": "one_se"}}, "applies to by: kfold"),
        ({"metrics": ["cv_error"]}, {"kind": "ridge", "tune": {"by": "oracle"}}, "estimates its own error"),
    ],
)
def test_what_has_no_meaning_is_refused(changes, entry, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(estimators={"mine": entry}, **changes)


def test_optimism_is_twice_the_trace_and_cp_is_unbiased_for_least_squares():
    ridge = {"kind": "ridge", "alpha": [0, 5, 50], "tune": {"by": "cp", "rule": "none"}}
    result = run(estimators={"ridge": ridge}, metrics=["optimism", "cv_error_gap"], test="train")
    found, power = result["estimators/ridge"], np.linalg.svd(result["problem/phi"], compute_uv=False) ** 2
    expected = [2 * 0.5**2 * np.sum(power / (power + alpha)) / N for alpha in ridge["alpha"]]
    np.testing.assert_allclose(found["optimism_exact"], expected)
    np.testing.assert_allclose(found["pred_error_exact"] - found["train_error_exact"], expected)
    assert_near(found["optimism"], found["optimism_mcse"], expected)
    assert_near(found["cv_error_gap"], found["cv_error_gap_mcse"], 0)
    np.testing.assert_allclose(found["cv_error_gap"], found["cv_error"] - found["pred_error"], atol=1e-12)
    assert "fail" not in outcomes(result)


def test_cv_error_is_the_score_of_the_chosen_fit():
    estimators = {
        "folds": {"kind": "ridge", "alpha": ALPHAS, "tune": {"by": "kfold", "folds": N}},
        "shortcut": {"kind": "tuned_ridge", "alpha": ALPHAS, "by": "loo"},
    }
    settings = config(replicates=4, estimators=estimators, metrics=["cv_error", "cv_error_gap"])
    result, data = biasvar.run(settings, jobs=1), biasvar.draw(settings, 2)
    X, y = data["phi"].values, data["y"].values

    def left_out(row, alpha):
        return y[row] - X[row] @ ridge_with_df(np.delete(X, row, 0), np.delete(y, row), alpha)["coef"]

    least = min(np.mean([left_out(row, alpha) ** 2 for row in range(N)]) for alpha in ALPHAS)
    for name in estimators:
        found = result[f"estimators/{name}"]
        np.testing.assert_allclose(found["sample_cv_error"][2], least)
        np.testing.assert_allclose(found["sample_cv_error_gap"][2], least - found["sample_pred_error"][2])


def family_config(family, estimators, **changes):
    design, truth = {"kind": "gaussian", "n": 60, "dim": 3}, {"theta": [0.8, -0.4, 0], "intercept": 0.3}
    return {
        "family": family,
        "design": design,
        "truth": truth,
        "replicates": 4,
        "estimators": estimators,
    } | changes


def test_aic_of_logistic_ridge_is_the_deviance_plus_twice_the_trace():
    ridge = {"kind": "ridge", "alpha": ALPHAS, "standardize": True, "tune": {"by": "aic"}}
    settings = family_config("binomial", {"ridge": ridge})
    data = biasvar.draw(settings, 1)
    X, y, expected = centred(data)[0] / data["phi"].values.std(axis=0), data["y"].values, []
    for alpha in ALPHAS:
        p = (
            LogisticRegression(C=1 / alpha, solver="newton-cholesky", tol=1e-12)
            .fit(X, y)
            .predict_proba(X)[:, 1]
        )
        columns = np.column_stack([np.ones(60), X])
        information = columns.T * (p * (1 - p)) @ columns
        df = np.trace(np.linalg.solve(information + alpha * np.diag([0, 1, 1, 1]), information))
        expected.append(2 * log_loss(y, p, normalize=False) + 2 * df)
    np.testing.assert_allclose(biasvar.run(settings, jobs=1)["estimators/ridge/criterion"][1], expected)


@pytest.mark.parametrize("family", ["binomial", {"kind": "poisson", "exposure": "2 + x1**2"}])
def test_optimism_and_the_gap_are_in_log_loss_under_another_family(family):
    lasso = {"kind": "adaptive_lasso", "alpha": [0.01, 0.05], "tune": {"by": "kfold", "folds": 3}}
    changes = {"replicates": 300, "test": "train", "metrics": ["optimism", "cv_error", "cv_error_gap"]}
    estimators = {"ridge": {"kind": "ridge", "alpha": [1, 10]}, "lasso": lasso}
    found = biasvar.run(family_config(family, estimators, **changes), jobs=1)["estimators"]
    ridge, lasso = found["ridge"], found["lasso"]
    mcse = ridge["optimism_mcse"] + ridge["train_error_mcse"] + ridge["log_loss_mcse"]
    assert_near(ridge["optimism"], mcse, (ridge["log_loss"] - ridge["train_error"]).values)
    np.testing.assert_allclose(lasso["cv_error_gap"], lasso["cv_error"] - lasso["log_loss"])


def test_the_adaptive_lasso_meets_its_conditions_on_counts():
    entry = {"kind": "adaptive_lasso", "alpha": 0.1, "gamma": 2}
    settings = family_config("poisson", {"it": entry})
    data, found = biasvar.draw(settings, 2), biasvar.run(settings, jobs=1)["estimators/it"]
    X, y, theta = data["phi"].values, data["y"].values, found["sample_estimate"].values[2, 0]
    first = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y).coef_
    mean = np.exp(X @ theta) * y.sum() / np.exp(X @ theta).sum()
    gradient = X.T @ (y - mean) / 60 * first**2 / 0.1
    assert theta.any() and np.all(np.abs(gradient[theta == 0]) < 1)
    np.testing.assert_allclose(gradient[theta != 0], np.sign(theta[theta != 0]), rtol=1e-6)
