"""What the test points' error does to the metrics' notes and standard errors."""

import numpy as np
from oracles import run

import biasvar
from experiments.calibration.points import OLS, STUDIES, exponential_rows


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


def test_the_error_of_a_measured_truth_enters_the_bias2_once(seed):
    """Least squares absorbs this noise's mean, so its bias² is 0, and the estimate's error is that of ‖e‖².

    The mean is measured at T points from N errors of variance 0.36, so ‖e‖² has the variance 2T(0.36/N)². The ratio
    below is about 1.25 ± 0.2, and would be 3.1 by the delta method alone. It alarms below about 1e-3.
    """
    study = STUDIES["endogenous noise"] | {"replicates": 200, "subsample": 20}
    runs = [biasvar.run(study | {"seed": 8 * seed + k}, jobs=1)["estimators/ols"] for k in range(8)]
    variance = np.mean([np.sum(each["pred_bias2_test_errors"].values ** 2) for each in runs])
    points, errors = 1024, 2048 * 200
    assert 0.8 < variance / (2 * points * (0.36 / errors) ** 2) < 2.2
