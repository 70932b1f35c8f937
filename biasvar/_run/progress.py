"""How far one cell has come, and the tasks that take it further."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from biasvar._accumulators import Tally, from_record, to_record
from biasvar._engine.blocks import Span
from biasvar._engine.pace import Pace
from biasvar._results.cell import Share
from biasvar._run.groups import Gathered, task_spans
from biasvar._run.identity import FirstBlock
from biasvar._run.plan import CellPlan

# Towards the end of a cell, tasks shrink by up to this factor, so that the workers finish together.
MOST_SHRINKING = 8


@dataclass(frozen=True, kw_only=True)
class Work:
    """One estimator's stored work in one cell."""

    done: int = 0  # replicates in whole blocks
    gathered: Gathered = field(default_factory=Gathered)  # of those
    share: Share | None = None
    first_block: FirstBlock | None = None  # if users' code had a part in it

    @property
    def reached(self) -> int:
        return max(self.done, self.share.replicates if self.share else 0)

    def to_record(self) -> dict[str, Any]:
        return {
            "done": self.done,
            "gathered": to_record(vars(self.gathered)),
            "share": self.share and self.share.to_record(),
            "first_block": self.first_block and vars(self.first_block),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Work":
        return cls(
            done=record["done"],
            gathered=Gathered(**from_record(record["gathered"])),
            share=record["share"] and Share.from_record(record["share"]),
            first_block=record["first_block"] and FirstBlock(**record["first_block"]),
        )


@dataclass(kw_only=True)
class Lane:
    """Estimators that run together, because they share a pace and have come equally far."""

    names: tuple[str, ...]
    pace: Pace
    merged: int
    submitted: int
    block_seconds: float = math.inf  # by the latest task. Until one returns, a task is a single block.
    waiting: dict[int, tuple[list[Span], list[dict[str, Tally]]]] = field(default_factory=dict)


class CellProgress:
    def __init__(self, plan: CellPlan, work: dict[str, Work], replayable: Collection[str] = ()) -> None:
        """The estimators in `replayable` keep a hash of their first block."""
        self.plan, self.work, self._replayable = plan, dict(work), replayable
        self.changed = False
        self.finishing = False
        # Stored work has passed every earlier look already.
        reached = max(each.reached for each in work.values())
        self._aim(next((look for look in plan.looks if look >= reached), plan.looks[-1]))

    @classmethod
    def fresh(cls, plan: CellPlan) -> "CellProgress":
        return cls(plan, dict.fromkeys(plan.settings.estimators, Work()))

    def _aim(self, target: int) -> None:
        self.target = target
        self._gathered: dict[str, Gathered] = {}
        groups: dict[tuple[Pace, int], list[str]] = {}
        for name, work in self.work.items():
            if not (work.share and work.share.replicates == target):
                groups.setdefault((self.plan.job.tracks[name].pace, work.done), []).append(name)
                self._gathered[name] = work.gathered
        self.lanes = [
            Lane(names=tuple(names), pace=pace, merged=done, submitted=done)
            for (pace, done), names in groups.items()
        ]
        if not self.lanes and not self.precise and target < self.plan.looks[-1]:
            self._aim(self.plan.looks[self.plan.looks.index(target) + 1])

    @property
    def finished(self) -> bool:
        return not self.lanes

    @property
    def simulated(self) -> bool:
        return all(lane.merged == self.target for lane in self.lanes)

    @property
    def totals(self) -> dict[str, Tally]:
        """Of the estimators that are being simulated."""
        return {name: gathered.total for name, gathered in self._gathered.items()}

    @property
    def fits_done(self) -> int:
        """Replicates times estimators."""
        return self.target * len(self.work) - sum(
            (self.target - lane.merged) * len(lane.names) for lane in self.lanes
        )

    @property
    def precise(self) -> bool:
        goal = self.plan.goal
        return goal is not None and all(goal.is_met(share.variables) for share in self.shares().values())

    def next_spans(self, workers: int, task_seconds: float) -> tuple[Lane, list[Span]] | None:
        """The work of the next task, which should take about `task_seconds`."""
        for lane in self.lanes:
            if blocks_left := len(range(lane.submitted, self.target, lane.pace.block)):
                full = int(task_seconds / lane.block_seconds)
                wanted = max(min(full, blocks_left // (2 * workers)), full // MOST_SHRINKING, 1)
                spans = task_spans(lane.submitted, self.target, lane.pace.block, wanted)
                lane.submitted = spans[-1][1]
                return lane, spans
        return None

    def receive(self, lane: Lane, spans: list[Span], blocks: list[dict[str, Tally]], seconds: float) -> None:
        """Merge in replicate order, whatever the order of arrival."""
        lane.block_seconds = max(seconds, 1e-6) / len(range(spans[0][0], spans[-1][1], lane.pace.block))
        lane.waiting[spans[0][0]] = spans, blocks
        while lane.merged in lane.waiting:
            for (start, stop), tallies in zip(*lane.waiting.pop(lane.merged), strict=True):
                for name, tally in tallies.items():
                    self._add(name, tally, start, stop)
                lane.merged = stop

    def _add(self, name: str, tally: Tally, start: int, stop: int) -> None:
        track = self.plan.job.tracks[name]
        if start == 0 and name in self._replayable:
            self.work[name] = replace(self.work[name], first_block=FirstBlock.of(track, stop, tally))
        self._gathered[name] = self._gathered[name].plus(tally, stop, track.pace.block)
        # A partial block is never stored, so that a longer run can redo it whole.
        if stop % track.pace.block == 0:
            self.work[name] = replace(self.work[name], done=stop, gathered=self._gathered[name], share=None)
            self.changed = True

    def receive_shares(self, shares: dict[str, Share]) -> None:
        for name, share in shares.items():
            self.work[name] = replace(self.work[name], share=share)
        self.changed, self.finishing = True, False
        self._aim(self.target)

    def shares(self) -> dict[str, Share]:
        return {name: work.share for name, work in self.work.items() if work.share}
