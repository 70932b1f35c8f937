"""The `optimality` check, and the exact values of the lasso on orthogonal columns and of James-Stein."""

import numpy as np
import pytest
from oracles import assert_near, config, hard_designs, outcomes, run
from scipy import integrate, stats
from sklearn.linear_model import ElasticNet, Lasso

import biasvar
from biasvar.testing import assert_matches_theory

pytestmark = pytest.mark.filterwarnings("ignore:.*ConvergenceWarning")
RANDOM = {
    "kind": "gaussian",
    "n": 20,
    "dim": 5,
    "correlation": {"kind": "ar1", "rho": 0.9},
    "sampling": "random",
}


def solver(X, y, factor=1.0, ratio=1.0, relax=1.0, shift=0.0, dust=0.0):
    """scikit-learn at α = 0.1, with any of several mistakes."""
    model = ElasticNet(0.1 * factor, l1_ratio=ratio, tol=1e-14, max_iter=10**6).fit(X, y)
    kept, refitted = model.coef_ != 0, np.zeros(X.shape[1])
    refitted[kept] = np.linalg.lstsq(X[:, kept] - X[:, kept].mean(axis=0), y - y.mean())[0]
    coef = relax * model.coef_ + (1 - relax) * refitted + dust
    return {"coef": coef, "intercept": y.mean() - X.mean(axis=0) @ coef + shift}


@pytest.mark.parametrize("design", [RANDOM, RANDOM | {"sampling": "fixed", "n": 5}], ids=["random", "wide"])
def test_optimality_passes_right_solvers_and_fails_each_small_mistake(design):
    lasso, net = {"kind": "lasso"}, {"kind": "elastic_net", "l1_ratio": 0.5}
    cases = {
        "right": ({}, lasso, "pass"),
        "nearly_zero": ({"dust": 1e-17}, lasso, "pass"),
        "too_strong": ({"factor": 1 + 1e-6}, lasso, "fail"),
        "too_weak": ({"factor": 1 - 1e-6}, lasso, "fail"),
        "tolerated": ({"factor": 1 + 1e-6}, lasso | {"tolerance": 2e-6}, "pass"),
        "all_zero": ({"factor": 1e3}, lasso, "fail"),
        "intercept": ({"shift": 1e-5}, lasso, "fail"),
        "net": ({"ratio": 0.5}, net, "pass"),
        "other_ratio": ({"ratio": 0.50001}, net, "fail"),
        "relaxed": ({"relax": 0.4}, lasso | {"relax": 0.4}, "pass"),
        "other_relax": ({"relax": 0.4001}, lasso | {"relax": 0.4}, "fail"),
        "refitted": ({"relax": 0.0}, lasso | {"relax": 0}, "pass"),
        "too_few_columns": ({"relax": 0.0, "factor": 3.0}, lasso | {"relax": 0}, "fail"),
        "too_many_columns": ({"relax": 0.0, "factor": 0.3}, lasso | {"relax": 0}, "fail"),
    }
    estimators = {
        name: {
            "kind": "function",
            "function": solver,
            "params": params,
            "claim": {"alpha": 0.1, "intercept": True, "tolerance": 1e-9} | claim,
        }
        for name, (params, claim, _) in cases.items()
    }
    result = run(design=design, estimators=estimators, replicates=20)
    found = {name: outcomes(result, estimator=name, check="optimality") for name in cases}
    assert found == {name: {verdict} for name, (_, _, verdict) in cases.items()}


def test_a_claim_holds_scikit_learn_to_the_default_tolerance():
    def claiming(**params):
        claim = {"kind": "lasso", "alpha": [0.1, 0.01], "intercept": True}
        return {
            "kind": "sklearn",
            "class": Lasso,
            "params": params,
            "vary": {"alpha": [0.1, 0.01]},
            "claim": claim,
        }

    result = run(estimators={"tight": claiming(tol=1e-9), "stopped": claiming(max_iter=3)}, replicates=10)
    assert outcomes(result, estimator="tight", check="optimality") == {"pass"}
    assert outcomes(result, estimator="stopped", check="optimality") == {"fail"}


def test_james_stein_with_the_wrong_degrees_of_freedom_fails():
    def stein(X, y, extra):
        theta, (rss,) = np.linalg.lstsq(X, y)[:2]
        return (1 - 3 * rss / ((25 + extra) * np.sum((X @ theta) ** 2))) * theta

    entry = {"kind": "function", "function": stein, "claim": {"kind": "james_stein"}}
    estimators = {"right": entry | {"params": {"extra": 2}}, "wrong": entry | {"params": {"extra": 0}}}
    result = run(estimators=estimators, replicates=10)
    assert outcomes(result, estimator="right", check="optimality") == {"pass"}
    assert outcomes(result, estimator="wrong", check="optimality") == {"fail"}


def test_optimality_alone_makes_a_pass_and_covers_the_subsample():
    result = run(estimators={"it": {"kind": "lasso", "alpha": [0.1, 0]}}, replicates=1500, subsample=1100)
    table = biasvar.verdicts(result).query("check == 'optimality'")
    assert set(table["verdict"]) == {"pass"} and table["detail"].str.startswith("1,100 fits").all()
    assert_matches_theory(result)


def test_a_penalty_below_rounding_is_inconclusive():
    result = run(estimators={"it": {"kind": "lasso", "alpha": 1e-15}}, replicates=10)
    assert outcomes(result, check="optimality") == {"inconclusive"}


@pytest.mark.parametrize("name", hard_designs())
def test_rounding_is_never_a_failure(name, seed):
    phi, theta = hard_designs()[name]
    estimators = {"lasso": {"kind": "lasso"}, "net": {"kind": "elastic_net", "intercept": True}}
    estimators["relaxed"] = {"kind": "lasso", "relax": 0}
    if name != "wide":
        estimators["stein"] = {"kind": "james_stein", "intercept": True}
    design = {"kind": "matrix", "rows": phi.tolist()}
    result = run(
        design=design, truth={"theta": theta.tolist()}, estimators=estimators, replicates=20, seed=seed
    )
    assert "fail" not in outcomes(result)
    assert not any(result[f"estimators/{each}/failed"].any() for each in estimators)


def test_the_lassos_degrees_of_freedom_are_its_mean_nonzeros_and_stepwises_are_more_than_its_steps(seed):
    """Five comparisons at six standard errors: about 1e-8 for a false alarm."""
    estimators = {
        "lasso": {"kind": "lasso", "alpha": [0.3, 0.1, 0.03, 0.01]},
        "stepwise": {"kind": "forward_stepwise", "steps": 2},
    }
    truth = {"theta": [0.3, 0, 0, 0, 0]}
    result = run(estimators=estimators, truth=truth, metrics=["effective_df"], replicates=40_000, seed=seed)
    lasso, stepwise = result["estimators/lasso"], result["estimators/stepwise"]
    assert_near(
        lasso["effective_df"], lasso["effective_df_mcse"] + lasso["nonzero_mcse"], lasso["nonzero"].values
    )
    assert lasso["effective_df_mcse"].max() < 0.02
    assert (stepwise["effective_df"] - 6 * stepwise["effective_df_mcse"] > 2.3).all()


def orthogonal(lengths, n=12):
    """Columns that are orthogonal to each other and to a constant."""
    columns = np.column_stack([np.ones(n), np.random.default_rng(0).standard_normal((n, len(lengths)))])
    return np.linalg.qr(columns)[0][:, 1:] * lengths


def on_matrix(phi, truth, estimators, **changes):
    return run(design={"kind": "matrix", "rows": phi.tolist()}, truth=truth, estimators=estimators, **changes)


@pytest.mark.parametrize(("ratio", "relax"), [(1, 1), (0.4, 1), (1, 0.3)])
def test_exact_values_on_orthogonal_columns_match_quadrature(ratio, relax):
    lengths, theta, alpha = np.array([1, 3, 0.5, 2]), np.array([1, -0.2, 0, 1e5]), 0.05
    spec = {"kind": "lasso", "relax": relax} if ratio == 1 else {"kind": "elastic_net", "l1_ratio": ratio}
    found = on_matrix(
        orthogonal(lengths), {"theta": theta.tolist()}, {"it": spec | {"alpha": alpha}}, replicates=2
    )
    for j, (length, true) in enumerate(zip(lengths, theta, strict=True)):
        se, threshold = 0.5 / length, 12 * alpha * ratio / length**2
        scale = length**2 / (length**2 + 12 * alpha * (1 - ratio))

        def mean_of(function, se=se, threshold=threshold, true=true):
            """Of a function of the noise in least squares, and of what the penalty takes from it."""

            def integrand(z):
                b = true + se * z
                taken = relax * threshold * np.sign(b) if abs(b) > threshold else b
                return function(se * z - taken) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

            kinks = np.clip([(-threshold - true) / se, (threshold - true) / se], -11, 11)
            return integrate.quad(integrand, -12, 12, points=kinks, epsabs=1e-12, epsrel=1e-12)[0]

        shift = mean_of(lambda error: error)
        variance = scale**2 * mean_of(lambda error, shift=shift: (error - shift) ** 2)
        exact = found["estimators/it"].to_dataset().squeeze().isel(coef=j)
        np.testing.assert_allclose(exact["bias_exact"], scale * shift - (1 - scale) * true, 1e-9, 1e-8)
        np.testing.assert_allclose(exact["coef_variance_exact"], variance, 1e-9)


@pytest.mark.parametrize("size", [0, 1, 100, 1e4, 1e7])
def test_james_steins_risk_is_the_published_formula(size):
    phi = hard_designs()["tall"][0]
    theta = size * np.ones(5)
    result = on_matrix(
        phi, {"theta": theta.tolist()}, {"it": {"kind": "james_stein"}}, replicates=2, test="train"
    )
    # E[1/(3 + 2K)] for a Poisson K is ∫ t²·exp(−mean·(1 − t²)) dt over (0, 1).
    mean = np.sum((phi @ theta) ** 2) / (2 * 0.25)
    start = max(1 - 30 / max(mean, 1), 0)
    inverse = (
        integrate.quad(lambda t: t * t * np.exp(-mean * (1 - t * t)), start, 1)[0]
        if mean < 1e7
        else 0.5 / mean
    )
    risk = 0.25 * (5 - 9 * 20 / 22 * inverse)
    np.testing.assert_allclose(result["estimators/it/pred_error_exact"], 0.25 + risk / 25, rtol=1e-12)


METRICS = ["effective_df", "nonzero", "true_positives", "false_positives", "f1"]
EXACT = [*METRICS, "selection_rate", "bias", "coef_variance", "bias2", "variance", "mse", "norm2"]
EXACT += ["pred_bias2", "pred_variance", "pred_error", "train_error"]


@pytest.mark.parametrize("free", [False, True], ids=["", "intercept"])
def test_the_simulation_agrees_with_every_exact_value(free, seed):
    """About 250 comparisons at six standard errors: under 1e-5 for a false alarm, allowing for skew."""
    phi = orthogonal(np.array([1, 3, 0.5, 2, 1, 1, 1.5, 1, 2, 1]), n=16) + (0.7 if free else 0)
    estimators = {
        "lasso": {"kind": "lasso", "alpha": 0.03},
        "relaxed": {"kind": "lasso", "alpha": 0.03, "relax": 0.2},
        "net": {"kind": "elastic_net", "alpha": 0.05},
        "stein": {"kind": "james_stein"},
        "positive": {"kind": "james_stein", "positive": True},
    }
    truth = {"theta": [0.6, -0.2, 0.5] + [0] * 7} | ({"intercept": 2} if free else {})
    test = {"rows": np.random.default_rng(1).standard_normal((4, 10)).tolist()}
    result = on_matrix(phi, truth, estimators, metrics=METRICS, test=test, replicates=60_000, seed=seed)
    for name in estimators:
        found = result[f"estimators/{name}"]
        for metric in EXACT if name != "stein" else set(EXACT) - {"selection_rate"}:
            assert found[f"{metric}_exact"].notnull().all(), (name, metric)
            assert_near(found[metric], found[f"{metric}_mcse"], found[f"{metric}_exact"].values)
        spread = np.sqrt(found["coef_variance_exact"].values.ravel())
        gaps = (found["covariance"] - found["covariance_exact"]).values.reshape(10, 10) / np.outer(
            spread, spread
        )
        assert np.abs(gaps).max() < stats.norm.isf(1e-9) * np.sqrt(12 / 60_000)  # for a kurtosis up to 13


@pytest.mark.parametrize(
    "changes",
    [
        {"design": config()["design"]},
        {"noise": {"sigma": 1, "rho": 0.5}},
        {"noise": {"sigma": 1, "kind": "laplace"}},
    ],
    ids=["correlated columns", "correlated noise", "other noise"],
)
def test_there_is_no_exact_value_where_the_formula_does_not_hold(changes):
    design = {"kind": "matrix", "rows": orthogonal(np.ones(5)).tolist()}
    result = run(**{"design": design, "estimators": {"it": {"kind": "lasso"}}, "replicates": 2} | changes)
    assert result["estimators/it/mse_exact"].isnull().all()
