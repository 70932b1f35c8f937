"""`check_estimator` on functions, smoothers, the lasso, references, standard errors and weights. Nothing is random."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.interpolate import make_smoothing_spline
from scipy.linalg import toeplitz
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet, Lasso, LassoLars, LinearRegression, Ridge, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from biasvar import InputError
from biasvar.testing import check_estimator

OLS, RIDGE = {"kind": "ols"}, {"kind": "ridge", "alpha": 3}
FREE = RIDGE | {"intercept": True}
GLS = {"kind": "gls", "rho": 0.6, "scale": "1 + abs(x2)", "alpha": 2}
KERNEL = {"kind": "kernel_ridge", "width": 2, "alpha": 0.1}
SPLINE = {"kind": "smoothing_spline", "alpha": 0.05}
LASSO = {"kind": "lasso", "alpha": 0.2, "intercept": True}
FEW = ["tall", "intercept"]
ALPHAS = np.geomspace(0.01, 100, 9)


def ridge(x, y, alpha=3):
    return np.linalg.solve(x.T @ x + alpha * np.eye(x.shape[1]), x.T @ y)


def centred(x, y, solve=ridge, weights=None):
    centre, level = np.average(x, 0, weights), np.average(y, 0, weights)
    coef = solve(x - centre, y - level)
    return {"coef": coef, "intercept": level - centre @ coef}


def gls(x, y, rho=0.6, power=1):
    scale = (1 + abs(x[:, 1])) ** power
    root = np.linalg.cholesky(np.outer(scale, scale) * toeplitz(rho ** np.arange(len(y))))
    return ridge(np.linalg.solve(root, x), np.linalg.solve(root, y), 2)


def liu(x, y):
    return ridge(x, y, 1) + 0.4 * np.linalg.solve(x.T @ x + np.eye(x.shape[1]), np.linalg.pinv(x, 1e-12) @ y)


def spline(x, y, alpha=0.05, straight=True):
    order = np.argsort(x[:, 0])
    curve = make_smoothing_spline(x[order, 0], y[order], lam=alpha)

    def predict(rows):
        inside = np.clip(rows[:, 0], x.min(), x.max()) if straight else rows[:, 0]
        return curve(inside) + curve(inside, 1) * (rows[:, 0] - inside)

    return predict


def ridge_by_leaving_one_out(x, y, loss=np.square):
    def fit(alpha):
        inner = x - x.mean(axis=0)
        hat = inner @ ridge(inner, np.eye(len(y)), alpha) + 1 / len(y)
        return loss((y - hat @ y) / (1 - hat.diagonal())).sum(), alpha

    alpha = min(map(fit, ALPHAS))[1]
    return centred(x, y, lambda x, y: ridge(x, y, alpha))


def statsmodels(kind="nonrobust", factor=lambda n, p: 1, **limits):
    def fit(x, y):
        found = sm.OLS(y, x).fit(cov_type=kind, **limits)
        lower, upper = found.conf_int().T
        ends = {"lower": lower, "upper": upper} if limits else {}
        return {"coef": found.params, "se": found.bse * factor(*x.shape)} | ends

    return fit


def statsmodels_gls(x, y):
    found = sm.GLS(y, sm.add_constant(x), sigma=toeplitz(0.6 ** np.arange(len(y)))).fit()
    return {"coef": found.params[1:], "intercept": found.params[0], "se": found.bse[1:]}


def posterior(x, y):
    noise = np.sum((y - x @ np.linalg.lstsq(x, y)[0]) ** 2) / (len(y) - x.shape[1])
    inverse = np.linalg.inv(x.T @ x + 3 * np.eye(x.shape[1]))
    return {"coef": ridge(x, y), "se": np.sqrt(noise * inverse.diagonal())}


def weighted(power=0.5, centring=True):
    def fit(x, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        roots = weights**power
        return centred(
            x, y, lambda x, y: ridge(x * roots[:, None], y * roots), roots**2 if centring else None
        )

    return fit


def refusing_weights(x, y, sample_weight=None):
    if sample_weight is not None:
        raise NotImplementedError
    return ridge(x, y)


def predicting(x, y, rng):
    theta = ridge(x, y)
    return lambda rows: rows @ theta


CORRECT = {
    "coefficients": (ridge, RIDGE, {}),
    "a predictor": (predicting, RIDGE, {}),
    "a mapping": (lambda x, y: centred(x, y) | {"steps": 3}, FREE, {}),
    "gls": (gls, GLS, {}),
    "liu": (liu, {"kind": "liu", "d": 0.4}, {}),
    "kernel": (KernelRidge(0.1, kernel="rbf", gamma=1 / 8), KERNEL, {"designs": ["wide", "collinear"]}),
    "polynomial": (
        KernelRidge(0.1, kernel="poly", gamma=1, degree=2),
        {"kind": "kernel_ridge", "kernel": "polynomial", "degree": 2, "alpha": 0.1},
        {"designs": ["intercept"]},
    ),
    "neighbours": (
        KNeighborsRegressor(3),
        {"kind": "knn", "neighbors": 3},
        {"designs": ["wide", "constant_column"]},
    ),
    "spline": (spline, SPLINE, {}),
    "affine": (
        GaussianProcessRegressor(RBF(3), alpha=1e-10, optimizer=None),
        "affine",
        {"designs": ["collinear"]},
    ),
    "lars": (LassoLars(0.2), LASSO, {"designs": FEW}),
    "descent": (Lasso(0.2, tol=1e-14, max_iter=10**5), LASSO, {"designs": ["intercept", "wide"]}),
    "net": (
        ElasticNet(0.2, l1_ratio=0.3, tol=1e-14, max_iter=10**5),
        LASSO | {"kind": "elastic_net", "l1_ratio": 0.3},
        {"designs": ["collinear", "repeated_column"]},
    ),
    "tuned": (RidgeCV(ALPHAS), None, {"reference": ridge_by_leaving_one_out, "designs": ["tall", "wide"]}),
    "classical": (statsmodels(use_t=True), OLS, {"designs": [*FEW, "collinear", "badly_scaled"]}),
    **{
        kind: (statsmodels(kind.upper(), use_t=True), OLS | {"interval": kind}, {"designs": FEW})
        for kind in ("hc0", "hc1", "hc2", "hc3")
    },
    "whitened": (statsmodels_gls, {"kind": "gls", "rho": 0.6, "intercept": True}, {"designs": FEW}),
    "posterior": (posterior, RIDGE | {"interval": "posterior"}, {"designs": FEW}),
    "waived": (statsmodels("HC3"), OLS | {"interval": None}, {"designs": FEW}),
    "weights": (weighted(), FREE, {}),
    "no weights": (refusing_weights, RIDGE, {}),
    "weights left out": (weighted(1), FREE, {"sample_weights": False}),
    "slow with weights": (
        Ridge(3, solver="sag"),
        FREE,
        {"tolerance": 1e-3, "designs": ["intercept", "wide"]},
    ),
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_passes(name):
    model, claim, options = CORRECT[name]
    assert max(check_estimator(model, claim, **options).values()) < 1e-3


def tight_lasso(alpha, **options):
    return Lasso(alpha, tol=1e-14, max_iter=10**5, **options)


def lasso_by_sum(x, y):
    return tight_lasso(0.2 / len(y)).fit(x, y).predict


MISTAKES = {
    "penalty is doubled": (lambda x, y: ridge(x, y, 6), RIDGE),
    "does not work": (lambda x, y: np.zeros(2), RIDGE),
    "assumes rho = 0.5": (lambda x, y: gls(x, y, rho=0.5), GLS),
    "square root of its weight": (lambda x, y: gls(x, y, power=0.5), GLS),
    "width is multiplied by 0.7071": (KernelRidge(0.1, kernel="rbf", gamma=1 / 4), KERNEL),
    "penalty is off by a relative +0.001": (KernelRidge(0.1001, kernel="rbf", gamma=1 / 8), KERNEL),
    "averages 4 neighbours": (KNeighborsRegressor(4), {"kind": "knn", "neighbors": 3}),
    "penalty is multiplied by n,": (lambda x, y: spline(x, y, 0.05 * len(y)), SPLINE),
    "straight line beyond the data": (lambda x, y: spline(x, y, straight=False), SPLINE),
    "not affine in y": (DecisionTreeRegressor(max_depth=2), "affine"),
    "is random": (lambda x, y, rng: ridge(x, y) + rng.normal(), {"kind": "affine"}),
    "penalty is off by a relative +1e-06": (tight_lasso(0.2 * (1 + 1e-6)), LASSO),
    "penalty is divided by n,": (lasso_by_sum, LASSO),
    "fits no intercept": (tight_lasso(0.2, fit_intercept=False), LASSO),
    "stops early": (Lasso(0.2), LASSO),
    "they are hc3 standard errors": (statsmodels("HC3"), OLS),
    "they are posterior": (posterior, RIDGE),
    "but is divided by n.": (statsmodels(factor=lambda n, p: np.sqrt(1 - p / n)), OLS),
    "the normal quantile": (statsmodels("HC1", use_t=False), OLS | {"interval": "hc1"}),
    "no common mistake reproduces its standard errors": (statsmodels(factor=lambda n, p: 1 + 1e-6), OLS),
    "weighs all rows alike": (weighted(0), FREE),
    "the square of its weight": (weighted(1), FREE),
    "centred by their plain means": (weighted(centring=False), FREE),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_the_mistake_that_was_made_is_named(cause):
    model, claim = MISTAKES[cause]
    with pytest.raises(AssertionError) as failure:
        check_estimator(model, claim, designs=["intercept"])
    assert cause in str(failure.value).splitlines()[1]


DIFFERENCES = {
    "tune or select by different rules": (RidgeCV(ALPHAS), lambda x, y: ridge_by_leaving_one_out(x, y, abs)),
    "only the model fits an intercept": (Ridge(3), ridge),
    "the intercepts do not": (lambda x, y: centred(x, y) | {"intercept": y.mean()}, centred),
    "differ only slightly": (lambda x, y: ridge(x, y, 3.0001), ridge),
    "the reference is random": (ridge, lambda x, y, rng: ridge(x, y) + rng.normal()),
    "In its standard errors": (statsmodels("HC3"), statsmodels()),
    "With sample_weight": (weighted(1), Ridge(3)),
}


@pytest.mark.parametrize("cause", DIFFERENCES)
def test_a_difference_from_the_reference_is_described(cause):
    model, reference = DIFFERENCES[cause]
    with pytest.raises(AssertionError, match=cause):
        check_estimator(model, reference=reference, designs=["intercept"])


class WithErrors(LinearRegression):
    def fit(self, x, y):
        self.se_ = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3").bse[1:]
        return super().fit(x, y)


def test_the_standard_errors_of_an_object_count_once_the_claim_names_them():
    claim = OLS | {"intercept": True}
    check_estimator(WithErrors(), claim, designs=["intercept"])
    check_estimator(WithErrors(), claim | {"interval": "hc3"}, designs=["intercept"])
    with pytest.raises(AssertionError, match="they are hc3"):
        check_estimator(WithErrors(), claim | {"interval": "classical"}, designs=["intercept"])
    with pytest.raises(AssertionError, match="gives no standard errors"):
        check_estimator(LinearRegression(), claim | {"interval": "classical"}, designs=["intercept"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a claim"),
        ({"claim": RIDGE, "reference": ridge}, "not both"),
        ({"reference": 3}, "reference: int has no fit and predict"),
        ({"reference": lambda x, y: 1 / 0}, "reference: on the design tall, raised ZeroDivisionError"),
        ({"claim": {"kind": "knn"}}, "Give one value of neighbors"),
        ({"claim": {"kind": "lasso"}}, "claim.alpha: is missing"),
        ({"claim": RIDGE | {"interval": "hc3"}}, "only for ols"),
        ({"claim": LASSO | {"interval": "classical"}}, "no standard errors"),
        ({"claim": RIDGE | {"tune": {"by": "kfold"}}}, "claim.tune"),
        ({"claim": SPLINE, "designs": ["tall"]}, "Choose from: even"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        check_estimator(ridge, **arguments)
