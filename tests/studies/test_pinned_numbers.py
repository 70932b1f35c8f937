"""Every shipped config gives the estimates, standard errors, exact values and verdicts that are pinned for it.

These are regression tests, and no proof: other tests hold the numbers to independent references. A config's file
in stored/pinned has one row of its summary for each estimator and metric, at a small R. Outside models are left out,
since they depend on scikit-learn's version. After a change that is meant to move numbers, pin them again:

    python tests/studies/test_pinned_numbers.py [NAME…]
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import biasvar

PINS = Path(__file__).parents[1] / "stored/pinned"
CONFIGS = {path.stem: path for path in sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))}
QUICK = ("ridge", "noise", "random_design", "descent")
NUMBERS = ["estimate", "mcse", "exact"]


def run_small(name):
    """Return a config's summary at R = 100, and the counts of its verdicts."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", biasvar.BiasvarWarning)
        result = biasvar.run(CONFIGS[name], overrides={"replicates": 100}, jobs=1, allow_import=[name])
    counts = biasvar.verdicts(result).groupby(["estimator", "check", "verdict"]).size()
    return biasvar.summary(result), {", ".join(key): int(count) for key, count in counts.items()}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.examples) for name in CONFIGS]
)
def test_a_config_gives_its_pinned_numbers(name):
    pinned = json.loads((PINS / f"{name}.json").read_text(encoding="utf-8"))
    summary, verdicts = run_small(name)
    groups = summary.groupby(["estimator", "metric"])
    for estimator, metric, place, *numbers in pinned["rows"]:
        expected = np.array(numbers, dtype=float)
        # Ill-conditioned designs magnify rounding, and what is 0 in theory comes out as rounding alone.
        rounding = 1e-6 * np.nan_to_num(expected[1]) + 1e-20
        # A constant's standard error is the last bit of its value, which depends on the processor.
        rounding += np.spacing(abs(np.nan_to_num(expected[0], posinf=0, neginf=0)))
        # A difference is known no better than the last bits of the losses that it subtracts.
        if metric.endswith("_diff"):
            loss = groups.get_group((estimator, metric.removesuffix("_diff")))["estimate"].iloc[place]
            rounding += 4 * np.spacing(np.nan_to_num(loss, posinf=0))
        found = groups.get_group((estimator, metric))[NUMBERS].to_numpy(float)[place]
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=rounding, err_msg=f"{estimator} {metric}")
    assert verdicts == pinned["verdicts"]


def pin(name):
    """Write a config's file, with rows from places that move through its cells and paths."""
    summary, verdicts = run_small(name)
    estimators = biasvar.Experiment.from_file(CONFIGS[name]).to_dict()["estimators"]
    rows = []
    for number, ((estimator, metric), group) in enumerate(summary.groupby(["estimator", "metric"])):
        if "class" not in estimators.get(estimator, {}):
            place = 37 * number % len(group)
            values = [None if np.isnan(value) else value for value in group[NUMBERS].to_numpy(float)[place]]
            rows.append(json.dumps([estimator, metric, place, *values]))
    lines = ",\n".join(rows)
    text = f'{{"verdicts": {json.dumps(verdicts, indent=0)},\n"rows": [\n{lines}\n]}}\n'
    (PINS / f"{name}.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:] or CONFIGS:
        pin(name)
