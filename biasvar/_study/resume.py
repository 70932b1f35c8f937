"""Reusing and checkpointing the work in an output folder."""

import logging
import time
import warnings
from typing import Any

from biasvar._errors import BiasvarWarning, InputError
from biasvar._storage.checkpoints import Checkpoints
from biasvar._storage.folder import Folder
from biasvar._study.identity import SOFTWARE, Identity, conflict
from biasvar._study.plan import Plan
from biasvar._study.progress import CellProgress, Work

SAVE_SECONDS = 2.0
# Saving waits this many times as long as the last save took, which keeps its cost to a few percent.
SAVE_PATIENCE = 40

log = logging.getLogger("biasvar")


class Journal:
    def __init__(self, folder: Folder, manifest: dict[str, Any], overwrite: bool) -> None:
        """Refuses a folder with work that this experiment would discard, unless told to overwrite it."""
        self._store, self._manifest = Checkpoints(folder.checkpoints), manifest
        self._identities: dict[CellProgress, Identity] = {}
        self._unsaved: dict[CellProgress, None] = {}
        self._due = time.monotonic() + SAVE_SECONDS
        state = self._store.load("plan")
        for earlier in () if overwrite else (folder.manifest(), state):
            if earlier and (reason := conflict(earlier, manifest)):
                raise InputError(
                    f"{folder.path} holds work that this config would discard: {reason}. "
                    "Choose another folder with -o, or replace it with --overwrite."
                )
        # An interrupted run continues under --overwrite too, since that is the same command again.
        if overwrite and not (state and not state["finished"] and conflict(state, manifest) is None):
            self._store.clear()
        elif state and state["software"] != SOFTWARE:
            message = (
                f"the stored work is from {state['software']}, which may draw other numbers, so it is redone"
            )
            warnings.warn(message, BiasvarWarning, stacklevel=3)
            self._store.clear()
        self.mark(finished=False)

    def mark(self, finished: bool) -> None:
        self._store.save("plan", self._manifest | {"software": SOFTWARE, "finished": finished})

    def resume(self, plan: Plan, identities: list[Identity]) -> list[CellProgress]:
        for cell, identity in zip(plan.cells, identities, strict=True):
            record = self._store.load(identity.cell) or {"samples": 0}
            stored = record["work"] if record["samples"] >= cell.job.samples and "work" in record else {}
            work = {
                name: Work.from_record(stored[key]) if key in stored else Work()
                for name, key in identity.work.items()
            }
            work = {name: each if each.reached <= cell.looks[-1] else Work() for name, each in work.items()}
            self._identities[CellProgress(cell, work)] = identity
        cells = list(self._identities)
        if reused := sum(cell.fits_done for cell in cells):
            total = sum(cell.target * len(cell.work) for cell in cells)
            log.info(f"reused {reused:,} of {total:,} fits ({reused / total:.0%}) from the checkpoint")
        return cells

    def note(self, cells: list[CellProgress]) -> None:
        """Save these cells soon."""
        self._unsaved |= dict.fromkeys(cells)
        if (start := time.monotonic()) >= self._due:
            self.save()
            took = time.monotonic() - start
            self._due = start + took + min(max(SAVE_SECONDS, SAVE_PATIENCE * took), 600)

    def save(self) -> None:
        for cell in list(self._unsaved):
            if cell.changed:
                identity = self._identities[cell]
                work = {identity.work[name]: each.to_record() for name, each in cell.work.items()}
                self._store.save(identity.cell, {"samples": cell.plan.job.samples, "work": work})
                cell.changed = False
            del self._unsaved[cell]
