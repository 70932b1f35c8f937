"""The figures with which a lecture starts, against fits worked out here, and what the examples promise."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from test_plots import CONFIGS, LAMBDAS, SIGMA, collection, data_sets, draw, run, xy

import biasvar
from biasvar import plots
from biasvar.plots._saving import figure_files, suitable


def ridge_path(phi, y):
    return np.array([np.linalg.solve(phi.T @ phi + SIGMA**2 * lam * np.eye(2), phi.T @ y) for lam in LAMBDAS])


def test_the_trace_is_each_data_sets_own_path():
    phi, ys = data_sets("ridge", 2)
    assert not draw("trace", "ridge").collections
    ax = draw("trace", "ridge", replicates=2)
    np.testing.assert_allclose(xy(ax, "θ₂"), [LAMBDAS, ridge_path(phi, ys[0])[:, 1]])
    (other,) = collection(ax, "θ₂").get_segments()
    np.testing.assert_allclose(other[:, 1], ridge_path(phi, ys[1])[:, 1])
    assert list(figure_files(run("ridge"), replicates=1)) == ["figures/trace.png", "figures/training.png"]


def test_the_condition_number_is_numpys():
    phi, _ = data_sets("ridge", 1)
    expected = [np.linalg.cond(phi.T @ phi + SIGMA**2 * lam * np.eye(2)) for lam in LAMBDAS]
    np.testing.assert_allclose(xy(draw("conditioning", "ridge"), "condition number"), [LAMBDAS, expected])
    collinear = biasvar.run(CONFIGS["ridge"], overrides=["design.correlation.rho=0.9999"], jobs=1)
    assert "conditioning" in suitable(collinear)


def test_the_iterates_descend_the_contours_of_the_penalised_loss():
    phi, (y,) = data_sets("others", 1)
    ax, curvature = draw("iterates", "others", estimators="safe"), phi.T @ phi / SIGMA**2 + np.eye(2)
    steps, pull = [np.zeros(2)], phi.T @ y / SIGMA**2
    for _ in range(30):
        steps.append(steps[-1] - 0.6 / np.linalg.eigvalsh(curvature)[-1] * (curvature @ steps[-1] - pull))
    np.testing.assert_allclose(xy(ax, "iterates").T, np.array(steps)[[1, 5, 30]])
    np.testing.assert_allclose(xy(ax, "minimum")[:, 0], np.linalg.solve(curvature, pull))
    contour = ax.lines[0].get_xydata()
    loss = np.sum((y - contour @ phi.T) ** 2, axis=1) / SIGMA**2 + np.sum(contour**2, axis=1)
    np.testing.assert_allclose(loss, loss[0])
    assert not {"comparison", "coefficients", "filters", "dartboard"} & set(suitable(run("others")))


def test_each_data_sets_own_curves_are_its_errors_at_every_degree():
    ax, degrees = draw("training", "sine", replicates=2), [1, 2, 3, 5, 8]
    data, grid = biasvar.draw(CONFIGS["sine"], 1, cell={"features.degree": 1}), (np.arange(4000) + 0.5) / 4000
    x, y = data["x"].values.ravel(), data["y"].values
    grid = x.min() + np.ptp(x) * grid
    fits = [np.polynomial.Polynomial.fit(x, y, degree) for degree in degrees]
    train, test = (
        collection(ax, f"{name} error, own").get_segments()[1][:, 1] for name in ("training", "test")
    )
    np.testing.assert_allclose(train, [np.mean((fit(x) - y) ** 2) for fit in fits])
    expected = [0.09 + np.mean((fit(grid) - np.sin(2 * np.pi * grid)) ** 2) for fit in fits]
    np.testing.assert_allclose(test, expected, rtol=1e-3)


def test_a_data_set_has_no_curve_across_sample_sizes():
    with pytest.raises(biasvar.InputError, match="own curves"):
        draw("training", "peak", along="design.n", replicates=3)


def test_a_path_of_two_values_gets_bars_and_the_summary_has_both():
    result = biasvar.run("configs/dartboard.yaml", overrides=["replicates=50"], jobs=1)
    ax = plots.tradeoff(result, Figure())[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["ridge, α = 0", "ridge, α = 15"]
    assert str(biasvar.overview(result)).count("α = 15") == 4


def test_a_slide_of_the_two_point_example_shows_two_points():
    result = biasvar.run("configs/learning_curve.yaml", overrides=["replicates=30"], jobs=1)
    with plots.style("slides"):
        axes = plots.fits(result, Figure())
    assert [np.isfinite(xy(ax, "data")[0]).sum() for ax in axes] == [2, 2]


def test_the_examples_show_what_they_are_for():
    ols = biasvar.run("configs/overfitting.yaml", overrides=["replicates=10"], jobs=1)["estimators/ols"]
    assert (ols["train_error_exact"] < ols["pred_error_exact"]).all()
    overrides = {"replicates": 10, "sweep": {"features.count": [1, 6, 30, 100]}}
    result = biasvar.run("configs/double_descent.yaml", overrides=overrides, jobs=1)
    first, dip, rise, last = result["estimators/ols/pred_error_exact"].values
    assert last < dip < 0.8 * first < rise


@pytest.mark.filterwarnings("ignore:.*safe threshold")
@pytest.mark.parametrize("name", ["descent", "gradient_flow"])
def test_a_wide_summary_fits_one_screen(name):
    lines = str(
        biasvar.overview(biasvar.run(f"configs/{name}.yaml", overrides=["replicates=50"], jobs=1))
    ).splitlines()
    assert len(lines) <= 32 and max(map(len, lines)) <= 110
