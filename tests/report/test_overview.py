"""The summary in words, as `run` prints it, a notebook shows it and the report's page opens with it."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from oracles import THETA, config, outcomes, run

import biasvar

OLS = {"kind": "ols"}
BOTH = "prediction error and coefficient error"
CRUSHED = {"kind": "ridge", "alpha": 1e6}  # its error is hundreds of standard errors above that of OLS
CLASSIFIER = {"kind": "sklearn", "class": "sklearn.linear_model.LogisticRegression"}
pytestmark = pytest.mark.filterwarnings("ignore::biasvar.BiasvarWarning")


def unwrapped(result):
    return " ".join(str(biasvar.overview(result)).split())


def words(markup):
    """What a reader sees, with a drawn formula as its plain form."""
    markup = re.sub(r"<style>.*?</style>", "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def three_forms(result, folder):
    page = biasvar.report(result, folder, figures=False)[0].read_text(encoding="utf-8")
    overview = biasvar.overview(result)
    return " ".join(str(overview).split()), words(overview._repr_html_()), words(page.partition("<nav")[0])


def test_it_prints_what_the_command_prints(workspace, cli):
    workspace(replicates=50)
    printed = cli("run study.yaml -o out -j 1 --no-figures")[1]
    overview = biasvar.overview(biasvar.load("out"))
    assert printed.startswith(f"{overview}\n\nFiles in out")
    assert repr(overview) == str(overview)
    checked = cli("check out")[1]
    assert "Verdict: INCONCLUSIVE. Nothing disagreed" in checked
    for figures in ("95% power", "with probability at most"):
        assert figures in checked and figures not in printed
    with pytest.raises(biasvar.InputError, match=r"biasvar\.load"):
        biasvar.overview("out")


@pytest.mark.parametrize(
    "changes",
    [
        {"sweep": {"noise.sigma": [0.5, 2]}},
        {"precision": {"metric": "mse", "relative": 0.5}},
        {"design": config()["design"] | {"sampling": "random"}, "subsample": 50},
        {"design": config()["design"] | {"sampling": "random"}, "subsample": 50, "replicates": 3000},
    ],
    ids=["sweep", "precision", "subsample too", "subsample alone"],
)
def test_a_short_run_says_that_nothing_disagreed_and_following_its_advice_gives_a_pass(changes, seed):
    """Each of the two runs raises a false alarm with probability at most 1e-6."""
    study = {"replicates": 200, "seed": seed, "estimators": {"ols": OLS}} | changes
    result = run(**study)
    assert outcomes(result) == {"inconclusive", "pass"}
    text = unwrapped(result)
    assert "Verdict: Nothing disagreed with exact theory. To settle" in text
    assert "INCONCLUSIVE" not in text and "bias:" not in text
    keys, number, removal = re.search(r"set (.*) to (\d+)(, and remove precision)?\.", text).groups()
    study |= dict.fromkeys(keys.split(" and "), int(number)) | ({"precision": None} if removal else {})
    assert study["replicates"] >= changes.get("replicates", 200)
    assert "Verdict: PASS. The simulation agrees" in unwrapped(run(**study))


@pytest.mark.examples
def test_the_first_study_prints_what_the_manual_shows(tmp_path):
    root = Path(__file__).parents[2]
    readme, tutorial = ((root / page).read_text("utf-8") for page in ("README.md", "docs/tutorial.md"))
    config, summary = re.search(r"```yaml\n(.*?)```\s+```text\n(.*?)\n```", readme, re.S).groups()
    (tmp_path / "shown.yaml").write_text(config, encoding="utf-8")
    example = biasvar.Experiment.from_file(root / "configs/ridge.yaml")
    assert biasvar.Experiment.from_file(tmp_path / "shown.yaml").to_dict() == example.to_dict()
    assert str(biasvar.overview(biasvar.run(example, jobs=1))) == summary
    excerpt = re.search(r"```text\n(.*?)\n```", tutorial, re.S)[1]
    assert set(excerpt.splitlines()) <= set(summary.splitlines())


def test_checks_that_no_replicates_would_settle_are_listed_with_their_reason():
    text = unwrapped(run(replicates=50, noise={"sigma": 1e-17}, estimators={"ols": OLS}))
    assert "Verdict: INCONCLUSIVE" in text and "To settle" not in text
    assert re.search(r"Inconclusive checks: ols, \w+: .*double precision cannot tell", text)
    assert re.search(r"The prediction error of ols is .* \(rounding\)\.", text)


def test_the_winner_and_its_saving_are_those_of_the_formulas(seed):
    """The saving's standard error is under 0.5 points, and it is printed to the nearest point."""
    estimators = {"ols": OLS, "ridge": {"kind": "ridge", "alpha": [1e-3, 8, 1e4]}}
    result = run(noise={"sigma": 4}, replicates=20_000, seed=seed, estimators=estimators)
    phi = result["problem/phi"].values

    def error(alpha):
        weights = np.linalg.solve(phi.T @ phi + alpha * np.eye(5), phi.T)
        return np.sum((weights @ phi @ THETA - THETA) ** 2) + 16 * np.sum(weights**2)

    opening = unwrapped(result)
    saving = re.search(
        r"In coefficient error, ridge \(α = 8\) is best, with about (\d+)% less than ols\.", opening
    )
    assert float(saving[1]) == pytest.approx(100 * (1 - error(8) / error(0)), abs=3.5)
    assert "The best α of ridge is chosen by knowing the truth." in opening


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"estimators": {"a": OLS, "b": OLS}}, f"In {BOTH}, the estimators cannot be told apart."),
        ({"estimators": {"c": CRUSHED, "a": OLS, "b": OLS}}, "error, a leads, but b cannot be told from it."),
        (
            {"estimators": {"a": OLS, "b": OLS}, "sweep": {"noise.sigma": [1, 2]}},
            "none of the 2 cells has a clear winner.",
        ),
        (
            {"estimators": {"a": OLS, "c": CRUSHED}, "sweep": {"noise.sigma": [0.01, 0.1, 100]}},
            "coefficient error, a is best in 2 of the 3 cells and c in 1.",
        ),
        (
            {"estimators": {"a": OLS, "b": OLS, "c": CRUSHED}, "sweep": {"noise.sigma": [0.1, 0.2]}},
            "no cell has a clear winner, but a and b are never measurably beaten.",
        ),
        ({"estimators": {"a": OLS}, "sweep": {"noise.sigma": [10, 1]}}, "at σ = 1 to "),
        (
            {
                "estimators": {"a": OLS},
                "design": {"kind": "gaussian", "n": 6, "dim": 5, "sampling": "random"},
            },
            "The coefficient error of a has no reliable average (infinite mean).",
        ),
        (
            {"estimators": {"a": OLS, "c": CRUSHED}, "noise": {"kind": "student", "df": 3, "sigma": 0.1}},
            f"In {BOTH}, a leads, but its average is unreliable (heavy tails).",
        ),
    ],
)
def test_ties_and_unreliable_averages_are_never_called_the_best(changes, sentence, seed):
    assert sentence in unwrapped(run(replicates=200, seed=seed, **changes))


def test_all_three_forms_give_one_answer_under_the_studys_labels(tmp_path):
    descent = {"kind": "gradient_descent", "steps": [3], "step_size": 5, "label": {"tex": r"\gamma"}}
    tuned = {"kind": "tuned_ridge", "by": "gcv", "alpha": [1e3, 1e4], "label": "<b>$1 & $2"}
    result = run(
        replicates=50,
        estimators={"ols_": OLS | {"label": "Plain"}, "gd_": descent, "gcv_": tuned},
        sweep={"noise.sigma": [0.5, 1]},
        labels={"noise.sigma": "Noise", "pred_error": "test risk"},
    )
    for text in three_forms(result, tmp_path):
        assert "Verdict: Nothing disagreed with exact theory" in text
        assert "In test risk and coefficient error, Plain is best in both cells." in text
        assert re.search(r"γ: the step size 5 .* cannot converge \(in 2 cells, first at Noise = 0.5\)", text)
        assert "<b>$1 & $2: 100% of the choices fell on the edge of the grid" in text
        assert not re.search(r"noise\.sigma|ols_|gd_|gcv_", text)


def test_a_model_whose_every_fit_crashes_leads_each_form_and_is_no_pass(tmp_path):
    result = run(estimators={"ols": OLS, "m": CLASSIFIER | {"label": "Mine"}}, replicates=20)
    for text in three_forms(result, tmp_path):
        assert text.index("Every fit of Mine failed. The first error: ValueError") < text.index("Verdict")
        assert "Verdict: INCONCLUSIVE" in text and "results are missing for Mine" in text
        assert text.count("ValueError") == 1 and not re.search(r"\bm\b", text)


def test_every_failed_check_is_on_the_page_under_its_estimators_label(tmp_path):
    def shifted(x, y):
        return np.linalg.lstsq(x, y)[0] + 5

    wrong = {"kind": "function", "function": shifted, "claim": {"kind": "ols"}, "label": "Shifted"}
    sigmas = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
    result = run(replicates=30, estimators={"ols": OLS, "it": wrong}, sweep={"noise.sigma": sigmas})
    failed = biasvar.verdicts(result).query("verdict == 'fail'")
    page = biasvar.report(result, tmp_path, figures=False)[0].read_text(encoding="utf-8")
    listed = re.search(rf"<summary>Shifted: {len(failed)} checks</summary>(.*?)</details>", page, re.S)[1]
    assert len(failed) >= 14
    assert [words(item) for item in re.findall("<li>(.*?)</li>", listed)] == [
        f"σ = {sigma}, {check}: {detail}"
        for sigma, check, detail in failed[["noise.sigma", "check", "detail"]].values
    ]
    assert "Do not rely on the numbers of Shifted." in unwrapped(result)


def test_a_winner_that_failed_a_check_is_marked_in_each_form(tmp_path, seed):
    def cheat(x, y):
        return 0.99 * np.asarray(THETA) + 0.01 * np.linalg.lstsq(x, y)[0]

    wrong = {"kind": "function", "function": cheat, "claim": {"kind": "ols"}}
    result = run(replicates=100, seed=seed, estimators={"ols": OLS, "cheat": wrong})
    for text in three_forms(result, tmp_path):
        assert f"In {BOTH}, cheat leads, but its average is unreliable (failed a check)." in text
        assert text.count("failed a check") == 3  # in the sentence, and in the row of each loss


def test_numbers_that_print_alike_are_ranked_apart_only_with_their_difference(tmp_path, seed):
    """With θ₀ = 0, a tiny penalty shortens every estimate, so its gain is some 15 paired standard errors."""
    estimators = {"ols": OLS, "ridge": {"kind": "ridge", "alpha": 1e-7}}
    result = run(truth={"theta": [0] * 5}, replicates=1000, seed=seed, estimators=estimators)
    eigenvalues = np.linalg.svd(result["problem/phi"].values, compute_uv=False) ** 2
    variance = result["problem/sigma"].item() ** 2
    gain = variance * np.sum(1 / eigenvalues - eigenvalues / (eigenvalues + 1e-7) ** 2)
    for text in three_forms(result, tmp_path):
        _, (gap, error) = re.findall(r"worse by (\S+) ± (\S+)", text)
        assert float(gap) == pytest.approx(gain, abs=6 * float(error))


def test_the_table_gives_the_bias_and_variance_of_the_formulas(seed):
    """Each of the three estimates is over 6 standard errors off with probability under 1e-6."""
    result = run(seed=seed, estimators={"ols": OLS, "ridge": {"kind": "ridge", "alpha": 8}})
    phi = result["problem/phi"].values
    weights = np.linalg.solve(phi.T @ phi + 8 * np.eye(5), phi.T)
    bias2, variance = np.sum((weights @ phi @ THETA - THETA) ** 2), 0.25 * np.sum(weights**2)
    lines = str(biasvar.overview(result)).splitlines()
    row = next(line for line in lines[lines.index("Coefficient error") :] if "ridge" in line)
    shown = np.array(re.findall(r"(\S+) +± (\S+) +(\S+)", row), dtype=float)
    for (estimate, error, exact), expected in zip(shown, (bias2, variance, bias2 + variance), strict=True):
        assert exact == pytest.approx(expected, abs=error / 10)
        assert estimate == pytest.approx(expected, abs=6 * error)
    assert len({line.rindex("±") for line in lines if line.startswith("  ") and line.count("±") == 3}) == 1
    assert lines[-1].startswith("Verdict: ")


def test_a_large_sweep_fits_one_screen_in_its_own_order():
    sigmas = [*range(20, 0, -1), *range(21, 31)]
    result = run(replicates=20, estimators={"ols": OLS}, sweep={"noise.sigma": sigmas})
    text = str(biasvar.overview(result))
    shown = list(map(int, re.findall(r"^  σ = (\d+)", text, re.M)))
    assert shown == [sigma for sigma in sigmas if sigma in shown] and {1, 20, 30} <= set(shown)
    assert len(text.splitlines()) <= 30
    assert f"`biasvar table` has the other {30 - len(shown)} cells" in unwrapped(result)


@pytest.mark.parametrize("label", ["ridge", "ridge with the penalty that a colleague recommended last year"])
def test_a_crowded_study_fits_one_screen(label):
    estimators = {
        f"r{alpha}": {"kind": "ridge", "alpha": alpha, "label": f"{label} {alpha}"} for alpha in range(4)
    }
    metrics = ["excess_risk", "relative_risk", "relative_error", "nonzero", "effective_df", "rmse"]
    result = run(
        replicates=20, estimators=estimators, metrics=metrics, sweep={"noise.sigma": list(range(1, 13))}
    )
    lines = str(biasvar.overview(result)).splitlines()
    assert len(lines) <= 32 and max(map(len, lines)) <= 110
    assert sum(line.count("±") == 3 for line in lines) >= 4
    text = " ".join(lines)
    assert "effective degrees of freedom" in text or re.search(r"`biasvar table` has \d more metrics", text)


def test_a_sweep_that_changes_one_estimator_reads_as_its_path():
    estimators = {"ols": OLS, "ridge": CRUSHED}
    result = run(replicates=50, estimators=estimators, sweep={"estimators.ridge.alpha": [1e5, 1e6]})
    text = unwrapped(result)
    assert "(α of ridge = 100000)" in text and "every cell" not in text


def test_estimators_that_differ_only_in_their_intervals_are_not_ranked():
    text = unwrapped(
        run(replicates=50, estimators={kind: OLS | {"interval": kind} for kind in ("hc0", "hc3")})
    )
    assert text.index("lowest coverage") < text.index("all make the same fit") < text.index("bias²")
    assert "best" not in text


def test_it_says_only_what_applies():
    knn = {"kind": "knn", "neighbors": 8}
    assert "degrees of freedom" not in unwrapped(run(replicates=20, estimators={"knn": knn}))
    asked = run(replicates=20, estimators={"knn": knn}, metrics=["effective_df"])
    assert "degrees of freedom" in unwrapped(asked)
    tiny = {"ols": OLS, "ridge": {"kind": "ridge", "alpha": 1e-7}}
    text = unwrapped(run(truth={"theta": [0] * 5}, replicates=1000, estimators=tiny))
    assert "and ols lead, and differ by under 0.1%." in text and " is best" not in text


def test_rounding_noise_never_prints():
    """Least squares fits noise that is below the last bit of the response exactly."""
    text = unwrapped(run(replicates=50, noise={"sigma": 1e-17}, estimators={"ols": OLS}))
    assert not re.search(r"\de-\d", text.partition("Verdict")[0])


def test_a_result_of_release_1_has_an_overview():
    overview = biasvar.overview(biasvar.load(Path(__file__).parents[1] / "stored" / "format_1.nc"))
    assert "Verdict: " in str(overview)
    assert "<table" in overview._repr_html_()


def test_checks_of_release_1_that_only_lacked_replicates_are_not_listed(tmp_path):
    """The wording is that release's, which gave a caveat as a last clause."""
    stored = xr.load_datatree(Path(__file__).parents[1] / "stored" / "format_1.nc")
    short = "too few replicates to tell: 1.2 ± 0.1, and theory has 1.1; could see a loss off by 0.3 sd"
    for detail, is_listed in [(short, False), (short + "; 3 fits failed", True)]:
        for name, text in {"verdict": "inconclusive", "detail": detail}.items():
            column = stored[f"checks/{name}"]
            stored[f"checks/{name}"] = xr.Variable(column.dims, np.full(column.size, text, object))
        stored.to_netcdf(tmp_path / "old.nc")
        text = unwrapped(biasvar.load(tmp_path / "old.nc"))
        assert ("INCONCLUSIVE" in text) == (detail in text) == is_listed
