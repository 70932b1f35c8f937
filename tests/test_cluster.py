"""A real Dask scheduler and worker processes, on loopback."""

import logging
import os
import socket
import sys
from pathlib import Path

import cloudpickle
import distributed
import pytest
from oracles import assert_same_bits, config, run
from stalling import CRASH, STALL, stalling_config

import biasvar


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("cluster"))
        yield path


@pytest.fixture(scope="module")
def cluster(folder):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


def test_a_cluster_gives_the_bits_of_a_local_run(client, cluster):
    changes = {"replicates": 18_000, "subsample": 200, "sweep": {"design.sampling": ["fixed", "random"]}}
    local = run(**changes)
    for scheduler in (client, cluster.scheduler_address):
        assert_same_bits(biasvar.run(config(**changes), scheduler=scheduler), local)
    assert client.status == "running"


def test_a_design_is_sent_once_and_tasks_in_flight_are_bounded(client, cluster, monkeypatch):
    sizes, in_flight, submit = [], [], client.submit

    def measuring(function, *arguments, **options):
        sizes.append(len(cloudpickle.dumps(arguments)))
        in_flight.append(sum(state.status == "pending" for state in list(client.futures.values())))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", measuring)
    biasvar.run(config(design=config()["design"] | {"n": 4000}, replicates=30_000), scheduler=client)
    assert sizes[0] > 8 * 4000 * 5 > 5 * max(sizes[1:-1])
    assert len(sizes) > 5 >= max(in_flight)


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
    monkeypatch.setattr("biasvar._engine.cluster.__version__", "0.0.1")
    with pytest.raises(biasvar.RunError, match="Install the same version on every worker"):
        biasvar.run(config(), scheduler=client)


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


def test_a_missing_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("biasvar._engine.cluster.CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(biasvar.RunError, match="cannot reach a Dask scheduler"):
            biasvar.run(config(), scheduler=address)


def test_without_dask_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(biasvar.InputError, match="pip install"):
        biasvar.run(config(), scheduler="tcp://127.0.0.1:1")
