"""The report's methods and page, read back from the files."""

import html
import re

import numpy as np
import pytest
from oracles import run

import biasvar
from biasvar import InputError
from biasvar._report.methods import methods

AWKWARD = r"[$5 & <b>50%</b>] a_b|c *x* \input{no} #1 ~^ é λ 中 -- `"


def written(result, folder):
    return [path.read_text(encoding="utf-8") for path in biasvar.report(result, folder, figures=[])]


@pytest.fixture(scope="module")
def awkward():
    estimators = {
        "ols": {"kind": "ols", "label": AWKWARD},
        "ridge": {"kind": "ridge", "alpha": [0.1, 1], "label": AWKWARD},
    }
    sweep = {"noise": {AWKWARD: {"sigma": 1e-6}, "t": {"sigma": 1, "kind": "student", "df": 3}}}
    return run(title=AWKWARD, replicates=200, estimators=estimators, sweep=sweep)


def test_the_page_is_whole_in_order_and_the_same_each_time(tmp_path):
    result = run(title="Mine")
    paths = biasvar.report(result, tmp_path / "new" / "folder", figures=["tradeoff"])
    assert [path.name for path in paths] == ["report.html", "tables.tex", "tables.md"]
    page = paths[0].read_text(encoding="utf-8")
    sections = ["verdict", "explore", "figures", "tables", "methods", "config", "versions"]
    assert re.findall(r'<section id="(\w+)"', page) == sections
    assert re.findall(r'href="(.*?)"', page) == [f"#{name}" for name in sections[1:]]
    assert {link[:26] for link in re.findall(r'src="(.*?)"', page)} == {"data:image/svg+xml;base64,"}
    assert f"numpy {np.__version__}" in page
    (tmp_path / "again.yaml").write_text(
        html.unescape(re.findall("<pre>(.*?)</pre>", page, re.S)[0]), encoding="utf-8"
    )
    again = biasvar.report(biasvar.run(tmp_path / "again.yaml", jobs=1), tmp_path, figures=["tradeoff"])
    assert again[0].read_text(encoding="utf-8") == page


def test_a_failure_is_named_before_anything_else(tmp_path):
    wrong = {
        "kind": "sklearn",
        "class": "sklearn.linear_model.Ridge",
        "params": {"alpha": 30, "fit_intercept": False},
    }
    result = run(replicates=100, estimators={"mine": wrong | {"claim": {"kind": "ridge", "alpha": 1}}})
    verdict = written(result, tmp_path)[0].partition("</section>")[0]
    assert "Verdict: FAIL" in verdict
    assert "Do not rely on the numbers of mine." in verdict


def test_users_text_stays_text_in_the_page(tmp_path, awkward):
    page = written(awkward, tmp_path)[0]
    assert "<b>" not in page
    assert html.unescape(re.findall("<h1>(.*)</h1>", page)[0]) == AWKWARD


def test_methods_state_the_config():
    text = methods(run(seed=4, replicates=20)).plain
    for part in (
        "20 data sets",
        "seed 4",
        "n = 30 rows of 5 inputs",
        "AR(1) correlation 0.7",
        "held fixed",
        "(1, -2, 0.5, 0, 1)",
        "σ = 0.5",
        "λ = (0.01, 0.3, 20)",
    ):
        assert part in text


def test_methods_never_pass_off_the_first_cell_as_the_whole_sweep():
    sweep = {"design.n": [20, 50], "noise.rho": [0, 0.5], "truth.theta": ["equal", "random"]}
    text = methods(run(replicates=20, sweep=sweep)).plain
    for part in ("each of 8 cells", "n = 20 or 50", "AR(1) correlation 0 or 0.5", "equal or random"):
        assert part in text
    assert text.count("equal entries") == 1
    assert "For “equal”, the true coefficients of the features had equal entries" in text


def test_methods_describe_each_level_of_a_swept_noise():
    levels = {"light": {"sigma": 2}, "heavy": {"kind": "student", "df": 5, "snr": 3}}
    text = methods(run(replicates=5, sweep={"noise": levels})).plain
    assert "For “light”, the noise was Gaussian, with standard deviation σ = 2." in text
    assert "For “heavy”, the noise was Student's t with 5 degrees of freedom, with a signal-to-noise" in text


def test_bad_arguments_are_refused(tmp_path, awkward):
    with pytest.raises(InputError, match=r"biasvar\.load"):
        biasvar.report("results/ridge", tmp_path)
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        biasvar.report(awkward, tmp_path / "file")
    assert (tmp_path / "file").read_text() == "mine"


def test_the_sliders_dartboard_shows_the_collinear_pair_and_not_the_largest_coefficient(tmp_path):
    rows = [[1, 0, 0], [-1, 0, 0], [0, 1, 1], [0, -1, -0.9], [0, 1, 0.9], [0, -1, -1]]
    result = run(
        replicates=200,
        design={"kind": "matrix", "rows": rows},
        truth={"theta": [100, 1, -1]},
        estimators={"ridge": {"kind": "ridge", "alpha": [1e-3, 1e-2, 1e3]}},
    )
    page = written(result, tmp_path)[0]
    assert set(re.findall(r"estimate − truth, (\w+)", page)) == {"x2", "x3"}


def test_the_slider_has_no_empty_chart_where_every_average_is_unreliable(tmp_path):
    design = {"kind": "gaussian", "dim": 5, "sampling": "random"}
    result = run(
        design=design, estimators={"ols": {"kind": "ols"}}, sweep={"design.n": [5, 6]}, replicates=50
    )
    page = biasvar.report(result, tmp_path, figures=False)[0].read_text(encoding="utf-8")
    assert 'type="range"' in page and "their sum" not in page
