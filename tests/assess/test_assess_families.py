"""`assess` on binary responses and counts, against statsmodels and scikit-learn, and what it cautions against."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import log_loss
from test_assess import config_only, quick, words  # noqa: F401

import biasvar

pytestmark = [pytest.mark.usefixtures("quick"), pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")]
FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


@pytest.fixture(autouse=True)
def few_replicates(monkeypatch):
    monkeypatch.setattr("biasvar._assess.study.LIKELIHOOD_REPLICATES", (20, 20))


def assess(table, **options):
    return biasvar.assess(table, response="y", jobs=1, **options)


def drawn(seed, family, rows=120):
    """Two inputs in unlike units, and a weak signal, so that the likelihood has a maximum in every fold."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 2))
    mean = FAMILIES[family].fitted(x @ [0.6, -0.3])
    y = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)
    return pd.DataFrame(5 + x * [1, 100], columns=["a", "b"]).assign(y=y)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_fits_are_those_of_statsmodels_and_of_the_printed_recipe(seed, family):
    table = drawn(seed, family)
    assessment, x = assess(table, family=family), table[["a", "b"]]
    expected = sm.GLM(table["y"], sm.add_constant(x), FAMILIES[family]).fit(tol=1e-13)
    found = assessment.result["assessment"]
    assert list(assessment.estimates) == ["mle", "mle_se", "firth", "firth_se", "ridge", "vif"]
    np.testing.assert_allclose([found["mle_intercept"], *found["mle"]], expected.params, rtol=1e-8)
    np.testing.assert_allclose([found["mle_intercept_se"], *found["mle_se"]], expected.bse, rtol=1e-6)

    recipe = [
        line.strip()
        for line in str(assessment).splitlines()
        if line.startswith(("    from sk", "    ridge =", "    model ="))
    ]
    exec("\n".join(recipe), names := {})
    scaler, ridge = names["model"].fit(x, table["y"])
    np.testing.assert_allclose(assessment.estimates["ridge"], ridge.coef_.ravel() / scaler.scale_, rtol=1e-4)


def test_two_values_are_a_binary_response_whose_held_out_loss_is_that_of_statsmodels(seed):
    table = drawn(seed, "binomial")
    assessment = assess(table.assign(y=table["y"] + 1))
    assert "logistic, for the chance that y is 2" in words(assessment)
    fold, x, chances = (
        assessment.result["assessment/fold"].values,
        sm.add_constant(table[["a", "b"]]),
        np.empty(120),
    )
    for held in fold == np.arange(10)[:, None]:
        chances[held] = sm.Logit(table["y"][~held], x[~held]).fit(disp=0).predict(x[held])
    assert assessment.cross_validation.loc["mle", "log_loss"] == pytest.approx(log_loss(table["y"], chances))
    assert np.ptp(np.bincount(fold, table["y"])) <= 1


def test_two_words_are_a_binary_response_whose_event_is_the_later_in_the_alphabet(seed, tmp_path):
    table = drawn(seed, "binomial")
    expected = sm.Logit(table["y"], sm.add_constant(table[["a", "b"]])).fit(disp=0).params[1:]
    table.assign(y=table["y"].map({0: "No", 1: "Yes"})).to_csv(tmp_path / "words.csv", index=False)
    assessment = assess(tmp_path / "words.csv")
    np.testing.assert_allclose(assessment.estimates["mle"], expected, rtol=1e-6)
    assert f"the chance that y is Yes, as it is in {table['y'].sum()} rows" in words(assessment)


@pytest.mark.slow
def test_copies_of_rows_count_once_unless_too_few_rows_are_left(seed):
    table = drawn(seed, "binomial", rows=60)
    once, twice = assess(table), assess(pd.concat([table] * 2))
    pd.testing.assert_frame_equal(twice.cross_validation, once.cross_validation)
    assert "The 120 rows are only 60 distinct ones" in words(twice)
    dose = np.arange(40) % 4
    few = assess(pd.DataFrame({"dose": dose, "y": dose > 1}))
    assert "mislead cross-validation" in words(few) and set(few.advice.values()) == {"undecided"}


@pytest.mark.usefixtures("config_only")
def test_under_separation_there_is_no_mle_and_firth_is_the_baseline(tmp_path):
    """With one binary input, Firth's estimate is the log odds ratio after adding ½ to each of the four counts."""
    group, y = np.repeat([0, 1], [20, 8]), np.repeat([0, 1, 1], [14, 6, 8])
    assessment = assess(pd.DataFrame({"group": group, "y": y}), output=tmp_path)
    assert "The likelihood has no maximum" in words(assessment)
    assert "against Firth's estimate" in words(assessment)
    assert assessment.estimates.loc["group", ["mle", "mle_se"]].isna().all()
    assert assessment.estimates.loc["group", "firth"] == pytest.approx(np.log(8.5 / 0.5 * 14.5 / 6.5))
    again = biasvar.run(tmp_path / "config.yaml", jobs=1)
    np.testing.assert_allclose(again["estimators/firth/mse"], assessment.result["estimators/firth/mse"])


def test_counts_that_vary_too_much_get_no_advice_from_the_simulation(seed):
    table = drawn(seed, "poisson")
    table["y"] *= 6
    assessment = assess(table, family="poisson")
    model = sm.GLM(table["y"], sm.add_constant(table[["a", "b"]]), FAMILIES["poisson"]).fit()
    assert f"The counts vary {model.pearson_chi2 / model.df_resid:#.3g} times" in words(assessment)
    assert assessment.advice["coefficients"] == assessment.advice["own_rows"] == "undecided"
    quasi = model.model.fit(scale="X2", tol=1e-13)
    np.testing.assert_allclose(assessment.estimates["mle_se"], quasi.bse[1:], rtol=1e-6)


def test_gains_on_large_counts_are_shares_of_the_deviance(seed):
    """The log loss of a count near 1,000 is about 4.9, of which a perfect prediction would remove only 0.5."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((40, 4))).add_prefix("x").assign(y=rng.poisson(1000, 40))
    assessment, least = assess(table, family="poisson"), -stats.poisson.logpmf(table.y, table.y).mean()
    validated, text = assessment.cross_validation["log_loss"], words(assessment)
    printed = re.search(r"\(cross-validated\): .*? with ([\d.]+)%", text)[1]
    share = abs(validated["ridge"] - validated["mle"]) / (validated["mle"] - least)
    assert float(printed) == pytest.approx(100 * share, rel=0.05)  # it has two digits

    mle, ridge = (assessment.result[f"estimators/{name}/log_loss"].values for name in ("mle", "validation"))
    printed = re.findall(r"achieved: α by 5 folds [^)]*\) ([-+][\d.]+)%", text)
    np.testing.assert_allclose(np.array(printed, float), 100 * (ridge - mle) / (mle - least), atol=0.051)


def test_least_squares_points_to_the_family_that_suits():
    x = np.arange(20.0) ** 1.1
    counts = assess(pd.DataFrame({"x": x, "y": np.floor(np.exp(x / 6))}))
    assert "fits are negative. If it is one, run again with --family poisson" in words(counts)
    binary = assess(pd.DataFrame({"x": x, "y": 1 * (x > 12)}), family="gaussian")
    assert "fits lie outside them" in words(binary)


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        (np.arange(12) % 3, "binomial", "has 3 different values"),
        (np.arange(12) % 3 - 0.5, "poisson", "no count"),
        (1 * (np.arange(12) == 4), None, "at least 3 of each value, or use --family gaussian"),
        (
            ["no", "yes", "yse"] * 4,
            None,
            "3 levels .'no', 'yes', 'yse'.. A response needs numbers, or two words",
        ),
        (np.arange(12) % 2, "logit", "Use gaussian, binomial or poisson"),
    ],
)
def test_a_response_that_does_not_suit_the_family_is_refused(y, family, message):
    with pytest.raises(biasvar.InputError, match=message):
        assess(pd.DataFrame({"x": np.sqrt(np.arange(12)), "y": y}), family=family)
