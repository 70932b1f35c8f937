"""Users' code gives the same numbers on any workers, and stored work never answers for other code or state."""

import functools
import importlib
import logging
import os
import random
import subprocess
import sys
import types
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.random import normal
from oracles import THETA, assert_near, assert_same_bits, config
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression

import biasvar
from biasvar._simulate import schedule
from biasvar._simulate.workers import Processes

pytestmark = pytest.mark.filterwarnings("error::biasvar.BiasvarWarning")

# A helper module with the things that ordinary Python keeps in one.
HELPERS = """
import abc, collections, dataclasses, enum, functools, logging, re, threading, typing
import numpy as np
import pandas as pd

T = typing.TypeVar("T")
Pair = collections.namedtuple("Pair", "low high")
LOG, LOCK, WORD = logging.getLogger(__name__), threading.Lock(), re.compile("[a-z]+")
NAMES = {"ols", "ridge", "lasso", "pcr"}
TABLE = pd.DataFrame({"name": ["a", "b"], "weight": [1.0, 2.0]})
OPTIONS = {"cap": 1000}
SHRINK = 1.0

class Rule(enum.Enum):
    PLAIN = 1

class Base(abc.ABC, typing.Generic[T]):
    @abc.abstractmethod
    def solve(self, X: np.ndarray, y: T) -> T: ...

@dataclasses.dataclass(frozen=True)
class Solver(Base[np.ndarray]):
    rule: Rule = Rule.PLAIN
    notes: list[str] = dataclasses.field(default_factory=list)
    floor = -1000

    @functools.cached_property
    def bounds(self) -> Pair:
        return Pair(self.floor, OPTIONS["cap"])

    def solve(self, X, y):
        return np.clip(least_squares(X, y), *self.bounds) * one()

@functools.singledispatch
def least_squares(X, y):
    return np.linalg.lstsq(X, y)[0]

@functools.cache
def one() -> float:
    return TABLE["weight"][0]

eye = functools.lru_cache(np.eye)

def fit(X, y):
    return SHRINK * eye(X.shape[1]) @ Solver().solve(X, y)
"""


def study(replicates=40, **estimators):
    return config(replicates=replicates, estimators=estimators)


def ols(X, y):
    return np.linalg.lstsq(X, y)[0]


def value(result, name, metric):
    return result["estimators"][name][metric].item()


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    """`jobs=2` starts a single worker. What reaches another process is the same, and each takes a second to start."""
    monkeypatch.setattr(schedule, "Processes", lambda workers: Processes(1))


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    """The helper module, imported from a file."""
    (tmp_path / "own_helpers.py").write_text(HELPERS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("own_helpers")
    del sys.modules["own_helpers"]


@pytest.fixture
def reuses(tmp_path, caplog):
    """Runs in one folder, and returns whether any stored work was reused."""

    def run(settings, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "biasvar"):
            biasvar.run(settings, output=tmp_path / "out", jobs=1, figures=False, **options)
        return "reused" in caplog.text

    return run


class Jittered:
    """Least squares, plus noise from a source of random numbers."""

    def __init__(self, source):
        self.source = source

    def fit(self, X, y):
        self.coef_ = jittered(X, y, self.source)

    def predict(self, X):
        return X @ self.coef_


class JitteredEstimator(Jittered, BaseEstimator):
    pass


def jittered(X, y, source):
    """Least squares plus standard normal noise on every coefficient."""
    if isinstance(source, random.Random):
        return ols(X, y) + [source.gauss(0, 1) for _ in X.T]
    draw = normal if source is None else getattr(source, "rvs", None) or source.normal
    return ols(X, y) + draw(size=X.shape[1])


def random_estimators():
    sources = [None, stats.norm(), np.random.default_rng(1), np.random.RandomState(1), random.Random(1)]
    estimators = {"partial": functools.partial(jittered, source=stats.norm())}
    for number, source in enumerate(sources):
        estimators[f"params{number}"] = {
            "kind": "function",
            "function": jittered,
            "params": {"source": source},
        }
        estimators[f"model{number}"] = Jittered(source)
    return estimators | {"cloned": JitteredEstimator(stats.norm())}


def test_generators_in_models_and_parameters_draw_anew_in_each_replicate(seed):
    estimators = random_estimators()
    result = biasvar.run(study(200, ols={"kind": "ols"}, **estimators) | {"seed": seed}, jobs=1)
    expected = value(result, "ols", "variance_exact") + 5  # five coefficients, each with a variance of 1 more
    for name in estimators:
        assert_near(value(result, name, "variance"), value(result, name, "variance_mcse"), expected)


def test_workers_run_the_code_and_the_state_that_the_caller_has(helpers, tmp_path):
    def through_the_module(X, y):
        return helpers.fit(X, y)

    def importing_it(X, y):
        import own_helpers

        return own_helpers.SHRINK * ols(X, y)

    helpers.SHRINK = 0.5
    (tmp_path / "own_helpers.py").write_text("raise RuntimeError('workers must not read this file')")
    estimators = {"named": helpers.fit, "through": through_the_module, "importing": importing_it}
    settings = study(**estimators, halved=lambda X, y: ols(X, y) / 2, **random_estimators())
    result = biasvar.run(settings, jobs=2)  # a run that stayed in this process would warn
    assert_same_bits(result, biasvar.run(settings, jobs=1))
    for name in estimators:
        assert value(result, name, "mse") == pytest.approx(value(result, "halved", "mse"))


def test_a_run_goes_on_here_from_the_cell_in_which_workers_get_other_numbers(monkeypatch, tmp_path):
    monkeypatch.setattr(np, "shrinkage", 0.5, raising=False)  # a library goes by name, without this

    def mine(X, y):
        return (getattr(np, "shrinkage", 1) if len(y) > 20 else 1) * ols(X, y)

    settings, shown = study(200, mine=mine) | {"sweep": {"design.n": [10, 30]}}, []
    options = {"output": tmp_path, "figures": False, "progress": lambda done, total: shown.append(done)}
    with pytest.warns(
        biasvar.BiasvarWarning, match="mine: a worker gets other numbers.*stays in this process"
    ):
        result = biasvar.run(settings, jobs=2, **options)
    assert_same_bits(result, biasvar.run(settings, jobs=1))
    assert shown[-1] == 400


def test_a_generator_that_a_function_keeps_is_not_copied_to_workers(seed):
    kept = np.random.default_rng(seed)
    settings = study(200, ols={"kind": "ols"}, mine=lambda X, y: jittered(X, y, kept)) | {"seed": seed}
    with pytest.warns(biasvar.BiasvarWarning, match="keeps state between calls"):
        result = biasvar.run(settings, jobs=2)
    expected = value(result, "ols", "variance_exact") + 5
    assert_near(value(result, "mine", "variance"), value(result, "mine", "variance_mcse"), expected)


def test_code_that_cannot_be_pickled_runs_here_and_is_never_reused(tmp_path, reuses):
    with (tmp_path / "log").open("w") as log:
        settings = study(mine=lambda X, y: print(y[0], file=log) or ols(X, y))
        with pytest.warns(biasvar.BiasvarWarning, match="cannot be pickled.*stays in this process"):
            result = biasvar.run(settings, jobs=2)
        assert_same_bits(result, biasvar.run(settings, jobs=1))
        with pytest.warns(biasvar.BiasvarWarning, match="will simulate its work again"):
            assert not any([reuses(settings), reuses(settings)])


def test_state_that_spares_the_first_block_is_noticed(helpers, reuses):
    settings = study(mine=helpers.fit)
    assert [reuses(settings), reuses(settings)] == [False, True]
    helpers.OPTIONS["cap"] = 999
    assert [reuses(settings), reuses(settings)] == [False, True]
    helpers.Solver.floor = -999
    assert not reuses(settings)


def test_an_unchanged_script_resumes_in_another_process(tmp_path):
    (tmp_path / "own_helpers.py").write_text(HELPERS)
    script = f"""
import logging, biasvar, own_helpers
logging.basicConfig(level=logging.INFO)
mine = {{"mine": lambda X, y: own_helpers.fit(X, y)}}
biasvar.run({study()!r} | {{"estimators": mine}}, output="out", jobs=1, figures=False)
"""
    for hash_seed in "12":  # the second also reads the module from its cached bytecode
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": str(Path(__file__).parents[2])}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [sys.executable, "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        )
    assert "(100%)" in done.stderr


def test_a_module_beside_the_config_is_found_and_read_again_after_an_edit(workspace, tmp_path, monkeypatch):
    workspace(**study(ols={"kind": "ols"}, mine={"kind": "function", "function": "beside.fit"}))
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = list(sys.path)
    for factor in (1, 0.5):
        source = f"import numpy as np\ndef fit(X, y): return {factor} * np.linalg.lstsq(X, y)[0]"
        (tmp_path / "beside.py").write_text(source)
        options = {"output": tmp_path / "out", "figures": False, "jobs": 1}
        result = biasvar.run(tmp_path / "study.yaml", allow_import=["beside"], **options)
        assert value(result, "mine", "variance") == pytest.approx(
            factor**2 * value(result, "ols", "variance")
        )
    assert sys.path == path


def test_a_module_that_was_edited_after_the_caller_imported_it_is_named(helpers, reuses):
    reuses(study(mine=helpers.fit))
    Path(helpers.__file__).write_text(HELPERS.replace("SHRINK = 1.0", "SHRINK = 0.5"))
    with pytest.warns(biasvar.BiasvarWarning, match="own_helpers has been edited since it was imported"):
        reuses(study(mine=helpers.fit))
    assert not reuses(study(mine=importlib.reload(helpers).fit))


def test_a_package_with_compiled_parts_is_known_by_its_files(helpers, reuses, tmp_path, monkeypatch):
    (binary := tmp_path / f"core{importlib.machinery.EXTENSION_SUFFIXES[0]}").write_bytes(b"first build")
    monkeypatch.setitem(sys.modules, "own_helpers.core", core := types.ModuleType("own_helpers.core"))
    core.__file__ = str(binary)
    settings = study(mine=helpers.fit)
    assert [reuses(settings), reuses(settings)] == [False, True]
    binary.write_bytes(b"second build")
    assert not reuses(settings)


def test_a_metric_sees_its_own_replicates_fit_when_one_model_is_refitted():
    model = LinearRegression(fit_intercept=False)

    def own_train(fit, data):
        return np.mean((data.y - fit.predict(data.phi)) ** 2)

    settings = study(ols={"kind": "ols"}, mine=lambda X, y: model.fit(X, y).predict) | {
        "metrics": [own_train]
    }
    result = biasvar.run(settings, jobs=1)
    assert value(result, "mine", "own_train") == pytest.approx(value(result, "ols", "train_error"))


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_an_exit_in_a_function_is_an_error_that_shows_its_line(workspace, cli, jobs):
    workspace(**study(600, mine={"kind": "function", "function": "quitter.fit"}))
    source = "import sys\nCALLS = [0]\ndef fit(X, y):\n    CALLS[0] += 1\n"
    Path("quitter.py").write_text(source + "    if CALLS[0] > 100: sys.exit()\n    return X[0]\n")
    status, _, messages = cli("run study.yaml --allow-import quitter --no-figures -j", jobs)
    assert status == 3
    assert "SystemExit (quitter.py, line 5: if CALLS[0] > 100: sys.exit())" in messages


def test_with_a_precision_an_edited_estimator_stops_where_a_fresh_run_does(tmp_path):
    def settings(wildness):
        estimators = {
            "ols": {"kind": "ols"},
            "mine": lambda X, y: ols(X, y) + wildness * (y[0] - X[0] @ THETA > 1),
        }
        return study(1024, **estimators) | {"precision": {"metric": "mse", "relative": 0.08}}

    options = {"output": tmp_path, "figures": False, "jobs": 1}
    with warnings.catch_warnings(action="ignore"):  # of the cap
        wild = biasvar.run(settings(3), **options)
    tame = biasvar.run(settings(0), **options)
    assert value(tame, "mine", "used") < value(wild, "mine", "used")
    assert_same_bits(tame, biasvar.run(settings(0), jobs=1))


def test_a_partial_resumes_where_python_is_reached_by_a_link(tmp_path, monkeypatch, reuses):
    """Homebrew sets `sys.base_prefix` to a link."""
    (tmp_path / "opt").symlink_to(sys.base_prefix)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path / "opt"))
    settings = study(mine=functools.partial(jittered, source=None))
    assert [reuses(settings), reuses(settings)] == [False, True]
