"""Exact values for binomial and Poisson responses, against hand-checked figures and against brute force."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

import biasvar

FIRTH = Path(__file__).parents[2] / "configs" / "firth.yaml"


def run(config, **overrides):
    return biasvar.run(config, overrides={"replicates": 20} | overrides, jobs=1)


def exact(result, estimator, metric):
    return result[f"estimators/{estimator}"][f"{metric}_exact"].values.squeeze()


def test_five_points():
    result = run(FIRTH)
    for name, mean, mse in (("firth", 0.464910, 0.363453), ("ridge", 0.372968, 0.230511)):
        assert exact(result, name, "bias") + 0.5 == pytest.approx(mean, abs=1e-6)
        assert exact(result, name, "mse") == pytest.approx(mse, abs=1e-6)
        assert exact(result, name, "separation") == 0
    assert exact(result, "mle", "separation") == pytest.approx(0.217384, abs=1e-6)


def test_a_difference_is_exact_only_where_both_estimates_always_exist():
    result = run(FIRTH, baseline="firth")
    assert exact(result, "ridge", "mse_diff") == pytest.approx(0.230511 - 0.363453, abs=2e-6)
    assert np.isnan(exact(result, "mle", "mse_diff"))


@pytest.mark.parametrize("name", ["ridge", "lasso", "elastic_net"])
def test_penalised_fits_against_every_response(name):
    x = np.array([[0.3, 1], [-1.1, 0], [0.8, 1], [2, -1], [0.3, 1]])
    spec, l1, l2 = {
        "ridge": ({"alpha": 0.7}, 0, 0.7),
        "lasso": ({"alpha": 0.07}, 0.35, 0),
        "elastic_net": ({"alpha": 0.1, "l1_ratio": 0.4}, 0.2, 0.3),
    }[name]
    true = special.expit(0.2 + x @ [0.5, -1])

    def fit(y):
        def objective(v):  # θ is the difference of two nonnegative parts
            theta = v[1:3] - v[3:]
            eta = v[0] + x @ theta
            residual = special.expit(eta) - y
            slope = x.T @ residual + l2 * theta
            value = np.sum(np.logaddexp(0, eta) - y * eta) + l1 * v[1:].sum() + l2 * theta @ theta / 2
            return value, np.r_[residual.sum(), slope + l1, l1 - slope]

        bounds, options = [(None, None)] + [(0, None)] * 4, {"ftol": 1e-15, "gtol": 1e-10}
        v = optimize.minimize(objective, np.zeros(5), jac=True, bounds=bounds, options=options).x
        return v[0], *(v[1:3] - v[3:])

    ys = np.array(list(itertools.product([0, 1], repeat=5)))[1:-1]  # with one class there is no intercept
    chances, fits = stats.bernoulli.pmf(ys, true).prod(axis=1), np.array([fit(y) for y in ys])
    fitted = special.expit(fits[:, :1] + fits[:, 1:] @ x.T)
    values = {
        "bias": fits[:, 1:] - [0.5, -1],
        "log_loss": -np.mean(true * np.log(fitted) + (1 - true) * np.log1p(-fitted), axis=1),
        "pred_error": np.mean((fitted - true) ** 2 + true * (1 - true), axis=1),
        "train_error": -stats.bernoulli.logpmf(ys, fitted).mean(axis=1),
    }
    result = run(
        {
            "family": "binomial",
            "design": {"kind": "matrix", "rows": x.tolist()},
            "truth": {"theta": [0.5, -1], "intercept": 0.2},
            "estimators": {"fit": {"kind": name, **spec}},
        }
    )
    assert exact(result, "fit", "separation") == pytest.approx(1 - chances.sum(), rel=1e-10)
    for metric, each in values.items():
        assert exact(result, "fit", metric) == pytest.approx(chances @ each / chances.sum(), abs=1e-6)


def test_two_groups_of_counts():
    """The slope is the log of a ratio of rates, and Firth's adds ½ to each group's count."""
    result = run(
        {
            "family": {"kind": "poisson", "exposure": "1 + x"},
            "design": {"kind": "matrix", "rows": [[0], [0], [1], [1], [1]]},
            "truth": {"theta": [-0.4], "intercept": 0.1},
            "estimators": {"mle": {"kind": "mle"}, "firth": {"kind": "firth"}},
        }
    )
    k, first, second = np.arange(80), stats.poisson(2 * np.exp(0.1)), stats.poisson(6 * np.exp(-0.3))
    assert exact(result, "mle", "separation") == pytest.approx(1 - first.sf(0) * second.sf(0), rel=1e-10)
    mean = (second.pmf(k) - first.pmf(k)) @ np.log(k + 0.5) - np.log(3)
    assert exact(result, "firth", "bias") == pytest.approx(mean + 0.4, abs=1e-10)
    mean = (second.pmf(k[1:]) / second.sf(0) - first.pmf(k[1:]) / first.sf(0)) @ np.log(k[1:]) - np.log(3)
    assert exact(result, "mle", "bias") == pytest.approx(mean + 0.4, abs=1e-10)


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        ({"kind": "gaussian", "n": 40, "dim": 2}, "too many outcomes"),
        ({"kind": "gaussian", "n": 10, "dim": 2, "sampling": "random"}, "random design"),
        ({"kind": "matrix", "rows": [[1, 2], [2, 4], [-1, -2]]}, "dependent"),
    ],
)
def test_elsewhere_nothing_is_exact(design, reason):
    estimators = {"firth": {"kind": "firth"}}
    result = run(
        {"family": "binomial", "design": design, "truth": {"theta": [1, 0]}, "estimators": estimators}
    )
    rows = biasvar.verdicts(result).set_index("check")
    assert set(rows.index) == {"exact_law", "optimality", "responses"}
    assert rows.loc["exact_law", "verdict"] == "no theory" and reason in rows.loc["exact_law", "detail"]
    assert rows.loc["optimality", "verdict"] == "pass"
    assert biasvar.summary(result)["exact"].isna().all()


def test_a_minimum_that_rounding_decides_has_no_exact_value():
    design, ridge = {"kind": "matrix", "rows": [[1e6]]}, {"kind": "ridge", "alpha": 1e-8}
    result = run(
        {"family": "binomial", "design": design, "truth": {"theta": [0]}, "estimators": {"r": ridge}}
    )
    assert np.isnan(exact(result, "r", "norm2")) and not (result["checks/verdict"] == "fail").any()
