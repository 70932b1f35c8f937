"""The two ways to score a fit, which share no algebra, must agree under squared error."""

import numpy as np
import pytest
from oracles import THETA, run

import biasvar
from biasvar._metrics import subject
from biasvar._metrics.scoring import PointwiseScoring


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_scoring_point_by_point_agrees_with_the_triangle(sampling, monkeypatch):
    study = {
        "design": {"kind": "gaussian", "n": 30, "dim": 5, "sampling": sampling},
        "test": {"rows": np.random.default_rng(0).normal(size=(40, 5))},
        "estimators": {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": [0.1, 10]}},
        "replicates": 100,
    }
    quadratic = biasvar.summary(run(**study))
    monkeypatch.setattr(subject, "scoring_for", lambda problem, *_: PointwiseScoring(problem, False))
    pointwise = biasvar.summary(run(**study))
    assert pointwise["metric"].tolist() == quadratic["metric"].tolist()
    np.testing.assert_allclose(pointwise["estimate"], quadratic["estimate"], rtol=1e-9, atol=1e-13)
    means = quadratic["metric"].isin(["pred_error", "train_error"])
    np.testing.assert_allclose(pointwise["mcse"][means], quadratic["mcse"][means], rtol=1e-9)


def test_the_error_on_independent_inputs_is_their_variance_and_mean_by_hand():
    """With inputs uniform on (1, 4), the excess loss of an error d in the slopes is (Σd·5/2)² + ‖d‖²·9/12."""
    design = {"kind": "uniform", "n": 30, "dim": 5, "low": 1, "high": 4, "sampling": "random"}
    ols = run(design=design, estimators={"ols": {"kind": "ols"}}, replicates=20)["estimators/ols"]
    errors = ols["sample_estimate"].values - THETA
    expected = 0.25 + (2.5 * errors.sum(axis=-1)) ** 2 + 0.75 * (errors**2).sum(axis=-1)
    np.testing.assert_allclose(ols["sample_pred_error"], expected, rtol=1e-10)
