"""An outside model's intercept and coefficients are judged by what it predicts."""

import numpy as np
import pytest
from oracles import assert_same_bits, config, run
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

import biasvar

POLYNOMIAL = {
    "design": {"kind": "uniform", "n": 30, "low": -1, "high": 2},
    "features": {"kind": "polynomial", "degree": 2},
    "truth": {"theta": [5, 1, -2]},
}
ON_COEFFICIENTS = {"mse", "bias2", "variance", "norm2", "bias", "mse_diff", "sample_estimate", "mse_median"}


class LeastSquares:
    def fit(self, phi, y):
        self.theta = self.coef_ = np.linalg.lstsq(phi, y)[0]

    def predict(self, phi):
        return phi @ self.theta


class Centred:
    """Has an intercept, and does not say so."""

    def fit(self, phi, y):
        self.centre, self.level = phi.mean(axis=0), y.mean()
        self.coef_ = np.linalg.lstsq(phi - self.centre, y - self.level)[0]

    def predict(self, phi):
        return self.level + (phi - self.centre) @ self.coef_


class SinglePrecision(LeastSquares):
    def fit(self, phi, y):
        super().fit(phi, y)
        self.coef_ = self.theta.astype(np.float32)


class Standardised(LeastSquares):
    def fit(self, phi, y):
        super().fit(phi, y)
        self.coef_ = self.theta * phi.std(axis=0)


class WrongIntercept(LeastSquares):
    intercept_ = 0.3


class WrongConstant(LeastSquares):
    def fit(self, phi, y):
        super().fit(phi, y)
        self.coef_ = self.theta * [0, 1, 1]


class WrongOnce(LeastSquares):
    def __init__(self, first_response):
        self.first_response = first_response

    def fit(self, phi, y):
        super().fit(phi, y)
        if y[0] == self.first_response:
            self.coef_ = 2 * self.theta


@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize(
    ("model", "intercept"),
    [
        (PLSRegression(2), True),
        (Centred(), True),
        (LinearRegression(fit_intercept=np.True_), True),
        (LinearRegression(fit_intercept=False), False),
        (SinglePrecision(), False),
    ],
)
def test_least_squares_in_any_guise_has_its_coefficient_metrics(model, intercept, sampling):
    problem = POLYNOMIAL | {"design": POLYNOMIAL["design"] | {"sampling": sampling}}
    estimators = {"it": model, "ols": {"kind": "ols", "intercept": intercept}}
    result = run(replicates=8, estimators=estimators, **problem)
    assert result["estimators/it"].attrs["intercept"] == intercept
    for metric in ("bias2", "variance", "bias"):
        expected = result[f"estimators/ols/{metric}"]
        np.testing.assert_allclose(result[f"estimators/it/{metric}"], expected, atol=1e-6)


def test_a_linear_svr_is_scored_on_its_slopes():
    settings = config(replicates=4, estimators={"it": SVR(kernel="linear")}, **POLYNOMIAL)
    draws = [biasvar.draw(settings, replicate) for replicate in range(4)]
    slopes = np.array([SVR(kernel="linear").fit(d["phi"].values, d["y"].values).coef_[0, 1:] for d in draws])
    expected = ((slopes - [1, -2]) ** 2).sum(axis=1).mean()
    assert biasvar.run(settings, jobs=1)["estimators/it/mse"] == pytest.approx(expected)


@pytest.mark.parametrize("model", [Standardised, WrongIntercept, WrongConstant])
def test_coefficients_that_contradict_the_predictions_are_not_scored(model):
    with pytest.warns(biasvar.BiasvarWarning, match="coef_ .* predict"):
        result = run(replicates=8, estimators={"it": model(), "ols": {"kind": "ols"}}, **POLYNOMIAL)
    assert not ON_COEFFICIENTS & set(result["estimators/it"])
    assert result["estimators/it/pred_error_diff"] == pytest.approx(0, abs=1e-12)
    assert result["estimators/it/failed"] == 0


@pytest.mark.slow
def test_one_contradiction_in_a_late_block_is_enough_on_any_number_of_workers():
    model = WrongOnce(biasvar.draw(config(), 70)["y"].values[0])
    settings = config(replicates=100, baseline="it", estimators={"it": model, "ols": {"kind": "ols"}})
    with pytest.warns(biasvar.BiasvarWarning, match="only its predictions are scored"):
        results = [biasvar.run(settings, jobs=jobs) for jobs in (1, 2)]
    assert_same_bits(*results)
    assert not ON_COEFFICIENTS & set(results[0]["estimators/it"])
    assert ON_COEFFICIENTS & set(results[0]["estimators/ols"]) == ON_COEFFICIENTS - {"mse_diff", "mse_median"}
    assert "mse" in biasvar.run(settings | {"replicates": 70}, jobs=1)["estimators/it"]
