"""Who is named best, and who ties."""

import numpy as np
import pytest
from oracles import run

from biasvar._reading.ranking import rankings

OLS = {"ols": {"kind": "ols"}}


def order(result):
    (standings,) = rankings(result, "mse")
    return [(each.name, each.tied) for each in standings]


def test_equal_estimators_tie_and_a_worse_one_does_not(seed):
    same, worse = ({"kind": "ridge", "alpha": alpha} for alpha in (0, 100))
    assert dict(order(run(seed=seed, estimators={"worse": worse, "same": same} | OLS))) == {
        "ols": True,
        "same": True,
        "worse": False,
    }


@pytest.mark.parametrize("offset", range(4))
def test_exact_means_decide_under_heavy_tails(offset, seed):
    """By hand, OLS has the error 1 and ridge 145/169, though OLS is closer in most replicates."""
    result = run(
        seed=seed + offset,
        design={"kind": "matrix", "rows": [[1]]},
        truth={"theta": [1]},
        noise={"sigma": 1, "kind": "student", "df": 2.5},
        estimators=OLS | {"ridge": {"kind": "ridge", "alpha": 12}},
    )
    assert order(result) == [("ridge", True), ("ols", False)]


def test_an_infinite_mean_loses_to_any_other(seed):
    design = {"kind": "gaussian", "n": 6, "dim": 5, "sampling": "random"}
    result = run(
        seed=seed, replicates=200, design=design, estimators=OLS | {"ridge": {"kind": "ridge", "alpha": 1e3}}
    )
    assert order(result) == [("ridge", True), ("ols", False)]


class GivesUp:
    """Least squares, which fails whenever it would be far off."""

    def fit(self, phi, y):
        self.coef_ = np.linalg.lstsq(phi, y)[0]
        if self.coef_ @ self.coef_ > 0.05:
            raise ValueError("too far")

    def predict(self, phi):
        return phi @ self.coef_


@pytest.mark.filterwarnings("ignore:.*fits failed")
def test_failing_on_the_hard_replicates_wins_nothing(seed):
    result = run(seed=seed, replicates=300, truth={"theta": [0] * 5}, estimators={"it": GivesUp()} | OLS)
    assert result["estimators/it/mse"] < result["estimators/ols/mse"]
    assert order(result)[0] == ("ols", True)
