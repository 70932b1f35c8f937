"""Where users' functions, metrics, tuning and baselines meet each other."""

import importlib

import numpy as np
import pytest
from matplotlib.text import Text
from oracles import assert_near, config

import biasvar
from biasvar import plots

OLS, RIDGE = {"kind": "ols"}, {"kind": "ridge", "alpha": [1, 5]}


def lstsq(X, y):
    return np.linalg.lstsq(X, y)[0]


def entry(function, **keys):
    return {"kind": "function", "function": function, **keys}


def run(output=None, **keys):
    return biasvar.run(config(**{"replicates": 40} | keys), output=output, jobs=1, figures=False)


def first_responses(**keys):
    settings = config(estimators={"ols": OLS}, **keys)
    return np.array([biasvar.draw(settings, replicate=number)["y"].values[0] for number in range(40)])


def test_a_baseline_that_fails_leaves_those_replicates_out_and_says_how_many():
    limit = np.median(first_responses())

    def fussy(X, y):
        if y[0] > limit:
            raise ValueError("too high")
        return lstsq(X, y)

    with pytest.warns(biasvar.BiasvarWarning, match="too high"):
        result = run(baseline="fussy", metrics=["mse_ratio"], estimators={"fussy": entry(fussy), "r": RIDGE})
    own, baseline = (result[f"estimators/{name}"]["sample_mse"] for name in ("r", "fussy"))
    paired = own.where(baseline.notnull())
    found = result["estimators/r"]
    np.testing.assert_allclose(found["mse_diff"], (paired - baseline).mean("sample"))
    np.testing.assert_allclose(found["mse_ratio"], paired.mean("sample") / baseline.mean("sample"))
    rows = biasvar.summary(result).query("estimator == 'r' and metric in ['mse_diff', 'mse_ratio']")
    assert rows[["replicates", "failed"]].to_numpy().tolist() == [[20, 20]] * 4


def test_an_output_named_like_the_path_of_another_estimator_stays_its_own():
    result = run(estimators={"r": RIDGE, "m": entry(lambda X, y: {"coef": lstsq(X, y), "alpha": 3.0})})
    rows = biasvar.summary(result).query("metric == 'alpha'")
    assert rows[["estimator", "estimate"]].to_numpy().tolist() == [["m", 3.0]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {
                "estimators": {"g": {"kind": "gradient_descent", "steps": [1, 5]}},
                "metrics": {"step_size": lambda fit, data: 7},
            },
            "own use for the name step_size",
        ),
        (
            {
                "estimators": {"r": RIDGE | {"tune": {"by": "kfold"}}},
                "metrics": {"candidate_alpha": lambda fit, data: 7},
            },
            "own use for the name candidate_alpha",
        ),
        (
            {
                "estimators": {
                    "m": entry(
                        lambda X, y, intercept: lstsq(X, y), vary={"intercept": [0, 1]}, tune={"by": "kfold"}
                    )
                }
            },
            "own use for the name sample_intercept",
        ),
        (
            {
                "estimators": {
                    "m": entry(lambda X, y, k: {"coef": lstsq(X, y), "w": np.ones(5) if k else 1})
                },
                "sweep": {"estimators.m.params.k": [0, 1]},
            },
            "'w' in another shape",
        ),
        (
            {
                "estimators": {"o": OLS},
                "metrics": {"first": lambda fit, data: fit.coef[0]},
                "precision": {"metric": "first_median", "absolute": 0.001},
            },
            "comes from the stored replicates",
        ),
    ],
)
def test_what_would_be_misread_is_refused(keys, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(**keys)


def test_global_draws_do_not_depend_on_the_rest_of_the_path():
    def noisy(X, y, size):
        return lstsq(X, y) + size * np.random.normal(size=5)

    def coin(fit, data):
        return np.random.normal()

    short, long = (
        run(estimators={"m": entry(noisy, vary={"size": sizes})}, metrics=[coin])["estimators/m"]
        for sizes in ([1.0, 2.0], [1.0, 2.0, 3.0])
    )
    for name in ("sample_mse", "sample_coin"):
        np.testing.assert_array_equal(short[name], long[name].sel(size=[1.0, 2.0]))


def test_coefficients_of_other_features_are_not_compared():
    own = {"features": {"kind": "polynomial", "degree": 2}}
    result = run(
        estimators={"o": OLS, "q": OLS | own}, baseline="o", metrics={"size": lambda fit, data: abs(fit.coef)}
    )
    assert "size" in result["estimators/q"]
    assert "size_diff" not in result["estimators/q"]


def test_a_fit_that_failed_chose_nothing():
    responses = first_responses()

    def fussy(X, y, count):
        if y[0] > np.median(responses):
            raise ValueError("too high")
        return lstsq(X, y) * count / 2

    with pytest.warns(biasvar.BiasvarWarning):
        result = run(estimators={"m": entry(fussy, vary={"count": [1, 2, 4]}, tune={"by": "validation"})})
    assert (np.isnan(result["estimators/m"]["sample_count"]) == (responses > np.median(responses))).all()


@pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
def test_the_oracle_chooses_under_noise_without_a_variance():
    noise = {"kind": "function", "function": lambda rng, x: rng.standard_t(2, len(x)), "variance": np.inf}
    keys = {"noise": noise, "estimators": {"path": RIDGE, "best": RIDGE | {"tune": {"by": "oracle"}}}}
    result = run(metrics=["excess_risk"], **keys)
    path, best = (result[f"estimators/{name}"]["sample_excess_risk"] for name in ("path", "best"))
    np.testing.assert_allclose(best, path.min("alpha"))
    for metric in ("pve", "relative_error"):
        with pytest.raises(biasvar.InputError, match="noise is infinite"):
            run(metrics=[metric], **keys)


@pytest.mark.slow
def test_listing_the_rival_of_the_bound_later_loses_no_replicates(tmp_path):
    estimators = {"b": {"kind": "pcr", "components": 2}, "r": {"kind": "ridge", "alpha": 0.5}}
    run(tmp_path, replicates=16384, baseline="b", estimators=estimators)
    keys = {"replicates": 16400, "baseline": "b", "estimators": estimators | {"ols": OLS}}
    extended, fresh = run(tmp_path, **keys), run(**keys)
    assert extended["estimators/r"]["mse_vs_ols"] == fresh["estimators/r"]["mse_vs_ols"]


def test_a_setting_changed_in_a_module_never_meets_stale_work(tmp_path, monkeypatch):
    source = "import numpy as np\nLIMIT = 99\ndef fit(X, y):\n    return np.ones(5) * (y[0] < LIMIT)\n"
    (tmp_path / "limited.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("limited")
    keys = {"replicates": 1000, "estimators": {"m": entry(module.fit)}}
    before = run(tmp_path / "out", **keys)["estimators/m"]["mse"]
    module.LIMIT = first_responses().max() + 1e-9  # which spares the first block
    resumed, fresh = (run(output, **keys)["estimators/m"]["mse"] for output in (tmp_path / "out", None))
    assert resumed == fresh != before


def test_an_estimator_on_the_inputs_is_read_against_the_truth_of_the_inputs():
    estimators = {"own": OLS | {"features": {"kind": "inputs"}, "interval": "classical"}}
    truth, features = {"theta": [1, 0, 0.5, 0, 0], "space": "inputs"}, {"kind": "polynomial", "degree": 2}
    result = run(replicates=300, truth=truth, features=features, estimators=estimators)
    rows = biasvar.summary(result, by="coef").query("metric == 'rejection'")
    assert rows["note"].tolist() == ["power", "size", "power", "size", "size"]
    missed = round(300 * (1 - float(result["estimators/own"]["coverage"].sel(coef=0))))
    texts = [text.get_text() for text in plots.zipper(result, coefs=[0]).figure.findobj(Text)]
    assert any(f"{missed} of 300 miss" in text for text in texts)
    assert plots.dartboard(result).figure.axes


def test_degrees_of_freedom_count_the_variance_of_a_users_noise(seed):
    noise = {"kind": "function", "function": lambda rng, x: 2 * rng.normal(size=len(x)), "variance": 4}
    found = run(seed=seed, replicates=400, noise=noise, metrics=["effective_df"], estimators={"o": OLS})
    assert_near(found["estimators/o"]["effective_df"], found["estimators/o"]["effective_df_mcse"], 5)
