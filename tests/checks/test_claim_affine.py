"""`claim: affine`, and claims of the built-in smoothers by outside code.

A test that expects no failed check raises a false alarm with probability 1e-6 at most.
"""

import jsonschema
import numpy as np
import pytest
import xarray as xr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import biasvar
from biasvar._config.json_schema import json_schema

N, SIGMA = 20, 0.3
X = np.linspace(0, 1, N)
TEST = np.array([0.03, 0.21, 0.48, 0.77, 0.9])
CURVE = {
    "design": {"kind": "grid", "n": N, "low": 0, "high": 1},
    "truth": {"function": "sin(6*x)"},
    "noise": {"sigma": SIGMA},
    "test": {"rows": TEST[:, None].tolist()},
}
LINEAR = {
    "design": {"kind": "gaussian", "n": N, "dim": 3},
    "truth": {"theta": [1, -2, 0.5]},
    "noise": {"sigma": SIGMA},
}


def study(problem, estimator, seed=0, **changes):
    mine = {"kind": "function", "function": estimator} if callable(estimator) else estimator
    if "claim" not in mine:
        mine = mine | {"claim": "affine"}
    common = {"replicates": 40, "seed": seed, "checks": {"false_alarm": 1e-6}}
    return common | problem | changes | {"estimators": {"mine": mine} | changes.get("estimators", {})}


def run(*arguments, **changes):
    return biasvar.run(study(*arguments, **changes), jobs=1)


def model(instance, **keys):
    return {"kind": "sklearn", "class": instance} | keys


def values(result, name, estimator="mine"):
    return result[f"estimators/{estimator}"][name].values


def rows(result, check="affine"):
    return biasvar.verdicts(result).query("estimator == 'mine' and check == @check")


def assert_holds(result):
    assert set(rows(result)["verdict"]) == {"pass"}
    assert "fail" not in set(biasvar.verdicts(result)["verdict"])


def assert_has_weights(result, weights, rtol=1e-9):
    """The weights are (path, test points, n)."""
    bias = weights @ np.sin(6 * X) - np.sin(6 * TEST)
    variance = SIGMA**2 * np.sum(weights**2, axis=-1)
    np.testing.assert_allclose(values(result, "pred_bias2_exact"), np.mean(bias**2, axis=-1), rtol=rtol)
    np.testing.assert_allclose(values(result, "pred_variance_exact"), variance.mean(axis=-1), rtol=rtol)


def gaussian_process(nugget=0.1):
    return GaussianProcessRegressor(RBF(0.3), alpha=nugget, optimizer=None)


def least_squares(x, y):
    return np.linalg.lstsq(x, y)[0]


def test_a_gaussian_process_gets_the_values_of_its_closed_form(seed):
    def kernel(a, b):
        return np.exp(-(np.subtract.outer(a, b) ** 2) / (2 * 0.3**2))

    result = run(CURVE, model(gaussian_process(), vary={"alpha": [0.01, 1.5]}), seed, replicates=20)
    weights = [kernel(TEST, X) @ np.linalg.inv(kernel(X, X) + alpha * np.eye(N)) for alpha in (0.01, 1.5)]
    assert_has_weights(result, np.array(weights))
    assert_holds(result)
    assert np.isfinite(values(result, "curve_variance_exact")).all()


def local_line(x, y, width):
    def predict(rows):
        gaps = x.T - rows
        roots = np.exp(-((gaps / width) ** 2) / 4)
        return np.linalg.pinv(np.stack([roots, roots * gaps], axis=-1))[:, 0] * roots @ y

    return predict


def test_local_regression_gets_the_values_of_its_equivalent_kernel(seed):
    entry = {"kind": "function", "function": local_line, "params": {"width": 0.1}}
    result = run(CURVE, entry, seed, replicates=20)
    gaps = X - TEST[:, None]
    kernel = np.exp(-((gaps / 0.1) ** 2) / 2)
    first, second = (np.sum(kernel * gaps**power, axis=1, keepdims=True) for power in (1, 2))
    weights = kernel * (second - gaps * first)
    assert_has_weights(result, weights / weights.sum(axis=1, keepdims=True))
    assert_holds(result)


@pytest.mark.parametrize("noise", [{"rho": 0.5}, {"kind": "student", "df": 5}])
def test_coefficients_get_the_values_of_the_built_in_estimator(noise, seed):
    own = {"own": {"kind": "ridge", "alpha": 3, "intercept": True}}
    result = run(LINEAR, model(Ridge(3)), seed, estimators=own, noise={"sigma": SIGMA} | noise)
    for metric in ("bias", "coef_variance", "mse", "pred_error", "train_error"):
        found, expected = (values(result, f"{metric}_exact", name) for name in ("mine", "own"))
        np.testing.assert_allclose(found, expected.squeeze(), rtol=1e-9)
    assert_holds(result)


def test_an_offset_is_part_of_the_map(seed):
    result = run(LINEAR, lambda x, y: (least_squares(x, y) + np.array([3, 0, 1])) / 2, seed, replicates=2000)
    np.testing.assert_allclose(values(result, "bias_exact"), [1, 1, 0.25], rtol=1e-9)
    assert set(biasvar.verdicts(result)["verdict"]) == {"pass"}


def test_a_model_that_ignores_y_is_affine(seed):
    result = run(LINEAR, lambda x, y: np.zeros(3), seed)
    assert values(result, "mse_exact") == pytest.approx(5.25)
    assert_holds(result)


def in_single_precision(x, y):
    return least_squares(x.astype(np.float32), y.astype(np.float32))


NEARLY = {
    "a small nugget": (CURVE, model(gaussian_process(1e-10))),
    "single precision": (LINEAR, in_single_precision),
    "single precision far from 0": (LINEAR | {"noise": {"sigma": 1e-3}}, in_single_precision),
    "a tight solver": (LINEAR, model(Ridge(3, solver="sag", tol=1e-9))),
}


@pytest.mark.parametrize("name", NEARLY)
def test_rounding_fails_no_model(name, seed):
    result = run(*NEARLY[name], seed)
    assert np.isfinite(values(result, "pred_error_exact"))
    assert_holds(result)


def test_where_rounding_swamps_the_fit_there_is_no_verdict_and_no_value(seed):
    result = run(CURVE, model(gaussian_process(1e-14)), seed, replicates=20)
    assert list(rows(result)["verdict"]) == ["inconclusive"]
    assert np.isnan(values(result, "pred_error_exact"))


def stopping_early(x, y):
    return least_squares(x, y) * (1 + 5e-5 * np.sin(y[0] / SIGMA))


NOT_AFFINE = {
    "a tree": (CURVE, model(DecisionTreeRegressor(max_depth=2)), "not affine in y: its fits depart"),
    "a threshold": (LINEAR, lambda x, y: np.maximum(least_squares(x, y), 0), "not affine in y"),
    "a far clip": (LINEAR, lambda x, y: least_squares(x, np.clip(y, -60, 60)), "y multiplied by 100"),
    "random": (LINEAR, lambda x, y, rng: least_squares(x, y) + rng.normal(size=3), "is random"),
    "a loose solver": (LINEAR, stopping_early, "raise the tolerance"),
}


@pytest.mark.parametrize("name", NOT_AFFINE)
def test_a_model_that_is_not_affine_fails_with_that_reason_and_has_no_values(name):
    problem, estimator, reason = NOT_AFFINE[name]
    result = run(problem, estimator, replicates=20)
    (row,) = rows(result).itertuples()
    assert row.verdict == "fail" and reason in row.detail
    assert np.isnan(values(result, "pred_error_exact"))


def test_a_tolerance_admits_a_loose_solver(seed):
    claim = {"kind": "affine", "tolerance": 0.01}
    assert_holds(run(LINEAR, {"kind": "function", "function": stopping_early, "claim": claim}, seed))


def test_what_the_probes_miss_is_caught_in_the_run():
    rare = biasvar.draw(study(LINEAR, least_squares), 7)["y"].values
    result = run(LINEAR, lambda x, y: least_squares(x, y) + np.allclose(y, rare))
    (row,) = rows(result).itertuples()
    assert row.verdict == "fail" and "1 of 40 fits depart" in row.detail
    assert np.isnan(values(result, "pred_error_exact")) and np.isnan(values(result, "bias_exact")).all()


def soft(x, y, cut):
    if cut < 0:
        raise ValueError("a negative cut")
    theta = least_squares(x, y)
    return np.sign(theta) * np.maximum(np.abs(theta) - cut, 0)


def test_each_path_value_is_judged_by_itself(seed):
    with pytest.warns(biasvar.BiasvarWarning, match="fits failed"):
        result = run(LINEAR, {"kind": "function", "function": soft, "vary": {"cut": [0, 0.5, -1]}}, seed)
    assert list(rows(result)["verdict"]) == ["inconclusive", "fail", "inconclusive"]  # failed fits bar a pass
    assert list(rows(result, "bias")["verdict"])[1:] == ["no theory", "no theory"]
    assert list(np.isfinite(values(result, "mse_exact"))) == [True, False, False]


def test_under_tune_the_candidates_have_values_and_a_warning_says_which_do_not():
    entry = {"kind": "function", "function": soft, "vary": {"cut": [0, 0.5]}, "tune": {"by": "oracle"}}
    with pytest.warns(biasvar.BiasvarWarning) as caught:
        result = run(LINEAR, entry, replicates=20)
    assert any("1 candidate(s) have no exact values" in str(each.message) for each in caught)
    assert list(np.isfinite(values(result, "candidate_mse_exact"))) == [True, False]


def test_on_a_random_design_every_check_says_why_there_are_no_values():
    result = run(LINEAR, least_squares, design=LINEAR["design"] | {"sampling": "random"})
    table = biasvar.verdicts(result)
    assert set(table["verdict"]) == {"no theory"} and table["detail"].str.contains("random design").all()


def test_the_probing_is_done_once_and_gives_the_same_bits_on_any_workers():
    calls = []

    def counted(x, y):
        calls.append(1)
        return least_squares(x, y)

    run(LINEAR, counted, replicates=1000)
    assert 1000 + N < len(calls) < 1000 + N + 60
    config = study(LINEAR, least_squares, replicates=1000)
    one, two = (biasvar.run(config, jobs=jobs) for jobs in (1, 2))
    for group in ("estimators/mine", "checks"):
        xr.testing.assert_equal(one[group].dataset, two[group].dataset)


def test_a_large_n_is_refused_before_any_fit():
    calls = []
    with pytest.raises(biasvar.InputError, match=r"mine\.claim: needs at least .* GB"):
        run(LINEAR, lambda x, y: calls.append(1), design=LINEAR["design"] | {"n": 20_000})
    assert not calls


def test_the_result_the_summary_and_the_report_say_where_the_values_come_from(workspace, cli, tmp_path):
    mine = {"kind": "sklearn", "class": "sklearn.linear_model.Ridge", "claim": "affine"}
    jsonschema.validate(study(LINEAR, mine), json_schema())
    workspace(estimators={"mine": mine}, replicates=30)
    _, summary, _ = cli("run study.yaml -o out --jobs 1 --no-figures")
    cli("report out --no-figures")
    report = tmp_path / "out" / "report.html"
    for text in (summary, report.read_text(encoding="utf-8"), rows(biasvar.load("out"))["detail"].item()):
        assert "come from probing the model itself, so a pass shows only that it is affine" in " ".join(
            text.split()
        )


def kernel_ridge(width):
    claim = {"kind": "kernel_ridge", "width": width, "alpha": 0.1}
    return model(KernelRidge(0.1, kernel="rbf", gamma=0.5), claim=claim)


def neighbors(count):
    return model(KNeighborsRegressor(3), claim={"kind": "knn", "neighbors": count})


@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize(("entry", "right", "wrong"), [(kernel_ridge, 1, 1.5), (neighbors, 3, 6)])
def test_outside_smoothers_meet_their_own_claim_and_no_other(entry, right, wrong, sampling, seed):
    design = {"kind": "gaussian", "n": N, "dim": 1, "sampling": sampling}
    problem = {"design": design, "truth": {"function": "sin(2*x)"}, "noise": {"sigma": SIGMA}}
    for claimed, fails in ((right, False), (wrong, True)):
        result = run(problem, entry(claimed), seed)
        assert ("fail" in set(biasvar.verdicts(result)["verdict"])) == fails


def test_a_smoother_cannot_be_claimed_on_other_features_than_the_inputs():
    features = {"kind": "polynomial", "degree": 3}
    with pytest.raises(biasvar.InputError, match=r"claim\.kind: knn sees the inputs"):
        run(CURVE, neighbors(3), features=features)
    result = run(CURVE, kernel_ridge(1) | {"features": {"kind": "inputs"}}, features=features, replicates=20)
    assert np.isfinite(values(result, "pred_error_exact"))
