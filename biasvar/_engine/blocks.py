"""Blocks of replicates: each is a pure function of its cell and its place, and returns mergeable moments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from biasvar._claims import Conditions
from biasvar._engine.dense import DenseRecorder
from biasvar._engine.factored import Factored, FactoredRecorder
from biasvar._engine.outcomes import LOSSES, Outcomes, Scorer
from biasvar._estimators import Batch, Designs, Fits, Fitter
from biasvar._moments import QUANTILE_REPLICATES, Quantiles, Repeats, Series, Tally, merge
from biasvar._problems import Draws, Problem, Sampler
from biasvar._schema import Array
from biasvar._streams import power_of_two_below

CRITERION_SAMPLES = 20
SAMPLE_PIECE = 128
ALLOCATOR_HINT = 30 * 2**20

# Holds the first replicates' outcomes, by estimator, against theory. The study supplies it.
Auditor = Callable[[Conditions, dict[str, Outcomes]], dict[str, Tally]]


@dataclass(frozen=True)
class Pace:
    """Replicates fitted at once, and per block. The bits depend on both, so neither may depend on the run."""

    batch: int
    block: int

    @classmethod
    def of(cls, problem: Problem, fitter: Fitter) -> "Pace":
        n, p = problem.n, problem.p
        if problem.random:
            width = n * max(p, problem.dim)
            batch = max(2**19 // width, 32 if width <= 2**19 else 8)
        else:
            # A batch should stay in the cache, but a matrix product needs some rows to get up to speed.
            batch = max(2**17 // n, min(128, 2**22 // n), 8)
        batch = power_of_two_below(min(batch, 1024, max(2**23 // (fitter.size * (p + 1)), 16)))
        if fitter.black_box:
            batch = min(batch, 32 if fitter.size == 1 else 16)
            return cls(batch, batch)
        operations = 4 * n * p * (p if problem.random else 1) + fitter.operations
        batches = min(16, 4e9 / (operations * batch), 2**20 / (fitter.size * batch))
        return cls(batch, batch * power_of_two_below(batches))


@dataclass(frozen=True, kw_only=True)
class Track:
    """One estimator in one cell."""

    scorer: Scorer
    pace: Pace
    factored: Factored | None = None
    rivals: dict[str, str] = field(default_factory=dict)  # the metrics' suffix, and the other track's name
    audited: int = 0  # how many of the first replicates the auditor sees
    # Whether the loss may have tails that theory does not know, so that quantiles and extremes are kept.
    unknown_tails: bool = False

    @property
    def fitter(self) -> Fitter:
        return self.scorer.fitter

    @property
    def distinct_rivals(self) -> dict[str, str]:
        """A rival in two roles is measured once, under its last suffix."""
        return {rival: suffix for suffix, rival in self.rivals.items()}


@dataclass(frozen=True)
class Job:
    """All that a worker needs to run any block of a cell."""

    problem: Problem
    designs: Designs | None  # of a fixed design, already factorised
    tracks: dict[str, Track]
    auditor: Auditor
    samples: int = 0  # how many of the first replicates are kept whole

    def run(self, names: tuple[str, ...], spans: Iterable[tuple[int, int]]) -> list[dict[str, Tally]]:
        """The tallies of these estimators, which share a pace, for each span of replicates."""
        # Once it has freed an array this large, glibc keeps the batches' memory instead of faulting it in anew.
        np.empty(ALLOCATOR_HINT, np.uint8)
        sampler = Sampler(self.problem)
        # Overflow is no error here: it is counted as failed fits.
        with np.errstate(all="ignore"):
            return [_Block(self, names).run(sampler, *span) for span in spans]


class _Block:
    def __init__(self, job: Job, names: tuple[str, ...]) -> None:
        self.job, self.tracks = job, {name: job.tracks[name] for name in names}
        self.recorders = {
            name: FactoredRecorder(track.factored)
            if track.factored
            else DenseRecorder(track.scorer, track.unknown_tails)
            for name, track in self.tracks.items()
        }
        self.early: dict[str, Tally] = {name: {} for name in names}

    def run(self, sampler: Sampler, start: int, stop: int) -> dict[str, Tally]:
        step = next(iter(self.tracks.values())).pace.batch
        for first in range(start, stop, step):
            self._add(sampler.draw(first, min(first + step, stop)), first)
        return {name: self._finish(name) for name in self.tracks}

    def _finish(self, name: str) -> Tally:
        tally, track = self.recorders[name].finish(), self.tracks[name]
        for suffix, rival in track.rivals.items():
            measured = track.distinct_rivals[rival]
            tally |= {
                key.removesuffix(measured) + suffix: item
                for key, item in tally.items()
                if key.endswith(measured)
            }
        return tally | self.early[name]

    def _add(self, draws: Draws, start: int) -> None:
        shared = _SharedFits(self.job, draws, start)
        audited: dict[str, Outcomes] = {}
        for name, track in self.tracks.items():
            recorder = self.recorders[name]
            self.early[name].setdefault("repeats", Repeats(draws.mark, np.array(0)))
            rivals = {suffix: shared.losses(rival) for rival, suffix in track.distinct_rivals.items()}
            if isinstance(recorder, FactoredRecorder):
                recorder.add(shared.batch, rivals)
                if start >= max(track.audited, QUANTILE_REPLICATES * track.unknown_tails):
                    self._keep_samples(name, shared.batch)
                    continue
            fits, outcomes = shared.scored(name)
            for suffix, losses in rivals.items():
                outcomes = outcomes.against(suffix, losses)
            if isinstance(recorder, DenseRecorder):
                recorder.add(fits, outcomes)
            first = _first_replicates(fits, outcomes, start, self.job.samples, track.unknown_tails)
            self.early[name] = merge(self.early[name], first)
            if start < track.audited:
                audited[name] = outcomes.first(count := track.audited - start)
        if audited:
            for name, tally in self.job.auditor(draws.conditions.first(count), audited).items():
                self.early[name] = merge(self.early[name], tally)

    def _keep_samples(self, name: str, batch: Batch) -> None:
        """In pieces of one size, so that a sweep pays for few and their bits do not depend on how many."""
        scorer, samples = self.tracks[name].scorer, self.job.samples
        for offset in range(0, min(samples - batch.start, batch.y.shape[1]), SAMPLE_PIECE):
            fits = scorer.fitter.fit(Batch(batch.designs, batch.y[:, offset : offset + SAMPLE_PIECE]))
            kept = _first_replicates(fits, scorer.score(fits), batch.start + offset, samples, quantiles=False)
            self.early[name] = merge(self.early[name], kept)


class _SharedFits:
    """One batch's fits, made once however many estimators are compared with them."""

    def __init__(self, job: Job, draws: Draws, start: int) -> None:
        self._tracks = job.tracks
        self.batch = Batch(job.designs or Designs(draws.conditions.phi, job.problem.constant), draws.y, start)
        self._scored: dict[str, tuple[Fits, Outcomes]] = {}
        self._losses: dict[str, dict[str, Array]] = {}

    def scored(self, name: str) -> tuple[Fits, Outcomes]:
        if name not in self._scored:
            scorer, batch = self._tracks[name].scorer, self.batch
            if scorer.probes is not None:
                batch = Batch(batch.designs, batch.y, batch.start, scorer.probes)
            fits = scorer.fitter.fit(batch)
            self._scored[name] = fits, scorer.score(fits)
        return self._scored[name]

    def losses(self, name: str) -> dict[str, Array]:
        if name not in self._losses:
            factored = self._tracks[name].factored
            losses = factored.losses(self.batch) if factored else self.scored(name)[1].losses
            self._losses[name] = {loss: losses[loss] for loss in LOSSES if loss in losses}
        return self._losses[name]


def _first_replicates(fits: Fits, outcomes: Outcomes, start: int, samples: int, quantiles: bool) -> Tally:
    losses = {loss: outcomes.losses[loss] for loss in LOSSES if loss in outcomes.losses}
    tally: Tally = {}
    if quantiles and start < QUANTILE_REPLICATES:
        for loss, values in losses.items():
            tally[f"quantiles/{loss}"] = Quantiles.of(values[:, : QUANTILE_REPLICATES - start])
    whole = {"estimates": outcomes.estimates, **losses}
    if outcomes.curves is not None and outcomes.curves.size:
        whole["curve"] = outcomes.curves
    if fits.choice:
        whole["choice"] = fits.choice.value.ravel()
        if fits.choice.criterion is not None and start < CRITERION_SAMPLES:
            criterion = fits.choice.criterion.reshape(len(whole["choice"]), -1)
            tally["criterion"] = Series(criterion[: CRITERION_SAMPLES - start].T.copy())
    if start < samples:
        tally |= {
            f"sample/{name}": Series(values[..., : samples - start].copy()) for name, values in whole.items()
        }
    return tally
