"""The checks' tails against independent laws, and a quick version of experiments/calibration/verdicts.py."""

import numpy as np
import pytest
from oracles import outcomes, run
from scipy import special, stats

import biasvar
from biasvar._checks.moments import Pivots, covariance_evidence, mean_evidence
from biasvar._checks.statistics import quadratic_mean_score, sphericity_tail, standardised_sum_tail
from experiments.calibration.faults import FAULTS
from experiments.calibration.rates import REFERENCE, fails, run_reference
from experiments.calibration.verdicts import CASES, SCENARIOS


@pytest.mark.parametrize("count", [2, 100, 10**6])
@pytest.mark.parametrize("tail", [0.2, 1e-4, 1e-10, 1 - 1e-6])
def test_the_tail_of_a_mean_loss_matches_the_noncentral_chi_square(count, tail):
    # Three of (z + ½)², which is (z² − 1) + z + 1.25.
    excess = stats.ncx2.isf(tail, 3 * count, 0.75 * count) / count - 3.75
    (score,) = quadratic_mean_score(np.array([excess]), np.ones((1, 3)), np.ones((1, 3)), np.array([count]))
    assert special.ndtr(-abs(score)) == pytest.approx(min(tail, 1 - tail), rel=0.05)


@pytest.mark.parametrize("dof", [3, 30, 1000])
@pytest.mark.parametrize("tail", [0.1, 1e-8])
def test_mauchlys_tail_matches_its_closed_form_in_two_dimensions(dof, tail):
    # P(W ≤ w) = w^((dof − 1)/2).
    assert sphericity_tail(np.array([-2 * np.log(tail) / (dof - 1)]), 2, dof) == pytest.approx(tail, rel=0.1)


@pytest.mark.parametrize("count", [1, 30, 2500])
def test_the_bound_for_unequal_laws_covers_the_worst_case(count):
    tails = np.geomspace(1e-12, 0.1, 12)
    totals = (stats.chi2.isf(tails, count) - count) / np.sqrt(2)
    assert np.all(standardised_sum_tail(totals, np.array(count)) >= tails)


def p_values(draws):
    runs, count, k = draws.shape
    pivots = Pivots(
        count=np.full((runs, k), count),
        sums=draws.sum(1),
        squares=(draws**2).sum(1),
        products=draws.mT @ draws,
        slack=np.zeros((runs, k)),
        stray=np.zeros(runs),
    )
    return np.array(
        [[row.p_value for row in test(pivots, "")] for test in (mean_evidence, covariance_evidence)]
    )


def test_pivots_of_true_normals_alarm_at_their_level(seed):
    """Alarms falsely with probability 2e-6."""
    for values in p_values(np.random.default_rng(seed).standard_normal((10_000, 12, 5))):
        assert stats.binomtest(int(np.sum(values < 0.02)), len(values), 0.02).pvalue > 1e-6


def test_a_wrong_shape_with_the_right_trace_is_seen(seed):
    draws = np.random.default_rng(seed).standard_normal((1, 5000, 2)) * np.sqrt([1.2, 0.8])
    assert p_values(draws)[1] < 1e-9


def test_the_stated_resolution_is_really_seen(seed):
    """A variance wrong by the stated share is caught at least 95% of the time; alarms falsely below 1e-6."""
    checks = run(seed=seed, replicates=500, estimators={"ols": {"kind": "ols"}})["checks"]
    (share,) = checks["resolution"].values[checks["check"].values == "covariance"]
    draws = np.random.default_rng(seed).standard_normal((1000, 500, 5)) * np.sqrt(1 + share)
    seen = int(np.sum(p_values(draws)[1] < checks.attrs["level"]))
    assert stats.binomtest(seen, 1000, 0.95, alternative="less").pvalue > 1e-6
    assert seen < 1000


def test_too_few_replicates_are_inconclusive_and_say_so(seed):
    result = run(seed=seed, replicates=30)
    by_chance = biasvar.verdicts(result).query("check != 'same_fit'")
    assert set(by_chance["verdict"]) == {"inconclusive"}
    assert by_chance["detail"].str.contains("too few replicates.*could see").all()


RUNS = 200


def repeated(scenario, seed):
    """The scenario at R = 100 under many seeds, as the cells of one sweep."""
    changes = SCENARIOS[scenario][0] | {
        "replicates": 100,
        "problem_seed": 1,
        "estimators": {"ridge": {"kind": "ridge", "lambda": 0.1}},
        "sweep": {"seed": list(range(1000 * seed, 1000 * seed + RUNS))},
    }
    changes = {key: value for key, value in changes.items() if not key.startswith("estimators.")}
    return biasvar.run(REFERENCE, overrides=changes, jobs=1)


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.slow
def test_p_values_keep_their_level_and_standard_errors_match_the_spread(scenario, seed):
    """Alarms falsely below 1e-4. It sees p-values that are half what they should be, and errors off by 40%."""
    result = repeated(scenario, seed)
    p_values = biasvar.verdicts(result).dropna(subset="p_value").groupby("check")["p_value"]
    assert {"bias", "covariance", "pred_error"} <= set(p_values.groups)
    for check, values in p_values:
        alarms = int(np.sum(values < 0.25))
        assert stats.binomtest(alarms, RUNS, 0.25, alternative="greater").pvalue > 1e-6, check

    table = biasvar.summary(result).set_index("metric")
    if scenario == "student 3":  # its losses have no variance
        assert table.loc[["mse", "pred_error", "train_error"], "mcse"].isna().all()
        return
    # 200 runs know a spread to 5%, or 6% for skewed means, and the range allowed is five times that.
    for metric in {"mse", "variance", "pred_error", "pred_variance", "train_error"} & set(table.index):
        rows = table.loc[metric]
        assert rows["estimate"].std() / np.sqrt(np.mean(rows["mcse"] ** 2)) == pytest.approx(1, abs=0.3), (
            metric
        )


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_faults_are_caught(fault, seed):
    """At these sizes each is missed with probability below 1e-6."""
    replicates = {"all blocks on one seed": 20_000, "intercept penalised": 300}.get(fault, 200_000)
    with FAULTS[fault]():
        assert fails(run_reference(CASES[fault][1] | {"replicates": replicates}, seed))


class Skewed:
    """Least squares, with its last coefficient scaled and shifted."""

    def __init__(self, factor=1, shift=0):
        self.factor, self.shift = factor, shift

    def fit(self, phi, y):
        self.coef_ = np.linalg.solve(phi.T @ phi, phi.T @ y)
        self.coef_[-1] = self.factor * self.coef_[-1] + self.shift

    def predict(self, phi):
        return phi @ self.coef_


def claimed_as_ols(model, seed, **design):
    estimators = {"it": {"kind": "sklearn", "class": model, "claim": {"kind": "ols"}}}
    design = {"kind": "gaussian", "n": 100, "dim": 30, **design}
    return run(
        seed=seed,
        replicates=1500,
        design=design,
        truth={"theta": "equal"},
        test={"size": 5},
        estimators=estimators,
    )


def test_a_fixed_bias_is_seen_on_random_designs(seed):
    """0.4 standard deviations in one coefficient, which is missed with probability below 1e-6."""
    result = claimed_as_ols(Skewed(shift=0.4 * 0.5 / np.sqrt(69)), seed, sampling="random")
    assert outcomes(result, check="bias") == {"fail"}


def test_a_wrong_variance_in_one_direction_of_many_is_seen(seed):
    """56% too much, which is missed with probability below 1e-6."""
    correlation = {"kind": "matrix", "rows": np.diag([1] * 29 + [1e-4])}
    assert outcomes(
        claimed_as_ols(Skewed(factor=1.25), seed, correlation=correlation), check="covariance"
    ) == {"fail"}
