"""Random designs and sweeps."""

import numpy as np
import pytest
from oracles import THETA, assert_near, assert_same_bits, config, outcomes, run

import biasvar

OLS = {"ols": {"kind": "ols"}}


def random_rows(n, dim, **more):
    return {"kind": "gaussian", "n": n, "dim": dim, "sampling": "random", **more}


@pytest.mark.parametrize("free", [0, 1])
def test_ols_on_gaussian_rows_has_the_inverse_wishart_mean(free, seed):
    design = random_rows(30, 5, correlation={"kind": "equal", "rho": 0.6})
    result = run(seed=seed, design=design, truth={"theta": THETA} | ({"intercept": 4} if free else {}))
    ols, expected = result["estimators/ols"], 0.25 * np.linalg.inv(0.6 + 0.4 * np.eye(5)) / (24 - free)
    np.testing.assert_allclose(ols["covariance_exact"], expected)
    for metric in ("variance", "mse", "pred_variance", "pred_error", "train_error", "norm2"):
        assert_near(ols[metric], ols[f"{metric}_mcse"], float(ols[f"{metric}_exact"]))
    assert result["estimators/ridge/mse_exact"].isnull().all()
    assert outcomes(result) == {"pass"}


def test_double_descent_follows_belkin_hsu_and_xu(seed):
    counts, n = np.array([5, 19, 20, 21, 22, 50]), 20
    result = run(
        seed=seed,
        replicates=1000,
        design=random_rows(n, 60),
        features={"kind": "subset"},
        truth={"theta": "equal", "space": "inputs"},
        estimators=OLS,
        sweep={"features.count": counts},
    )
    ols, left = result["estimators/ols"], 0.25 + 1 - counts / 60
    beyond = [
        count / 60 * (1 - n / count) + u * (1 + n / (count - n - 1))
        for count, u in zip(counts[4:], left[4:], strict=True)
    ]
    expected = np.array([left[0] * (1 + 5 / 14), np.inf, np.inf, np.inf, *beyond])
    np.testing.assert_allclose(ols["pred_error_exact"], expected)
    assert_near(ols["pred_error"][[0, -1]], ols["pred_error_mcse"][[0, -1]], expected[[0, -1]])
    assert ols["note"].values[1:5].tolist() == ["infinite mean"] * 3 + ["heavy tails"]
    assert ols["pred_error_mcse"][1:5].isnull().all()
    assert "fail" not in outcomes(result)
    assert len(biasvar.summary(result).query("metric == 'pred_error_median'")) == 6


def test_conditional_theory_agrees_with_simulation_and_includes_the_spread_of_the_bias(seed):
    estimators, truth = {"ridge": {"kind": "ridge", "alpha": 10}}, {"theta": "equal", "norm": 5}
    ridge = run(seed=seed, design=random_rows(10, 5), truth=truth, estimators=estimators)["estimators/ridge"]
    for metric in ("bias2", "variance", "pred_error"):
        error = ridge[f"{metric}_mcse"] + ridge[f"{metric}_conditional_mcse"]
        assert_near(ridge[metric], error, ridge[f"{metric}_conditional"].values)
    # The mean of V(λ|Φ) alone is at most pσ²/(4α).
    assert ridge["variance_conditional"] > 10 * 5 * 0.25 / 40


@pytest.mark.parametrize(("p", "published"), [(10, 0.414214), (20, 0.618034), (40, 0.780776)])
def test_the_isotropic_limit_has_the_published_risk(p, published):
    estimators = {"ridge": {"kind": "ridge", "alpha": p}}
    result = run(
        replicates=2,
        design=random_rows(20, p),
        truth={"theta": "equal"},
        noise={"sigma": 1},
        estimators=estimators,
    )
    assert result["estimators/ridge/mse_limit"].item() == pytest.approx(published, abs=1e-6)


@pytest.mark.slow
def test_heavy_tails_are_noticed_and_raise_no_alarm(seed):
    result = run(
        seed=seed,
        replicates=20_000,
        design={"kind": "uniform", "n": 30, "sampling": "random"},
        features={"kind": "polynomial"},
        truth={"function": "sin(2*pi*x)"},
        estimators=OLS,
        sweep={"features.degree": [0, 9]},
    )
    assert result["estimators/ols/note"].values.tolist() == ["", "heavy tails"]
    assert outcomes(result) == {"pass"}


def test_noise_without_a_fourth_moment_has_no_standard_error_for_losses(seed):
    result = run(seed=seed, noise={"sigma": 0.5, "kind": "student", "df": 3})
    assert result["estimators/ols/mse_mcse"].isnull()
    assert result["estimators/ols/note"] == "heavy tails"
    assert "fail" not in outcomes(result)


def test_a_cell_is_the_same_alone_and_in_any_sweep():
    alone = run(noise={"sigma": 2}, design=config()["design"] | {"n": 20})["estimators/ridge"]
    for sweep in ({"design.n": [20, 50], "noise.sigma": [0.5, 2]}, {"noise.sigma": [2], "design.n": [9, 20]}):
        cell = run(sweep=sweep)["estimators/ridge"].dataset.sel({"design.n": 20, "noise.sigma": 2})
        for name in alone.data_vars:
            np.testing.assert_array_equal(cell[name], alone[name], err_msg=name)


def test_cells_share_their_raw_draws():
    settings = config(sweep={"noise.sigma": [0.5, 2], "design.correlation.rho": [0, 0.9]})
    first, second = (
        biasvar.draw(settings, 7, cell={"noise.sigma": sigma, "design.correlation.rho": rho})
        for sigma, rho in ((0.5, 0), (2, 0.9))
    )
    np.testing.assert_allclose(4 * (first["y"] - first["truth"]), second["y"] - second["truth"])
    np.testing.assert_array_equal(first["x"][:, 0], second["x"][:, 0])


def test_cells_may_differ_in_p_and_in_their_default_grid(seed):
    sweep = {"design.dim": {"log": [1, 4], "num": 5}, "truth.theta": ["equal", "top_eigenvector"]}
    result = run(seed=seed, estimators={"ridge": {"kind": "ridge"}}, sweep=sweep)
    ridge = result["estimators/ridge"]
    assert ridge["mse"].sizes == {"design.dim": 4, "truth.theta": 2, "point": 50}
    assert ridge["bias"].notnull().sum("coef")[:, 0, 0].values.tolist() == [1, 2, 3, 4]
    assert outcomes(result) == {"pass"}


def test_a_swept_kind_takes_only_its_own_keys():
    noise, sweep = {"sigma": 0.5, "df": 7}, {"noise.kind": ["gaussian", "student"]}
    result = run(replicates=10, noise=noise, sweep=sweep)
    assert result["noise.kind"].values.tolist() == ["gaussian", "student"]


def test_one_budget_covers_the_sweep():
    checks = run(replicates=10, sweep={"noise.sigma": [1, 2, 3]})["checks"]
    # `same_fit` needs no share. `noise` has one for each path value, and so as many as `same_fit` has rows.
    shares = (checks["check"] != "noise").sum().item()
    assert checks.attrs["level"] * shares == pytest.approx(1e-6)


@pytest.mark.slow
def test_worker_processes_give_the_same_bits():
    settings = config(replicates=100, sweep={"noise.sigma": {"log": [0.1, 10], "num": 24}})
    assert_same_bits(biasvar.run(settings, jobs=1), biasvar.run(settings, jobs=2))


def test_every_cell_is_validated_before_any_runs():
    calls = []
    with pytest.raises(biasvar.InputError, match=r"has 5 entries, but there are 6.*design\.dim = 6"):
        biasvar.run(config(sweep={"design.dim": [5, 6]}), progress=lambda *done: calls.append(done))
    assert not calls


def test_a_rules_rare_large_losses_are_no_heavy_tail(seed):
    """On a fixed design the variance exists. Alarms falsely if one of 5,000 losses outweighs the rest: below 1e-6."""
    design = {"kind": "gaussian", "n": 30, "dim": 4, "correlation": {"kind": "equal", "rho": 0.98}}
    estimators = {"it": {"kind": "tuned_ridge", "by": "kibria_gm"}}
    result = run(
        seed=seed,
        problem_seed=1,
        replicates=5000,
        design=design,
        truth={"theta": "top_eigenvector"},
        estimators=estimators,
    )
    assert result["estimators/it/note"] == ""


@pytest.mark.parametrize(
    "changes",
    [
        {"estimators": {"it": {"kind": "pcr", "components": 5}}},
        {"estimators": {"it": {"kind": "tikhonov", "alpha": 0, "matrix": np.eye(5)}}},
        {"truth": {"function": "x1"}},
        {"design": random_rows(6, 5, kind="uniform")},
    ],
)
def test_least_squares_by_any_name_has_no_mean_near_p_equal_n(changes):
    result = run(**{"replicates": 5, "design": random_rows(6, 5), "estimators": {"it": OLS["ols"]}} | changes)
    assert result["estimators/it/note"].item() == "infinite mean"
    assert result["estimators/it/pred_error_exact"].item() == np.inf


def test_noise_that_vanishes_with_the_input_keeps_the_mean_finite(seed):
    noise = {"sigma": 0.5, "scale": "x"}
    ols = run(seed=seed, design=random_rows(2, 1), truth={"theta": [1]}, noise=noise, estimators=OLS)[
        "estimators/ols"
    ]
    assert ols["mse_exact"].isnull()
    assert_near(ols["mse"], ols["mse_mcse"], 0.25 * 3 / 4)  # σ²·E[cos⁴ + sin⁴]
