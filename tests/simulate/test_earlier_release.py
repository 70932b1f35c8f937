"""Folders that release 1.1 wrote extend without `overwrite`, and are still protected from other studies."""

import shutil
from pathlib import Path

import pytest
from oracles import assert_same_bits
from stored_studies import STUDIES

import biasvar

ARCHIVE = Path(__file__).parents[1] / "stored" / "folders_1_1.zip"


@pytest.fixture
def run_in(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return lambda name, **changes: biasvar.run(
        STUDIES[name] | changes, output=tmp_path / name, jobs=1, figures=False
    )


@pytest.mark.parametrize("name", STUDIES)
def test_a_folder_is_extended_to_the_bits_of_a_fresh_run(run_in, name):
    with pytest.warns(biasvar.BiasvarWarning, match=r"stored work is from biasvar 1\.1\.0.* redone"):
        extended = run_in(name, replicates=60)
    assert_same_bits(extended, biasvar.run(STUDIES[name] | {"replicates": 60}, jobs=1))


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"seed": 5}, "seed was"), ({"replicates": 20}, "replicates was 40, and is now 20")],
)
def test_a_config_that_would_discard_its_work_is_refused(run_in, name, changes, reason):
    with pytest.raises(biasvar.InputError, match=reason):
        run_in(name, **changes)
