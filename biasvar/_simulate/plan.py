"""From a study to a job for each cell. Every cell is validated here, before any runs."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biasvar._config import Cell, Settings, Study
from biasvar._config.settings import Precision
from biasvar._config.sweeps import Label, spelled_out
from biasvar._config.swept_parameters import with_model_numbers
from biasvar._errors import BiasvarWarning, SettingError
from biasvar._heartbeat import announced
from biasvar._metrics.quantiles import QUANTILE_REPLICATES, Quantile
from biasvar._metrics.registry import on_request
from biasvar._metrics.subject import Detail, Subject
from biasvar._recorders import observers_of, possible_metrics
from biasvar._results.variables import MetricInfo, Variables, own_notes
from biasvar._schema import suggestion
from biasvar._simulate import memory as footprints
from biasvar._simulate import memory as limits
from biasvar._simulate.blocks import BatchSizes, Job, Track
from biasvar._simulate.collect import theories_of
from biasvar._simulate.memory import stores_covariance
from biasvar._simulate.names import require_distinct_names, require_one_meaning
from biasvar._simulate.prepare import Entrant, Layouts, Lineup, further_metrics, line_up, require_available
from biasvar._simulate.result_size import share_bytes, stacking
from biasvar._simulate.tree import require_known_labels
from biasvar._simulate.warnings import Troubles, once_for_all_cells, troubles_ahead
from biasvar._tables import cautions
from biasvar._user_code.functions import import_functions

# From a cell's estimators to the job that the engine runs.


# A user's metric is called once for each fit, so long blocks would be slow to checkpoint and to stop.
OWN_METRICS_PACE = BatchSizes(batch=128, block=128)


def job_of(lineup: Lineup, samples: int) -> Job:
    """`samples` is how many of the first replicates are stored whole."""
    unpaired = {
        name: _subject(name, entrant, lineup.settings, samples) for name, entrant in lineup.entrants.items()
    }
    further = further_metrics(lineup.settings, lineup.problem, [unpaired[name] for name in lineup.listed])
    if further.built_in or further.own:
        unpaired = {
            name: replace(each, detail=replace(each.detail, further=further))
            for name, each in unpaired.items()
        }
    theories, tracks = theories_of(unpaired.values()), {}
    for name, rivals in lineup.rivals.items():
        subject = replace(unpaired[name], rivals={role: unpaired[rival] for role, rival in rivals.items()})
        paces = [BatchSizes.of(each.problem, each.prepared) for each in (subject, *subject.rivals.values())]
        tracks[name] = Track(
            subject=subject,
            observers=observers_of(subject, theories[subject.problem]),
            pace=BatchSizes.slowest([*paces, OWN_METRICS_PACE] if further.own else paces),
        )
    require_available(further, [track.subject for track in tracks.values()])
    return Job(
        problem=lineup.problem, designs=None if lineup.problem.random else lineup.designs, tracks=tracks
    )


def _subject(name: str, entrant: Entrant, settings: Settings, samples: int) -> Subject:
    problem, prepared = entrant.problem, entrant.prepared
    estimates = settings.store.estimates
    return Subject.of(
        name=name,
        problem=problem,
        designs=entrant.designs,
        prepared=prepared,
        detail=Detail(
            samples=samples,
            estimates=samples if estimates is None else min(samples, estimates),
            covariance=stores_covariance(settings, problem.p),
            subsample=settings.subsample,
        ),
    )


# Stopping a cell once a metric is known well enough.


@dataclass(frozen=True, kw_only=True)
class Goal:
    metric: MetricInfo
    relative: float
    absolute: float

    @classmethod
    def of(cls, precision: Precision, subjects: list[Subject]) -> "Goal":
        """Refuses a metric that none of these subjects has."""
        pairs = [(subject, metric) for subject in subjects for metric in possible_metrics(subject)]
        named = [(subject, metric) for subject, metric in pairs if metric.name == precision.metric]
        if any(isinstance(metric, Quantile) for _, metric in named):
            raise SettingError(
                "precision.metric",
                f"{precision.metric} comes from the first {QUANTILE_REPLICATES:,} replicates, so more would not "
                "sharpen it. Choose a mean.",
            )
        if any(metric.applies(subject) for subject, metric in named):
            return cls(
                metric=named[0][1].info, relative=precision.relative or 0, absolute=precision.absolute or 0
            )
        available = dict.fromkeys(metric.name for subject, metric in pairs if metric.applies(subject))
        problem = f"'{precision.metric}' is not known here. {suggestion(precision.metric, available)}"
        for subject, metric in named[:1]:
            problem = (
                metric.obstacle(subject)
                or f"is not among this study's metrics. Choose from: {', '.join(available)}."
            )
        if not named and any(metric.name == precision.metric for metric in on_request(subjects[0])):
            problem = f"is measured only on request. Add metrics: [{precision.metric}]."
        raise SettingError("precision.metric", problem)

    def is_met(self, variables: Variables) -> bool:
        """Whether each of an estimator's standard errors meets a target. A missing or unreliable one never does."""
        name = self.metric.name
        if name not in variables:
            return True
        # Transposed, so that what holds along the path applies to every coefficient.
        estimate = variables[name].values.T
        mcse = variables[f"{name}_mcse"].values.T if f"{name}_mcse" in variables else np.nan * estimate
        met = mcse <= np.maximum(self.relative * np.abs(estimate), self.absolute)
        if self.metric.note:
            met &= own_notes(self.metric, variables[self.metric.note].values, mcse) == ""
        valueless = variables[f"{name}_failed"].values.T if f"{name}_failed" in variables else 0
        return bool(np.all(met | (variables["used"].values == valueless)))


FIRST_LOOK = 256
FEWER_LEVELS = "Use fewer levels, or store: {covariance: false}."


@dataclass(frozen=True, kw_only=True)
class CellPlan:
    levels: dict[str, Label]
    settings: Settings
    job: Job
    goal: Goal | None  # the precision at which it may stop early

    @property
    def looks(self) -> list[int]:
        """The replicate counts at which the cell may stop."""
        cap = self.settings.replicates
        doubling = [FIRST_LOOK << k for k in range(cap.bit_length())] if self.goal else []
        return [*(count for count in doubling if count < cap), cap]

    @property
    def name(self) -> str:
        return spelled_out(self.levels)


@dataclass(frozen=True, kw_only=True)
class Plan:
    study: Study
    cells: list[CellPlan]
    samples: int  # how many of the first replicates are stored whole
    footprint: limits.Footprint
    left_out: frozenset[str]  # variables of `/problem` that are not worth their padding
    warnings: list[BiasvarWarning]


def make_plan(study: Study, allowed_modules: Sequence[str] = ()) -> Plan:
    for cell in study.cells:
        with _locating(study, cell):
            import_functions(cell.settings, allowed_modules)
    study = with_model_numbers(study, tuple(allowed_modules))
    lineups, footprint = _lineups(study, tuple(allowed_modules))
    store = study.cells[0].settings.store
    samples = (
        limits.default_samples(
            (each.problem, each.prepared) for lineup in lineups for each in lineup.listed.values()
        )
        if store.samples is None
        else store.samples
    )
    stacked = stacking(lineups, samples)
    footprint += stacked.footprint
    with _locating(study, None):
        if store.samples:
            footprint.require_within_limit("store.samples", "Lower it.")
        elif len(lineups) > 1:
            footprint.require_within_limit("sweep", f"Cells are padded to the largest. {FEWER_LEVELS}")
        else:
            footprint.require_within_limit("estimators", "Use shorter paths or fewer features.")
    pairs = list(zip(study.cells, lineups, strict=True))
    cells = [_cell_plan(study, cell, lineup, samples) for cell, lineup in announced(pairs, "ready")]
    with _locating(study, None):
        subjects = [track.subject for cell in cells for track in cell.job.tracks.values()]
        require_one_meaning(subjects)
        require_known_labels(study, subjects)
    troubles = [(spelled_out(cell.levels), _troubles(study, cell, lineup)) for cell, lineup in pairs]
    return Plan(
        study=study,
        cells=cells,
        samples=samples,
        footprint=footprint,
        left_out=frozenset(stacked.left_out),
        warnings=_about_tables(study)
        + once_for_all_cells(troubles)
        + ([BiasvarWarning(stacked.warning)] if stacked.left_out else []),
    )


@contextlib.contextmanager
def _locating(study: Study, cell: Cell | None) -> Iterator[None]:
    """Give a fault in a key its file, its line and its cell."""
    try:
        yield
    except SettingError as error:
        raise study.located(error, cell.levels if cell else {}) from None


def _lineups(study: Study, allowed_modules: tuple[str, ...]) -> tuple[list[Lineup], limits.Footprint]:
    """Every cell's estimators, and their memory. A study that is too large is refused as soon as that shows."""
    footprint, lineups, is_sweep = limits.Footprint(), [], len(study.cells) > 1
    for cell in study.cells:
        with _locating(study, cell):
            size = footprints.of_problem(cell.settings)
            size.require_within_limit("design", "Lower n, dim, the number of features or the test size.")
        footprint += size
    with _locating(study, None):
        footprint.require_within_limit("sweep", "Use fewer levels, or split the study.")
    layouts = Layouts()
    for done, cell in enumerate(announced(study.cells, "set up"), start=1):
        with _locating(study, cell):
            lineups.append(lineup := line_up(cell.settings, study.baseline, allowed_modules, layouts))
            size = footprints.of_estimators(
                cell.settings, [(each.problem, each.prepared) for each in lineup.entrants.values()]
            )
            size.require_within_limit("estimators", "Use fewer of them, shorter paths or fewer features.")
        footprint += size
        if is_sweep:  # the cells still to come are taken to be at least a quarter of this one's size
            ahead = limits.Footprint(held=share_bytes(lineup) * (len(study.cells) - done) / 4)
            with _locating(study, None):
                for part in (footprint, ahead):
                    part.require_within_limit("sweep", FEWER_LEVELS)
    return lineups, footprint


def _about_tables(study: Study) -> list[BiasvarWarning]:
    tables = (cell.settings.design.table() for cell in study.cells)
    texts = dict.fromkeys(text for table in tables if table for text in cautions(table))
    return [BiasvarWarning(f"design: {text}") for text in texts]


def _troubles(study: Study, cell: Cell, lineup: Lineup) -> Troubles:
    with _locating(study, cell):
        return troubles_ahead(lineup)


def _cell_plan(study: Study, cell: Cell, lineup: Lineup, samples: int) -> CellPlan:
    with _locating(study, cell):
        job, precision = job_of(lineup, samples), cell.settings.precision
        subjects = [track.subject for track in job.tracks.values()]
        require_distinct_names(subjects, cell.levels)
        goal = Goal.of(precision, subjects) if precision else None
    return CellPlan(levels=cell.levels, settings=cell.settings, job=job, goal=goal)
