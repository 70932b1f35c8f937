"""From a study to a job for each cell. Every cell is validated here, before any runs."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from biasvar._config import Cell, Settings, Study
from biasvar._config.model_sweeps import with_model_numbers
from biasvar._config.sweeps import Label, spelled_out
from biasvar._engine.blocks import Job
from biasvar._errors import BiasvarWarning, SettingError
from biasvar._functions import import_functions
from biasvar._heartbeat import announced
from biasvar._results.labels import require_known_labels
from biasvar._results.names import require_distinct_names, require_one_meaning
from biasvar._run.jobs import job_of
from biasvar._run.layouts import Layouts
from biasvar._run.lineup import Lineup, line_up
from biasvar._run.lineup_troubles import troubles_ahead
from biasvar._run.memory import footprints, limits
from biasvar._run.memory.stacking import share_bytes, stacking
from biasvar._run.precision import Goal
from biasvar._run.troubles import Troubles, once_for_all_cells
from biasvar._tables import cautions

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
            (each.problem, each.fitter) for lineup in lineups for each in lineup.listed.values()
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
                cell.settings, [(each.problem, each.fitter) for each in lineup.entrants.values()]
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
