"""What all figures share: their files, their layout, users' text, refusals and awkward results."""

import functools
import re
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from test_plots import RIDGE, run, words

import biasvar
from biasvar import plots
from biasvar._text.names import FIGURES, FORMATS
from biasvar.plots._saving import figure_files, render, suitable

ROOT = Path(__file__).parents[2]
TITLE, LABEL, LEVEL = "$5 to $10", r"_x $\frac{$", "$a^$"
AWKWARD = {
    "text": {
        "title": TITLE,
        "estimators": {
            "ols": {"kind": "ols", "label": r"$\bad$"},
            "ridge": {"kind": "ridge", "lambda": [0, 1, 1e12], "label": LABEL},
        },
        "sweep": {"noise": {LEVEL: {"sigma": 1}, "_b": {"sigma": 2}}},
    },
    "one estimator": {"replicates": 2, "estimators": {"ols": {"kind": "ols"}}},
    "overflow": {
        "estimators": {"a": {"kind": "gradient_descent", "steps": [0, 9, 5000], "step_fraction": 3}}
    },
    "nothing stored": {"truth": {"theta": [0, 0]}, "store": {"samples": 0, "covariance": False}},
    "ragged": {
        "design": {"kind": "gaussian", "n": 8},
        "truth": {"theta": "equal"},
        "estimators": {"ridge": {"kind": "ridge"}},
        "sweep": {"design.dim": [1, 12]},
    },
    "mixed kinds": {
        "sweep": {
            "estimators.ridge": {
                "path": {"kind": "ridge", "df": [0.5, 1]},
                "rule": {"kind": "tuned_ridge", "by": "evidence"},
            }
        }
    },
}


@functools.cache
def awkward(name):
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        return biasvar.run(RIDGE | {"replicates": 20} | AWKWARD[name], jobs=1)


def test_the_public_names_are_the_figures_and_the_manual_lists_each():
    listed = re.findall(r"`(\w+)`(?=, `| \|$)", (ROOT / "docs/figures.md").read_text(encoding="utf-8"), re.M)
    assert sorted({*plots.__all__} - {"style", "caption"}) == sorted(FIGURES) == sorted(listed)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ridge", "tradeoff dominance agreement dartboard coefficients constraint"),
        ("sine", "tradeoff agreement fits pointwise training"),
        ("peak", "tradeoff agreement comparison losses"),
    ],
)
def test_the_figures_that_suit(name, expected):
    assert suitable(run(name)) == expected.split()


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.slow
def test_an_awkward_result_is_drawn_or_refused_with_what_it_needs(name):
    result, refused = awkward(name), []
    for figure in FIGURES:
        try:
            assert render(result, figure, "png", dpi=20).startswith(b"\x89PNG")
        except biasvar.InputError as error:
            assert str(error).startswith(f"{figure} needs")
            refused.append(figure)
    assert "tradeoff" not in refused and not set(refused) & set(suitable(result))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.slow
def test_the_bytes_depend_on_the_result_alone(format, monkeypatch):
    first = render(run("twins"), "comparison", format)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"font.size": 20, "text.usetex": True, "savefig.bbox": "tight"}):
        before = dict(matplotlib.rcParams.copy())
        assert render(run("twins"), "comparison", format) == first
        assert dict(matplotlib.rcParams.copy()) == before


def test_users_text_is_shown_as_written():
    axes = plots.comparison(awkward("text"), figure := Figure())
    figure.draw_without_rendering()
    assert TITLE in words(axes[0]) and LABEL in words(axes[0])
    assert [label.get_text() for label in axes[0].get_xticklabels()] == [LEVEL, "_b"]
    written = [text for text in figure.findobj(matplotlib.text.Text) if "$" in text.get_text()]
    assert len(written) > 4 and not any(text.get_parse_math() for text in written)


def test_a_character_that_no_font_has_gives_one_warning():
    result = run("ridge").copy()
    result.attrs["title"] = "\U0010fff0\U0010fff1 \x07"
    with pytest.warns(biasvar.BiasvarWarning, match="no installed font") as caught:
        assert rb"\x07" in render(result, "constraint", "svg")
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("figure", "name"), [("tradeoff", "peak"), ("constraint", "ridge"), ("comparison", "others")]
)
def test_the_legend_and_heading_are_on_the_page_and_off_the_panels(figure, name):
    page = Figure()
    FigureCanvasAgg(page)
    axes = np.ravel(getattr(plots, figure)(run(name), page))
    page.draw_without_rendering()
    assert page.get_figwidth() <= 7
    assert all(page.bbox.contains(*ax.title.get_window_extent().max) for ax in axes if ax.get_title())
    for box in (each.get_window_extent() for each in (*page.legends, *page.texts)):
        assert page.bbox.contains(*box.min) and page.bbox.contains(*box.max)
        assert not any(box.overlaps(ax.get_tightbbox()) for ax in axes)


def test_given_axes_get_the_first_panels_with_the_legend_below():
    ax = Figure().add_subplot()
    assert plots.tradeoff(run("noises"), ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_title() == "ridge, noise: white" and ax.figure.axes == [ax]
    legend = ax.get_legend().get_window_extent()
    assert legend.y0 >= 0 and legend.y1 <= ax.xaxis.label.get_window_extent().y0


def test_without_axes_there_is_a_pyplot_figure():
    import matplotlib.pyplot as plt

    axes = plots.dominance(run("ridge"))
    assert axes.shape == (2,) and axes[0].figure is plt.gcf()
    plt.close("all")


def test_a_large_sweep_is_thinned_and_says_so():
    sweep = {"noise.sigma": {"linear": [1, 12], "num": 12}}
    result = biasvar.run(RIDGE | {"replicates": 10, "sweep": sweep}, jobs=1)
    axes = plots.tradeoff(result, Figure())
    assert [ax.get_title() for ax in axes[[0, -1]]] == ["σ = 1", "σ = 12"]
    assert f"Showing {len(axes)} of 12 cells" in words(axes[0])
    picked = plots.tradeoff(result, Figure(), at={"noise.sigma": [3, 2]})
    assert [ax.get_title() for ax in picked] == ["σ = 3", "σ = 2"] and "Showing" not in words(picked[0])


@pytest.mark.parametrize(
    ("figure", "options", "message"),
    [
        ("tradeoff", {"estimators": "rigde"}, "Choose from: ols, ridge"),
        ("tradeoff", {"at": {"noise": "pink"}}, "Choose from: white, correlated"),
        ("tradeoff", {"at": {"sigma": 1}}, "no swept key or path 'sigma'"),
        ("tradeoff", {"along": "noise", "at": {"noise": "white"}}, "both the axis and in at"),
        ("tradeoff", {"metric": "bias2"}, "Choose from: mse, pred_error"),
        ("dartboard", {"coefs": (0, 2)}, "counted from 0"),
        ("coefficients", {"coefs": [5]}, "from 0 to 1"),
        ("constraint", {"t": -1}, "positive limit"),
        ("comparison", {"at": {"lambda": 1}}, "at its best value"),
    ],
)
def test_a_bad_option_is_refused_with_the_fix(figure, options, message):
    with pytest.raises(biasvar.InputError, match=re.escape(message)):
        getattr(plots, figure)(run("noises"), Figure(), **options)


def test_files_are_named_after_figures():
    files = figure_files(awkward("one estimator"), formats=["svg"])
    assert list(files) == ["figures/tradeoff.svg", "figures/agreement.svg", "figures/dartboard.svg"]
