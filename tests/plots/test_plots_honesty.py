"""No figure misleads, and a lecturer can choose what a slide shows."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize
from test_plots import RIDGE, collection, data_sets, draw, run, starting, words, xy

import biasvar
from biasvar import plots
from biasvar._cli import main


def study(**estimators):
    return biasvar.run(RIDGE | {"replicates": 30, "estimators": estimators}, jobs=1)


def test_the_limits_follow_the_curves_and_not_a_far_baseline():
    ax = plots.tradeoff(biasvar.run("configs/bishop.yaml", overrides=["replicates=40"], jobs=1), Figure())
    assert ax.get_ylim()[1] < 2 * xy(ax, "error, simulated")[1].max()
    assert not starting(ax, "error of OLS") and "off the axis" in plots.caption(ax)


@pytest.mark.parametrize(
    ("alphas", "is_line"),
    [([0, 15], False), (list(range(0, 300, 15)), False), (np.geomspace(0.01, 100, 30).tolist(), True)],
)
def test_no_line_shows_ridge_losing_inside_the_bound(alphas, is_line):
    gain = plots.dominance(study(ridge={"kind": "ridge", "alpha": alphas}), Figure())[1]
    assert any(line.get_linestyle() != "None" for line in starting(gain, "paired gain")) == is_line


def test_theory_over_drawn_designs_shows_its_own_interval():
    ax = draw("tradeoff", "peak", along="design.n", estimators="ridge", at={"alpha": 2})
    bars = [np.ptp(bar[:, 1]) for bar in collection(ax[0], "error, conditional interval").get_segments()]
    mcse = run("peak")["estimators/ridge/pred_error_conditional_mcse"].sel(alpha=2)
    np.testing.assert_allclose(bars, 2 * 1.96 * mcse, rtol=1e-4)


def test_selection_tells_shares_of_the_largest_penalty_from_penalties():
    lasso = {"kind": "lasso", "tune": {"by": "kfold"}}
    result = study(shares=lasso, given=lasso | {"alpha": [0.01, 0.1, 1]})
    for name, label in (("shares", "α / αₘₐₓ"), ("given", "penalty α")):
        assert plots.selection(result, Figure(), estimators=name)[1].get_xlabel() == label


@pytest.mark.parametrize("t", [0.3, 2, 100])
def test_the_lasso_gets_its_diamond(t):
    ax = plots.constraint(study(lasso={"kind": "lasso", "alpha": 0.1}), Figure(), t=t)
    np.testing.assert_allclose(np.abs(ax.patches[0].get_xy()).sum(axis=1), t)
    phi, y = data_sets("ridge", 200)
    sides = optimize.LinearConstraint([[1, 1], [1, -1]], -t, t)
    best = optimize.minimize(lambda b: np.sum((y[0] - phi @ b) ** 2), [0, 0], constraints=sides, tol=1e-12)
    np.testing.assert_allclose(xy(ax, "constrained fit")[:, 0], best.x, atol=1e-4)


@pytest.mark.parametrize(
    ("figure", "options", "message"),
    [
        ("metrics", {"metric": "bias", "along": "lambda"}, "drawn by coefficient"),
        ("dominance", {"at": {"lambda": 1}}, "cannot hold lam"),
        ("agreement", {"at": {"lambda": 1}}, "cannot hold lam"),
        ("metrics", {"at": {"lambda": [1, 10]}}, "one value of lam"),
        ("constraint", {"estimators": "ols"}, "disc of ridge"),
        ("tradeoff", {"metric": "mse", "train": True}, "not on the scale"),
        ("tradeoff", {"metric": "mse", "show": "noise"}, "no part 'noise'"),
    ],
)
def test_an_option_that_cannot_be_followed_is_refused(figure, options, message):
    with pytest.raises(biasvar.InputError, match=message):
        draw(figure, "ridge", **options)


def test_single_fits_get_bars_that_stack_to_their_error():
    result = study(ols={"kind": "ols"}, ridge={"kind": "ridge", "alpha": 20})
    ax = plots.tradeoff(result, Figure(), metric="pred_error")
    noise, _, variance = ax.containers
    assert [bar.get_width() for bar in noise] == [1.5**2] * 2
    ends = variance[1].get_x() + variance[1].get_width()
    assert ends == pytest.approx(float(result["estimators/ridge/pred_error"].item()))


def test_show_takes_parts_away_and_moves_nothing():
    whole, part = (
        draw("tradeoff", "ridge", metric="pred_error", show=show) for show in (None, ["bias2", "theory"])
    )
    assert [line.get_label() for line in part.lines] == ["bias², exact"] and not part.patches
    entries = part.figure.legends[0].get_texts()
    assert [text.get_text() for text in entries if text.get_visible()] == ["bias²", "theory"]
    for ax in (whole, part):
        ax.figure.draw_without_rendering()
    assert whole.axis() == part.axis()
    np.testing.assert_allclose(whole.bbox.bounds, part.bbox.bounds, atol=0.1)


def test_one_replicate_is_one_data_set_and_its_fit():
    ax = draw("fits", "sine", replicates=1)[0]
    assert {line.get_label() for line in ax.lines} == {"truth", "data", "first fit"} and not ax.collections


def test_a_slide_keeps_every_estimator_and_has_no_footnote():
    result = biasvar.run("configs/descent.yaml", overrides=["replicates=20"], jobs=1)
    with plots.style("slides"):
        axes = plots.tradeoff(result, figure := Figure())
    assert len(axes) == 4 and "1.02" in axes[-1].get_title()
    assert [text.get_text() for text in figure.texts] == [result.attrs["title"]]


def test_plot_chooses_what_to_draw_and_the_page_has_the_caption(tmp_path, capsys):
    biasvar.run(RIDGE | {"sweep": {"noise.sigma": [1, 2]}}, output=tmp_path, figures=False, jobs=1)
    options = [
        "--estimator",
        "ridge",
        "--at",
        "noise.sigma=2",
        "--show",
        "variance",
        "--figure",
        "tradeoff",
        "--metric",
        "mse",
    ]
    assert main(["plot", str(tmp_path), *options, "-o", str(tmp_path / "one.svg")]) == 0
    drawn = (tmp_path / "one.svg").read_text(encoding="utf-8")
    assert "σ = 2 -->" in drawn and "<!-- variance -->" in drawn and "<!-- bias² -->" not in drawn
    assert "Points are simulated" in capsys.readouterr().err
    assert main(["plot", str(tmp_path), "--figure", "tradeoff", "--replicates", "1"]) == 2
    page = biasvar.report(study(ols={"kind": "ols"}), tmp_path / "page")[0].read_text(encoding="utf-8")
    assert "Each row is simulated" in page


def test_a_bar_that_leaves_out_separated_data_sets_says_how_many():
    result = biasvar.run("configs/firth.yaml", overrides=["replicates=200"], jobs=1)
    ax = plots.tradeoff(result, Figure(), metric="mse")
    ax.figure.draw_without_rendering()
    mle, firth, _ = (" ".join(label.get_text().split()) for label in ax.get_yticklabels())
    assert f"no estimate in {int(result['estimators/mle/separated']) / 2:g}%" in mle and firth == "Firth"


def test_the_panels_of_one_loss_are_all_logarithmic_or_none():
    result = biasvar.run("configs/poisson_ridge.yaml", overrides=["replicates=50"], jobs=1)
    assert [ax.get_yscale() for ax in plots.tradeoff(result, Figure(), metric="mse")] == ["log"] * 3


def test_bars_that_cannot_be_split_still_reach_the_error():
    result = biasvar.run("configs/prior.yaml", overrides=["replicates=30"], jobs=1)
    ax = plots.tradeoff(result, Figure(), estimators=["ols", "loo"], metric="pred_error")
    (bars,) = (each for each in ax.containers if each.get_label() == "bias² + variance")
    errors = [result[f"estimators/{name}/pred_error"].item() for name in ("ols", "loo")]
    np.testing.assert_allclose(
        [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in bars], np.c_[[1, 1], errors]
    )


def test_false_positives_do_not_put_the_default_metrics_at_the_empty_fit():
    estimators = {"ridge": {"kind": "ridge"}, "stepwise": {"kind": "forward_stepwise"}}
    changes = {"truth": {"theta": [5, 0]}, "estimators": estimators, "metrics": ["false_positives"]}
    axes = plots.metrics(biasvar.run(RIDGE | changes | {"replicates": 100}, jobs=1), Figure())
    assert "steps = 1" in " ".join(axes[-1].get_title().split())
    assert sum("false" in ax.get_ylabel() for ax in axes) == 1 and not any(
        "λ" in ax.get_xlabel() for ax in axes
    )


@pytest.mark.parametrize(
    ("show", "said", "unsaid"),
    [
        (["bias2", "theory"], [], ["Points are", "A ring", "bound", "threshold"]),
        (["error", "simulation"], ["Points are", "A ring"], ["bound", "threshold"]),
        (["bound"], ["The bound"], ["Points are", "A ring", "threshold"]),
    ],
)
def test_the_caption_describes_only_the_parts_that_are_shown(show, said, unsaid):
    caption = plots.caption(draw("tradeoff", "ridge", metric="pred_error", show=show))
    assert [each for each in said + unsaid if each in caption] == said


def test_coefficients_that_lie_on_each_other_are_drawn_once():
    design = {"kind": "gaussian", "n": 30, "dim": 6, "sampling": "random"}
    changes = {"design": design, "truth": {"theta": [1, 1, 1, 1, 1, -2]}, "replicates": 1000}
    result = biasvar.run(RIDGE | changes, jobs=1)
    # Two bands count as alike within 0.4 sd, which is seven standard errors of the difference of their edges.
    ax = plots.coefficients(result, Figure())
    assert [line.get_label() for line in starting(ax, "θ")] == ["θ₁", "θ₆"]
    assert "4 of 6 coefficients are left out" in plots.caption(ax)
    assert len(starting(plots.coefficients(result, Figure(), coefs=[0, 1, 2]), "θ")) == 3


def test_a_few_levels_get_bars_in_which_the_noise_leaves_room_for_the_rest():
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": 1}}
    changes = {"estimators": estimators, "sweep": {"design.n": [40, 60]}, "replicates": 30}
    result = biasvar.run(RIDGE | changes, jobs=1)
    axes = plots.tradeoff(result, Figure())
    assert [ax.get_title() for ax in axes] == ["n = 40", "n = 60"]
    for ax in axes:
        start, end = ax.get_xlim()
        assert 0 < (1.5**2 - start) / (end - start) < 0.25 and xy(ax, "error, simulated")[0].max() < end
    assert "may start above 0" in plots.caption(axes)
    assert [ax.get_title() for ax in plots.tradeoff(result, Figure(), along="design.n")] == [
        "OLS",
        "ridge, α = 1",
    ]


def test_two_intervals_round_one_path_get_one_gain_and_one_heading():
    ridge = {"kind": "ridge", "alpha": [0.1, 1, 10]}
    result = study(a=ridge | {"interval": "classical"}, b=ridge | {"interval": "posterior"})
    axes = plots.dominance(result, Figure())
    assert len(axes) == 2 and "The fits of b are those of a." in plots.caption(axes)
    axes = plots.metrics(result, Figure(), metric=["coverage", "width"], at={"alpha": 1})
    assert not any(ax.get_title() for ax in axes) and "a at α = 1, b at α = 1" in words(axes[0])


def test_a_swept_degree_is_compared_at_its_best_like_the_paths_beside_it():
    result = biasvar.run("configs/smoothers.yaml", overrides=["replicates=20"], jobs=1)
    ax = plots.comparison(result, Figure())
    best = int(result["estimators/polynomial/pred_error_exact"].idxmin())
    assert f"degree of polynomial = {best}" in words(ax) and len(ax.get_yticklabels()) == 3


def test_lines_are_named_in_the_legend_where_no_curve_or_edge_can_hide_the_names():
    ax = draw("tradeoff", "ridge", metric="pred_error")
    assert not ax.texts and all(name in words(ax) for name in ("error of OLS", "exact threshold"))


def test_a_gain_without_an_eigenvalue_has_the_figure_to_itself():
    design = {"kind": "gaussian", "n": 30, "dim": 2, "sampling": "random"}
    ax = plots.dominance(biasvar.run(RIDGE | {"design": design, "replicates": 30}, jobs=1), Figure())
    assert ax.get_gridspec().get_geometry() == (1, 1)


def test_a_stiff_fit_does_not_flatten_the_other_panels_of_pointwise():
    result = biasvar.run("configs/overfitting.yaml", overrides=["replicates=30", "noise.sigma=0.1"], jobs=1)
    stiff, best, _ = plots.pointwise(result, Figure())
    low, variance, high = best.yaxis.get_transform().transform(
        [0, xy(best, "variance, exact")[1].max(), best.get_ylim()[1]]
    )
    assert stiff.get_ylim() == best.get_ylim() and variance - low > 0.1 * (high - low)


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_a_lone_candidate_gets_no_wider_bar_than_the_others():
    tuned = {"kind": "tuned_ridge", "by": "gcv", "alpha": [1, 2, 3, 4, 10]}
    edges = plots.selection(study(tuned=tuned), Figure())[1].patches[0].get_data().edges
    np.testing.assert_allclose(edges[1::2] - edges[::2], 1)


def test_the_four_dartboards_have_one_scale():
    axes = plots.dartboard(
        biasvar.run("configs/dartboard.yaml", overrides=["replicates=30"], jobs=1), Figure()
    )
    np.testing.assert_allclose([ax.bbox.height for ax in axes], axes[0].bbox.height, rtol=0.01)
