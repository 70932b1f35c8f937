"""The sparse reproductions' configs against their independent loop, cut down.

Each comparison is held within six standard errors of the difference. The loop's few losses are skewed, so correct
code fails a test here with probability up to about 1e-4.
"""

import numpy as np
import pytest
from oracles import assert_near

import biasvar
from experiments.reproductions import sparse

pytestmark = [pytest.mark.examples, pytest.mark.filterwarnings("ignore:.*edge of the grid")]
CASES = {
    "selection": (
        {"sweep": None, "noise.snr": 1},
        sparse.Setting(n=100, rho=0.35, theta=np.repeat([1.0, 0], 5), intercept=False),
        "relaxed",
        sparse.relaxed_candidates,
    ),
    "elastic_net": (
        {"scenarios": None, "truth.theta": [0.85] * 8},
        sparse.Setting(n=20, rho=0.5, theta=np.full(8, 0.85), intercept=True),
        "lasso",
        sparse.net_candidates,
    ),
}


@pytest.mark.parametrize("config", CASES)
def test_a_config_agrees_with_the_scikit_learn_loop(config, seed):
    overrides, setting, name, candidates = CASES[config]
    common = {"seed": seed, "replicates": 500, "metrics": ["excess_risk"]}
    result = biasvar.run(sparse.ROOT / f"configs/{config}.yaml", overrides=overrides | common, jobs=1)
    sigma, found = 3 if config == "elastic_net" else np.sqrt(setting.signal), result[f"estimators/{name}"]
    for metric, values in zip(("excess_risk", "nonzero"), setting.loop(sigma, candidates, 60), strict=True):
        assert_near(values.mean(), found[f"{metric}_mcse"] * np.sqrt(1 + 500 / 60), found[metric].item())
