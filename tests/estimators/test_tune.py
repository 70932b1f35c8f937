"""`tune`, and an estimator's own features, against plain loops over the drawn data sets."""

import numpy as np
import pytest
from oracles import THETA, assert_same_bits, config, outcomes, run
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import biasvar

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

ALPHAS = [0.01, 0.1, 0.3, 1, 3, 10, 100]
DESIGN = {"kind": "gaussian", "n": 23, "dim": 5}


def ridge(X, y, alpha):
    return np.linalg.solve(X.T @ X + alpha * np.eye(X.shape[1]), X.T @ y)


def paths(tune):
    """The same path, built in and from outside."""
    sklearn = {"kind": "sklearn", "class": Ridge(fit_intercept=False), "vary": {"alpha": ALPHAS}}
    found = {
        "ridge": {"kind": "ridge", "alpha": ALPHAS},
        "tikhonov": {"kind": "tikhonov", "alpha": ALPHAS, "matrix": np.eye(5)},
        "function": {"kind": "function", "function": ridge, "vary": {"alpha": ALPHAS}},
        "sklearn": sklearn,
    }
    return {name: entry | {"tune": tune} for name, entry in found.items()}


def settings_of(sampling, estimators, replicates=6):
    design = DESIGN | {"sampling": sampling}
    return config(design=design, noise={"sigma": 2}, replicates=replicates, estimators=estimators)


def assert_chosen(result, names, settings, choose):
    for replicate in range(settings["replicates"]):
        data = {name: each.values for name, each in biasvar.draw(settings, replicate).items()}
        alpha = choose(data)
        for name in names:
            found = result[f"estimators/{name}"]
            assert found["sample_alpha"][replicate] == alpha, name
            np.testing.assert_allclose(
                found["sample_estimate"][replicate], ridge(data["phi"], data["y"], alpha)
            )


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_validation_picks_the_best_on_rows_that_do_not_count_in_n(sampling):
    def choose(data):
        assert data["phi"].shape == (23, 5) and data["validation_phi"].shape == (9, 5)
        rows, y = data["validation_phi"], data["validation_y"]
        return min(ALPHAS, key=lambda alpha: np.sum((rows @ ridge(data["phi"], data["y"], alpha) - y) ** 2))

    settings = settings_of(sampling, paths({"by": "validation", "size": 9}))
    assert_chosen(biasvar.run(settings, jobs=1), settings["estimators"], settings, choose)


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_the_oracle_picks_the_least_true_error_and_is_labelled(sampling):
    def choose(data):  # the inputs are isotropic, so the prediction error is the coefficients'
        return min(ALPHAS, key=lambda alpha: np.sum((ridge(data["phi"], data["y"], alpha) - THETA) ** 2))

    settings = settings_of(sampling, paths({"by": "oracle"}))
    result = biasvar.run(settings, jobs=1)
    assert_chosen(result, settings["estimators"], settings, choose)
    assert result["estimators/ridge"].attrs["label"] == "ridge (oracle)"


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_folds_choose_as_tuned_ridge_does(sampling):
    built_in = {"kind": "tuned_ridge", "by": "kfold", "folds": 4, "alpha": ALPHAS}
    estimators = paths({"by": "kfold", "folds": 4})
    result = biasvar.run(settings_of(sampling, estimators | {"built_in": built_in}), jobs=1)
    for name in estimators:
        for variable in ("criterion", "sample_alpha", "mse", "pred_error", "edge_low"):
            expected = result["estimators/built_in"][variable]
            np.testing.assert_allclose(result[f"estimators/{name}"][variable], expected)
    assert outcomes(result) == {"no theory"}


def test_the_one_se_rule_takes_the_simplest_fit_within_reach():
    def choose(data):  # with a fold for each row, the shuffle does not matter
        phi, y = data["phi"], data["y"]
        fits = [[ridge(np.delete(phi, i, 0), np.delete(y, i), alpha) for i in range(23)] for alpha in ALPHAS]
        errors = (np.vecdot(fits, phi) - y) ** 2
        best = errors[errors.mean(axis=1).argmin()]
        return max(np.array(ALPHAS)[errors.mean(axis=1) <= best.mean() + best.std(ddof=1) / np.sqrt(23)])

    estimators = paths({"by": "kfold", "folds": 23, "rule": "one_se"})
    del estimators["sklearn"]
    settings = settings_of("fixed", estimators)
    assert_chosen(biasvar.run(settings, jobs=1), estimators, settings, choose)


def test_validation_rows_leave_the_training_rows_and_other_estimators_alone():
    tuned = {"ridge": paths({"by": "validation"})["ridge"]}
    both = biasvar.run(settings := settings_of("random", {"ols": {"kind": "ols"}} | tuned, 3000), jobs=1)
    alone = biasvar.run(settings_of("random", {"ols": {"kind": "ols"}}, 3000), jobs=1)
    assert both["estimators/ols/mse"] == alone["estimators/ols/mse"]
    assert_same_bits(both, biasvar.run(settings, jobs=2))
    first, second = (biasvar.draw(settings, replicate) for replicate in (0, 1))
    assert not np.isin(first["validation_x"], [first["x"], second["validation_x"]]).any()


def test_the_default_candidates_do_not_depend_on_the_truth():
    estimators = {"it": {"kind": "ridge", "tune": {"by": "kfold"}}}
    grids = [
        run(replicates=2, estimators=estimators, truth={"theta": "equal", "norm": norm}) for norm in (1, 1e4)
    ]
    np.testing.assert_array_equal(*(result["estimators/it/candidate_alpha"] for result in grids))


@pytest.mark.parametrize(
    ("path", "largest"),
    [({"kind": "pcr"}, "components"), ({"kind": "ridge"}, "df")],
)
def test_a_grid_that_cannot_be_widened_is_not_warned_of(path, largest):
    """With five inputs and little noise, the oracle always takes the fullest fit."""

    def warned(grid):
        tuned = path | {largest: grid, "tune": {"by": "oracle"}}
        result = run(replicates=9, noise={"sigma": 1e-4}, truth={"theta": [1] * 5}, estimators={"it": tuned})
        assert result["estimators/it/edge_high"] == 1
        return "consider widening" in result.attrs["warnings"]

    assert warned([1, 4])
    assert not warned([1, 5])


def test_choices_at_the_edge_are_warned_of():
    with pytest.warns(biasvar.BiasvarWarning, match=r"100% of the choices fell on the edge.*100% lowest"):
        run(
            replicates=9,
            estimators={"it": {"kind": "ridge", "alpha": [1e3, 1e4, 1e5], "tune": {"by": "oracle"}}},
        )


def test_a_candidate_that_fails_cannot_win_and_is_named():
    def picky(X, y, alpha):
        assert alpha > 1
        return ridge(X, y, alpha)

    entry = {"kind": "function", "function": picky, "vary": {"alpha": [0.5, 2, 9]}, "tune": {"by": "kfold"}}
    with pytest.warns(biasvar.BiasvarWarning, match="some candidates could not be fitted.*assert alpha > 1"):
        found = run(replicates=9, estimators={"it": entry})["estimators/it"]
    assert found["chosen_share"][0] == 0 and found["used"] == 9


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kind": "ols", "tune": {"by": "kfold"}}, "it.tune: needs a path"),
        ({"kind": "ridge", "tune": {"by": "kfold", "folds": 31}}, "it.tune.folds: needs 31 rows"),
        ({"kind": "ridge", "tune": {"by": "oracle", "size": 5}}, "it.tune.size: applies to by: validation"),
        ({"kind": "ridge", "tune": {"by": "validation", "size": 10**9}}, "GB of memory"),
        ({"kind": "ols", "features": {"kind": "polynomial", "degree": 90}}, "it.features: needs at least"),
    ],
)
def test_what_cannot_work_is_refused(entry, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(estimators={"it": entry})


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_own_features_give_what_the_same_features_give_as_the_studys(sampling, seed):
    cubic = {"kind": "polynomial", "degree": 3}
    estimators = {"ridge": {"kind": "ridge", "alpha": [0.01, 1]}, "ols": {"kind": "ols"}}
    common = {
        "seed": seed,
        "replicates": 300,
        "design": {"kind": "uniform", "n": 20, "sampling": sampling},
        "truth": {"function": "sin(4*x)"},
    }
    expected = run(**common, features=cubic, estimators=estimators)
    own = {name: entry | {"features": cubic} for name, entry in estimators.items()}
    result = run(
        **common,
        features={"kind": "fourier", "count": 2, "width": 1},
        estimators=own | {"other": {"kind": "ols"}},
    )
    for name in estimators:
        found = result[f"estimators/{name}"]
        for variable, values in expected[f"estimators/{name}"].data_vars.items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(found[variable], values, atol=1e-12, err_msg=variable)
        assert found["feature"].values.tolist() == ["1", "x", "x^2", "x^3"]
    assert "fail" not in outcomes(result)


def test_neighbours_see_the_inputs_while_ridge_sees_a_polynomial():
    neighbours = {"kind": "sklearn", "class": KNeighborsRegressor(3), "features": {"kind": "inputs"}}
    settings = config(
        replicates=3,
        design={"kind": "uniform", "n": 15, "low": -3, "high": 3},
        features={"kind": "polynomial", "degree": 3},
        truth={"theta": [0, 1, 0, -1]},
        test={"rows": [[0.4]]},
        estimators={
            "ridge": {"kind": "ridge", "alpha": 1},
            "knn": neighbours,
            "line": {"kind": "ols", "features": {"kind": "inputs"}},
        },
    )
    result, data = biasvar.run(settings, jobs=1), biasvar.draw(settings, 2)
    predicted = KNeighborsRegressor(3).fit(data["x"].values, data["y"].values).predict([[0.4]])[0]
    assert result["estimators/knn/sample_pred_error"][2] == pytest.approx((predicted - 0.336) ** 2 + 0.25)
    assert "mse" in result["estimators/ridge"] and "mse" not in result["estimators/line"]
