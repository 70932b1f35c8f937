"""`data`: one function returns each whole data set. Numbers are compared on the very data that the run drew."""

import numpy as np
import pytest

import biasvar
from experiments.reproductions.own_designs import compared

OLS = {"ols": {"kind": "ols"}}


def study(rng, n=20, varies=False, gaps=False, without=()):
    theta = np.array([1.0, -2.0]) + varies * rng.normal(size=2)
    X = rng.normal(size=(n + 7, 2))
    y = X @ theta + rng.normal(size=n + 7)
    if gaps:
        X[0, 1] = np.nan
    data = {"X": X[:n], "y": y[:n], "theta0": theta, "X_test": X[n:], "y_test": y[n:], "twice": 2 * y[:n]}
    return {name: each for name, each in data.items() if name not in without}


def config(estimators=OLS, function=study, metrics=None, **params):
    data = {"function": function, "params": params}
    return {"data": data, "estimators": estimators, "metrics": metrics, "replicates": 6}


def half_of_twice(X, y, twice, alpha=0.0):
    coef = np.linalg.solve(X.T @ X + alpha * np.eye(2), X.T @ twice / 2)
    return {"coef": coef, "predict": lambda rows: rows @ coef}


def complete_cases(X, y):
    kept = ~np.isnan(X).any(axis=1)
    return np.linalg.lstsq(X[kept], y[kept])[0]


@pytest.mark.parametrize("varies", [False, True])
def test_each_fit_is_scored_against_its_own_data_set(varies):
    def gap(fit, data):
        own = np.mean((fit.predict(data.phi_test) - data.y_test) ** 2)
        return abs(own - fit.pred_error) + np.abs(data.twice - 2 * data.y).max()

    settings = config(OLS | {"mine": half_of_twice}, metrics=[gap], varies=varies)
    result, rows = biasvar.run(settings, jobs=1), []
    for data in (biasvar.draw(settings, replicate) for replicate in range(6)):
        coef = np.linalg.lstsq(data.x.values, data.y.values)[0]
        rows.append(
            [((coef - data.theta0) ** 2).sum(), ((data.x_test.values @ coef - data.y_test) ** 2).mean()]
        )
    for name in ("ols", "mine"):
        found = result[f"estimators/{name}"]
        assert [found["mse"], found["pred_error"]] == pytest.approx(np.mean(rows, axis=0))
        assert found["gap"] < 1e-12
        assert np.isnan(found["pred_bias2"]) and np.isnan(found["bias2"]) == varies
        assert ("bias" in found) != varies
    assert biasvar.replicates(result)["truth"].tail(2).tolist() == data.theta0.values.tolist()


def test_further_arrays_follow_their_rows_when_a_path_is_tuned():
    alphas, tune = [0.5, 2, 8], {"by": "kfold"}
    estimators = {
        "ridge": {"kind": "ridge", "alpha": alphas, "tune": tune},
        "mine": {"kind": "function", "function": half_of_twice, "vary": {"alpha": alphas}, "tune": tune},
    }
    with pytest.warns(biasvar.BiasvarWarning, match="edge"):
        result = biasvar.run(config(estimators), jobs=1)
    ridge, mine = (result[f"estimators/{name}"]["criterion"].values for name in estimators)
    assert mine == pytest.approx(ridge)


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_a_default_grid_reaches_least_squares_however_little_noise_there_is(kind):
    def precise(rng):
        data = study(rng)
        return {"X": data["X"], "y": data["X"] @ data["theta0"] + rng.normal(size=20) / 500}

    result = biasvar.run(config(OLS | {"path": {"kind": kind}}, function=precise), jobs=1)
    ols, path = (result[f"estimators/{name}"]["train_error"] for name in ("ols", "path"))
    assert path.dims == ("alpha",) and path.min() < 1.01 * ols


def test_only_outside_code_may_get_gaps():
    settings = config({"complete": complete_cases}, gaps=True)
    found, data = biasvar.run(settings, jobs=1)["estimators/complete"], biasvar.draw(settings)
    assert found["failed"] == 0
    assert found["sample_estimate"][0].values == pytest.approx(np.linalg.lstsq(data.x[1:], data.y[1:])[0])
    with pytest.raises(biasvar.InputError, match="cannot fit an X that holds NaN"):
        biasvar.run(config(gaps=True))


@pytest.mark.parametrize("without", [("X_test", "y_test"), ("X_test", "y_test", "theta0")])
def test_a_loss_appears_only_if_the_function_gives_its_truth(without, tmp_path):
    result = biasvar.run(config(OLS | {"mine": half_of_twice}, without=without), jobs=1)
    metrics = set(biasvar.summary(result)["metric"])
    assert "pred_error" not in metrics and ("mse" in metrics) == ("theta0" not in without)
    biasvar.report(result, tmp_path)
    assert "drawn by the function" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_without_a_truth_the_summary_shows_a_metric_along_the_whole_path():
    def size(fit, data):
        return fit.coef @ fit.coef

    ridge = {"ridge": {"kind": "ridge", "alpha": [0, 1000]}}
    result = biasvar.run(config(ridge, metrics=[size], without=("X_test", "y_test", "theta0")), jobs=1)
    most, least = result["estimators/ridge/size"].values
    assert f"{least:.3g} to {most:.3g}" in str(biasvar.overview(result))


@pytest.mark.slow
def test_worker_processes_give_the_same_numbers(recwarn):
    settings = config({"mine": half_of_twice}) | {"replicates": 200}
    alone, shared = (biasvar.replicates(biasvar.run(settings, jobs=jobs)) for jobs in (1, 2))
    assert shared.equals(alone) and not recwarn


def test_a_swept_study_is_extended_to_the_same_numbers(tmp_path):
    settings = config() | {"sweep": {"data.params.n": {"log": [10, 40], "num": 3}}}
    biasvar.run(settings, output=tmp_path, figures=False, jobs=1)
    longer = settings | {"replicates": 300}
    extended = biasvar.run(longer, output=tmp_path, figures=False, jobs=1)
    assert extended["problem"]["n"].values.tolist() == [10, 20, 40]
    assert biasvar.summary(extended).equals(biasvar.summary(biasvar.run(longer, jobs=1)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (config(function=lambda rng: rng.normal(size=3)), "Return a mapping with 'X' and 'y'"),
        (config(function=lambda rng: study(rng) | {"y": [1, 2]}), r"under 'y'.*shape \(20,\)"),
        (config(function=lambda rng: study(rng, n=rng.integers(9, 30))), "Keep to one shape"),
        (config(function=lambda rng: study(np.random.default_rng())), "other numbers"),
        (config(function=lambda rng: study(rng) | {"phi": 1}), "the key 'phi'"),
        (config(without=["y_test"]), "Return both"),
        (config() | {"noise": {"sigma": 1}}, "noise: cannot be combined with 'data'"),
        (config(metrics=["excess_risk"]), "needs the true mean"),
        (config(metrics=["relative_bias"], varies=True), "needs one θ₀"),
        (config({"r": {"kind": "ridge", "tune": {"by": "validation"}}}), "Use kfold"),
        (config({"r": {"kind": "ridge", "tune": {"by": "oracle"}}}), "oracle needs the true error"),
    ],
)
def test_mistakes_are_refused_before_the_run(settings, message):
    with pytest.raises(biasvar.InputError, match=message):
        biasvar.run(settings)


def test_two_stage_least_squares_and_conformal_intervals_agree_with_plain_loops():
    """Ten gaps within 4.5 standard errors: a false alarm in under one run in 5,000."""
    table = compared(1200)
    assert table["gap"].abs().max() < 4.5
    coverage = table.loc["conformal", "covered"]
    assert abs(coverage["estimate"] - 28 / 31) < 4.5 * coverage["mcse"]
