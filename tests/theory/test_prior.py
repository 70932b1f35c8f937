"""θ₀ drawn anew in each replicate. Each run's verdict has a false-alarm rate of 0.001 at most."""

import numpy as np
import pytest

import biasvar

RIDGE = {"kind": "ridge", "lambda": [1, 4, 16]}
CONFIG = {
    "design": {"kind": "gaussian", "n": 12, "dim": 4, "correlation": {"kind": "ar1", "rho": 0.7}},
    "truth": {"theta": "random", "sampling": "random", "norm": 1},  # so τ² = 1/4
    "noise": {"sigma": 2},
    "estimators": {"ridge": RIDGE},
    "replicates": 2000,
}


def test_ridge_has_the_closed_form_and_no_simulated_bias():
    result = biasvar.run(CONFIG | {"metrics": ["rmse"]}, jobs=1)
    ridge, s2 = result["estimators/ridge"], np.linalg.svd(biasvar.draw(CONFIG).phi)[1] ** 2
    alpha = 4 * np.array([[1], [4], [16]])
    assert ridge["bias2_exact"].values == pytest.approx((alpha**2 / 4 / (s2 + alpha) ** 2).sum(axis=1))
    assert ridge["variance_exact"].values == pytest.approx((4 * s2 / (s2 + alpha) ** 2).sum(axis=1))
    assert (ridge["rmse_exact"] ** 2).sum("coef").values == pytest.approx(ridge["mse_exact"].values)
    assert ridge["mse_exact"].idxmin() == ridge["pred_error_exact"].idxmin() == 4
    assert np.isnan(ridge["bias2"]).all() and "bias" not in ridge
    assert (
        biasvar.summary(result).query("metric == 'bias2'")["exact"].tolist()
        == ridge["bias2_exact"].values.tolist()
    )
    assert (abs(ridge["mse"] - ridge["mse_exact"]) < 4.5 * ridge["mse_mcse"]).all()
    assert set(biasvar.verdicts(result)["verdict"]) == {"pass"}


@pytest.mark.parametrize(
    "changes",
    [
        {"design.sampling": "random", "subsample": 300},
        {"design.dim": 20, "noise.sigma": 1e-6},
        {
            "noise": {"kind": "student", "df": 6, "sigma": 1, "rho": 0.5},
            "truth.intercept": 3,
            "truth.nonzero": 2,
        },
        {"estimators.ridge.features": {"kind": "subset", "count": 2}},
        {"estimators.ridge": {"kind": "knn", "neighbors": [1, 4]}, "test": {"size": 50}},
        {"estimators.ridge": {"kind": "function", "function": lambda X, y: X.T @ y / 30, "claim": "affine"}},
    ],
)
def test_every_affine_estimator_is_checked(changes):
    table = biasvar.verdicts(biasvar.run(CONFIG, overrides=changes, jobs=1))
    assert set(table.query("check == 'pred_error'")["verdict"]) <= {"pass", "inconclusive"}
    assert "fail" not in set(table["verdict"]) and "pass" in set(table["verdict"])


def test_a_prior_that_is_drawn_too_wide_fails(monkeypatch):
    read = biasvar._data.streams.Stream.read
    monkeypatch.setattr(
        biasvar._data.streams.Stream,
        "read",
        lambda self, *span: read(self, *span) * (1.3 if "theta" in self._name else 1),
    )
    table = biasvar.verdicts(biasvar.run(CONFIG, jobs=1))
    assert set(table.query("verdict == 'fail'")["check"]) == {"pred_error"}


def test_further_rows_share_their_replicates_theta():
    def gap(fit, data):
        return np.abs(data.truth_test - data.phi_test @ data.theta0).max()

    settings = CONFIG | {"replicates": 5, "noise": {"snr": 4}, "metrics": [gap], "test": "train"}
    result, phi = biasvar.run(settings, jobs=1), biasvar.draw(settings).phi.values
    assert result["estimators/ridge"]["gap"].max() < 1e-12
    assert result["problem"]["sigma"] ** 2 == pytest.approx(phi.var(axis=0).sum() / 4 / 4)


@pytest.mark.filterwarnings("ignore:.*replaces the constant feature")
def test_the_same_fit_does_not_win_by_calling_the_constant_an_intercept():
    line = {
        "design": {"kind": "grid", "n": 12},
        "features": {"kind": "polynomial", "degree": 1},
        "estimators": {"counted": {"kind": "ols"}, "free": {"kind": "ols", "intercept": True}},
        "replicates": 300,
    }
    summary = str(biasvar.overview(biasvar.run(CONFIG | line, jobs=1)))
    assert "coefficient error, the estimators cannot be told apart" in summary
