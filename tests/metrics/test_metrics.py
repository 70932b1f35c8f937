"""The engine's accumulated metrics, against a plain NumPy study of the very same data sets."""

import numpy as np
import pytest
from oracles import THETA, assert_near, assert_same_bits, config, run
from scipy import stats

import biasvar
from biasvar._metrics.accumulators import Moments, Scatter
from biasvar._metrics.quantiles import FirstValues


@pytest.mark.parametrize(
    ("dim", "penalties", "sampling"),
    [(5, 9, "fixed"), (5, 2, "fixed"), (20, 9, "fixed"), (20, 2, "fixed"), (5, 9, "random")],
)
@pytest.mark.parametrize("free", [False, True])
def test_every_metric_matches_a_plain_loop(dim, penalties, sampling, free):
    """The sizes reach each of the engine's ways to form the losses."""
    count, alphas, rows = (
        70,
        np.geomspace(0.1, 50, penalties),
        np.random.default_rng(0).normal(size=(7, dim)),
    )
    settings = config(
        replicates=count,
        design={"kind": "uniform", "n": 40, "dim": dim, "sampling": sampling},
        truth={"theta": "random", "norm": 3} | ({"intercept": 2} if free else {}),
        test={"rows": rows},
        estimators={"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": alphas}},
    )
    experiment, estimates, training = biasvar.Experiment(**settings), [], []
    for replicate in range(count):
        data = biasvar.draw(experiment, replicate)
        design, y = np.column_stack([np.full(40, free), data["phi"]]), data["y"].values
        penalty = np.diag([0.0] + [1] * dim)
        fits = np.array(
            [np.linalg.pinv(design.T @ design + a * penalty) @ design.T @ y for a in (0, *alphas)]
        )
        estimates.append(fits)
        training.append(np.mean((fits @ design.T - y) ** 2, axis=1))
    estimates = np.array(estimates)
    errors = estimates - np.r_[2 * free, data["theta0"]]
    spaces = {"": errors[..., 1:], "pred_": errors @ np.column_stack([np.ones(7), rows]).T / np.sqrt(7)}
    losses = {"mse": np.sum(spaces[""] ** 2, -1), "pred_error": np.sum(spaces["pred_"] ** 2, -1) + 0.25}
    losses |= {f"{name}_diff": values - values[:, :1] for name, values in losses.items()}
    losses |= {"train_error": np.array(training), "norm2": np.sum(estimates[..., 1:] ** 2, -1)}

    ridge = biasvar.run(experiment, jobs=1)["estimators/ridge"]
    for name, values in losses.items():
        np.testing.assert_allclose(ridge[name], values.mean(axis=0)[1:], rtol=1e-8, err_msg=name)
        np.testing.assert_allclose(ridge[f"{name}_mcse"], stats.sem(values)[1:], rtol=1e-7, err_msg=name)
    for prefix, vectors in spaces.items():
        variance = vectors.var(axis=0, ddof=1).sum(axis=-1)
        bias2 = np.sum(vectors.mean(axis=0) ** 2, axis=-1) - variance / count
        np.testing.assert_allclose(ridge[f"{prefix}variance"], variance[1:], rtol=1e-8)
        np.testing.assert_allclose(ridge[f"{prefix}bias2"], bias2[1:], rtol=1e-7)
    np.testing.assert_allclose(ridge["bias"], spaces[""].mean(axis=0)[1:], atol=1e-10)
    np.testing.assert_allclose(ridge["covariance"][-1], np.cov(spaces[""][:, -1].T), atol=1e-12)
    np.testing.assert_allclose(ridge["sample_mse"], losses["mse"][:, 1:], rtol=1e-8)


@pytest.mark.parametrize("dim", [5, 40])
def test_a_tiny_difference_keeps_its_standard_error(dim):
    """Near α = 0 the difference from OLS is proportional to α."""
    alphas = np.r_[1e-9, 1e-4, np.geomspace(1e-3, 1e3, 30)]
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": alphas}}
    design = config()["design"] | {"n": 100, "dim": dim}
    ridge = run(design=design, truth={"theta": "equal"}, estimators=estimators)["estimators/ridge"]
    for name in ("pred_error_diff", "pred_error_diff_mcse", "mse_diff_mcse"):
        assert ridge[name][0] == pytest.approx(1e-5 * float(ridge[name][1]), rel=0.01, abs=0)


def test_merged_moments_equal_those_of_the_whole():
    values = 1e6 + np.random.default_rng(0).normal(size=(3, 50))
    merged = Moments.of(values[:, :7]).merge(Moments.of(values[:, 7:]))
    np.testing.assert_allclose(merged.variance, values.var(axis=1, ddof=1), rtol=1e-9)
    parts = [
        Scatter(
            count=np.array(part.shape[1]), mean=part.mean(axis=1), products=np.cov(part) * (part.shape[1] - 1)
        )
        for part in (values[:, :7], values[:, 7:])
    ]
    np.testing.assert_allclose(parts[0].merge(parts[1]).covariance, np.cov(values), atol=1e-9)


def test_quantiles_match_numpy_and_their_errors_the_asymptotic_formula(seed):
    values = np.random.default_rng(seed).normal(size=(400, 1000))
    first, later = FirstValues.of(values[:, :300], 1000), FirstValues.of(values[:, 300:], 1000)
    estimates, errors = first.merge(later).table()
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    np.testing.assert_allclose(estimates, np.quantile(values, levels, axis=1))
    expected = np.sqrt(levels * (1 - levels) / 1000) / stats.norm.pdf(stats.norm.ppf(levels))
    np.testing.assert_allclose(errors.mean(axis=1), expected, rtol=0.1)  # 9 standard errors of that mean


def test_values_that_differ_only_by_rounding_are_tied():
    """The median is 2, amid 400 ties. A share of 0.3 lies below, which is 0.2/√(0.25/1000) errors from a half."""
    values = np.repeat([1.0, 2, 3], [300, 400, 300]) * (1 + np.arange(1000) % 3 * 2e-16)
    assert FirstValues.of(values[None], 1000).table()[1, 2, 0] == pytest.approx(np.sqrt(0.25 / 1000) / 0.2)


@pytest.mark.parametrize(
    "changes",
    [
        {"replicates": 70_000},
        {
            "design": {"kind": "gaussian", "n": 300, "dim": 200},
            "truth": {"theta": "equal"},
            "replicates": 9000,
        },
        {"design": {"kind": "gaussian", "n": 30, "dim": 5, "sampling": "random"}, "replicates": 35_000},
    ],
    ids=["small", "p = 200", "random"],
)
def test_two_workers_give_the_bits_of_one(changes):
    assert_same_bits(run(**changes), biasvar.run(config(**changes), jobs=2))


def test_adding_an_estimator_changes_no_other():
    more = {"first": {"kind": "gradient_flow", "time": [1, 2]}, "loo": {"kind": "hierarchical"}}
    few, many = run(), run(estimators=more | config()["estimators"])
    for name in ("ols", "ridge"):
        assert few[f"estimators/{name}"].equals(many[f"estimators/{name}"])


def test_problem_seed_holds_the_design_while_the_noise_changes():
    first, second = (biasvar.draw(config(seed=seed, problem_seed=5)) for seed in (1, 2))
    assert first["phi"].equals(second["phi"])
    assert not np.any(first["y"] == second["y"])


def test_the_bound_is_checked_without_a_listed_ols(seed):
    estimators = {"ridge": {"kind": "ridge", "lambda": [0.3, 20]}}
    result = run(seed=seed, replicates=100_000, estimators=estimators)
    (row,) = biasvar.verdicts(result).query("check == 'bound'").itertuples()
    assert (row.value, row.verdict) == (0.3, "pass")
    assert "is measurably better" in row.detail
    assert list(result["estimators"].children) == ["ridge"]
    assert "mse_diff" not in result["estimators/ridge"]


def test_a_paired_difference_is_near_its_exact_value_and_far_more_precise(seed):
    ridge = run(seed=seed)["estimators/ridge"].dataset.sel(lam=0.3)
    assert_near(ridge["mse_diff"], ridge["mse_diff_mcse"], float(ridge["mse_diff_exact"]))
    assert ridge["mse_diff_mcse"] < ridge["mse_mcse"] / 3


def test_summary_has_the_documented_columns():
    result = run(replicates=10, sweep={"truth.theta": {"a": THETA}})
    table = biasvar.summary(result)
    assert (
        ",".join(table)
        == "truth.theta,estimator,parameter,value,metric,estimate,mcse,exact,replicates,failed,note"
    )
    assert len(table) == 4 * 10
    assert table[["estimate", "mcse", "exact"]].notna().all(axis=None)
    assert (
        ",".join(biasvar.verdicts(result))
        == "truth.theta,estimator,parameter,value,check,p_value,verdict,detail"
    )
