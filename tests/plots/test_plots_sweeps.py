"""The figures of a whole sweep, and ratios, against fits worked out here from the drawn data sets."""

import functools
import itertools
import re
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from test_plots import RIDGE, collection, run, starting, words, xy

import biasvar
from biasvar import plots
from biasvar._cli import main
from biasvar.plots._saving import suitable

COUNT, SIZES, SIGMAS, ALPHAS = 40, [8, 12, 20], [0.5, 2.0], [0.3, 3.0, 30.0]
THETAS = {"two": np.array([1.0, -2.0]), "three": np.array([0.5, 0.0, 0.5])}
Z = stats.norm.ppf(0.975)


def first_sign(fit, data):
    return float(fit.coef[0] > data.theta0[0])


STUDY = {
    "replicates": COUNT,
    "design": {"kind": "gaussian"},
    "noise": {"sigma": 1},
    "scenarios": {
        name: {"design.dim": len(theta), "truth.theta": theta.tolist()} for name, theta in THETAS.items()
    },
    "sweep": {"design.n": SIZES, "noise.sigma": SIGMAS},
    "estimators": {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": ALPHAS}},
}


@functools.cache
def study(*metrics):
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        return biasvar.run(STUDY | {"metrics": list(metrics)}, jobs=1)


@functools.cache
def data_sets(scenario, n, sigma):
    cell = {"scenario": scenario, "design.n": n, "noise.sigma": sigma}
    drawn = [biasvar.draw(STUDY, r, cell=cell) for r in range(COUNT)]
    return drawn[0]["phi"].values, np.array([each["y"].values for each in drawn])


def misses(alpha, scenario, n, sigma):
    phi, y = data_sets(scenario, n, sigma)
    return np.linalg.solve(phi.T @ phi + alpha * np.eye(phi.shape[1]), phi.T @ y.T).T - THETAS[scenario]


def losses(alpha, *cell):
    return np.sum(misses(alpha, *cell) ** 2, axis=1)


def exact_loss(alpha, scenario, n, sigma):
    phi = data_sets(scenario, n, sigma)[0]
    inverse = np.linalg.inv(phi.T @ phi + alpha * np.eye(phi.shape[1]))
    return np.sum((alpha * inverse @ THETAS[scenario]) ** 2) + sigma**2 * np.sum((inverse @ phi.T) ** 2)


def test_curves_has_a_panel_for_each_other_level_and_a_line_for_each_value_asked_for():
    axes = plots.curves(study(), Figure(), metric="mse", at={"alpha": [0.3, 30]})
    assert [ax.get_title() for ax in axes] == ["two, σ = 0.5", "two, σ = 2", "three, σ = 0.5", "three, σ = 2"]
    for label, alpha in (("OLS", 0), ("ridge, α = 0.3", 0.3), ("ridge, α = 30", 30)):
        each = np.array([losses(alpha, "three", n, 2.0) for n in SIZES])
        np.testing.assert_allclose(xy(axes[3], f"{label}, simulated"), [SIZES, each.mean(axis=1)])
        np.testing.assert_allclose(
            xy(axes[3], f"{label}, exact")[1], [exact_loss(alpha, "three", n, 2.0) for n in SIZES]
        )
        tops = [bar[1, 1] for bar in collection(axes[3], f"{label}, interval").get_segments()]
        np.testing.assert_allclose(tops, each.mean(axis=1) + Z * stats.sem(each, axis=1), rtol=1e-6)


def test_in_curves_a_path_stands_at_its_best_in_each_cell_and_says_so():
    ax = plots.curves(
        study(), Figure(), metric="mse", along="noise.sigma", at={"scenario": "three", "design.n": 8}
    )
    best = [min(exact_loss(alpha, "three", 8, sigma) for alpha in ALPHAS) for sigma in SIGMAS]
    np.testing.assert_allclose(xy(ax, "ridge, best α in each cell, exact"), [SIGMAS, best])
    assert "That choice uses the truth" in words(ax)


def test_curves_of_a_coefficient_skip_the_scenario_that_lacks_it():
    at = {"design.n": 8, "noise.sigma": 2, "alpha": 3}
    ax = plots.curves(study(), Figure(), metric="bias", along="scenario", coefs=2, at=at)
    x, bias = xy(ax, "ridge, α = 3, simulated")
    assert x.round().tolist() == [1] and bias == pytest.approx(misses(3, "three", 8, 2.0)[:, 2].mean())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["two", "three"]
    assert "coefficient of x3" in words(ax)


def test_curves_draws_a_users_metric():
    sweep = {"noise.sigma": SIGMAS, "design.n": [8]}
    result = biasvar.run(STUDY | {"sweep": sweep, "metrics": [first_sign]}, jobs=1)
    ax = plots.curves(result, Figure(), metric="first_sign", at={"scenario": "three"})
    shares = [np.mean(misses(0, "three", 8, sigma)[:, 0] > 0) for sigma in SIGMAS]
    np.testing.assert_allclose(xy(ax, "OLS, simulated")[1], shares)


@pytest.mark.parametrize("figure", ["curves", "nested_loop"])
def test_an_infinite_mean_is_a_star_on_the_frame_and_never_a_value(figure):
    ax = getattr(plots, figure)(run("peak"), Figure())
    assert len(xy(ax, "OLS, infinite mean")[0]) == 2 and "infinite mean" in words(ax)
    drawn = np.concatenate([xy(ax, f"OLS, {kind}")[1] for kind in ("simulated", "heavy tails")])
    errors = run("peak")["estimators/ols"]["pred_error"].sel({"design.n": [9, 30, 60]})
    assert set(drawn[np.isfinite(drawn)]) == set(errors.values)


def test_nested_loop_steps_through_the_cells_with_the_key_asked_for_fastest():
    ax = plots.nested_loop(
        study(), Figure(), metric="mse", along="design.n", at={"scenario": "three", "alpha": 3}
    )
    cells = [("three", n, sigma) for sigma, n in itertools.product(SIGMAS, SIZES)]
    each = np.array([losses(3, *cell) for cell in cells])
    np.testing.assert_allclose(xy(ax, "ridge, α = 3, simulated")[1, ::2], each.mean(axis=1))
    np.testing.assert_allclose(xy(ax, "ridge, α = 3, exact")[1], [exact_loss(3, *cell) for cell in cells])
    band = collection(ax, "ridge, α = 3, interval").get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(np.max(each.mean(axis=1) + Z * stats.sem(each, axis=1)))
    assert [text.get_text() for text in ax.texts] == ["σ: 0.5, 2", "n: 8, 12, 20"]
    ranks = {key: stats.rankdata(xy(ax, key)[1, ::2], "dense").tolist() for key in "σn"}
    assert ranks == {"σ": [1, 1, 1, 2, 2, 2], "n": [1, 2, 3, 1, 2, 3]}
    assert "three" in words(ax) and ax.figure.axes == [ax]


@pytest.mark.parametrize("metrics", [(), ("mse_ratio",)], ids=["worked out", "stored"])
def test_comparison_draws_a_ratio_with_the_delta_methods_interval(metrics):
    cell = ("three", 8, 2.0)
    at = dict(zip(("scenario", "design.n", "noise.sigma"), cell, strict=True))
    ax = plots.comparison(study(*metrics), Figure(), metric="mse_ratio", at=at)
    best = min(ALPHAS, key=lambda alpha: exact_loss(alpha, *cell))
    own, baseline = losses(best, *cell), losses(0, *cell)
    ratio = own.mean() / baseline.mean()
    half_width = Z * stats.sem(own - ratio * baseline) / baseline.mean()
    np.testing.assert_allclose(
        ax.collections[1].get_segments()[0][:, 0], [ratio - half_width, ratio + half_width], 1e-6
    )
    assert xy(ax, "theory")[0, -1] == pytest.approx(exact_loss(best, *cell) / exact_loss(0, *cell))
    assert ax.get_xlabel() == "coefficient error over that of OLS"
    assert any(list(line.get_xdata()) == [1, 1] for line in ax.lines)


def test_no_ratio_is_worked_out_where_fits_failed():
    result = study().copy(deep=True)
    result["estimators/ridge"]["failed"].values[...] = 1
    with pytest.raises(biasvar.InputError, match="Add mse_ratio to the config's metrics"):
        plots.curves(result, Figure(), metric="mse_ratio")


def small(**changes):
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        return biasvar.run(RIDGE | {"replicates": COUNT} | changes, jobs=1)


@pytest.mark.parametrize("figure", [plots.curves, plots.nested_loop])
def test_the_default_is_a_ratio_only_where_the_cells_dwarf_the_estimators_differences(figure):
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": 0.01}}
    for sigmas, label in (([1, 2], "prediction error"), ([1, 100], "prediction error over the baseline's")):
        ax = figure(small(estimators=estimators, sweep={"noise.sigma": sigmas}), Figure())
        assert " ".join(ax.get_ylabel().split()) == label


def test_a_sweep_whose_curves_would_merge_keeps_its_map_of_winners():
    estimators = {name: {"kind": "ridge", "alpha": alpha} for name, alpha in (("weak", 1), ("strong", 1.1))}
    result = small(estimators=estimators, sweep={"noise.sigma": [1, 100]})
    assert "comparison" in suitable(result)
    titles = [ax.get_title() for ax in plots.comparison(result, Figure())]
    assert titles == ["σ = 1", "σ = 100", "least prediction error in each cell"]


def test_one_fit_with_several_intervals_is_not_compared_by_its_rounding_error():
    estimators = {kind: {"kind": "ols", "interval": kind} for kind in ("classical", "hc0", "hc3")}
    result = small(estimators=estimators, sweep={"design.n": [10, 12, 14, 16, 18], "noise.sigma": [1, 2]})
    assert not {"comparison", "curves", "nested_loop", "tradeoff", "dartboard"} & set(suitable(result))
    assert "coverage" in suitable(result)
    result["estimators/hc3"]["pred_error_diff"].values[:] = 1e-17
    ax = plots.comparison(result, Figure(), kind="intervals")[0]
    assert list(xy(ax, "hc3, simulated")[1]) == [0] * 5


def test_the_best_of_those_that_fit_on_a_slide_is_not_marked_as_the_best():
    estimators = {f"r{at}": {"kind": "ridge", "alpha": 10.0 ** (6 - at / 4)} for at in range(10)}
    result = small(estimators=estimators | {"ols": {"kind": "ols"}}, noise={"sigma": 0.01})
    with plots.style("slides"):
        ax = plots.comparison(result, Figure())
    assert [starting(ax, name)[0].get_marker() for name in estimators] == ["o"] * 10


@pytest.mark.parametrize("figure", [plots.curves, plots.nested_loop])
def test_a_divergent_fit_does_not_push_the_others_off_the_axis(figure):
    wild = {"kind": "gradient_descent", "steps": 40, "step_fraction": 3}
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": 1}, "wild": wild}
    result = small(estimators=estimators, sweep={"design.n": [10, 20]})
    ax = figure(result, Figure(), metric="mse")
    low, high = ax.get_ylim()
    assert low < result["estimators/ols"]["mse"].min() and result["estimators/ols"]["mse"].max() < high < 1e3
    assert len(starting(ax, "wild, steps = 40, above")[0].get_xdata()) == 2


def test_a_figure_says_when_every_fit_failed():
    pytest.importorskip("sklearn")
    broken = {"kind": "sklearn", "class": "sklearn.linear_model.LogisticRegression"}
    ax = plots.tradeoff(small(estimators={"broken": broken}), Figure())
    assert "every fit failed" in words(ax) and "over the rest" not in words(ax)


def test_metrics_draws_cells_that_are_alike_once():
    at = {"scenario": "two", "design.n": 8}
    axes = plots.metrics(study("nonzero"), Figure(), metric=["nonzero", "mse", "nonzero"], at=at)
    assert [(ax.get_title(), ax.get_ylabel()) for ax in axes] == [
        ("σ = 0.5 or σ = 2", "nonzero coefficients"),
        ("σ = 0.5", "coefficient error"),
        ("σ = 2", ""),
    ]


def test_two_units_of_path_with_one_label_do_not_share_an_axis():
    paths = {"a": {"kind": "ridge", "alpha": [1, 2]}, "b": {"kind": "ridge", "lambda": [3, 4]}}
    labels = {"alpha": "penalty", "lambda": "penalty"}
    result = biasvar.run(RIDGE | {"replicates": 20, "estimators": paths, "labels": labels}, jobs=1)
    first, second = plots.metrics(result, Figure(), metric="mse")
    assert (xy(first, "a, exact")[0].tolist(), xy(second, "b, exact")[0].tolist()) == ([1, 2], [3, 4])
    with pytest.raises(biasvar.InputError, match="mse_ratio needs a baseline"):
        plots.comparison(result, Figure(), metric="mse_ratio")


def test_selection_compares_many_rules_by_their_choices_alone():
    rules = {rule: {"kind": "tuned_ridge", "by": rule} for rule in ("hk", "hkb", "lw", "gcv", "loo")}
    config = {"replicates": 20, "design": {"kind": "gaussian", "n": 12, "dim": 2}, "truth": {"theta": [1, 1]}}
    axes = plots.selection(
        biasvar.run(config | {"noise": {"sigma": 1}, "estimators": rules}, jobs=1), Figure()
    )
    assert [ax.get_title() for ax in axes] == list(rules) and axes[0].get_ylabel() == "share of choices"


@pytest.mark.parametrize(
    ("figure", "options", "message"),
    [
        ("curves", {"along": "alpha"}, "alpha is a path. Choose from: scenario, design.n, noise.sigma"),
        ("curves", {"along": "n"}, "no swept key or path 'n'"),
        ("curves", {"metric": "risk"}, "no metric 'risk'"),
        ("curves", {"metric": "covariance"}, "which this figure cannot show"),
        ("curves", {"metric": "mse", "coefs": 0}, "Leave coefs out"),
        ("nested_loop", {"metric": "bias", "coefs": 3}, "Choose from: 0, 1, 2"),
        ("nested_loop", {"at": {"scenario": "two", "design.n": 8, "noise.sigma": 2}}, "two or more cells"),
        ("comparison", {"metric": "bias"}, "Use the figure curves or metrics"),
    ],
)
def test_a_bad_option_is_refused_with_the_fix(figure, options, message):
    with pytest.raises(biasvar.InputError, match=re.escape(message)):
        getattr(plots, figure)(study(), Figure(), **options)


def test_plot_takes_a_metric_an_axis_and_a_style(tmp_path, capsys):
    biasvar.run(STUDY | {"sweep": {"design.n": SIZES}}, output=tmp_path, figures=False, jobs=1)

    def plot(*options):
        return main(["plot", str(tmp_path), "--format", "svg", *options])

    assert plot("--metric", "bias2", "--along", "scenario", "--style", "slides") == 0
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"curves", "comparison", "nested_loop"}
    drawn = (tmp_path / "figures/curves.svg").read_text(encoding="utf-8")
    assert (
        'width="960pt" height="540pt"' in drawn
        and "<!-- bias² of the coefficients -->" in drawn
        and "<!-- scenario -->" in drawn
    )
    assert plot("--figure", "agreement", "--metric", "mse") == plot("--metric", "risk") == 2
    errors = capsys.readouterr().err
    assert "--metric does not apply to agreement" in errors and "no metric 'risk'" in errors


def test_an_estimator_keeps_its_colour_from_figure_to_figure():
    rules = {"ols": {"kind": "ols"}} | {f"ridge_{k}": {"kind": "ridge", "alpha": k} for k in (1, 2)}
    result = biasvar.run(STUDY | {"estimators": rules}, jobs=1)

    def colour(draw, **options):
        ax = Figure().subplots()
        draw(result, ax, along="design.n", at={"scenario": "two", "noise.sigma": 2}, **options)
        (only,) = {line.get_color() for line in ax.lines if line.get_label().startswith("ridge_2")}
        return only

    assert colour(plots.curves) == colour(plots.comparison) == colour(plots.curves, estimators="ridge_2")


def test_a_slide_without_room_for_each_path_shows_each_estimators_best_fit():
    result = biasvar.run(
        {
            "replicates": COUNT,
            "design": {"kind": "uniform", "n": 30},
            "features": {"kind": "polynomial", "degree": 5},
            "truth": {"function": "sin(2*pi*x)"},
            "noise": {"sigma": 0.3},
            "estimators": {
                "near": {"kind": "knn", "neighbors": [1, 4, 20]},
                "ridge": {"kind": "ridge", "alpha": [1e-9, 1e-4, 30]},
            },
        },
        jobs=1,
    )
    with plots.style("slides"):
        plots.fits(result, figure := Figure())
    titles = [" ".join(ax.get_title(side) for side in ("left", "center")) for ax in figure.axes]
    best = int(result["estimators/near/pred_error_conditional"].idxmin())
    assert len(titles) == 2 and f"k = {best}" in titles[0] and "ridge" in titles[1] and "30" not in titles[1]
