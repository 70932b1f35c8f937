"""experiments/reproductions/textbooks.py on its own configs, cut down.

Means are held within six standard errors. At these few replicates losses are still skewed, so correct code
fails a test here with probability up to about 1e-4.
"""

import sys

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from oracles import FALSE_ALARM, assert_near, outcomes
from scipy import stats

import biasvar
from experiments.reproductions import textbooks as reproductions

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


@pytest.fixture
def reproduce(seed):
    """Gives a reproduction's table, and its results by name. `cuts` has the overrides for each named run."""

    def reproduce(name, replicates, **cuts):
        results = {}

        def run(label, config, overrides):
            common = {"seed": seed, "replicates": replicates, "checks.false_alarm": FALSE_ALARM}
            if "seed" in (overrides.get("sweep") or {}):
                del common["seed"]
            path = reproductions.ROOT / "configs" / f"{config}.yaml"
            results[label] = biasvar.run(path, overrides=overrides | common | cuts.get(label, {}), jobs=1)
            assert "fail" not in outcomes(results[label])
            return results[label]

        return reproductions.REPRODUCTIONS[name](run)[0], results

    return reproduce


@pytest.mark.slow
def test_double_descent_follows_belkin_hsu_and_xu(reproduce):
    sweep = {"features.count": reproductions.TABLED_COUNTS}
    table, results = reproduce("double_descent", 150, double_descent={"sweep": sweep})
    rows = {row["p"]: row for row in table}
    assert_allclose(
        results["double_descent"]["estimators/ols/pred_error_exact"], [row["Published"] for row in table]
    )
    assert rows[100]["Published"] == pytest.approx(0.6 + 0.04 * 99 / 59)
    for p in (10, 70, 100):
        assert_near(rows[p]["Mean"].value, rows[p]["Mean"].error, rows[p]["Published"])
    assert [p for p, row in rows.items() if row["Gap"] == "none"] == [38, 40, 42]


@pytest.mark.slow
def test_the_isotropic_limit_is_the_published_one_and_the_best_penalty_has_no_peak(reproduce):
    sizes = [20, 40, 80]
    table, results = reproduce("isotropic", 10, isotropic={"replicates": 200, "sweep": {"design.dim": sizes}})
    assert_allclose(
        [row["`mse_limit`"] for row in table], [row["Published limit"] for row in table], atol=5e-7
    )
    ols, ridge = (results["isotropic"]["estimators"][name] for name in ("ols", "ridge"))
    assert ridge["mse_limit"].idxmin("alpha").values.tolist() == sizes
    assert np.all(np.diff([ridge["mse"].sel({"design.dim": p, "alpha": p}) for p in sizes]) > 0)
    assert ols["mse_median"].idxmax("design.dim") == 40


def test_gradient_flow_stays_within_the_published_factor_and_nearly_reaches_it(reproduce):
    table, results = reproduce("gradient_flow", 400)
    ridge, flow = (results["gradient_flow"]["estimators"][name] for name in ("ridge", "flow"))
    assert_allclose(ridge["alpha"].values * flow["time"].values, 1)
    assert 1.6 < max(row["Exact"] for row in table) < 1.69
    for row in table:
        assert_near(row["Simulated"].value, row["Simulated"].error, row["Exact"])


@pytest.mark.slow
def test_a_tree_and_bagging_agree_with_scikit_learns_example(reproduce):
    table, results = reproduce("bagging", 100, bagging_repeats={"replicates": 3, "sweep": {"seed": [1, 2]}})
    for row in (row for row in table if row["Quantity"] != "bias²"):
        # The published figure has twice the variance of ours, from half the replicates.
        assert_near(row["Reproduced"].value, np.sqrt(3) * row["Reproduced"].error, row["Published"])
    assert results["bagging"]["estimators/bagging/pred_error_diff"] < 0


def test_bishops_example_trades_bias_for_variance(reproduce):
    stiff, best, flexible = reproduce("bishop", 200)[0]
    assert stiff["α"] > best["α"] > flexible["α"]
    assert stiff["Bias²"].value > best["Bias²"].value > flexible["Bias²"].value
    assert flexible["Variance"].value > best["Variance"].value > stiff["Variance"].value


def test_the_rules_run_on_a_design_in_correlation_form_and_gain_most_along_the_top_eigenvector(reproduce):
    directions = ["top_eigenvector", "bottom_eigenvector"]
    sweep = {
        "design.n": [100],
        "truth.theta": directions,
        "design.correlation.rho": [0.81],
        "noise.sigma": [0.1],
    }
    table, results = reproduce("rules", 1000, rules={"sweep": sweep})
    problem, fits = results["rules"]["problem"], results["rules"]["estimators"]
    phi = problem["phi"].values.reshape(-1, 100, 4)[0]
    values, vectors = np.linalg.eigh(np.corrcoef(phi.T))
    assert_allclose(
        np.abs(problem["theta0"].squeeze() @ xr.DataArray(vectors[:, [-1, 0]], dims=["coef", "end"])),
        np.eye(2),
        atol=1e-9,
    )
    assert_allclose(fits["ols/mse_exact"], 0.1**2 * np.sum(1 / values))
    top, bottom = fits["hkb/mse_diff"].squeeze()
    assert top < min(bottom, 0)
    assert table[0]["Rule"] == "OLS"
    assert table[0]["Best or tied, top"] == 0


def test_ties_are_scipys_paired_tests(seed):
    source = np.random.default_rng(seed)
    losses = (
        5 * source.standard_normal(5000)
        + source.standard_normal((40, 5000))
        + np.linspace(0, 0.2, 40)[:, None]
    )
    best = losses.mean(axis=1).argmin()
    others = np.arange(40) != best
    tied = reproductions.ties_with_best(xr.DataArray(losses, {"rule": range(40)}, ["rule", "sample"])).values
    assert tied[best]
    assert 1 < tied.sum() < 40
    np.testing.assert_array_equal(
        tied[others], stats.ttest_rel(losses[others], losses[[best]], axis=1).pvalue >= 0.05 / 39
    )


def test_the_script_prints_a_table_and_saves_a_figure(tmp_path, monkeypatch, capsys):
    (tmp_path / "configs").mkdir()
    text = (reproductions.ROOT / "configs" / "bishop.yaml").read_text(encoding="utf-8")
    (tmp_path / "configs" / "bishop.yaml").write_text(
        text.replace("replicates: 5000", "replicates: 30"), "utf-8"
    )
    monkeypatch.setattr(reproductions, "ROOT", tmp_path)
    monkeypatch.setattr(sys, "argv", ["reproductions.py", "bishop", "-j", "1"])
    reproductions.main()
    assert (
        "| α | Bias² | Variance | Error |\n| --- | --- | --- | --- |\n| 100 | 0." in capsys.readouterr().out
    )
    assert (tmp_path / "results" / "reproductions" / "bishop.png").read_bytes().startswith(b"\x89PNG")
