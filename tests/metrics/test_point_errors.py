"""What the test points' error does to the metrics' notes and standard errors."""

import numpy as np
from oracles import run

import biasvar
from experiments.calibration.points import OLS, exponential_rows


def test_heavy_tailed_test_points_do_not_mark_the_coefficients(seed):
    """On a fixed design with Gaussian noise, `mse` is a quadratic form with every moment."""
    result = run(
        design={"kind": "function", "function": exponential_rows, "n": 50},
        features={"kind": "polynomial", "degree": 4},
        truth={"theta": "equal"},
        estimators=OLS,
        replicates=400,
        seed=seed,
    )
    notes = biasvar.summary(result).set_index("metric")["note"]
    assert notes["pred_error"] == notes["pred_variance"] == "heavy tails"
    assert notes["mse"] == notes["variance"] == ""
    assert np.isfinite(result["estimators/ols/mse_exact"])
