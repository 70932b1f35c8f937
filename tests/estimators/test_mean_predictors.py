"""Neighbours, classifiers and users' functions under binomial and Poisson responses."""

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import biasvar

pytestmark = pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
STUDY = {
    "replicates": 12,
    "family": "binomial",
    "design": {"kind": "gaussian", "n": 40, "dim": 2, "sampling": "random"},
    "truth": {"theta": [1, -0.5], "intercept": 0.3},
    "test": {"size": 50},
}
EXPOSED = {"kind": "poisson", "exposure": "1 + x1**2"}


def run(estimators, **changes):
    return biasvar.run(STUDY | changes | {"estimators": estimators}, jobs=1)


def assert_alike(result, metrics, **tolerance):
    for metric in metrics:
        ours, theirs = (result[f"estimators/{name}/{metric}"].values for name in ("ours", "theirs"))
        assert np.isfinite(ours).all()
        np.testing.assert_allclose(theirs, ours, **tolerance)


def test_one_neighbour_has_the_losses_of_a_hand_calculation():
    """At its own rows it predicts y, which a new response contradicts with the chance 2p(1 − p)."""
    rows, p = [[-1], [0.5], [2]], special.expit([-1, 0.5, 2])
    changes = {"design": {"kind": "matrix", "rows": rows}, "truth": {"theta": [1]}, "test": "train"}
    result = run({"knn": {"kind": "knn", "neighbors": 1}}, **changes, replicates=4000, metrics=["error_rate"])
    found = result["estimators/knn"]
    for metric in ("error_rate", "pred_error"):  # a false alarm has a chance below 1e-6
        assert abs(found[metric].item() - np.mean(2 * p * (1 - p))) < 5 * found[f"{metric}_mcse"].item()
    assert found["log_loss"].item() == np.inf and found["failed"].item() == 0
    assert result.attrs["main_loss"] == "error_rate"


@pytest.mark.parametrize(
    ("family", "model"), [("binomial", KNeighborsClassifier(3)), (EXPOSED, KNeighborsRegressor(3))]
)
def test_neighbours_agree_with_scikit_learn(seed, family, model):
    estimators = {"ours": {"kind": "knn", "neighbors": 3}, "theirs": {"kind": "sklearn", "class": model}}
    result = run(estimators, family=family, seed=seed)
    for metric in ("pred_error", "train_error"):
        assert result[f"estimators/ours/{metric}"].item() == pytest.approx(
            result[f"estimators/theirs/{metric}"].item()
        )


@pytest.mark.parametrize(
    ("family", "model"),
    [
        ("binomial", LogisticRegression(C=1 / 2, solver="newton-cholesky", tol=1e-12)),
        ("poisson", PoissonRegressor(alpha=2 / 40, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_a_linear_model_is_scored_as_our_ridge_is(seed, family, model):
    estimators = {"ours": {"kind": "ridge", "alpha": 2}, "theirs": {"kind": "sklearn", "class": model}}
    result = run(estimators, family=family, seed=seed)
    for metric in ("log_loss", "pred_error", "train_error", "mse"):
        ours, theirs = (result[f"estimators/{name}/{metric}"].item() for name in estimators)
        assert theirs == pytest.approx(ours, rel=1e-6)


def steep(X, y):
    assert y.dtype.kind == "i"
    return {"coef": np.array([60.0, 0]), "intercept": 0.0}


def steep_with_predict(X, y):
    return steep(X, y) | {"predict": lambda rows: special.expit(60 * rows[:, 0])}


def test_a_probability_that_only_rounds_to_1_keeps_its_finite_log_loss():
    functions = {"ours": steep, "theirs": steep_with_predict}
    result = run({name: {"kind": "function", "function": each} for name, each in functions.items()})
    assert_alike(result, ("log_loss", "pred_error", "mse"), rtol=1e-10)


def test_a_predicted_count_includes_its_exposure():
    def coefficients(X, y):
        return {"coef": np.array([1, -0.5]), "intercept": 0.3}

    def means(X, y):
        return lambda rows: (1 + rows[:, 0] ** 2) * np.exp(0.3 + rows @ [1, -0.5])

    functions = {"ours": coefficients, "theirs": means}
    result = run(
        {name: {"kind": "function", "function": each} for name, each in functions.items()}, family=EXPOSED
    )
    assert_alike(result, ("log_loss", "pred_error", "train_error"), rtol=1e-10)
    assert result["estimators/theirs/log_loss"] == pytest.approx(
        result["problem/log_loss_irreducible"].item()
    )


def test_a_classifier_that_saw_only_successes_predicts_them():
    tree = {"tree": {"kind": "sklearn", "class": DecisionTreeClassifier()}}
    result = run(tree, truth={"theta": [0, 0], "intercept": 20}, metrics=["error_rate"])
    assert result["estimators/tree/error_rate"] == pytest.approx(special.expit(-20), abs=1e-14)


def test_a_function_without_the_studys_intercept_is_refused():
    with pytest.raises(biasvar.InputError, match="returns no intercept"):
        run({"zero": {"kind": "function", "function": lambda X, y: np.zeros(2)}})


@pytest.mark.parametrize("by", ["kfold", "validation", "oracle"])
def test_fits_that_can_be_certain_are_not_tuned_by_the_log_loss(by):
    """The class flips several times along x. Three neighbours follow that, but are certain where they are wrong.

    Sixty are never certain, so the log loss would favour them. The two have Brier scores of about 0.05 and 0.27,
    and the mean of eight replicates has a standard deviation near 0.01.
    """
    model = {"kind": "sklearn", "class": KNeighborsClassifier, "vary": {"n_neighbors": [3, 60]}}
    result = run(
        {
            "ours": {"kind": "knn", "neighbors": [3, 60], "tune": {"by": by}},
            "theirs": model | {"tune": {"by": by}},
        },
        design={"kind": "gaussian", "n": 80, "dim": 1, "sampling": "random"},
        truth={"function": "12*sin(3*x)"},
        test={"size": 200},
        replicates=8,
    )
    assert result["estimators/ours/pred_error"].item() < 0.13
    assert_alike(result, ["pred_error"], rtol=1e-9)
