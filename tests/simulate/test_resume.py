"""Extending, stopping at a precision, and what a folder refuses. Kills are in test_interruptions.py."""

import errno
import logging
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from oracles import assert_same_bits, config, run
from test_estimators import CASES

import biasvar
from biasvar._simulate import blocks

RIDGE = config()["estimators"]
MORE = RIDGE | {"hkb": {"kind": "tuned_ridge", "by": "hkb"}}
BLOCK = 16_384


@pytest.fixture
def stored(tmp_path):
    def run_in_folder(overwrite=False, progress=None, **changes):
        options = {"jobs": 1, "figures": False, "overwrite": overwrite, "progress": progress}
        return biasvar.run(config(**changes), output=tmp_path / "out", **options)

    return run_in_folder


@pytest.fixture
def computed(monkeypatch):
    """Replicates fitted so far, by estimator."""
    counts, original = {}, blocks._run_block

    def counting(estimators, source, start, stop):
        for name in (each.subject.name for each in estimators):
            counts[name] = counts.get(name, 0) + stop - start
        return original(estimators, source, start, stop)

    monkeypatch.setattr(blocks, "_run_block", counting)
    return counts


@pytest.mark.parametrize(
    ("changes", "new_work"),
    [
        ({}, {}),
        ({"title": "Other", "checks": {"false_alarm": 0.01}}, {}),
        ({"replicates": 3 * BLOCK}, {"ols": 2 * BLOCK, "ridge": 2 * BLOCK}),
        ({"estimators": MORE}, {"hkb": 20_000}),
        ({"sweep": {"noise.sigma": [2, 0.5]}}, {"ols": 20_000, "ridge": 20_000}),
    ],
)
@pytest.mark.slow
def test_an_extended_run_computes_only_what_is_new_and_equals_a_fresh_one(
    stored, computed, changes, new_work
):
    stored(replicates=20_000)
    computed.clear()
    extended = stored(**{"replicates": 20_000} | changes)
    assert computed == new_work
    assert_same_bits(extended, run(**{"replicates": 20_000} | changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"design": {"kind": "gaussian", "n": 100, "dim": 5, "sampling": "random"}, "estimators": MORE},
        {"noise": {"sigma": 0.5, "kind": "laplace"}},
    ],
)
@pytest.mark.slow
def test_extending_twice_equals_a_fresh_run_where_replicates_are_audited(stored, changes):
    for replicates in (700, 5000, 20_000):
        extended = stored(replicates=replicates, **changes)
    assert_same_bits(extended, run(replicates=20_000, **changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"replicates": 50}, "replicates was 100, and is now 50"),
        ({"seed": 3}, "seed was 0, and is now 3"),
        ({"noise": {"sigma": 2}}, "noise.sigma was 0.5, and is now 2"),
        ({"estimators": {"ols": {"kind": "ols"}}}, "estimators.ridge was"),
        ({"sweep": {"design.n": [20]}}, "sweep.design.n no longer has the level 30"),
    ],
)
@pytest.mark.slow
def test_a_change_that_discards_work_is_refused_by_name(stored, tmp_path, changes, message):
    first = {"replicates": 100, "sweep": {"design.n": [20, 30]}}
    stored(**first)
    before = (tmp_path / "out/result.nc").read_bytes()
    with pytest.raises(biasvar.InputError, match=message):
        stored(**first | changes)
    assert (tmp_path / "out/result.nc").read_bytes() == before
    assert_same_bits(stored(overwrite=True, **first | changes), run(**first | changes))


@pytest.mark.slow
def test_a_finished_run_of_any_estimator_is_reused_whole(stored, computed):
    outside = {
        "kind": "sklearn",
        "class": "sklearn.linear_model.Ridge",
        "claim": {"kind": "ridge", "alpha": 1},
    }
    estimators = {name.replace(" ", "_"): spec for name, (spec, _) in CASES.items()} | {"outside": outside}
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        first = stored(replicates=40, estimators=estimators)
        computed.clear()
        assert_same_bits(stored(replicates=40, estimators=estimators), first)
    assert computed == {"outside": 33}  # one replicate and one block are replayed, since it is a user's code


def test_an_edited_data_file_is_refused(stored, tmp_path):
    table = tmp_path / "data.csv"
    table.write_text("a,b\n1,5\n4,3\n2,9\n7,2\n")
    settings = {
        "design": {"kind": "table", "path": str(table)},
        "truth": {"theta": "equal"},
        "replicates": 10,
    }
    stored(**settings)
    table.write_text("a,b\n1,5\n4,3\n2,9\n7,2.5\n")
    with pytest.raises(biasvar.InputError, match="the data file has changed"):
        stored(**settings)


def test_work_of_another_version_is_never_mixed_in(stored, computed, monkeypatch):
    stored()
    for module in ("identity", "resume"):
        monkeypatch.setattr(f"biasvar._simulate.{module}.SOFTWARE", "a later release")
    with pytest.warns(biasvar.BiasvarWarning, match="may draw other numbers"):
        stored()
    assert computed == {"ols": 6000, "ridge": 6000}


def checkpoint(tmp_path):
    (path,) = (path for path in (tmp_path / "out/checkpoint").glob("*.npz") if path.stem != "plan")
    return path


@pytest.mark.parametrize(
    "damage", [lambda data: data[:500], lambda data: data[:30_000] + b"?" * 8 + data[30_008:]]
)
@pytest.mark.slow
def test_a_damaged_checkpoint_is_redone_with_a_warning(stored, tmp_path, damage):
    first = stored()
    checkpoint(tmp_path).write_bytes(damage(checkpoint(tmp_path).read_bytes()))
    with pytest.warns(biasvar.BiasvarWarning, match="is damaged"):
        assert_same_bits(stored(), first)


def unpacked_size(path):
    with np.load(path, allow_pickle=False) as archive:
        return sum(len(zlib.decompress(archive[name])) for name in archive)


def test_checkpoints_hold_no_pickles_and_do_not_grow(stored, tmp_path):
    stored(replicates=2 * BLOCK, estimators=MORE)
    size = unpacked_size(checkpoint(tmp_path))
    stored(replicates=12 * BLOCK, estimators=MORE)
    assert unpacked_size(checkpoint(tmp_path)) == pytest.approx(size, abs=500)


def test_a_full_disk_keeps_the_earlier_result_and_the_work(stored, tmp_path, monkeypatch, computed):
    first = stored(replicates=BLOCK)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(biasvar.RunError, match="No space left"):
        patch.setattr("os.fsync", full)
        stored(replicates=2 * BLOCK)
    assert_same_bits(biasvar.load(tmp_path / "out"), first)
    assert not list(Path(tmp_path).rglob("*.part"))
    stored(replicates=2 * BLOCK)
    assert computed["ols"] == 2 * BLOCK


def test_an_open_result_stays_readable_while_it_is_replaced(stored, tmp_path):
    first = stored(replicates=100)
    with xr.open_datatree(tmp_path / "out/result.nc") as notebook:
        stored(replicates=200)
        assert notebook["estimators/ridge/mse"].equals(first["estimators/ridge/mse"])
    assert biasvar.load(tmp_path / "out")["estimators/ols/used"] == 200


def test_a_second_run_on_a_busy_folder_is_refused(stored):
    def intrude(done, total):
        with pytest.raises(biasvar.InputError, match="another run is writing"):
            stored()
        intruded.append(done)

    intruded = []
    stored(progress=intrude)
    assert intruded


def test_an_interrupted_run_says_how_much_it_reuses(stored, caplog):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stored(replicates=4 * BLOCK, progress=interrupt)
    with caplog.at_level(logging.INFO, "biasvar"):
        assert_same_bits(stored(replicates=4 * BLOCK), run(replicates=4 * BLOCK))
    assert "(25%) from the checkpoint" in caplog.text


PRECISE = {"precision": {"metric": "mse", "absolute": 0.002}, "sweep": {"noise.sigma": [0.2, 0.6, 50]}}


def test_each_cell_stops_at_the_first_doubling_that_is_precise_enough():
    with pytest.warns(biasvar.BiasvarWarning, match=r"cap on replicates was hit.*in: noise.sigma = 50$"):
        result, parallel = (biasvar.run(config(replicates=50_000, **PRECISE), jobs=jobs) for jobs in (1, 2))
    assert_same_bits(result, parallel)
    low, middle, high = result["estimators/ols/used"].values
    assert low < middle < high == 50_000
    assert result["checks"].attrs["looks"] == 9  # 256 to 32,768, and the cap
    for replicates, enough in ((middle, True), (middle // 2, False)):
        plain = run(replicates=replicates, noise={"sigma": 0.6})["estimators"]
        assert (max(plain[name]["mse_mcse"].max() for name in RIDGE) <= 0.002) == enough


@pytest.mark.filterwarnings("ignore:the cap on replicates")
@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"replicates": 3000}, {"replicates": 50_000}),
        ({"precision": {"metric": "mse", "absolute": 0.01}}, {}),
        ({}, {"estimators": MORE}),
        ({}, {"precision": None}),
    ],
)
@pytest.mark.slow
def test_a_run_to_a_precision_extends_like_any_other(stored, first, then):
    stored(**{"replicates": 50_000} | PRECISE | first)
    final = {"replicates": 50_000} | PRECISE | then
    assert_same_bits(stored(**final), run(**final))
