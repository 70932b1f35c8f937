"""Configs as people write them, and what they are told when one is wrong."""

import json
import re

import numpy as np
import pytest
from oracles import config

import biasvar

CLEAN = """\
title: Größe
replicates: 100000
design:
  kind: gaussian
  n: 30
  dim: 2
truth: {theta: [1, -2]}
noise: {sigma: 0.001}
estimators:
  ridge: {kind: ridge, lambda: {log: [0.1, 10], num: 3}}
"""


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "x.yaml").write_bytes(text.encode(encoding))
        return biasvar.Experiment.from_file(tmp_path / "x.yaml")

    return from_text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.001", "1e-3"),
        ("100000", "1e5"),
        ("100000", "100_000"),
        ("\n", "\r\n"),
        ("title", "\ufefftitle"),
        ("kind: ridge", "kind: Ridge"),
        ("-2", "−2"),
        ("n: 30", "n: '30'"),
        ("title", "---\ntitle"),
    ],
)
def test_ordinary_spellings_give_the_same_experiment(read, old, new):
    assert read(CLEAN.replace(old, new)).to_dict() == read(CLEAN).to_dict()


def test_powershells_utf16_is_read(read):
    assert read(CLEAN, "utf-16").to_dict() == read(CLEAN).to_dict()


@pytest.mark.parametrize("title", ["1.10", "2024-01-01", "true", "007"])
def test_a_title_stays_text(read, title):
    assert read(CLEAN.replace("Größe", title)).to_dict()["title"] == title


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sigma", "sigm", "line 8: noise.sigm: unknown key. Did you mean 'sigma'?"),
        ("title", "sigma: 1\ntitle", "line 1: sigma: unknown key. Did you mean 'noise.sigma'?"),
        ("title", "rho: 0.5\ntitle", "Did you mean 'design.correlation.rho' or 'noise.rho'?"),
        ("title", "sweep: {n: [5, 9]}\ntitle", "line 1: n: unknown key. Did you mean 'design.n'"),
        ("lambda:", "tune: {by: cv}, lambda:", "'cv' is not known here. Choose from: validation, kfold"),
        ("0.001", "0,001", "line 8: noise.001: unknown key. If this is the end of a decimal number"),
        ("0.001", "true", "line 8: noise.sigma: expected a number, got true"),
        ("0.001", ".nan", "line 8: noise.sigma: is nan. Use a finite number"),
        ("0.001", "1, snr: 2", "line 8: noise.snr: cannot be combined with 'sigma'"),
        ("dim: 2", "n: 2", "line 6: design.n: is repeated from line 5"),
        ("  n: 30", "\tn: 30", "line 5: is not valid YAML"),
        ("title", "```yaml\ntitle", "Remove the ``` lines"),
        ("replicates: ", "replicates:\xa0", "no-break spaces"),
        ("n: 30", "n: 2.5", "line 5: design.n: expected a whole number"),
        (
            "kind: ridge",
            "kind: rigde",
            "line 10: estimators.ridge.kind: unknown kind 'rigde'. Did you mean 'ridge'?",
        ),
        (
            "[0.1, 10]",
            "[-3, 3]",
            "line 10: estimators.ridge.lambda.log: its ends are values above 0, not exponents",
        ),
        ("lambda:", "alpha: 1, lambda:", "line 10: estimators.ridge.alpha: cannot be combined with 'lambda'"),
        ("[1, -2]", "[1]", "line 7: truth.theta: has 1 entries, but there are 2 features"),
        ("Größe", '"$\\beta$"', "line 1: title: a backslash inside double quotes"),
        ("Größe", "!!python/name:os.system", "line 1: title: has the tag"),
        (
            "title: Größe",
            "sweep: {design: {n: [9, 20]}}",
            "line 1: sweep.design: takes dotted keys. Write design.n",
        ),
        ("Größe", '"\\ud800"', "line 1: title: has an escape that is not valid Unicode"),
        (
            "title: Größe",
            'sweep: {seed: {"\\udc00": 1}}',
            "line 1: sweep.seed: has an escape that is not valid",
        ),
        ("0.001", "!!bool abc", "line 8: noise.sigma: 'abc' cannot be read as true or false"),
        ("0.001", "!!float ''", "line 8: noise.sigma: '' cannot be read as a number"),
        ("n: 30", "n: !!int 3o", "line 5: design.n: '3o' cannot be read as a whole number"),
        ("title: Größe", "seed: 1e23", "line 1: seed: is 1e+23, too large to be exact"),
        ("title: Größe", "sweep: {seed: [1, 1e23]}", "too large"),
        ("title: Größe", "baseline: ridge", "line 1: baseline: ridge has 3 path values"),
        ("  ridge:", "  ../ridge:", "a name has only letters"),
    ],
)
def test_a_fault_is_named_with_file_line_key_and_fix(read, old, new, message):
    with pytest.raises(biasvar.InputError, match=r"x\.yaml, .*" + re.escape(message)):
        biasvar.run(read(CLEAN.replace(old, new)))


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 10}]\n" for k in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 1_000_001, "over 1,000,000 bytes"),
        ("a: " + "[" * 40 + "]" * 40, "nested more than 30"),
        (ALIASES, "with its aliases"),
        ("a: &a [*a]", "with its aliases"),
        (CLEAN.replace("n: 30", "n: 1e10"), "the limit is 8 GB"),
        (
            CLEAN + "sweep: {seed: {linear: [1, 200], num: 200}, design.n: {log: [1e2, 1e4], num: 99}}",
            "19,800 cells",
        ),
        ("", "expected keys"),
    ],
    ids=range(7),
)
def test_input_past_a_limit_is_refused(read, text, message):
    with pytest.raises(biasvar.InputError, match=message):
        biasvar.run(read(text))


@pytest.mark.parametrize("digits", [400, 5000])
@pytest.mark.parametrize("key", ["design.n", "design.dim", "test.size", "truth.nonzero", "noise.sigma"])
def test_a_huge_number_gets_one_short_line(key, digits):
    for overrides in ({key: 10**digits}, [f"{key}={'9' * digits}"]):
        with pytest.raises(biasvar.InputError, match=key) as refusal:
            biasvar.run(config(), overrides=overrides)
        assert len(str(refusal.value)) < 150


def test_a_seed_may_have_128_bits(tmp_path):
    biasvar.run(config(seed=2**128 - 1, replicates=10), output=tmp_path, figures=False)
    assert json.loads(biasvar.load(tmp_path).attrs["config"])["seed"] == 2**128 - 1


@pytest.mark.parametrize("key", ["title", "estimators.ols.label", "estimators.it.params.name"])
def test_text_from_python_that_is_not_unicode_is_refused(key):
    with pytest.raises(biasvar.InputError, match=f"{key}: .*not valid Unicode"):
        biasvar.Experiment(config()).replace({key: "a\udcff"})


def test_an_emoji_escaped_as_json_does_is_read(read):
    assert read(json.dumps(config(title="🎯"))).to_dict()["title"] == "🎯"


def test_another_encoding_is_refused_by_name(read):
    with pytest.raises(biasvar.InputError, match="Save the file as UTF-8"):
        read(CLEAN, "cp1252")


def test_overrides_set_and_remove_keys(read):
    changed = read(CLEAN).replace(
        ["noise.sigma=null", "noise.snr=1e2", "sweep.design.n=[10, 20]", "title=a: b"]
    )
    assert changed.to_dict()["noise"] == {"kind": "gaussian", "snr": 100, "rho": 0}
    assert changed.to_dict()["sweep"] == {"design.n": [10, 20]}
    assert changed.to_dict()["title"] == "a: b"
    with pytest.raises(biasvar.InputError, match=r"--set: noise\.sgima: unknown key"):
        read(CLEAN).replace(["noise.sgima=2"])


def test_the_stored_config_runs_again_to_the_same_numbers(read):
    settings = config(replicates=10, truth={"theta": np.arange(5)}, sweep={"seed": [1, 2]})
    first = biasvar.run(settings)
    for again in (json.loads(first.attrs["config"]), read(biasvar.Experiment(**settings).to_yaml())):
        assert biasvar.run(again)["estimators"].equals(first["estimators"])


def test_setting_a_swept_key_is_refused():
    experiment = biasvar.Experiment(config(), sweep={"noise.sigma": [1, 2]})
    with pytest.raises(biasvar.InputError, match=r"noise\.sigma: is swept"):
        experiment.replace({"noise.sigma": 3})
    assert experiment.replace({"noise.sigma": 3}, sweep=None).to_dict()["noise"]["sigma"] == 3
