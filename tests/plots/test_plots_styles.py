"""The styles, a user's rcParams on their own Axes, labels, and what goes into a file."""

import functools
import io
import itertools
import pickle
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgba
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image
from test_plots import RIDGE, collection, run, starting, words

import biasvar
from biasvar import plots
from biasvar._text.names import FIGURES
from biasvar.plots._saving import render

LONG = "Ridge regression with the penalty that was fixed before the data were seen, variant {}"
SOURCES = dict.fromkeys(FIGURES, "ridge") | {
    **dict.fromkeys(("fits", "pointwise", "training"), "sine"),
    **dict.fromkeys(("descent", "iterates", "selection", "comparison"), "others"),
    **dict.fromkeys(("curves", "nested_loop", "losses"), "peak"),
    **dict.fromkeys(("coverage", "zipper"), "intervals"),
    "trace": "assessment",
    "optimism": "scored",
    "calibration": "binary",
}
CHANGES = {
    "binary": {"family": "binomial", "noise": None, "estimators": {"ridge": {"kind": "ridge", "alpha": 1}}},
    "scored": {"estimators": {"cp": {"kind": "ridge", "tune": {"by": "cp", "rule": "none"}}}},
    "intervals": {"estimators": {"ridge": {"kind": "ridge", "lambda": [0.1, 1], "interval": "classical"}}},
    "long": {
        "estimators": {f"r{at}": {"kind": "ridge", "alpha": at, "label": LONG.format(at)} for at in range(6)}
    },
    "wide numbers": {
        "truth": {"theta": [-2e5, 1e5]},
        "noise": {"sigma": 1e5},
        "design": {"kind": "gaussian", "n": 10, "dim": 2},
        "sweep": {"design.n": [10, 12, 14]},
        "estimators": {"ols": {"kind": "ols", "interval": "classical"}},
    },
    "long titles": {
        "scenarios": {"a": {"design.n": 10}, "b": {"design.n": 14}},
        "labels": {
            "a": "A few rows of correlated inputs, σ = 1",
            "b": "More rows of correlated inputs with σ = 11",
        },
        "estimators": {
            f"r{at}": {"kind": "ridge", "alpha": at, "label": f"Kibria's rule {at}"} for at in range(3)
        },
    },
    "tall formula": {
        "scenarios": {f"A long name for the scenario of {n} rows": {"design.n": n} for n in (10, 12, 14)},
        "sweep": {"noise.sigma": [1, 2]},
        "labels": {"noise.sigma": "noise level"},
        "estimators": {
            "ols": {"kind": "ols", "interval": "classical"},
            "ridge": {
                "kind": "ridge",
                "alpha": 1,
                "label": {"tex": r"\frac{\sum_{i=1}^n a_i}{\sum_{i=1}^n b_i}"},
            },
        },
    },
    "labelled": {
        "title": "From $5 to $10",
        "estimators": {
            "ols": {"kind": "ols", "label": "50% of $x$ & y_1"},
            "ridge": {"kind": "ridge", "lambda": [0.1, 1], "label": {"tex": r"\hat\theta_\lambda"}},
        },
        "scenarios": {"a": {"design.n": 10}, "b": {"design.n": 14}},
        "sweep": {"noise.sigma": [1, 2]},
        "labels": {
            "noise.sigma": {"tex": r"\sigma_e"},
            "lambda": "shrinkage",
            "mse": "Risk",
            "a": "$few$ rows",
        },
    },
}


@functools.cache
def result_of(name):
    if name == "assessment":
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "y"])
        return biasvar.assess(table, response="y", jobs=1).result
    if name not in CHANGES:
        return run(name)
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        return biasvar.run(RIDGE, overrides={"replicates": 30} | CHANGES[name], jobs=1)


def page(**options):
    figure = Figure(**options)
    FigureCanvasAgg(figure)
    return figure


def tick_labels(axis):
    """Those in view: a locator also gives a tick beyond each end, which is not drawn."""
    low, high = sorted(axis.get_view_interval())
    labels = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
    return [label for place, label in labels if low <= place <= high]


def texts(figure):
    """Those that are drawn."""
    figure.draw_without_rendering()
    ticks = {text for ax in figure.axes for axis in (ax.xaxis, ax.yaxis) for text in axis.findobj(Text)}
    shown = [ax.xaxis.label for ax in figure.axes] + [ax.yaxis.label for ax in figure.axes]
    shown += [text for ax in figure.axes for axis in (ax.xaxis, ax.yaxis) for text in tick_labels(axis)]
    shown += [text for text in figure.findobj(Text) if text not in ticks]
    return [text for text in shown if text.get_visible() and text.get_text()]


def overlapping(items):
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in items]
    return [(a, b) for (a, first), (b, second) in itertools.combinations(boxes, 2) if first.overlaps(second)]


@pytest.mark.parametrize("name", FIGURES)
def test_on_a_slide_all_type_is_large_and_none_overlaps_or_is_cut_off(name):
    before = dict(matplotlib.rcParams.copy())
    with plots.style("slides"):
        getattr(plots, name)(result_of(SOURCES[name]), figure := page(dpi=50))
        shown = texts(figure)
        assert not overlapping(shown)
        boxes = [text.get_window_extent() for text in shown]
    assert dict(matplotlib.rcParams.copy()) == before
    assert figure.get_size_inches() == pytest.approx([40 / 3, 7.5])
    assert min(text.get_fontsize() for text in shown) >= 16
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.get_points())


@pytest.mark.parametrize("style", ["paper", "slides"])
@pytest.mark.parametrize(("name", "source"), [("zipper", "wide numbers"), ("comparison", "long titles")])
def test_long_numbers_and_titles_neither_touch_nor_leave_the_page(name, source, style):
    with plots.style(style):
        getattr(plots, name)(result_of(source), figure := page(dpi=150))
        figure.set_layout_engine(None)  # as for a file
        upright = {label for ax in figure.axes for label in ax.get_yticklabels()}
        shown = [text for text in texts(figure) if text not in upright]
        assert not overlapping(shown)
        assert all(
            figure.bbox.padded(-5).contains(*corner)
            for text in shown
            for corner in text.get_window_extent().get_points()
        )


def test_the_labels_of_square_panels_stay_clear_of_each_other():
    at = {"lambda": [0.01, 1, 100]}
    axes = plots.dartboard(run("noises"), figure := page(), estimators="ridge", at=at)
    figure.draw_without_rendering()
    boxes = [ax.get_tightbbox().padded(0.04 * figure.dpi) for ax in axes]
    assert len(axes) == 6 and not any(
        upper.overlaps(lower) for upper, lower in zip(boxes, boxes[3:], strict=False)
    )


def test_a_tall_formula_leaves_the_titles_on_the_page():
    plots.curves(result_of("tall formula"), figure := page(), metric="coverage", along="scenario")
    figure.set_layout_engine(None)
    figure.draw_without_rendering()
    assert all(ax.title.get_window_extent().x1 < figure.bbox.x1 for ax in figure.axes)


def test_a_tall_title_on_a_users_axes_stays_on_the_page():
    ax = plots.comparison(
        result_of("long titles"), page(figsize=(2.5, 4)).add_subplot(), at={"scenario": "b"}
    )
    assert ax.get_title().count("\n") > 1
    assert ax.title.get_window_extent().y1 <= ax.figure.bbox.y1 + 1


def test_a_figure_can_be_pickled_with_its_ticks():
    plots.tradeoff(run("ridge"), figure := page())
    copy = pickle.loads(pickle.dumps(figure))
    assert {"10⁻²", "10²"} <= {text.get_text() for text in texts(copy)}


def test_an_unknown_style_is_refused():
    with pytest.raises(biasvar.InputError, match="Choose from: paper, slides"):
        plots.style("poster")


def test_our_own_figure_keeps_its_style_when_it_is_drawn_under_another():
    with matplotlib.rc_context({"font.size": 30, "xtick.labelsize": 30, "text.usetex": True}):
        plots.tradeoff(run("ridge"), figure := page())
        assert {(text.get_fontsize(), text.get_usetex()) for text in texts(figure)} == {
            (size, False) for size in (7, 8)
        }


@pytest.mark.parametrize("name", FIGURES)
def test_on_a_users_axes_lines_markers_and_the_legend_follow_the_rcparams(name):
    def sizes(factor):
        settings = {
            "lines.linewidth": 2 * factor,
            "lines.markersize": 4 * factor,
            "legend.fontsize": 6 * factor,
        }
        with matplotlib.rc_context(settings):
            ax = getattr(plots, name)(result_of(SOURCES[name]), page().add_subplot())
        lines = [*ax.lines, *ax.get_legend().get_lines()]
        assert {text.get_fontsize() for text in ax.get_legend().get_texts()} == {6 * factor}
        widths = [np.max(each.get_linewidth()) for each in (*lines, *ax.collections, *ax.patches)]
        return np.array([*widths, *(line.get_markersize() for line in lines)])

    np.testing.assert_allclose(sizes(2), 2 * sizes(1))


def test_a_curve_has_the_users_width_with_theory_or_without():
    with matplotlib.rc_context({"lines.linewidth": 4}):
        ax = plots.curves(run("peak"), page().add_subplot(), metric="pred_error_median")
        other = plots.tradeoff(run("ridge"), page().add_subplot())
    assert (
        starting(ax, "OLS, joined")[0].get_linewidth()
        == starting(other, "error, exact")[0].get_linewidth()
        == 4
    )


@pytest.mark.parametrize("style", ["seaborn-v0_8-talk", "dark_background", "ggplot"])
def test_fits_shows_its_data_and_its_legend_has_the_colours_of_its_lines(style):
    with matplotlib.style.context(style):
        ax = plots.fits(run("sine"), page().add_subplot())
    (data,) = starting(ax, "data")
    assert data.get_markeredgewidth() > 0.5 and to_hex(data.get_markeredgecolor()) != to_hex(
        ax.get_facecolor()
    )
    lines = [starting(ax, label)[0] for label in ("truth", "data", "first fit", "mean")]
    colours = [to_rgba(line.get_color(), line.get_alpha()) for line in lines]
    colours.insert(3, collection(ax, "fits").get_color()[0])
    in_legend = [to_rgba(line.get_color(), line.get_alpha()) for line in ax.get_legend().get_lines()]
    np.testing.assert_allclose(in_legend, colours)
    assert len({to_hex(colour) for colour in [*colours[1:], ax.get_facecolor()]}) == 5


def test_a_users_own_artists_are_left_alone():
    with matplotlib.rc_context({"lines.linewidth": 4, "axes.titlelocation": "left"}):
        ax = page().add_subplot()
        (line,), text = ax.plot([1, 2], lw=1), ax.text(1, 1, r"$\mathbf{1}$")
        plots.tradeoff(run("ridge"), ax)
    assert (line.get_linewidth(), text.get_text(), text.get_parse_math()) == (1, r"$\mathbf{1}$", True)
    assert (ax.get_title("left"), ax.get_title()) == ("ridge", "")


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("latex") and shutil.which("dvipng")), reason="needs LaTeX")
@pytest.mark.parametrize(("name", "source"), [("dominance", "ridge"), ("nested_loop", "labelled")])
def test_latex_sets_all_text_where_the_rcparams_ask_for_it(name, source):
    with matplotlib.rc_context({"text.usetex": True}):
        getattr(plots, name)(result_of(source), (figure := page()).add_subplot())
        assert all(text.get_usetex() for text in texts(figure))
    if source == "labelled":
        assert r"50\% of \$x\$ \& y\_1" in [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("own_axes", [False, True])
def test_long_labels_neither_overlap_nor_come_out_alike(own_axes):
    figure = page()
    ax = plots.comparison(result_of("long"), figure.add_subplot() if own_axes else figure)
    assert not overlapping(texts(figure))
    assert [label.get_text().split(", α")[0][-1] for label in ax.get_yticklabels()] == list("012345")
    assert all(label.get_window_extent().x0 >= 0 for label in ax.get_yticklabels())


def test_labels_reach_a_figure_and_only_tex_is_mathematics():
    axes = plots.curves(result_of("labelled"), figure := page(), metric="mse", at={"lambda": 1})
    parsed = {text.get_text(): text.get_parse_math() for text in texts(figure)}
    assert parsed[r"$\sigma_e$"] and parsed[r"$\hat\theta_\lambda$, shrinkage = 1"]
    assert not any(parsed[text] for text in ("From $5 to $10", "50% of $x$ & y_1", "$few$ rows"))
    assert axes[0].get_ylabel() == "Risk"
    ax = plots.tradeoff(
        result_of("labelled"), page(), at={"scenario": "a", "noise.sigma": 2}, metric="mse", along="lambda"
    )
    assert ax.get_xlabel() == "shrinkage" and r"\$few\$ rows, $\sigma_e$ = 2" in words(ax)


def test_a_narrow_title_never_breaks_inside_a_number():
    ax = plots.dartboard(
        run("ridge"), page(figsize=(1, 4)).add_subplot(), estimators="ridge", at={"lambda": 0.01}
    )
    assert "0.01" in ax.get_title().split() or "0.01," in ax.get_title().split()


def test_a_png_has_the_resolution_asked_for():
    image = Image.open(io.BytesIO(render(run("ridge"), "dominance", "png", dpi=50)))
    assert image.info["dpi"] == pytest.approx((50, 50), abs=0.02) and image.width == 7 * 50


def test_styles_that_end_out_of_order_in_two_threads_leave_the_rcparams_as_they_were():
    before = dict(matplotlib.rcParams.copy())
    first, second = plots.style("paper"), plots.style("slides")
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
    assert dict(matplotlib.rcParams.copy()) == before


def test_figures_saved_by_two_threads_at_once_are_those_of_one_thread():
    before, result, styles = dict(matplotlib.rcParams.copy()), run("ridge"), ["paper", "slides"]

    def saved(style):
        return render(result, "constraint", "svg", style=style)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(saved, styles)) == list(map(saved, styles))
    assert dict(matplotlib.rcParams.copy()) == before
