"""Scenarios behave as the levels of a swept key."""

import logging
import re

import pandas as pd
import pytest
from jsonschema import Draft202012Validator
from oracles import assert_same_bits, config, run

import biasvar
from biasvar._config.json_schema import json_schema
from biasvar._report.methods import methods

SCENARIOS = {
    "dense": {"design.n": 40, "design.dim": 7, "truth.theta": "equal", "truth.norm": 3},
    "as is": {},
    "rho 0.5": {"design.dim": 2, "truth.theta": [3, 0], "design.correlation.rho": 0.5, "noise.rho": 0.5},
}
OLS = {"ols": {"kind": "ols"}}
STUDY = {"replicates": 100, "scenarios": SCENARIOS, "sweep": {"noise.sigma": [1, 3]}}


def test_each_cell_has_the_numbers_of_its_own_config():
    result = run(**STUDY)
    assert result["estimators/ols/mse"].dims == ("scenario", "noise.sigma")
    assert result["problem/p"].values[:, 0].tolist() == [7, 5, 2]
    for name, keys in SCENARIOS.items():
        cell, changes = {"scenario": name, "noise.sigma": 3}, keys | {"noise.sigma": 3}
        alone = biasvar.run(config(replicates=100), overrides=changes, jobs=1)
        assert result["estimators/ols/mse"].sel(cell) == alone["estimators/ols/mse"]
        assert biasvar.draw(config(**STUDY), cell=cell).equals(biasvar.draw(config(), overrides=changes))


@pytest.mark.parametrize(
    "changes",
    [
        STUDY,
        {"scenarios": dict(reversed(SCENARIOS.items()))},
        {"scenarios": {"a": {"test.size": 9, "seed": 4, "replicates": 30}, "b": None}},
        {
            "scenarios": {
                "a": {"truth.theta": None, "truth.function": "x1"},
                "b": {"design.correlation": None},
            }
        },
        {
            "noise": {"df": 5, "sigma": 1},
            "scenarios": {"a": {"noise.kind": "laplace"}, "b": {"noise.kind": "chi2"}},
        },
        {
            "design": {"n": 20, "dim": 5},
            "scenarios": {"a": {"design.kind": "uniform"}, "b": {"design.kind": "gaussian"}},
        },
        {"scenarios": {"a": {"estimators.ridge": {"kind": "pcr", "components": [2]}}, "b": {}}},
        {
            "scenarios": {"a": {"noise": {"snr": 2}}, "b": {}},
            "sweep": {"noise.kind": ["laplace", "gaussian"]},
        },
    ],
)
def test_the_written_config_gives_the_same_study(changes, tmp_path):
    experiment = biasvar.Experiment(config(**{"replicates": 20} | changes))
    (tmp_path / "again.yaml").write_text(experiment.to_yaml(), encoding="utf-8")
    assert_same_bits(biasvar.run(experiment, jobs=1), biasvar.run(tmp_path / "again.yaml", jobs=1))
    validator = Draft202012Validator(json_schema())
    validator.validate(config(**changes))
    validator.validate(experiment.to_dict())


@pytest.mark.parametrize(
    ("scenarios", "message"),
    [
        (["a"], "scenarios: expected a mapping"),
        ({"design.n": 20}, "expected dotted keys under a name"),
        ({"a": {"noise.sigma": 2}}, "is swept too"),
        ({"a": {"title": "A"}}, "scenarios.a.title: holds for the whole study"),
        ({"a": {}, "b": {"estimators.more": {"kind": "ols"}}}, "estimators.more: is in some scenarios only"),
        ({"a": {"design.dimm": 2}}, "Did you mean 'dim'.*scenario = a"),
        (
            {"a": {"noise.kind": "laplace", "noise.df": 3}, "b": {"noise.kind": "chi2", "noise.df": 3}},
            "noise.df",
        ),
        ({str(k): {} for k in range(5001)}, "10,002 cells"),
    ],
)
def test_a_faulty_scenario_is_refused(scenarios, message):
    with pytest.raises(biasvar.InputError, match=message):
        biasvar.Experiment(config(**STUDY | {"scenarios": scenarios}))


def test_an_error_points_to_the_scenarios_line(tmp_path):
    text = (
        biasvar.Experiment(config()).to_yaml()
        + "scenarios:\n  a: {}\n  b:\n    design.dim: 5\n    design.n: -1\n"
    )
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(biasvar.InputError, match=f"line {len(text.splitlines())}: design.n.*scenario = b"):
        biasvar.Experiment.from_file(tmp_path / "study.yaml")


def test_overrides_reach_into_scenarios():
    experiment = biasvar.Experiment(config(**STUDY))
    changed = experiment.replace(["scenarios.rho 0.5.design.n=11", "scenarios.as is=null"])
    assert list(changed.to_dict()["scenarios"]) == ["dense", "rho 0.5"]
    assert biasvar.draw(changed, cell={"scenario": "rho 0.5", "noise.sigma": 1})["x"].shape == (11, 2)
    with pytest.raises(biasvar.InputError, match=r"design.n: is set by every scenario"):
        changed.replace(["design.n=50"])


def test_files_and_reports_name_the_scenarios(workspace, cli, tmp_path):
    workspace(**STUDY, estimators=OLS)
    assert "scenario = dense, noise.sigma = 1: n = 40, p = 7" in cli("run study.yaml --dry-run -j 1")[1]
    assert cli("run study.yaml -o out -j 1 --no-figures")[0] == 0
    for file in ("summary.csv", "checks.csv"):
        table = pd.read_csv(tmp_path / "out" / file)
        assert list(table["scenario"].unique()) == list(SCENARIOS)


def test_the_methods_describe_each_scenario_by_its_own_settings():
    scenarios = {
        "wide": {"design.dim": 7, "design.scale": "unit_length", "noise.kind": "chi2", "noise.df": 3},
        "curve": {"design": {"kind": "grid", "n": 9}, "features": {"kind": "spline", "count": 4}, "seed": 2},
        "own": {"noise": {"kind": "function", "function": lambda rng, x: rng.standard_normal(len(x))}},
    }
    text = methods(run(replicates=5, truth={"theta": "equal"}, scenarios=scenarios)).plain
    shared, wide, curve, own = re.split(r"Scenario \w+: ", text)
    assert "equal entries" in shared and "n = " not in shared and "seed 0" not in shared
    assert all(words in wide for words in ("7 inputs", "unit length", "χ² with 3 degrees"))
    assert all(
        words in curve for words in ("n = 9 evenly", "4 B-splines of degree 3", "Gaussian", "seed = 2")
    )
    assert "5 inputs" in own and "drawn by the function" in own and "unit length" not in own


def test_scenarios_extend_and_a_lost_one_is_named(tmp_path, caplog):
    def stored(scenarios, **changes):
        study = config(**STUDY | {"scenarios": scenarios, "estimators": OLS} | changes)
        return biasvar.run(study, output=tmp_path, jobs=1, figures=False)

    stored({"dense": SCENARIOS["dense"]})
    with caplog.at_level(logging.INFO, "biasvar"):
        assert_same_bits(stored(SCENARIOS), run(**STUDY, estimators=OLS))
    assert "reused 200 of 600 fits" in caplog.text
    refusals = {
        "scenarios no longer has as is": ({"dense": SCENARIOS["dense"]}, {}),
        "the scenario as is has changed: design.n was not set, and is now 9": (
            SCENARIOS | {"as is": {"design.n": 9}},
            {},
        ),
        "design.n was 30, and is now 31": (SCENARIOS, {"design": config()["design"] | {"n": 31}}),
    }
    for message, (scenarios, changes) in refusals.items():
        with pytest.raises(biasvar.InputError, match=re.escape(message)):
            stored(scenarios, **changes)
