import os

import pytest
from oracles import config

from biasvar._cli import main
from biasvar._plain_config import to_text


@pytest.fixture
def seed():
    """Stochastic tests hold on any seed: set BIASVAR_TEST_SEED to try another."""
    return int(os.environ.get("BIASVAR_TEST_SEED", "0"))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty working folder, and a function that writes the small experiment there as study.yaml."""
    monkeypatch.chdir(tmp_path)
    return lambda **changes: (tmp_path / "study.yaml").write_text(
        to_text(config(**changes)), encoding="utf-8"
    )


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and returns its exit status, its output and its messages."""

    def call(line, *more):
        return main([*line.split(), *more]), *capsys.readouterr()

    return call
