"""The metrics of binomial and Poisson responses, against values that are worked out from the stored fits."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from sklearn.metrics import roc_auc_score

import biasvar

THETA, INTERCEPT = np.array([1.2, -0.6]), -0.4
STUDY = {
    "family": "binomial",
    "design": {"kind": "gaussian", "n": 50, "dim": 2, "sampling": "random"},
    "truth": {"theta": THETA, "intercept": INTERCEPT},
    "estimators": {"it": {"kind": "firth"}},
    "replicates": 200,
}
BINOMIAL = ["error_rate", "auc", "calibration_slope", "mape"]
ROWS = np.random.default_rng(1).normal(size=(40, 2)).round()  # with many ties


def run(**changes):
    result = biasvar.run(STUDY | changes, jobs=1)
    found = result["estimators/it"].dataset
    return result, found, found["sample_intercept"].values, found["sample_estimate"].values


def slope(eta, mean, weights, inverse_link, offset=0):
    def score(beta):
        residual = weights * (mean - inverse_link(beta[0] + beta[1] * eta + offset))
        return [residual.sum(), residual @ eta]

    return optimize.root(score, [0, 1], tol=1e-12).x[1]


def binomial_metrics(eta, chance, weights, trials=1):
    predicted = special.expit(eta)
    labels, both = np.repeat([1, 0], len(eta)), np.concatenate([weights * chance, weights * (1 - chance)])
    return {
        "log_loss": -trials * weights @ (chance * np.log(predicted) + (1 - chance) * np.log1p(-predicted)),
        "pred_error": weights @ (trials**2 * (predicted - chance) ** 2 + trials * chance * (1 - chance)),
        "error_rate": weights @ np.where(eta > 0, 1 - chance, chance),
        "auc": roc_auc_score(labels, np.tile(eta, 2), sample_weight=both),
        "calibration_slope": slope(eta, chance, weights, special.expit),
        "mape": trials * weights @ np.abs(predicted - chance),
    }


def test_binomial_metrics_and_their_splits_at_given_rows():
    _, found, levels, thetas = run(
        family={"kind": "binomial", "trials": 3}, test={"rows": ROWS}, metrics=BINOMIAL
    )
    chance, weights = special.expit(INTERCEPT + ROWS @ THETA), np.full(40, 1 / 40)
    etas = levels[:, None] + thetas @ ROWS.T
    for name, value in binomial_metrics(etas[0], chance, weights, trials=3).items():
        assert found[f"sample_{name}"][0] == pytest.approx(value, rel=1e-9), name
    best, central = (
        binomial_metrics(each, chance, weights, 3) for each in (special.logit(chance), etas.mean(0))
    )
    variance = (3 * special.expit(etas)).var(axis=0, ddof=1).mean()
    assert found["pred_variance"] == pytest.approx(variance, rel=1e-9)
    # The plain estimate of the variance lacks one part in R.
    assert found["log_loss_variance"] == pytest.approx(
        (found["log_loss"].item() - central["log_loss"]) * 200 / 199, rel=3e-4
    )
    for name, parts in {
        "log_loss": ("log_loss_bias", "log_loss_variance"),
        "pred_error": ("pred_bias2", "pred_variance"),
        "error_rate": ("error_rate_bias", "error_rate_variance"),
    }.items():
        assert found[name] == pytest.approx(best[name] + sum(found[part].item() for part in parts), rel=1e-12)


def test_the_error_rates_bias_is_what_the_majority_vote_adds():
    """The fit is shrunk to its intercept and always votes for a failure, though a success is likelier at one row."""
    ridge = {"it": {"kind": "ridge", "alpha": 1e9}}
    truth, rows = {"theta": [1, 0], "intercept": -1.5}, [[0, 0], [3, 0]]
    _, found, *_ = run(estimators=ridge, truth=truth, test={"rows": rows}, metrics=["error_rate"])
    assert found["error_rate_bias"] == pytest.approx((2 * special.expit(1.5) - 1) / 2)


def test_poisson_metrics_with_an_exposure():
    family, metrics = {"kind": "poisson", "exposure": "30*exp(x2)"}, ["calibration_slope", "mape"]
    _, found, levels, thetas = run(family=family, test={"rows": ROWS}, metrics=metrics)
    exposure, eta, counts = 30 * np.exp(ROWS[:, 1]), levels[0] + ROWS @ thetas[0], np.arange(5000)[:, None]
    mean, predicted = exposure * np.exp(INTERCEPT + ROWS @ THETA), exposure * np.exp(eta)
    expected = {
        "log_loss": -(stats.poisson.pmf(counts, mean) * stats.poisson.logpmf(counts, predicted))
        .sum(0)
        .mean(),
        "pred_error": np.mean((predicted - mean) ** 2 + mean),
        "calibration_slope": slope(eta, mean, 1 / 40, np.exp, np.log(exposure)),
        "mape": np.abs(predicted - mean).mean(),
    }
    for name, value in expected.items():
        assert found[f"sample_{name}"][0] == pytest.approx(value, rel=1e-8), name


def normal_grid(theta, level):
    """Return a fine grid over two standard normal inputs, whose cells do not straddle the line η̂ = 0."""
    length, steps = np.linalg.norm(theta), (np.arange(-1200, 1200) + 0.5) / 150
    along, across = (each.ravel() for each in np.meshgrid(steps - level / length, np.arange(-7, 7, 0.5)))
    weights = stats.norm.pdf(along) * stats.norm.pdf(across)
    inputs = (np.outer(along, theta) + np.outer(across, [-theta[1], theta[0]])) / length
    return inputs, level + length * along, weights / weights.sum()


def test_on_gaussian_inputs_a_linear_fit_is_scored_over_the_whole_population():
    _, found, levels, thetas = run(metrics=BINOMIAL)
    inputs, eta, weights = normal_grid(thetas[0], levels[0])
    for name, value in binomial_metrics(eta, special.expit(INTERCEPT + inputs @ THETA), weights).items():
        if name != "mape":  # which alone needs test points
            assert found[f"sample_{name}"][0] == pytest.approx(value, rel=2e-5), name
            assert f"{name}_test_errors" not in found


def test_poisson_losses_on_gaussian_inputs_have_their_closed_forms():
    result, found, levels, thetas = run(family="poisson", metrics=["calibration_slope"])
    level, theta = levels[0], thetas[0]

    def mean_of_exp(level, theta):
        return np.exp(level + theta @ theta / 2)

    mean = mean_of_exp(INTERCEPT, THETA)
    excess = mean_of_exp(level, theta) - mean - mean * (level - INTERCEPT + (theta - THETA) @ THETA)
    squares = mean_of_exp(2 * level, 2 * theta) + mean_of_exp(2 * INTERCEPT, 2 * THETA)
    assert found["sample_log_loss"][0] - result["problem/log_loss_irreducible"] == pytest.approx(
        excess, rel=1e-7
    )
    expected = squares - 2 * mean_of_exp(level + INTERCEPT, theta + THETA) + mean
    assert found["sample_pred_error"][0] == pytest.approx(expected, rel=1e-7)
    assert found["sample_calibration_slope"][0] == pytest.approx(theta @ THETA / (theta @ theta), rel=1e-7)


def test_the_error_of_the_test_points_is_in_the_standard_error(seed):
    """A constant fit has next to no other error. With 15 degrees of freedom, |t| > 7 has a chance of 4·10⁻⁶."""
    design = {"kind": "uniform", "low": -1, "high": 1, "n": 50, "dim": 2}
    ridge = {"it": {"kind": "ridge", "alpha": 1e12}}
    _, found, *_ = run(design=design, truth={"theta": THETA}, estimators=ridge, metrics=["mape"], seed=seed)
    exact = integrate.dblquad(
        lambda a, b: abs(special.expit(THETA @ [a, b]) - 0.5) / 4, -1, 1, -1, 1, epsabs=1e-7
    )
    assert 1e-6 < found["mape_mcse"] < 1e-3 and abs(found["mape"] - exact[0]) < 7 * found["mape_mcse"]


def test_separation_is_counted_as_such_and_cannot_win(cli, tmp_path, seed):
    """On Firth's five points, the likelihood has no maximum with the chance 0.217384. False alarms: 10⁻⁵."""
    study = {
        "family": "binomial",
        "design": {"kind": "matrix", "rows": [[-2], [-1], [0], [1], [2]]},
        "truth": {"theta": [0.5]},
        "estimators": {
            "mle": {"kind": "mle"},
            "firth": {"kind": "firth"},
        },
        "replicates": 2000,
        "seed": seed,
    }
    result = biasvar.run(study, output=tmp_path, figures=False, jobs=1)
    mle = result["estimators/mle"]
    assert stats.binomtest(int(mle["separated"]), 2000, 0.217384).pvalue > 1e-5
    assert mle["separation"] == pytest.approx(mle["separated"].item() / 2000)
    assert (mle["failed"], mle["first_error"], mle["used"]) == (0, "", 2000 - mle["separated"])
    assert not biasvar.summary(result)["failed"].any()
    _, table, _ = cli(f"table {tmp_path} --metric log_loss")
    row = next(line for line in table.splitlines() if "with no estimate" in line)
    assert "not comparable" in row and "failed" not in row


def test_a_probability_of_zero_has_an_infinite_log_loss_and_is_no_failure():
    estimators = {"it": {"kind": "knn", "neighbors": 1}, "firth": {"kind": "firth"}}
    changes = {"estimators": estimators, "baseline": "firth", "metrics": ["log_loss_ratio"]}
    with pytest.warns(biasvar.BiasvarWarning, match="probability of 0"):
        result = biasvar.run(STUDY | changes, jobs=1)
    found = result["estimators/it"]
    assert all(found[f"log_loss{end}"] == np.inf for end in ("", "_median", "_diff", "_ratio"))
    assert found["log_loss_note"] == "infinite mean" and found["failed"] == 0 and found["pred_error"] < 1


def test_wild_coefficients_do_not_make_the_brier_score_unreliable():
    def wild(X, y):
        return {"coef": THETA * np.exp(4 * X[0, 0]), "intercept": 0.0}

    found = biasvar.run(
        STUDY
        | {
            "estimators": {"it": {"kind": "function", "function": wild}, "mle": {"kind": "mle"}},
            "replicates": 2000,
            "test": {"rows": ROWS},
        },
        jobs=1,
    )
    assert found["estimators/it/note"] == "heavy tails" and found["estimators/it/pred_note"] == ""
    notes = biasvar.summary(found).query("estimator == 'it'").set_index("metric")["note"]
    assert (notes["mse_diff"], notes["pred_error_diff"]) == ("heavy tails", "")


def test_a_lead_despite_some_separation_is_qualified(seed):
    """The share separated is 0.44%. It is 0 or above 1% in under one run in 50,000."""
    study = {
        "family": {"kind": "binomial", "trials": 9},
        "design": {"kind": "matrix", "rows": [[1], [-1], [1]]},
        "truth": {"theta": [1.5]},
        "estimators": {"plain": {"kind": "mle"}, "flat": {"kind": "ridge", "alpha": 1000}},
        "replicates": 4000,
        "seed": seed,
    }
    summary = str(biasvar.overview(biasvar.run(study, jobs=1)))
    assert "The lead of plain holds only on the data sets that have an estimate." in summary


@pytest.mark.filterwarnings("ignore:.*edge of its range", "ignore:.*no finite estimate")
def test_certain_predictions_make_the_optimism_and_the_estimated_error_infinite():
    knn = {"kind": "knn", "neighbors": [1, 40], "tune": {"by": "kfold", "rule": "none"}}
    study = {"estimators": {"it": knn}, "metrics": ["optimism", "cv_error_gap"], "replicates": 10}
    found = biasvar.run(STUDY | study, jobs=1)["estimators/it"]
    for metric in ("optimism", "cv_error"):
        assert found[metric][0] == np.inf and abs(found[metric][1]) < 1
    assert np.isnan(found["cv_error_gap"][0]) and abs(found["cv_error_gap"][1]) < 1


@pytest.mark.filterwarnings("ignore:.*no estimate", "ignore:.*separat")
def test_poisson_optimism_is_that_of_the_data_sets_with_an_estimate(seed):
    """Two groups have two counts each. Each is fitted by its mean, unless both are 0. It alarms below about 1e-5."""
    counts, means, expected = np.arange(25), [0.5, 1.0], 0
    first, second = (each.ravel()[1:] for each in np.meshgrid(counts, counts))
    fitted = (first + second) / 2
    training = -(stats.poisson.logpmf(first, fitted) + stats.poisson.logpmf(second, fitted)) / 2
    for mean in means:
        chances = stats.poisson.pmf(counts, mean)
        new = -stats.poisson.logpmf(counts, fitted[:, None]) @ chances
        expected += np.average(new - training, weights=chances[first] * chances[second]) / 2
    study = {
        "family": {"kind": "poisson", "exposure": "2 + 4*x"},
        "design": {"kind": "matrix", "rows": [[0], [0], [1], [1]]},
        "truth": {"theta": [np.log(2 / 3)], "intercept": np.log(0.25)},
        "estimators": {"it": {"kind": "mle"}},
        "metrics": ["optimism"],
        "replicates": 2000,
        "seed": seed,
    }
    found = biasvar.run(study, jobs=1)["estimators/it"]
    assert found["separation"] > 0.3 and found["optimism_mcse"] < 0.02
    assert abs(found["optimism"] - expected) < 4.5 * found["optimism_mcse"]
