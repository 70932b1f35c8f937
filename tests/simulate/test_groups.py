"""Long tasks, which merge whole groups of blocks themselves, give the bits and the checkpoints of short ones."""

import numpy as np
import pytest
from oracles import assert_same_bits, config

import biasvar
from biasvar._simulate import schedule
from biasvar._simulate.blocks import BatchSizes
from biasvar._simulate.plan import CellPlan
from biasvar._simulate.workers import Pool

BLOCK, GROUP = 32, 4 * 32
STUDY = config(
    replicates=7 * GROUP + 50,
    subsample=300,
    estimators=config()["estimators"] | {"gcv": {"kind": "tuned_ridge", "by": "gcv"}},
    sweep={"design.sampling": ["fixed", "random"]},
)


@pytest.fixture
def run_with_tasks_of(monkeypatch, tmp_path):
    """Small blocks and groups. The function returns the result, and the replicates in each task's spans."""
    monkeypatch.setattr(BatchSizes, "of", lambda problem, prepared: BatchSizes(batch=BLOCK, block=BLOCK))
    monkeypatch.setattr(schedule, "GROUP_BLOCKS", GROUP // BLOCK)
    monkeypatch.setattr(schedule, "LOOSE_BLOCKS", 2)
    simulate = CellPlan.simulate

    def run(seconds, folder=None, **changes):
        tasks = []

        def recording(cell, names, spans):
            tasks.append([stop - start for start, stop in spans])
            return simulate(cell, names, spans)

        monkeypatch.setattr(CellPlan, "simulate", recording)
        monkeypatch.setattr(Pool, "task_seconds", seconds)
        return biasvar.run(STUDY | changes, output=folder and tmp_path / folder, jobs=1, figures=False), tasks

    return run


def checkpoint_contents(folder):
    contents = {}
    for path in folder.glob("checkpoint/*.npz"):
        with np.load(path) as archive:
            contents[path.name] = [archive[name].tobytes() for name in archive]
    return contents


def test_long_tasks_give_the_bits_and_the_checkpoints_of_short_ones(run_with_tasks_of, tmp_path):
    (short, blocks), (long, tasks) = run_with_tasks_of(0, "short"), run_with_tasks_of(1000, "long")
    assert max(map(sum, blocks)) == BLOCK
    assert [GROUP] * 6 in tasks
    assert_same_bits(long, short)
    assert checkpoint_contents(tmp_path / "long") == checkpoint_contents(tmp_path / "short") != {}


@pytest.mark.parametrize("first", [2 * GROUP, 2 * GROUP + BLOCK + 5])
def test_a_run_is_extended_from_the_end_or_the_middle_of_a_group(run_with_tasks_of, first):
    run_with_tasks_of(0, "out", replicates=first)
    extended, tasks = run_with_tasks_of(1000, "out")
    fresh, fresh_tasks = run_with_tasks_of(1000)
    assert sum(map(sum, tasks)) < sum(map(sum, fresh_tasks))
    assert_same_bits(extended, fresh)


def test_merging_in_groups_gives_the_moments_that_numpy_finds_in_the_stored_losses(run_with_tasks_of):
    result, _ = run_with_tasks_of(1000)
    for data in result["estimators"].children.values():
        losses = data["sample_mse"]
        assert losses.sizes["sample"] == STUDY["replicates"]
        np.testing.assert_allclose(data["mse"], losses.mean("sample"), rtol=1e-11)
        mcse = losses.std("sample", ddof=1) / np.sqrt(STUDY["replicates"])
        np.testing.assert_allclose(data["mse_mcse"], mcse, rtol=1e-10)
