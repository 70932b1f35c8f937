"""Folders are small, and lose nothing by it."""

import numpy as np
import pytest
import xarray as xr
from oracles import assert_same_bits, config, run

import biasvar

TUNED = {"ols": {"kind": "ols"}, "gcv": {"kind": "tuned_ridge", "by": "gcv"}}
PATH = {"ridge": {"kind": "ridge", "alpha": {"log": [0.01, 10], "num": 20}}}
PER_ESTIMATE = ("sample_estimate", "sample_intercept", "sample_alpha")


@pytest.mark.parametrize("count", [0, 130, 5000])
def test_fewer_stored_estimates_change_no_other_number(count):
    changes = {"replicates": 1500, "estimators": TUNED | PATH}
    whole, slim = run(**changes), run(**changes, store={"estimates": count})
    for name, group in whole["estimators"].children.items():
        expected = group.to_dataset()
        for key in expected.keys() & PER_ESTIMATE:
            expected[key] = expected[key].where(expected["sample"] < count)
        if count == 0:
            expected = expected.drop_vars(PER_ESTIMATE, errors="ignore")
        xr.testing.assert_equal(slim["estimators"][name].to_dataset(), expected)
    xr.testing.assert_equal(slim["checks"], whole["checks"])


def test_a_dartboard_counts_only_the_stored_estimates():
    figure = biasvar.plots.dartboard(run(store={"estimates": 30}), estimators=["ols"])
    assert "first 30 estimates" in biasvar.plots.caption(figure)


def test_a_checkpoint_holds_each_stored_replicate_once_and_gives_it_back(tmp_path):
    """Whole blocks leave their totals there, beside the finished variables."""
    settings = config(replicates=20_000, estimators=PATH)
    first = biasvar.run(settings, output=tmp_path, figures=False, jobs=1)
    samples = sum(each.nbytes for key, each in first["estimators/ridge"].items() if key.startswith("sample_"))
    assert sum(path.stat().st_size for path in tmp_path.glob("checkpoint/*")) < samples
    assert_same_bits(biasvar.run(settings, output=tmp_path, figures=False, jobs=1), first)


def test_compressed_arrays_come_back_bit_for_bit_through_zlib(tmp_path):
    """Seven cells make two chunks of unequal length. HDF5 reads with its own zlib, not with the library that wrote."""
    settings = config(replicates=400, estimators=PATH, sweep={"noise.sigma": [1, 2, 3, 4, 5, 6, 7]})
    result = biasvar.run(settings, output=tmp_path, figures=False, jobs=1)
    with xr.open_datatree(tmp_path / "result.nc", engine="h5netcdf") as plain:
        stored = plain["estimators/ridge/sample_estimate"]
        assert (stored.encoding["zlib"], stored.encoding["chunksizes"][0]) == (True, 4)
        assert stored.values.tobytes() == np.asarray(result["estimators/ridge/sample_estimate"]).tobytes()
    assert_same_bits(biasvar.load(tmp_path), result)
    assert (tmp_path / "result.nc").stat().st_size < result.nbytes


def test_damage_inside_a_compressed_array_is_found(tmp_path):
    biasvar.run(config(estimators=PATH), output=tmp_path, figures=False, jobs=1)
    content = bytearray((tmp_path / "result.nc").read_bytes())
    content[len(content) // 2] ^= 1  # most of the file is stored replicates
    (tmp_path / "result.nc").write_bytes(content)
    with pytest.raises(biasvar.InputError, match="damaged"):
        biasvar.load(tmp_path)
