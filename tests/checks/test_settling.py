"""The number of replicates that is said to settle a run's inconclusive checks, tried by running it."""

import pytest
from oracles import outcomes, run

RANDOM = {"kind": "gaussian", "n": 12, "dim": 2, "sampling": "random"}
SMALL = {"truth": {"theta": [1, -1]}, "design": RANDOM | {"sampling": "fixed"}, "replicates": 100}
OLS = {"ols": {"kind": "ols"}}
STUDIES = {
    "a sweep": {"sweep": {"noise.sigma": [0.5, 2]}},
    "fewer replicates than directions": {"replicates": 2},
    "a random design": {"design": RANDOM, "estimators": OLS, "subsample": 200},
    "heavy tails": {"noise": {"kind": "student", "df": 4, "sigma": 1}, "estimators": OLS, "subsample": 200},
    "intervals": {"estimators": {"ols": {"kind": "ols", "interval": "classical"}}},
    "an early stop": {"replicates": 5000, "precision": {"metric": "mse", "relative": 0.5}},
}


@pytest.mark.parametrize("name", STUDIES)
def test_the_number_settles_the_run_and_a_fifth_fewer_do_not(name, seed):
    """Each of the three runs raises a false alarm with probability at most 1e-6."""
    study = SMALL | STUDIES[name] | {"seed": seed}
    checks = run(**study)["checks"]
    assert (checks["wants_replicates"] == (checks["verdict"] == "inconclusive")).all()
    needed = int(checks.attrs["settling_replicates"])
    assert checks.attrs["settling_subsample"] == (needed if "subsample" in study else 0)
    study |= {"precision": None, "subsample": needed}
    assert outcomes(run(**study | {"replicates": needed})) == {"pass"}
    assert "inconclusive" in outcomes(run(**study | {"replicates": needed * 4 // 5}))


def flaky(x, y):
    if y[0] > 2:
        raise ArithmeticError("too large")
    return [0.0, 0.0]


@pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
@pytest.mark.parametrize(
    "changes",
    [
        {"noise": {"sigma": 1e-17}, "estimators": OLS},
        {"checks": {"resolution": 1e-7}, "estimators": OLS},
        {
            "noise": {"sigma": 50},
            "estimators": {
                "it": {"kind": "function", "function": flaky, "claim": {"kind": "pcr", "components": 0}}
            },
        },
    ],
    ids=["rounding", "more than a config allows", "failed fits"],
)
def test_no_number_is_given_where_more_replicates_would_not_help(changes):
    result = run(**SMALL | changes)
    assert "inconclusive" in outcomes(result)
    assert result["checks"].attrs["settling_replicates"] == 0
    assert not result["checks/wants_replicates"].any()
