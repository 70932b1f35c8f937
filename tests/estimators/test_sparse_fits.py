"""The lasso and its relatives fit what independent implementations fit, on awkward designs too."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest
from oracles import assert_same_bits, config, outcomes, run
from scipy import optimize
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, enet_path

import biasvar
from biasvar._data.streams import generator

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*edge of the grid", "ignore::sklearn.exceptions.ConvergenceWarning"
)
TIGHT = {"tol": 1e-13, "max_iter": 100_000}
ALPHAS = [0.05, 1, 0.003, 0.3]  # out of order, on purpose
DESIGNS = {
    "tall": {"kind": "gaussian", "n": 16, "dim": 5, "correlation": {"kind": "ar1", "rho": 0.7}},
    "wide": {"kind": "gaussian", "n": 4, "dim": 5},
    "random": {"kind": "uniform", "n": 16, "dim": 5, "low": -1, "high": 2, "sampling": "random"},
}


def centred(phi, y, free):
    return (phi - phi.mean(axis=0), y - y.mean()) if free else (phi, y)


def least_squares_on(columns, phi, y):
    theta = np.zeros(phi.shape[1])
    theta[columns] = np.linalg.lstsq(phi[:, columns], y)[0]
    return theta


def net(ratio, relax=1):
    def oracle(phi, y, free):
        fits = [ElasticNet(a, l1_ratio=ratio, fit_intercept=False, **TIGHT).fit(phi, y).coef_ for a in ALPHAS]
        return [relax * theta + (1 - relax) * least_squares_on(theta != 0, phi, y) for theta in fits]

    return oracle


def ridge_at_n_alpha(phi, y, free):
    return [np.linalg.solve(phi.T @ phi + len(y) * alpha * np.eye(5), phi.T @ y) for alpha in ALPHAS]


def refitting_every_candidate(phi, y, steps):
    chosen, path = [], [np.zeros(phi.shape[1])]
    for _ in range(steps):
        rss = {
            j: round(np.sum((y - phi @ least_squares_on([*chosen, j], phi, y)) ** 2), 9)
            for j in range(phi.shape[1])
            if j not in chosen
        }
        chosen.append(min(rss, key=rss.get))
        path.append(least_squares_on(chosen, phi, y))
    return np.array(path)


def stein(least):
    def oracle(phi, y, free):
        theta, (rss,) = np.linalg.lstsq(phi, y)[:2]
        residual_df = len(y) - free - 5
        return [max(1 - 3 * rss / ((residual_df + 2) * np.sum((phi @ theta) ** 2)), least) * theta]

    return oracle


CASES = {
    "lasso": ({"kind": "lasso", "alpha": ALPHAS}, net(1)),
    "relaxed": ({"kind": "lasso", "alpha": ALPHAS, "relax": 0.3}, net(1, relax=0.3)),
    "refitted": ({"kind": "lasso", "alpha": ALPHAS, "relax": 0}, net(1, relax=0)),
    "net": ({"kind": "elastic_net", "alpha": ALPHAS}, net(0.5)),
    "ridge": ({"kind": "elastic_net", "alpha": ALPHAS, "l1_ratio": 0}, ridge_at_n_alpha),
    "stepwise": (
        {"kind": "forward_stepwise", "steps": [3, 0, 1]},
        lambda phi, y, free: refitting_every_candidate(phi, y, 3)[[3, 0, 1]],
    ),
    "stein": ({"kind": "james_stein"}, stein(-np.inf)),
    "positive_stein": ({"kind": "james_stein", "positive": True}, stein(0)),
}


def replicates_of(study, result, name):
    """Each replicate's Φ, y, and stored θ as (path, p)."""
    for replicate in range(study["replicates"]):
        data, theta = biasvar.draw(study, replicate), result[f"estimators/{name}/sample_estimate"][replicate]
        yield data["phi"].values, data["y"].values, theta.values.reshape(-1, data["phi"].shape[1])


@pytest.mark.parametrize("free", [False, True], ids=["", "intercept"])
@pytest.mark.parametrize("design", DESIGNS)
def test_a_run_fits_what_an_independent_implementation_fits(design, free):
    cases = {name: case for name, case in CASES.items() if design != "wide" or "stein" not in name}
    study = config(
        replicates=4,
        design=DESIGNS[design],
        truth={"theta": [1, -0.5, 0, 0, 0.2]} | ({"intercept": 3} if free else {}),
        noise={"sigma": 2},
        estimators={name: spec for name, (spec, _) in cases.items()},
    )
    result = biasvar.run(study, jobs=1)
    assert outcomes(result, check="optimality") == {"pass"}
    for name, (_, oracle) in cases.items():
        found, errors = result[f"estimators/{name}"], []
        for replicate, (phi, y, theta) in enumerate(replicates_of(study, result, name)):
            expected = np.array(oracle(*centred(phi, y, free), free))
            np.testing.assert_allclose(theta, expected, atol=1e-8, err_msg=name)
            np.testing.assert_array_equal(theta == 0, expected == 0, err_msg=name)
            level = y.mean() - expected @ phi.mean(axis=0) if free else np.zeros(len(expected))
            np.testing.assert_allclose(found["sample_intercept"][replicate].values.ravel(), level, atol=1e-8)
            errors.append(np.mean((y - expected @ phi.T - level[:, None]) ** 2, axis=1))
        np.testing.assert_allclose(found["train_error"].values.ravel(), np.mean(errors, axis=0), 1e-7, 1e-12)


def on_matrix(phi, theta, estimators, **changes):
    design = {"kind": "matrix", "rows": phi.tolist()}
    truth = {"theta": list(map(float, theta))}
    return config(**{"replicates": 2, "design": design, "truth": truth, "estimators": estimators} | changes)


def whole_numbers(rng, x):
    return rng.choice([-1.0, 1.0], len(x))


@pytest.mark.parametrize("number", range(40))
def test_the_objective_is_never_above_scikit_learns(number, seed):
    """On drawn designs: wide or tall, normal or 0/1, with copied and zero columns, and of any lengths."""
    source = np.random.default_rng([seed, number])
    n, p, binary, free = source.integers(2, 15), source.integers(1, 21), *(source.random(2) < 0.5).tolist()
    decades, ratio = source.choice([0, 0, 6]), source.choice([1, 1, 0.9, 0.2])
    copies = source.choice([1, -1, 0, 2], source.integers(4))
    phi = source.standard_normal((n, p))
    if binary:
        phi = (phi > 0).astype(float)
        phi[1] = 1 - phi[0]  # a constant column would be the intercept's
    phi = np.column_stack([phi, *(factor * phi[:, source.integers(p)] for factor in copies)])
    scales = 10 ** source.uniform(-decades, decades, phi.shape[1])
    # With whole numbers everywhere, these penalties fall exactly on the path's kinks.
    alphas = np.array([3, 2, 1, 0.5, 0.01]) / n
    spec = {"kind": "elastic_net", "alpha": alphas.tolist(), "l1_ratio": ratio, "intercept": free}
    noise = {"kind": "function", "function": whole_numbers, "sigma": 1} if binary else {"sigma": 1}
    study = on_matrix(phi * scales, source.integers(-1, 2, len(scales)) / scales, {"it": spec}, noise=noise)
    result = biasvar.run(study, jobs=1)
    assert "fail" not in outcomes(result) and not result["estimators/it/failed"].any()
    for phi, y, theta in replicates_of(study, result, "it"):
        phi, y = centred(phi, y, free)
        theirs = enet_path(phi, y, alphas=alphas, l1_ratio=ratio, tol=1e-13, max_iter=5000)[1].T

        def objective(theta, phi=phi, y=y):
            penalty = ratio * np.abs(theta).sum(axis=1) + (1 - ratio) * np.sum(theta**2, axis=1) / 2
            return np.sum((y - theta @ phi.T) ** 2, axis=1) / (2 * n) + alphas * penalty

        assert np.all(objective(theta) <= objective(theirs) + 1e-13 * (y @ y))
        if not decades:
            assert not np.any((theta != 0) & (np.abs(theta) < 1e-12))
        if ratio == 1:
            assert np.count_nonzero(theta, axis=1).max() <= np.linalg.matrix_rank(phi / scales)


def test_an_ill_conditioned_polynomial_meets_the_conditions_in_high_precision():
    """Its Gram matrix has a condition number of 1e18, so a solver that only used that would fail."""
    phi, alphas = np.vander(np.linspace(0, 1, 25), 13, increasing=True), [1e-3, 1e-6, 1e-9]
    study = on_matrix(phi, np.ones(13), {"it": {"kind": "lasso", "alpha": alphas}})
    for phi, y, path in replicates_of(study, biasvar.run(study, jobs=1), "it"):
        for alpha, theta in zip(alphas, path, strict=True):
            with mpmath.workdps(60):
                kept, response = mpmath.matrix(phi[:, theta != 0].tolist()), mpmath.matrix(y.tolist())
                signs = mpmath.matrix(np.sign(theta[theta != 0]).tolist())
                exact = mpmath.lu_solve(kept.T * kept, kept.T * response - 25 * alpha * signs)
                gradient = mpmath.matrix(phi.tolist()).T * (response - kept * exact) / 25
            np.testing.assert_allclose(theta[theta != 0], np.array(list(exact), dtype=float), rtol=1e-6)
            assert max(map(abs, gradient)) <= alpha * (1 + 1e-9)


def test_a_wide_lasso_ends_at_the_perfect_fit_of_least_l1_norm():
    phi = np.random.default_rng(3).standard_normal((8, 20))
    study = on_matrix(phi, np.ones(20), {"it": {"kind": "lasso", "alpha": [1e-20, 0]}})
    for phi, y, theta in replicates_of(study, biasvar.run(study, jobs=1), "it"):
        parts = optimize.linprog(np.ones(40), A_eq=np.hstack([phi, -phi]), b_eq=y).x
        np.testing.assert_allclose(theta, [parts[:20] - parts[20:]] * 2, atol=1e-8)


def test_of_repeated_columns_the_lasso_takes_the_first_and_the_net_all():
    column, other = np.random.default_rng(0).standard_normal((2, 12))
    estimators = {
        "lasso": {"kind": "lasso", "alpha": 0.01},
        "net": {"kind": "elastic_net", "alpha": 0.01},
        "stepwise": {"kind": "forward_stepwise", "steps": 5},
    }
    phi = np.column_stack([column, -column, 0 * column, other, column])
    result = biasvar.run(on_matrix(phi, [5, 0, 0, 5, 0], estimators, replicates=50), jobs=1)
    for name, rates in {
        "lasso": [1, 0, 0, 1, 0],
        "net": [1, 1, 0, 1, 1],
        "stepwise": [1, 0, 0, 1, 0],
    }.items():
        np.testing.assert_array_equal(result[f"estimators/{name}/selection_rate"].values.ravel(), rates)


def test_stepwise_on_a_tall_design_of_any_scale_matches_refitting_every_candidate():
    source = np.random.default_rng(2)
    phi, scales = source.standard_normal((60, 18)), np.geomspace(1e-7, 1e7, 18)
    study = on_matrix(phi * scales, 0.2 / scales, {"it": {"kind": "forward_stepwise"}})
    result, errors = biasvar.run(study, jobs=1), []
    for _, y, theta in replicates_of(study, result, "it"):
        expected = refitting_every_candidate(phi, y, 18)
        np.testing.assert_allclose(theta * scales, expected, atol=1e-10)
        errors.append(np.mean((y - expected @ phi.T) ** 2, axis=1))
    np.testing.assert_allclose(result["estimators/it/train_error"], np.mean(errors, axis=0))


def test_a_fit_that_overflows_is_counted_as_failed():
    spec = {"kind": "lasso", "alpha": [1e60, 0]}
    study = on_matrix(1e-55 * np.eye(4, 3), np.zeros(3), {"it": spec}, noise={"sigma": 1e55})
    with pytest.warns(biasvar.BiasvarWarning):
        result = biasvar.run(study, jobs=1)
    assert result["estimators/it/failed"].values.tolist() == [0, 2]
    assert "pass" not in outcomes(result)


@pytest.mark.parametrize("sigma", [1e-4, 30])
def test_the_default_grid_runs_from_no_coefficient_to_nearly_all_whatever_the_seed(sigma):
    results = [
        run(
            estimators={"it": {"kind": "lasso"}},
            noise={"sigma": sigma},
            replicates=200,
            seed=seed,
            problem_seed=0,
        )
        for seed in (1, 2)
    ]
    first, second = (result["estimators/it"] for result in results)
    np.testing.assert_array_equal(first["alpha"], second["alpha"])
    assert first["nonzero"][0] < 0.5 and first["nonzero"][-1] > 4.5


def test_folds_choose_what_lasso_cv_chooses():
    study = config(
        replicates=4,
        design=DESIGNS["random"] | {"n": 20},
        noise={"sigma": 2},
        estimators={"it": {"kind": "lasso", "intercept": True, "tune": {"by": "kfold", "folds": 4}}},
    )
    result = biasvar.run(study, jobs=1)
    for replicate, (phi, y, theta) in enumerate(replicates_of(study, result, "it")):
        held = np.array_split(generator(0, "folds", replicate).permutation(20), 4)
        folds = [(np.delete(np.arange(20), rows), rows) for rows in held]
        grid = np.abs((y - y.mean()) @ phi).max() / 20 * result["estimators/it/candidate_alpha"].values
        model = LassoCV(alphas=grid, cv=folds, **TIGHT).fit(phi, y)
        np.testing.assert_allclose(result["estimators/it/sample_alpha"][replicate], model.alpha_)
        np.testing.assert_allclose(theta[0], model.coef_, atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "key", "grid"), [("lasso", "relax", [0, 0.5, 1]), ("elastic_net", "l1_ratio", [0.2, 1])]
)
def test_a_second_grid_is_searched_with_the_first(kind, key, grid):
    spec = {"kind": kind, key: grid, "tune": {"by": "validation"}}
    study = config(replicates=3, noise={"sigma": 2}, estimators={"it": spec})
    result = biasvar.run(study, jobs=1)
    depth = float(result["estimators/it/candidate_alpha"].min())
    for replicate, (phi, y, theta) in enumerate(replicates_of(study, result, "it")):
        candidates, data = [], biasvar.draw(study, replicate)
        for value in grid:
            ratio, relax = (1, value) if key == "relax" else (value, 1)
            alphas = np.abs(y @ phi).max() / (30 * ratio) * np.geomspace(1 + 1e-14, depth, 50)
            path = enet_path(phi, y, alphas=alphas, l1_ratio=ratio, **TIGHT)[1].T
            candidates += [relax * fit + (1 - relax) * least_squares_on(fit != 0, phi, y) for fit in path]
        misses = np.array(candidates) @ data["validation_phi"].values.T - data["validation_y"].values
        np.testing.assert_allclose(theta[0], candidates[np.sum(misses**2, axis=1).argmin()], atol=1e-8)


def test_a_classical_interval_takes_the_selected_columns_as_fixed():
    estimators = {
        "lasso": {"kind": "lasso", "alpha": 0.3, "relax": 0.5},
        "net": {"kind": "elastic_net", "alpha": 0.6},
        "stepwise": {"kind": "forward_stepwise", "steps": 3},
    }
    study = config(replicates=2, estimators={k: v | {"interval": "classical"} for k, v in estimators.items()})
    result = biasvar.run(study, jobs=1)
    for name, l2 in {"lasso": 0, "net": 30 * 0.3, "stepwise": 0}.items():
        expected = np.zeros((2, 5))
        for replicate, (phi, y, (theta,)) in enumerate(replicates_of(study, result, name)):
            kept = phi[:, theta != 0]
            weights = np.linalg.solve(kept.T @ kept + l2 * np.eye(kept.shape[1]), kept.T)
            expected[replicate, theta != 0] = np.sum(weights**2, axis=1) * np.linalg.lstsq(phi, y)[1] / 25
        assert 0 < np.count_nonzero(expected) < 10
        found = result[f"estimators/{name}/model_se"].values.ravel()
        np.testing.assert_allclose(found, np.sqrt(expected.mean(axis=0)), atol=1e-12)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"kind": "lasso", "relax": [0, 1]}, "relax: can be a grid only with tune"),
        ({"kind": "lasso", "relax": 1.5}, "Use values from 0 to 1"),
        ({"kind": "elastic_net", "l1_ratio": 0}, "alpha: has no default"),
        ({"kind": "elastic_net", "alpha": [0, 1]}, "many solutions"),
        ({"kind": "forward_stepwise", "steps": 5}, "at most 4 columns"),
        ({"kind": "james_stein"}, "fits these 4 rows exactly"),
        ({"kind": "james_stein", "features": {"kind": "subset", "count": 2}}, "at least 3 independent"),
        ({"kind": "sklearn", "class": Lasso, "claim": {"kind": "lasso"}}, "claim.alpha: is missing"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(spec, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(design=DESIGNS["wide"], estimators={"it": spec})


def test_threads_give_the_same_bits():
    estimators = {name: CASES[name][0] for name in ("lasso", "net", "stepwise")}
    study = config(design=DESIGNS["random"], estimators=estimators, replicates=17_000, subsample=100)
    assert_same_bits(biasvar.run(study, jobs=1), biasvar.run(study, jobs=3))


def in_a_new_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.examples
def test_without_numba_the_message_says_what_to_install_and_the_rest_runs():
    claim = {"kind": "lasso", "alpha": 1, "intercept": True}
    others = {
        "stein": {"kind": "james_stein"},
        "theirs": {"kind": "sklearn", "class": "sklearn.linear_model.Lasso", "claim": claim},
    }
    said = in_a_new_python(f"""
import sys
sys.modules["numba"] = None
import biasvar
biasvar.run({config(replicates=2, estimators=others)!r}, jobs=1)
try:
    biasvar.run({config(estimators={"it": {"kind": "lasso"}})!r})
except biasvar.InputError as error:
    print(error)
""")
    assert "pip install numba" in said


@pytest.mark.examples
def test_the_loops_are_cached_where_the_packages_folder_cannot_hold_them(tmp_path):
    package = shutil.copytree(
        Path(biasvar.__file__).parent, tmp_path / "biasvar", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "_estimators/sparse/compiled/__pycache__").touch()  # a file in the way stops even root
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment |= {"HOME": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    environment.pop("NUMBA_CACHE_DIR", None)
    study = json.dumps(config(replicates=2, estimators={"it": {"kind": "forward_stepwise"}}))
    code = f"import biasvar; biasvar.run({study}, jobs=1)"
    first, second = (in_a_new_python(code, env=environment, cwd=tmp_path) for _ in range(2))
    assert "data saved" in first and "data loaded" in second and "data saved" not in second
