"""The studies of experiments/reproductions/own_estimators.py, against its plain loops."""

import numpy as np
import pytest
from oracles import assert_near

import biasvar
from experiments.reproductions import own_estimators as papers


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_the_rescaled_net_makes_the_loops_fit_to_each_data_set():
    config = papers.zou_and_hastie(replicates=5)
    found = biasvar.run(config, jobs=1)["estimators/net"]
    for replicate in range(5):
        data = biasvar.draw(config, replicate)
        intercept, theta = papers.net_by_hand(
            *(data[name].values for name in ("phi", "y", "validation_phi", "validation_y"))
        )
        np.testing.assert_allclose(found["sample_estimate"][replicate], theta, atol=1e-5)
        np.testing.assert_allclose(found["sample_intercept"][replicate], intercept, atol=1e-5)


def test_the_exact_values_of_kibria_and_lukmans_table_are_the_loops_means():
    result, cell = (
        biasvar.run(papers.kibria_and_lukman(10), jobs=1),
        {"design.correlation.rho": 0.9801, "noise.sigma": 5},
    )
    x, rng = result["problem/phi"].sel(cell).values, np.random.default_rng(0)
    for point, k in enumerate(papers.K):
        for name, errors in papers.shrinkage_by_hand(x, 5, k, 20_000, rng).items():
            exact = np.broadcast_to(result[f"estimators/{name}/mse_exact"].sel(cell), len(papers.K))[point]
            assert_near(errors.mean(), errors.std() / np.sqrt(len(errors)), exact)
