"""Memory: what a padded sweep leaves out, and an estimate that counts what a run really holds."""

import re
import tracemalloc
import warnings

import numpy as np
import pytest

import biasvar
from biasvar._config.yaml_text import to_text


def study(n, dim, estimator=None, sampling="fixed", **more):
    return {
        "replicates": 4,
        "design": {"kind": "gaussian", "n": n, "dim": dim, "sampling": sampling},
        "truth": {"theta": "equal"},
        "noise": {"sigma": 1},
        "estimators": {"fit": estimator or {"kind": "ols"}},
    } | more


def tall_and_wide(rows, columns):
    shapes = {"tall": (rows, 2), "wide": (10, columns)}
    designs = {name: {"kind": "gaussian", "n": n, "dim": dim} for name, (n, dim) in shapes.items()}
    return study(10, 2, sweep={"design": designs})


def tuned(**options):
    return {"kind": "tuned_ridge", **options}


def peak_megabytes(config):
    biasvar.run(study(10, 2), jobs=1)  # so that no library is loaded under the trace
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
            biasvar.run(config, jobs=1)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.fixture
def estimate(cli, tmp_path):
    """The megabytes that `--dry-run` expects beyond those of a tiny study."""

    def expected(config):
        (path := tmp_path / "study.yaml").write_text(to_text(config), encoding="utf-8")
        status, output, _ = cli("run --dry-run -j 1", str(path))
        assert status == 0
        return float(re.search(r"memory: about ([\d,]+) MB", output)[1].replace(",", ""))

    return lambda config: expected(config) - expected(study(10, 2))


def test_a_design_that_padding_would_swamp_is_left_out_and_can_be_drawn():
    config = tall_and_wide(100_000, 200)  # 2 × 100,000 × 200 numbers are 320 MB, for 1.6 MB of data
    with pytest.warns(biasvar.BiasvarWarning, match=r"leaves out `phi` and `sample_phi`.* 637 MB.*draw"):
        result = biasvar.run(config, jobs=1)
    assert not {"phi", "sample_phi"} & set(result["problem"].data_vars)
    assert result.nbytes < 5e6
    phi = biasvar.draw(config, cell={"design": "tall"})["phi"].values
    stored = result["problem"]["singular_values"].sel(design="tall").values[:2]
    np.testing.assert_allclose(stored, np.linalg.svd(phi, compute_uv=False))


def test_a_design_with_little_padding_is_stored():
    config = tall_and_wide(10_000, 200)
    stored = biasvar.run(config, jobs=1)["problem"]["phi"].sel(design="wide").values
    np.testing.assert_array_equal(stored[:10], biasvar.draw(config, cell={"design": "wide"})["phi"])
    assert np.isnan(stored[10:]).all()


def test_the_padding_of_estimates_counts_towards_the_limit():
    # Each covariance is 50 × 600 × 600 numbers, or 144 MB, in all 31 cells; without padding, in one.
    config = study(20, 2, {"kind": "ridge"}, store={"covariance": True})
    config["sweep"] = {"design.dim": [*range(2, 32), 600]}
    with pytest.raises(biasvar.InputError, match=r"limit is 8 GB\. Cells are padded to the largest"):
        biasvar.run(config)


def test_too_many_candidates_are_refused():
    estimator = tuned(by="loo", alpha={"log": [0.1, 10], "num": 10_000})
    with pytest.raises(biasvar.InputError, match=r"estimators\.fit.*limit is 8 GB.*folds, candidates"):
        biasvar.run(study(150_000, 3, estimator))


def test_one_large_cell_is_not_taken_for_many(estimate):
    levels = {"many": tuned(by="kfold", folds=300)} | {f"gcv{k}": tuned(by="gcv") for k in range(3)}
    # 300 folds of 1,000 × 20 numbers are 48 MB, in one cell of the four.
    assert 48 <= estimate(study(1000, 20, sweep={"estimators.fit": levels})) < 2 * 48


@pytest.mark.parametrize(
    "config",
    [
        study(8000, 10, tuned(by="kfold", folds=100, alpha=[1, 10])),
        study(
            40_000,
            1,
            {"kind": "tuned_degree", "degree": [1, 2, 3, 4, 5, 6], "folds": 8},
            features={"kind": "polynomial", "degree": 6},
        ),
        study(20, 2, {"kind": "ridge"}, sweep={"design.dim": [2, 3, 4, 5, 6, 7, 100]}),
    ],
    ids=["folds", "degrees", "padding"],
)
@pytest.mark.slow
def test_the_estimate_covers_the_arrays_of_a_run(estimate, config):
    # The upper bound is wide because the estimate includes the file, which this run does not write.
    assert 1 / 1.5 < estimate(config) / peak_megabytes(config) < 2


def test_leave_one_out_holds_one_table_of_candidates_by_rows():
    config = study(10_000, 3, tuned(by="loo", alpha={"log": [0.1, 10], "num": 1200}))
    assert peak_megabytes(config) < 1.5 * 96  # 1,200 × 10,000 numbers are 96 MB


def test_the_folds_of_drawn_designs_are_not_kept():
    # Their factors would take 4 designs × 200 folds × 1,000 × 20 numbers, or 128 MB.
    assert peak_megabytes(study(1000, 20, tuned(by="kfold", folds=200, alpha=[1, 10]), "random")) < 50
