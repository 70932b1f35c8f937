"""Fits to binomial and Poisson responses agree with other libraries and with high precision, on hard designs too."""

import itertools

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from oracles import FALSE_ALARM
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import biasvar
from biasvar._data.streams import generator

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of separation, and of a grid's edge
THETA = [1, -0.5, 0]
FAMILIES = {
    "binary": {"kind": "binomial"},
    "trials": {"kind": "binomial", "trials": 7},
    "counts": {"kind": "poisson", "exposure": "2 + sin(x1)"},
}
ALPHAS = [0.02, 0.3, 0.001]  # out of order, on purpose
ESTIMATORS = {
    "mle": {"kind": "mle"},
    "firth": {"kind": "firth"},
    "ridge": {"kind": "ridge", "alpha": ALPHAS},
    "lasso": {"kind": "lasso", "alpha": ALPHAS},
    "net": {"kind": "elastic_net", "alpha": ALPHAS, "l1_ratio": 0.3},
}


def study_of(family, estimators, **changes):
    return {
        "replicates": 2,
        "family": family,
        "design": {"kind": "gaussian", "n": 80, "dim": 3, "sampling": "random"},
        "truth": {"theta": THETA, "intercept": -0.5},
        "estimators": estimators,
        "checks": {"false_alarm": FALSE_ALARM},
    } | changes


def on_rows(rows, family, estimators, truth, **changes):
    design = {"kind": "matrix", "rows": np.asarray(rows, dtype=float).tolist()}
    return study_of(family, estimators, design=design, truth=truth, **changes)


def stored(result, name):
    """The stored [intercept, θ] as (replicates, path, 1 + p)."""
    node = result[f"estimators/{name}"]
    theta = node["sample_estimate"].values
    theta = theta.reshape(len(theta), -1, theta.shape[-1])
    level = node["sample_intercept"].values if "sample_intercept" in node else np.zeros(theta.shape[:2])
    return np.concatenate([level.reshape(*theta.shape[:2], 1), theta], axis=-1)


def data_sets(study):
    """Each replicate's design, with a column of ones before it, and its responses."""
    for replicate in range(study["replicates"]):
        data = biasvar.draw(study, replicate)
        yield np.column_stack([np.ones(len(data["y"])), data["phi"].values]), data["y"].values


def model_of(family, x, y):
    if family["kind"] == "poisson":
        return sm.GLM(y, x, sm.families.Poisson(), exposure=2 + np.sin(x[:, 1]))
    return sm.GLM(np.column_stack([y, family.get("trials", 1) - y]), x, sm.families.Binomial())


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_maximum_likelihood_and_its_intervals_are_those_of_statsmodels(family):
    kinds = {"wald": "nonrobust", "hc0": "HC0"}
    study = study_of(family, {kind: {"kind": "mle", "interval": kind} for kind in kinds})
    result = biasvar.run(study, jobs=1)
    for replicate, (x, y) in enumerate(data_sets(study)):
        for kind, cov_type in kinds.items():
            expected = model_of(family, x, y).fit(tol=1e-13, cov_type=cov_type)
            node = result[f"estimators/{kind}"]
            np.testing.assert_allclose(stored(result, kind)[replicate, 0], expected.params, atol=1e-10)
            limits = np.column_stack([node["sample_lower"][replicate], node["sample_upper"][replicate]])
            np.testing.assert_allclose(limits, expected.conf_int()[1:], atol=1e-7)


def test_penalised_fits_are_those_of_scikit_learn():
    study = study_of("binomial", {name: ESTIMATORS[name] for name in ("ridge", "lasso", "net")})
    result, (x, y) = biasvar.run(study, jobs=1), next(data_sets(study))
    for name, ratio, rows in (("ridge", 0, 1), ("lasso", 1, len(y)), ("net", 0.3, len(y))):
        for alpha, beta in zip(ALPHAS, stored(result, name)[0], strict=True):
            model = LogisticRegression(
                C=1 / (rows * alpha), l1_ratio=ratio, solver="saga", tol=1e-12, max_iter=10**5, random_state=0
            )
            if model.get_params().get("penalty") == "l2":  # before 1.8, scikit-learn then ignores l1_ratio
                model.set_params(penalty="elasticnet")
            model.fit(x[:, 1:], y)
            np.testing.assert_allclose(beta[1:], model.coef_[0], atol=1e-7)
            np.testing.assert_array_equal(beta[1:] == 0, model.coef_[0] == 0)


def distance_to_optimum(family, spec, alpha, x, y, beta):
    """How far Newton's step in 40 digits moves any η. Coefficients at 0 are held to their own condition."""
    n, trials, precise = len(y), family.get("trials", 1), np.vectorize(mpmath.mpf, otypes=[object])
    ratio = spec.get("l1_ratio", float(spec["kind"] == "lasso"))
    weights = precise(np.r_[0, np.ones(len(beta) - 1)]) * alpha * (1 if spec["kind"] == "ridge" else n)
    with mpmath.workdps(40):
        rate, rows = np.vectorize(mpmath.exp)(precise(x) @ precise(beta)), precise(x)
        if family["kind"] == "poisson":
            mean = variance = rate * precise(2 + np.sin(x[:, 1]) if "exposure" in family else np.ones(n))
            pull = 0.5
        else:
            mean, variance = trials * rate / (1 + rate), trials * rate / (1 + rate) ** 2
            pull = 0.5 - mean / trials
        free = (beta != 0) | (ratio == 0)
        kept = rows[:, free]
        hessian = (kept.T * variance) @ kept + np.diag(weights[free] * (1 - mpmath.mpf(ratio)))
        inverse = np.array((mpmath.matrix(hessian.tolist()) ** -1).tolist())
        residual = y - mean
        if spec["kind"] == "firth":
            residual += variance * ((kept @ inverse) * kept).sum(axis=1) * pull
        descent = residual @ rows - weights * (beta + ratio * (np.sign(beta) - precise(beta)))
        assert (abs(descent[~free]) <= weights[~free] * ratio * (1 + 1e-10)).all()
        return float(abs(kept @ (inverse @ descent[free])).max())


def hard_cases():
    """By name: the rows, the family and the truth."""
    source = np.random.default_rng(3)
    tall, scales = source.standard_normal((60, 3)), np.array([1e-8, 1, 1e8])
    binary, counts = FAMILIES["binary"], {"kind": "poisson"}
    return {
        "trials": (tall, FAMILIES["trials"], {"theta": THETA, "intercept": 1}),
        "exposure": (tall, FAMILIES["counts"], {"theta": THETA, "intercept": 1}),
        "wide": (
            source.standard_normal((8, 12)),
            FAMILIES["trials"],
            {"theta": [0.3] * 12, "intercept": 0.1},
        ),
        "rare": (source.standard_normal((400, 2)), binary, {"theta": [1, 0], "intercept": -4}),
        "steep": (tall, binary, {"theta": [60, 0, 0], "intercept": 0.1}),
        "large counts": (tall, counts, {"theta": [3, -1, 0], "intercept": 8}),
        "scaled": (tall * scales, binary, {"theta": (THETA / scales).tolist(), "intercept": 0.1}),
    }


@pytest.mark.parametrize("case", hard_cases())
def test_fits_are_converged_to_rounding(case):
    rows, family, truth = hard_cases()[case]
    estimators = {name: spec for name, spec in ESTIMATORS.items() if case != "wide" or "alpha" in spec}
    study = on_rows(rows, family, estimators, truth)
    result, (x, y) = biasvar.run(study, jobs=1), next(data_sets(study))
    for name, spec in estimators.items():
        if (case, name) == ("steep", "mle"):
            continue  # its data are usually separated
        for alpha, beta in zip(spec.get("alpha", [0]), stored(result, name)[0], strict=True):
            assert distance_to_optimum(family, spec, alpha, x, y, beta) < 1e-11, (name, alpha)


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    """Its estimate is then known, separated or not. The corrected intercept gives the observed number of events."""
    groups = np.repeat([0.0, 1.0], [5, 3])
    estimators = {
        "firth": {"kind": "firth", "interval": "wald"},
        "flic": {"kind": "firth", "correct_intercept": True},
    }
    study = on_rows(groups[:, None], "binomial", estimators, {"theta": [2], "intercept": -1.5}, replicates=20)
    result = biasvar.run(study, jobs=1)
    for replicate, (x, y) in enumerate(data_sets(study)):
        rows = np.array([5, 3])
        shares = (np.array([y[:5].sum(), y[5:].sum()]) + 0.5) / (rows + 1)
        first, second = special.logit(shares)
        np.testing.assert_allclose(stored(result, "firth")[replicate, 0], [first, second - first], atol=1e-11)
        se = result["estimators/firth/sample_se"][replicate]
        np.testing.assert_allclose(se, np.sqrt((1 / (rows * shares * (1 - shares))).sum()))
        corrected = stored(result, "flic")[replicate, 0]
        if 0 < y.sum() < 8:
            np.testing.assert_allclose(
                [corrected[1], special.expit(x @ corrected).sum()], [second - first, y.sum()], atol=1e-11
            )
        else:
            assert np.isnan(corrected).all()


def is_separated(x, y, largest):
    """Decide in whole numbers, for three columns. Each edge of a cone of directions is at right angles to two rows."""
    sides = (y == largest).astype(int) - (y == 0)
    for pair in itertools.permutations(x.astype(int), 2):
        moves = x.astype(int) @ np.cross(*pair)
        if moves.any() and (sides * moves >= 0).all() and not moves[sides == 0].any():
            return True
    return False


@pytest.mark.parametrize(
    ("family", "largest"), [("binomial", 1), ({"kind": "binomial", "trials": 2}, 2), ("poisson", np.inf)]
)
def test_separation_is_found_exactly_and_is_no_failure(family, largest):
    """The rows are tied and collinear in many ways, so that much of the separation is only quasi-complete."""
    rows = [[0, 0], [0, 0], [1, 0], [2, 0], [3, 0], [1, 1], [2, 1], [2, 1], [0, 2], [2, 2]]
    estimators = {name: ESTIMATORS[name] for name in ("mle", "firth", "lasso")}
    study = on_rows(rows, family, estimators, {"theta": [0.5, -1], "intercept": -1}, replicates=40)
    result, drawn = biasvar.run(study, jobs=1), list(data_sets(study))
    expected = {
        "mle": [is_separated(x, y, largest) for x, y in drawn],
        "firth": [False] * len(drawn),
        "lasso": [y.max() == 0 or y.min() == largest for _, y in drawn],
    }
    assert 0 < sum(expected["mle"]) < len(drawn)
    for name, missing in expected.items():
        np.testing.assert_array_equal(np.isnan(stored(result, name)[:, 0, 1]), missing)
        np.testing.assert_allclose(result[f"estimators/{name}/separation"], np.mean(missing))
        assert not np.any(result[f"estimators/{name}"].get("failed", 0))


def test_a_slight_overlap_is_not_separation():
    """A failure lies 10⁻⁸ above a success, so the slope is large but exists."""
    rows = np.array([[-2], [-1], [0], [1e-8], [1], [2]])
    study = on_rows(
        rows, "binomial", {"mle": {"kind": "mle"}}, {"theta": [20], "intercept": 0.01}, replicates=60
    )
    slopes = stored(biasvar.run(study, jobs=1), "mle")[:, 0, 1]
    overlaps = [y[2] > y[3] for _, y in data_sets(study)]
    np.testing.assert_array_equal(np.isfinite(slopes), overlaps)
    np.testing.assert_allclose(slopes[overlaps], np.log(4e8), rtol=1e-6)  # the root of 2·exp(−θ) = 10⁻⁸/2


def test_a_repeated_column_shares_its_coefficient():
    rows = np.random.default_rng(0).standard_normal((50, 2))
    estimators = {name: ESTIMATORS[name] for name in ("mle", "firth")}
    once = biasvar.run(on_rows(rows, "poisson", estimators, {"theta": [0.5, 0.5]}), jobs=1)
    twice = biasvar.run(on_rows(rows[:, [0, 1, 1]], "poisson", estimators, {"theta": [0.5, 0.5, 0]}), jobs=1)
    for name in estimators:
        np.testing.assert_allclose(
            stored(twice, name), stored(once, name)[..., [0, 1, 2, 2]] * [1, 1, 0.5, 0.5]
        )


@pytest.mark.parametrize("family", [FAMILIES["binary"], FAMILIES["counts"]], ids=["binary", "counts"])
def test_tuning_takes_the_least_log_loss_over_folds_that_are_stratified_if_binary(family):
    alphas, folds = [0.1, 0.5, 1, 2, 4, 8, 30], 4
    ridge = {"kind": "ridge", "alpha": alphas, "tune": {"by": "kfold", "folds": folds}}
    study = study_of(family, {"ridge": ridge}, replicates=4, seed=5)
    chosen = stored(biasvar.run(study, jobs=1), "ridge")[:, 0]

    def fitted(x, y, alpha):
        model, penalty, beta = model_of(family, x, y), alpha * np.array([0, 1, 1, 1]), np.zeros(4)
        for _ in range(12):
            beta += np.linalg.solve(
                np.diag(penalty) - model.hessian(beta), model.score(beta) - penalty * beta
            )
        return beta

    for replicate, (x, y) in enumerate(data_sets(study)):
        order = generator(5, "folds", replicate).permutation(len(y))
        if family is FAMILIES["binary"]:
            order = sorted(order, key=y.__getitem__)
        losses = np.zeros(len(alphas))
        for held in (order[fold::folds] for fold in range(folds)):
            rest, scorer = np.setdiff1d(order, held), model_of(family, x[held], y[held])
            losses -= [scorer.loglike(fitted(x[rest], y[rest], alpha)) for alpha in alphas]
        np.testing.assert_allclose(chosen[replicate], fitted(x, y, alphas[losses.argmin()]), atol=1e-10)


def test_folds_of_counts_estimate_the_error_of_a_fit_to_the_other_rows():
    """Folds that are sorted by y fall over 10 standard errors short. False alarms: 1 in 15,000."""
    ridge = {"kind": "ridge", "alpha": [1e4, 1e5], "tune": {"by": "kfold", "folds": 2, "rule": "none"}}
    design = {"kind": "gaussian", "n": 10, "dim": 1, "sampling": "random"}
    study = {"family": "poisson", "design": design, "truth": {"theta": [0], "intercept": np.log(20)}}
    study |= {"replicates": 3000, "estimators": {"ridge": ridge}, "metrics": ["cv_error"]}
    found = biasvar.run(study, jobs=1)["estimators/ridge"]
    # So great a penalty leaves the mean of five counts.
    total, new = np.arange(1, 300)[:, None], np.arange(100)
    chances = stats.poisson.pmf(total, 100) * stats.poisson.pmf(new, 20)
    expected = -np.sum(chances * stats.poisson.logpmf(new, total / 5))
    assert abs(found["cv_error"][-1] - expected) < 4 * found["cv_error_mcse"][-1]


def test_a_fold_with_one_class_does_not_lose_the_fit():
    """With one event, one fold trains on none. Only data with no event at all have no estimate."""
    tune = {"by": "kfold", "folds": 5, "rule": "one_se"}
    estimators = {kind: {"kind": kind, "tune": tune} for kind in ("ridge", "lasso")}
    study = study_of({"kind": "binomial", "mean": 0.015}, estimators, truth={"theta": THETA}, replicates=50)
    result, events = biasvar.run(study, jobs=1), np.array([y.sum() for _, y in data_sets(study)])
    assert {0, 1} <= set(events)
    for name in estimators:
        np.testing.assert_array_equal(np.isnan(stored(result, name)[:, 0, 1]), events == 0)
        np.testing.assert_allclose(result[f"estimators/{name}/separation"], np.mean(events == 0))


@pytest.mark.parametrize("family", [{"kind": "binomial", "mean": 0.1}, {"kind": "poisson", "mean": 300}])
def test_default_grids_run_from_no_slopes_to_maximum_likelihood(family):
    design = {"kind": "uniform", "n": 300, "dim": 3, "low": 0, "high": 100}
    estimators = {kind: {"kind": kind} for kind in ("mle", "ridge", "lasso")}
    study = study_of(family, estimators, design=design, truth={"theta": [0.02, -0.01, 0]})
    result = biasvar.run(study, jobs=1)
    for name in ("ridge", "lasso"):
        shares = np.linalg.norm(stored(result, name)[0, :, 1:], axis=-1) / np.linalg.norm(
            stored(result, "mle")[0, 0, 1:]
        )
        assert shares.min() < 0.03 and shares.max() > 0.97


def test_under_gaussian_noise_maximum_likelihood_is_least_squares():
    estimators = {kind: {"kind": kind, "interval": "hc3"} for kind in ("mle", "ols")}
    result = biasvar.run(study_of("gaussian", estimators, noise={"sigma": 1}), jobs=1)
    for variable in ("sample_estimate", "sample_lower"):
        np.testing.assert_array_equal(result["estimators/mle"][variable], result["estimators/ols"][variable])


@pytest.mark.parametrize(
    ("family", "spec", "message"),
    [
        ("binomial", {"kind": "ols"}, "ols is only for family: gaussian"),
        ("poisson", {"kind": "tuned_ridge", "by": "loo"}, "tuned_ridge is only for family: gaussian"),
        ("binomial", {"kind": "ridge", "df": 2}, "Give the penalty as alpha"),
        ("binomial", {"kind": "lasso", "relax": 0.5}, "relax.*only for family: gaussian"),
        ("binomial", {"kind": "lasso", "alpha": [0, 1]}, "Use values above 0, or mle"),
        ("binomial", {"kind": "lasso", "interval": "wald"}, "only for mle, firth and ridge"),
        ("binomial", {"kind": "mle", "interval": "classical"}, "Use one of: wald, hc0"),
        ("binomial", {"kind": "firth", "correct_intercept": True, "intercept": False}, "needs an intercept"),
        ("gaussian", {"kind": "firth"}, "firth is for family: binomial or poisson"),
        ("gaussian", {"kind": "ols", "interval": "wald"}, "Use one of: classical"),
    ],
)
def test_what_a_family_lacks_is_refused_by_name(family, spec, message):
    noise = {"noise": {"sigma": 1}} if family == "gaussian" else {}
    with pytest.raises(biasvar.InputError, match=message):
        biasvar.run(study_of(family, {"fit": spec}, **noise), jobs=1)
