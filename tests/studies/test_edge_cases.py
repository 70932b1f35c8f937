"""Correct code at the edges: no crash and no failed check, and a plain word where fits fail or rounding rules.

Each run here fails a check by chance with probability at most 1e-6.
"""

import numpy as np
import pytest
from oracles import config, outcomes, run

import biasvar
from experiments.calibration import fuzz

OLS = {"ols": {"kind": "ols"}}
ZERO_DESIGN = {"design": {"kind": "grid", "n": 1}, "truth": {"theta": [1]}}
FAINT_NOISE = {"replicates": 300, "noise": {"sigma": 1e-30}, "estimators": OLS}
CLASSIFIER = {"kind": "sklearn", "class": "sklearn.linear_model.LogisticRegression"}

EDGES = {
    "a design of zeros": ZERO_DESIGN | {"estimators": OLS},
    "no steps": {
        "design": {"kind": "uniform", "n": 30, "dim": 3, "low": 100, "high": 200},
        "features": {"kind": "polynomial", "degree": 1},
        "truth": {"theta": "bottom_eigenvector"},
        "noise": {"sigma": 1, "kind": "laplace"},
        "estimators": {"gd": {"kind": "gradient_descent", "steps": [0, 10]}},
    },
    "a constant loss over many test points": {
        "features": {"kind": "polynomial", "degree": 0},
        "truth": {"theta": [5]},
        "test": {"size": 3000},
        "estimators": {"pcr": {"kind": "pcr", "components": [0]}},
    },
    "least squares without error": {
        "noise": {"sigma": 1e-10},
        "estimators": {"ridge": {"kind": "ridge", "alpha": [0.1, 1]}},
    },
}


@pytest.mark.parametrize("case", range(12))
def test_a_generated_config_neither_crashes_nor_fails(case, seed):
    assert fuzz.attempt(fuzz.generate(1000 * seed + case), draw=case == 0).fault == ""


@pytest.mark.parametrize("edge", EDGES)
def test_an_edge_neither_crashes_nor_fails(edge):
    assert fuzz.attempt(config(replicates=50, **EDGES[edge]), draw=False) == fuzz.Trial()


def test_what_double_precision_cannot_tell_is_inconclusive():
    result = run(
        replicates=300,
        design={"kind": "gaussian", "n": 30, "dim": 1, "sampling": "random"},
        features={"kind": "polynomial", "degree": 14},
        truth={"theta": "bottom_eigenvector", "norm": 5},
        noise={"sigma": 1e-8, "scale": "where(x>0.5,1,1e-6)"},
        estimators=OLS,
    )
    assert set(biasvar.verdicts(result).query("check != 'noise'")["verdict"]) == {"inconclusive"}


def test_a_truth_far_from_zero_keeps_its_exact_slope(seed):
    """The truth is in the span, so the bias is nil. Inputs near 1e6 are rounded by 1e-10."""
    result = run(
        seed=seed,
        replicates=10,
        design={"kind": "uniform", "n": 6, "dim": 3, "low": 1e6, "high": 1e6 + 1},
        truth={"function": "x1"},
        estimators={"ols": {"kind": "ols", "intercept": True}},
    )
    # A truth that is given as a function is averaged over drawn test points, so theory's value is given those.
    assert result["estimators/ols"]["pred_bias2_conditional"] < 1e-7**2


class Shifted:
    """Minimum-norm least squares, with a constant added to each coefficient."""

    def __init__(self, shift):
        self.shift = shift

    def fit(self, phi, y):
        self.coef_ = np.linalg.lstsq(phi, y)[0] + self.shift

    def predict(self, phi):
        return phi @ self.coef_


def shifted(shift):
    return {"it": {"kind": "sklearn", "class": Shifted(shift), "claim": {"kind": "ols"}}}


def test_a_small_fault_still_fails_on_a_design_of_zeros():
    rows = biasvar.verdicts(run(replicates=20, estimators=shifted(1e-9), **ZERO_DESIGN))
    assert set(rows.query("check != 'noise'")["verdict"]) == {"fail"}


def notes(result):
    return biasvar.summary(result).set_index("metric")["note"]


def test_a_gap_from_rounding_is_noted_in_every_table(workspace, cli, tmp_path):
    """The exact error is near 1e-60, while doubles near 1 are 1e-16 apart."""
    workspace(**FAINT_NOISE)
    status, printed, _ = cli("run study.yaml -o out --no-figures -j 1")
    assert status == 0
    assert "within rounding error" in printed
    assert notes(biasvar.load("out"))["mse"] == "rounding"
    assert cli("report out")[0] == 0
    for name in ("tables.md", "tables.tex", "report.html"):
        assert "within rounding error" in (tmp_path / "out" / name).read_text(encoding="utf-8")


def test_an_ordinary_study_has_no_note(seed):
    assert set(notes(run(seed=seed))) == {""}


def test_rounding_is_not_blamed_for_a_gap_too_large_for_it():
    result = run(**FAINT_NOISE)
    assert notes(result)["mse"] == "rounding"
    result["estimators/ols"]["mse"].values[...] = 1e-10**2
    assert notes(result)["mse"] == ""


def test_rounding_is_not_blamed_beside_a_failed_check():
    result = run(**FAINT_NOISE)
    result["checks"]["verdict"].values[0] = "fail"
    assert set(notes(result)) == {""}


@pytest.mark.parametrize("replicates", [5, 20])
def test_a_lone_estimator_without_a_fit_leads_the_summary(workspace, cli, replicates):
    workspace(replicates=replicates, estimators={"m": CLASSIFIER})
    status, printed, _ = cli("run study.yaml -o out -j 1")
    assert status == 1
    assert printed.split("\n\n")[1].startswith("Every fit of m failed. The first error: ValueError")
    assert cli("check out --strict")[0] == 1


def test_an_estimator_without_a_fit_is_never_part_of_a_pass(workspace, cli):
    """Every check of least squares on a design of zeros passes, at a resolution that a short run reaches."""
    checks = {"false_alarm": 1e-6, "resolution": 1}
    workspace(replicates=300, checks=checks, estimators=OLS | {"m": CLASSIFIER}, **ZERO_DESIGN)
    status, printed, _ = cli("run study.yaml -o out --no-figures --strict -j 1")
    assert outcomes(biasvar.load("out")) == {"pass", "no theory"}
    assert status == 1
    assert printed.index("Every fit of m failed") < printed.index("Verdict: INCONCLUSIVE")


def test_a_report_needs_no_stored_replicates(tmp_path):
    design, truth = {"kind": "gaussian", "n": 4}, {"function": "sin(x1)"}
    result = run(replicates=5, design=design, truth=truth, store={"samples": 0})
    biasvar.report(result, tmp_path, figures=False)
    assert "ridge" in (tmp_path / "report.html").read_text(encoding="utf-8")
