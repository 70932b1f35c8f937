"""Planning a study: from each cell's settings to a `CellPlan`, which is all that a worker needs to simulate it.

Every cell is planned before any runs, so that a fault in the last one is refused at once.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from biasvar._checks.registry import theory_of
from biasvar._config import Cell, Settings, Study
from biasvar._config.sweeps import Label, spelled_out
from biasvar._config.swept_parameters import with_model_numbers
from biasvar._data import Problem
from biasvar._errors import BiasvarWarning, SettingError
from biasvar._estimators import Designs
from biasvar._metrics.observers import Observer
from biasvar._metrics.subject import Subject
from biasvar._simulate import memory
from biasvar._simulate.batches import BatchSizes
from biasvar._simulate.further_metrics import further_metrics, require_available
from biasvar._simulate.names import require_distinct_names, require_known_labels, require_one_meaning
from biasvar._simulate.precision import PrecisionGoal, doubling_counts
from biasvar._simulate.prepare import Preparer
from biasvar._simulate.problems import Layouts
from biasvar._simulate.warnings import once_for_all_cells, warnings_before_run
from biasvar._tables import cautions
from biasvar._text.progress import announced
from biasvar._user_code.functions import import_functions
from biasvar._variables import observers_of
from biasvar.theory._theory import Theory

# A user's metric is called once for each fit, so long blocks would be slow to checkpoint and to stop.
OWN_METRICS_SIZES = BatchSizes(batch=128, block=128)


@dataclass(frozen=True, kw_only=True)
class EstimatorPlan:
    """How one estimator is simulated in one cell."""

    subject: Subject  # the estimator, with the problem as it sees it
    observers: tuple[Observer, ...]  # they turn its fits into the totals that metrics and checks need
    sizes: BatchSizes


@dataclass(frozen=True, kw_only=True)
class CellPlan:
    """One cell, ready to be simulated. It does not change during a run."""

    levels: dict[str, Label]  # of the swept keys
    settings: Settings
    problem: Problem
    designs: Designs | None  # the design with its decomposition, if it is fixed
    estimators: dict[str, EstimatorPlan]
    theories: dict[Problem, Theory]  # for each set of features that they see
    goal: PrecisionGoal | None  # the precision at which it may stop early

    @property
    def name(self) -> str:
        return spelled_out(self.levels)

    @property
    def subjects(self) -> list[Subject]:
        return [each.subject for each in self.estimators.values()]

    @property
    def cap(self) -> int:
        """The most replicates that it will run."""
        return self.settings.replicates

    @property
    def stopping_points(self) -> list[int]:
        """The counts of replicates at which it may stop."""
        return doubling_counts(self.cap) if self.goal else [self.cap]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A whole study, ready to be simulated."""

    study: Study
    cells: list[CellPlan]
    samples: int  # how many of the first replicates are stored whole
    warnings: list[BiasvarWarning]


def make_plan(study: Study, allowed_modules: Sequence[str] = ()) -> Plan:
    """Return the plan of a study, or raise an `InputError` that names the key at fault."""
    modules = tuple(allowed_modules)
    for cell in study.cells:
        with _locating(study, cell):
            import_functions(cell.settings, modules)
    study = with_model_numbers(study, modules)
    _require_designs_fit(study)

    # How many replicates can be stored depends on every cell's estimators, so those are all prepared first.
    layouts, prepared = Layouts(), []
    for cell in announced(study.cells, "set up"):
        with _locating(study, cell):
            preparer = Preparer(cell.settings, modules, layouts)
            subjects = preparer.subjects(study.baseline)
        prepared.append((cell, preparer.problem, preparer.designs, subjects))
        # Cells are padded to the largest, so the result is at least as large as if all were like this one.
        least = memory.result_bytes([subjects], cell.settings.replicates)
        _require_result_fits(study, len(study.cells) * least)
    samples = study.cells[0].settings.store.samples
    if samples is None:
        samples = memory.default_samples([subjects for *_, subjects in prepared])

    cells = []
    for cell, problem, designs, subjects in announced(prepared, "ready"):
        with _locating(study, cell):
            cells.append(_cell_plan(cell, problem, designs, subjects, samples))
    needed = memory.result_bytes([cell.subjects for cell in cells], max(cell.cap for cell in cells))
    _require_result_fits(study, needed, samples)
    with _locating(study, None):
        subjects = [subject for cell in cells for subject in cell.subjects]
        require_one_meaning(subjects)
        require_known_labels(study, subjects)
    return Plan(study=study, cells=cells, samples=samples, warnings=_warnings(study, cells))


@contextlib.contextmanager
def _locating(study: Study, cell: Cell | CellPlan | None) -> Iterator[None]:
    """Give a fault in a key its file, its line and its cell."""
    try:
        yield
    except SettingError as error:
        raise study.located(error, cell.levels if cell else {}) from None


def _require_designs_fit(study: Study) -> None:
    for cell in study.cells:
        with _locating(study, cell):
            memory.require_design_fits(cell.settings)
    with _locating(study, None):
        # Every cell keeps its design and one factor of it.
        held = sum(2 * memory.design_bytes(cell.settings) for cell in study.cells)
        memory.require_memory(held, "sweep", "Use fewer levels, or split the study.")


def _require_result_fits(study: Study, size: int, samples: int = 0) -> None:
    """Refuse a result of `size` bytes, `samples` replicates included, if it cannot be held twice, as saving does."""
    if samples and study.cells[0].settings.store.samples:
        key, fix = "store.samples", "Lower it."
    elif len(study.cells) > 1:
        key, fix = (
            "sweep",
            "Cells are padded to the largest. Use fewer levels, or store: {covariance: false}.",
        )
    else:
        key, fix = "estimators", "Use fewer of them, shorter paths or fewer features."
    with _locating(study, None):
        memory.require_memory(2 * size, key, fix)


def _cell_plan(
    cell: Cell, problem: Problem, designs: Designs, subjects: list[Subject], samples: int
) -> CellPlan:
    """Return a cell's plan, now that it is known how many replicates are stored whole."""
    settings, estimates = cell.settings, cell.settings.store.estimates
    further = further_metrics(settings, problem, subjects)
    estimates = samples if estimates is None else min(samples, estimates)
    unpaired = {
        each.name: replace(
            each,
            rivals={},
            detail=replace(each.detail, further=further, samples=samples, estimates=estimates),
        )
        for subject in subjects
        for each in (subject, *subject.rivals.values())
    }
    subjects = [
        replace(
            unpaired[each.name], rivals={role: unpaired[rival.name] for role, rival in each.rivals.items()}
        )
        for each in subjects
    ]
    require_available(further, subjects)
    require_distinct_names(subjects, cell.levels)
    theories, estimators = theories_of(subjects), {}
    for subject in subjects:
        sizes = [BatchSizes.of(each.problem, each.prepared) for each in (subject, *subject.rivals.values())]
        estimators[subject.name] = EstimatorPlan(
            subject=subject,
            observers=observers_of(subject, theories[subject.problem]),
            sizes=BatchSizes.smallest([*sizes, OWN_METRICS_SIZES] if further.own else sizes),
        )
    return CellPlan(
        levels=cell.levels,
        settings=settings,
        problem=problem,
        designs=None if problem.random else designs,
        estimators=estimators,
        theories=theories,
        goal=PrecisionGoal.of(settings.precision, subjects) if settings.precision else None,
    )


def theories_of(subjects: Iterable[Subject]) -> dict[Problem, Theory]:
    """Return a `Theory` for each set of features that these subjects and their rivals see."""
    problems = {each.problem for subject in subjects for each in (subject, *subject.rivals.values())}
    return {problem: theory_of(problem) for problem in problems}


def _warnings(study: Study, cells: list[CellPlan]) -> list[BiasvarWarning]:
    """Return the warnings that can be given before the run: about data files, problems and estimators."""
    tables = (cell.settings.design.table() for cell in cells)
    texts = dict.fromkeys(text for table in tables if table for text in cautions(table))
    found = []
    for cell in cells:
        with _locating(study, cell):
            found.append((cell.name, warnings_before_run(cell.problem, cell.subjects)))
    return [BiasvarWarning(f"design: {text}") for text in texts] + once_for_all_cells(found)
