"""The smoothers in figures and in the report's slider."""

import functools

import numpy as np
import pytest
from matplotlib.figure import Figure

import biasvar
from biasvar import plots
from biasvar._report import slider

N, SIGMA, DEGREES, COUNTS = 20, 0.3, [0, 1, 2, 4, 6], np.array([1, 2, 5, 10, 20])
KEY = "estimators.polynomial.features.degree"
STUDY = {
    "replicates": 20,
    "design": {"kind": "uniform", "n": N},
    "truth": {"function": "sin(2*pi*x)"},
    "noise": {"sigma": SIGMA},
    "test": "train",
    "estimators": {
        "knn": {"kind": "knn", "neighbors": COUNTS.tolist()},
        "spline": {"kind": "smoothing_spline", "df": [2, 3, 5, 9]},
        "polynomial": {"kind": "ols", "features": {"kind": "polynomial", "degree": 1}},
    },
    "sweep": {KEY: DEGREES},
}


@functools.cache
def compared():
    return biasvar.run(STUDY, jobs=1)


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


@pytest.mark.parametrize("along", ["df", None])
def test_unlike_methods_share_an_axis_of_their_traces(along):
    drawn = lines(plots.tradeoff(compared(), Figure(), along=along))
    traces = {"knn": N / COUNTS[::-1], "spline": [2, 3, 5, 9], "polynomial": np.add(DEGREES, 1)}
    for name, trace in traces.items():
        np.testing.assert_allclose(drawn[f"{name}, exact"][:, 0], trace)
    # At the training rows, both have the variance σ²·tr S/n.
    for name in ("knn", "polynomial"):
        np.testing.assert_allclose(drawn[f"{name}, variance"][:, 1], SIGMA**2 * traces[name] / N)


def test_the_common_axis_serves_random_designs_and_says_what_it_leaves_out():
    estimators = STUDY["estimators"] | {"tuned": {"kind": "tuned_ridge", "by": "hkb"}}
    changes = {
        "design": STUDY["design"] | {"sampling": "random"},
        "test": {"size": 10},
        "estimators": estimators,
    }
    result = biasvar.run(STUDY | changes | {"sweep": {"noise.sigma": [0.1, 1]}}, jobs=1)
    axes = plots.tradeoff(result, Figure(), along="df")
    assert [ax.get_title() for ax in axes] == ["σ = 0.1", "σ = 1"]
    np.testing.assert_allclose(lines(axes[0])["knn, simulated"][:, 0], N / COUNTS[::-1])
    np.testing.assert_allclose(lines(axes[0])["polynomial, simulated"][:, 0], [2])
    assert "no known smoother matrix: tuned" in plots.caption(axes)


def test_fits_and_pointwise_show_three_stages_of_each_method():
    titles = [ax.get_title() for ax in plots.fits(compared(), Figure())]
    assert titles[0::3] == ["knn, k = 20", "spline, df = 2", "polynomial, degree = 0"]
    assert titles[2::3] == ["knn, k = 1", "spline, df = 9", "polynomial, degree = 6"]
    stiffest = plots.pointwise(compared(), Figure())[0]
    np.testing.assert_allclose(lines(stiffest)["variance, exact"][:, 1], SIGMA**2 / N)


def test_the_slider_has_one_view_of_each_method():
    views, _ = slider.views(compared())
    assert [view.name.plain for view in views] == ["knn", "spline", "polynomial"]
    assert [len(view.stops) for view in views] == [len(COUNTS), 4, len(DEGREES)]
    assert all(view.panels[1].title.plain.endswith("exact") for view in views)
