"""Users' functions for the design and the noise. Stochastic tests alarm below about 1e-4."""

import importlib
import random
import sys

import numpy as np
import pytest
from numpy.random import laplace
from oracles import THETA, assert_near, assert_same_bits, config, outcomes, run
from scipy.stats import norm

import biasvar
from experiments.calibration.problems import NOISES, is_refused

OLS = {"ols": {"kind": "ols"}}


def normal_rows(rng, n, dim=5):
    return rng.standard_normal((n, dim))


def normal_errors(rng, x):
    return rng.standard_normal(len(x))


def design(function=normal_rows, **keys):
    return {"kind": "function", "function": function, "n": 30} | keys


def noise(function=normal_errors, **keys):
    return {"kind": "function", "function": function, "sigma": 0.5} | keys


def test_a_fixed_design_has_the_exact_values_of_its_matrix(seed):
    own = {"seed": seed, "design": design(), "test": "train"}
    matrix = {"kind": "matrix", "rows": biasvar.draw(config(**own))["x"].values}
    assert_same_bits(run(**own), run(**own | {"design": matrix}))


def test_a_random_design_agrees_with_the_closed_form_that_it_is_not_given(seed):
    result = run(seed=seed, design=design(sampling="random"), estimators=OLS)
    ols, expected = result["estimators/ols"], 0.25 * 5 / 24
    assert np.isnan(ols["mse_exact"]) and outcomes(result) == {"pass"}
    assert_near(ols["mse"], ols["mse_mcse"], expected)
    assert_near(ols["mse_conditional"], ols["mse_conditional_mcse"], expected)
    # The test rows' mean square is off by about √(2/(5·8192)) = 0.7%.
    assert (ols["pred_error"] - 0.25) / ols["mse"] == pytest.approx(1, abs=0.04)


def test_the_test_population_is_made_of_whole_designs():
    def groups(rng, n):
        return np.where(np.arange(n) < n // 3, 3.0, 1.0)[:, None] * [1, 1]

    own = {"design": design(groups), "truth": {"theta": [1, 1]}, "features": {"kind": "inputs"}}
    ols = run(replicates=10, estimators=OLS, **own)["estimators/ols"]
    assert ols["pred_variance_exact"] == pytest.approx(0.25 / 30)


def global_rows(rng, n):
    return np.random.normal(size=(n, 5)) + norm.rvs(size=(n, 5)) + random.random()


def global_errors(rng, x, law):
    return (laplace(size=len(x)) + law.rvs(len(x))) / np.sqrt(3)


@pytest.mark.slow
def test_global_generators_give_the_same_bits_on_any_workers_and_are_left_alone():
    study = config(
        replicates=40,
        design=design(global_rows, sampling="random", n=200),
        noise=noise(global_errors, params={"law": Uniform()}),
        estimators=OLS,
        sweep={"noise.sigma": [1, 2]},
        test={"size": 10},
    )
    np.random.seed(1)
    alone = biasvar.run(study, jobs=1)
    assert np.random.random() == np.random.RandomState(1).random()
    assert_same_bits(alone, biasvar.run(study, jobs=2))
    data = biasvar.draw(study, 17, cell={"noise.sigma": 2})
    fitted = alone["estimators/ols/sample_estimate"].sel({"noise.sigma": 2}).isel(sample=17)
    np.testing.assert_allclose(fitted, np.linalg.lstsq(data["phi"], data["y"])[0])


class Uniform:
    """It holds on to the global generator, as SciPy's distributions do."""

    def __init__(self):
        self.draw = np.random.uniform

    def rvs(self, size):
        return self.draw(-np.sqrt(3), np.sqrt(3), size)


def test_a_function_disturbs_neither_the_data_nor_its_params():
    def vandal(rng, x, weights):
        x[:] = 0
        weights *= 2
        return rng.standard_normal(len(x)) * weights[0] / 2

    for sampling in ("fixed", "random"):
        own = {"replicates": 20, "design": config()["design"] | {"sampling": sampling}}
        assert_same_bits(
            run(noise=noise(vandal, params={"weights": np.ones(1)}), **own), run(noise=noise(), **own)
        )


def test_a_noise_function_has_no_exact_values_and_its_variance_counts(seed):
    own = {
        "seed": seed,
        "replicates": 500,
        "estimators": config()["estimators"] | {"hkb": {"kind": "tuned_ridge", "by": "hkb"}},
    }
    doubled = noise(lambda rng, x: 2 * rng.standard_normal(len(x)), variance=4, sigma=0.25)
    for sampling in ("fixed", "random"):
        own["design"] = config()["design"] | {"sampling": sampling}
        result, expected = run(noise=doubled, **own), run(**own | {"replicates": 2})["estimators/ols"]
        ols = result["estimators/ols"]
        assert_near(ols["pred_error"], ols["pred_error_mcse"], expected["pred_error_exact"])
        assert outcomes(result) == {"no theory"}
        for name, values in result["estimators/ridge"].data_vars.items():
            assert not name.endswith(("_conditional", "_limit"))
            assert not name.endswith("_exact") or np.isnan(values).all()


def test_snr_counts_the_functions_variance():
    doubled = noise(lambda rng, x: 2 * rng.standard_normal(len(x)), variance=4, sigma=None, snr=3)
    assert biasvar.draw(config(noise=doubled))["sigma"] == biasvar.draw(config(noise={"snr": 3}))["sigma"] / 2


def test_noise_without_a_variance_is_noted_and_stored(tmp_path):
    cauchy = noise(lambda rng, x: rng.standard_cauchy(len(x)), variance=np.inf)
    biasvar.run(config(replicates=200, noise=cauchy, estimators=OLS), output=tmp_path, jobs=1, figures=False)
    ols = biasvar.load(tmp_path)["estimators/ols"]
    assert ols["note"] == "infinite mean" and np.isinf(ols["pred_error"])
    assert (
        np.isnan(ols["mse_mcse"]) and np.isnan(ols["bias_mcse"]).all() and np.isnan(ols["train_error_mcse"])
    )
    assert np.isfinite(ols["mse_median_mcse"])
    assert "variance: .inf" in biasvar.Experiment(config(noise=cauchy)).to_yaml()


@pytest.mark.parametrize("name", NOISES)
def test_a_stated_variance_is_refused_just_when_it_is_wrong(name, seed):
    function, variance, right = NOISES[name]
    assert is_refused(function, variance, seed) != right


def test_noise_that_never_changes_is_warned_of():
    with pytest.warns(biasvar.BiasvarWarning, match="the same errors"):
        run(replicates=2, noise=noise(lambda rng, x: np.random.default_rng(1).standard_normal(len(x))))


def broken(rng, n):
    return np.ones((n, 5))[n]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"design": design(lambda rng, n: np.ones((5, n)))}, r"<lambda> returned .* \(5, 30\).* \(30, dim\)"),
        ({"design": design(lambda rng, n: np.ones(n))}, r"shape \(30,\).* for one input, \(30, 1\)"),
        ({"design": design(lambda rng, n: None)}, "returned None"),
        ({"design": design(lambda rng, n: (np.ones((n, 5)), np.ones(n)))}, "a tuple of length 2"),
        ({"design": design(lambda rng, n: np.full((n, 5), np.nan))}, "the value nan"),
        ({"design": design(lambda rng, n: np.ones((n, 5)) * 1j)}, "holds complex128"),
        ({"design": design(broken)}, r"broken raised IndexError.*line \d+: return np.ones"),
        ({"design": design(params={"width": 2})}, r"normal_rows raised TypeError.*'width'"),
        ({"design": design(lambda rng, n: np.random.default_rng().random((n, 5)))}, "gave other numbers"),
        ({"design": design(lambda rng, n: np.ones((n, rng.integers(1, 99))))}, "as it did at first"),
        ({"noise": noise(lambda rng, x: x)}, r"noise.function: <lambda> returned .* \(30, 5\).* \(30,\)"),
        ({"noise": noise(lambda rng, x: 0.5)}, "returned the float 0.5"),
        ({"noise": noise(rho=0.5)}, "noise.rho: does not apply"),
        ({"noise": noise(variance=np.inf, sigma=None, snr=1)}, "noise.snr: means nothing"),
        ({"noise": noise(variance=0)}, "noise.variance: is 0"),
        ({"noise": {"kind": "function"}}, "needs its function"),
    ],
)
def test_a_mistake_is_caught_before_the_run(changes, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(**changes)


def test_a_later_error_stops_the_run_with_the_users_line():
    fatal = biasvar.draw(config(design=design(sampling="random")), 2000)["x"].values

    def rows(rng, n):
        x = normal_rows(rng, n)
        assert x[0, 0] != fatal[0, 0], "unlucky"
        return x

    with pytest.raises(
        biasvar.RunError, match=r"(?s)replicate 2000.*rows raised.*unlucky.*line \d+: assert x"
    ):
        run(design=design(rows, sampling="random"))


def test_params_follow_the_rule_for_numbers():
    def rows(rng, n, dim, spread: float):
        assert type(spread) is float
        return spread * rng.standard_normal((n, dim))

    own = {"design": design(rows, params={"spread": 2}), "truth": {"theta": "equal"}, "estimators": OLS}
    study = config(replicates=5, sweep={"design.params.dim": {"log": [2, 9], "num": 3}}, **own)
    assert biasvar.run(study, jobs=1)["problem/p"].values.tolist() == [2, 4, 9]
    assert biasvar.draw(study, cell={"design.params.dim": 4})["x"].shape == (30, 4)
    assert biasvar.draw(config(design=design(params={"dim": 5.0})))["theta0"].values.tolist() == THETA


SOURCE = """
def rows(rng, n):
    return rng.standard_normal((n, 5))

def errors(rng, x):
    e = rng.standard_normal(len(x))
    return e.clip(-9, 9)
"""


@pytest.fixture
def module(workspace, tmp_path, monkeypatch):
    def write(source):
        (tmp_path / "own_draws.py").write_text(source)
        sys.modules.pop("own_draws", None)
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(SOURCE)
    workspace(
        replicates=500, estimators=OLS, design=design("own_draws.rows"), noise=noise("own_draws.errors")
    )
    yield write
    sys.modules.pop("own_draws", None)


def test_a_named_function_is_imported_only_with_leave(module, cli):
    status, _, message = cli("run study.yaml")
    assert status == 2 and "--allow-import own_draws" in message
    with pytest.raises(biasvar.InputError, match=r"line \d+: design.function.*allow_import"):
        biasvar.draw("study.yaml")
    assert "own_draws" not in sys.modules
    assert biasvar.draw("study.yaml", allow_import=["own_draws"])["x"].shape == (30, 5)


def test_an_edited_function_never_meets_stale_work(module):
    def stored(output="out"):
        return biasvar.run("study.yaml", output=output, allow_import="own_draws", jobs=1, figures=False)

    before = stored()
    module(SOURCE.replace("-9, 9", "-3.5, 3.5"))  # which few replicates notice
    after = stored()
    assert after["estimators/ols/mse"] != before["estimators/ols/mse"]
    assert_same_bits(after, stored(None))
    module(SOURCE.replace("standard_normal((n, 5))", "random((n, 5))"))
    with pytest.raises(biasvar.InputError, match=r"design.function or noise.function: its draws"):
        stored()


@pytest.mark.parametrize(
    "noise",
    [
        {"kind": "function", "function": lambda rng, x: rng.normal(size=len(x)) / 500},
        {"sigma": 1, "scale": "0.002 + 0*x1"},
    ],
)
def test_default_grids_reach_least_squares_where_the_noise_is_far_below_sigma(noise):
    study = {
        "design": {"kind": "gaussian", "n": 30, "dim": 4},
        "truth": {"theta": "equal"},
        "noise": noise,
        "estimators": {kind: {"kind": kind} for kind in ("ols", "ridge", "lasso")},
        "replicates": 8,
    }
    result = biasvar.run(study, jobs=1)
    for kind in ("ridge", "lasso"):
        assert result[f"estimators/{kind}/train_error"].min() < 1.01 * result["estimators/ols/train_error"]
