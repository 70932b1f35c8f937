"""A run to a precision stops, and says why, when only the test points' error is left."""

import warnings

import pytest
from oracles import assert_same_bits, config

import biasvar

CAP = 200_000


def study(points, relative, seed):
    return config(
        seed=seed,
        replicates=CAP,
        estimators={"ols": {"kind": "ols"}},
        test={"size": points},
        precision={"metric": "pred_error", "relative": relative},
    )


def test_a_precision_below_the_error_of_the_points_stops_early_and_says_why(seed, tmp_path):
    with pytest.warns(biasvar.BiasvarWarning, match=r"comes from the test points.*test: \{size: K\}"):
        result = biasvar.run(study(20, 1e-4, seed), output=tmp_path, jobs=1, figures=False)
    assert result["estimators/ols"]["used"] < CAP / 10
    assert result["problem"]["precision_reached"] == 0
    with pytest.warns(biasvar.BiasvarWarning, match="comes from the test points"):
        assert_same_bits(biasvar.run(study(20, 1e-4, seed), output=tmp_path, jobs=1, figures=False), result)


def test_more_points_bring_a_precision_within_reach(seed):
    with pytest.warns(biasvar.BiasvarWarning, match="comes from the test points"):
        biasvar.run(study(20, 0.004, seed), jobs=1)
    with warnings.catch_warnings(action="error", category=biasvar.BiasvarWarning):
        result = biasvar.run(study(20_000, 0.004, seed), jobs=1)
    ols = result["estimators/ols"]
    assert result["problem"]["precision_reached"] == 1
    assert ols["pred_error_mcse"] <= 0.004 * ols["pred_error"]
