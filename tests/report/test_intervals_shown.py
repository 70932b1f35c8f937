"""What the summary, the tables and the figures say of intervals."""

import functools
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from oracles import THETA, run

import biasvar
from biasvar import plots

ESTIMATORS = {
    "ols": {"kind": "ols", "interval": "classical"},
    "ridge": {"kind": "ridge", "alpha": [0, 1, 8], "interval": {"kind": "classical", "level": 0.9}},
    "rule": {"kind": "tuned_ridge", "by": "evidence", "interval": "classical"},
    "plain": {"kind": "pcr", "components": 2},
}


@functools.cache
def study():
    return run(estimators=ESTIMATORS, replicates=400, store={"samples": 150})


@functools.cache
def sweep():
    """The free intercept takes the first coefficient, and one cell has no intervals."""
    return run(
        design={"kind": "grid", "n": 10},
        features={"kind": "polynomial", "degree": 2},
        truth={"theta": [1, 0, 2]},
        noise={"sigma": 1, "scale": "0.1 + x**4"},
        estimators={"it": {"kind": "ols", "intercept": True}},
        sweep={
            "estimators.it": {
                "hc0": {"kind": "ols", "intercept": True, "interval": "hc0"},
                "none": {"kind": "ols", "intercept": True},
            },
            "design.n": [10, 20, 40],
        },
        replicates=100,
    )


def test_the_summary_says_which_intervals_under_cover_and_by_how_much(workspace, cli):
    rows = (np.linspace(0, 1, 20)[:, None] ** 3).tolist()
    workspace(
        design={"kind": "matrix", "rows": rows},
        features={"kind": "polynomial", "degree": 1},
        truth={"theta": [1, 0]},
        noise={"sigma": 1, "scale": "0.1 + x"},
        estimators={
            "ols": {"kind": "ols", "interval": "classical"},
            "gls": {"kind": "gls", "scale": "0.1 + x", "interval": "classical"},
            "rule": ESTIMATORS["rule"],
        },
    )
    status, printed, _ = cli("run study.yaml --no-figures -j 1 -o out")
    assert status == 0 and "Verdict: PASS" in printed
    printed = " ".join(printed.split())
    assert "The intervals of ols and rule cover less often than they should" in printed
    assert "ols 95% classical 1 of 2 cases 27.8% (exact) 72.2% (exact) for x " in printed
    assert "gls 95% classical 0 of 2 cases 5.0% (exact) 95.0% (exact) rule 95% naive classical" in printed


def test_without_a_true_theta_the_summary_says_why_nothing_is_scored(workspace, cli):
    workspace(truth={"function": "sin(x1)"}, estimators={"ols": ESTIMATORS["ols"]}, replicates=20)
    assert "ols: its intervals are not scored" in cli("run study.yaml --no-figures -j 1 -o out")[1]


def test_the_flat_table_notes_size_power_and_naive():
    table = biasvar.summary(study(), by="coef")
    notes = table[table["metric"] == "rejection"].groupby("estimator")["note"].agg(list)
    tests = ["size" if value == 0 else "power" for value in THETA]
    assert notes["ols"] == tests and notes["rule"] == [f"{test}; naive" for test in tests]
    assert set(table[(table["estimator"] == "rule") & (table["metric"] == "bias")]["note"]) == {""}
    swept = biasvar.summary(sweep(), by="coef")
    assert swept[swept["metric"] == "rejection"]["note"].tolist() == ["size", "power"] * 3


def test_the_report_names_each_interval_and_each_test(tmp_path):
    biasvar.report(study(), tmp_path, figures=[])
    table = (tmp_path / "tables.md").read_text(encoding="utf-8").split("## Rejection rate")[1].split("##")[0]
    table = " ".join(table.split())
    assert "| x4 | size |" in table and "| x1 | power |" in table
    assert "| ols (95% classical) | ridge (α = 0, 90% classical) | rule (95% naive classical) |" in table
    assert "A naive interval treats" in table
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.search(r"The intervals of [^<]*ridge[^<]* cover less often", page)


def lines(ax, label):
    return [line for line in ax.lines if line.get_label() == label]


def test_coverage_draws_the_exact_curve_and_each_nominal_level():
    ax = plots.coverage(study(), Figure(), coefs=1)
    ridge = study()["estimators/ridge"].sel(coef=1)
    for kind, name in {"exact": "coverage_exact", "simulated": "coverage"}.items():
        np.testing.assert_array_equal(lines(ax, f"ridge, {kind}")[0].get_xydata().T, [[0, 1, 8], ridge[name]])
    assert {line.get_ydata()[0] for line in lines(ax, "nominal level")} == {0.9, 0.95}
    assert lines(ax, "rule (naive), simulated")


def test_coverage_shows_size_and_power_along_a_swept_key():
    size, power = plots.coverage(sweep(), Figure(), metric="rejection")
    assert (size.get_ylabel(), power.get_ylabel()) == ("size", "power")
    exact = sweep()["estimators/it/rejection_exact"].sel({"estimators.it": "hc0", "coef": 1})
    np.testing.assert_array_equal(lines(size, "it, exact")[0].get_xydata().T, [[10, 20, 40], exact])
    assert lines(size, "nominal level")[0].get_ydata()[0] == pytest.approx(0.05)
    assert not lines(power, "nominal level")


def test_zipper_puts_the_misses_on_top():
    ax = plots.zipper(study(), Figure(), estimators="ridge", coefs=1, at={"alpha": 1})
    stored = study()["estimators/ridge"].sel(coef=1, alpha=1)
    missed = int(((stored["sample_lower"] > THETA[1]) | (stored["sample_upper"] < THETA[1])).sum())
    covers, misses = (
        lines(ax, label)[0].get_xydata().reshape(-1, 3, 2)[:, :2] for label in ("covers", "misses")
    )
    assert (len(covers), len(misses)) == (150 - missed, missed) and f"{missed} of 150 miss" in ax.get_title()
    assert misses[..., 1].min() > covers[..., 1].max()
    assert (np.prod(covers[..., 0] - THETA[1], axis=1) <= 0).all()


@pytest.mark.parametrize("figure", [plots.coverage, plots.zipper])
def test_a_figure_says_what_it_lacks(figure):
    with pytest.raises(biasvar.InputError, match="needs an estimator with an interval"):
        figure(study(), Figure(), estimators="plain")
    with pytest.raises(biasvar.InputError, match="those that have an interval: 1, 2"):
        figure(sweep(), Figure(), coefs=0)
    with pytest.raises(biasvar.InputError, match="have no intervals"):
        figure(sweep(), Figure(), at={"estimators.it": "none"})
