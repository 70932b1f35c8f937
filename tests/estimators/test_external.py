"""scikit-learn models and other objects with `fit` and `predict`."""

import sys

import numpy as np
import pytest
from oracles import assert_same_bits, config, outcomes, run
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import biasvar

OLS = {"ols": {"kind": "ols"}}


def model(name, **more):
    return {"kind": "sklearn", "class": f"sklearn.{name}", **more}


class Plain:
    """`fit` returns None, `predict` a column, and it spoils its input and draws from the global generator."""

    def fit(self, phi, y):
        self.theta = np.linalg.lstsq(phi, y)[0] + 0 * np.random.normal()
        phi[:], y[:] = 0, 0

    def predict(self, phi):
        return (phi @ self.theta)[:, None]


class Fussy(Plain):
    def fit(self, phi, y):
        if y[0] > y[1] + self.gap:
            raise ArithmeticError("the first response is too large")
        super().fit(phi, y)


def test_sklearn_ridge_gives_the_built_in_numbers_along_its_path():
    outside = model("linear_model.Ridge", params={"fit_intercept": False}, vary={"alpha": [0.5, 8]})
    result = run(
        replicates=100, estimators=OLS | {"ours": {"kind": "ridge", "alpha": [0.5, 8]}, "theirs": outside}
    )
    for metric in (
        "bias2",
        "variance",
        "mse_mcse",
        "pred_bias2",
        "pred_variance",
        "pred_error_diff",
        "train_error",
    ):
        np.testing.assert_allclose(
            result[f"estimators/theirs/{metric}"], result[f"estimators/ours/{metric}"], 1e-7
        )
    assert outcomes(result, estimator="theirs") == {"no theory"}


@pytest.mark.parametrize(("alpha", "expected"), [(3, {"pass"}), (3.3, {"fail"})])
def test_a_claim_is_held_to_its_theory(alpha, expected, seed):
    spec = {
        "kind": "sklearn",
        "class": Ridge(alpha, fit_intercept=False),
        "claim": {"kind": "ridge", "alpha": 3},
    }
    assert outcomes(run(seed=seed, replicates=1200, estimators={"it": spec}), check="bias") == expected


def test_a_plain_object_is_scored_by_its_predictions_and_disturbs_nothing():
    state = np.random.get_state()[1].copy()
    result = run(replicates=100, estimators={"plain": Plain()} | OLS)
    assert "mse" not in result["estimators/plain"]
    assert result["estimators/plain/pred_error_diff"] == pytest.approx(0, abs=1e-12)
    assert result["estimators/ols"].equals(run(replicates=100, estimators=OLS)["estimators/ols"])
    np.testing.assert_array_equal(np.random.get_state()[1], state)


@pytest.mark.slow
def test_random_models_are_seeded_per_replicate_in_any_process():
    bagging = BaggingRegressor(DecisionTreeRegressor(), n_estimators=2)
    settings = config(replicates=70, noise={"sigma": 1e-9}, estimators={"bag": bagging})
    result = biasvar.run(settings, jobs=1)
    assert_same_bits(result, biasvar.run(settings, jobs=2))
    assert result["estimators/bag/pred_variance"] > 0.1  # from its own draws, since there is hardly any noise
    assert not hasattr(bagging, "estimators_")


def test_failed_fits_are_counted_never_redrawn_and_bar_a_pass(seed):
    fussy, settings = Fussy(), config(seed=seed, replicates=2000, truth={"theta": [0] * 5})
    fussy.gap = 1.2
    spec = {"kind": "sklearn", "class": fussy, "claim": {"kind": "ols"}}
    with pytest.warns(
        biasvar.BiasvarWarning, match="fits failed; first: ArithmeticError: the first response"
    ):
        result = biasvar.run(settings | {"estimators": OLS | {"fussy": spec}}, jobs=1)
    failed = result["estimators/fussy/sample_pred_error"].isnull().values
    responses = np.array([biasvar.draw(settings, replicate)["y"].values for replicate in range(100)])
    np.testing.assert_array_equal(failed[:100], responses[:, 0] > responses[:, 1] + 1.2)
    assert result["estimators/fussy/failed"] >= failed.sum() > 0
    assert result["estimators/fussy/used"] + result["estimators/fussy/failed"] == 2000
    assert "pass" not in outcomes(result, estimator="fussy")
    assert outcomes(result, estimator="ols") == {"pass"}


def test_a_pipeline_comes_from_nested_classes():
    steps = [
        ["scale", {"class": "sklearn.preprocessing.StandardScaler"}],
        ["knn", {"class": "sklearn.neighbors.KNeighborsRegressor"}],
    ]
    spec = model(
        "pipeline.Pipeline", params={"steps": steps}, vary={"knn__n_neighbors": {"log": [1, 4], "num": 5}}
    )
    found = run(replicates=4, estimators={"it": spec})["estimators/it"]
    assert found["knn__n_neighbors"].values.tolist() == [1, 2, 3, 4]
    assert found["train_error"][0] == 0


def test_another_module_is_not_even_imported_without_leave(tmp_path, monkeypatch):
    (tmp_path / "own_model.py").write_text(
        "from sklearn.dummy import DummyRegressor\nclass Mean(DummyRegressor): ..."
    )
    monkeypatch.syspath_prepend(tmp_path)
    settings = config(replicates=4, estimators={"it": {"kind": "sklearn", "class": "own_model.Mean"}})
    with pytest.raises(biasvar.InputError, match="--allow-import own_model"):
        biasvar.run(settings)
    assert "own_model" not in sys.modules
    assert biasvar.run(settings, jobs=1, allow_import=["own_model"])["estimators/it/used"] == 4


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (model("preprocessing.StandardScaler"), "has no fit and predict"),
        (model("datasets.fetch_openml"), "not a public module"),
        (model("linear_model.Ridg"), "Did you mean 'Ridge'"),
        (model("linear_model.Ridge", params={"alfa": 1}), "Did you mean 'alpha'"),
        (model("linear_model.Ridge", claim={"kind": "hierarchical"}), "not affine"),
        (model("linear_model.Ridge", claim={"kind": "ridge", "alpha": [1, 2]}), "2 path values"),
    ],
)
def test_bad_models_are_named(spec, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(estimators={"it": spec})


def test_without_sklearn_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.setitem(sys.modules, "sklearn.tree", None)
    with pytest.raises(biasvar.InputError, match="pip install"):
        run(estimators={"it": model("tree.DecisionTreeRegressor")})
