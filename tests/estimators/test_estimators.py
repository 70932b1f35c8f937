"""One table of cases drives the contract of every built-in estimator. A new estimator needs its row here."""

import numpy as np
import pytest
from oracles import THETA, config, outcomes, run
from scipy import integrate, linalg, optimize, stats
from sklearn.linear_model import Ridge, RidgeCV

import biasvar
from biasvar._config import study_of
from biasvar._data.streams import generator
from biasvar._estimators import Batch, Designs
from biasvar._estimators.registry import BUILT_IN
from biasvar._simulate.plan import make_plan

SIGMA = 0.5
ALPHAS = np.geomspace(0.01, 100, 13)
START = np.array([1.0, 0, -1, 2, 0.5])
PENALTY = np.diff(np.eye(5), axis=0).T @ np.diff(np.eye(5), axis=0) + 0.1 * np.eye(5)

# Each oracle gets Φ and y, and `free`, which says whether there is an intercept. It returns θ along the path.


def centred(phi, y, free):
    return (phi - phi.mean(axis=0), y - y.mean()) if free else (phi, y)


def sklearn_ridge(*alphas):
    return lambda phi, y, free: [Ridge(alpha, fit_intercept=free).fit(phi, y).coef_ for alpha in alphas]


def least_squares(phi, y, free):
    return [np.linalg.lstsq(*centred(phi, y, free), rcond=1e-10)[0]]


def hat(phi, alpha):
    return phi @ np.linalg.solve(phi.T @ phi + alpha * np.eye(phi.shape[1]), phi.T)


def by_degrees_of_freedom(phi, y, free):
    alpha = optimize.brentq(lambda a: np.trace(hat(centred(phi, y, free)[0], a)) - 2.5, 1e-6, 1e6, xtol=1e-14)
    return sklearn_ridge(alpha)(phi, y, free)


def normal_equations(phi, y, free):
    phi, y = centred(phi, y, free)
    return [np.linalg.solve(phi.T @ phi + alpha * PENALTY, phi.T @ y) for alpha in (0.5, 30)]


def slsqp(phi, y, free):
    phi, y = centred(phi, y, free)
    found = []
    for t in (0.1, 0.5):
        ball = {"type": "ineq", "fun": lambda theta, t=t: t - theta @ theta, "jac": lambda theta: -2 * theta}
        loss = lambda theta: (np.mean((phi @ theta - y) ** 2), 2 * phi.T @ (phi @ theta - y) / len(y))  # noqa: E731
        found.append(optimize.minimize(loss, np.zeros(5), jac=True, constraints=ball, tol=1e-15).x)
    return found + least_squares(phi, y, False)


def plain_loop(phi, y, free):
    (phi, y), path = centred(phi, y, free), [START]
    for _ in range(40):
        path.append(path[-1] - 1e-3 * (phi.T @ (phi @ path[-1] - y) / SIGMA**2 + 3 * path[-1]))
    return [path[0], path[1], path[40]]


def matrix_exponential(phi, y, free):
    phi, y = centred(phi, y, free)
    system = np.block([[-phi.T @ phi, (phi.T @ y)[:, None]], [np.zeros((1, 6))]])
    return [linalg.expm(time * system)[:5, 5] for time in (0.01, 0.5)]


def eigenvectors_of_gram(phi, y, free):
    phi, y = centred(phi, y, free)
    axes = np.linalg.eigh(phi.T @ phi)[1]
    return [axes[:, -k:] @ np.linalg.lstsq(phi @ axes[:, -k:], y)[0] for k in (1, 2)]


def minimising(criterion):
    def oracle(phi, y, free, *more):
        best = min(ALPHAS, key=lambda alpha: criterion(phi, y, free, alpha, *more))
        return sklearn_ridge(best)(phi, y, free)

    return oracle


def refits(held_rows):
    def criterion(phi, y, free, alpha, replicate):
        total = 0
        for held in held_rows(generator(0, "folds", replicate).permutation(len(y))):
            model = Ridge(alpha, fit_intercept=free).fit(np.delete(phi, held, 0), np.delete(y, held))
            total += np.sum((model.predict(phi[held]) - y[held]) ** 2)
        return total

    return criterion


def gcv(phi, y, free, alpha):
    phi, y = centred(phi, y, free)
    return np.sum((y - hat(phi, alpha) @ y) ** 2) / (len(y) - free - np.trace(hat(phi, alpha))) ** 2


def minus_log_evidence(phi, y, free, alpha):
    contrasts = linalg.null_space(np.ones((1, len(y)))).T if free else np.eye(len(y))
    phi, y = contrasts @ phi, contrasts @ y
    shape = np.eye(len(y)) + phi @ phi.T / alpha
    return -stats.multivariate_normal.logpdf(y, cov=shape * (y @ np.linalg.solve(shape, y)) / len(y))


def ridge_cv(phi, y, free):
    return [RidgeCV(ALPHAS, fit_intercept=free).fit(phi, y).coef_]


def formula(rule):
    def oracle(phi, y, free):
        x, response = centred(phi, y, free)
        (theta, rss, *_), (power, axes) = np.linalg.lstsq(x, response), np.linalg.eigh(x.T @ x)
        return sklearn_ridge(rule(rss[0] / (len(y) - 5 - free), (axes.T @ theta) ** 2, power))(phi, y, free)

    return oracle


def lawless_wang(phi, y, free):
    """Ridge at 1/F in correlation form, scaled back."""
    lengths = np.linalg.norm(centred(phi, y, free)[0], axis=0)
    return formula(lambda v, a2, s2: 5 * v / (s2 @ a2))(phi / lengths, y, free) / lengths


def quadrature(phi, y, free):
    """Adaptive quadrature over τ = √(c/α), with σ² integrated out in closed form."""
    x, response = centred(phi, y, free)
    c, n = np.sum(x**2) / np.linalg.matrix_rank(x, tol=1e-8), len(y)

    def weighted(log_tau):
        alpha = c / np.exp(2 * log_tau)
        values, axes = np.linalg.eigh(x @ x.T)
        values = np.where(values > 1e-8, values, 0)
        stretch, scores = 1 + values / alpha, axes.T @ response
        likelihood = np.prod(stretch) ** -0.5 * np.sum(scores**2 / stretch / np.var(y)) ** (-(n - free) / 2)
        theta = x.T @ axes @ ((values > 0) * scores / (values + alpha))
        return np.r_[1, theta] * likelihood * stats.halfcauchy.pdf(np.exp(log_tau)) * np.exp(log_tau)

    moments = integrate.quad_vec(weighted, -20, 20, epsrel=1e-9, points=range(-5, 6))[0]
    return [moments[1:] / moments[0]]


def tuned(by, **more):
    return {"kind": "tuned_ridge", "by": by, **more}


CASES = {
    "ols": ({"kind": "ols"}, least_squares),
    "ridge by lambda": ({"kind": "ridge", "lambda": [0.4, 12]}, sklearn_ridge(0.1, 3)),
    "ridge by alpha": ({"kind": "ridge", "alpha": [3, 0.1]}, sklearn_ridge(3, 0.1)),
    "ridge by df": ({"kind": "ridge", "df": 2.5}, by_degrees_of_freedom),
    "tikhonov": ({"kind": "tikhonov", "alpha": [0.5, 30], "matrix": PENALTY}, normal_equations),
    "constrained": ({"kind": "constrained", "t": [0.1, 0.5, 1e6]}, slsqp),
    "descent": (
        {"kind": "gradient_descent", "steps": [0, 1, 40], "step_size": 1e-3, "lambda": 3, "start": START},
        plain_loop,
    ),
    "flow": ({"kind": "gradient_flow", "time": [0.01, 0.5]}, matrix_exponential),
    "pcr": ({"kind": "pcr", "components": [1, 2]}, eigenvectors_of_gram),
    "loo": (tuned("loo", alpha=ALPHAS), ridge_cv),
    "gcv": (tuned("gcv", alpha=ALPHAS), minimising(gcv)),
    "kfold": (
        tuned("kfold", alpha=ALPHAS, folds=3),
        minimising(refits(lambda rows: np.array_split(rows, 3))),
    ),
    "holdout": (tuned("holdout", alpha=ALPHAS), minimising(refits(lambda rows: [rows[: len(rows) // 4]]))),
    "evidence": (tuned("evidence", alpha=ALPHAS), minimising(minus_log_evidence)),
    "hk": (tuned("hk"), formula(lambda v, a2, s2: v / a2.max())),
    "hkb": (tuned("hkb"), formula(lambda v, a2, s2: 5 * v / a2.sum())),
    "lw": (tuned("lw"), lawless_wang),
    "kibria_am": (tuned("kibria_am"), formula(lambda v, a2, s2: np.mean(v / a2))),
    "kibria_gm": (tuned("kibria_gm"), formula(lambda v, a2, s2: stats.gmean(v / a2))),
    "kibria_median": (tuned("kibria_median"), formula(lambda v, a2, s2: np.median(v / a2))),
    "hierarchical": ({"kind": "hierarchical"}, quadrature),
}
AFFINE = {"ols", "ridge", "tikhonov", "gradient_descent", "gradient_flow", "pcr"}
NEED_RESIDUALS = {"hk", "hkb", "lw", "kibria_am", "kibria_gm", "kibria_median"}
TUNED_DEGREE = {"kind": "tuned_degree", "degree": [0, 1, 2, 3, 4], "by": "kfold"}

DESIGNS = {
    "tall": {"kind": "gaussian", "n": 16, "dim": 5, "correlation": {"kind": "ar1", "rho": 0.7}},
    "wide": {"kind": "gaussian", "n": 4, "dim": 5},
    "random": {"kind": "uniform", "n": 16, "dim": 5, "low": -1, "high": 2, "sampling": "random"},
}
SETTINGS = [
    (case, design) for case in CASES for design in DESIGNS if design != "wide" or case not in NEED_RESIDUALS
]
pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


def test_every_built_in_estimator_has_a_case():
    kinds = {spec["kind"] for spec, _ in CASES.values()} | {TUNED_DEGREE["kind"]}
    smoothers = {"gls", "liu", "kernel_ridge", "knn", "smoothing_spline"}  # in test_smoothers.py
    sparse = {"lasso", "elastic_net", "forward_stepwise", "james_stein"}  # in test_sparse_fits.py
    others = {"mle", "firth", "adaptive_lasso"}  # in test_likelihood_fits.py and test_criteria.py
    assert kinds | smoothers | sparse | others == {spec.vocabulary()["kind"][0] for spec in BUILT_IN}


def experiment(case, design, free, **changes):
    spec = CASES[case][0] | {"intercept": free}
    truth = {"theta": THETA} | ({"intercept": 3} if free else {})
    return config(design=DESIGNS[design], truth=truth, estimators={"it": spec}, **changes)


@pytest.mark.parametrize("free", [False, True], ids=["", "intercept"])
@pytest.mark.parametrize(("case", "design"), SETTINGS)
def test_a_run_fits_what_an_independent_implementation_fits(case, design, free):
    settings = experiment(case, design, free, replicates=3)
    found, training_errors = biasvar.run(settings, jobs=1)["estimators/it"], []
    for replicate in range(3):
        data = biasvar.draw(settings, replicate)
        phi, y = data["phi"].values, data["y"].values
        shuffle = [replicate] if case in ("kfold", "holdout") else []
        theta = np.array(CASES[case][1](phi, y, free, *shuffle))
        level = free * (y.mean() - theta @ phi.mean(axis=0))
        np.testing.assert_allclose(
            found["sample_estimate"][replicate].values.reshape(-1, 5), theta, atol=1e-6
        )
        np.testing.assert_allclose(found["sample_intercept"][replicate].values.ravel(), level, atol=1e-6)
        training_errors.append(np.mean((y - theta @ phi.T - level[:, None]) ** 2, axis=1))
    np.testing.assert_allclose(
        found["train_error"].values.ravel(), np.mean(training_errors, axis=0), 1e-5, 1e-9
    )


@pytest.mark.parametrize("design", ["tall", "random"])
@pytest.mark.parametrize("case", [*CASES, "tuned degree"])
def test_a_batch_equals_one_fit_at_a_time(case, design):
    if case in CASES:
        settings = experiment(case, design, True)
    else:
        features, line = {"kind": "polynomial", "degree": 4}, DESIGNS[design] | {"dim": 1}
        settings = config(design=line, features=features, estimators={"it": TUNED_DEGREE})
    cell = make_plan(study_of(settings)).cells[0]
    draws = [biasvar.draw(settings, replicate) for replicate in range(6)]
    phi, y = (np.array([data[name].values for data in draws]) for name in ("phi", "y"))

    def fit(phi, y, start=0):
        batch = Batch(designs=Designs(phi, cell.problem.constant), y=y, start=start)
        theta = cell.estimators["it"].subject.prepared.fit(batch).theta
        return theta.reshape(-1, *theta.shape[2:])

    together = fit(phi, y[:, None]) if design == "random" else fit(phi[:1], y[None])
    singly = np.concatenate([fit(phi[[index]], y[None, [index]], index) for index in range(6)])
    np.testing.assert_allclose(together, singly, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("case", "design"), SETTINGS)
def test_affine_estimators_pass_and_others_have_no_theory(case, design, seed):
    affine = CASES[case][0]["kind"] in AFFINE
    settings = experiment(case, design, True, seed=seed, replicates=3000 if affine else 20)
    result = biasvar.run(settings, jobs=1)
    for check in ("bias", "covariance", "pred_error"):
        assert outcomes(result, check=check) == {"pass" if affine else "no theory"}
    assert affine or result["estimators/it/mse_exact"].isnull().all()


def test_tuned_degree_matches_polyfit_on_each_fold():
    design, features = {"kind": "grid", "n": 20}, {"kind": "polynomial", "degree": 4}
    truth = {"function": "sin(2*pi*x)"}
    settings = config(
        replicates=10, design=design, features=features, truth=truth, estimators={"it": TUNED_DEGREE}
    )
    found, x = biasvar.run(settings, jobs=1)["estimators/it"], np.linspace(0, 1, 20)
    for replicate in range(10):
        folds = np.array_split(generator(0, "folds", replicate).permutation(20), 5)
        y = biasvar.draw(settings, replicate)["y"].values
        fits = [[np.polyfit(np.delete(x, f), np.delete(y, f), degree) for f in folds] for degree in range(5)]
        errors = [
            sum(np.sum((np.polyval(c, x[f]) - y[f]) ** 2) for c, f in zip(row, folds, strict=True))
            for row in fits
        ]
        degree = int(np.argmin(errors))
        assert found["sample_degree"][replicate] == degree
        expected = np.pad(np.polyfit(x, y, degree)[::-1], (0, 4 - degree))
        np.testing.assert_allclose(found["sample_estimate"][replicate], expected, atol=1e-8)


def test_tuning_makes_no_use_of_the_true_sigma():
    """Scaling θ₀ and σ together scales y alone, and must leave every choice as it was."""
    estimators = {by: tuned(by) for by in ("loo", "gcv", "kfold", "evidence", "hkb")}
    small, large = (
        run(replicates=50, truth={"theta": k * np.array(THETA)}, noise={"sigma": k}, estimators=estimators)
        for k in (1, 8)
    )
    for name in estimators:
        np.testing.assert_allclose(*(each[f"estimators/{name}/sample_alpha"] for each in (small, large)))


def test_choices_on_the_edge_are_counted_and_warned_of():
    with pytest.warns(biasvar.BiasvarWarning, match="100% of the choices fell on the edge"):
        found = run(replicates=50, estimators={"it": tuned("gcv", alpha=[100, 200, 400])})["estimators/it"]
    assert found["chosen_share"].values.tolist() == [1, 0, 0]
    assert (found["edge_low"], found["edge_high"]) == (1, 0)


def test_a_rule_without_residuals_is_refused_before_the_run():
    with pytest.raises(biasvar.InputError, match=r"estimators.it.by: hkb needs the residual variance"):
        run(design=DESIGNS["wide"], estimators={"it": tuned("hkb")})


def test_a_step_past_the_threshold_warns_and_its_overflow_is_failed_fits(seed):
    wild = {"kind": "gradient_descent", "steps": [2, 5000], "step_fraction": 1.5}
    safe = 2 * SIGMA**2 / np.linalg.norm(biasvar.draw(config(seed=seed))["phi"], 2) ** 2
    with pytest.warns(biasvar.BiasvarWarning) as caught:
        result = run(seed=seed, estimators={"ols": {"kind": "ols"}, "wild": wild})
    assert f"safe threshold {safe:.6g}" in str(caught[0].message)
    assert result["estimators/wild/safe_step_size"] == pytest.approx(safe)
    assert result["estimators/wild/failed"].values.tolist() == [0, 3000]
    assert outcomes(result, estimator="wild") == {"inconclusive"}
    assert outcomes(result, estimator="ols") == {"pass"}


def test_the_default_grid_spans_the_spectrum_and_holds_the_bound():
    ridge = run(replicates=2, estimators={"ridge": {"kind": "ridge"}})["estimators/ridge"]
    assert 2 / 6.25 in ridge["lam"]
    assert ridge["df"].max() > 4.95
    assert ridge["df"].min() < 0.05
    np.testing.assert_allclose(ridge["alpha"], ridge["lam"] * SIGMA**2)
