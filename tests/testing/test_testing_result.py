"""`assert_matches_theory`. Correct code fails a test here with probability `FALSE_ALARM` at most."""

import numpy as np
import pytest
from oracles import config, run

import biasvar
from biasvar import BiasvarWarning, InputError
from biasvar.testing import assert_matches_theory

OLS, TUNED = {"kind": "ols"}, {"kind": "tuned_ridge", "by": "gcv"}


class Halved:
    def fit(self, x, y):
        self.coef_ = np.linalg.lstsq(x, y)[0] / 2

    def predict(self, x):
        return x @ self.coef_


class Broken(Halved):
    def fit(self, x, y):
        raise ArithmeticError("no fit")


def claimed_ols(model):
    return {"kind": "sklearn", "class": model, "claim": OLS}


def test_a_config_a_result_and_a_stored_result_all_pass(seed, tmp_path):
    result = assert_matches_theory(
        config(seed=seed), strict=True, jobs=1, output=tmp_path / "out", figures=False
    )
    assert assert_matches_theory(result) is result
    for stored in (tmp_path / "out", str(tmp_path / "out" / "result.nc")):
        assert biasvar.verdicts(assert_matches_theory(stored)).equals(biasvar.verdicts(result))
    path = tmp_path / "study.yaml"
    path.write_text(biasvar.Experiment(**config(seed=seed)).to_yaml(), encoding="utf-8")
    assert biasvar.verdicts(assert_matches_theory(path, jobs=1)).equals(biasvar.verdicts(result))


def test_a_failure_says_which_check_where_and_by_how_much(seed):
    estimators = {"ols": OLS, "mine": claimed_ols(Halved())}
    result = run(seed=seed, replicates=300, estimators=estimators, sweep={"noise.sigma": [0.5]})
    with pytest.raises(AssertionError, match="contradicts theory") as failure:
        assert_matches_theory(result)
    message = str(failure.value)
    assert "mine at noise.sigma = 0.5, bias: " in message
    ratio = message.partition("covariance: ")[2].partition("the variance is ")[2].split()[0]
    assert float(ratio) == pytest.approx(0.25, rel=0.25)  # 6.8 standard errors
    assert "ols at" not in message


def test_a_study_without_theory_fails(seed):
    with pytest.raises(AssertionError, match=r"Nothing could be checked.*\n  gcv, \w+: no theory"):
        assert_matches_theory(run(seed=seed, replicates=100, estimators={"gcv": TUNED}))


def test_too_few_replicates_warn_since_only_the_fit_can_be_checked(seed):
    with pytest.warns(BiasvarWarning, match=r"too few replicates"):
        assert_matches_theory(run(seed=seed, replicates=10))


def test_a_passing_baseline_does_not_hide_a_model_that_never_fits(seed):
    with pytest.warns(BiasvarWarning, match="fits failed"):
        result = run(seed=seed, estimators={"ols": OLS, "mine": claimed_ols(Broken())})
    with pytest.raises(AssertionError, match=r"\n  mine"):
        assert_matches_theory(result)


def test_a_required_estimator_needs_theory(seed):
    result = run(
        seed=seed, estimators={"ols": OLS, "gcv": TUNED | {"alpha": {"log": [1e-4, 1e3], "num": 30}}}
    )
    assert_matches_theory(result, require=["ols"])
    with pytest.raises(AssertionError, match=r"gcv, \w+: no theory"):
        assert_matches_theory(result, require=["gcv"])
    with pytest.raises(InputError, match="Did you mean 'gcv'"):
        assert_matches_theory(result, require=["gvc"])


def test_some_inconclusive_checks_warn_and_fail_only_when_strict(seed):
    result = run(seed=seed, estimators={"ols": OLS}, sweep={"replicates": [10, 3000]})
    with pytest.warns(BiasvarWarning, match="ols at replicates = 10"):
        assert_matches_theory(result)
    with pytest.raises(AssertionError, match="Some checks are inconclusive"):
        assert_matches_theory(result, strict=True)


def test_bad_arguments_are_named():
    result = run(replicates=10)
    with pytest.raises(InputError, match="jobs: a result is not run again"):
        assert_matches_theory(result, jobs=1)
    with pytest.raises(InputError, match="not a whole result"):
        assert_matches_theory(result["estimators"])
    with pytest.raises(InputError, match="got int"):
        assert_matches_theory(3)
