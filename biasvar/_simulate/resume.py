"""Resuming: reusing the work in an output folder, and saving new work there.

Each cell has one checkpoint, which is a list of entries. An entry is one estimator's totals, with the conditions
under which they were simulated. `identity.py` has the tests by which an entry is judged. Whatever is reused, the
result has the bits of a fresh run, and work that is in any doubt is simulated again.
"""

import logging
import time
import warnings
from typing import Any

from biasvar._errors import BiasvarWarning, InputError
from biasvar._simulate.blocks import BatchSizes
from biasvar._simulate.folder import PLAN, Folder
from biasvar._simulate.identity import (
    SOFTWARE,
    FirstBlock,
    Identity,
    conflict,
    stops_no_earlier,
)
from biasvar._simulate.plan import CellPlan, Plan
from biasvar._simulate.schedule import CellState, EstimatorState
from biasvar._simulate.workers import Pool

SAVE_SECONDS = 2.0
# Saving waits this many times as long as the last save took, which keeps its cost to a few percent.
SAVE_PATIENCE = 40
WAIT_SECONDS = 0.2

Record = dict[str, Any]

log = logging.getLogger("biasvar")


def _entries(checkpoint: Record | None) -> list[Record]:
    return list((checkpoint or {}).get("entries", []))


class _CellCheckpoint:
    """One cell's checkpoint, sorted into the work that serves this run and the work that is only kept."""

    def __init__(self, plan: CellPlan, identity: Identity, samples: int, checkpoint: Record | None) -> None:
        self.plan, self.identity, self._samples = plan, identity, samples
        self.outdated: list[str] = []  # the estimators whose entries are all for other code or settings
        self._precision = plan.settings.precision.dump() if plan.settings.precision else None
        work = dict.fromkeys(identity.work, EstimatorState())
        # Work that went further than this run may, as after a mistyped count. A longer run can still use it.
        self._ahead: list[Record] = []
        # The last finished work. It is kept until this run finishes too, in case this run is the mistake.
        self._finished: dict[str, Record] = {}
        for name, key in identity.work.items():
            own = [entry for entry in _entries(checkpoint) if entry["estimator"] == identity.estimators[name]]
            same = [entry for entry in own if entry["key"] == key and entry["samples"] >= samples]
            self._ahead += [entry for entry in own if entry["key"] == key and self._is_ahead(entry)]
            if usable := [entry for entry in same if self._is_usable(entry)]:
                best = max(usable, key=lambda entry: (entry["reached"], entry["finished"]))
                if finished := [entry for entry in usable if entry["finished"]]:
                    self._finished[name] = max(finished, key=lambda entry: entry["reached"])
                work[name] = EstimatorState.from_record(best["work"])
            elif own and not same:
                self.outdated.append(name)
        self.state = CellState(plan, work)

    def _is_ahead(self, entry: Record) -> bool:
        """Return whether an entry was simulated for more replicates, or a finer precision, than this run asks."""
        beyond_cap = entry["reached"] > self.plan.cap
        return beyond_cap or not stops_no_earlier(entry["precision"], self._precision)

    def _is_usable(self, entry: Record) -> bool:
        """Return whether a fresh run would get as far as this entry has.

        A cell goes on until all of its estimators are precise. So if one of them has been edited or removed,
        the others may have gone further than they would today.
        """
        same_company = set(entry["cell_keys"]) <= set(self.identity.work.values())
        return not self._is_ahead(entry) and (self._precision is None or same_company)

    def forget(self, names: list[str]) -> None:
        """Start these estimators again, and all the others too if they stop at a precision together."""
        names = list(self.identity.work) if names and self._precision else names
        self._finished = {name: entry for name, entry in self._finished.items() if name not in names}
        self.state.restart(names)

    @property
    def first_blocks(self) -> dict[str, FirstBlock]:
        """The hashes that a replay must reproduce, by estimator."""
        return {name: work.first_block for name, work in self.state.estimators.items() if work.first_block}

    def to_record(self) -> Record:
        """Return the checkpoint to write: the cell's work so far, and the older entries that are worth keeping."""
        cell = self.state
        entries = [
            {
                "estimator": self.identity.estimators[name],
                "key": self.identity.work[name],
                "cell_keys": list(self.identity.work.values()) if self._precision else [],
                "samples": self._samples,
                "precision": self._precision,
                "reached": each.reached,
                "finished": cell.finished,
                "work": each.to_record(),
            }
            for name, each in cell.estimators.items()
            if each.reached
        ]
        if not cell.finished:
            entries += self._finished.values()
        return {"entries": entries + self._ahead}


class Checkpoints:
    """The checkpoints of an output folder, during one run."""

    def __init__(self, folder: Folder, manifest: dict[str, Any]) -> None:
        """Refuse a folder with work that this experiment would discard, unless it may be overwritten."""
        self._store, self._manifest, self._overwrite = folder.checkpoints, manifest, folder.overwrite
        self._stored: dict[CellState, _CellCheckpoint] = {}
        # The cells whose stored work came from users' code, and has yet to be replayed.
        self.to_replay: dict[_CellCheckpoint, None] = {}
        self._contradicted: set[str] = set()  # the estimators whose replay gave other numbers
        self._unsaved: dict[CellState, None] = {}
        self._due = time.monotonic() + SAVE_SECONDS
        state = self._store.load(PLAN)
        reason = folder.manifest and conflict(folder.manifest, manifest)
        reason = reason or (state and conflict(self._work_at_stake(state), manifest))
        if reason and not folder.overwrite:
            raise InputError(
                f"{folder.path} holds work that this config would discard: {reason}. "
                "Choose another folder with -o, or replace it with --overwrite."
            )
        interrupted = state and not state["finished"]
        if folder.overwrite and not (reason or folder.obstructed or interrupted):
            self._store.clear()  # with nothing in the way, --overwrite can only ask for a fresh start
        elif state and state["software"] != SOFTWARE:
            message = (
                f"the stored work is from {state['software']}, which may draw other numbers, so it is redone"
            )
            warnings.warn(message, BiasvarWarning, stacklevel=4)
            self._store.clear()

    def _work_at_stake(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return the checkpoint's manifest, cut down to the work that was done and has no place in this experiment.

        How many replicates were asked for does not count: work beyond what is asked now is kept.
        """
        dropped = state["work"].keys() - self._manifest["work"].keys()
        if dropped and state["software"] == SOFTWARE:
            records = (self._store.load(name) for name in self._store.cells())
            dropped &= {entry["estimator"] for record in records for entry in _entries(record)}
        elif not self._store.cells():
            dropped = set()
        return state | {"work": {digest: state["work"][digest] for digest in dropped}}

    def mark(self, finished: bool) -> None:
        """Record which study the folder holds, and whether its run has finished."""
        self._store.save(PLAN, self._manifest | {"software": SOFTWARE, "finished": finished})

    def load(self, plan: Plan, identities: list[Identity]) -> list[CellState]:
        """Return each cell with its stored work. From here on the folder belongs to this study."""
        if self._overwrite:
            self._store.clear(keep={identity.cell for identity in identities})
        self.mark(finished=False)
        stored = [
            _CellCheckpoint(cell, identity, plan.samples, self._store.load(identity.cell))
            for cell, identity in zip(plan.cells, identities, strict=True)
        ]
        if outdated := dict.fromkeys(name for cell in stored for name in cell.outdated):
            log.info(f"{', '.join(outdated)}: code or settings have changed, so the stored work is redone")
        if reason := next((each.unpicklable for each in identities if each.unpicklable), None):
            warnings.warn(
                f"your code, or a module that it uses, cannot be pickled ({reason}), so a later run cannot tell "
                "whether it has changed, and will simulate its work again",
                BiasvarWarning,
                stacklevel=4,
            )
        self._stored = {each.state: each for each in stored}
        self.to_replay = dict.fromkeys(each for each in stored if each.first_blocks)
        if not self.to_replay:
            self._log_reuse()
        return list(self._stored)

    def replay(self, pool: Pool) -> None:
        """Simulate the first block of all the work that involves users' code again, and forget what differs."""
        if not (queue := list(self.to_replay)):
            return
        # By future. A cluster keeps a plan only while its handle lives.
        running: dict[Any, tuple[_CellCheckpoint, Any]] = {}
        while queue or running:
            while queue and len(running) < pool.capacity:
                cell = queue.pop()
                handle = pool.share(cell.plan)
                running[pool.submit(_replay, handle, cell.first_blocks)] = cell, handle
            for future in pool.wait(running, WAIT_SECONDS):
                (cell, _), (names, _) = running.pop(future), pool.result(future)
                cell.forget(names)
                self._contradicted.update(names)
                del self.to_replay[cell]
        if self._contradicted:
            warnings.warn(
                f"{', '.join(sorted(self._contradicted))}: a stored block now gives other numbers, so the stored "
                "work is redone. Your code, something that it reads or the machine has changed, or it keeps a "
                "generator of its own",
                BiasvarWarning,
                stacklevel=5,
            )
        self._log_reuse()

    def _log_reuse(self) -> None:
        if reused := sum(cell.fits_done for cell in self._stored):
            total = sum(cell.target * len(cell.estimators) for cell in self._stored)
            log.info(f"reused {reused:,} of {total:,} fits ({reused / total:.0%}) from the checkpoint")

    def note(self, cells: list[CellState]) -> None:
        """Save these cells soon."""
        self._unsaved |= dict.fromkeys(cells)
        if (start := time.monotonic()) >= self._due:
            self.save()
            took = time.monotonic() - start
            self._due = start + took + min(max(SAVE_SECONDS, SAVE_PATIENCE * took), 600)

    def save(self) -> None:
        """Write the checkpoints of the noted cells that have changed."""
        for cell in list(self._unsaved):
            if cell.changed:
                stored = self._stored[cell]
                self._store.save(stored.identity.cell, stored.to_record())
                cell.changed = False
            del self._unsaved[cell]


def _replay(cell: CellPlan, stored: dict[str, FirstBlock]) -> list[str]:
    """Simulate these first blocks again, and return the estimators whose totals come out otherwise."""
    groups: dict[tuple[BatchSizes, int], list[str]] = {}  # estimators that can share their draws
    for name, block in stored.items():
        groups.setdefault((cell.estimators[name].sizes, block.stop), []).append(name)
    differing = []
    for (_, stop), names in groups.items():
        # One replicate goes first, so that code that keeps a generator or other state between calls fails.
        _, tallies = cell.simulate(names, [(0, 1), (0, stop)])
        differing += [
            name
            for name in names
            if FirstBlock.of(cell.estimators[name], stop, tallies[name]) != stored[name]
        ]
    return differing
