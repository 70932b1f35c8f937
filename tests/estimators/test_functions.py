"""Plain functions as estimators and as metrics."""

import importlib
import sys

import numpy as np
import pytest
from oracles import THETA, assert_near, assert_same_bits, config, outcomes, run
from sklearn.tree import DecisionTreeRegressor

import biasvar

OLS = {"kind": "ols"}


def lstsq(X, y):
    return np.linalg.lstsq(X, y)[0]


def ridge(X, y, alpha):
    return np.linalg.solve(X.T @ X + alpha * np.eye(X.shape[1]), X.T @ y)


def entry(function, **keys):
    return {"kind": "function", "function": function, **keys}


def group(result, name):
    return result[f"estimators/{name}"]


def data_sets(settings):
    return [biasvar.draw(settings, replicate) for replicate in range(settings["replicates"])]


FORMS = {
    "coefficients": lstsq,
    "a list": lambda X, y: list(lstsq(X, y)),
    "a column": lambda X, y: lstsq(X, y[:, None]),
    "a mapping": lambda X, y: {"coef": lstsq(X, y)},
    "a predictor": lambda X, y: lambda rows: rows @ lstsq(X, y),
    "both": lambda X, y: {"coef": lstsq(X, y), "predict": lambda rows: rows @ lstsq(X, y)},
}


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_every_form_of_least_squares_matches_the_built_in_one(sampling):
    design = {"kind": "gaussian", "n": 30, "dim": 5, "sampling": sampling}
    named = {name.replace(" ", "_"): function for name, function in FORMS.items()}
    result = run(replicates=40, design=design, estimators={"ols": OLS, **named})
    for name in named:
        metrics = ["pred_error", "pred_bias2", "pred_variance", "train_error"]
        assert ("mse" in group(result, name)) == (name != "a_predictor")
        for metric in metrics if name == "a_predictor" else [*metrics, "mse", "bias"]:
            np.testing.assert_allclose(group(result, name)[metric], group(result, "ols")[metric], atol=1e-12)


def test_an_intercept_takes_the_place_of_a_constant_feature():
    def line(X, y):
        slopes = lstsq(X[:, 1:] - X[:, 1:].mean(axis=0), y)
        return {"coef": np.r_[0, slopes], "intercept": np.mean(y - X[:, 1:] @ slopes)}

    result = run(
        replicates=30,
        design={"kind": "uniform", "n": 12},
        features={"kind": "polynomial", "degree": 2},
        truth={"theta": [5, 1, 2]},
        estimators={"ols": {"kind": "ols", "intercept": True}, "line": line},
    )
    for metric in ("mse", "bias", "pred_error"):
        np.testing.assert_allclose(group(result, "line")[metric], group(result, "ols")[metric])


@pytest.mark.parametrize(("alphas", "verdict"), [([1, 10], "pass"), ([1, 13], "fail")])
def test_a_path_is_held_to_its_claim(alphas, verdict, seed):
    mine = entry(ridge, vary={"alpha": alphas}, claim={"kind": "ridge", "alpha": [1, 10]})
    result = run(seed=seed, replicates=2000, estimators={"mine": mine})
    assert outcomes(result, check="bias", value=alphas[1]) == {verdict}


def test_generated_grids_reach_a_function_as_counts_where_it_counts():
    def leading(X, y, k):
        return np.r_[lstsq(X[:, :k], y), np.zeros(5 - k)]

    grid = {"linear": [1, 4], "num": 3}
    varied = run(replicates=5, estimators={"it": entry(leading, vary={"k": grid})})
    swept = run(replicates=5, estimators={"it": entry(leading)}, sweep={"estimators.it.params.k": grid})
    assert group(varied, "it")["k"].values.tolist() == [1, 2, 4]
    np.testing.assert_array_equal(group(varied, "it")["mse"], group(swept, "it")["mse"])


def test_further_outputs_and_own_metrics_match_a_plain_loop():
    def mine(X, y):
        return {"coef": lstsq(X, y), "largest": y.max(), "pull": X.T @ y}

    def at_first_row(fit, data):
        return fit.predict(data.phi[:1])[0] - data.truth[0]

    metrics = {"miss": at_first_row, "scaled": lambda fit, data: (fit.coef - data.theta0) / data.sigma}
    settings = config(replicates=50, estimators={"ols": OLS, "mine": mine}, metrics=metrics)
    result, sets = biasvar.run(settings, jobs=1), data_sets(settings)
    phi, ys = sets[0]["phi"].values, np.array([each["y"].values for each in sets])
    errors = lstsq(phi, ys.T).T - THETA
    expected = {"largest": ys.max(axis=1), "pull": ys @ phi, "miss": errors @ phi[0], "scaled": errors / 0.5}
    found = group(result, "mine")
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values.mean(axis=0))
        np.testing.assert_allclose(found[f"{name}_mcse"], values.std(axis=0, ddof=1) / np.sqrt(50))
    assert found["miss_median"] == pytest.approx(np.median(expected["miss"]))
    assert found["miss_median_mcse"] > 0
    assert found["miss_diff"] == pytest.approx(0, abs=1e-12)
    assert {"largest", "miss", "miss_diff", "miss_median"} <= set(biasvar.summary(result)["metric"])
    assert {"pull", "scaled"} <= set(biasvar.summary(result, by="coef")["metric"])


def test_a_metric_can_predict_with_any_estimator():
    def training_error(fit, data):
        return np.mean((fit.predict(data.phi) - data.y) ** 2)

    tree = DecisionTreeRegressor(max_depth=2)
    tuned = {"kind": "sklearn", "class": tree, "vary": {"max_depth": [1, 2]}, "tune": {"by": "oracle"}}
    estimators = {"ridge": {"kind": "ridge", "alpha": [1, 9]}, "tree": tree, "tuned": tuned}
    with pytest.warns(biasvar.BiasvarWarning, match="edge"):
        result = run(replicates=4, estimators=estimators, metrics=[training_error])
    for name in estimators:
        np.testing.assert_allclose(group(result, name)["training_error"], group(result, name)["train_error"])


def test_functions_cannot_disturb_the_data_or_each_other():
    def vandal(X, y, seen):
        seen.append(1)
        X[:], y[:] = 0, 0
        return np.full(5, len(seen) + 0 * np.random.rand())

    def spoiler(fit, data):
        fit.coef[:] = data.y[:5] = data.phi[0] = data.theta0[:] = 0
        return 0

    def norm(fit, data):
        return fit.coef @ fit.coef

    state = np.random.get_state()[1].copy()
    estimators = {"vandal": entry(vandal, params={"seen": []}), "after": lstsq}
    result = run(replicates=40, estimators=estimators, metrics=[spoiler, norm])
    alone = run(replicates=40, estimators={"after": lstsq})
    assert group(result, "after")["mse"] == pytest.approx(float(group(alone, "after")["mse"]), rel=1e-14)
    assert group(result, "after")["norm"] == pytest.approx(float(group(alone, "after")["norm2"]))
    assert group(result, "vandal")["norm2"] == 5
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_random_functions_give_the_same_bits_on_any_workers():
    def jittered(X, y, rng):
        return lstsq(X, y) + rng.normal(size=5) + np.random.normal(size=5)

    settings = config(
        replicates=200, estimators={"it": jittered}, metrics={"draw": lambda fit, data: np.random.rand()}
    )
    result = biasvar.run(settings, jobs=1)
    assert_same_bits(result, biasvar.run(settings, jobs=2))
    assert_near(group(result, "it")["draw"], group(result, "it")["draw_mcse"], 0.5)
    assert len(set(group(result, "it")["sample_draw"].values)) == 200


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (np.zeros(4), r"mine returned an array of shape \(4,\), but must return 5 coefficients"),
        (None, "mine returned None"),
        ("abcde", "mine returned the str 'abcde'"),
        (np.zeros(5, complex), "a complex array"),
        ({"beta": 1}, r"a mapping with the keys \['beta'\]"),
        ({"coef": np.zeros(5), "lower": np.zeros(5)}, "only one of 'lower' and 'upper'"),
        ({"coef": np.zeros(5), "steps": [1, 2]}, "a list of length 2 under 'steps'"),
        ({"coef": np.zeros(5), "mse": 1}, "returned 'mse', but the result has its own use"),
        ({"coef": np.zeros(5), "nonzero": 1}, "returned 'nonzero'"),
        ({"predict": np.zeros(30)}, "under 'predict'"),
        ({"predict": lambda rows: np.zeros(30)}, r"gave shape \(30,\) for 31 rows"),
    ],
)
def test_a_wrong_return_is_refused_before_the_run(returned, message):
    def mine(X, y):
        return returned

    with pytest.raises(biasvar.InputError, match=message):
        run(replicates=10**9, estimators={"it": mine})


def variance(fit, data):
    return 1


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (
            {"m": lambda fit, data: data.y},
            r"shape \(30,\), but must return a number, or one for each of the 5",
        ),
        (
            {"m": lambda fit, data: fit.beta},
            r"raised in every trial call: AttributeError.*test_functions.py, line",
        ),
        ([variance], "variance clashes"),
        ({"edge_low_mcse": variance}, "edge_low_mcse clashes"),
        ([lambda fit, data: 1], "no plain word"),
        ([variance, variance], "a second metric named variance"),
        (["relative_rsk"], "Did you mean 'relative_risk'"),
    ],
)
def test_a_wrong_metric_is_refused_before_the_run(metrics, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(replicates=10**9, metrics=metrics)


@pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
def test_no_metric_may_take_any_name_that_a_result_uses():
    estimators = {
        "ridge": {"kind": "ridge", "alpha": [1, 2], "interval": "classical"},
        "tuned": {"kind": "ridge", "alpha": [1, 2], "tune": {"by": "kfold", "folds": 3}},
        "loo": {"kind": "tuned_ridge", "by": "loo"},
        "own": {"kind": "ols", "features": {"kind": "polynomial", "degree": 2}},
    }
    study = {"design": {"kind": "grid", "n": 12}, "truth": {"theta": [1]}, "estimators": estimators}
    result = run(replicates=10, **study)
    # The first words of a name stand for all of a metric's variables.
    names = {name for group in result["estimators"].values() for name in group.variables}
    for name in [
        *sorted(name for name in names if name.rpartition("_")[0] not in names),
        "chosen_share_mcse",
    ]:
        with pytest.raises(biasvar.InputError, match="clashes"):
            run(replicates=10, metrics={name: variance}, **study)


def test_what_raises_later_is_counted_and_shown_with_its_own_line():
    settings = config(replicates=60)
    ys = np.array([each["y"].values for each in data_sets(settings)])
    high, low = np.quantile(ys[:, 0], [0.8, 0.2])

    def fragile(X, y):
        assert y[0] < high, "too high"
        return lstsq(X, y)

    def first(fit, data):
        return float(data.y[0]) / int(data.y[0] > low)

    with pytest.warns(biasvar.BiasvarWarning) as caught:
        result = biasvar.run(settings | {"estimators": {"it": fragile}, "metrics": [first]}, jobs=1)
    said = " ".join(str(each.message) for each in caught)
    assert "it: 12 of 60 fits failed" in said and "assert y[0] < high" in said
    assert "first has no value in up to 12 of 60" in said and "return float(data.y[0]) / int" in said
    row = biasvar.summary(result).set_index("metric").loc["first"]
    assert (row["replicates"], row["failed"]) == (36, 24)
    assert row["estimate"] == pytest.approx(ys[(ys[:, 0] > low) & (ys[:, 0] < high), 0].mean())


def test_a_run_stops_at_the_precision_of_an_own_metric():
    precision = {"metric": "error", "absolute": 0.01}
    metrics = {"error": lambda fit, data: fit.coef - data.theta0}
    found = group(run(replicates=10**6, estimators={"ols": OLS}, metrics=metrics, precision=precision), "ols")
    assert 0.01 / 1.5 < found["error_mcse"].max() <= 0.01


MODULE = """
import numpy as np
def shrink(X, y):
    return {factor} * np.linalg.lstsq(X, y)[0]
def size(fit, data):
    return {size}
"""


def test_yaml_needs_leave_to_import_and_never_meets_stale_work(workspace, cli, tmp_path, monkeypatch):
    def rerun(**parts):
        (tmp_path / "mine_for_test.py").write_text(MODULE.format(**parts))
        monkeypatch.delitem(sys.modules, "mine_for_test", raising=False)
        importlib.invalidate_caches()
        assert cli("run study.yaml -j 1 --no-figures --allow-import mine_for_test")[0] == 0
        return group(biasvar.load("results/study"), "it")

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    workspace(replicates=40, estimators={"it": entry("mine_for_test.shrink")}, metrics=["mine_for_test.size"])
    (tmp_path / "mine_for_test.py").write_text("raise SystemExit('imported')")
    status, _, message = cli("run study.yaml")
    assert status == 2 and "--allow-import mine_for_test" in message
    first = rerun(factor=1, size=1)
    assert rerun(factor=2, size=1)["norm2"] == pytest.approx(4 * float(first["norm2"]))
    assert rerun(factor=2, size=7)["size"] == 7
