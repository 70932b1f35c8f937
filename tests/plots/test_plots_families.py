"""The figures, the summary and the page for binomial responses."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special

import biasvar
from biasvar import plots

pytestmark = pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")


def doubled(X, y):
    return np.array([3.0])


@pytest.fixture(scope="module")
def result():
    """The truth's slope is 1.5, and with 8 rows the likelihood often has no maximum."""
    estimators = {
        "mle": {"kind": "mle"},
        "ridge": {"kind": "ridge", "alpha": [0.1, 1, 10]},
        "doubled": {"kind": "function", "function": doubled},
    }
    study = {
        "family": "binomial",
        "design": {"kind": "grid", "n": 8, "low": -2, "high": 2},
        "truth": {"theta": [1.5]},
    }
    return biasvar.run(study | {"replicates": 200, "estimators": estimators}, jobs=1)


def drawn(figure, result, **options):
    ax = Figure().subplots()
    figure(result, ax, **options)
    return ax, {line.get_label(): line.get_xydata().T for line in ax.lines}


def test_the_calibration_curve_of_doubled_log_odds_halves_them(result):
    predicted, true = drawn(plots.calibration, result, estimators="doubled")[1]["median"]
    # Averaging within a group bends the curve a little.
    np.testing.assert_allclose(true, special.expit(special.logit(predicted) / 2), atol=2e-3)


def test_fits_are_drawn_as_probabilities(result):
    x, fitted = drawn(plots.fits, result, estimators="doubled")[1]["first fit"]
    np.testing.assert_allclose(fitted, special.expit(3 * x))


def test_the_tradeoff_stands_on_the_log_loss_of_the_truth(result):
    ax, _ = drawn(plots.tradeoff, result, estimators="ridge", metric="log_loss")
    (floor,) = (each for each in ax.patches if each.get_label() == "irreducible error")
    p = special.expit(1.5 * np.linspace(-2, 2, 100_001))
    entropy = np.mean(special.entr(p) + special.entr(1 - p))
    assert floor.get_y() + floor.get_height() == pytest.approx(entropy, rel=1e-3)


def test_the_page_tells_of_separation_and_of_no_additive_noise(result, tmp_path):
    biasvar.report(result, tmp_path, figures=[])
    page = " ".join((tmp_path / "report.html").read_text().split())
    assert "We simulated 200 data sets" in page and "the truth gave its log odds" in page
    assert f"no estimate exists in {100 * result['estimators/mle/separation'].item():.3g}% of" in page
    assert not any(words in page for words in ("fits failed;", "The noise was", "σ²λ"))
