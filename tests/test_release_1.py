"""The configs of release 1.0 give the numbers and the verdicts that they gave then.

The file holds each config at a small R, 40 evenly spread rows of its summary, and the counts of its verdicts.
Rows of outside models without a claim are left out, since they depend on scikit-learn's version.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import biasvar

RECORDED = json.loads((Path(__file__).parent / "data/release_1_numbers.json").read_text(encoding="utf-8"))
QUICK = ("ridge", "noise", "random_design", "descent")


@pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.examples) for name in RECORDED]
)
def test_a_config_gives_what_it_gave(name):
    recorded = RECORDED[name]
    result = biasvar.run(recorded["config"], jobs=1)
    table = biasvar.summary(result)
    assert len(table) == recorded["length"]
    for row, estimator, metric, *numbers in recorded["rows"]:
        found, expected = table.iloc[row], np.array(numbers, dtype=float)
        assert (found["estimator"], found["metric"]) == (estimator, metric)
        # Ill-conditioned designs magnify rounding, and what is 0 in theory comes out as rounding alone.
        rounding = 1e-6 * np.nan_to_num(expected[1]) + 1e-20
        # A constant's standard error is the last bit of its value, which depends on the processor.
        rounding += np.spacing(abs(np.nan_to_num(expected[0])))
        # A difference is known no better than the last bits of the losses that it subtracts.
        if metric.endswith("_diff"):
            loss = result[f"estimators/{result.attrs['baseline']}"][metric.removesuffix("_diff")]
            rounding += 4 * np.spacing(float(loss.min()))
        actual = found[["estimate", "mcse", "exact"]].to_numpy(float)
        np.testing.assert_allclose(
            actual, expected, rtol=1e-7, atol=rounding, err_msg=f"{estimator} {metric}"
        )
    rows = biasvar.verdicts(result)
    is_newer = rows["check"].isin(["same_fit", "noise"])
    assert "fail" not in set(rows[is_newer]["verdict"])
    counts = rows[~is_newer].groupby(["estimator", "check", "verdict"]).size()
    assert {", ".join(key): count for key, count in counts.items()} == recorded["verdicts"]
