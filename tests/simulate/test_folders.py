"""No command costs a user a file: not their own, not one that they edited, not one from release 1.0."""

import errno
import os
import shutil
from pathlib import Path

import filelock
import pytest
from oracles import assert_same_bits, config

import biasvar

RUN = "run study.yaml -o out -j 1 --no-figures"
PLOT = "plot out --figure agreement --format svg"
REPORT = "report out --no-figures"
SMALL = {"replicates": 50, "estimators": {"ols": {"kind": "ols"}}}
OUT, DATA = Path("out"), Path(__file__).parents[1] / "stored"


def put(*names):
    for name in names:
        (OUT / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / name).write_text("mine")


def still_mine(*names):
    return all((OUT / name).read_bytes().endswith(b"mine") for name in names)


def edit(*names):
    for name in names:
        (OUT / name).write_bytes((OUT / name).read_bytes() + b"mine")


def contents():
    files = [path for path in OUT.rglob("*") if path.is_file() and path.parent.name != "checkpoint"]
    return {path: path.read_bytes() for path in files}


@pytest.fixture(autouse=True)
def study(workspace):
    workspace(**SMALL)


@pytest.fixture(scope="module")
def finished_folder(tmp_path_factory):
    biasvar.run(config(**SMALL), output=(folder := tmp_path_factory.mktemp("run")), jobs=1, figures=False)
    return folder


@pytest.fixture
def finished(study, finished_folder):
    shutil.copytree(finished_folder, OUT)


def test_users_files_outlive_every_run(cli):
    own = ["tables.tex", "report.html", "figures/tradeoff.pdf", "checkpoint/model.npz", ".film.mp4.7.part"]
    put(*own, "summary.csv")
    assert cli(RUN)[0] == 2
    assert cli(RUN, "--overwrite")[0] == 0
    assert cli(RUN, "--overwrite", "--set", "seed=1")[0] == 0
    assert still_mine(*own)
    assert not still_mine("summary.csv")


@pytest.mark.parametrize(
    "name",
    [
        "summary.csv",
        "checks.csv",
        "result.nc",
        "figures/tradeoff.png",
        "checkpoint/plan.npz",
        "checkpoint/lock",
    ],
)
def test_a_clash_is_refused_by_name_and_nothing_is_written(cli, name):
    put(name)
    before = set(OUT.rglob("*"))
    status, _, message = cli("run study.yaml -o out")
    assert (status, name in message, "--overwrite" in message) == (2, True, True)
    assert set(OUT.rglob("*")) == before
    assert still_mine(name)


@pytest.mark.parametrize("name", ["figures", "checkpoint", "summary.csv/inside"])
def test_a_file_for_a_folder_or_the_reverse_gets_one_line_before_the_run(cli, name):
    put(name)
    status, _, message = cli("run study.yaml -o out --overwrite")
    assert (status, message.count("\n"), name.partition("/")[0] in message) == (2, 1, True)
    assert len(list(OUT.iterdir())) == 1


def test_overwriting_an_edited_table_keeps_the_simulated_work(cli, finished):
    edit("summary.csv")
    assert cli(RUN)[0] == 2
    status, _, messages = cli(RUN, "--overwrite")
    assert (status, "(100%)" in messages, still_mine("summary.csv")) == (0, True, False)
    assert "reused" not in cli(RUN, "--overwrite")[2]


def test_a_table_edited_during_the_run_is_not_lost(finished):
    with pytest.raises(biasvar.RunError, match=r"summary\.csv"):
        options = {"figures": False, "jobs": 1, "progress": lambda done, total: edit("summary.csv")}
        biasvar.run("study.yaml", overrides={"replicates": 60}, output=OUT, **options)
    assert still_mine("summary.csv")


@pytest.mark.parametrize(("command", "name"), [(PLOT, "figures/agreement.svg"), (REPORT, "tables.tex")])
@pytest.mark.slow
def test_plot_and_report_replace_only_their_own_files(cli, finished, command, name):
    put(name)
    before = contents()
    status, _, message = cli(command)
    assert (status, name in message, contents()) == (2, True, before)
    assert cli(command, "--overwrite")[0] == 0
    assert cli(command)[0] == 0
    edit(name)
    assert (cli(command)[0], still_mine(name)) == (2, True)


def test_no_figure_is_written_if_one_is_refused(cli, finished):
    assert cli(PLOT, "--figure", "descent")[0] == 2
    assert not (OUT / "figures").exists()


def test_a_new_result_removes_only_unedited_outputs(cli, finished):
    assert cli(PLOT)[0] == cli(REPORT)[0] == cli(RUN)[0] == 0
    assert (OUT / "report.html").exists()
    edit("tables.tex")
    shutil.rmtree(OUT / "checkpoint")
    status, _, messages = cli(RUN, "--set", "replicates=60")
    assert (status, "earlier result in tables.tex" in messages, still_mine("tables.tex")) == (0, True, True)
    assert not any((OUT / name).exists() for name in ("report.html", "tables.md", "figures/agreement.svg"))


def test_assess_refuses_a_clash_before_it_runs(cli):
    Path("data.csv").write_text("a,b,y\n" + "".join(f"{i},{i * i % 7},{i * 3 % 5}\n" for i in range(12)))
    put("report.html")
    status, _, message = cli("assess data.csv --response y -o out")
    assert (status, "report.html" in message) == (2, True)
    assert list(OUT.iterdir()) == [OUT / "report.html"]


def test_a_folder_of_release_1_0_is_extended_and_no_edit_is_lost(cli):
    OUT.mkdir()
    shutil.copy(DATA / "format_1.nc", OUT / "result.nc")
    put("summary.csv", "tables.tex")  # that release kept no checksums
    run = ["run", str(DATA / "format_1.yaml"), "-o", "out", "-j1", "--no-figures", "--set", "replicates=2100"]
    status, _, message = cli(*run)
    assert (status, "summary.csv" in message, still_mine("summary.csv")) == (2, True, True)
    status, _, message = cli(*run, "--overwrite")
    assert (status, "earlier result in tables.tex" in message, still_mine("tables.tex")) == (0, True, True)
    assert (biasvar.load(OUT)["estimators/ols/used"] == 2100).all()


@pytest.mark.parametrize("place", ["text", "numbers"])
def test_a_damaged_sector_is_noticed_before_hdf5_reads_it_and_is_rebuilt(cli, finished, monkeypatch, place):
    whole, content = biasvar.load(OUT), bytearray((OUT / "result.nc").read_bytes())
    # HDF5 loops for ever on the first, and reads zeros from the second.
    start = content.rindex(b"GCOL" if place == "text" else whole["problem/phi"].values.tobytes()) + 16
    content[start : start + 512] = bytes(512)
    (OUT / "result.nc").write_bytes(content)
    with monkeypatch.context() as patch, pytest.raises(biasvar.InputError, match="checksum"):
        patch.delattr("h5py.File")
        biasvar.load(OUT)
    status, _, messages = cli(RUN)
    assert (status, "(100%)" in messages, (OUT / "earlier-1/result.nc").read_bytes()) == (0, True, content)
    assert_same_bits(biasvar.load(OUT), whole)


def test_a_result_opens_when_copied_or_saved_again(finished):
    whole = biasvar.load(OUT)
    shutil.copy(OUT / "result.nc", "result.nc")
    whole.to_netcdf(OUT / "again.nc", engine="h5netcdf")
    for file in ("result.nc", OUT / "again.nc"):
        assert_same_bits(biasvar.load(file), whole)


def test_an_interrupt_just_after_the_result_is_replaced_leaves_no_old_report(cli, finished, monkeypatch):
    def replace(draft, target):
        os.replace(draft, target)  # noqa: PTH105
        if target == OUT / "result.nc":
            raise KeyboardInterrupt

    assert cli(REPORT)[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        assert cli(RUN, "--set", "replicates=60")[0] == 130
    assert biasvar.load(OUT)["estimators/ols/used"] == 60
    assert not any((OUT / name).exists() for name in ("report.html", "tables.md"))


@pytest.mark.parametrize("length", [0, 5000])
def test_a_truncated_result_is_rebuilt_from_the_checkpoint(cli, finished, length):
    whole = biasvar.load(OUT)
    os.truncate(OUT / "result.nc", length)
    assert "--overwrite" not in cli("check out")[2]
    assert cli(RUN, "--set", "seed=1")[0] == 2
    status, _, messages = cli(RUN)
    assert (status, "(100%)" in messages) == (0, True)
    assert_same_bits(biasvar.load(OUT), whole)


@pytest.mark.parametrize("name", ["checks.csv", "result.nc"])
def test_a_file_held_open_leaves_all_the_others_as_they_were(cli, finished, monkeypatch, name):
    def replace(draft, target):
        if Path(target).name == name:  # as Windows answers
            raise PermissionError(errno.EACCES, "Access is denied")
        return os.replace(draft, target)  # noqa: PTH105

    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        patch.setattr("time.sleep", lambda seconds: None)
        status, _, message = cli(RUN, "--set", "replicates=60")
    assert (status, f"cannot replace {OUT / name}" in message, contents()) == (3, True, before)


def test_a_lock_that_nobody_releases_is_named(cli, finished):
    with filelock.FileLock(OUT / "checkpoint/lock"):
        status, _, message = cli(RUN)
    assert (status, f"delete {OUT / 'checkpoint/lock'}" in message) == (2, True)
