"""Each fit's interval, the metrics of intervals, and what happens where there is none."""

import numpy as np
import pytest
import statsmodels.api as sm
from oracles import THETA, assert_near, outcomes, run
from scipy import stats

import biasvar
from biasvar import BiasvarWarning, InputError

METRICS = ["coverage", "coverage_debiased", "rejection", "width", "model_se", "empirical_se", "se_error"]


def function(code, **more):
    return {"kind": "function", "function": code, **more}


def limits(result, name):
    found = result[f"estimators/{name}"]
    return np.array([found["sample_lower"], found["sample_upper"]])


def by_statsmodels(X, y, kind):
    fit = sm.OLS(y, sm.add_constant(X)).fit(cov_type=kind, use_t=True)
    lower, upper = fit.conf_int(0.1)[1:].T
    return {"coef": fit.params[1:], "intercept": fit.params[0], "lower": lower, "upper": upper}


def by_ridge(X, y, alpha, kind):
    n, p = X.shape
    inverse = np.linalg.inv(X.T @ X + alpha * np.eye(p))
    unit = np.diag(inverse if kind == "posterior" else inverse @ X.T @ X @ inverse)
    coef, reach = inverse @ X.T @ y, stats.t.ppf(0.975, n - p) * np.sqrt(sm.OLS(y, X).fit().scale * unit)
    return {"coef": coef, "lower": coef - reach, "upper": coef + reach}


def least_squares(X, y):
    coef, rss = np.linalg.lstsq(X, y)[:2]
    return {"coef": coef, "se": np.sqrt(rss / (len(y) - len(coef)) * np.diag(np.linalg.inv(X.T @ X)))}


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_each_fits_interval_is_that_of_statsmodels(sampling):
    kinds = {"classical": "nonrobust", "hc0": "HC0", "hc1": "HC1", "hc2": "HC2", "hc3": "HC3"}
    estimators = {}
    for kind, theirs in kinds.items():
        estimators[kind] = {"kind": "ols", "intercept": True, "interval": {"kind": kind, "level": 0.9}}
        estimators[f"their_{theirs}"] = function(by_statsmodels, params={"kind": theirs})
    for kind in ("classical", "posterior"):
        estimators[f"ridge_{kind}"] = {"kind": "ridge", "alpha": [0.1, 9], "interval": kind}
        estimators[f"{kind}_by_hand"] = function(by_ridge, params={"kind": kind}, vary={"alpha": [0.1, 9]})
    design = {"kind": "gaussian", "n": 16, "dim": 5, "sampling": sampling}
    result, names = run(design=design, estimators=estimators, replicates=6), list(estimators)
    for ours, theirs in zip(names[::2], names[1::2], strict=True):
        np.testing.assert_allclose(limits(result, ours), limits(result, theirs), rtol=1e-9, err_msg=ours)
    assert "model_se" not in result["estimators/their_HC0"]


@pytest.mark.filterwarnings("ignore:.*on the edge of the grid")
def test_a_naive_interval_is_that_of_the_chosen_fit_as_if_fixed():
    alphas = [0.01, 0.3]
    estimators = {
        "degree_3": {"kind": "ols", "interval": "classical"},
        "degree": {"kind": "tuned_degree", "degree": [1, 3], "interval": "classical"},
        "path": {"kind": "ridge", "alpha": alphas, "interval": "classical"},
        "rule": {"kind": "tuned_ridge", "by": "gcv", "alpha": alphas, "interval": "classical"},
        "tune": {"kind": "ridge", "alpha": alphas, "tune": {"by": "kfold"}, "interval": "classical"},
    }
    result = run(
        design={"kind": "grid", "n": 20, "low": -1, "high": 1},
        features={"kind": "polynomial", "degree": 3},
        truth={"theta": [1, 1, 0.4, 0]},
        estimators=estimators,
        replicates=40,
    )
    for name in ("rule", "tune"):
        same = np.isclose(limits(result, name)[:, :, None], limits(result, "path")).all(axis=(0, 3))
        assert (same.sum(axis=1) == 1).all() and same.any(axis=0).all()
    chosen, full = limits(result, "degree"), limits(result, "degree_3")
    dropped = (chosen[:, :, 2:] == 0).all(axis=(0, 2))
    assert 0 < dropped.sum() < 40
    np.testing.assert_allclose(chosen[:, ~dropped], full[:, ~dropped])
    # The noise is still estimated from the residuals of all the features.
    phi = np.vander(np.linspace(-1, 1, 20), 4, increasing=True)
    units = [np.diag(np.linalg.inv(phi[:, :width].T @ phi[:, :width]))[:2] for width in (2, 4)]
    ratios = np.diff(chosen, axis=0)[0, dropped, :2] / np.diff(full, axis=0)[0, dropped, :2]
    np.testing.assert_allclose(ratios / np.sqrt(units[0] / units[1]), 1)
    naive = {name for name in estimators if result[f"estimators/{name}/interval_naive"]}
    assert naive == {"degree", "rule", "tune"}
    assert outcomes(result, check="coverage", estimator="rule") == {"no theory"}


@pytest.mark.parametrize("entry", [{"kind": "lasso", "alpha": 0.3}, {"kind": "forward_stepwise", "steps": 2}])
def test_after_selection_the_interval_is_that_of_the_kept_columns(entry):
    estimators = {"it": entry | {"interval": "classical"}, "ols": {"kind": "ols", "interval": "classical"}}
    result = run(estimators=estimators, replicates=8)
    phi, kept = (
        result["problem/phi"].values,
        result["estimators/it/sample_estimate"].values.reshape(8, 5) != 0,
    )
    expected = np.zeros((8, 5))
    for row, columns in zip(expected, kept, strict=True):
        row[columns] = np.diag(np.linalg.inv(phi[:, columns].T @ phi[:, columns]))
    ratios = np.diff(limits(result, "it").reshape(2, 8, 5), axis=0) / np.diff(limits(result, "ols"), axis=0)
    np.testing.assert_allclose(ratios[0] ** 2, expected / np.diag(np.linalg.inv(phi.T @ phi)))
    assert not kept.all() and result["estimators/it/interval_naive"] == 1


def test_a_constraint_is_taken_as_the_penalty_that_it_amounts_to():
    """With G = 20·I, the fit is OLS's shrunk by one factor, and so is its standard error."""
    rows = np.sqrt(20) * np.linalg.qr(np.random.default_rng(0).normal(size=(20, 5))).Q
    entries = {"ols": {}, "constrained": {"t": 2}, "hierarchical": {}}
    result = run(
        design={"kind": "matrix", "rows": rows.tolist()},
        estimators={kind: {"kind": kind, "interval": "classical", **more} for kind, more in entries.items()},
        replicates=5,
    )
    for kind in ("constrained", "hierarchical"):
        factors = limits(result, kind).reshape(2, 5, 5) / limits(result, "ols")
        assert (factors < 1).all()
        np.testing.assert_allclose(factors / factors[:1, :, :1], 1)


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_the_metrics_are_those_of_the_stored_intervals(sampling):
    """Morris, White and Crowther's definitions, on skewed estimates that span several batches."""
    count = 2500
    result = run(
        design={"kind": "gaussian", "n": 200, "dim": 5, "sampling": sampling},
        noise={"kind": "chi2", "df": 0.1, "sigma": 8},
        estimators={"it": {"kind": "tuned_ridge", "by": "gcv", "interval": "classical"}},
        replicates=count,
        store={"samples": count},
    )
    found, (lower, upper) = result["estimators/it"], limits(result, "it")
    theta, se2 = found["sample_estimate"].values, ((upper - lower) / (2 * stats.t.ppf(0.975, 195))) ** 2

    def holding(value):
        return ((lower <= value) & (value <= upper)).mean(axis=0)

    sd, model = theta.std(axis=0, ddof=1), np.sqrt(se2.mean(axis=0))
    expected = {
        "coverage": holding(THETA),
        "rejection": 1 - holding(0),
        "width": (upper - lower).mean(axis=0),
        "model_se": model,
        "empirical_se": sd,
        "se_error": model / sd - 1,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-9, err_msg=name)
    np.testing.assert_allclose(found["coverage_debiased"], holding(theta.mean(axis=0)), atol=3 / count)
    # Standard errors by the delta method, from each replicate's influence.
    squares = (theta - theta.mean(axis=0)) ** 2
    influences = {
        "coef_variance": squares,
        "empirical_se": squares / (2 * sd),
        "model_se": se2 / (2 * model),
        "se_error": model / sd / 2 * (se2 / model**2 - squares / sd**2),
    }
    for name, values in influences.items():
        np.testing.assert_allclose(found[f"{name}_mcse"], stats.sem(values), rtol=0.01, err_msg=name)


def test_a_variance_on_a_spectral_path_takes_its_standard_error_from_the_first_fits():
    result = run(
        noise={"kind": "laplace", "sigma": 1}, replicates=4 * 2048, store={"samples": 2048}, subsample=2
    )
    theta = result["estimators/ridge/sample_estimate"].values
    expected = stats.sem((theta - theta.mean(axis=0)) ** 2) / 2
    np.testing.assert_allclose(result["estimators/ridge/coef_variance_mcse"], expected, rtol=0.01)


def test_a_rate_of_0_or_1_is_not_shown_as_certain():
    estimators = {"it": {"kind": "ridge", "alpha": 1e4, "interval": "classical"}}
    found = run(estimators=estimators, truth={"theta": [9] * 5}, replicates=500)
    found = found["estimators/it"].isel(coef=0, alpha=0)
    assert (found["coverage"], found["rejection"]) == (0, 1)
    for name in ("coverage", "rejection"):
        assert found[f"{name}_mcse"] == pytest.approx(1 / 500, rel=0.01)


def test_a_functions_standard_errors_give_normal_intervals_at_the_level_asked():
    estimators = {
        "usual": function(least_squares),
        "narrow": function(least_squares, interval={"level": 0.5}),
        "built_in": {"kind": "ols", "interval": "classical"},
    }
    result = run(estimators=estimators, replicates=20)
    se = result["estimators/built_in/width"] / (2 * stats.t.ppf(0.975, 25))
    for name, level in {"usual": 0.95, "narrow": 0.5}.items():
        np.testing.assert_allclose(
            result[f"estimators/{name}/width"], 2 * stats.norm.ppf(0.5 + level / 2) * se
        )
        assert result[f"estimators/{name}/interval_level"] == level
        assert outcomes(result, check="coverage", estimator=name) == {"no theory"}


def test_the_check_fails_a_function_that_divides_by_n(seed):
    """With m = 3 of n = 8, coverage falls to 85%. It is caught in all but 1e-9 of runs."""

    def hasty(X, y):
        fit = least_squares(X, y)
        return fit | {"se": fit["se"] * np.sqrt(3 / 8)}

    stated = {"claim": {"kind": "ols"}, "interval": "classical"}
    result = run(
        design={"kind": "gaussian", "n": 8, "dim": 5},
        estimators={"right": function(least_squares, **stated), "wrong": function(hasty, **stated)},
        replicates=1600,
        seed=seed,
    )
    assert outcomes(result, check="coverage", estimator="right") == {"pass"}
    assert outcomes(result, check="coverage", estimator="wrong") == {"fail"}


def test_a_missing_interval_is_counted_and_is_no_miss():
    def patchy(X, y):
        coef = np.linalg.lstsq(X, y)[0]
        lower, upper = coef - 100, coef + 100
        if coef[0] > THETA[0]:
            lower[0], upper[1] = np.nan, np.inf
        return {"coef": coef, "lower": lower, "upper": upper}

    found = run(estimators={"it": function(patchy)}, replicates=100)["estimators/it"]
    missing = int((found["sample_estimate"][:, 0] > THETA[0]).sum())
    assert found["coverage_failed"].values.tolist() == [missing, 0, 0, 0, 0]
    assert found["width_failed"].values.tolist() == [missing, missing, 0, 0, 0]
    assert (found["coverage"] == 1).all() and (found["coverage_debiased"] == 1).all()


def awkward(rows, estimators, **changes):
    design = {"kind": "matrix", "rows": rows.tolist()}
    return run(design=design, truth={"theta": [1, 0, 2]}, estimators=estimators, **changes)


def test_a_leverage_of_1_takes_only_the_intervals_that_need_that_row(seed):
    rows = np.random.default_rng(1).normal(size=(12, 3))
    rows[:, 1] = np.arange(12) == 6
    with pytest.warns(BiasvarWarning, match="no hc3 interval for the coefficient of feature 2.*row 7"):
        result = awkward(
            rows, {kind: {"kind": "ols", "interval": kind} for kind in ("hc0", "hc3")}, seed=seed
        )
    assert result["estimators/hc0/coverage_failed"].values.tolist() == [0, 0, 0]
    found = result["estimators/hc3"]
    for name in METRICS:
        assert found[f"{name}_failed"].values.tolist() == [0, 3000, 0]
        assert found[name].isnull().values.tolist() == [False, True, False]
    assert outcomes(result, check="coverage") == {"pass"}


@pytest.mark.parametrize("factor", [2, 1e-9])
def test_only_a_prior_gives_an_interval_to_a_coefficient_that_is_not_identified(factor, seed):
    rows = np.random.default_rng(1).normal(size=(12, 3))
    rows[:, 2] = factor * rows[:, 1]
    estimators = {kind: {"kind": "ols", "interval": kind} for kind in ("classical", "hc1")}
    estimators["ridge"] = {"kind": "ridge", "alpha": [0, 1], "interval": "posterior"}
    with pytest.warns(BiasvarWarning, match="features 2, 3, which the design does not identify"):
        result = awkward(rows, estimators, seed=seed)
    for kind in ("classical", "hc1"):
        assert result[f"estimators/{kind}/coverage_failed"].values.tolist() == [0, 3000, 3000]
    ridge = result["estimators/ridge"]
    assert ridge["coverage_failed"].values.tolist() == [[0, 3000, 3000], [0, 0, 0]]
    expected = 0.5 * np.sqrt(np.diag(np.linalg.inv(rows.T @ rows + np.eye(3))))
    np.testing.assert_allclose(ridge["model_se_exact"][1], expected)
    assert_near(ridge["model_se"][1], ridge["model_se_mcse"][1], expected)
    assert outcomes(result, check="coverage") == {"pass"}


def only_coefficients(X, y):
    return np.zeros(X.shape[1])


@pytest.mark.parametrize(
    ("entry", "n", "message"),
    [
        ({"kind": "ols", "interval": "hc3"}, 5, "5 rows leave no residual degrees of freedom"),
        ({"kind": "ridge", "interval": "hc3"}, 30, "hc3 is only for ols"),
        ({"kind": "ols", "interval": "posterior"}, 30, "only for ridge"),
        ({"kind": "ols", "interval": "hc4"}, 30, "interval: 'hc4' is not known.*hc2, hc3"),
        ({"kind": "ols", "interval": 0.9}, 30, "kind: classical, level: 0.9"),
        ({"kind": "ols", "interval": {"level": 0.9}}, 30, "needs a kind"),
        ({"kind": "ols", "interval": {"kind": "hc0", "level": 95}}, 30, "interval.level: .*such as 0.95"),
        (function(only_coefficients, interval="classical"), 30, "must bring its own"),
    ],
)
def test_an_interval_that_cannot_be_made_is_refused(entry, n, message):
    with pytest.raises(InputError, match=message):
        run(design={"kind": "gaussian", "n": n, "dim": 5}, estimators={"it": entry})


def test_an_interval_changes_no_other_number():
    plain = {"ridge": {"kind": "ridge", "alpha": [0.1, 1]}}
    first, second = (
        biasvar.summary(run(estimators=each, replicates=300))
        for each in (plain, {"ridge": plain["ridge"] | {"interval": "classical"}})
    )
    assert first.equals(second)
