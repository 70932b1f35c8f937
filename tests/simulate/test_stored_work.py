"""Stored work never answers for other code, and is judged by what was done, not by what was asked."""

import importlib
import logging
import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_same_bits, config

import biasvar
from biasvar._metrics import registry
from biasvar._metrics.base import Mean
from biasvar._results.variables import MetricInfo

OLS = {"ols": {"kind": "ols"}}
BLOCK = 16_384
MODEL = """
import numpy as np

class Model:
    def fit(self, phi, y):
        from edited_package import middle
        self.coef_ = middle.factor() * np.linalg.lstsq(phi, y)[0]

    def predict(self, phi):
        return phi @ self.coef_
"""


@pytest.fixture
def stored(tmp_path, caplog):
    """Runs in one folder, and returns the result and what was logged."""

    def run(settings, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "biasvar"):
            result = biasvar.run(settings, output=tmp_path / "out", jobs=1, figures=False, **options)
        return result, caplog.text

    return run


def forget_package():
    for name in [name for name in sys.modules if name.startswith("edited_package")]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def helper(tmp_path, monkeypatch):
    """Writes the module that the model reaches through two imports, one of them inside a method."""
    (package := tmp_path / "edited_package").mkdir()
    (package / "__init__.py").touch()
    (package / "model.py").write_text(MODEL)
    (package / "middle.py").write_text("from .helper import factor")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        (package / "helper.py").write_text(source)
        forget_package()

    yield write
    forget_package()


def with_model():
    estimators = {"mine": {"kind": "sklearn", "class": "edited_package.model.Model"}}
    return biasvar.Experiment(config(replicates=40, estimators=estimators))


def test_an_edit_to_an_imported_module_is_seen_even_where_a_replay_would_agree(stored, helper):
    allow = {"allow_import": ["edited_package"]}
    helper("def factor(rare=False): return 0.5 if rare else 1")
    stored(with_model(), **allow)
    forget_package()
    assert "(100%)" in stored(with_model(), **allow)[1]
    helper("def factor(rare=False): return 0.7 if rare else 1")
    assert "reused" not in stored(with_model(), **allow)[1]


def test_a_replay_sees_what_no_digest_can(stored, helper, monkeypatch):
    allow = {"allow_import": ["edited_package"]}
    helper("import os\ndef factor(): return float(os.environ['FACTOR'])")
    monkeypatch.setenv("FACTOR", "1")
    stored(with_model(), **allow)
    monkeypatch.setenv("FACTOR", "0.5")
    with pytest.warns(biasvar.BiasvarWarning, match="mine: a stored block now gives other numbers"):
        again, _ = stored(with_model(), **allow)
    assert_same_bits(again, biasvar.run(with_model(), jobs=1, **allow))


def with_functions(bump=0.0, slope=1.0):
    """Whatever the arguments, the truth and the noise's mean variance are the same at the test points."""
    return {
        "replicates": 40,
        "design": {"kind": "gaussian", "n": 20, "dim": 1, "sampling": "random"},
        "test": {"rows": [[-1], [1]]},
        "truth": {"function": lambda x: x[:, 0] + bump * (x[:, 0] ** 2 - 1)},
        "noise": {"sigma": 1, "scale": lambda x: 1 + slope * np.abs(x[:, 0] ** 2 - 1)},
        "estimators": OLS,
    }


def test_functions_that_agree_at_the_test_points_are_told_apart(stored):
    stored(with_functions())
    assert "(100%)" in stored(with_functions())[1]
    for settings in (with_functions(bump=2), with_functions(bump=2, slope=3)):
        assert_same_bits(stored(settings)[0], biasvar.run(settings, jobs=1))


SCRIPT = """
import dataclasses, numpy as np, biasvar

@dataclasses.dataclass
class Model:
    rule: str = "mean"

    def fit(self, phi, y):
        self.level = y.mean() if self.rule in {"mean", "average", "centre"} else fallback(y)

    def predict(self, phi):
        return np.full(len(phi), self.level)

def fallback(y):
    return y[0]

biasvar.run(
    {"replicates": 20, "design": {"kind": "gaussian", "n": 5, "dim": 1}, "truth": {"theta": [1]},
     "noise": {"sigma": 1}, "estimators": {"mine": {"kind": "sklearn", "class": Model()}}},
    output="out", jobs=1, figures=False,
)
"""


def test_a_script_resumes_in_another_process_until_its_code_changes(tmp_path, monkeypatch, caplog):
    def run_here(source):
        caplog.clear()
        monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
        with caplog.at_level(logging.INFO, "biasvar"):
            exec(compile(source, "script.py", "exec", dont_inherit=True), vars(script))
        return caplog.text

    monkeypatch.chdir(tmp_path)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
    assert "(100%)" in run_here("# a comment moves every line\n" + SCRIPT)
    assert "reused" not in run_here(SCRIPT.replace("y[0]", "y[1]"))


def stop_after(fits):
    def progress(done, total):
        if done >= fits:
            raise KeyboardInterrupt

    return progress


def test_after_a_mistyped_count_both_the_earlier_and_the_intended_config_go_on(stored):
    def study(replicates, **changes):
        return config(replicates=replicates, estimators=OLS, **changes)

    first, _ = stored(study(100))
    with pytest.raises(KeyboardInterrupt):
        stored(study(1e12), progress=stop_after(1))
    with pytest.raises(biasvar.InputError, match="seed was 0"):
        stored(study(100, seed=1))
    again, log = stored(study(100))
    assert "(100%)" in log
    assert_same_bits(again, first)
    assert "reused" not in stored(study(200))[1]
    intended, log = stored(study(2 * BLOCK))
    assert "(50%)" in log
    assert_same_bits(intended, biasvar.run(study(2 * BLOCK), jobs=1))


def test_stored_work_does_not_answer_for_a_metric_that_was_added_since(tmp_path, monkeypatch):
    class LargestCoefficient(Mean):
        info = MetricInfo(name="largest", label="largest coefficient")

        def values(self, fitted):
            return fitted.theta.max(axis=1)

    biasvar.run(config(replicates=20_000), output=tmp_path, figures=False, jobs=1)
    monkeypatch.setattr(registry, "METRICS", (*registry.METRICS, LargestCoefficient()))
    extended = biasvar.run(config(replicates=40_000), output=tmp_path, figures=False, jobs=1)
    assert_same_bits(extended, biasvar.run(config(replicates=40_000), jobs=1))


def test_a_stopped_run_protects_only_the_cells_that_it_began(stored):
    def study(sigmas, replicates):
        return config(replicates=replicates, estimators=OLS, sweep={"noise.sigma": sigmas})

    with pytest.raises(KeyboardInterrupt):
        stored(study([1, 20], 1e12), progress=stop_after(1))
    with pytest.raises(biasvar.InputError, match="no longer has the level 1"):
        stored(study([2, 20], BLOCK))
    assert "(50%)" in stored(study([1, 2], BLOCK))[1]


def test_work_towards_a_tighter_precision_never_answers_for_a_looser_one(stored):
    def study(absolute):
        return config(replicates=1e6, estimators=OLS, precision={"metric": "mse", "absolute": absolute})

    with pytest.raises(KeyboardInterrupt):
        stored(study(1e-9), progress=stop_after(2000))
    assert_same_bits(stored(study(1))[0], biasvar.run(study(1), jobs=1))
