"""The command line: exit statuses, streams and files."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import biasvar

RUN = "run study.yaml --no-figures -j 1"
WRONG = {"kind": "sklearn", "class": "sklearn.linear_model.Ridge", "claim": {"kind": "ridge", "alpha": 30}}


def test_init_then_run_gives_files_and_a_summary(workspace, cli):
    Path("x.yaml").write_text(cli("init")[1], encoding="utf-8")
    status, out, err = cli("run x.yaml --set replicates=5000 --set checks.false_alarm=1e-6")
    assert (status, err) == (0, "")
    for words in (
        "Verdict: PASS",
        "bound λ = 2/‖θ₀‖² = 0.6154",
        "exact threshold",
        "best λ",
        "bias²",
        "results/x",
    ):
        assert words in out
    assert Path("results/x/figures/tradeoff.png").read_bytes().startswith(b"\x89PNG")
    with xr.open_datatree("results/x/result.nc") as stored:
        table = pd.read_csv(
            "results/x/summary.csv",
            converters={"estimate": float, "value": lambda text: float(text or "nan")},
        )
        rows = table.query("estimator == 'ridge' and metric == 'mse'")
        assert rows["estimate"].tolist() == stored["estimators/ridge/mse"].values.tolist()
        assert rows["value"].tolist() == stored["estimators/ridge/lam"].values.tolist()
    assert cli("check results/x --strict")[0] == 0


@pytest.mark.parametrize(
    ("changes", "verdict", "plain", "strict"),
    [
        ({"replicates": 10}, "(INCONCLUSIVE. )?Nothing disagreed", 0, 1),
        ({"replicates": 10, "estimators": {"it": {"kind": "hierarchical"}}}, "NO THEORY", 0, 1),
        ({"replicates": 50, "estimators": {"it": WRONG}}, "FAIL", 1, 1),
    ],
)
@pytest.mark.slow
def test_exit_status_follows_the_verdict(workspace, cli, changes, verdict, plain, strict):
    workspace(**changes)
    for line in (RUN, "check results/study"):
        status, out, _ = cli(line)
        assert (status, cli(line, "--strict")[0]) == (plain, strict)
        assert re.search(f"Verdict: {verdict}", out)


@pytest.mark.parametrize(
    "line",
    [
        "run missing.yaml",
        "run .",
        f"{RUN} --set noise.sigma=-1",
        f"{RUN} --set sigma",
        f"{RUN} --set title=\udcff",
        f"{RUN} --set seed=\udcff",
        f'{RUN} --set title="\\UFFFFFFFF"',
        f"{RUN} -j 0",
        f"{RUN} -o study.yaml",
        "check nowhere",
        "plot study.yaml",
        "init nothing",
    ],
)
def test_bad_input_is_status_2_without_a_traceback_or_a_folder(workspace, cli, line):
    workspace()
    status, out, err = cli(line)
    assert (status, out) == (2, "")
    assert err.startswith("error: ")
    assert "Traceback" not in err
    assert not Path("results").exists()


def test_an_unexpected_error_is_status_3(workspace, cli, monkeypatch):
    workspace()
    monkeypatch.setattr("biasvar._run.make_plan", lambda *arguments: 1 / 0)
    assert cli(RUN)[0] == 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["--help", "init", "init --list", "schema"])
def test_output_to_a_full_disk_gets_one_line(line):
    with Path("/dev/full").open("w") as full:
        command, buffered = (
            [sys.executable, "-m", "biasvar", *line.split()],
            os.environ | {"PYTHONUNBUFFERED": ""},
        )
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert (done.returncode, done.stderr.count("\n")) == (3, 1)
    assert done.stderr.startswith("error: cannot write the output: No space left")


def test_quiet_prints_nothing(workspace, cli):
    workspace()
    assert cli(RUN, "--quiet") == (0, "", "")


def test_users_text_steers_neither_terminal_nor_spreadsheet(workspace, cli):
    workspace(replicates=10, sweep={"noise": {"=1+1": {"sigma": 1}, "-2": {"sigma": 2}}})
    out = cli(RUN, "--set", "title=[red]x \x1b[2J")[1]
    assert out.startswith("[red]x \\x1b[2J")
    for name in ("summary", "checks"):
        assert set(pd.read_csv(f"results/study/{name}.csv")["noise"]) == {"'=1+1", "'-2"}


def test_dry_run_names_the_cells_and_writes_nothing(workspace, cli):
    workspace(sweep={"design.n": [10, 20]}, replicates=10**9)
    status, out, _ = cli(RUN, "--dry-run")
    assert status == 0
    for words in ("design.n = 20: n = 20, p = 5", "Expected time", "Expected memory"):
        assert words in out
    assert not Path("results").exists()


def test_the_schema_knows_every_key(cli):
    schema = json.loads(cli("schema")[1])
    assert {"design", "truth", "noise", "estimators", "sweep", "precision"} <= schema["properties"].keys()
    assert "lambda" in schema["$defs"]["Ridge"]["properties"]


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "biasvar", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not any(name in imported for name in ("numpy", "pydantic", "rich"))


def test_public_names_resolve_and_the_rest_is_private():
    assert all(getattr(biasvar, name) for name in biasvar.__all__)
    modules = {path.stem for path in Path(biasvar.__file__).parent.iterdir() if path.name[0] != "_"}
    assert modules == {"plots", "py", "testing", "theory"}
