"""The `family` key: the responses that it draws, and the studies that it can be part of."""

import numpy as np
import pytest
import xarray as xr
from scipy import integrate, special, stats

import biasvar

STUDY = {
    "family": "binomial",
    "design": {"kind": "gaussian", "n": 40, "dim": 2, "sampling": "random"},
    "truth": {"theta": [1.0, -0.5]},
    "estimators": {"ridge": {"kind": "ridge", "alpha": 1}},
    "replicates": 64,
}
LARGE = {"kind": "gaussian", "n": 20_000, "dim": 2}


@pytest.mark.parametrize(
    ("family", "intercept", "law"),
    [
        ("binomial", -1, lambda eta, x: stats.binom(1, special.expit(eta))),
        ({"kind": "binomial", "trials": 7}, 2, lambda eta, x: stats.binom(7, special.expit(eta))),
        ({"kind": "binomial", "trials": 10**6}, -9, lambda eta, x: stats.binom(10**6, special.expit(eta))),
        ("poisson", -2, lambda eta, x: stats.poisson(np.exp(eta))),
        (
            {"kind": "poisson", "exposure": "1 + x1^2"},
            5,
            lambda eta, x: stats.poisson((1 + x[:, 0] ** 2) * np.exp(eta)),
        ),
    ],
)
def test_responses_have_their_law(family, intercept, law, seed):
    """The randomised probability transform is uniform. Each case has a false-alarm rate of 10⁻⁵."""
    changes = {"family": family, "design": LARGE, "truth.intercept": intercept, "seed": seed}
    data = biasvar.draw(STUDY, overrides=changes)
    x, y = data["x"].values, data["y"].values
    expected = law(intercept + x @ [1, -0.5], x)
    np.testing.assert_allclose(data["truth"], expected.mean(), rtol=1e-12)
    levels = expected.cdf(y) - np.random.default_rng(seed).random(len(y)) * expected.pmf(y)
    assert stats.kstest(levels, "uniform").pvalue > 1e-5


@pytest.mark.parametrize("family", ["binomial", {"kind": "binomial", "trials": 30}, "poisson"])
def test_cells_are_paired_so_that_a_larger_mean_never_has_a_smaller_response(family):
    study = STUDY | {"family": family, "design": LARGE, "sweep": {"family.mean": [0.4, 0.45]}}
    low, high = (biasvar.draw(study, 3, cell={"family.mean": mean})["y"] for mean in (0.4, 0.45))
    assert (high >= low).all() and (high > low).any()


def test_mean_sets_the_intercept_of_a_population():
    result = biasvar.run(STUDY, overrides={"family.mean": 0.03}, jobs=1)
    eta = stats.norm(result["problem/intercept"].item(), 1.25**0.5)
    assert integrate.quad(lambda t: special.expit(t) * eta.pdf(t), -20, 20)[0] == pytest.approx(
        0.03, rel=1e-8
    )
    assert result["estimators/ridge"].attrs["intercept"]


def test_mean_is_for_a_unit_of_exposure_over_a_fixed_designs_rows():
    family = {"kind": "poisson", "exposure": "exp(x1)", "mean": 2.5}
    data = biasvar.draw(STUDY, overrides={"family": family, "design.sampling": "fixed"})
    assert data["truth"].sum() / np.exp(data["x"][:, 0]).sum() == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise": {"sigma": 1}}, "noise: does not apply to binomial"),
        ({"family": "binomal"}, "Did you mean 'binomial'"),
        ({"family.mean": 1}, "family.mean: is 1"),
        ({"family.exposure": 2}, "family.exposure: unknown key"),
        ({"family.mean": 0.1, "truth.intercept": 1}, "sets the intercept, and so does truth.intercept"),
        ({"family": {"kind": "poisson", "exposure": "x1"}}, "family.exposure: reaches"),
        ({"family": "poisson", "truth.norm": 30}, "truth: gives a mean count"),
        ({"family": "poisson", "metrics": ["auc"]}, "auc has no meaning for poisson"),
        ({"metrics": ["effective_df"]}, "effective_df has no meaning for binomial"),
        ({"metrics": ["pve"]}, "pve has no meaning for binomial"),
        ({"family": None, "noise": {"sigma": 1}, "metrics": ["mape"]}, "mape has no meaning for gaussian"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(changes, message):
    with pytest.raises(biasvar.InputError, match=message):
        biasvar.run(STUDY, overrides=changes, jobs=1)


def test_a_study_of_several_families_extends_to_the_same_numbers(tmp_path):
    study = STUDY | {
        "features": {"kind": "polynomial", "degree": 2},
        "truth": {"function": "sin(x1)"},
        "scenarios": {"binary": None, "counts": {"family": {"kind": "poisson", "exposure": 3}}},
        "sweep": {"family.mean": [0.3, 0.5]},
        "metrics": ["calibration_slope"],
    }
    biasvar.run(study, output=tmp_path, figures=False, jobs=1)
    extended = biasvar.run(study | {"replicates": 100}, output=tmp_path, figures=False, jobs=1)
    fresh = biasvar.run(study | {"replicates": 100}, jobs=1)
    assert fresh.attrs["main_loss"] == "log_loss"
    xr.testing.assert_identical(extended["estimators/ridge"].dataset, fresh["estimators/ridge"].dataset)


def test_a_run_stops_at_a_precision_of_the_log_loss():
    changes = {"replicates": 10**5, "precision": {"metric": "log_loss", "absolute": 1e-3}}
    found = biasvar.run(STUDY, overrides=changes, jobs=1)["estimators/ridge"]
    assert found["used"].item() <= 2048 and found["log_loss_mcse"].item() <= 1e-3
