"""What `assess` finds on the real response, against statsmodels and scikit-learn, and what it cautions against."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.outliers_influence import variance_inflation_factor
from test_assess import frame, quick, words  # noqa: F401

import biasvar
from biasvar._assess.models import LinearModel
from biasvar._assess.sample import Sample
from biasvar._assess.tables import RULE_NAMES

pytestmark = [pytest.mark.usefixtures("quick"), pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")]


def assess(table, **options):
    return biasvar.assess(table, response="y", jobs=1, **options)


def opening(assessment):
    """The first paragraph under the title."""
    return " ".join(str(assessment).split("\n\n")[1].split())


def candidates(assessment):
    return assessment.result["estimators/validation"]["candidate_alpha"].to_series().unique()


def test_the_estimates_are_those_of_statsmodels_and_scikit_learn(seed):
    table = frame(seed, 30, 5)
    assessment, x, y = assess(table), table.drop(columns="y"), table["y"]
    estimates, with_ones = assessment.estimates, sm.add_constant(x)
    ols = sm.OLS(y, with_ones).fit()
    scaler, ridge = make_pipeline(StandardScaler(), Ridge(assessment.alpha)).fit(x, y)
    expected = {
        "ols": ols.params[1:],
        "ols_se": ols.bse[1:],
        "ridge": ridge.coef_ / scaler.scale_,
        "vif": [variance_inflation_factor(with_ones.values, column) for column in range(1, 6)],
    }
    pd.testing.assert_frame_equal(estimates, pd.DataFrame(expected).rename_axis("input"), rtol=1e-8, atol=0)
    z = scaler.transform(x)
    hat = z @ np.linalg.solve(z.T @ z + assessment.alpha * np.eye(5), z.T)
    assert assessment.effective_df == pytest.approx(np.trace(hat))

    printed = re.search(r"^  \(intercept\)(.*)", str(assessment), re.M)[1].split()
    intercepts = ols.params["const"], ols.bse["const"], ridge.intercept_ - scaler.mean_ @ expected["ridge"]
    assert list(map(float, printed)) == pytest.approx(intercepts, rel=6e-4)
    printed = re.search(r"^  c2 (.*)", str(assessment), re.M)[1].split()
    assert list(map(float, printed)) == pytest.approx(estimates.loc["c2"].tolist(), rel=6e-3)
    assert f"α = {assessment.alpha:g}" in words(assessment)


def test_a_coefficient_that_the_data_do_not_determine_has_no_standard_error(seed):
    table = frame(seed, 30, 3)
    assessment = assess(table.assign(rest=100 - table.c0))
    estimates, reduced = assessment.estimates, smf.ols("y ~ c0 + c1 + c2", table).fit()
    assert estimates.loc[["c0", "rest"], "ols_se"].isna().all()
    assert np.isinf(estimates.loc[["c0", "rest"], "vif"]).all()
    assert np.isnan(assessment.result["assessment/ols_intercept_se"])
    np.testing.assert_allclose(estimates.loc[["c1", "c2"], "ols"], reduced.params[2:])
    np.testing.assert_allclose(estimates.loc[["c1", "c2"], "ols_se"], reduced.bse[2:])


@pytest.mark.parametrize(("rows", "inputs", "folds"), [(13, 4, 13), (12, 30, 12), (1003, 3, 10)])
def test_cross_validation_is_a_plain_scikit_learn_loop(seed, rows, inputs, folds):
    """`rare` is constant on the training rows of one fold."""
    table = frame(seed, rows, inputs).assign(rare=1.0 * (np.arange(rows) == 4))
    assessment, x, y = assess(table), table.drop(columns="y"), table["y"]
    fold = assessment.result["assessment/fold"].values
    assert len(set(fold)) == folds and np.ptp(np.bincount(fold)) <= 1
    splits = LeaveOneOut() if folds == rows else PredefinedSplit(fold)
    ols, ridge = (
        (y - cross_val_predict(make_pipeline(StandardScaler(), model), x.values, y, cv=splits)) ** 2
        for model in (LinearRegression(), RidgeCV(candidates(assessment)))
    )
    expected = {
        "mse": [ols.mean(), ridge.mean()],
        "mse_se": [ols.sem(), ridge.sem()],
        "mse_diff": [0, (ridge - ols).mean()],
        "mse_diff_se": [0, (ridge - ols).sem()],
    }
    expected = pd.DataFrame(expected, index=pd.Index(["ols", "ridge"], name="fit"))
    pd.testing.assert_frame_equal(assessment.cross_validation, expected, rtol=1e-6)

    line = re.search(
        r"new rows \(cross-validated\): (.*?), with (.*?)% (\w+) error \(standard error (.*?)%",
        words(assessment),
    )
    change = 100 * (ridge.mean() / ols.mean() - 1)
    assert float(line[2]) == pytest.approx(abs(change), rel=0.05)
    assert line[3] == ("more" if change > 0 else "less")
    assert float(line[4]) == pytest.approx(100 * (ridge - ols).sem() / ols.mean(), rel=0.05)
    # Resampling is random, so only a change well to one side of the limit must be judged alike.
    means = stats.bootstrap([(ridge - ols).values], np.mean, method="percentile").bootstrap_distribution
    contrary = np.mean(means * change <= 0)
    if not 0.002 < contrary < 0.05:
        assert (line[1] in ("ridge helps", "ridge hurts")) == (contrary < 0.025 and float(line[2]) >= 1)


def test_each_rule_s_alpha_is_its_literal_formula(seed):
    table = frame(seed, 30, 4)
    assessment = assess(table)
    z, y = StandardScaler().fit_transform(table.drop(columns="y")), (table["y"] - table["y"].mean()).values
    grid, vectors = candidates(assessment), np.linalg.eigh(z.T @ z).eigenvectors
    ols = sm.OLS(y, sm.add_constant(z)).fit()
    a2, variance = (vectors.T @ ols.params[1:]) ** 2, ols.scale

    def gcv(alpha):
        hat = z @ np.linalg.solve(z.T @ z + alpha * np.eye(4), z.T)
        return np.sum((y - hat @ y) ** 2) / (29 - np.trace(hat)) ** 2

    def evidence(alpha):
        covariance = np.eye(30) + z @ z.T / alpha
        return 29 * np.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1]

    expected = {
        "gcv": min(grid, key=gcv),
        "evidence": min(grid, key=evidence),
        "hk": variance / a2.max(),
        "hkb": 4 * variance / a2.sum(),
        "lw": 30 / ols.fvalue,  # 1/F in correlation form
        "kibria_am": np.mean(variance / a2),
        "kibria_gm": stats.gmean(variance / a2),
        "kibria_median": np.median(variance / a2),
    }
    alphas = assessment.alphas
    assert alphas[list(expected)].to_dict() == pytest.approx(expected)
    assert alphas["loo"] == assessment.alpha == pytest.approx(RidgeCV(grid).fit(z, y).alpha_, rel=5e-3)
    assert alphas[["kfold", "holdout"]].isin(grid).all()
    assert list(alphas.index) == list(RULE_NAMES)


@pytest.mark.parametrize(("rows", "inputs"), [(3, 1), (4, 3), (12, 45)])
def test_a_table_too_small_for_some_rules_is_answered_in_full(seed, rows, inputs):
    assessment = assess(frame(seed, rows, inputs))
    assert np.isnan(assessment.alphas["kfold"]) == (rows < 5)
    assert np.isnan(assessment.alphas["hkb"]) == (inputs >= rows - 1)
    assert np.isfinite(assessment.cross_validation).all(axis=None)
    assert rows > 5 or assessment.advice["new_rows"] == "undecided"
    assert list(assessment.estimates.index) == [f"c{column}" for column in range(inputs)]
    assert not re.search(r"\b(nan|inf)\b", str(assessment))


def test_the_trace_is_scikit_learn_s_path(seed):
    table = frame(seed, 30, 3).rename(columns={"c0": "$a$"})
    assessment = assess(table)
    ax = biasvar.plots.trace(assessment.result, figure := Figure())
    alphas = assessment.result["assessment/alpha"].values
    z = StandardScaler().fit_transform(table.drop(columns="y"))
    paths = Ridge(alphas).fit(z, np.tile(table[["y"]], len(alphas))).coef_.T
    drawn = [line.get_ydata() for line in ax.lines if len(line.get_xdata()) == len(alphas)]
    np.testing.assert_allclose(drawn, paths[np.argsort(-np.abs(paths).max(axis=1))], atol=1e-9)
    assert any(list(line.get_xdata()) == [assessment.alpha] * 2 for line in ax.lines)
    assert "$a$" in [text.get_text() for text in figure.legends[0].get_texts() if not text.get_parse_math()]


def test_a_category_is_coded_by_default_as_statsmodels_codes_it(seed):
    """The site raises both x and y, so that leaving it out reverses the sign of x's coefficient."""
    rng, site = np.random.default_rng(seed), np.arange(90) % 3
    x = 3 * site + rng.standard_normal(90)
    table = pd.DataFrame(
        {"x": x, "site": np.array(list("abc"))[site], "y": 8 * site - x + rng.standard_normal(90)}
    )
    expected = smf.ols("y ~ x + site", table).fit().params[["x", "site[T.b]", "site[T.c]"]]
    np.testing.assert_allclose(assess(table).estimates["ols"], expected)
    assert expected["x"] < 0 < assess(table, categories="omit").estimates.loc["x", "ols"]


@pytest.mark.parametrize("inputs", [18, 19, 40])
def test_with_few_rows_to_spare_least_squares_is_no_truth_and_is_not_advised_for_new_rows(seed, inputs):
    assessment = assess(frame(seed, 20, inputs))
    assert assessment.result["truth.fit"].values.tolist() == ["evidence"]
    assert assessment.advice["new_rows"] != "least squares"


def test_one_wild_row_does_not_hide_that_ridge_predicts_better():
    """The last row is far out along the direction that the others hardly determine. The table is a fixed example."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((60, 1)) + 0.01 * rng.standard_normal((60, 45))
    x[-1, 0] += 3
    table = pd.DataFrame(x).add_prefix("c").assign(y=x.mean(axis=1) + rng.standard_normal(60))
    assessment = assess(table)
    ridge = assessment.cross_validation.loc["ridge"]
    assert -2 < ridge["mse_diff"] / ridge["mse_diff_se"] < 0  # a t test sees nothing
    assert assessment.advice["new_rows"] == "ridge"


def test_a_few_large_savings_count_although_ridge_wins_on_only_12_of_20_rows():
    """Neither a t test nor one of ranks sees a change. The table is a fixed example, whose truth favours ridge."""
    rng, theta = np.random.default_rng(0), np.full(18, 2 / np.sqrt(18))
    x = rng.normal(size=(20, 18))
    assessment = assess(pd.DataFrame(x).add_prefix("c").assign(y=x @ theta + rng.normal(size=20)))
    ols, ridge = (np.sum((assessment.estimates[fit] - theta) ** 2) for fit in ("ols", "ridge"))
    assert ols > 10 * ridge and "better on 12 of 20 rows" in words(assessment)
    assert assessment.advice["new_rows"] == "ridge"


def test_a_gain_on_average_is_no_advice_for_the_coefficients_where_this_table_could_go_either_way(
    monkeypatch,
):
    """Two inputs are nearly the same, so the error is one normal draw along their difference. It is a fixed example."""
    monkeypatch.setattr("biasvar._assess.study.LINEAR_REPLICATES", (2000, 2000))
    rng = np.random.default_rng(0)
    x = rng.standard_normal((60, 1)) + 0.1 * rng.standard_normal((60, 2))
    noise = sm.OLS(rng.standard_normal(60), sm.add_constant(x)).fit().resid
    assessment = assess(pd.DataFrame(x).add_prefix("c").assign(y=x @ [1.2, 0.8] + noise))
    assert "Coefficients (simulated): ridge helps, with" in words(assessment)
    assert assessment.advice["coefficients"] == "undecided"
    # The two fits lie close together, so the truth is about as likely to be on either side of them.
    assert 30 < int(re.search(r"clearly worse is (\d+)%", words(assessment))[1]) < 60


def test_copies_of_a_row_count_once_in_cross_validation_and_are_pointed_out(seed):
    table = frame(seed, 15)
    once, copied = assess(table), assess(pd.concat([table] * 5))
    pd.testing.assert_frame_equal(copied.cross_validation, once.cross_validation)
    assert (
        copied.result["assessment/fold"].values.reshape(5, 15) == once.result["assessment/fold"].values
    ).all()
    assert copied.alpha == pytest.approx(5 * once.alpha, rel=0.01)
    error = smf.ols("y ~ c0 + c1 + c2", table).fit().bse["c0"]
    assert opening(copied).startswith("The 75 rows are only 15 distinct ones")
    assert f"that of c0 is {error:#.3g}" in opening(copied)
    assert copied.advice["coefficients"] == "undecided"


def test_rows_of_counts_that_agree_by_chance_are_no_copies(seed):
    dose = np.arange(120) % 6
    assessment = assess(pd.DataFrame({"dose": dose, "y": np.random.default_rng(seed).poisson(1 + dose)}))
    assert "distinct" not in words(assessment)
    assert len(set(assessment.result["assessment/fold"].values)) == 120


def test_lost_rows_lead_and_the_flag_that_is_given_keeps_them(seed):
    table = frame(seed, 100, 4).rename(columns={"c1": "sparse one"})
    table.loc[:59, "sparse one"], table.loc[98:, "c2"] = np.nan, np.nan
    first = opening(assess(table, missing="drop"))
    assert first.startswith("Only 38 of 100 rows are used") and "sparse one lacks 60" in first
    excluded = shlex.split(
        re.search(r"To keep 98 rows, run again with --exclude (.*?) \(in Python", first)[1]
    )
    again = assess(table, missing="drop", exclude=excluded)
    assert "Rows: 98, after dropping 2 with missing values: c2 lacks 2." in words(again)
    assert "rows are used" not in opening(again)


@pytest.mark.parametrize("code", [-999, -200])
def test_a_suspected_missing_code_leads_with_its_flag(seed, code):
    table = frame(seed)
    table.loc[[3, 9], "c0"] = code
    first = opening(assess(table))
    assert f"{code} in c0 (2 rows)" in first and f"--na-values {code} --missing drop" in first
    assert "looks like a code" not in words(assess(table, na_values=[code], missing="drop"))


def test_the_page_has_the_answer_as_prose_and_tables_with_every_input(tmp_path, seed):
    assessment = assess(frame(seed, 60, 35).rename(columns={"c34": "<last>"}))
    page, _, markdown = (
        path.read_text("utf-8") for path in biasvar.report(assessment.result, tmp_path, figures=False)
    )
    answer = re.search(r'<section id="answer">.*?</section>', page, re.S)[0]
    assert f'<div class="recommendation"> <p>{opening(assessment)}</p>' in " ".join(answer.split())
    assert answer.count("<table") == 5 and answer.count("<pre") == 1  # the code to paste
    assert "&lt;last&gt;" in answer and r"\<last\>" in markdown
    assert "and 5 more, which are in report.html" in str(assessment)


def test_an_assessment_by_release_1_keeps_its_printed_answer_and_traces_only_simulated_data(tmp_path, seed):
    """That release stored the text as an attribute, and no group."""
    result = assess(frame(seed)).result.drop_nodes("assessment")
    result.attrs["assessment"] = f"{result.attrs['title']}\n\nAs <printed>"
    page = biasvar.report(result, tmp_path, figures=False)[0].read_text("utf-8")
    assert "<pre>As &lt;printed&gt;</pre>" in page
    assert "one simulated data set" in " ".join(
        text.get_text() for text in np.ravel(biasvar.plots.trace(result, Figure()))[0].figure.texts
    )


def test_the_answer_states_its_grid(seed):
    assessment = assess(frame(seed))
    text, count = words(assessment), len(candidates(assessment))
    assert f"choose among {count} values" in text and f"each {10**0.25:.3g} times the last" in text


@pytest.mark.parametrize(("rows", "inputs"), [(1100, 30), (220, 195), (210, 200), (180, 200), (100, 400)])
def test_the_folds_are_so_many_that_least_squares_errs_as_it_would_on_all_rows(seed, rows, inputs):
    """The error on Gaussian rows is that of docs/theory.md. Ten folds would make it 20-fold at 220 × 195."""

    def error(n):
        return 1 + (inputs / (n - inputs - 2) if n > inputs else (n - 1) / (inputs - n))

    rng = np.random.default_rng(seed)
    sample = Sample(("x",) * inputs, rng.standard_normal((rows, inputs)), rng.standard_normal(rows))
    assert error(rows - rows / LinearModel(sample).folds) == pytest.approx(error(rows), rel=0.15)


def test_too_few_folds_for_a_nearly_square_table_give_no_advice_on_new_rows(seed, monkeypatch):
    monkeypatch.setattr("biasvar._assess.models.MAX_SINGLE_NUMBERS", 0)
    monkeypatch.setattr("biasvar._assess.models.FOLDS_WORK", 0)
    assessment = assess(frame(seed, 40, 35))
    assert assessment.advice["new_rows"] == "undecided" and "holding rows out distorts" in opening(assessment)
