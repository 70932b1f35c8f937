"""The tidy table of replicates, and the metrics of single coefficients that can be worked out from it."""

import numpy as np
import pandas as pd
import pytest

import biasvar
from biasvar._cli import main

CONFIG = {
    "design": {"kind": "gaussian", "n": 15, "dim": 2},
    "truth": {"theta": [2, 0]},
    "noise": {"sigma": 1},
    "estimators": {
        "ols": {"kind": "ols", "interval": "classical"},
        "ridge": {"kind": "ridge", "alpha": [1, 10]},
        "loo": {"kind": "tuned_ridge", "by": "loo"},
    },
    "sweep": {"truth.theta.1": [0, 0.5]},
    "metrics": ["rmse", "relative_bias", "median_bias"],
    "replicates": 1500,
    "store": {"samples": 1500},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("replicates")
    biasvar.run(CONFIG, output=path, figures=False, jobs=1)
    return path


def test_a_row_is_the_fit_to_that_data_set(folder):
    table = biasvar.replicates(biasvar.load(folder))
    columns = "truth.theta.1 replicate estimator parameter value coef truth estimate se lower upper"
    assert list(table) == columns.split() and len(table) == 2 * 1500 * 4 * 2
    rows = table[(table["truth.theta.1"] == 0.5) & (table.replicate == 1234) & (table.estimator == "ols")]
    data = biasvar.draw(CONFIG, 1234, cell={"truth.theta.1": 0.5})
    coef, (rss,), *_ = np.linalg.lstsq(data.phi.values, data.y.values)
    assert rows["truth"].tolist() == [2, 0.5] and rows["estimate"].values == pytest.approx(coef)
    assert rows["se"].values ** 2 == pytest.approx(
        rss / 13 * np.diag(np.linalg.inv(data.phi.values.T @ data.phi.values))
    )


def test_the_metrics_are_those_of_every_stored_replicate(folder):
    result, keys = biasvar.load(folder), ["truth.theta.1", "estimator", "value", "coef"]
    table = biasvar.replicates(result).eval("error = estimate - truth").fillna({"value": 0})
    groups = table.groupby(keys)
    expected = {
        "rmse": groups["error"].agg(lambda each: np.sqrt(np.mean(each**2))),
        "median_bias": groups["error"].median(),
        "relative_bias": (groups["error"].mean() / groups["truth"].mean().replace(0, np.nan)).dropna(),
    }
    summary = biasvar.summary(result, by="coef").fillna({"value": 0})
    for name, values in expected.items():
        found = summary[summary.metric == name].set_index(keys).sort_index()
        assert found["estimate"].values == pytest.approx(values.values)
        known = found.dropna(subset="exact")  # 34 rows in all, so a false alarm has a chance under 1e-4
        assert len(known) >= 9 and (abs(known.estimate - known.exact) < 5 * known.mcse).all()
    fits = biasvar.replicates(result, by="fit").query("estimator == 'loo'")
    medians = fits.groupby("truth.theta.1")["mse"].median()
    assert result["estimators/loo"]["mse_median"].values == pytest.approx(medians.values)
    assert fits["chosen_alpha"].tolist() == result["estimators/loo"]["sample_alpha"].values.ravel().tolist()


def test_the_command_writes_the_table(folder, tmp_path):
    assert main(["replicates", str(folder), "--by", "fit", "-o", str(tmp_path / "fits.csv")]) == 0
    expected = biasvar.replicates(biasvar.load(folder), by="fit")
    assert pd.read_csv(tmp_path / "fits.csv")["mse"].values == pytest.approx(expected["mse"].values)


def test_cells_of_unequal_size_are_not_padded():
    changes = {"truth.theta": "equal", "store": None, "sweep": {"design.dim": [1, 3], "replicates": [4, 6]}}
    table = biasvar.replicates(biasvar.run(CONFIG, overrides=changes, jobs=1))
    assert len(table) == (1 + 3) * (4 + 6) * 4 and table["estimate"].notna().all()
