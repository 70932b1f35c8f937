"""Labels: what a config may give, how it is stored, and how each output writes it."""

import re
import subprocess
import sys

import pytest

import biasvar
from biasvar._results.labels import Labels
from biasvar._text.label import Label, Maths

STUDY = {
    "replicates": 20,
    "design": {"kind": "gaussian", "n": 12, "dim": 2, "correlation": {"kind": "ar1", "rho": 0.5}},
    "truth": {"theta": [1, 2]},
    "noise": {"sigma": 1},
    "scenarios": {"small": {}, "large": {"design.n": 20}},
    "sweep": {"noise.sigma": [1, 3], "design.correlation.rho": [0.5], "estimators.ridge.alpha": [2]},
    "estimators": {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": 1}},
}
LABELS = {"noise.sigma": {"tex": r"\sigma_\epsilon"}, "small": "Few $ rows", "mse": "Risk", "alpha": "a"}
LABELLED = {"labels": LABELS, "estimators.ridge.label": {"tex": r"\hat\theta_d"}}


def test_new_labels_reuse_stored_work_and_are_stored(tmp_path, caplog):
    before = Labels(biasvar.run(STUDY, output=tmp_path, figures=False, jobs=1))
    cell = {"scenario": "small", "noise.sigma": 3, "design.correlation.rho": 0.5, "estimators.ridge.alpha": 2}
    assert before.cell(cell).plain == "small, σ = 3, ρ = 0.5, α of ridge = 2"
    with caplog.at_level("INFO", logger="biasvar"):
        biasvar.run(STUDY, overrides=LABELLED, output=tmp_path, figures=False, jobs=1)
    assert "(100%)" in caplog.text
    after = Labels(biasvar.load(tmp_path))
    assert after.cell(cell).latex.startswith(r"Few \$ rows, $\sigma_{\epsilon}$ = 3")
    assert after.estimator("ridge").plain == "θ̂_d"
    assert after.estimator("ridge").latex == r"$\hat{\theta}_{d}$"
    assert after.metric("mse_diff").plain == "Risk less that of the baseline"
    assert after.path("alpha").plain == "a"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"noise.sigam": "s"}, "Did you mean 'noise.sigma'?"),
        ({"rho": "s"}, "Did you mean 'design.correlation.rho'?"),
        ({"ridge": "s"}, "estimators.ridge.label"),
        ({"mse": ["a"]}, "labels.mse: expected text or {tex"),
        ({"mse": {"text": "a"}}, "Did you mean 'tex'?"),
        ({"mse": {"tex": r"\sigam"}}, r"labels.mse.tex: has \sigam"),
        ({"mse": {"tex": r"\text{\input{notes}}"}}, r"has \input"),
        ({"mse": {"tex": "^^5cinput"}}, "without its argument"),
        ({"mse": {"tex": r"\mathdefault{a}"}}, "not known to both"),
        ({"mse": {"tex": r"$\sigma$"}}, "Leave out the $"),
        ({"mse": {"tex": "\theta"}}, "control character"),
        ({"mse": {"tex": r"\frac{a}{b"}}, "do not pair up"),
        ({"mse": {"tex": r"\left( a"}}, "mathtext cannot read"),
        ({"mse": {"tex": "a^2'"}}, "two subscripts or superscripts"),
        ({"mse": {"tex": "5%"}}, r"Write \%"),
        ({"mse": {"tex": r"\,"}}, "shows nothing"),
        ({"mse": {"tex": "{" * 99 + "a" + "}" * 99}}, "nested"),
    ],
)
def test_a_bad_label_is_refused_before_the_run(labels, message):
    with pytest.raises(biasvar.InputError, match=re.escape(message)):
        biasvar.run(STUDY | {"labels": labels}, progress=lambda *_: pytest.fail("it ran"))


def test_set_takes_dotted_names_text_and_tex():
    changes = [
        r"labels.noise.sigma={tex: '\sigma'}",
        "labels.mse=Risk: 1.10",
        "estimators.ols.label={tex: b}",
    ]
    config = biasvar.Experiment(STUDY).replace(changes).to_dict()
    assert config["labels"] == {"noise.sigma": {"tex": r"\sigma"}, "mse": "Risk: 1.10"}
    assert config["estimators"]["ols"]["label"] == {"tex": "b"}


@pytest.mark.slow
def test_text_labels_do_not_import_matplotlib():
    code = f"import sys, biasvar; biasvar.run({STUDY | {'labels': {'mse': 'a'}}}, jobs=1); "
    subprocess.run([sys.executable, "-c", code + "assert 'matplotlib' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("tex", "plain"),
    [
        (r"\|\hat\theta - \theta_0\|^2", "‖θ̂ - θ₀‖²"),
        (r"\frac{p}{n+1}", "p/(n+1)"),
        (r"\lambda_{\min} \text{ by CV}", "λ_min by CV"),
        (r"\sqrt{n}\,\mathrm{MSE}", "√n MSE"),
    ],
)
def test_mathematics_is_readable_as_plain_text(tex, plain):
    assert Label.of(Maths(tex)).plain == plain


def test_text_stays_text_beside_mathematics():
    label = "$5 <b> " + Label.of(Maths("|x|<1"))
    assert label.matplotlib == r"\$5 <b> $|x|<1$"
    assert label.markdown == r"\$5 \<b\> $\vert x\vert \lt 1$"
    assert label.html.startswith("$5 &lt;b&gt; <span")
    assert '>|x|&lt;1</span><svg class="maths" role="img" aria-label="|x|&lt;1"' in label.html
