"""Names that a config chooses never displace the result's own, and a sweep has one baseline."""

import numpy as np
import pytest
from oracles import config, run
from sklearn.linear_model import Ridge

import biasvar


class AnyParameter:
    def __init__(self, name):
        setattr(self, name, 0)

    def fit(self, phi, y):
        self.coef_ = np.linalg.lstsq(phi, y)[0]

    def predict(self, phi):
        return phi @ self.coef_


def varying(name):
    return {"it": {"kind": "sklearn", "class": AnyParameter(name), "vary": {name: [2, 3]}}}


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_no_name_that_a_model_s_results_have_can_be_varied(sampling):
    model = Ridge(fit_intercept=False)
    claimed = {"kind": "sklearn", "class": model, "claim": {"kind": "ridge", "alpha": 1}}
    design = {"kind": "gaussian", "n": 10, "sampling": sampling}
    estimators = {"ols": {"kind": "ols"}, "it": claimed, "unclaimed": model}
    result = run(replicates=20, design=design, truth={"theta": [1]}, estimators=estimators)
    groups = [group.to_dataset() for group in result["estimators"].children.values()]
    names = {name for group in groups for name in [*group.variables, *group.dims]}
    assert {"variance", "mse_mcse", "coef"} <= names
    for name in [*names, "path", "point", "parameter"]:
        with pytest.raises(biasvar.InputError, match=f"Sweep estimators.it.params.{name} instead"):
            run(replicates=2, estimators=varying(name))


@pytest.mark.parametrize("name", ["step_size", "df", "value", "seed"])
def test_other_names_can_be_varied(name):
    found = run(replicates=2, estimators=varying(name))["estimators/it"]
    assert found["mse"][name].values.tolist() == [2, 3]


@pytest.mark.parametrize("estimators", [{"seed": {"kind": "ols"}}, varying("seed")])
def test_a_swept_key_s_name_is_refused_before_the_run(estimators):
    with pytest.raises(biasvar.InputError, match="has the name of a swept key"):
        biasvar.Experiment(config(estimators=estimators, sweep={"seed": [1, 2]}))


@pytest.mark.parametrize("kinds", [["ols", "ridge"], ["ridge", "ols"]])
def test_the_default_baseline_is_least_squares_in_every_cell(kinds):
    keys = {"replicates": 20, "sweep": {"estimators.first.kind": kinds}}
    estimators = {"first": {"alpha": 9}, "pcr": {"kind": "pcr", "components": 2}}
    result = run(estimators=estimators | {"second": {"kind": "ols", "intercept": True}}, **keys)
    assert result.attrs["baseline"] == "second"
    for name in estimators:
        found = result[f"estimators/{name}"]
        expected = found["mse"] - result["estimators/second/mse"]
        np.testing.assert_allclose(found["mse_diff"], expected, atol=1e-12)
    result = run(estimators=estimators, **keys)
    assert result.attrs["baseline"] == ""
    assert "mse_diff" not in result["estimators/pcr"]
