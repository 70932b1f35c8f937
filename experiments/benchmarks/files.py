"""Files and whole commands, against release 1.0 in the same run. Run it on an idle machine with two cores or more.

    python -m experiments.benchmarks.files [PART …] [--table Hitters.csv --response Salary]

Without a table, `assess` gets a generated one of the shape of Hitters.csv. Prints a Markdown table, and exits with 1 if
a target is missed.
"""

import argparse
import compileall
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.measuring import CHECKOUT, Figure, commands, release_1, reported

EXAMPLE = Path(__file__).resolve().parents[1] / "reference.yaml"

# Each release saves its own result of the same study, and loads its own file.
SAVING_AND_LOADING = """
import json, pathlib, sys, time
import biasvar
from biasvar._simulate import netcdf

estimators = {f"ridge_{k}": {"kind": "ridge", "alpha": 0.1 * (k + 1)} for k in range(79)}
result = biasvar.run(sys.argv[1], overrides={"replicates": 1000, "estimators": {"ols": {"kind": "ols"}, **estimators}})
file, start = pathlib.Path(sys.argv[2]), time.perf_counter()
if hasattr(netcdf, "write"):  # release 1.0
    netcdf.write(result, file)
else:
    file.write_bytes(netcdf.to_bytes(result))
saved = time.perf_counter()
assert len(biasvar.load(file)["estimators"].children) == 80
print(json.dumps([saved - start, time.perf_counter() - saved]))
"""


def estimators(options):
    def times(release):
        line = [sys.executable, "-c", SAVING_AND_LOADING, EXAMPLE, Path(tempfile.mkdtemp(), "result.nc")]
        return json.loads(subprocess.run(line, cwd=release, stdout=subprocess.PIPE, check=True).stdout)

    for verb, now, before in zip(("saving", "loading"), times(CHECKOUT), times(release_1()), strict=True):
        yield Figure(f"{verb} 80 estimators, s", now)
        yield Figure(f"{verb} 80 estimators: times faster than release 1.0", before / now, at_least=3)


def against_release_1(name, line, rounds, megabytes=None):
    """The releases take turns at this command line, on two workers, each into a new folder."""
    usages, sizes = [], {}
    for release in (CHECKOUT, release_1()) * rounds:
        with tempfile.TemporaryDirectory() as folder:
            usage = commands([*line, "-j", 2, "-o", folder], release=release)
            sizes[release] = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        usages.append((usage.seconds, usage.seconds * usage.busy_cores))
    now, before = np.array(usages[::2]), np.array(usages[1::2])
    elapsed, cpu = np.median(now / before, axis=0)
    yield Figure(f"{name}, s", np.median(now[:, 0]))
    yield Figure(f"{name}: time over that of release 1.0", elapsed, at_most=0.5)
    yield Figure(f"{name}: CPU time over that of release 1.0", cpu)
    yield Figure(f"{name}: its folder, MB", sizes[CHECKOUT] / 1e6, at_most=megabytes)
    yield Figure(f"{name}: that of release 1.0, MB", sizes[release_1()] / 1e6)


def generated_table():
    """322 rows, 16 correlated counts, three columns of two categories, and a response that 59 rows lack."""
    rng, path = np.random.default_rng(0), Path(tempfile.mkdtemp(), "generated.csv")
    inputs = 3 * rng.normal(size=(322, 2)).repeat(8, axis=1) + rng.normal(size=(322, 16))
    table = pd.DataFrame(np.round(500 + 40 * inputs)).add_prefix("count_")
    table[["league", "division", "new_league"]] = rng.choice(["A", "N"], size=(322, 3))
    table["Salary"] = np.round(500 + 6 * inputs.sum(axis=1) + 300 * rng.normal(size=322))
    table.loc[:58, "Salary"] = np.nan
    table.to_csv(path, index=False)
    return path


def assess(options):
    table = options.table.resolve() if options.table else generated_table()
    line = ["assess", table, "--response", options.response, "--missing", "drop"]
    yield from against_release_1(f"`assess` on {table.name}", line, options.rounds, megabytes=15)


def rules(options):
    # A relative path, so that each release runs the example that it ships.
    line = ["run", "configs/rules.yaml"]
    yield from against_release_1("`rules` with its figures", line, options.rounds, megabytes=30)


def sweep_of(cells):
    levels = f"sweep.noise.sigma={{log: [0.1, 10], num: {cells}}}"
    return ["run", EXAMPLE, "--set", "replicates=1000", "--set", levels]


def cells(options):
    yield from against_release_1("200 cells with figures", sweep_of(200), options.rounds)


def planning(options):
    """The longest silence of a dry run, whose messages go to a pipe as they would to a log."""
    line = [sys.executable, "-m", "biasvar", *sweep_of(10_000), "--dry-run"]
    moments, counts = [time.perf_counter()], 0
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(line, cwd=CHECKOUT, **pipes) as process:
        for message in process.stdout:
            moments.append(time.perf_counter())
            counts += bool(re.match("plann", message))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    yield Figure("a dry run of 10,000 cells, s", moments[-1] - moments[0])
    yield Figure("the same: its first sign of life, s", moments[1] - moments[0])
    yield Figure("the same: lines of progress while planning", counts, at_least=1)


PARTS = {part.__name__: part for part in (estimators, assess, rules, cells, planning)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--table", type=Path, help="the file for `assess`")
    parser.add_argument("--response", default="Salary", help="its response")
    parser.add_argument("--rounds", type=int, default=5, help="of each whole command")
    options = parser.parse_args()
    for unknown in set(options.parts) - PARTS.keys():
        parser.error(f"there is no part '{unknown}'. Choose from: {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        for release in (CHECKOUT, release_1()):  # as an installer does
            compileall.compile_dir(release / "biasvar", quiet=1)
        return reported(figure for name in options.parts or PARTS for figure in PARTS[name](options))


if __name__ == "__main__":
    sys.exit(main())
