"""`vary` over several parameters, from the fits to the tables and figures."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from oracles import config
from sklearn.tree import DecisionTreeRegressor

import biasvar
from biasvar import plots

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

K, D = [0.1, 1, 10, 100], [0, 0.5, 0.9]


def two(X, y, k, d):
    gram = X.T @ X
    return np.linalg.solve(gram + k * np.eye(5), X.T @ y + k * d * np.linalg.solve(gram, X.T @ y))


PATH = {"kind": "function", "function": two, "vary": {"k": K, "d": D}}
SETTINGS = config(
    replicates=20,
    noise={"sigma": 3},
    estimators={"two": PATH, "tuned": PATH | {"tune": {"by": "validation"}}},
    sweep={"design.n": [30, 40]},
)


@pytest.fixture(scope="module")
def result():
    return biasvar.run(SETTINGS, jobs=1)


def test_every_combination_is_fitted_and_the_best_is_chosen(result):
    data = {name: each.values for name, each in biasvar.draw(SETTINGS, 7, cell={"design.n": 40}).items()}
    path, tuned = (result[f"estimators/{name}"].sel({"design.n": 40}) for name in ("two", "tuned"))
    fits = {(k, d): two(data["phi"], data["y"], k, d) for k in K for d in D}
    assert path["mse"].dims == ("point",)
    assert list(zip(path["k"].values, path["d"].values, strict=True)) == list(fits)
    np.testing.assert_allclose(path["sample_estimate"][7], list(fits.values()))
    best = min(fits, key=lambda at: np.sum((data["validation_phi"] @ fits[at] - data["validation_y"]) ** 2))
    assert (tuned["sample_k"][7], tuned["sample_d"][7]) == best
    on_edge = tuned["sample_k"].isin([0.1, 100]) | tuned["sample_d"].isin([0, 0.9])
    assert tuned["edge_open"] == pytest.approx(on_edge.mean())


def test_a_table_keeps_the_points_that_match_all_of_at(result):
    at = {"d": 0.5, "k": [1, 10], "design.n": 30}
    text = str(biasvar.table(result, "mse", rows="path", estimators=["two"], at=at))
    assert text.count("0.5") >= 2 and "0.9)" not in text and "100" not in text


def test_figures_run_along_one_parameter_and_hold_the_others(result):
    mse = result["estimators/two/mse"].sel({"design.n": 30}).values.reshape(4, 3)
    at = {"design.n": 30}
    axes = plots.metrics(result, Figure(), metric="mse", estimators="two", at=at)
    assert [ax.get_title() for ax in axes] == ["d = 0", "d = 0.5", "d = 0.9"]
    ax = plots.metrics(result, Figure(), metric="mse", estimators="two", along="d", at=at | {"k": 10})
    assert any(np.array_equal(line.get_xydata(), np.column_stack([D, mse[2]])) for line in ax.lines)
    assert len(plots.tradeoff(result, Figure(), estimators="two", at=at)) == 3
    assert {ax.get_xlabel() for ax in plots.selection(result, Figure(), at=at)} >= {"k", "d"}


def test_a_model_crosses_counts_with_words():
    vary = {"max_depth": {"log": [1, 4], "num": 5}, "splitter": ["best", "random"]}
    tree = {"kind": "sklearn", "class": DecisionTreeRegressor(), "vary": vary}
    found = biasvar.run(config(replicates=4, estimators={"tree": tree}), jobs=1)["estimators/tree"]
    assert found["max_depth"].values.tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    assert found["value"][3] == "(2, random)"
