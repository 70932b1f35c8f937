"""Real processes, really killed. The same command must end with the bits of a run that was left alone."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from oracles import assert_same_bits
from stalling import STALL, stalling_config, wait_for

import biasvar

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
RUN = "run study.yaml --no-figures --allow-import stalling"


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("group", signal.SIGINT, 130),
        ("parent", signal.SIGTERM, 130),
        ("parent", 9, -9),
        ("worker", 9, 3),
    ],
)
@pytest.mark.slow
def test_the_same_command_continues(workspace, cli, victim, number, status):
    workspace(**stalling_config())
    STALL.touch()
    command = [sys.executable, "-m", "biasvar", *RUN.split(), "-j", "2"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[1:3]))}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, start_new_session=True) as run:
        try:
            wait_for(lambda: len(list(Path("results/study/checkpoint").glob("*.npz"))) > 1)
            children = psutil.Process(run.pid).children(recursive=True)
            worker = int(wait_for(lambda: next(Path().glob("*.pid"), None)).stem)
            os.kill({"group": -run.pid, "parent": run.pid, "worker": worker}[victim], number)
            assert run.wait(30) == status
            wait_for(lambda: not any(map(alive, children)))
            assert b"Traceback" not in run.stderr.read()
        finally:
            STALL.unlink()
            run.kill()
    status, _, messages = cli(RUN, "-j", "1")
    assert (status, "reused" in messages) == (0, True)
    assert_same_bits(
        biasvar.load("results/study"), biasvar.run("study.yaml", jobs=1, allow_import=["stalling"])
    )


@pytest.mark.slow
def test_ctrl_c_while_workers_start_prints_no_traceback(workspace):
    workspace(**stalling_config())
    STALL.touch()
    command = [sys.executable, "-m", "biasvar", *RUN.split(), "-j", "2"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[1:3]))}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, start_new_session=True) as run:
        try:
            wait_for(lambda: len(psutil.Process(run.pid).children()) >= 4)  # two are resource trackers
            time.sleep(0.1)  # the workers are importing NumPy now
            os.killpg(run.pid, signal.SIGINT)
            assert b"Traceback" not in run.communicate(timeout=30)[1]
            assert run.returncode == 130
        finally:
            run.kill()
