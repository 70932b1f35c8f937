"""The smoothers' verdicts: correct fits pass, wrong ones fail, and rounding is never a failure.

Stochastic tests have the false-alarm rates stated in oracles.py.
"""

import numpy as np
import pytest
from oracles import assert_near, outcomes
from test_smoothers import ENTRIES, along, run, study

import biasvar

RANDOM = {"kind": "uniform", "n": 12, "sampling": "random"}
SETTINGS = {
    "white": {},
    "correlated, unequal": {"noise": {"rho": -0.5, "scale": "0.2 + x"}},
    "student": {"noise": {"kind": "student", "df": 5, "rho": 0.3}},
    "random design": {"design": RANDOM},
    "random design, laplace": {"design": RANDOM, "noise": {"kind": "laplace", "scale": "1 + x"}},
}
SOME = {name: ENTRIES[name] for name in ("rbf", "knn", "spline", "penalised", "liu")}


@pytest.mark.parametrize("setting", SETTINGS)
def test_correct_fits_pass(setting, seed):
    result = run(study(**SETTINGS[setting], estimators=SOME, replicates=2200, seed=seed))
    assert outcomes(result) == {"pass"}
    for name in SOME if setting in ("white", "correlated, unequal") else ():
        for metric in ("pred_variance", "train_error", *["effective_df"] * (setting == "white")):
            assert_near(*(along(result, name, metric + end) for end in ("", "_mcse", "_exact")))


def kernel_fit(x, y, width):
    def kernel(places):
        return np.exp(-((places - x.T) ** 2) / (2 * width**2))

    dual = np.linalg.solve(kernel(x) + 0.001 * np.eye(len(x)), y)
    return lambda places: kernel(places) @ dual


def neighbours_fit(x, y, k):
    return lambda places: y[np.argsort(np.abs(places - x.T))[:, :k]].mean(axis=1)


def gls_fit(x, y, rho):
    precision = np.linalg.inv(rho ** np.abs(np.subtract.outer(*2 * [np.arange(len(y))])))
    return np.linalg.solve(x.T @ precision @ x, x.T @ precision @ y)


@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize(
    ("function", "claim", "right", "wrong"),
    [
        (
            kernel_fit,
            {"kind": "kernel_ridge", "width": 0.2, "alpha": 0.001},
            {"width": 0.2},
            {"width": 0.204},
        ),
        (neighbours_fit, {"kind": "knn", "neighbors": 5}, {"k": 5}, {"k": 6}),
        (gls_fit, {"kind": "gls", "rho": 0.6}, {"rho": 0.6}, {"rho": 0.5}),
    ],
)
def test_outside_code_is_held_to_a_smoothers_claim(function, claim, right, wrong, sampling, seed):
    estimators = {
        name: {"kind": "function", "function": function, "params": params, "claim": claim}
        for name, params in (("right", right), ("wrong", wrong))
    }
    design = {"kind": "uniform", "n": 12, "sampling": sampling}
    changes = {"design": design, "features": None, "test": {"size": 30}, "replicates": 400, "seed": seed}
    result = run(study(estimators=estimators, **changes))
    assert "fail" not in outcomes(result, estimator="right")
    # Each fault lies so far past the threshold that no seed should miss it.
    assert biasvar.verdicts(result).query("estimator == 'wrong'")["p_value"].min() < 1e-12
    assert "fail" in outcomes(result, estimator="wrong")


@pytest.mark.filterwarnings("ignore:.*fits failed")
@pytest.mark.parametrize("sigma", [0.3, 1e-9])
def test_a_nearly_singular_kernel_matrix_is_never_a_failure_nor_a_wrong_number(sigma, seed):
    estimators = {
        "kernel": {"kind": "kernel_ridge", "width": 0.5, "alpha": np.geomspace(1e-18, 1e-2, 9).tolist()},
        "spline": {"kind": "smoothing_spline", "alpha": np.geomspace(1e-18, 1e-2, 9).tolist()},
    }
    design = {"kind": "uniform", "n": 40}
    result = run(study({"sigma": sigma}, design=design, estimators=estimators, replicates=1500, seed=seed))
    assert "fail" not in outcomes(result)
    table, kernel = biasvar.verdicts(result).query("estimator == 'kernel'"), result["estimators/kernel"]
    assert set(table["verdict"][table["value"] < 1e-11]) == {"inconclusive"}
    assert kernel["failed"][0] == 1500
    assert np.isnan(kernel["pred_error_exact"][:3]).all()
    assert np.isfinite(kernel["pred_error_exact"][4:]).all()


def test_a_spline_stays_accurate_where_inputs_nearly_coincide(seed):
    """The usual banded equations lose every digit here, since they divide by the gaps."""
    x = np.r_[np.linspace(0, 1, 9), 0.5 + 1e-12, 0.25 + 1e-9, 0.25 + 2e-9]
    design = {"kind": "matrix", "rows": x[:, None].tolist()}
    estimators = {"spline": {"kind": "smoothing_spline", "df": [2, 4, 8]}}
    assert outcomes(run(study(design=design, estimators=estimators, replicates=1500, seed=seed))) == {"pass"}


def test_a_huge_truth_in_the_null_space_is_no_failure(seed):
    estimators = {"liu": {"kind": "liu", "intercept": False}, "ols": {"kind": "ols", "intercept": False}}
    config = study(
        {"sigma": 0.1},
        design={"kind": "uniform", "n": 3, "dim": 2, "high": 1e5},
        features={"kind": "polynomial", "degree": 2},
        truth={"theta": "equal", "intercept": 1e6},
        test={"size": 5},
        estimators=estimators,
    )
    assert "fail" not in outcomes(run(config | {"problem_seed": 141, "replicates": 60, "seed": seed}))
