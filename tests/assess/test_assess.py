"""`assess`: its numbers against plain NumPy and scikit-learn, its words, and its files."""

import base64
import hashlib
import json
import re
import textwrap
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_bits, run
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, RidgeCV
from sklearn.preprocessing import StandardScaler

import biasvar
from biasvar import BiasvarWarning, InputError
from biasvar._assess.advice import gain
from biasvar._results import catalogue

NAN = float("nan")


@pytest.fixture
def quick(monkeypatch):
    """Few replicates and no figures, for tests of words and files."""
    monkeypatch.setattr("biasvar._assess.study.LINEAR_REPLICATES", (50, 50))
    monkeypatch.setattr("biasvar._report.page.suitable", lambda result: [])


@pytest.fixture
def config_only(quick, monkeypatch):
    """Skips the slow files, for tests of config.yaml."""
    monkeypatch.setattr("biasvar._assess.Folder.write", lambda folder, result: None)
    monkeypatch.setattr("biasvar._assess.report", lambda result, output, overwrite: [])


def frame(seed, rows=40, inputs=3):
    """Correlated columns in very different units, and a response."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, inputs)) + rng.standard_normal((rows, 1))
    y = 7 + x @ rng.standard_normal(inputs) + 2 * rng.standard_normal(rows)
    table = pd.DataFrame(5 + x * 100.0 ** (np.arange(inputs) % 3), columns=[f"c{j}" for j in range(inputs)])
    return table.assign(y=y)


def assess(folder, table, **options):
    table.to_csv(folder / "data.csv", index=False)
    return biasvar.assess(folder / "data.csv", **{"response": "y", "jobs": 1} | options)


def words(assessment):
    return " ".join(str(assessment).split())


def printed(assessment, row):
    """For each truth and each loss, the printed change in percent and the numbers in its brackets."""
    lines = [line for line in str(assessment).splitlines() if row in line]
    pairs = [re.findall(r"([-+][\d.]+)% \((.*?)\)", line) for line in lines]
    return [
        [(float(change), *map(float, re.findall(r"[-+]?[\d.]+", inside))) for change, inside in line]
        for line in pairs
    ]


@pytest.fixture(scope="module")
def diabetes(tmp_path_factory):
    data, folder = load_diabetes(as_frame=True, scaled=False), tmp_path_factory.mktemp("diabetes")
    assessment = assess(folder, data.frame, response="target")
    x, y = StandardScaler().fit_transform(data.data), data.target.to_numpy()
    theta = np.linalg.solve(x.T @ x, x.T @ y)
    sigma = np.linalg.norm(y - y.mean() - x @ theta) / np.sqrt(442 - 11)
    return assessment, x, y, theta, sigma, folder / "data.csv"


def test_the_truths_are_the_normal_equations_and_bayesian_ridge(diabetes):
    assessment, x, y, theta, sigma, _ = diabetes
    problem = assessment.result["problem"]
    np.testing.assert_allclose(problem["theta0"][0], theta, rtol=1e-9)
    np.testing.assert_allclose(problem["sigma"], sigma)
    np.testing.assert_allclose(problem["intercept"], y.mean())
    # Its α differs by about 1/n, as it spends no row on the intercept, and ours is on a grid of 1% steps.
    np.testing.assert_allclose(problem["theta0"][1], BayesianRidge(tol=1e-9).fit(x, y).coef_, atol=0.1)


def test_the_promise_on_diabetes_is_the_literal_formula_and_about_a_fifth(diabetes):
    assessment, x, _, theta, sigma, _ = diabetes
    gram = x.T @ x

    def error(alpha):
        inverse = np.linalg.inv(gram + alpha * np.eye(10))
        return alpha**2 * np.sum((inverse @ theta) ** 2) + sigma**2 * np.trace(inverse @ gram @ inverse)

    change, alpha = printed(assessment, "promised:")[0][0]
    assert change == pytest.approx(100 * (error(alpha) / error(0) - 1), abs=0.06)
    assert change == pytest.approx(
        100 * (min(map(error, np.geomspace(0.1, 10, 200))) / error(0) - 1), abs=0.5
    )
    assert round(change, -1) == -20


def test_what_is_achieved_on_diabetes_is_what_a_plain_simulation_finds(diabetes, seed):
    """Four comparisons at 5.5 standard errors of the difference: false alarms about 1e-6, allowing for skew."""
    assessment, x, _, theta, sigma, _ = diabetes
    count, gram = 4000, x.T @ x
    responses = x @ theta + sigma * np.random.default_rng(seed).standard_normal((count, 442))
    centred = responses - responses.mean(axis=1, keepdims=True)
    ols = np.linalg.solve(gram, x.T @ centred.T).T
    variance = np.sum((centred - ols @ x.T) ** 2, axis=1) / (442 - 11)
    grid = np.geomspace(1e-3, 1e6, 37)
    search = RidgeCV(alphas=grid, alpha_per_target=True).fit(x, responses.T)
    alphas = {
        "achieved: α by plug-in": 10 * variance / np.sum(ols**2, axis=1),
        "achieved: α by leave": search.alpha_,
    }

    def losses(estimates):
        miss = estimates - theta
        return np.sum(miss**2, axis=1), np.mean((miss @ x.T) ** 2, axis=1) + responses.mean(
            axis=1
        ) ** 2 + sigma**2

    for row, alpha in alphas.items():
        fits = np.linalg.solve(gram + alpha[:, None, None] * np.eye(10), (centred @ x)[..., None])[..., 0]
        for own, base, (change, low, high) in zip(
            losses(fits), losses(ols), printed(assessment, row)[0], strict=True
        ):
            ratio = own.mean() / base.mean()
            error = np.hypot(
                100 * np.std(own - ratio * base) / base.mean() / np.sqrt(count), (high - low) / 3.92
            )
            assert change == pytest.approx(100 * (ratio - 1), abs=5.5 * error + 0.005)


def test_diabetes_gets_no_promise_of_a_gain(diabetes):
    text = words(diabetes[0])
    assert "Prediction at your rows (simulated): ridge changes little" in text
    assert "Coefficients (simulated): ridge helps or hurts, depending on the truth" in text
    advice = str(diabetes[0]).splitlines()[2]
    assert advice.startswith("Either fit will do for prediction at your rows and prediction of new rows.")
    assert diabetes[0].advice == {"coefficients": "undecided", "own_rows": "either", "new_rows": "either"}
    assert "divided by their standard deviations" in text
    assert "the intercept is not penalised" in text


def test_inflation_factors_are_the_inverse_correlation_matrix(diabetes):
    factors = np.diag(np.linalg.inv(np.corrcoef(diabetes[1].T)))
    listed = f"s1 ({factors[4]:.3g}), s2 ({factors[5]:.3g}), s3 ({factors[6]:.3g}), s5 ({factors[8]:.3g})."
    assert listed in words(diabetes[0])


def test_the_result_holds_the_design_and_the_digest(diabetes):
    assessment, x, y, _, _, path = diabetes
    np.testing.assert_allclose(assessment.result["problem"]["phi"][0], x, atol=1e-12)
    np.testing.assert_array_equal(assessment.result["problem"]["response"][0], y)
    stored = json.loads(assessment.result.attrs["tables"])["data.csv"]
    assert stored["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_interval_is_the_delta_method_on_the_losses(seed):
    estimators = {"ols": {"kind": "ols"}, "own": {"kind": "tuned_ridge", "by": "hkb"}}
    result = run(replicates=500, estimators=estimators, seed=seed)
    found, metrics = result["estimators"], catalogue.metrics(result)
    own, ols = (
        found[name].to_dataset().assign(note="", note_diff="", pred_note_diff="") for name in ("own", "ols")
    )
    mine, theirs = own["sample_mse"].values, ols["sample_mse"].values
    ratio = mine.mean() / theirs.mean()
    reach = 1.959964 * np.std(mine - ratio * theirs, ddof=1) / np.sqrt(500) / theirs.mean()
    each = gain(own, ols, metrics["mse"])
    assert (each.low, each.estimate, each.high) == pytest.approx(
        (1 - ratio - reach, 1 - ratio, 1 - ratio + reach)
    )
    wild = own.assign(note_diff="heavy tails")  # which is the note of the coefficients alone
    assert [np.isnan(gain(wild, ols, metrics[loss]).low) for loss in ("mse", "pred_error")] == [True, False]


@pytest.mark.parametrize(("rows", "inputs"), [(40, 3), (12, 11), (12, 30), (2500, 3)])
def test_pasting_into_scikit_learn_gives_the_same_fit(tmp_path, quick, seed, rows, inputs):
    table = frame(seed, rows, inputs).assign(flat=3.3)
    assessment = assess(tmp_path, table)
    pasted = {}
    exec(
        textwrap.dedent(
            "\n".join(re.findall(r"^    (?:from sklearn|ridge =|model =).*", str(assessment), re.M))
        ),
        pasted,
    )
    x = table.drop(columns="y")
    coefficients = pd.Series(assessment.coefficients)
    ours = assessment.intercept + x[coefficients.index] @ coefficients
    np.testing.assert_allclose(pasted["model"].fit(x, table["y"]).predict(x), ours, atol=1e-6)


def test_alpha_is_the_one_that_ridge_cv_chooses(diabetes):
    assessment, x, y, *_ = diabetes
    chosen = RidgeCV(alphas=np.geomspace(1e-3, 1e6, 37)).fit(x, y).alpha_
    assert assessment.alpha == pytest.approx(chosen, rel=5e-3)


def test_every_row_and_column_is_accounted_for(tmp_path, quick, seed):
    table = frame(seed, inputs=4)
    table = table.assign(
        both=table.c0 + table.c1, twice=2 * table.c3, flat=0.1, zero=0, site="a", id=range(40)
    )
    table.loc[[3, 8], "y"] = NAN
    text = words(assess(tmp_path, table, missing="drop"))
    for part in (
        "Rows: 38, after dropping 2 with missing values",
        "Inputs (6): c0, c1, c2, c3, both, twice.",
        "Left out: flat, zero (constant)",
        "Left out: site (text",
        "Left out: id (identifiers",
        "Exactly collinear: c0, c1, both; c3, twice.",
        "33 degrees of freedom",
    ):
        assert part in text


def test_a_wide_table_is_tried_at_the_cross_validation_error_as_noise(tmp_path, quick, seed):
    table = frame(seed, 12, 30)
    assessment = assess(tmp_path, table)
    grid = assessment.result["estimators/validation"]["candidate_alpha"].values[0, 0]
    search = RidgeCV(alphas=grid).fit(StandardScaler().fit_transform(table.drop(columns="y")), table["y"])
    sigmas = assessment.result["noise.sigma"].values
    assert np.abs(sigmas / np.sqrt(-search.best_score_) - 1).min() < 5e-3
    assert "Noise: unknown" in words(assessment)
    assert "plug-in" not in words(assessment)
    design = {"kind": "table", "path": str(tmp_path / "data.csv"), "response": "y"}
    with pytest.raises(InputError, match="least squares fits all 12 rows exactly"):
        biasvar.run({"design": design, "truth": {"fit": "ols"}, "estimators": {"ols": {"kind": "ols"}}})


def test_memory_is_proportional_to_the_table(tmp_path, quick, seed):
    """One n × n matrix would take 800 MB."""
    frame(seed, rows=10_000).to_csv(tmp_path / "data.csv", index=False)
    tracemalloc.start()
    try:
        assessment = biasvar.assess(tmp_path / "data.csv", response="y", jobs=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    assert "α by GCV" in str(assessment)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.head(2), "2 complete row"),
        (lambda table: table.assign(y=4.5), "'y' is 4.5 in every row"),
        (lambda table: table.assign(c0=1.5, c1=2.5, c2=0.5), "every input is constant"),
        (lambda table: table.assign(y=table.c0 - 2 * table.c1), "'c0' and 'c1' give 'y' exactly"),
        (lambda table: table.iloc[[0, 1, 2, 3, 3]], "only 4 distinct rows.*Remove the repeated rows"),
        (lambda table: table.assign(c1=table.c1 * 1e200), "'c1' reaches .* Change its units"),
        (lambda table: table.rename(columns={"y": "z"}), "no column 'y'"),
        (lambda table: table.assign(y=table.y.mask(table.index == 4)), "--missing drop"),
        (lambda table: frame(0, 3, 5001), "5,001 inputs, and the limit is 5,000"),
    ],
)
def test_a_table_that_cannot_be_assessed_is_refused_and_nothing_is_written(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        assess(tmp_path, change(frame(0)), output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_arguments_of_the_wrong_kind_are_refused(tmp_path):
    with pytest.raises(InputError, match="DataFrame, got ndarray"):
        biasvar.assess(frame(0).to_numpy(), response="y")
    with pytest.raises(InputError, match="takes names"):
        assess(tmp_path, frame(0), columns=[0.5])
    with pytest.raises(InputError, match="cannot be read"):
        biasvar.assess(tmp_path / "absent.csv", response="y")


def test_the_config_runs_as_it_is_after_the_project_moves(tmp_path, config_only):
    (tmp_path / "here").mkdir()
    table = frame(0).rename(columns={"c0": "2020", "c1": "größe: [m] #1", "y": "no"}).assign(flat=1.5)
    assessment = assess(tmp_path / "here", table, response="no", output=tmp_path / "here" / "out")
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert_same_bits(
        assessment.result.drop_nodes("assessment"), biasvar.run(moved / "out" / "config.yaml", jobs=1)
    )


def test_an_edited_config_is_never_lost(tmp_path, config_only):
    output = tmp_path / "out"
    first = assess(tmp_path, frame(0), output=output)
    written = (output / "config.yaml").read_bytes()
    assert str(assess(tmp_path, frame(0), output=output)) == str(first)
    # Release 1.1 wrote the same keys in another order.
    same = written.replace(b"seed: 0\n", b"") + b"seed: 0  # mine\r\n"
    (output / "config.yaml").write_bytes(same)
    assess(tmp_path, frame(0), output=output)
    assert (output / "config.yaml").read_bytes() == same
    (output / "config.yaml").write_bytes(written + b"unfinished: [")
    with pytest.raises(InputError, match=r"config\.yaml was edited"):
        assess(tmp_path, frame(0), output=output)
    (output / "config.yaml").write_bytes(edited := written.replace(b"seed: 0", b"seed: 1"))
    with pytest.raises(InputError, match=r"config\.yaml was edited"):
        assess(tmp_path, frame(0), output=output)
    assert (output / "config.yaml").read_bytes() == edited
    with pytest.warns(BiasvarWarning, match=r"kept as config\.1\.yaml"):
        assess(tmp_path, frame(0), output=output, overwrite=True)
    assert (output / "config.1.yaml").read_bytes() == edited
    assert (output / "config.yaml").read_bytes() == written


@pytest.mark.slow
def test_the_command_prints_the_answer_and_a_later_report_has_it_without_the_table(
    tmp_path, monkeypatch, quick, cli
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("biasvar._report.page.suitable", lambda result: ["trace"])
    frame(0).rename(columns={"c0": "<b>c0"}).to_csv("trial.csv", index=False)
    status, output, messages = cli("assess trial.csv --response Y -j 1")
    assert (status, messages) == (0, "")
    assert output.startswith("Would ridge help to model y?")
    page = tmp_path / "results" / "trial" / "report.html"
    first = page.read_text(encoding="utf-8")
    assert "Inputs (3): &lt;b&gt;c0, c1, c2." in first
    page.unlink()
    (tmp_path / "trial.csv").unlink()
    assert cli("report results/trial")[0] == 0
    assert page.read_text(encoding="utf-8") == first
    assert cli("plot results/trial --figure trace --format svg")[0] == 0
    trace = base64.b64encode((page.parent / "figures" / "trace.svg").read_bytes()).decode()
    assert trace in first[: first.index("</section>")]
