"""With a free intercept, an input's offset changes neither the rank nor the slopes' law."""

from fractions import Fraction

import numpy as np
import pytest
from oracles import assert_near, outcomes, run

import biasvar


def least_squares(columns, theta, intercept, seed):
    return run(
        seed=seed,
        design={"kind": "matrix", "rows": np.column_stack(columns)},
        truth={"theta": theta, "intercept": intercept},
        noise={"sigma": 1},
        estimators={"ols": {"kind": "ols"}},
    )


@pytest.mark.parametrize("offset", [1e6, 1e12, 1e14, -1e15])
@pytest.mark.parametrize("steps", [range(10), [0, 1, 1, 2, 5, 8, 13]])  # the second mean must be rounded
def test_the_slope_has_its_textbook_variance(offset, steps, seed):
    mean = Fraction(sum(steps), len(steps))
    expected = float(1 / sum((step - mean) ** 2 for step in steps))
    result = least_squares([offset + np.array(steps)], [0.5], -offset / 2, seed)
    found = result["estimators/ols"]
    assert found["variance_exact"] == pytest.approx(expected, rel=1e-12)
    assert found["bias2_exact"] == 0
    # Two parameters, each σ²/n. The intercept is held to the offset's last bit, whose square is left over.
    last_bit = np.spacing(abs(offset)) ** 2 * expected
    assert found["pred_variance_exact"] == pytest.approx(2 / len(steps), abs=1e-12 + 4 * last_bit)
    assert_near(found["mse"], found["mse_mcse"], expected)
    assert "fail" not in outcomes(result)


@pytest.mark.parametrize("offset", [0.3, 1e6, 1e9])
def test_rounding_in_an_offset_is_no_direction(offset, seed):
    x = np.arange(10.0)
    last_bit = np.where(x % 2, offset, np.nextafter(offset, np.inf))
    with pytest.warns(biasvar.BiasvarWarning, match="column 3 varies by less than 1e-15 of its size"):
        result = least_squares([x, offset + x / 3, last_bit], [1, 1 / 3, 0], 0, seed)
    found, expected = result["estimators/ols"], 1 / (82.5 * (1 + 1 / 9))
    assert found["variance_exact"] == pytest.approx(expected, rel=1e-6)
    assert_near(found["variance"], found["variance_mcse"], expected)
    assert "fail" not in outcomes(result)
