"""`check_estimator` on estimators that are right, and on ones with a known mistake. Nothing here is random."""

import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.linalg import qr, solve_triangular
from scipy.optimize import brentq
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler

from biasvar import InputError
from biasvar.testing import check_estimator

RIDGE = {"kind": "ridge", "alpha": 3}
FREE = RIDGE | {"intercept": True}
SMOOTHNESS = np.diff(np.eye(5), axis=0).T @ np.diff(np.eye(5), axis=0)
START = np.array([1.0, -2, 3, 0.5])


class Linear:
    """Predicts with the coefficients that `solve(X, y)` returns."""

    def __init__(self, solve):
        self.solve = solve

    def fit(self, x, y):
        self.theta = self.solve(x, y)

    def predict(self, x):
        return x @ self.theta


def ridge(x, y, alpha=3):
    return np.linalg.solve(x.T @ x + alpha * np.eye(x.shape[1]), x.T @ y)


def alpha_for_df(x, df):
    return brentq(lambda alpha: np.trace(ridge(x, x, alpha)) - df, 1e-7, 1e7, xtol=1e-20)


def descend(x, y, steps=20):
    theta = START
    for _ in range(steps):
        theta = theta - 0.01 * (x.T @ (x @ theta - y) / 0.5**2 + 2 * theta)
    return theta


def flow(x, y, time=0.3):
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    return vt.T @ (-np.expm1(-time * s**2) / np.maximum(s, 1e-300) * (u.T @ y))


DESCENT = {"kind": "gradient_descent", "steps": 20, "step_size": 0.01, "lambda": 2, "start": START}
CORRECT = {
    "cholesky": (Ridge(3, solver="cholesky", fit_intercept=False), RIDGE),
    "svd": (Ridge(3, solver="svd"), FREE),
    "lsqr": (Ridge(3, solver="lsqr", tol=1e-12), FREE),
    "lambda": (Linear(lambda x, y: ridge(x, y, 0.75)), {"kind": "ridge", "lambda": 3}),
    "least squares": (LinearRegression(), {"kind": "ols", "intercept": True}),
    "pseudoinverse": (Linear(lambda x, y: np.linalg.pinv(x, rtol=1e-12) @ y), {"kind": "ols"}),
    "dual form": (KernelRidge(alpha=3), RIDGE),
    "components": (
        make_pipeline(PCA(2), LinearRegression()),
        {"kind": "pcr", "components": 2, "intercept": True},
    ),
    "degrees of freedom": (
        Linear(lambda x, y: ridge(x, y, alpha_for_df(x, 2.5))),
        {"kind": "ridge", "df": 2.5},
    ),
    "descent": (Linear(descend), DESCENT),
    "flow": (Linear(flow), {"kind": "gradient_flow", "time": 0.3}),
    "tikhonov": (
        Linear(lambda x, y: np.linalg.solve(x.T @ x + 3 * SMOOTHNESS, x.T @ y)),
        {"kind": "tikhonov", "alpha": 3, "matrix": SMOOTHNESS},
    ),
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_estimators_pass_on_every_design(name):
    errors = check_estimator(*CORRECT[name], sigma=0.5)
    assert errors.keys() >= {"tall", "wide", "collinear", "badly_scaled", "intercept"}


def test_default_ridge_passes_within_two_seconds_and_stays_unfitted():
    model, start = Ridge(), time.process_time()
    check_estimator(model, claim={"kind": "ridge", "alpha": 1, "intercept": True})
    assert time.process_time() - start < 2
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("alpha", [1e-50, 3, 1e50])
def test_a_millionth_of_alpha_is_seen_on_every_design_at_any_size(alpha):
    claim = {"kind": "ridge", "alpha": alpha}
    check_estimator(Linear(lambda x, y: ridge(x, y, alpha)), claim)
    with pytest.raises(AssertionError, match=r"on 7 of 7 designs.\n.*off by a relative \+1e-06"):
        check_estimator(Linear(lambda x, y: ridge(x, y, alpha * (1 + 1e-6))), claim)


class WrongCoefficients(Linear):
    @property
    def coef_(self):
        return self.theta[::-1]


class Uncentred(Linear):
    def fit(self, x, y):
        self.level = y.mean()
        super().fit(x, y - self.level)

    def predict(self, x):
        return self.level + super().predict(x)


class ForgetsIntercept(Ridge):
    def predict(self, x):
        return x @ self.coef_


def on_unit_length(x, y):
    lengths = np.linalg.norm(x, axis=0)
    return ridge(x / lengths, y) / lengths


MISTAKES = {
    "penalty is multiplied by n,": (Linear(lambda x, y: ridge(x, y, 3 * len(x))), RIDGE),
    "penalty is divided by n,": (Linear(lambda x, y: ridge(x, y, 3 / len(x))), RIDGE),
    "penalty is multiplied by n − 1.": (Linear(lambda x, y: ridge(x, y, 3 * (len(x) - 1))), RIDGE),
    "penalty is divided by σ²": (Linear(ridge), {"kind": "ridge", "lambda": 3}),
    "penalty is multiplied by σ²": (Linear(lambda x, y: ridge(x, y, 0.75)), RIDGE),
    "penalty is doubled": (Ridge(6, solver="lsqr"), FREE),
    "penalty is multiplied by 3.": (Linear(lambda x, y: ridge(x, y, 9)), RIDGE),
    "penalty varies with the design": (Linear(lambda x, y: ridge(x, y, (x**2).mean())), RIDGE),
    "a penalised intercept": (make_pipeline(PolynomialFeatures(1), Ridge(3, fit_intercept=False)), FREE),
    "fits a free intercept": (Ridge(3), RIDGE),
    "fits no intercept": (Linear(ridge), FREE),
    "columns are not centred": (Uncentred(ridge), FREE),
    "divided by its standard deviation before the fit.": (make_pipeline(StandardScaler(), Ridge(3)), FREE),
    "divided by its range": (make_pipeline(MinMaxScaler(), Ridge(3)), FREE),
    "root mean square before the fit; and the penalty is multiplied by n": (Linear(on_unit_length), RIDGE),
    "penalty is halved": (
        Linear(lambda x, y: np.linalg.solve(x.T @ x + 1.5 * SMOOTHNESS, x.T @ y)),
        CORRECT["tikhonov"][1],
    ),
    "plain least squares": (LinearRegression(), FREE),
    "is ridge with α = 3.": (Linear(ridge), {"kind": "ols"}),
    "needs full column rank": (Linear(lambda x, y: ridge(x, y, 0)), {"kind": "ols"}),
    "not linear in the features": (KernelRidge(alpha=3, kernel="rbf"), RIDGE),
    "two fits to the same data differ": (Linear(lambda x, y: ridge(x, y + np.random.randn(len(y)))), RIDGE),
    "coef_ does not": (WrongCoefficients(ridge), RIDGE),
    "in the intercept or in predict": (ForgetsIntercept(3), FREE),
    "no common mistake": (Linear(lambda x, y: descend(x, y, steps=21)), DESCENT),
    "does not work": (Linear(lambda x, y: np.full(x.shape[1], np.nan)), RIDGE),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_the_mistake_that_was_made_is_named(cause):
    with pytest.raises(AssertionError) as failure:
        check_estimator(*MISTAKES[cause], sigma=0.5)
    assert cause in str(failure.value).splitlines()[1]


NOT_AFFINE = {
    "lasso": (Lasso(0.1), FREE),
    "tuned": (RidgeCV([0.1, 3, 100]), FREE),
    "clipped": (Linear(lambda x, y: ridge(x, np.clip(y, -50, 50))), RIDGE),
    "glmnet's scale": (Linear(lambda x, y: ridge(x, y, 3 / y.std())), RIDGE),
}


@pytest.mark.parametrize("name", NOT_AFFINE)
def test_an_estimator_that_is_not_affine_is_noticed(name):
    with pytest.raises(AssertionError, match="Likely cause: the model is not affine in y"):
        check_estimator(*NOT_AFFINE[name])


def test_a_tolerance_admits_a_loose_solver_but_not_its_wrong_penalty():
    loose = {"solver": "lsqr", "tol": 1e-7}
    with pytest.raises(AssertionError, match="raise tolerance"):
        check_estimator(Ridge(3, **loose), FREE)
    check_estimator(Ridge(3, **loose), FREE, tolerance=1e-3)
    with pytest.raises(AssertionError, match=r"multiplied by 1\.1"):
        check_estimator(Ridge(3.3, **loose), FREE, tolerance=1e-3)


def test_designs_can_be_chosen_or_given():
    normal_equations = Linear(lambda x, y: ridge(x, y, 0))
    chosen = ["tall", "collinear", "badly_scaled"]
    assert list(check_estimator(normal_equations, {"kind": "ols"}, designs=chosen)) == chosen
    with pytest.raises(AssertionError, match=r"FAIL  mine \(3 × 2\): raised LinAlgError"):
        check_estimator(normal_equations, {"kind": "ols"}, designs={"mine": [[1, 0], [2, 0], [3, 0]]})


def by_qr(x, y, root):
    """Minimises ‖y − xθ‖² + ‖root·θ‖²."""
    q, triangle = np.linalg.qr(np.vstack([x, root]))
    return solve_triangular(triangle, q[: len(x)].T @ y)


def one_column_times(factor):
    return {"mine": (np.random.RandomState(0).standard_normal((20, 5)) + 0.3) * [1, 1, factor, 1, 1]}


ROOTS = {
    "ols": (np.zeros((0, 5)), {"kind": "ols"}),
    "ridge": (np.sqrt(3) * np.eye(5), RIDGE),
    "tikhonov": (np.sqrt(3) * np.diff(np.eye(5), axis=0), CORRECT["tikhonov"][1]),
}


@pytest.mark.parametrize("factor", [1e-12, 1e7, 1e14])
@pytest.mark.parametrize("name", ROOTS)
def test_a_design_that_is_only_badly_scaled_is_a_sharp_test(name, factor):
    (root, claim), designs = ROOTS[name], one_column_times(factor)
    assert check_estimator(Linear(lambda x, y: by_qr(x, y, root)), claim, designs=designs)["mine"] < 1e-13
    with pytest.raises(AssertionError, match="on 1 of 1 designs"):
        check_estimator(Linear(lambda x, y: 1.001 * by_qr(x, y, root)), claim, designs=designs)


def test_on_a_badly_scaled_design_an_svd_passes_unless_it_drops_columns():
    designs = one_column_times(1e9)
    check_estimator(Linear(lambda x, y: np.linalg.lstsq(x, y)[0]), {"kind": "ols"}, designs=designs)
    with pytest.raises(AssertionError, match="on 1 of 1 designs"):
        check_estimator(Linear(lambda x, y: np.linalg.lstsq(x, y, 1e-6)[0]), {"kind": "ols"}, designs=designs)


DEFINITE = SMOOTHNESS + np.eye(5)


def in_row_space(x, y):
    basis = np.linalg.svd(x)[2][: np.linalg.matrix_rank(x)].T
    return basis @ np.linalg.solve(basis.T @ (x.T @ x + 3 * DEFINITE) @ basis, basis.T @ x.T @ y)


@pytest.mark.parametrize(
    ("solve", "claim", "row_space"),
    [
        (in_row_space, {"kind": "tikhonov", "alpha": 3, "matrix": DEFINITE}, True),
        (lambda x, y: ridge(x, y) * (1 if len(x) > x.shape[1] else 2), RIDGE, False),
    ],
)
def test_rank_is_no_excuse_where_the_penalty_fixes_the_solution(solve, claim, row_space):
    with pytest.raises(AssertionError, match="this is an error in the model") as failure:
        check_estimator(Linear(solve), claim)
    assert "designs=" not in str(failure.value)
    assert ("stay in the row space" in str(failure.value)) == row_space


def test_a_design_may_have_one_row():
    assert check_estimator(Ridge(3), FREE, designs={"mine": [[1]]})["mine"] < 1e-15


def test_a_claim_that_diverges_is_still_a_test():
    claim = {"kind": "gradient_descent", "steps": 50, "step_fraction": 1.02, "alpha": 1}
    with pytest.raises(AssertionError, match="on 7 of 7 designs"):
        check_estimator(Linear(lambda x, y: np.zeros(x.shape[1])), claim)


def test_a_random_model_gets_the_same_verdict_and_leaves_the_global_generator_alone():
    model, state = Linear(lambda x, y: ridge(x, y + 1e-6 * np.random.randn(len(y)))), np.random.get_state()
    first, second = (check_estimator(model, RIDGE, tolerance=1e-3, designs=["tall"]) for _ in range(2))
    assert first == second
    assert first["tall"] > 1e-8
    np.testing.assert_equal(np.random.get_state(), state)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": StandardScaler()}, "has no fit and predict"),
        ({"claim": "ridge"}, "Give a mapping"),
        ({"claim": {"kind": "rigde"}}, "claim.kind: .*Did you mean 'ridge'"),
        ({"claim": {"kind": "ridge"}}, "needs its penalty"),
        ({"claim": {"kind": "ridge", "alpha": -1}}, "claim.alpha: has the negative value"),
        ({"claim": {"kind": "ridge", "alpha": [1, 2]}}, "has 2 path values"),
        ({"claim": {"kind": "ridge", "lambda": 1}}, "Pass sigma="),
        ({"claim": {"kind": "tuned_ridge", "by": "loo"}}, "not affine"),
        ({"claim": {"kind": "pcr", "components": 5000}}, "Keep fewer directions"),
        (
            {"claim": {"kind": "gradient_descent", "steps": 9000, "step_fraction": 3}},
            "a claim that converges",
        ),
        ({"tolerance": np.nan}, "tolerance is nan"),
        ({"tolerance": 1}, "tolerance is 1"),
        ({"sigma": 0}, "sigma is 0"),
        ({"designs": []}, "expected names"),
        ({"designs": np.eye(3)}, "matrices by name"),
        ({"designs": ["colinear"]}, "Did you mean 'collinear'"),
        ({"designs": {"mine": [1, 2]}}, "designs.mine: is not a matrix"),
        ({"designs": {"mine": [[np.nan]]}}, "designs.mine: is not a matrix"),
        ({"designs": {"mine": np.ones((1001, 1))}}, "at most"),
        ({"designs": {"mine": [[1, 1], [1, 1 + 1e-9]]}, "claim": {"kind": "ols"}}, "would mean nothing"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        check_estimator(**{"model": Linear(ridge), "claim": RIDGE} | arguments)


def test_the_package_imports_without_pytest_or_scikit_learn():
    code = "import sys; sys.modules.update(pytest=None, sklearn=None); from biasvar.testing import *"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_intercept_that_ignores_the_columns_means_is_named():
    model = Uncentred(lambda x, y: ridge(x - x.mean(axis=0), y))
    with pytest.raises(AssertionError, match="without subtracting the columns' means"):
        check_estimator(model, {"kind": "ridge", "alpha": 3, "intercept": True})


def test_a_forgotten_identity_matrix_is_still_affine():
    with pytest.raises(AssertionError, match="Likely cause: the model is affine in y, but not the claimed"):
        check_estimator(
            Linear(lambda x, y: np.linalg.solve(x.T @ x + 3, x.T @ y)), {"kind": "ridge", "alpha": 3}
        )


class KeepsCoefficients(Linear):
    def fit(self, x, y):
        if not hasattr(self, "theta"):
            super().fit(x, y)


class KeepsGram(Linear):
    def fit(self, x, y):
        self.gram = getattr(self, "gram", x.T @ x)
        self.theta = np.linalg.solve(self.gram + 3 * np.eye(x.shape[1]), x.T @ y)


@pytest.mark.parametrize(("model", "failures"), [(KeepsCoefficients(ridge), 2), (KeepsGram(None), 1)])
def test_what_is_kept_from_an_earlier_fit_is_caught(model, failures):
    with pytest.raises(AssertionError, match=f"fitted again, .* on {failures} of 2"):
        check_estimator(model, RIDGE, designs=["tall"])


def test_a_warm_start_is_no_fault():
    model = Lasso(0.2, tol=1e-14, max_iter=10**5, warm_start=True)
    errors = check_estimator(model, {"kind": "lasso", "alpha": 0.2, "intercept": True}, designs=["tall"])
    assert errors["tall"] < 1e-8


def scales_in_place(x, y):
    y *= 2
    return ridge(x, y) / 2


def factorises_in_place(x, y):
    q, triangle = qr(x, overwrite_a=True, mode="economic")
    return ridge(triangle, q.T @ y)


@pytest.mark.parametrize(("model", "name"), [(scales_in_place, "y"), (Linear(factorises_in_place), "X")])
def test_overwriting_the_callers_arrays_is_caught(model, name):
    with pytest.raises(AssertionError, match=f"(?s)overwrites its caller's arrays.*changed {name}$"):
        check_estimator(model, RIDGE, designs=["tall"])


def test_overwriting_that_is_stated_is_no_fault():
    assert check_estimator(Ridge(3, copy_X=False), FREE, designs=["tall"])["tall"] < 1e-8
