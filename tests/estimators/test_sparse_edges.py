"""Sparse fits and James-Stein on discrete data, and where their losses have heavy tails."""

import itertools

import numpy as np
import pytest
from oracles import outcomes, run


def binary(rng, n, dim):
    return (rng.random((n, dim)) < 0.2).astype(float)


SIGNS = {"kind": "function", "function": lambda rng, x: rng.choice([-1.0, 1.0], len(x))}


@pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
@pytest.mark.parametrize(("n", "dim"), [(10, 15), (8, 4)])
def test_exact_zeros_and_ties_fail_no_check(n, dim, seed):
    estimators = {"relaxed": {"kind": "lasso", "alpha": [0.01, 0.1], "relax": 0}}
    if dim < n:
        estimators["stein"] = {"kind": "james_stein"}
    result = run(
        seed=seed,
        replicates=300,
        design={"kind": "function", "function": binary, "n": n, "params": {"dim": dim}, "sampling": "random"},
        truth={"theta": [1] + [0] * (dim - 1), "intercept": 1},
        noise=SIGNS,
        estimators=estimators,
    )
    assert "fail" not in outcomes(result)


def test_james_stein_has_no_standard_error_where_its_loss_has_no_variance():
    """E 1/‖z‖⁴ is finite from five dimensions on, and the positive part bounds the shrinkage."""
    for dim, positive in itertools.product((4, 5), (False, True)):
        found = run(
            replicates=20,
            design={"kind": "gaussian", "n": 20, "dim": dim},
            truth={"theta": [0] * dim},
            estimators={"s": {"kind": "james_stein", "positive": positive}},
        )["estimators/s"]
        assert np.isnan(found["mse_mcse"]) == (dim == 4 and not positive)
