"""Windows, macOS and clusters, by imposing here what their documentation says that they do."""

import errno
import io
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from oracles import assert_same_bits, config

import biasvar

SMALL = {"replicates": 50, "estimators": {"ols": {"kind": "ols"}}}
CONFIGS = Path(__file__).parents[2] / "configs"


def run(folder, progress=None, **changes):
    return biasvar.run(config(**SMALL | changes), output=folder, figures=False, jobs=1, progress=progress)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A stored result with text beyond ASCII."""
    estimators = {"θ_ols": {"kind": "ols"}, "ridge": {"kind": "ridge"}}
    run(path := tmp_path_factory.mktemp("run"), title="λ ≥ 0 in 岭", estimators=estimators)
    return path


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK], ids=["Lustre", "SMB", "NFS"])
def test_without_flock_a_folder_takes_one_run_at_a_time(tmp_path, monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    def second_run(done, total):
        with pytest.raises(biasvar.InputError, match="another run") as refusal:
            run(tmp_path)
        refusals.append(refusal)

    refusals = []
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert_same_bits(run(tmp_path, second_run), run(tmp_path))
    assert refusals


def test_a_virus_scanner_holds_every_file_for_a_moment(tmp_path, monkeypatch):
    def replace(draft, target):
        if target not in scanned:
            scanned.add(target)
            raise PermissionError(errno.EACCES, "Access is denied")
        os.replace(draft, target)  # noqa: PTH105

    scanned = set()
    monkeypatch.setattr(Path, "replace", replace)
    assert_same_bits(run(tmp_path), biasvar.load(tmp_path))
    assert {path.suffix for path in scanned} >= {".npz", ".nc"}


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_an_overview_prints_in_a_code_page(folder, monkeypatch, encoding):
    overview = biasvar.overview(biasvar.load(folder))
    assert "λ ≥ 0 in 岭" in str(overview)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), encoding))
    print(overview, flush=True)
    assert f"lambda {'≥' if encoding == 'cp437' else '>='} 0 in \\u5cad" in printed.getvalue().decode(
        encoding
    )


def test_excel_reads_the_tables(folder, tmp_path, cli):
    assert cli("table --metric mse -o", str(tmp_path / "mse.csv"), str(folder))[:2] == (0, "")
    for file in (folder / "summary.csv", folder / "checks.csv", tmp_path / "mse.csv"):
        content = file.read_bytes()
        assert "θ_ols" in content.decode(
            "utf-8" if content.startswith(b"\xef\xbb\xbf") else "cp1252", "replace"
        )
    assert pd.read_csv(folder / "summary.csv").columns[0] == "estimator"


def test_a_table_and_a_figure_go_to_the_file_that_is_named(folder, workspace, cli):
    assert cli("table --metric mse -o paper/mse.tex", str(folder))[0] == 0
    assert (
        Path("paper/mse.tex").read_bytes()
        == cli("table --metric mse --format latex", str(folder))[1].encode()
    )
    assert cli("plot --figure agreement -o paper/z.pdf", str(folder))[0] == 0
    assert Path("paper/z.pdf").read_bytes().startswith(b"%PDF")
    assert not (folder / "figures").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot --figure agreement -o z.jpg", "one format"),
        ("plot --figure agreement --format svg -o z.pdf", "one format"),
        ("plot --figure agreement --figure tradeoff -o z.pdf", "one figure"),
        ("table --metric mse -o .", "cannot write"),
    ],
)
def test_an_unclear_output_is_refused(folder, workspace, cli, line, message):
    status, _, said = cli(line, str(folder))
    assert (status, message in said, list(Path().iterdir())) == (2, True, [])


def test_init_brings_the_module_and_spares_edits(workspace, cli):
    assert cli("init own_study -o new/mine.yaml")[0] == cli("init own_study -o new/mine.yaml")[0] == 0
    for written, source in (("mine.yaml", "own_study.yaml"), ("own_study.py", "own_study.py")):
        assert Path("new", written).read_bytes().decode() == (CONFIGS / source).read_text(encoding="utf-8")
    Path("new/own_study.py").write_text("mine")
    status, _, message = cli("init own_study -o new/other.yaml")
    assert (status, "own_study.py exists" in message, Path("new/other.yaml").exists()) == (2, True, False)
    assert Path("new/own_study.py").read_text() == "mine"
    assert cli("init own_study -o new/other.yaml --overwrite")[0] == 0


def test_runs_in_threads_leave_warnings_as_they_were():
    """Each run silences warnings for a while, and the first to begin is the first to end."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def silenced(arrived, awaited):
        def progress(done, total):
            with warnings.catch_warnings(action="ignore"):
                arrived.set()
                assert awaited.wait(60)

        run(None, progress)

    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(silenced, first_in, second_in)
        assert first_in.wait(60)
        second = threads.submit(silenced, second_in, first_out)
        first.result()
        first_out.set()
        second.result()
    assert warnings.filters == before


@pytest.mark.slow
def test_a_damaged_or_full_numba_cache_only_costs_time(workspace):
    def fit(before=""):
        code = f"{before}import biasvar; biasvar.run('study.yaml', jobs=1)"
        environment = os.environ | {"NUMBA_CACHE_DIR": "cache", "NUMBA_DEBUG_CACHE": "1"}
        environment["PYTHONPATH"] = str(CONFIGS.parent)
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)

    pytest.importorskip("resource")
    workspace(replicates=2, estimators={"it": {"kind": "forward_stepwise"}})
    assert "data saved" not in fit(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); "
    )
    (index,) = Path("cache").rglob("*.nbi")
    index.write_bytes(b"")
    fit()
    assert index.stat().st_size
