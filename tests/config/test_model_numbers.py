"""The numbers that outside models get through `params`, `vary` and `sweep`."""

import numpy as np
import pytest
from oracles import config, run
from sklearn.ensemble import BaggingRegressor
from sklearn.tree import DecisionTreeRegressor

import biasvar

TREE = {"kind": "sklearn", "class": "sklearn.tree.DecisionTreeRegressor"}


class Real:
    """Predicts the number that it was given, and so reports it."""

    def __init__(self, k=1):
        self.k = k

    def fit(self, phi, y):
        pass

    def predict(self, phi):
        return np.full(len(phi), self.k)


class CountOrShare(Real):
    """Reports a float as its negative."""

    def predict(self, phi):
        return np.full(len(phi), self.k if isinstance(self.k, int) else -self.k)


class Annotated(CountOrShare):
    def __init__(self, k: float = 1):
        self.k = k


class FloatsOnly(CountOrShare):
    def fit(self, phi, y):
        if not isinstance(self.k, float):
            raise TypeError("k must be a float")


class Unseeded(Real):
    def predict(self, phi):
        return super().predict(phi) + 1e-6 * np.random.default_rng().random(len(phi))


def through(way, spec, name, values):
    """The keys of a config that give a parameter these values."""
    if way == "sweep":
        return {"estimators": {"it": spec}, "sweep": {f"estimators.it.params.{name}": values}}
    return {"estimators": {"it": spec | {way: {name: values}}}}


def reported(model, way, values):
    keys = through(way, {"kind": "sklearn", "class": model}, "k", values)
    result = run(replicates=2, design={"kind": "grid", "n": 5}, truth={"theta": [1]}, **keys)
    return result["estimators/it/sample_curve"].isel(sample=0, curve=0).values.ravel().tolist()


@pytest.mark.parametrize("way", ["vary", "sweep"])
@pytest.mark.parametrize(
    ("model", "values", "expected"),
    [
        (CountOrShare, {"linear": [5, 20], "num": 2}, [5, 20]),
        (CountOrShare, {"linear": [3, 1], "num": 3}, [3, 2, 1]),
        (CountOrShare, [3.0, 2, 1.0], [3, 2, 1]),
        (CountOrShare, {"linear": [0.5, 1], "num": 2}, [-0.5, -1]),
        (CountOrShare, [0.5, 1], [-0.5, -1]),
        (CountOrShare, [1, 5, 0.1], [1, 5, -0.1]),
        (CountOrShare, {"log": [1, 4], "num": 5}, [1, 2, 3, 4]),
        (Real, {"linear": [1, 2], "num": 3}, [1, 1.5, 2]),
        (Unseeded, {"linear": [1, 2], "num": 3}, [1, 1.5, 2]),
        (Annotated, {"linear": [1, 2], "num": 3}, [-1, -1.5, -2]),
        (FloatsOnly, [1.0, 2.0], [-1, -2]),
    ],
)
def test_grids_and_lists_follow_one_rule(way, model, values, expected):
    assert reported(model, way, values) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "value", "expected"),
    [
        (CountOrShare, 1e4, 10_000),
        (CountOrShare, 1, 1),
        (CountOrShare, 1.0, -1),
        (Annotated, 2, -2),
        (FloatsOnly, 2.0, -2),
    ],
)
def test_a_value_on_its_own(model, value, expected):
    assert reported(model, "params", value) == [expected]


def test_named_levels_tell_one_from_all():
    assert reported(CountOrShare, "sweep", {"one": 1, "all": 1.0, "two": 2}) == [1, -1, 2]


@pytest.mark.parametrize("way", ["vary", "sweep"])
@pytest.mark.parametrize(
    ("model", "fixed", "name", "grid", "counts"),
    [
        (BaggingRegressor, {"n_estimators": 2}, "max_samples", {"linear": [5, 18], "num": 3}, [5, 12, 18]),
        (DecisionTreeRegressor, {}, "max_features", {"linear": [3, 1], "num": 3}, [3, 2, 1]),
        (DecisionTreeRegressor, {}, "max_depth", {"log": [1, 3], "num": 4}, [1, 2, 3]),
    ],
)
def test_a_generated_grid_gives_what_models_built_by_hand_give(way, model, fixed, name, grid, counts):
    fixed = fixed | {"random_state": 0}
    by_hand = {f"k{count}": model(**fixed, **{name: count}) for count in counts}
    keys = through(way, {"kind": "sklearn", "class": model, "params": fixed}, name, grid)
    found, expected = run(replicates=2, **keys)["estimators/it"], run(replicates=2, estimators=by_hand)
    assert found[name if way == "vary" else f"estimators.it.params.{name}"].values.tolist() == counts
    np.testing.assert_allclose(
        found["pred_error"], [expected[f"estimators/{each}/pred_error"] for each in by_hand], 1e-12
    )


def test_two_grids_of_a_nested_model_are_rounded_and_their_cells_can_be_drawn():
    inner = {"class": TREE["class"]}
    spec = {"kind": "sklearn", "class": BaggingRegressor, "params": {"estimator": inner}}
    keys = ["estimators.it.params.n_estimators", "estimators.it.params.estimator.params.max_depth"]
    sweep = {key: {"linear": [1.2, 2.2], "num": 2} for key in keys}
    settings = config(replicates=2, estimators={"it": spec}, sweep=sweep)
    found = biasvar.run(settings, jobs=1)["estimators/it"]
    assert [found[key].values.tolist() for key in keys] == [[1, 2], [1, 2]]
    assert not found["failed"].any()
    drawn = biasvar.draw(settings, 0, cell=dict.fromkeys(keys, 2))
    np.testing.assert_array_equal(drawn["y"], biasvar.draw(config(), 0)["y"])


@pytest.mark.parametrize(
    ("way", "values", "key"),
    [
        ("params", 2.5, "estimators.it.params"),
        ("params", "deep", "estimators.it.params"),
        ("vary", [2, -1], "estimators.it.vary.max_depth"),
        ("sweep", [2, 2.5], "max_depth = 2.5"),
    ],
)
def test_an_invalid_parameter_is_refused_before_the_run(way, values, key, workspace, cli, tmp_path):
    workspace(**through(way, TREE, "max_depth", values))
    status, _, message = cli("run study.yaml -o out")
    assert status == 2
    assert key in message
    assert "'max_depth' parameter" in message
    assert not (tmp_path / "out").exists()


def test_a_grid_is_not_blamed_for_another_parameter():
    spec = TREE | {"params": {"max_features": -3}}
    with pytest.raises(biasvar.InputError, match="'max_features' parameter"):
        run(**through("sweep", spec, "max_depth", {"log": [1, 4], "num": 5}))


def test_a_built_in_count_is_rounded_under_a_swept_kind_and_a_real_number_is_not():
    sweep = {
        "estimators.it.kind": ["ridge", "pcr"],
        "estimators.it.components": {"linear": [1, 2], "num": 4},
        "design.correlation.rho": {"linear": [-0.4, 0.4], "num": 2},
    }
    found = biasvar.Experiment(config(estimators={"it": {"alpha": 1}}, sweep=sweep)).to_dict()["sweep"]
    assert list(found.values()) == [["ridge", "pcr"], [1, 2], [-0.4, 0.4]]
