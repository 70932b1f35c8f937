"""The conclusions that the summary, the tables and the figures draw, through the public interface."""

import re

import numpy as np
import pytest
import yaml
from scipy import stats

import biasvar
from biasvar._cli import main

pytestmark = pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")

OLS = {"ols": {"kind": "ols"}}
STUDY = {
    "replicates": 400,
    "design": {"kind": "gaussian", "n": 12, "dim": 8},
    "truth": {"theta": "equal"},
    "noise": {"sigma": 1},
}


def run(seed, **settings):
    return biasvar.run(STUDY | {"seed": seed} | settings, jobs=1)


def function(fit, **settings):
    return {"kind": "function", "function": fit, **settings}


def summary(result):
    return " ".join(str(biasvar.overview(result)).split())


def table(result, metric="mse"):
    return biasvar.table(result, metric, format="markdown")


def marks(result, metric):
    """Each estimator's mark in a table: best, tied, or none."""
    rows = biasvar.table(result, metric, rows="estimator", format="csv").splitlines()[1:]
    return {row.split(",")[0]: next((mark for mark in ("best", "tied") if mark in row), "") for row in rows}


def ridge(X, y, alpha=8):
    return np.linalg.solve(X.T @ X + alpha * np.eye(X.shape[1]), X.T @ y)


def gives_up(X, y, limit):
    coef = ridge(X, y, 0)
    if np.linalg.norm(coef) > limit:
        raise RuntimeError("diverged")
    return coef


@pytest.mark.parametrize("baseline", ["ols", "other"])
def test_one_failure_changes_no_winner(seed, baseline):
    first = run(seed, design=STUDY["design"], estimators=OLS)["estimators/ols/sample_estimate"].values[7]

    def fails_once(X, y):
        if np.allclose(ridge(X, y, 0), first):
            raise RuntimeError("did not converge")
        return ridge(X, y)

    others = {"mine": function(fails_once), "other": {"kind": "ridge", "alpha": 0.01}}
    result = run(seed, estimators=OLS | others, baseline=baseline)
    assert result["estimators/mine/failed"] == 1
    assert "In coefficient error, mine is best" in summary(result)
    assert marks(result, "mse") == {"ols": "", "mine": "best", "other": ""}


def test_an_estimator_that_often_gives_up_cannot_be_compared(seed):
    result = run(seed, estimators=OLS | {"quitter": function(gives_up, params={"limit": 1.3})})
    assert result["estimators/quitter/mse"] < result["estimators/ols/mse"]
    assert "quitter cannot be compared" in summary(result)
    assert " is best" not in summary(result)
    assert "not comparable" in table(result)
    assert marks(result, "mse") == {"ols": "", "quitter": ""}


def test_giving_up_picks_no_point_of_a_path(seed):
    """Every point is least squares. One refuses most data sets, and one only the two largest estimates."""
    sizes = np.linalg.norm(run(seed, estimators=OLS)["estimators/ols/sample_estimate"], axis=1)
    limits = [1.3, float(np.sort(sizes)[-3:-1].mean()), 1000.0]
    result = run(seed, estimators=OLS | {"mine": function(gives_up, vary={"limit": limits})})
    assert result["estimators/mine/failed"].values[1:].tolist() == [2, 0]
    assert "mine (limit = 1000)" in summary(result)
    assert "limit = 1000" in table(result)
    labels = [label.get_text() for label in biasvar.plots.comparison(result).get_yticklabels()]
    assert any("1000" in label for label in labels)


def test_a_run_in_which_an_estimator_has_no_fit_exits_with_1(tmp_path):
    knn = {"kind": "sklearn", "class": "sklearn.neighbors.KNeighborsRegressor", "params": {"n_neighbors": 20}}
    config = tmp_path / "study.yaml"
    config.write_text(yaml.safe_dump(STUDY | {"replicates": 20, "estimators": OLS | {"knn": knn}}))
    assert main(["run", str(config), "-o", str(tmp_path / "out"), "-j", "1", "--no-figures"]) == 1


@pytest.mark.parametrize("metric", ["mse", "variance", "bias2", "mse_median", "pred_error", "pred_variance"])
def test_equal_fits_tie_whichever_frees_the_constant(seed, metric):
    result = run(
        seed,
        design={"kind": "gaussian", "n": 30},
        features={"kind": "polynomial", "degree": 1},
        truth={"theta": [1, 2]},
        estimators=OLS | {"free": {"kind": "ols", "intercept": True}},
    )
    assert sorted(marks(result, metric).values()) == ["best", "tied"]
    assert " is best" not in summary(result)
    assert marks(result, "mse")["free"] == "best"  # it shows the lesser number


@pytest.mark.parametrize("metric", ["variance", "pred_variance"])
@pytest.mark.parametrize("shrunk", [{"kind": "ridge", "alpha": 0.4}, function(ridge, params={"alpha": 0.4})])
def test_variances_are_compared_by_theory_or_on_the_same_draws(seed, metric, shrunk):
    """Ridge has about 2% less variance in every sample, and each estimate has a standard error of 4%."""
    result = run(seed, design={"kind": "gaussian", "n": 50, "dim": 3}, estimators=OLS | {"shrunk": shrunk})
    assert marks(result, metric) == {"ols": "", "shrunk": "best"}


def jittered(X, y, rng, draw=0):
    return X.T @ y / (X * X).sum() + 0.3 * rng.standard_normal(21)[draw]


@pytest.mark.slow
def test_a_point_does_not_win_by_the_luck_that_picked_it(seed):
    """All have the same risk. A true rate of 2.5% fails once in 1,000; picking without allowance gives 20%."""
    estimators = {"single": function(jittered), "path": function(jittered, vary={"draw": list(range(1, 21))})}
    study = {"replicates": 50, "design": {"kind": "gaussian", "n": 10}, "truth": {"theta": [1]}}
    found = [marks(run(seed + each, **study, estimators=estimators), "mse") for each in range(60)]
    assert found.count({"single": "", "path": "best"}) <= stats.binom.isf(1e-3, 60, 0.025)


def test_refuted_theory_picks_no_point_and_is_never_shown_as_exact(seed):
    alphas = [0.001, 3, 3000]
    mine = function(ridge, vary={"alpha": alphas}, claim={"kind": "ridge", "alpha": [8, 3e4, 1e6]})
    result = run(seed, estimators=OLS | {"mine": mine}, sweep={"noise.sigma": [0.8, 1]})
    stored = result["estimators/mine"]
    assert stored["mse_exact"].argmin("alpha").values.tolist() == [0, 0]
    assert stored["mse"].argmin("alpha").values.tolist() == [1, 1]
    assert "mine (failed a check) is best in both cells" in summary(result)
    assert "α = 3," in table(result)
    rows = biasvar.summary(result).query("metric == 'mse'")
    assert rows.groupby("estimator")["exact"].count().to_dict() == {"ols": 2, "mine": 0}
    names = biasvar.plots.comparison(result, kind="winners").get_yticklabels()
    assert "failed a check" in names[1].get_text().replace("\n", " ")


def test_metrics_that_are_shown_together_stand_at_one_point(seed):
    metrics = ["true_positives", "false_positives", "f1"]
    result = run(
        seed,
        design={"kind": "gaussian", "n": 30, "dim": 8},
        truth={"theta": [3, 1.5, 0, 0, 2, 0, 0, 0]},
        estimators=OLS | {"lasso": {"kind": "lasso", "alpha": [0.001, 0.1, 10]}},
        metrics=metrics,
    )
    lasso = result["estimators/lasso"].to_dataset()
    point = lasso.isel(lasso["pred_error"].argmin(...))
    assert biasvar.table(result, metrics)["lasso"].tolist() == [point[name].item() for name in metrics]
    further = summary(result).partition("Further metrics")[2]
    assert f"ols lasso (α = {point['alpha'].item():g})" in further
    assert re.search(r"\(\* greatest\) 0.5455 ", further)  # for OLS it is 2·3/(3 + 8)


@pytest.mark.parametrize(
    ("grid", "on_edge"),
    [
        ({"alpha": [0.01, 0.02, 0.03]}, True),
        ({"lambda": [1e4, 1e5]}, True),
        ({"alpha": [0, 8, 1e4]}, False),
        ({}, False),
    ],
)
def test_a_best_value_on_the_edge_of_a_users_grid_is_called_that(seed, grid, on_edge):
    result = run(seed, estimators=OLS | {"ridge": {"kind": "ridge", **grid}})
    for text in (summary(result), table(result)):
        assert ("on the edge of the grid" in text) == on_edge


FIXED = {"kind": "gaussian", "n": 20, "dim": 2}
RANDOM = FIXED | {"sampling": "random"}


@pytest.mark.parametrize(
    ("settings", "ending"),
    [
        ({}, "replicates on one drawn design"),
        ({"design": RANDOM}, "replicates"),
        ({"design": {"kind": "grid", "n": 20}}, "replicates"),
        ({"sweep": {"design.sampling": ["fixed", "random"]}}, "2 cells, 1 of them on one drawn design"),
        ({"scenarios": {"a": {}, "b": {"design.sampling": "random"}}}, "1 of them on one drawn design"),
        # A cell that replaces a section, or removes a key, inherits nothing of it from the first cell.
        ({"sweep": {"design": {"a": RANDOM, "b": FIXED}}}, "1 of them on one drawn design"),
        ({"design": RANDOM, "scenarios": {"a": {}, "b": {"design": FIXED}}}, "1 of them on one drawn design"),
        (
            {"design": RANDOM, "scenarios": {"a": {}, "b": {"design.sampling": None}}},
            "1 of them on one drawn design",
        ),
    ],
)
def test_the_first_line_says_when_a_study_holds_for_one_drawn_design(settings, ending):
    assert (
        str(biasvar.overview(run(0, replicates=20, estimators=OLS, **settings)))
        .splitlines()[0]
        .endswith(ending)
    )
