"""The linear smoothers and their exact values, against scikit-learn, SciPy and statsmodels.

Stochastic tests have the false-alarm rates stated in oracles.py.
"""

import numpy as np
import pytest
import smoother_references as reference
import statsmodels.api as sm
from oracles import FALSE_ALARM, assert_near, outcomes
from smoother_references import noise_covariance, powers

import biasvar

SIGMA = 0.3
PLACES = np.array([[-0.4], [0.03], [0.31], [0.52], [0.77], [1.3]])  # two lie beyond the data
ASSUMED = {"rho": 0.4, "scale": lambda x: 1 + x**2}

# By name: the config entry, its path, and the other library's fit.
CASES = {
    "rbf": (
        {"kind": "kernel_ridge", "width": 0.2, "alpha": [1e-3, 0.5]},
        [1e-3, 0.5],
        reference.kernel_ridge(kernel="rbf", gamma=1 / (2 * 0.2**2)),
    ),
    "laplace": (
        {"kind": "kernel_ridge", "kernel": "laplace", "width": 0.4, "alpha": [1e-2, 2]},
        [1e-2, 2],
        reference.laplace_kernel(0.4),
    ),
    "polynomial": (
        {"kind": "kernel_ridge", "kernel": "polynomial", "degree": 4, "alpha": [1e-3, 1]},
        [1e-3, 1],
        reference.kernel_ridge(kernel="poly", degree=4, gamma=1, coef0=1),
    ),
    "knn": ({"kind": "knn", "neighbors": [4, 1, 12]}, [4, 1, 12], reference.knn),
    "spline": ({"kind": "smoothing_spline", "alpha": [1e-4, 0.1]}, [1e-4, 0.1], reference.spline),
    "gls": ({"kind": "gls", "rho": 0.4, "scale": "1 + x**2"}, [0], reference.gls(**ASSUMED)),
    "penalised": (
        {"kind": "gls", "rho": 0.4, "scale": "1 + x**2", "alpha": [0, 0.05], "intercept": True},
        [0, 0.05],
        reference.penalised_gls(**ASSUMED),
    ),
    "liu": ({"kind": "liu", "d": [0, 0.6, 1]}, [0, 0.6, 1], reference.liu),
}
ENTRIES = {name: entry for name, (entry, _, _) in CASES.items()}
NOISES = {
    "white": ({}, {}),
    "correlated, unequal": ({"rho": 0.6, "scale": "0.5 + x"}, {"rho": 0.6, "scale": lambda x: 0.5 + x}),
}


def truth(x):
    return np.sin(2 * np.pi * x[:, 0])


def study(noise=None, **changes):
    return {
        "problem_seed": 1,
        "replicates": 2,
        "design": {"kind": "uniform", "n": 12},
        "features": {"kind": "polynomial", "degree": reference.DEGREE},
        "truth": {"function": "sin(2*pi*x)"},
        "noise": {"sigma": SIGMA} | (noise or {}),
        "test": {"rows": PLACES.tolist()},
        "estimators": ENTRIES,
        "checks": {"false_alarm": FALSE_ALARM},
    } | changes


def run(config):
    return biasvar.run(config, jobs=1)


def along(result, name, variable):
    """A variable with its path first, even if the estimator has none."""
    group = result["estimators"][name]
    path = group.attrs["path_dimension"]
    return group[variable].transpose(path, ...).values if path else group[variable].values[None]


def moments(fit, value, x, places, covariance):
    """The bias and the variance at each place, from the other library's fits to the unit vectors."""
    weights = fit(value, x, np.eye(len(x)), places)
    return weights @ truth(x) - truth(places), np.diag(weights @ covariance @ weights.T)


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_fits_are_those_of_other_libraries(sampling):
    config = study(design={"kind": "uniform", "n": 12, "sampling": sampling}, replicates=3)
    result, data = run(config), [biasvar.draw(config, replicate) for replicate in range(3)]
    for name, (_, path, fit) in CASES.items():
        for point, value in enumerate(path):
            losses = [
                np.mean((fit(value, d.x.values, d.y.values, PLACES) - truth(PLACES)) ** 2) for d in data
            ]
            rss = [np.mean((fit(value, d.x.values, d.y.values, d.x.values) - d.y.values) ** 2) for d in data]
            found = along(result, name, "sample_pred_error")[point] - SIGMA**2
            np.testing.assert_allclose(found, losses, rtol=1e-6, err_msg=name)
            np.testing.assert_allclose(along(result, name, "train_error")[point], np.mean(rss), rtol=1e-6)


@pytest.mark.parametrize("noise", NOISES)
def test_exact_values_follow_from_the_weights_of_other_libraries(noise):
    config = study(NOISES[noise][0])
    result, x = run(config), biasvar.draw(config).x.values
    covariance = SIGMA**2 * noise_covariance(x, **NOISES[noise][1])
    curve = np.linspace(0, 1, 101)[:, None]
    for name, (_, path, fit) in CASES.items():
        for point, value in enumerate(path):
            bias, variance = moments(fit, value, x, np.vstack([PLACES, curve]), covariance)
            hat = fit(value, x, np.eye(12), x)
            left = np.eye(12) - hat
            expected = {
                "pred_bias2_exact": np.mean(bias[:6] ** 2),
                "pred_variance_exact": np.mean(variance[:6]),
                "curve_bias2_exact": bias[6:] ** 2,
                "curve_variance_exact": variance[6:],
                "train_error_exact": (np.sum((left @ truth(x)) ** 2) + np.trace(left @ covariance @ left.T))
                / 12,
                "effective_df_exact": np.nan
                if noise == "correlated, unequal"
                else np.trace(hat @ covariance / np.diag(covariance)),
                "hat_trace": np.trace(hat),
            }
            for variable, values in expected.items():
                found = along(result, name, variable)[point]
                np.testing.assert_allclose(found, values, rtol=1e-6, atol=1e-10, err_msg=f"{name} {variable}")


def test_theory_on_random_designs_is_the_law_of_total_variance():
    entry, covariance = NOISES["correlated, unequal"]
    config = study(entry, design={"kind": "uniform", "n": 12, "sampling": "random"}, replicates=4)
    result, designs = run(config), [biasvar.draw(config, replicate).x.values for replicate in range(4)]
    for name, (_, path, fit) in CASES.items():
        given = [
            moments(fit, path[0], x, PLACES, SIGMA**2 * noise_covariance(x, **covariance)) for x in designs
        ]
        biases, variances = np.swapaxes(given, 0, 1)
        expected = variances.mean() + biases.var(axis=0, ddof=1).mean()
        np.testing.assert_allclose(along(result, name, "pred_variance_conditional")[0], expected, rtol=1e-6)
        trace = np.mean([np.trace(fit(path[0], x, np.eye(12), x)) for x in designs])
        np.testing.assert_allclose(along(result, name, "hat_trace")[0], trace, rtol=1e-6)


def test_kernels_and_neighbours_take_several_inputs():
    places = np.random.default_rng(0).standard_normal((5, 3))
    names = ["rbf", "laplace", "polynomial", "knn"]
    config = study(
        design={"kind": "uniform", "n": 12, "dim": 3},
        truth={"function": "sin(2*pi*x1)"},
        test={"rows": (0.5 + 0.2 * places).tolist()},
        estimators={name: ENTRIES[name] for name in names},
    )
    result, data, places = run(config), biasvar.draw(config), 0.5 + 0.2 * places
    for name in names:
        _, (value, *_), fit = CASES[name]
        loss = np.mean((fit(value, data.x.values, data.y.values, places) - truth(places)) ** 2)
        bias, variance = moments(fit, value, data.x.values, places, SIGMA**2 * np.eye(12))
        found = [along(result, name, key).flat[0] for key in ("sample_pred_error", "pred_error_exact")]
        np.testing.assert_allclose(np.array(found) - SIGMA**2, [loss, np.mean(bias**2 + variance)], rtol=1e-8)


def test_a_spline_of_given_df_is_scipys_even_with_repeated_inputs():
    x = np.array([[0.9], [0.1], [0.5], [0.1], [0.25], [0.5], [0.7], [0.9], [0.5], [0.6]])
    config = study(
        design={"kind": "matrix", "rows": x.tolist()},
        estimators={"spline": {"kind": "smoothing_spline", "df": [2, 4.5]}},
    )
    result, y = run(config), biasvar.draw(config).y.values
    line = np.polyval(np.polyfit(x[:, 0], y, 1), PLACES[:, 0])
    losses = [
        np.mean((each - truth(PLACES)) ** 2) for each in (line, reference.spline_of_df(4.5, x, y, PLACES))
    ]
    np.testing.assert_allclose(
        along(result, "spline", "sample_pred_error")[:, 0] - SIGMA**2, losses, rtol=1e-7
    )
    np.testing.assert_allclose(along(result, "spline", "effective_df_exact"), [2, 4.5], rtol=1e-10)


@pytest.mark.parametrize(("low", "step"), [(0, 0.1), (1e6 + 0.1, 0.3), (-0.7, 1e-3)])
def test_of_tied_neighbours_the_earlier_row_wins_whatever_the_rounding(low, step):
    whole = np.array([3, 0, 6, 1, 5, 2, 4, 3, 7, 9, 8])
    counts = list(range(1, len(whole) + 1))
    config = study(
        design={"kind": "matrix", "rows": (low + step * whole)[:, None].tolist()},
        features={"kind": "polynomial", "degree": 0},
        test="train",
        estimators={"knn": {"kind": "knn", "neighbors": counts}},
    )
    result, data = run(config), biasvar.draw(config)
    order = np.argsort(np.abs(whole[:, None] - whole), kind="stable")  # in whole numbers, ties are exact

    def loss(y, k):
        return np.mean((y[order[:, :k]].mean(axis=1) - data.truth.values) ** 2)

    found = along(result, "knn", "sample_pred_error")[:, 0] - SIGMA**2
    np.testing.assert_allclose(found, [loss(data.y.values, k) for k in counts], rtol=1e-9)
    expected = [loss(data.truth.values, k) for k in counts]
    np.testing.assert_allclose(along(result, "knn", "pred_bias2_exact"), expected, rtol=1e-9, atol=1e-20)
    np.testing.assert_allclose(along(result, "knn", "pred_variance_exact"), SIGMA**2 / np.array(counts))


def test_gls_with_the_right_noise_has_statsmodels_covariance_and_beats_the_others(seed):
    entry, noise = NOISES["correlated, unequal"]
    estimators = {
        "right": {"kind": "gls"} | entry,
        "wrong": {"kind": "gls", "rho": -0.3},
        "ols": {"kind": "ols"},
    }
    config = study(entry, truth={"theta": [1, -2, 0.5, 1]}, estimators=estimators, replicates=2000, seed=seed)
    result, data = run(config), biasvar.draw(config)
    x, right = data.x.values, result["estimators/right"]
    fit = sm.GLS(data.y.values, powers(x), sigma=noise_covariance(x, **noise)).fit()
    np.testing.assert_allclose(right["sample_estimate"][0], fit.params, rtol=1e-8)
    np.testing.assert_allclose(right["covariance_exact"], SIGMA**2 * fit.normalized_cov_params, rtol=1e-8)
    assert right["bias2_exact"] == 0
    assert_near(right["mse"], right["mse_mcse"], right["mse_exact"].values)
    for other in ("wrong", "ols"):
        assert (right["coef_variance_exact"] < result["estimators"][other]["coef_variance_exact"]).all()
    assert outcomes(result) == {"pass"}


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize("name", ["rbf", "knn", "spline"])
def test_validation_picks_what_the_other_library_would(name, sampling):
    entry, path, fit = CASES[name]
    config = study(
        design={"kind": "uniform", "n": 12, "sampling": sampling},
        estimators={"tuned": entry | {"tune": {"by": "validation", "size": 5}}},
        replicates=4,
    )
    found = run(config)["estimators/tuned/sample_pred_error"].values - SIGMA**2
    for replicate in range(4):
        data = biasvar.draw(config, replicate)
        x, y = data.x.values, data.y.values
        errors = [
            np.mean((fit(v, x, y, data.validation_x.values) - data.validation_y.values) ** 2) for v in path
        ]
        loss = np.mean((fit(path[np.argmin(errors)], x, y, PLACES) - truth(PLACES)) ** 2)
        assert found[replicate] == pytest.approx(loss, rel=1e-6)


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_leave_one_out_scores_are_those_of_other_libraries():
    """Each fold of gls must see the assumed noise of just its own rows, with a gap where one is left out."""
    names = ["rbf", "spline", "penalised", "liu"]
    config = study(
        estimators={name: ENTRIES[name] | {"tune": {"by": "kfold", "folds": 12}} for name in names}
    )
    result, data = run(config), biasvar.draw(config)
    x, y = data.x.values, data.y.values
    others = [np.delete(np.arange(12), row) for row in range(12)]
    for name in ("rbf", "spline", "liu"):
        _, path, fit = CASES[name]
        scores = [
            np.mean([(fit(v, x[rows], y[rows], x)[i] - y[i]) ** 2 for i, rows in enumerate(others)])
            for v in path
        ]
        np.testing.assert_allclose(result["estimators"][name]["criterion"][0], scores, rtol=1e-6)
    covariance = noise_covariance(x, **ASSUMED)
    fits = [sm.GLS(y[rows], powers(x[rows]), sigma=covariance[np.ix_(rows, rows)]).fit() for rows in others]
    score = np.mean([(powers(x)[row] @ fit.params - y[row]) ** 2 for row, fit in enumerate(fits)])
    assert result["estimators/penalised/criterion"][0, 0] == pytest.approx(score, rel=1e-6)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"kind": "knn", "neighbors": [3, 13]}, "neighbors: has the value 13, but there are 12 rows"),
        ({"kind": "knn", "neighbors": 0}, "Use 1 to 12"),
        ({"kind": "knn", "features": {"kind": "polynomial", "degree": 2}}, "sees the inputs"),
        ({"kind": "kernel_ridge"}, "needs its width"),
        ({"kind": "kernel_ridge", "kernel": "polynomial", "width": 1}, "Give its degree"),
        ({"kind": "kernel_ridge", "width": 1, "alpha": [0, 1]}, "alpha: has the value 0"),
        ({"kind": "smoothing_spline", "df": [1.5, 4]}, "df: has the value 1.5"),
        ({"kind": "smoothing_spline", "df": 12}, "below the 12 distinct inputs"),
        ({"kind": "smoothing_spline", "df": 3, "alpha": 1}, "cannot be combined"),
        ({"kind": "gls", "scale": "x > 0.5"}, "scale: is 0 at x ="),
        ({"kind": "gls", "scale": "x2"}, "scale: uses x2"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(entry, words):
    with pytest.raises(biasvar.InputError, match=words):
        run(study(estimators={"it": entry}))


def test_a_spline_warns_where_drawn_inputs_repeat_too_often_for_its_df():
    def five_doses(rng, n):
        return rng.integers(5, size=(n, 1)) / 4

    design = {"kind": "function", "function": five_doses, "n": 200, "sampling": "random"}
    spline = {"kind": "smoothing_spline", "df": [3, 8]}
    with pytest.warns(
        biasvar.BiasvarWarning, match="df goes up to 8, but a trial design had only 5 distinct"
    ):
        result = run(study(estimators={"it": spline}, design=design, replicates=100, subsample=8))
    found = result["estimators/it"]
    assert_near(found["effective_df"], found["effective_df_mcse"], [3, 5])


def test_a_spline_takes_one_input():
    changes = {"design": {"kind": "uniform", "n": 12, "dim": 2}, "truth": {"function": "x1"}, "test": "train"}
    with pytest.raises(biasvar.InputError, match="takes one input, not 2"):
        run(study(estimators={"it": ENTRIES["spline"]}, **changes))


@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize("name", ["rbf", "knn", "spline"])
def test_a_large_n_is_refused_for_its_memory(name, sampling):
    design = {"kind": "uniform", "n": 30_000, "sampling": sampling}
    with pytest.raises(biasvar.InputError, match=r"estimators\.it: needs at least .* GB of memory"):
        run(study(design=design, estimators={"it": ENTRIES[name]}))
