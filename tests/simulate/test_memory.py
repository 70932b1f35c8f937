"""Memory: what is refused, what a padded sweep leaves out, and the peak that `--dry-run` expects."""

import re
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest

import biasvar
from biasvar._plain_config import to_text
from biasvar._simulate.prepare import Preparer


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


def test_a_long_sweep_of_large_results_is_refused_at_its_first_cell(monkeypatch):
    # 1,000 cells of 50 covariances of 100 × 100 numbers are 4 GB, before their standard errors and exact values.
    config = study(200, 100, {"kind": "ridge"}, sweep={"noise.sigma": {"log": [0.1, 10], "num": 1000}})
    prepared, prepare = [], Preparer.subjects
    monkeypatch.setattr(Preparer, "subjects", lambda *given: prepared.append(1) or prepare(*given))
    with pytest.raises(biasvar.InputError, match=r"sweep: needs at least .* GB"):
        biasvar.run(config)
    assert len(prepared) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    "config",
    [
        study(30_000, 200),
        study(10_000, 3, tuned(by="loo", alpha={"log": [0.1, 10], "num": 3000})),
        study(20, 2, {"kind": "ridge"}, sweep={"design.dim": [2, 3, 4, 5, 6, 7, 100]}),
    ],
    ids=["design", "candidates", "padding"],
)
def test_a_dry_run_expects_the_peak_of_the_real_one(tmp_path, config):
    (tmp_path / "study.yaml").write_text(to_text(config), encoding="utf-8")
    script = "import biasvar._cli as cli; cli.script(); print(open('/proc/self/status').read())"

    def megabytes(option, pattern):
        line = [sys.executable, "-c", script, "run", "study.yaml", "-j", "1", option]
        output = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        return float(re.search(pattern, output)[1].replace(",", ""))

    expected = megabytes("--dry-run", r"memory: about ([\d,]+) MB")
    peak = megabytes("--no-figures", r"VmHWM:\s+(\d+) kB") / 1000
    print(expected, peak)
    assert 1 / 1.5 < expected / peak < 1.5


def test_leave_one_out_holds_one_table_of_candidates_by_rows():
    config = study(10_000, 3, tuned(by="loo", alpha={"log": [0.1, 10], "num": 1200}))
    assert peak_megabytes(config) < 1.5 * 96  # 1,200 × 10,000 numbers are 96 MB


def test_the_folds_of_drawn_designs_are_not_kept():
    # Their factors would take 4 designs × 200 folds × 1,000 × 20 numbers, or 128 MB.
    assert peak_megabytes(study(1000, 20, tuned(by="kfold", folds=200, alpha=[1, 10]), "random")) < 50
