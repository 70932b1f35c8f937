"""Stored results last, and files that are not whole results are named."""

import importlib.util
import json
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from oracles import config

import biasvar

# Written by release 1.0.0 from format_1.yaml. Never regenerate it.
FORMAT_1 = Path(__file__).parents[1] / "stored/format_1.nc"
# The same format with more in it, written by release 1.1.0 from release_1_1.yaml. Never regenerate it either.
RELEASE_1_1 = FORMAT_1.with_name("release_1_1.nc")
# A logistic study and one with a prior, written by release 2.0.0 from the configs of their names. Nor these.
LOGISTIC_2_0, PRIOR_2_0 = FORMAT_1.with_name("release_2_0.nc"), FORMAT_1.with_name("release_2_0_prior.nc")


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copy(FORMAT_1, tmp_path / "result.nc"))


@pytest.mark.parametrize("file", [FORMAT_1, RELEASE_1_1, LOGISTIC_2_0, PRIOR_2_0], ids=lambda file: file.stem)
def test_a_released_result_opens_whole(file):
    result = biasvar.load(file)
    with xr.open_datatree(file, engine="h5netcdf") as raw:
        for node in raw.load().subtree:  # reading may add what a release kept only in words
            for name, variable in node.variables.items():
                assert variable.identical(result[node.path].variables[name]), (node.path, name)


def test_a_result_of_release_1_1_keeps_its_meaning():
    result = biasvar.load(RELEASE_1_1)
    ols = result["estimators/ols"].to_dataset().sel(scenario="normal")
    # The design is diag(1, 2) four times over, so V(0) = σ²·diag(1/4, 1/16).
    np.testing.assert_allclose(ols["variance_exact"], np.array([0.5, 2]) ** 2 * 0.3125)
    np.testing.assert_allclose(ols["coverage_exact"], 0.95)
    rows = biasvar.summary(result)
    assert set(rows["estimator"]) == {"ols", "liu", "lasso", "near"}
    assert {"relative_risk", "nonzero", "mse_ratio"} < set(rows["metric"])
    assert biasvar.Experiment(**json.loads(result.attrs["config"])).to_dict()["replicates"] == 400


@pytest.mark.slow
def test_a_result_of_release_1_1_is_tabulated_plotted_and_reported(tmp_path, cli):
    shutil.copy(RELEASE_1_1, tmp_path / "result.nc")
    status, out, _ = cli("table --metric relative_risk --format latex", str(tmp_path))
    assert (status, r"\hat{\theta}_{d}" in out, "Relative risk" in out) == (0, True, True)
    assert [cli(line, str(tmp_path))[0] for line in ("check", "plot --figure curves", "report")] == [0, 0, 0]


def test_results_of_release_2_0_keep_their_meaning():
    logistic, prior = biasvar.load(LOGISTIC_2_0), biasvar.load(PRIOR_2_0)
    # Each coefficient rests on 4 or 8 fair trials, and has no estimate if they are all alike.
    has_estimate = 1 - 2 / np.array([2**4, 2**8])
    np.testing.assert_allclose(logistic["estimators/mle/separation_exact"], 1 - has_estimate**2)
    assert {"log_loss", "error_rate", "cv_error", "separation"} < set(biasvar.summary(logistic)["metric"])
    # Ridge's Bayes risk is Σ(α²τ² + σ²d)/(d + α)², here with d = 4 and 16, τ² = 1/2 and σ = 1.
    np.testing.assert_allclose(
        prior["estimators/ridge/mse_exact"], [4.5 / 25 + 16.5 / 289, 12 / 64 + 24 / 400]
    )
    assert set(biasvar.summary(prior)["estimator"]) == {"ridge", "net"}


@pytest.mark.slow
@pytest.mark.parametrize("file", [LOGISTIC_2_0, PRIOR_2_0], ids=lambda file: file.stem)
def test_a_result_of_release_2_0_is_checked_tabulated_and_reported(file, tmp_path, cli):
    shutil.copy(file, tmp_path / "result.nc")
    assert [cli(line, str(tmp_path))[0] for line in ("check", "table --metric mse --no-mcse", "report")] == [
        0,
        0,
        0,
    ]


def test_format_1_keeps_its_meaning():
    result = biasvar.load(FORMAT_1)
    # The design is diag(1, 2) twice over, so V(0) = σ²·diag(1/2, 1/8).
    np.testing.assert_allclose(result["estimators/ols/variance_exact"], np.array([0.5, 2]) ** 2 * 0.625)
    assert set(biasvar.summary(result)["estimator"]) == {"ols", "ridge", "gcv"}
    assert biasvar.Experiment(**json.loads(result.attrs["config"])).to_dict()["replicates"] == 2000


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_format_1_is_described_as_the_same_study_is_today():
    old = biasvar.load(FORMAT_1)
    new = biasvar.run(json.loads(old.attrs["config"]))
    # That release had one note for both losses.
    assert json.loads(old.attrs["metrics"]) == json.loads(new.attrs["metrics"].replace("pred_note", "note"))
    assert all(check in json.loads(new.attrs["checks"]) for check in json.loads(old.attrs["checks"]))
    for name in ("measurably_better", "bound_obstacle"):
        np.testing.assert_array_equal(old[f"estimators/ridge/{name}"], new[f"estimators/ridge/{name}"])


@pytest.mark.slow
def test_format_1_is_checked_plotted_and_reported(stored, cli):
    status, out, _ = cli("check --strict", str(stored.parent))
    assert (status, "Verdict: PASS" in out) == (0, True)
    assert cli("plot --figure tradeoff --figure selection --format svg", str(stored.parent))[0] == 0
    assert "</svg>" in (stored.parent / "figures/tradeoff.svg").read_text(encoding="utf-8")
    assert cli("report", str(stored.parent))[0] == 0


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "format version 2.*Upgrade"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "truncated"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a netCDF-4 file"),
        (lambda path: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"), "not a biasvar result"),
    ],
)
def test_other_files_are_named_and_left_alone(stored, spoil, message):
    spoil(stored)
    before = stored.read_bytes()
    for use in (biasvar.load, lambda folder: biasvar.run(config(), output=folder)):
        with pytest.raises(biasvar.InputError, match=message):
            use(stored.parent)
    assert stored.read_bytes() == before


@pytest.mark.slow
def test_reading_imports_nothing_that_the_file_names(stored, cli, monkeypatch):
    (stored.parent / "named_in_file.py").write_text("class Model: ...")
    monkeypatch.syspath_prepend(stored.parent)
    with h5py.File(stored, "r+") as file:
        settings = json.loads(file.attrs["config"])
        settings["estimators"]["gcv"] = {"kind": "sklearn", "class": "named_in_file.Model"}
        file.attrs["config"] = json.dumps(settings)
    assert [cli(line, str(stored))[0] for line in ("check", "plot --figure agreement")] == [0, 0]
    assert "named_in_file" not in sys.modules


@pytest.mark.parametrize(
    "cut",
    [
        lambda result: result.sel({"noise.sigma": [2, 0.5]}),
        lambda result: result.sel({"noise.sigma": 2}),
        lambda result: result.sel(lam=[10, 1, 0.1]),
        lambda result: result["estimators"],
        lambda result: "results/ridge",
    ],
)
@pytest.mark.slow
def test_a_cut_result_is_refused_and_never_mislabelled(cut, tmp_path):
    result = cut(biasvar.load(FORMAT_1))
    for use in (
        biasvar.summary,
        biasvar.verdicts,
        biasvar.plots.agreement,
        lambda it: biasvar.report(it, tmp_path),
    ):
        with pytest.raises(biasvar.InputError, match="Give"):
            use(result)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """A stored result with text of all sorts, flags, padding, and a path that differs between cells."""
    settings = config(
        title="  Größe 岭回归 😀 <b>\\n\n",
        replicates=50,
        precision={"metric": "mse", "relative": 0.5},
        estimators={"ols": {"kind": "ols", "label": "最小二乘"}, "ridge": {"kind": "ridge", "alpha": [1, 2]}},
        design={"kind": "gaussian", "n": 20},
        truth={"theta": "equal"},
        sweep={"design.dim": {"zwölf": 12, "3 é": 3}},
    )
    folder = tmp_path_factory.mktemp("stored") / "résultats 岭#mode=dap4"
    return biasvar.run(settings, output=folder, figures=False), folder


def test_what_is_loaded_is_identical_to_what_was_run(varied):
    result, folder = varied
    loaded = biasvar.load(folder)
    xr.testing.assert_identical(loaded, result)
    assert list(loaded["estimators"].children) == ["ols", "ridge"]
    assert loaded["problem/precision_reached"].dtype == result["problem/precision_reached"].dtype


def test_xarray_alone_opens_a_result(varied):
    result, folder = varied
    with xr.open_datatree(folder / "result.nc", engine="h5netcdf") as plain:
        xr.testing.assert_identical(plain.load(), result)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("netCDF4"), reason="needs the dev extra")
def test_the_netcdf_library_opens_a_result(varied, tmp_path):
    """In a process of its own, since that library brings a second copy of HDF5."""
    result, folder = varied
    shutil.copy(folder / "result.nc", tmp_path)
    rewrite = (
        "import xarray; xarray.open_datatree('result.nc', engine='netcdf4').load().to_netcdf('again.nc')"
    )
    subprocess.run([sys.executable, "-c", rewrite], cwd=tmp_path, check=True)
    xr.testing.assert_identical(biasvar.load(tmp_path / "again.nc"), result)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("netCDF4"), reason="needs the dev extra")
def test_the_netcdf_library_opens_a_result_after_an_append(varied, tmp_path):
    file = shutil.copy(varied[1] / "result.nc", tmp_path)
    xr.Dataset({"z": ("k", [1.0, 2, 3])}).to_netcdf(file, mode="a", group="mine", engine="h5netcdf")
    code = """import netCDF4, xarray
assert xarray.open_datatree("result.nc", engine="netcdf4").load()["mine/z"].sum() == 6
assert netCDF4.Dataset("result.nc")["estimators/ols/mse"].get_dims()[0].group().path == "/"
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def first_row(X, y, alpha):
    return X[0]


def stored_again(folder, **changes):
    biasvar.run(config(replicates=20, **changes), output=folder, figures=False, jobs=1)
    return biasvar.load(folder)["estimators/it"]


def test_a_huge_whole_number_labels_a_path(tmp_path):
    estimator = {"kind": "function", "function": first_row, "vary": {"alpha": [1, 10**20]}}
    assert stored_again(tmp_path, estimators={"it": estimator})["alpha"].values.tolist() == [1, 1e20]


@pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
def test_any_message_from_a_fit_is_stored(tmp_path):
    def complaining(X, y):
        warnings.warn("donn\udce9es\0.csv", stacklevel=1)
        return X[0]

    message = stored_again(tmp_path, estimators={"it": complaining})["first_warning"].item()
    assert message.endswith(r"donn\udce9es\x00.csv")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
def test_thousands_of_variables_share_a_swept_dimension(tmp_path):
    def wordy(X, y):
        return {"coef": X[0]} | {f"k{i}": float(i) for i in range(900)}

    found = stored_again(tmp_path, estimators={"it": wordy}, sweep={"noise.sigma": [1, 2]})
    assert found["k899"].values.tolist() == [899, 899]


def test_nul_in_a_config_is_refused_before_the_run():
    with pytest.raises(biasvar.InputError, match="title: has a NUL"):
        biasvar.Experiment(**config(title="a\0b"))


def test_a_path_that_looks_like_an_address_is_a_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(biasvar.InputError, match="does not exist"):
        biasvar.load("file://results/result.nc")
    Path("file:/results").mkdir(parents=True)
    shutil.copy(FORMAT_1, "file:/results/result.nc")
    assert "ridge" in biasvar.load("file://results/result.nc")["estimators"].children


@pytest.mark.slow
def test_threads_save_and_load_at_once(tmp_path):
    def round_trip(name):
        result = biasvar.run(config(replicates=50, title=name), output=tmp_path / name, figures=False, jobs=1)
        xr.testing.assert_identical(biasvar.load(tmp_path / name), result)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(round_trip, "abcd"))
