"""Tables, the summary, figures and the report show whatever metrics and checks a result describes."""

import json
import re
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from oracles import THETA, config, run
from test_paper_tables import rows_of
from test_report import written

import biasvar
from biasvar import plots
from biasvar._results.ranking import rankings
from biasvar._results.variables import CheckInfo, MetricInfo
from biasvar.plots._saving import suitable

LABEL = "<b>$gain_1$</b>"
ENDS = ("", "_mcse", "_exact")
FURTHER = [
    MetricInfo(name="gain", label=LABEL, best="greatest"),
    MetricInfo(name="gain_diff", label="its difference", compares="gain", accompanies="gain"),
    MetricInfo(name="gain_median", label="its median", accompanies="gain"),
    MetricInfo(name="bare", label="bare number", note="bare_note"),
    MetricInfo(name="share", label="share", dims=("coef",)),
]


def with_further(result):
    """`gain` is the coefficient error negated, `bare` is ‖θ̂‖² with nothing beside it, and `share` is the bias."""
    result = result.copy()
    result.attrs["metrics"] = json.dumps(json.loads(result.attrs["metrics"]) + list(map(asdict, FURTHER)))
    for group in result["estimators"].children.values():
        data = group.to_dataset()
        new = {"sample_gain": -data["sample_mse"], "bare": data["norm2"], "bare_note": data["note"]}
        for name, source in (("gain", "mse"), ("gain_diff", "mse_diff"), ("gain_median", "mse")):
            new |= {name + end: data[source + end] * (1 if end == "_mcse" else -1) for end in ENDS}
        new |= {f"share{end}": data[f"bias{end}"] for end in ENDS}
        new["share_failed"] = xr.zeros_like(data["bias"]) + 7 * (data["coef"] == 1)
        group.update({name: array.variable for name, array in new.items()})
    return result


@pytest.fixture(scope="module")
def result():
    worse = {"kind": "ridge", "alpha": 300}
    return with_further(run(replicates=200, estimators=config()["estimators"] | {"worse": worse}))


def line(axes, label):
    return next(each for ax in np.ravel(axes) for each in ax.lines if each.get_label() == label)


def test_coefficients_are_tabulated_by_feature_and_padding_is_left_out():
    result = run(
        replicates=50, truth={"theta": "equal"}, sweep={"design.dim": [2, 3], "replicates": [50, 60]}
    )
    table = biasvar.summary(result, by="coef")
    columns = list(biasvar.summary(result))
    assert list(table) == [*columns[:5], "coef", *columns[5:]]
    assert len(table) == 2 * (2 + 3) * (1 + 3) * 2
    row = table[(table["value"] == 20) & (table["coef"] == "x3") & (table["metric"] == "bias")].iloc[-1]
    stored = (
        result["estimators/ridge"].to_dataset().sel({"design.dim": 3, "replicates": 60, "lam": 20, "coef": 2})
    )
    assert [row[key] for key in ("estimate", "mcse", "exact")] == [stored[f"bias{end}"] for end in ENDS]
    assert "replicates = 60" in str(biasvar.overview(result))


def test_coefficients_csv_follows_the_result_and_spares_a_users_file(tmp_path):
    path, small = tmp_path / "coefficients.csv", config(replicates=20, estimators={"ols": {"kind": "ols"}})
    options = {"output": tmp_path, "figures": False, "jobs": 1}
    path.write_text("mine")
    with pytest.raises(biasvar.InputError, match=r"coefficients\.csv"):
        biasvar.run(small, **options)
    biasvar.run(small, overwrite=True, **options)
    assert pd.read_csv(path)["coef"].tolist() == [f"x{j + 1}" for j in range(len(THETA)) for _ in range(2)]
    without = biasvar.run(small | {"truth": {"function": "x1**2"}}, overwrite=True, **options)
    assert not path.exists()
    with pytest.raises(biasvar.InputError, match="true θ₀"):
        biasvar.summary(without, by="coef")


def test_an_estimators_own_features_name_its_coefficients_and_draw_its_curves():
    line_fit = {"design": {"kind": "grid", "n": 9}, "truth": {"theta": [1, 2]}, "replicates": 20}
    result = run(
        **line_fit, features={"kind": "polynomial", "degree": 1}, estimators={"ols": {"kind": "ols"}}
    )
    shared = line(plots.fits(result, Figure()), "first fit").get_ydata()
    own = {"feature": xr.Variable("coef", ["a", "b"]), "curve_phi": 2 * result["problem/curve_phi"].variable}
    result["estimators/ols"].update(own)
    assert set(biasvar.summary(result, by="coef")["coef"]) == {"a", "b"}
    np.testing.assert_allclose(line(plots.fits(result, Figure()), "first fit").get_ydata(), 2 * shared)


def test_filters_of_an_estimators_own_features_are_not_set_beside_those_of_ols():
    own = {"kind": "ridge", "alpha": [1], "features": {"kind": "subset", "count": 2}}
    axes = plots.filters(run(replicates=20, estimators={"ols": {"kind": "ols"}, "own": own}), Figure())
    assert "OLS" not in [each.get_label() for each in axes[1].lines]


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_the_summary_names_the_oracle_wherever_it_ranks():
    tuned = {"kind": "ridge", "alpha": [0.1, 1], "tune": {"by": "oracle"}}
    text = str(biasvar.overview(run(replicates=20, metrics=["excess_risk"], estimators={"mine": tuned})))
    text = " ".join(text.split())
    assert text.count("mine") == text.count("mine (oracle)") >= 5


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_selection_names_what_was_tuned_and_by_what():
    tuned = {"kind": "pcr", "components": [5, 1, 3], "tune": {"by": "oracle"}}
    result = run(replicates=20, estimators={"it": tuned})
    criterion, choices = plots.selection(result, Figure())
    assert (criterion.get_xlabel(), criterion.get_ylabel()) == ("components", "true error")
    data = result["estimators/it"]
    in_order = data["chosen_share"].values[np.argsort(data["candidate_components"].values)]
    np.testing.assert_array_equal(choices.patches[0].get_data().values[::2], in_order)  # bars, between gaps


def test_further_metrics_reach_the_tables_with_their_own_failures(result):
    assert {"gain", "gain_diff", "gain_median", "bare"} < set(biasvar.summary(result)["metric"])
    rows = biasvar.summary(result, by="coef").query("estimator == 'ols' and metric == 'share'")
    assert rows["failed"].tolist() == [0, 7, 0, 0, 0]
    assert rows["replicates"].tolist() == [200, 193, 200, 200, 200]


def test_the_greatest_of_a_negated_loss_is_the_least_of_that_loss(result):
    by_gain, by_loss = (
        [(each.name, each.point, each.tied) for each in rankings(result, metric)[0].placings]
        for metric in ("gain", "mse")
    )
    assert by_gain == by_loss
    assert by_gain[-1] == ("worse", 0, False)


def test_the_summary_has_a_row_for_each_added_metric(result):
    further = str(biasvar.overview(result)).partition("Further metrics")[2].partition("\n\n")[0]
    head, ols, ridge, worse, bare = re.search(
        rf"(ols.*)\s+{re.escape(LABEL)} \(\* greatest\)"
        + r"\s+(\*? ?\S+ ± \S+)" * 3
        + r"\s+bare number\s+(\S+)",
        further,
    ).groups()
    assert head.index("ridge") < head.index("worse")
    assert "*" in ols + ridge and "*" not in worse
    assert bare == f"{result['estimators/ols/norm2'].item():.4g}"
    assert "share, by coefficient" in further


def test_the_figure_draws_each_metric_where_it_belongs(result):
    assert "metrics" in suitable(result)
    axes, ridge = plots.metrics(result, Figure()), result["estimators/ridge"]
    assert [ax.get_ylabel() for ax in axes] == [LABEL, "bare number", "share", "bias", "variance"]
    np.testing.assert_array_equal(line(axes[0], "ridge, simulated").get_data(), [ridge["lam"], -ridge["mse"]])
    np.testing.assert_array_equal(line(axes[0], "ridge, exact").get_ydata(), -ridge["mse_exact"])
    np.testing.assert_array_equal(line(axes[2], "OLS, simulated").get_ydata(), result["estimators/ols/bias"])
    side_by_side = plots.metrics(
        result, Figure(), metric="norm2", at={"lambda": 20}, estimators=["ols", "ridge"]
    )
    assert line(side_by_side, "ridge, simulated").get_ydata()[0] == ridge["norm2"].sel(lam=20)


def test_comparison_and_losses_take_a_further_metric_or_say_why_not(result):
    ax = plots.comparison(result, Figure(), metric="gain")
    assert line(ax, "worse").get_xdata() == -result["estimators/worse/mse_diff"].item()
    assert (
        line(plots.comparison(result, Figure(), metric="bare"), "OLS").get_xdata()
        == result["estimators/ols/norm2"].item()
    )
    assert (
        line(plots.losses(result, Figure(), metric="gain"), "mean").get_xdata()
        == -result["estimators/ols/mse"].item()
    )
    with pytest.raises(biasvar.InputError, match="Choose from: mse, pred_error, train_error, gain"):
        plots.losses(result, Figure(), metric="bare")
    with pytest.raises(biasvar.InputError, match="has none"):
        plots.comparison(result, Figure(), metric="bare", kind="winners")


def test_the_report_tabulates_further_metrics_and_shows_the_warnings(result, tmp_path):
    result = result.copy()
    result.attrs["warnings"] = json.dumps(["mind <this>"])
    page, latex, markdown = written(result, tmp_path)
    assert "<li>mind &lt;this&gt;</li>" in page and LABEL not in page + latex + markdown

    def rows(title):
        return rows_of(markdown.partition(f"# {title}\n")[2])

    estimate, median, *_, difference = rows(r"\<b\>\$gain\_1\$\</b\>")
    assert estimate["ridge (λ = 0.3)"].startswith("**−") and median["ols"] == estimate["ols"]
    assert difference["worse (α = 300)"].startswith("−5.7")
    assert [row[""] for row in rows("Bare number")] == ["Estimate"]
    second = rows("Share, by coefficient")[1]
    assert second["Coefficient"] == "x2" and "7 fits without a value" in second["ols"]


def test_a_further_check_is_drawn_and_its_power_stated(result, tmp_path):
    result, check = result.copy(), CheckInfo(name="mine", label="my check", sensitivity="mine off by {:.1f}")
    result.attrs["checks"] = json.dumps([*json.loads(result.attrs["checks"]), asdict(check)])
    names = result["checks/check"]
    result["checks"].update({"check": names.where(names != "bias", "mine").variable})
    assert len(line(plots.agreement(result, Figure()), "my check").get_xdata())
    assert "mine off by" in written(result, tmp_path)[0]
