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
    on_edge = tuned["sample_k"].isin([0.1, 100]) | (tuned["sample_d"] == 0.9)  # no grid goes below 0
    assert tuned["edge_open"] == pytest.approx(on_edge.mean())


def test_tables_lay_out_the_parameters_and_put_the_others_at_their_best(result):
    mse = result["estimators/two/mse"].sel({"design.n": 30}).values.reshape(4, 3)

    def table(at, **keys):
        return biasvar.table(result, "mse", estimators="two", at=at | {"design.n": 30}, **keys).to_numpy()

    np.testing.assert_array_equal(table({}, rows="k", columns="d"), mse)
    np.testing.assert_array_equal(table({}, rows="k")[:, 0], mse.min(axis=1))
    np.testing.assert_array_equal(table({"d": 0.5, "k": [1, 10]}, rows="path")[:, 0], mse[1:3, 1])
    np.testing.assert_array_equal(table({"d": [0, 0.5]})[:, 0], mse[:, :2].min(axis=0))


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
