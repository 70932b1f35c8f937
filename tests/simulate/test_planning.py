"""Many cells share what they can, and their planning gives a sign of life."""

import sys
from types import SimpleNamespace

import pytest
import xarray as xr
from oracles import config, run

SWEEP = {"noise.sigma": [0.5, 1, 2]}


@pytest.fixture
def slow_planning(monkeypatch):
    monkeypatch.setattr("biasvar._text.progress.QUIET_SECONDS", 0)


@pytest.mark.parametrize(
    ("key", "levels"),
    [
        ("noise.sigma", [0.5, 2]),
        ("problem_seed", [1, 2]),
        ("design.correlation.rho", [0.1, 0.7]),
        ("design.scale", ["none", "unit_length"]),
        ("test", ["train", "population"]),
    ],
)
def test_a_cell_of_a_sweep_has_the_bits_of_that_cell_alone(key, levels):
    swept, alone = (run(replicates=50, sweep={key: each}) for each in (levels, levels[-1:]))
    for group in ("problem", "estimators/ols", "estimators/ridge"):
        xr.testing.assert_equal(*(each[group].to_dataset().isel({key: -1}) for each in (swept, alone)))


def test_slow_planning_is_counted_in_a_log(slow_planning, workspace, cli):
    workspace(sweep=SWEEP)
    _, _, messages = cli("run study.yaml --dry-run")
    for stage in ("validated", "set up", "ready"):
        assert f"planning: 2 of 3 cells {stage}\n" in messages


def test_quick_planning_is_silent(workspace, cli, monkeypatch):
    monkeypatch.setattr("biasvar._text.progress.QUIET_SECONDS", 3600)
    workspace(sweep=SWEEP)
    assert "planning" not in cli("run study.yaml --dry-run")[2]


def test_slow_planning_moves_the_bar_of_a_notebook(slow_planning, monkeypatch):
    shown = []

    def display(forms, **options):
        shown.append(forms["text/html"])
        return SimpleNamespace(update=display)

    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    )
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    run(**config(replicates=50, sweep=SWEEP))
    assert '<progress value="2" max="3"></progress> planning: 2 of 3 cells ready' in shown
    assert shown[-1] == ""
