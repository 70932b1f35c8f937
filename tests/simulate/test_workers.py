"""What a worker inherits from the thread that starts a run, and what the run leaves behind."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import sklearn
import sklearn.linear_model  # loads OpenMP, whose limit is for each thread
from oracles import assert_same_bits, config
from stalling import STALL, stalling_config, wait_for
from threadpoolctl import ThreadpoolController

import biasvar

LIBRARIES = ThreadpoolController()


def limits():
    return {library["num_threads"] for library in LIBRARIES.info()}


def calling(function):
    """A study that calls `function` in each block."""

    def truth(x):
        function()
        return x[:, 0]

    design = {"kind": "uniform", "n": 6, "sampling": "random"}
    return config(
        design=design, truth={"function": truth}, estimators={"ols": {"kind": "ols"}}, replicates=50
    )


@pytest.fixture
def unlimited():
    """Three threads for every library, set by a thread that has ended, and so owns nothing."""

    def in_new_thread(function):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function).result()

    before = in_new_thread(lambda: LIBRARIES.limit(limits=3))
    yield lambda: in_new_thread(limits)
    in_new_thread(before.restore_original_limits)


def test_worker_threads_get_the_limit_and_the_configuration_of_sklearn(unlimited):
    seen = set()
    study = calling(
        lambda: seen.add((threading.get_ident(), *limits(), sklearn.get_config()["working_memory"]))
    )
    with sklearn.config_context(working_memory=7):
        biasvar.run(study, jobs=2)
    assert len(seen) > 1
    assert {each[1:] for each in seen} == {(1, 7)}


def test_a_run_stays_limited_when_an_earlier_one_ends_and_the_last_restores_the_limits(unlimited):
    before, seen = unlimited(), set()
    first_began, second_began = threading.Event(), threading.Event()

    def in_first():
        first_began.set()
        assert second_began.wait(60)

    def in_second():
        second_began.set()
        first.result(60)
        seen.update(limits())

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(biasvar.run, calling(in_first), jobs=1)
        assert first_began.wait(60)
        threads.submit(biasvar.run, calling(in_second), jobs=1).result()
        assert seen == {1}
        assert unlimited() == before


def test_a_finished_run_leaves_the_limits_to_other_threads(unlimited):
    def limit_to_two():
        with LIBRARIES.limit(limits=2):
            return limits()

    biasvar.run(config(replicates=10), jobs=1)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(limit_to_two).result() == {2}


def test_a_run_inside_the_users_own_limit_is_limited_and_restores_it():
    seen = set()
    with LIBRARIES.limit(limits=2):
        biasvar.run(calling(lambda: seen.update(limits())), jobs=2)
        assert (seen, limits()) == ({1}, {2})


def test_a_limit_that_another_thread_owns_is_overcome_or_reported(recwarn):
    seen = set()
    with LIBRARIES.limit(limits=2), ThreadPoolExecutor(1) as thread:
        thread.submit(biasvar.run, calling(lambda: seen.update(limits())), jobs=1).result()
    warned = any("cannot be held to one thread" in str(each.message) for each in recwarn)
    assert warned == (seen != {1})  # older releases of threadpoolctl know no owners


class Configured:
    """Predicts a setting of scikit-learn's."""

    def fit(self, x, y):
        self.level = y.mean() + sklearn.get_config()["working_memory"]

    def predict(self, x):
        return np.full(len(x), self.level)


@pytest.mark.slow
def test_the_configuration_of_sklearn_reaches_worker_processes():
    study = config(estimators={"model": Configured()}, replicates=20)
    with sklearn.config_context(working_memory=7):
        assert_same_bits(biasvar.run(study, jobs=2), biasvar.run(study, jobs=1))


def test_workers_end_with_a_parent_that_getppid_still_names(workspace):
    # As on Windows, in every process that starts.
    Path("sitecustomize.py").write_text("import os\nparent = os.getppid()\nos.getppid = lambda: parent\n")
    workspace(**stalling_config())
    STALL.touch()
    path = os.pathsep.join([str(Path.cwd()), *sys.path])
    command = [sys.executable, "-m", "biasvar", "run", "study.yaml", "-j", "2", "--allow-import", "stalling"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}) as parent:
        try:
            worker = psutil.Process(int(wait_for(lambda: next(Path().glob("*.pid"), None)).stem))
        finally:
            children = psutil.Process(parent.pid).children()
            parent.kill()
    try:
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, seconds=20)
    except AssertionError:
        for child in children:
            child.kill()
        raise


def test_a_worker_loads_none_of_the_libraries_that_only_readers_need():
    script = (
        "import sys, biasvar._simulate.schedule; print({'xarray', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
