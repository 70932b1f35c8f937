"""Each figure's data, against formulas and fits worked out here from the drawn data sets."""

import functools
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize, stats

import biasvar
from biasvar import plots

THETA, SIGMA, LAMBDAS = np.array([1.0, -2.0]), 1.5, np.array([0.01, 0.1, 0.3, 1, 10, 100])
RIDGE = {
    "replicates": 200,
    "design": {"kind": "gaussian", "n": 12, "dim": 2, "correlation": {"kind": "equal", "rho": 0.7}},
    "truth": {"theta": THETA.tolist()},
    "noise": {"sigma": SIGMA},
    "estimators": {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "lambda": LAMBDAS.tolist()}},
}
DESCENT = {"kind": "gradient_descent", "lambda": 1, "steps": [1, 5, 30]}
CONFIGS = {
    "ridge": RIDGE,
    "others": RIDGE
    | {
        "estimators": {
            "ols": {"kind": "ols"},
            "safe": DESCENT | {"step_fraction": 0.3},
            "unsafe": DESCENT | {"step_fraction": 1.1},
            "loo": {"kind": "tuned_ridge", "by": "loo", "alpha": [0.01, 0.1, 1, 10, 100]},
        }
    },
    "sine": {
        "replicates": 40,
        "design": {"kind": "grid", "n": 12},
        "features": {"kind": "polynomial"},
        "truth": {"function": "sin(2*pi*x)"},
        "noise": {"sigma": 0.3},
        "estimators": {"ols": {"kind": "ols", "intercept": True}},
        "sweep": {"features.degree": [1, 2, 3, 5, 8]},
    },
    "peak": {
        "replicates": 200,
        "design": {"kind": "gaussian", "dim": 6, "sampling": "random"},
        "truth": {"theta": "equal"},
        "noise": {"sigma": 0.5},
        "estimators": {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": [0.5, 2]}},
        "sweep": {"design.n": [6, 7, 9, 30, 60]},
    },
    "noises": RIDGE
    | {"sweep": {"noise": {"white": {"sigma": SIGMA}, "correlated": {"sigma": SIGMA, "rho": 0.6}}}},
    "twins": RIDGE
    | {
        "estimators": {
            "ols": {"kind": "ols"},
            "same": {"kind": "ridge", "lambda": 0},
            "crushed": {"kind": "ridge", "lambda": 1e6},
        },
        "sweep": {"truth.theta": {"large": [5, 5], "zero": [0, 0]}},
    },
}


@functools.cache
def run(name):
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        return biasvar.run(CONFIGS[name], jobs=1)


@functools.cache
def data_sets(name, count, **cell):
    drawn = [
        biasvar.draw(CONFIGS[name], r, cell={k.replace("_", "."): v for k, v in cell.items()})
        for r in range(count)
    ]
    return drawn[0]["phi"].values, np.array([each["y"].values for each in drawn])


def draw(figure, name, **options):
    return getattr(plots, figure)(run(name), Figure(), **options)


def xy(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata().T


def starting(ax, words):
    return [line for line in ax.lines if line.get_label().startswith(words)]


def collection(ax, label):
    return next(each for each in ax.collections if each.get_label() == label)


def words(ax):
    """The heading, the legend and the caption."""
    legends = [text for legend in ax.figure.legends for text in legend.get_texts()]
    drawn = " ".join(text.get_text() for text in [*ax.figure.texts, *legends]).replace("\n", " ")
    return f"{drawn} {plots.caption(ax)}"


def ridge_theory(lam):
    """b(λ) and V(λ), literally."""
    phi = data_sets("ridge", 200)[0]
    inverse = np.linalg.inv(SIGMA**2 * lam * np.eye(2) + phi.T @ phi)
    return -(SIGMA**2) * lam * inverse @ THETA, SIGMA**2 * inverse @ phi.T @ phi @ inverse


def error_matrix(lam):
    bias, covariance = ridge_theory(lam)
    return np.outer(bias, bias) + covariance


def ridge_fits(alpha):
    phi, y = data_sets("ridge", 200)
    return np.linalg.solve(alpha * np.eye(2) + phi.T @ phi, phi.T @ y.T).T


def squared_errors(lam):
    return np.sum((ridge_fits(SIGMA**2 * lam) - THETA) ** 2, axis=1)


def test_tradeoff_draws_the_literal_formulas_and_the_real_fits():
    ax = draw("tradeoff", "ridge", metric="mse")
    theory = [ridge_theory(lam) for lam in LAMBDAS]
    np.testing.assert_allclose(xy(ax, "bias², exact"), [LAMBDAS, [b @ b for b, _ in theory]])
    np.testing.assert_allclose(xy(ax, "variance, exact")[1], [np.trace(v) for _, v in theory])
    errors = np.array([squared_errors(lam) for lam in LAMBDAS])
    np.testing.assert_allclose(xy(ax, "error, simulated")[1], errors.mean(axis=1))
    lengths = [np.ptp(bar[:, 1]) for bar in collection(ax, "error, interval").get_segments()]
    np.testing.assert_allclose(lengths, 2 * stats.norm.ppf(0.975) * stats.sem(errors, axis=1), rtol=1e-5)
    assert xy(ax, "error of OLS")[1, 0] == pytest.approx(np.trace(error_matrix(0)))
    assert xy(ax, "least error")[0, 0] == min(LAMBDAS, key=lambda lam: np.trace(error_matrix(lam)))
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "penalty λ")


@pytest.mark.parametrize("along", ["lambda", "alpha", "df"])
def test_the_bound_and_the_threshold_are_converted_to_the_unit_of_the_axis(along):
    ax = draw("tradeoff", "ridge", metric="mse", along=along)
    power = np.linalg.svd(data_sets("ridge", 200)[0], compute_uv=False) ** 2
    threshold = optimize.brentq(
        lambda lam: np.linalg.eigvalsh(error_matrix(0) - error_matrix(lam))[0], 0.3, 100
    )
    for label, lam in (("bound", 2 / 5), ("exact threshold", threshold)):
        alpha = SIGMA**2 * lam
        expected = {"lambda": lam, "alpha": alpha, "df": np.sum(power / (power + alpha))}[along]
        assert starting(ax, label)[0].get_xdata()[0] == pytest.approx(expected)


def test_the_bound_is_not_marked_where_it_does_not_hold():
    white, correlated = draw("tradeoff", "noises")
    assert (white.get_title(), correlated.get_title()) == ("noise: white", "noise: correlated")
    assert starting(white, "bound") and not starting(correlated, "bound")
    assert "the noise is correlated" in words(white)


def test_an_infinite_mean_is_never_a_point_and_a_heavy_tail_has_no_interval():
    ax = draw("tradeoff", "peak", metric="pred_error", along="design.n", estimators="ols")
    assert xy(ax, "error, simulated")[0].tolist() == [30, 60]
    assert xy(ax, "error, heavy tails")[0].tolist() == [9]
    assert [bar[0, 0] for bar in collection(ax, "error, interval").get_segments()] == [30, 60]
    assert [bar[0, 0] for bar in collection(ax, "bias², interval").get_segments()] == [30, 60]  # as in tables
    assert np.isnan(xy(ax, "error, conditional")[1, :3]).all()
    (band,) = (patch for patch in ax.patches if patch.get_label() == "infinite mean")
    assert band.get_x() < 6 and 7 < band.get_x() + band.get_width() < 9
    assert xy(ax, "median error")[0].tolist() == [6, 7, 9]
    n = np.array([9, 30, 60])
    np.testing.assert_allclose(xy(ax, "error, exact")[1, 2:], 0.25 * (1 + 6 / (n - 7)))
    np.testing.assert_allclose(xy(ax, "error, limit")[1, 2:], 0.25 / (1 - 6 / n))
    assert "unreliable mean" in words(ax) and "infinite mean" in words(ax)


def test_a_negative_bias_on_a_log_axis_is_marked_on_the_frame():
    result = run("ridge").copy(deep=True)
    result["estimators/ridge"]["bias2"].values[-2] = -0.01
    ax = plots.tradeoff(result, Figure(), metric="mse", scale="log")
    assert ax.get_ylim()[0] > 0 and 10 not in xy(ax, "bias², simulated")[0]
    assert xy(ax, "bias², below the axis, or not positive")[:, -1].tolist() == [10, 0]


def test_along_a_swept_key_a_path_stands_at_the_value_asked_for_or_at_its_best():
    errors = run("peak")["estimators/ridge"]["pred_error"]
    for at, expected in (({"alpha": 0.4}, errors.sel(alpha=0.5)), (None, errors.min("alpha"))):
        ax = draw("tradeoff", "peak", metric="pred_error", along="design.n", estimators="ridge", at=at)
        n, drawn = xy(ax, "error, simulated")
        np.testing.assert_array_equal(drawn, expected.sel({"design.n": n}))


def test_dominance_draws_the_smallest_eigenvalue_and_the_paired_gain():
    matrix, gain = draw("dominance", "ridge", metric="mse")
    lambdas, drawn = xy(matrix, "smallest eigenvalue")
    assert set(lambdas) > set(LAMBDAS)
    expected = [np.linalg.eigvalsh(error_matrix(0) - error_matrix(lam))[0] for lam in lambdas]
    np.testing.assert_allclose(drawn, expected, atol=1e-10)
    paired = [np.mean(squared_errors(0) - squared_errors(lam)) for lam in LAMBDAS]
    np.testing.assert_allclose(xy(gain, "paired gain, simulated")[1], paired)


def test_agreement_draws_each_p_value_inside_the_bonferroni_band():
    ax = draw("agreement", "ridge", estimators="ridge")
    checks = biasvar.verdicts(run("ridge"))
    bounded = checks.query("estimator == 'ridge' and p_value == 1 and check != 'same_fit'")
    tested = checks.query("estimator == 'ridge' and p_value < 1")
    drawn = np.hstack([line.get_ydata() for line in ax.lines if line.get_marker() != "None"])
    assert len(bounded) and "at most 1 is not drawn" in words(ax)
    np.testing.assert_allclose(np.sort(np.abs(drawn)), np.sort(stats.norm.isf(tested["p_value"] / 2)))
    # same_fit involves no chance, and ridge's one check of the noise has a share for each of its penalties.
    shares = checks.query("check != 'same_fit'")["p_value"].count() + len(LAMBDAS) - 1
    assert -ax.patches[0].get_y() == pytest.approx(stats.norm.isf(0.001 / shares / 2))
    assert not starting(ax, "fail")


def test_agreement_crosses_out_a_false_claim():
    pytest.importorskip("sklearn")
    from sklearn.linear_model import Ridge

    wrong = {
        "kind": "sklearn",
        "class": Ridge,
        "params": {"alpha": 30},
        "claim": {"kind": "ridge", "alpha": 1},
    }
    ax = plots.agreement(
        biasvar.run(RIDGE | {"replicates": 50, "estimators": {"a": wrong}}, jobs=1), Figure()
    )
    failures = [z for line in starting(ax, "fail") for z in line.get_ydata()]
    assert failures and min(np.abs(failures)) > -ax.patches[0].get_y()


def test_dartboard_draws_the_fits_inside_the_chi_squared_ellipse():
    ax = draw("dartboard", "ridge", estimators="ridge", at={"lambda": 1}, darts=50)
    np.testing.assert_allclose(xy(ax, "estimates").T, ridge_fits(SIGMA**2)[:50])
    np.testing.assert_allclose(xy(ax, "mean estimate")[:, 0], ridge_fits(SIGMA**2).mean(axis=0))
    bias, covariance = ridge_theory(1)
    offsets = xy(ax, "theory: 95% normal ellipse").T - THETA - bias
    np.testing.assert_allclose(
        np.vecdot(offsets @ np.linalg.inv(covariance), offsets), stats.chi2.ppf(0.95, 2)
    )


def test_dartboard_names_the_four_classic_cases():
    axes = plots.dartboard(
        biasvar.run("configs/dartboard.yaml", overrides=["replicates=20"], jobs=1), Figure()
    )
    assert [ax.get_title() for ax in axes] == ["low variance", "high variance", "", ""]
    assert [ax.get_ylabel() for ax in axes] == ["low bias", "", "high bias", ""]
    assert "Low bias, high variance: ridge, σ = 1.8, α = 0" in plots.caption(axes)
    spreads = [xy(ax, "estimates").std(axis=1).sum() for ax in axes]
    assert spreads[1] > 2 * spreads[0] and spreads[3] > 2 * spreads[2]


def test_dartboard_draws_no_mean_that_does_not_exist():
    ax = draw("dartboard", "peak", estimators="ols", at={"design.n": 6})
    assert "variance = ∞" in ax.get_title() and "infinite mean" in ax.get_title()
    assert not starting(ax, "mean estimate")


def cubic_fits(x):
    phi, y = data_sets("sine", 40, features_degree=3)
    return np.array([np.polyval(np.polyfit(phi[:, 1], each, 3), x) for each in y])


def test_fits_runs_from_underfit_to_overfit_with_the_curves_of_polyfit():
    axes = draw("fits", "sine", replicates=7)
    assert [ax.get_title() for ax in axes] == ["degree = 1", "degree = 3", "degree = 8"]
    x, truth = xy(axes[1], "truth")
    np.testing.assert_allclose(truth, np.sin(2 * np.pi * x), atol=1e-12)
    curves = np.array(collection(axes[1], "fits").get_segments())[..., 1]
    np.testing.assert_allclose(curves, cubic_fits(x)[:7], atol=1e-9)
    np.testing.assert_allclose(xy(axes[1], "mean")[1], cubic_fits(x).mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(xy(axes[1], "data")[1], data_sets("sine", 40, features_degree=3)[1][0])


def test_pointwise_draws_the_variance_and_the_corrected_bias_of_polyfit():
    ax = draw("pointwise", "sine", at={"features.degree": 3})
    x, variance = xy(ax, "variance, simulated")
    np.testing.assert_allclose(variance, cubic_fits(x).var(axis=0, ddof=1))
    x, bias2 = xy(ax, "bias², simulated")
    misses = cubic_fits(x) - np.sin(2 * np.pi * x)
    np.testing.assert_allclose(bias2, misses.mean(axis=0) ** 2 - stats.sem(misses) ** 2, atol=1e-10)
    x, exact = xy(ax, "variance, exact")
    hat = np.vander(x, 4) @ np.linalg.pinv(np.vander(np.linspace(0, 1, 12), 4))
    np.testing.assert_allclose(exact, 0.09 * np.sum(hat**2, axis=1))


def test_coefficients_draws_each_mean_in_a_band_of_one_deviation():
    ax = draw("coefficients", "ridge", along="alpha", coefs=[1])
    fits = np.array([ridge_fits(SIGMA**2 * lam)[:, 1] for lam in LAMBDAS])
    np.testing.assert_allclose(xy(ax, "θ₂"), [SIGMA**2 * LAMBDAS, fits.mean(axis=1)])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.min() == pytest.approx(np.min(fits.mean(axis=1) - fits.std(axis=1, ddof=1)))
    assert xy(ax, "true θ₂")[1, 0] == -2 and not starting(ax, "θ₁")


def test_filters_draws_the_factors_and_variances_of_the_singular_values():
    factors, variances = draw("filters", "ridge", at={"lambda": [1, 10]})
    s = np.linalg.svd(data_sets("ridge", 200)[0], compute_uv=False)
    kept = s**2 / (s**2 + SIGMA**2 * 10)
    np.testing.assert_allclose(xy(factors, "λ = 10"), [s, kept])
    np.testing.assert_allclose(xy(variances, "λ = 10, exact")[1], (SIGMA * kept / s)[::-1] ** 2)
    np.testing.assert_allclose(xy(variances, "OLS")[1], (SIGMA / s) ** 2)


@pytest.mark.parametrize("t", [0.5, 1000])
def test_constraint_marks_what_a_general_optimiser_finds(t):
    ax = draw("constraint", "ridge", t=t)
    phi, y = data_sets("ridge", 200)
    inside = {"type": "ineq", "fun": lambda theta: t - theta @ theta}
    best = optimize.minimize(
        lambda theta: np.sum((y[0] - phi @ theta) ** 2), [0, 0], constraints=inside, tol=1e-10
    )
    np.testing.assert_allclose(xy(ax, "constrained fit")[:, 0], best.x, atol=1e-4)
    np.testing.assert_allclose(xy(ax, "path").T[[0, -1]], [ridge_fits(0)[0], [0, 0]])
    levels = [np.sum((y[0] - line.get_xydata() @ phi.T) ** 2, axis=1) for line in starting(ax, "contours")]
    assert all(np.ptp(level) < 1e-9 for level in levels)
    assert any(level[0] == pytest.approx(best.fun) for level in levels) == (t < 1)


def test_descent_draws_the_distance_of_a_plain_loop():
    ax = draw("descent", "others")
    phi, y = data_sets("ridge", 200)
    safe = 2 / (1 + np.linalg.norm(phi, 2) ** 2 / SIGMA**2)
    for name, share in (("safe", 0.3), ("unsafe", 1.1)):
        theta, distances = np.zeros((200, 2)), []
        for _ in range(30):
            theta -= share * safe * ((theta @ phi.T - y) @ phi / SIGMA**2 + theta)
            distances.append(np.mean(np.sum((theta - ridge_fits(SIGMA**2)) ** 2, axis=1)))
        drawn = xy(ax, f"{name}, γ/γₘₐₓ = {share}, simulated")[1]
        np.testing.assert_allclose(drawn, np.array(distances)[[0, 4, 29]], rtol=1e-6)


def test_selection_draws_the_choices_of_refitting_without_each_row():
    criterion, choices = draw("selection", "others")
    (phi, y), alphas = data_sets("ridge", 200), np.array([0.01, 0.1, 1, 10, 100])
    errors = np.zeros((200, 5))
    for column, alpha in enumerate(alphas):
        for row in range(12):
            rest = np.delete(phi, row, axis=0)
            fits = np.linalg.solve(alpha * np.eye(2) + rest.T @ rest, rest.T @ np.delete(y, row, axis=1).T)
            errors[:, column] += (y[:, row] - phi[row] @ fits) ** 2 / 12
    np.testing.assert_allclose(
        np.array(collection(criterion, "criterion").get_segments())[..., 1], errors[:20]
    )
    np.testing.assert_allclose(
        choices.patches[0].get_data().values[::2], np.bincount(errors.argmin(axis=1), minlength=5) / 200
    )
    population = np.array([[1, 0.7], [0.7, 1]])
    best = min(alphas, key=lambda alpha: np.trace(population @ error_matrix(alpha / SIGMA**2)))
    assert starting(choices, "best fixed α")[0].get_xdata()[0] == best
    assert criterion.get_ylabel() == "leave-one-out error"


def test_comparison_draws_the_paired_interval_at_the_best_penalty():
    ax = draw("comparison", "ridge", metric="mse")
    best = min(LAMBDAS, key=lambda lam: np.trace(error_matrix(lam)))
    gaps = squared_errors(best) - squared_errors(0)
    assert xy(ax, "ridge")[0, 0] == pytest.approx(gaps.mean())
    interval = ax.collections[1].get_segments()[0][:, 0]
    np.testing.assert_allclose(interval, stats.norm.interval(0.95, gaps.mean(), stats.sem(gaps)), atol=1e-6)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["OLS", f"ridge, λ = {best:g}"]


def test_the_map_of_winners_ties_equal_estimators():
    ax = draw("comparison", "twins", kind="winners")
    tied, worse = (starting(ax, label)[0].get_xydata().tolist() for label in ("tied", "worse"))
    best = xy(ax, "best").T.tolist()
    assert len(tied) == 1 and sorted(best + tied) == [[0, 0], [0, 1], [1, 2]]
    assert sorted(worse) == [[0, 2], [1, 0], [1, 1]]
    assert {"large", "zero"} <= {text.get_text() for text in ax.texts}


def test_comparison_takes_no_difference_from_an_infinite_mean():
    ax = draw("comparison", "peak", at={"design.n": 6})
    assert ax.get_xlabel() == "prediction error"
    assert [text.get_text() for text in ax.texts] == ["infinite mean"] and not starting(ax, "OLS")


def test_losses_draws_the_quantiles_of_the_real_losses():
    ax = draw("losses", "ridge", metric="mse", estimators="ols")
    np.testing.assert_allclose(xy(ax, "5% to 95%")[0], np.quantile(squared_errors(0), [0.05, 0.95]))
    assert xy(ax, "median")[0, 0] == pytest.approx(np.median(squared_errors(0)))
    assert xy(ax, "mean")[0, 0] == pytest.approx(squared_errors(0).mean())


def test_losses_names_the_tails_and_draws_only_means_that_exist():
    ax = draw("losses", "peak", estimators="ols")
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == [
        "n = 6\n(infinite mean)",
        "n = 7\n(infinite mean)",
        "n = 9\n(unreliable mean)",
        "n = 30",
        "n = 60",
    ]
    rows = {
        label: [line.get_ydata()[0] for line in starting(ax, label)]
        for label in ("mean", "unreliable", "median")
    }
    assert rows == {"mean": [3, 4], "unreliable": [2], "median": [0, 1, 2, 3, 4]}
