"""Studies with `sigma: 0`."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import biasvar

STUDY = {
    "replicates": 40,
    "design": {"kind": "gaussian", "n": 12, "dim": 3},
    "truth": {"theta": [1, 2, 0]},
    "noise": {"sigma": 0},
}


@pytest.mark.parametrize("sigma", [0, 1e-9])
def test_the_two_point_example_has_abu_mostafas_values(seed, sigma):
    """Four estimates within five standard errors, which fails by chance less than once in 1,000 runs."""
    overrides = {"seed": seed, "replicates": 1500, "sweep": {"design.n": [2, 5]}, "noise.sigma": sigma}
    result = biasvar.run("configs/learning_curve.yaml", overrides=overrides, jobs=1)
    for name, values in {"constant": (0.5, 0.25), "line": (0.21, 1.676)}.items():
        fits = result["estimators"][name]
        for metric, value in zip(("pred_bias2", "pred_variance"), values, strict=True):
            assert (
                abs(fits[metric][0] - value) < 5 * fits[f"{metric}_mcse"][0] + 0.005
            )  # printed to two digits
        # No slope passes π, so the loss is bounded.
        assert fits["pred_note"].values.tolist() == ["", ""]


def test_a_line_across_a_jump_still_has_heavy_tails(seed):
    changes = {"truth.function": "abs(x)/x", "sweep": {"design.n": [2]}, "seed": seed, "replicates": 6000}
    result = biasvar.run("configs/learning_curve.yaml", overrides=changes, jobs=1)
    assert result["estimators/line/pred_note"].item() == "heavy tails"


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_rounding_fails_no_check(sampling, seed):
    estimators = {kind: {"kind": kind} for kind in ("ols", "ridge", "lasso", "gls", "knn")}
    estimators["kernel"] = {"kind": "kernel_ridge", "width": 1}
    result = biasvar.run(
        STUDY | {"estimators": estimators, "seed": seed}, overrides={"design.sampling": sampling}, jobs=1
    )
    assert set(result["checks/verdict"].values) == {"pass", "no theory"}
    assert result["estimators/ols/pred_error"] < 1e-25


def test_ridge_is_all_bias_and_a_wrong_claim_fails():
    wrong = {
        "kind": "sklearn",
        "class": Ridge(1.001, fit_intercept=False),
        "claim": {"kind": "ridge", "alpha": 1},
    }
    study = STUDY | {"estimators": {"ridge": {"kind": "ridge", "alpha": 1}, "wrong": wrong}}
    result, data = biasvar.run(study, jobs=1), biasvar.draw(study, 0)
    np.testing.assert_allclose(data["y"], data["phi"].values @ [1, 2, 0], atol=1e-14)
    error = np.sum((Ridge(1, fit_intercept=False).fit(data["phi"], data["y"]).coef_ - [1, 2, 0]) ** 2)
    np.testing.assert_allclose([result["estimators/ridge"][name].item() for name in ("mse", "bias2")], error)
    checks = result["checks"]
    assert set(checks["estimator"].values[checks["verdict"].values == "fail"]) == {"wrong"}


@pytest.mark.parametrize(
    "estimator",
    [
        {"kind": "ridge", "lambda": 1},
        {"kind": "gradient_descent", "steps": 3},
        {"kind": "ols", "interval": "classical"},
    ],
)
def test_what_is_measured_in_units_of_the_noise_is_refused(estimator):
    with pytest.raises(biasvar.InputError, match="σ is 0"):
        biasvar.run(STUDY | {"estimators": {"a": estimator}}, jobs=1)
