"""A real Dask scheduler and worker processes, on loopback."""

import contextlib
import importlib
import logging
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import cloudpickle
import dask
import distributed
import numpy as np
import pytest
from oracles import assert_same_bits, config, run
from stalling import CRASH, STALL, stalling_config

import biasvar
from biasvar._simulate.blocks import BatchSizes
from biasvar._simulate.cluster import Cluster
from biasvar._simulate.plan import CellPlan

LOOPBACK = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    # Dask serves its health page even without a dashboard.
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}
IN_PROCESS = LOOPBACK | {"processes": False, "protocol": "tcp://"}


def slow_truth(x):
    """Takes time without taking the processor."""
    time.sleep(0.03)
    return x[:, 0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("cluster"))
        yield path


@pytest.fixture(scope="module")
def cluster(folder):
    with distributed.LocalCluster(n_workers=2, **LOOPBACK) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of 32 replicates, so that a short run has many."""
    monkeypatch.setattr(BatchSizes, "of", lambda problem, prepared: BatchSizes(batch=32, block=32))


def test_a_cluster_gives_the_bits_of_a_local_run(client, small_blocks):
    changes = {"replicates": 300, "subsample": 50, "sweep": {"design.sampling": ["fixed", "random"]}}
    assert_same_bits(biasvar.run(config(**changes), scheduler=client), run(**changes))
    assert client.status == "running"


def test_a_cluster_or_its_address_may_stand_for_a_client(cluster):
    local = run(replicates=50)
    for scheduler in (cluster, cluster.scheduler_address):
        assert_same_bits(biasvar.run(config(replicates=50), scheduler=scheduler), local)
    assert cluster.status.name == "running"


def test_plain_functions_give_the_bits_of_a_local_run(client):
    def jittered(X, y, rng):
        return np.linalg.lstsq(X, y)[0] + rng.normal(size=2) + np.random.normal()

    settings = config(
        replicates=100,
        design={
            "kind": "function",
            "function": lambda rng, n: rng.random((n, 2)),
            "n": 9,
            "sampling": "random",
        },
        noise={"kind": "function", "function": lambda rng, x: rng.laplace(size=len(x)), "variance": 2},
        truth={"theta": [1, -1]},
        estimators={"own": {"kind": "function", "function": jittered}},
        metrics={"first": lambda fit, data: fit.coef[0]},
    )
    assert_same_bits(biasvar.run(settings, scheduler=client), biasvar.run(settings, jobs=1))


@pytest.mark.filterwarnings("error::biasvar.BiasvarWarning")
def test_a_module_that_the_workers_lack_travels_with_its_settings(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("FACTOR = 1\ndef fit(X, y): return FACTOR * X.T @ y")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(importlib.import_module("only_here"), "FACTOR", 0.01)
    settings = config(replicates=100, estimators={"own": {"kind": "function", "function": "only_here.fit"}})
    remote = biasvar.run(settings, scheduler=client, allow_import=["only_here"])
    assert_same_bits(remote, biasvar.run(settings, jobs=1, allow_import=["only_here"]))


def test_a_design_is_sent_once_and_tasks_in_flight_are_bounded(client, small_blocks, monkeypatch):
    sizes, in_flight, submit = [], [], client.submit

    def measuring(function, *arguments, **options):
        sizes.append(len(cloudpickle.dumps(arguments)))
        in_flight.append(sum(state.status == "pending" for state in list(client.futures.values())))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", measuring)
    monkeypatch.setattr(Cluster, "task_seconds", 0)  # a task for each block
    with dask.config.set({"distributed.adaptive.target-duration": "1us"}):  # the shortest queue
        biasvar.run(config(design=config()["design"] | {"n": 4000}, replicates=12 * 32), scheduler=client)
    assert sizes[0] > 8 * 4000 * 5 > 5 * max(sizes[1:-1])
    assert len(sizes) > 12
    assert max(in_flight) <= 5


def test_a_worker_killed_mid_run_costs_only_its_blocks(client):
    def kill_one(done, total):
        if STALL.exists() and (stalled := next(Path().glob("*.pid"), None)):
            os.kill(int(stalled.stem), 9)
            STALL.unlink()

    STALL.touch()
    settings = config(**stalling_config())
    result = biasvar.run(settings, scheduler=client, allow_import=["stalling"], progress=kill_one)
    assert not STALL.exists()
    assert_same_bits(result, biasvar.run(settings, jobs=1, allow_import=["stalling"]))


def test_another_version_on_the_workers_is_named(client, monkeypatch):
    monkeypatch.setattr("biasvar._simulate.cluster.__version__", "0.0.1")
    with pytest.raises(biasvar.RunError, match="Install the same version on every worker"):
        biasvar.run(config(), scheduler=client)


@pytest.mark.slow
def test_a_block_that_kills_workers_is_an_error_and_keeps_the_checkpoint(client, cli):
    options = {"output": "out", "figures": False, "allow_import": ["stalling"]}
    biasvar.run(config(**stalling_config() | {"replicates": 64}), jobs=1, **options)
    CRASH.touch()
    try:
        with pytest.raises(biasvar.RunError, match="killed"):
            biasvar.run(config(**stalling_config()), scheduler=client, **options)
    finally:
        CRASH.unlink()
    Path("study.yaml").write_text(biasvar.Experiment(**config(**stalling_config())).to_yaml())
    assert "reused" in cli("run study.yaml -o out -j 1 --no-figures --allow-import stalling")[2]


class Grown(Exception):
    pass


def test_an_adaptive_cluster_grows():
    def stop_once_grown(done, total):
        if len(cluster.scheduler.workers) == 3:
            raise Grown

    design = {"kind": "uniform", "n": 4, "sampling": "random"}
    settings = config(design=design, truth={"function": slow_truth}, estimators={"ols": {"kind": "ols"}})
    with distributed.LocalCluster(n_workers=1, **IN_PROCESS) as cluster:
        cluster.adapt(minimum=1, maximum=3, interval="100ms")
        with pytest.raises(Grown):
            biasvar.run(settings | {"replicates": 2_000_000}, scheduler=cluster, progress=stop_once_grown)


@pytest.mark.slow
def test_a_run_waits_for_workers_and_says_so(recwarn):
    def batch_queue(done, total):
        """Grants a worker after each warning, and takes the first away again."""
        said = [str(each.message) for each in recwarn if each.category is biasvar.BiasvarWarning]
        cluster.scale(0 if done and len(said) == 1 else 1)

    changes = {"replicates": 200, "sweep": {"seed": list(range(12))}}
    with (
        distributed.LocalCluster(n_workers=0, **IN_PROCESS) as cluster,
        dask.config.set({"distributed.adaptive.target-duration": "1us"}),
    ):
        result = biasvar.run(config(**changes), scheduler=cluster, progress=batch_queue)
    assert "no workers yet; waiting" in str(recwarn.pop(biasvar.BiasvarWarning).message)
    assert "is gone; waiting for new ones" in str(recwarn.pop(biasvar.BiasvarWarning).message)
    assert_same_bits(result, run(**changes))


SCHEDULER_WITHOUT_BIASVAR = """
import asyncio, sys
sys.modules["biasvar"] = None
from distributed import Scheduler

async def serve():
    async with Scheduler(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(serve())
"""


def test_the_scheduler_needs_no_biasvar():
    async def start_worker(address):
        return await distributed.Worker(
            address, nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )

    command = [sys.executable, "-c", SCHEDULER_WITHOUT_BIASVAR]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as scheduler:
        try:
            address = scheduler.stdout.readline().strip()
            with distributed.Client(address, set_as_default=False) as client:
                worker = client.sync(start_worker, address)
                result = biasvar.run(config(replicates=50), scheduler=client)
                client.sync(worker.close)
        finally:
            scheduler.kill()
    assert_same_bits(result, run(replicates=50))


def test_workers_without_biasvar_are_named(client):
    client.run(lambda: sys.modules.update(hidden=importlib.import_module("biasvar"), biasvar=None))
    try:
        with pytest.raises(biasvar.RunError, match=r"cannot run this study .*biasvar.*Install the same"):
            biasvar.run(config(), scheduler=client)
    finally:
        client.run(lambda: sys.modules.update(biasvar=sys.modules.pop("hidden")))


def test_what_is_no_running_cluster_is_named():
    with pytest.raises(biasvar.InputError, match="address, a cluster or a client"):
        biasvar.run(config(), scheduler=8786)
    with distributed.LocalCluster(n_workers=0, **IN_PROCESS) as cluster:
        pass
    with pytest.raises(biasvar.RunError, match="Give one that is running"):
        biasvar.run(config(), scheduler=cluster)


def test_a_missing_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("biasvar._simulate.cluster.CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(biasvar.RunError, match="cannot reach a Dask scheduler"):
            biasvar.run(config(), scheduler=address)


def test_without_dask_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(biasvar.InputError, match="pip install"):
        biasvar.run(config(), scheduler="tcp://127.0.0.1:1")


def test_tasks_lengthen_as_the_cluster_grows_and_give_the_same_bits(client, small_blocks, monkeypatch):
    """The client reports 500 threads, of which two exist. Groups are small, so that a short run has several."""
    monkeypatch.setattr("biasvar._simulate.schedule.GROUP_BLOCKS", 4)
    monkeypatch.setattr("biasvar._simulate.schedule.LOOSE_BLOCKS", 2)
    monkeypatch.setattr(Cluster, "capacity", 2)
    settings, lengths, submit = config(replicates=21 * 32), [], Cluster.submit

    def measuring(pool, task, handle, *arguments):
        if task is CellPlan.simulate:
            lengths.append(sum(stop - start for start, stop in arguments[1]))
        return submit(pool, task, handle, *arguments)

    monkeypatch.setattr(Cluster, "submit", measuring)
    monkeypatch.setattr(client, "nthreads", lambda: {"one": 250, "another": 250})
    with contextlib.closing(Cluster(client)) as pool:
        assert pool.task_seconds == 25
    assert_same_bits(biasvar.run(settings, scheduler=client), biasvar.run(settings, jobs=1))
    assert max(lengths) >= 4 * lengths[0]
