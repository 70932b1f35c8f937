"""`biasvar.table` and the report's tables, read back from their text."""

import html
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import THETA, assert_near, run

import biasvar

AWKWARD = r"=[$5 & <b>50%</b>] a_b|c *x* \input{no} #1 ~^ é λ 中 -- `"
OLS = {"kind": "ols"}
needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext"
)


def rows_of(markdown):
    """Each row of the first table, by column."""
    lines = re.search(r"(^\|.*\n)+", markdown, re.M)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def printed(result, metric="mse", **options):
    return rows_of(biasvar.table(result, metric, format="markdown", **options))


def reported(result, folder):
    """The page, the LaTeX and the Markdown."""
    return [path.read_text(encoding="utf-8") for path in biasvar.report(result, folder, figures=False)]


def numbers(entry):
    """The first estimate in an entry, and its standard error."""
    return tuple(map(float, re.search(r"([-\d.e]+) \(([-\d.e]+)\)", entry.replace("−", "-")).groups()))


def worst_miss(fit, data):
    return np.abs(fit.coef - data.theta0).max()


@pytest.fixture(scope="module")
def study():
    return run(
        replicates=200,
        scenarios={"small": {"design.n": 12}, "large": {"design.n": 60}},
        sweep={"noise.sigma": [2, 0.5], "design.correlation.rho": [0.3, 0.81]},
        estimators={
            "shrunk": {"kind": "ridge", "alpha": [0.1, 3, 1e3], "label": {"tex": r"\hat\theta_k"}},
            "ols": OLS | {"interval": "classical", "label": "OLS"},
        },
        metrics=["relative_risk", worst_miss],
        labels={"noise.sigma": {"tex": r"\tau"}, "small": "Few rows", "alpha": "k", "mse": "Risk"},
    )


@pytest.fixture(scope="module")
def awkward():
    return run(
        title=AWKWARD,
        replicates=100,
        estimators={"ols": OLS | {"label": AWKWARD}, "ridge": {"kind": "ridge", "alpha": [0.1, 1]}},
        sweep={"noise": {AWKWARD: {"sigma": 1e-6}, "t": {"sigma": 1, "kind": "student", "df": 3}}},
        labels={"noise": AWKWARD + " key", "alpha": AWKWARD, "mse": AWKWARD},
    )


def test_cells_are_rows_and_estimators_are_columns_in_the_configs_order(study):
    rows = printed(study)
    assert list(rows[0]) == ["Scenario", r"$\tau$", "ρ", r"$\hat{\theta}_{k}$", "OLS"]
    assert [list(row.values())[:3] for row in rows] == [
        [scenario, sigma, rho]
        for scenario in ("Few rows", "large")
        for sigma in ("2", "0.5")
        for rho in ("0.3", "0.81")
    ]


@pytest.mark.parametrize("metric", ["mse", "relative_risk", "worst_miss"])
def test_an_entry_is_the_results_value_to_the_second_digit_of_its_error(study, metric):
    ols = study["estimators/ols"]
    stored = zip(ols[metric].values.ravel(), ols[f"{metric}_mcse"].values.ravel(), strict=True)
    for row, (estimate, mcse) in zip(printed(study, metric), stored, strict=True):
        decimals = 1 - int(np.floor(np.log10(mcse)))
        assert f"{estimate:.{decimals}f} ({mcse:.{decimals}f})" in row["OLS"]


def test_any_layout_holds_the_same_numbers(study):
    frame = biasvar.table(study, ["mse", "pred_error"], rows=["estimator", "noise.sigma"])
    assert frame.columns.names == ["scenario", "design.correlation.rho", "metric"]
    stored = study["estimators/ols"]["pred_error"].sel(
        {"scenario": "large", "noise.sigma": 2, "design.correlation.rho": 0.81}
    )
    assert frame.loc[("ols", 2), ("large", 0.81, "pred_error")] == stored.item()
    default = biasvar.table(study, ["mse", "pred_error"])
    assert sorted(frame.values.ravel()) == sorted(default.values.ravel())


def test_a_path_stands_at_its_least_exact_error_and_says_where(study):
    data = study["estimators/shrunk"]
    exact, simulated = (data[name].values.reshape(8, 3) for name in ("mse_exact", "mse"))
    best = exact.argmin(axis=1)
    assert set(best) == {0, 1}
    assert biasvar.table(study, "mse")["shrunk"].tolist() == simulated[range(8), best].tolist()
    places = [row[r"$\hat{\theta}_{k}$"].rpartition("; ")[2] for row in printed(study)]
    assert places == [["k = 0.1", "k = 3"][point] for point in best]
    whole = biasvar.table(study, "mse", columns=["estimator", "path"])["shrunk"]
    assert whole.columns.tolist() == [0.1, 3, 1e3]
    assert whole.values.tolist() == simulated.tolist()


def test_a_coefficients_metric_has_a_row_for_each(study):
    frame = biasvar.table(study, "coverage")
    assert frame.index.get_level_values("coef").tolist() == ["x1", "x2", "x3", "x4", "x5"] * 8
    assert_near(frame["ols"].values, np.sqrt(0.95 * 0.05 / 200), 0.95)
    assert frame["ols"].tolist() == study["estimators/ols"]["coverage"].values.ravel().tolist()
    assert "OLS (95% classical)" in printed(study, "coverage")[0]


def test_the_median_and_the_exact_mean_are_those_of_a_chi_squared(seed):
    """With one coefficient, OLS's loss is σ²/‖φ‖² times a χ² with one degree of freedom."""
    design, estimators = {"kind": "gaussian", "n": 10}, {"ols": OLS}
    result = run(design=design, truth={"theta": [1]}, estimators=estimators, seed=seed)
    scale = 0.25 / np.sum(result["problem"]["phi"].values ** 2)
    text = biasvar.table(result, "mse", statistic="median", format="markdown")
    assert_near(*numbers(rows_of(text)[0]["ols"]), 0.454936 * scale)
    assert "Medians are of the first 1,000 replicates." in text
    assert biasvar.table(result, "mse_exact").iloc[0, 0] == pytest.approx(scale)


def test_the_command_prints_what_python_returns(workspace, cli):
    workspace(replicates=50, sweep={"design.n": [20, 30]})
    assert cli("run study.yaml -o out -j 1 --no-figures")[0] == 0
    status, text, _ = cli("table out --metric mse pred_error --columns design.n --digits 2 --format csv")
    options = {"columns": "design.n", "digits": 2}
    assert (status, text) == (
        0,
        biasvar.table(biasvar.load("out"), ["mse", "pred_error"], format="csv", **options),
    )
    frame = biasvar.table(biasvar.load("out"), ["mse", "pred_error"], **options)
    assert pd.read_csv(io.StringIO(text))["n = 30"].tolist() == frame[30].tolist()
    status, text, messages = cli("table out --metric mse --rows n")
    assert (status, text, "Did you mean 'design.n'?" in messages) == (2, "", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "pve"}, "no metric 'pve'"),
        ({"metric": []}, "names nothing"),
        ({"metric": "covariance"}, "is a matrix"),
        ({"metric": "bias", "statistic": "median"}, "has no median"),
        ({"rows": "coef"}, "a value for each coefficient"),
        ({"rows": "scenario", "columns": "scenario"}, "Name it once"),
        ({"digits": 1.5}, "decimal places"),
        ({"format": "tex"}, "Did you mean 'latex'"),
        ({"statistic": "mode"}, "no statistic"),
        ({"estimators": "osl"}, "no estimator 'osl'"),
        ({"at": {"noise.sigma": 3}}, "no level 3"),
        ({"at": {"sigma": 2}}, "no swept key or path 'sigma'"),
        ({"at": {"alpha": 1e9}}, "on no estimator's path"),
        ({"at": {"coef": "x1"}}, "a value for each coefficient"),
        ({"metric": "bias", "at": {"coef": ["x1", "x9"]}}, "no coefficient 'x9'"),
    ],
)
def test_a_bad_request_is_refused(study, options, message):
    with pytest.raises(biasvar.InputError, match=message):
        biasvar.table(study, **{"metric": "mse"} | options)


def test_a_result_of_release_1_has_tables():
    result = biasvar.load(Path(__file__).parents[1] / "stored" / "format_1.nc")
    stored = result["estimators/gcv"]
    assert biasvar.table(result, "mse")["gcv"].tolist() == stored["mse"].values.tolist()
    assert list(printed(result, statistic="median")[0]) == ["σ", "ols", "ridge (λ = 1)", "gcv"]


def test_the_best_and_its_twin_are_marked_and_a_loser_is_not(tmp_path, seed):
    """The twins have the same losses. The loser is over 100 standard errors behind."""
    result = run(estimators={"bad": {"kind": "ridge", "alpha": 1e4}, "ols": OLS, "twin": OLS}, seed=seed)
    (row,) = printed(result)
    marks = [(entry[:2] == "**", entry[-1] == "†") for entry in list(row.values())[1:]]
    assert marks == [(False, False), (True, False), (False, True)]
    page, tex, _ = reported(result, tmp_path)
    assert len(re.findall(r'class="[^"]*\bbest', page)) == len(re.findall(r'class="[^"]*\btied', page)) == 2
    assert tex.count(r"\textbf") == tex.count(r"\rlap{$^\dagger$}") == 2


def jittered(x, y, rng, size):
    return np.linalg.lstsq(x, y)[0] + size * rng.normal(size=x.shape[1])


def test_equal_medians_of_near_identical_estimators_tie(seed):
    """At the 5% level, more than 10 of 30 cells are ranked apart with probability 1e-7."""
    both = {"kind": "function", "function": jittered}
    estimators = {"up": both | {"params": {"size": 1e-5}}, "down": both | {"params": {"size": -1e-5}}}
    result = run(replicates=60, estimators=estimators, sweep={"seed": list(range(30 * seed, 30 * seed + 30))})
    assert biasvar.table(result, "mse", statistic="median", format="csv").count("tied") >= 20


def test_numbers_that_print_alike_are_ranked_apart_only_with_their_difference(tmp_path, seed):
    """The gain of a tiny penalty is far below the last digit, and over 10 of its own standard errors."""
    result = run(estimators={"ols": OLS, "ridge": {"kind": "ridge", "alpha": 1e-5}}, seed=seed)
    ridge = result["estimators/ridge"]
    paired = -ridge["mse_diff"].item(), ridge["mse_diff_mcse"].item()
    gap = printed(result, digits=2)[0]["ols"].partition("worse by ")[2]
    assert numbers(gap) == pytest.approx(paired, rel=0.05)
    opening = re.sub("<[^>]*>", "", reported(result, tmp_path)[0].partition('id="tables"')[0])
    for text in (str(biasvar.overview(result)), opening.replace("&nbsp;", " ")):
        assert "worse by " + gap.replace("−", "-").replace("(", "± ").rstrip(")") in text


def test_a_mean_that_is_infinite_or_heavy_tailed_is_never_a_number(seed):
    """For least squares on Gaussian rows, the mean is infinite at n − p = 1, and its variance at n − p = 3."""
    design = {"kind": "gaussian", "dim": 5, "sampling": "random"}
    result = run(
        design=design, estimators={"ols": OLS}, sweep={"design.n": [6, 8]}, replicates=300, seed=seed
    )
    entries = [row["ols"].partition("; median ")[0] for row in printed(result)]
    assert entries == ["infinite mean", "heavy tails"]
    assert [row["ols"] for row in printed(result, "mse_exact")] == ["∞", str(0.25 * 5 / (8 - 5 - 1))]
    with pytest.warns(biasvar.BiasvarWarning, match="heavy tails"):
        assert biasvar.table(result, "mse").isna().all(axis=None)


def test_a_heavy_tailed_average_without_a_median_is_given_roughly(seed):
    design = {"kind": "gaussian", "dim": 5, "sampling": "random"}
    result = run(
        design=design,
        estimators={"ols": OLS},
        sweep={"design.n": [6, 8]},
        metrics=["rmse"],
        replicates=300,
        seed=seed,
    )
    infinite, heavy = (row["ols"] for row in printed(result, "rmse", at={"coef": "x1"}))
    words, _, figure = heavy.rpartition(" ")
    assert (infinite, words) == ("infinite mean", "heavy tails; this run")
    fits = biasvar.replicates(result).query("`design.n` == 8 and coef == 'x1'")
    assert float(figure) == pytest.approx(np.sqrt(np.mean((fits["estimate"] - THETA[0]) ** 2)), rel=0.05)


def test_separation_stands_beside_each_coefficient_in_place_of_the_counts(tmp_path):
    """Half of these data sets are separated, so one with none has a chance below 1e-20."""
    study = {
        "family": "binomial",
        "design": {"kind": "matrix", "rows": [[1, 0], [1, 0], [1, 0], [1, 0], [0, 1], [0, 1], [0, 1]]},
        "truth": {"theta": [1, 0]},
        "estimators": {"mle": {"kind": "mle"}},
        "replicates": 100,
    }
    result = biasvar.run(study, jobs=1)
    assert "data sets with no estimate" in printed(result, "bias")[0]["mle"]
    first, second = printed(result, ["bias", "separation"], rows=["estimator", "coef"], columns="metric")
    share = "Share of data sets with no estimate"
    assert first[share] == second[share] and ";" not in first["Bias"]
    assert numbers(first[share])[0] == pytest.approx(1 - float(result["estimators/mle/used"]) / 100)
    detail = reported(result, tmp_path)[2].partition("## Log loss")[2].partition("\n## ")[0]
    assert "Bias" in detail and "Bias²" not in detail


class Broken:
    def fit(self, x, y):
        raise ArithmeticError("no")

    def predict(self, x):
        return x[:, 0]


def test_an_estimator_that_fails_is_marked_in_every_format(tmp_path):
    model = {"kind": "sklearn", "class": "sklearn.linear_model.Ridge", "params": {"fit_intercept": False}}
    estimators = {"ols": OLS, "wrong": model | {"claim": {"kind": "ridge", "alpha": 30}}, "broken": Broken()}
    with pytest.warns(biasvar.BiasvarWarning, match="fits failed"):
        result = run(replicates=50, estimators=estimators)
    (row,) = printed(result, "pred_error")
    assert list(row)[1:] == ["ols", "wrong (failed a check)", "broken"]
    assert row["broken"] == "every fit failed"
    assert "Every fit of broken failed." in biasvar.table(result, "mse", format="markdown")
    page, *others = reported(result, tmp_path)
    for text in (
        page.partition('id="tables"')[2],
        *others,
        biasvar.table(result, "pred_error", format="csv"),
    ):
        assert "failed a check" in text and "every fit failed" in text


@pytest.mark.parametrize("listed_has_intercept", [True, False])
def test_a_gain_says_when_it_is_over_another_ols_than_the_listed_one(listed_has_intercept):
    estimators = {
        "ols": OLS | {"intercept": listed_has_intercept},
        "ridge": {"kind": "ridge", "alpha": [0.1, 1]},
    }
    result = run(replicates=50, truth={"theta": THETA, "intercept": 3}, estimators=estimators)
    drawn = biasvar.plots.caption(biasvar.plots.dominance(result, Figure().subplots(1, 2)))
    for text in (
        biasvar.table(result, "mse_vs_ols", format="markdown"),
        drawn,
    ):
        assert ("OLS with a free intercept, not the listed one" in text) != listed_has_intercept


def test_the_report_has_the_same_tables_under_the_same_labels(study, tmp_path):
    page, tex, markdown = reported(study, tmp_path)
    assert rows_of(markdown.partition("## Risk\n")[2]) == printed(study)
    assert biasvar.table(study, "mse", format="latex").partition("\n")[2] in tex
    shown = re.sub(r"<pre.*?</pre>|<[^>]*>", "", page, flags=re.S)  # the config itself has the keys
    for text in (shown, tex, markdown, str(biasvar.overview(study))):
        assert "Few rows" in text
        assert not re.search(r"noise\.sigma|correlation\.rho|shrunk|[Cc]oefficient error", text)
    assert 'aria-label="τ"' in page.partition('id="tables"')[2]


def test_users_text_stays_text_in_markdown_csv_and_html(awkward, tmp_path):
    row = printed(awkward)[0]
    for text in (list(row)[1], next(iter(row.values()))):
        assert re.sub(r"\\(.)", r"\1", text) == AWKWARD
        assert not set(re.sub(r"\\.", "", text)) & set("[]<>|*_$`~&#")
    frame = pd.read_csv(io.StringIO(biasvar.table(awkward, "mse", format="csv")))
    assert frame.columns[1] == frame.iloc[0, 0] == "'" + AWKWARD  # or a spreadsheet would run it
    tables = reported(awkward, tmp_path)[0].partition('id="tables"')[2]
    assert "<b>" not in tables and html.escape(AWKWARD) in tables


def compiled(latex, folder, size):
    """The text of the PDF, without its spaces. Nothing may stick out of the page."""
    packages = re.match(r"% Needs (.*)\.", latex)[1]
    paper = f"\\documentclass[{size}]{{article}}{packages}\\begin{{document}}\n{latex}\\end{{document}}"
    (folder / "paper.tex").write_text(paper, encoding="utf-8")
    options = {"cwd": folder, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], **options)
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|too large", done.stdout)
    return "".join(subprocess.run(["pdftotext", "-raw", "paper.pdf", "-"], **options).stdout.split())


@needs_latex
def test_the_reports_latex_compiles_and_keeps_users_text(awkward, tmp_path):
    text = compiled(reported(awkward, tmp_path)[1], tmp_path, "10pt")
    for part in ("[$5&<b>50%</b>]", r"|c*x*\input{no}#1", "λ(U+4E2D)--"):
        assert part in text


@needs_latex
@pytest.mark.parametrize("size", ["10pt", "12pt"])
@pytest.mark.parametrize("layout", [{}, {"rows": "coef"}, {"columns": "path"}], ids=["long", "wide", "both"])
def test_a_large_table_fits_the_page_and_loses_no_number(study, tmp_path, layout, size):
    metrics = ["bias", "coef_variance"]
    text = compiled(biasvar.table(study, metrics, digits=5, format="latex", **layout), tmp_path, size)
    values = biasvar.table(study, metrics, **layout).values
    assert "continued" in text
    assert [value for value in values[~np.isnan(values)] if f"{abs(value):.5f}" not in text] == []


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_a_ratio_that_the_study_did_not_list_is_tabulated_as_if_it_had(sampling):
    study = {
        "design": {"kind": "gaussian", "n": 15, "dim": 5, "sampling": sampling},
        "estimators": {"ols": OLS, "ridge": {"kind": "ridge", "alpha": [0.3, 1]}},
        "sweep": {"noise.sigma": [1, 2]},
        "replicates": 300,
    }
    names = ["mse_ratio", "pred_error_ratio"]
    bare, listed = run(**study), run(**study, metrics=names)
    assert biasvar.table(bare, names, format="markdown") == biasvar.table(listed, names, format="markdown")
    assert "mse_ratio" not in set(biasvar.summary(bare)["metric"])


def test_the_baselines_ratio_of_1_does_not_print_like_one_of_three_quarters():
    result = run(
        design={"kind": "gaussian", "n": 15, "dim": 5},
        truth={"theta": "equal"},
        noise={"sigma": 1},
        estimators={"ols": OLS, "ridge": {"kind": "ridge", "alpha": 1}},
    )
    (row,) = printed(result, "mse_ratio")
    *_, ols, ridge = row.values()
    assert (ols, 0.5 < numbers(ridge)[0] < 0.9) == ("1", True)


def test_a_table_keeps_the_chosen_estimators_cells_and_coefficients_in_their_order(study):
    at = {"scenario": "large", "noise.sigma": [0.5, 2], "design.correlation.rho": 0.3, "coef": ["x3", "x1"]}
    kept = biasvar.table(study, "bias", estimators=["ols", "shrunk"], at=at)
    rows = [("large", sigma, 0.3, coef) for sigma in (0.5, 2) for coef in ("x3", "x1")]
    pd.testing.assert_frame_equal(kept, biasvar.table(study, "bias").loc[rows, ["ols", "shrunk"]])
    assert "**" not in biasvar.table(study, "mse", estimators="ols", format="markdown")


def test_a_path_is_shown_and_ranked_at_the_chosen_value(study):
    """At α = 1,000, ridge shrinks nearly to zero, and loses in every cell of 60 rows."""
    stored, at = study["estimators/shrunk"]["mse"].values.reshape(8, 3), {"alpha": 1e3, "scenario": "large"}
    assert biasvar.table(study, "mse", at=at)["shrunk"].tolist() == stored[4:, 2].tolist()
    assert [row["OLS"][:2] for row in printed(study, at=at)] == ["**"] * 4
    assert "stands at its least" not in biasvar.table(study, "mse", at=at, format="markdown")
    assert (
        biasvar.table(study, "mse", at={"alpha": [0.1, 3]})["shrunk"].tolist()
        == stored[:, :2].ravel().tolist()
    )


def test_the_command_chooses_and_leaves_out_the_standard_errors(workspace, cli):
    workspace(replicates=50, sweep={"design.n": [20, 30, 40]})
    cli("run study.yaml -o out -j 1 --no-figures")
    command = "table out --metric mse --estimator ols --at design.n=40,20"
    full, bare = (cli(command + option)[1] for option in ("", " --no-mcse"))
    assert rows_of(bare) == [
        {"n": n, "ols": row["ols"].split()[0]} for n, row in zip(("40", "20"), rows_of(full), strict=True)
    ]
    assert "standard errors" in full and "standard errors" not in bare
    assert cli(command + " --no-mcse --format csv")[1].splitlines()[0] == "n,ols"


def test_parameters_with_one_label_share_their_rows():
    estimators = {
        "ols": OLS,
        "ridge": {"kind": "ridge", "alpha": [0.1, 0.5]},
        "liu": {"kind": "liu", "d": [0.1, 0.5]},
    }
    result = run(replicates=50, estimators=estimators, labels={"alpha": "k", "d": "k"})
    frame = biasvar.table(result, "mse", rows="path", columns="estimator")
    assert [row["k"] for row in printed(result, rows="path", columns="estimator")] == ["0.1", "0.5"]
    for name in estimators:
        assert (frame[name].values == result[f"estimators/{name}"]["mse"].values).all()


def test_under_coverage_is_marked_in_every_format():
    """Least squares keeps its level exactly. Ridge with α = 1,000 is far too biased to cover a coefficient of −2."""
    ridge = {"kind": "ridge", "alpha": 1e3, "interval": "classical"}
    result = run(replicates=50, estimators={"ols": OLS | {"interval": "classical"}, "ridge": ridge})
    ((_, ols, ridge),) = (row.values() for row in printed(result, "coverage", at={"coef": "x2"}))
    assert ("↓" in ols, "↓" in ridge) == (False, True)
    for format, mark in [("latex", r"\downarrow"), ("csv", "under-covers"), ("markdown", "↓ marks")]:
        assert mark in biasvar.table(result, "coverage", format=format)
    assert "U+" not in biasvar.table(result, "coverage", format="latex")


def percent_of_ols(fit, data):
    ols = np.linalg.lstsq(data.phi, data.y)[0]
    return 100 * np.sum((fit.coef - data.theta0) ** 2) / np.sum((ols - data.theta0) ** 2)


def test_rounding_noise_never_prints_and_a_median_is_of_all_that_is_stored():
    result = run(replicates=1200, store={"samples": 1200}, estimators={"ols": OLS}, metrics=[percent_of_ols])
    for statistic in ("mean", "median"):
        assert printed(result, "percent_of_ols", statistic=statistic)[0]["ols"] == "100"
    median = biasvar.table(result, "mse", statistic="median").iloc[0, 0]
    assert median == pytest.approx(np.median(result["estimators/ols"]["sample_mse"]), rel=1e-12)


@pytest.mark.filterwarnings("ignore:.*replaces the constant feature")
@pytest.mark.parametrize("metric", ["mse", "variance"])
def test_where_the_ranking_leaves_out_the_constant_the_bold_number_does_too(metric):
    """Inputs far from 0 make the constant's coefficient the noisiest, so the two orders differ."""
    result = run(
        replicates=300,
        design={"kind": "grid", "n": 20, "low": 2, "high": 3},
        features={"kind": "polynomial", "degree": 1},
        truth={"theta": [0.1, 0.1]},
        estimators={"free": OLS | {"intercept": True}, "ridge": {"kind": "ridge", "alpha": 0.1}},
    )
    _, free, ridge = printed(result, metric)[0].values()
    whole, ranked = re.fullmatch(r"([^*]+); \*\*without the constant ([\d.]+).*\*\*", ridge).groups()
    assert float(ranked) < numbers(free)[0] < numbers(whole)[0]
    assert "**" not in free
