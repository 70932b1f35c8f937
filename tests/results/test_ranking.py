"""Who is named best, and who ties."""

import numpy as np
import pytest
from oracles import run
from scipy import stats

from biasvar._results import derived as ratios
from biasvar._results.estimates import Estimates
from biasvar._results.ranking import Placing, _ranked, rankings
from biasvar._results.variables import MetricInfo

OLS = {"ols": {"kind": "ols"}}


def order(result):
    (ranking,) = rankings(result, "mse")
    return [(each.name, each.tied) for each in ranking.placings]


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


def tie(first, second, stored=100):
    """Whether two estimators with these losses tie. NaN is a failed fit."""

    def placing(losses):
        used = np.isfinite(losses).sum()
        arrays = {"estimate": np.nanmean(losses), "mcse": np.nanstd(losses, ddof=1) / used**0.5, "note": ""}
        arrays |= {"used": used, "failed": len(losses) - used, "separated": 0, "samples": losses[:stored]}
        arrays |= dict.fromkeys(
            ["exact", "conditional", "conditional_mcse", "limit", "diff", "diff_mcse"], np.nan
        )
        info = MetricInfo(name="loss", label="loss", best="least")
        found = Estimates(data={}, info=info, **{key: np.array([[each]]) for key, each in arrays.items()})
        return Placing(found=found, tested=found, cell=0, point=0)

    return _ranked([placing(first), placing(second)], "baseline").placings[1].tied


@pytest.mark.parametrize("stored", [0, 100, 1000])
def test_giving_up_on_the_hardest_few_data_sets_wins_nothing(seed, stored):
    """The quitter's average is 4% lower, which is over 20 standard errors."""
    losses = np.random.default_rng(seed).chisquare(1, 1_000_000)
    assert tie(losses, np.where(losses > np.quantile(losses, 0.995), np.nan, losses), stored)


@pytest.mark.parametrize("differing", [0.01, 0.03, 1])
def test_equal_estimators_that_seldom_differ_are_seldom_ranked_apart(seed, differing):
    """Few of the 100 stored replicates, or none, show a difference. A true rate of 5% fails once in 10⁶."""
    rng, trials, count, apart = np.random.default_rng(seed), 400, 3000, 0
    for _ in range(trials):
        shared, where = rng.chisquare(5, count), rng.random(count) < differing
        both = [shared + where * rng.exponential(5, count) for _ in range(2)]
        apart += not tie(*both)
    assert apart <= stats.binom.isf(1e-6, trials, 0.05)


def test_a_small_steady_gap_is_still_seen_from_few_stored_replicates(seed):
    rng = np.random.default_rng(seed)
    losses = rng.chisquare(5, 3000)
    worse = losses + 1e-4 * rng.normal(1, 1, 3000)
    assert not tie(losses, worse)


@pytest.mark.parametrize("alpha", [10, 1e7, 1e9, 1e12])
@pytest.mark.parametrize("baseline", ["ols", "ridge"])
def test_the_error_of_a_derived_ratio_outlasts_rounding(seed, alpha, baseline):
    """Never below the delta method on the replicates themselves, nor above its value for independent losses."""
    estimators = OLS | {"ridge": {"kind": "ridge", "alpha": alpha}}
    result = run(
        seed=seed, replicates=300, truth={"theta": [0] * 5}, estimators=estimators, baseline=baseline
    )
    (name,) = set(estimators) - {baseline}
    a, b = (result[f"estimators/{each}/sample_mse"].values.ravel() for each in (name, baseline))
    ratio = a.mean() / b.mean()
    paired = stats.sem(a - ratio * b) / b.mean()
    unpaired = np.hypot(stats.sem(a), ratio * stats.sem(b)) / b.mean()
    found = ratios.derived(result, ratios.derivable(result)["mse_ratio"], name)["mse_ratio_mcse"].item()
    assert 0.99 * paired <= found <= 1.01 * unpaired


def test_one_odd_stored_replicate_does_not_hide_a_gap_that_needs_no_pairing(seed):
    losses = np.random.default_rng(seed).chisquare(5, 3000)
    worse = losses + 0.35
    worse[0] += 40
    assert stats.ttest_ind(worse, losses).pvalue < 0.001
    assert not tie(losses, worse)
