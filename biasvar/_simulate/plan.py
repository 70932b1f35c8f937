"""Planning a study: from each cell's settings to a `CellPlan`, which is all that a worker needs to simulate it.

Every cell is planned before any runs, so that a fault in the last one is refused at once.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biasvar._checks.registry import theory_of
from biasvar._config import Cell, Settings, Study
from biasvar._config.sweeps import Level, cell_name
from biasvar._config.swept_parameters import with_users_code
from biasvar._data import Problem
from biasvar._data.streams import seeded_globally
from biasvar._errors import SettingError
from biasvar._estimators import Designs
from biasvar._metrics.own import arguments_of
from biasvar._metrics.subject import FurtherMetrics, Subject
from biasvar._results.variables import MetricInfo
from biasvar._simulate import memory
from biasvar._simulate.blocks import BatchFitter, BatchSizes, EstimatorPlan, ReplicateSpan, Tallies, run_spans
from biasvar._simulate.names import (
    require_available,
    require_distinct_names,
    require_known_labels,
    require_one_meaning,
)
from biasvar._simulate.precision import PrecisionGoal, doubling_counts
from biasvar._simulate.prepare import TRIAL_REPLICATES, TRIAL_START, Layouts, Preparer
from biasvar._text.progress import announced
from biasvar._user_code.functions import UserFunction, WrongReturn, numbers_from, with_own_line
from biasvar._variables import observers_of
from biasvar.theory._theory import Theory

# A user's metric is called once for each fit, so long blocks would be slow to checkpoint and to stop.
OWN_METRICS_SIZES = BatchSizes(batch=128, block=128)


@dataclass(frozen=True, kw_only=True)
class CellPlan:
    """One cell, ready to be simulated. It does not change during a run."""

    levels: dict[str, Level]  # of the swept keys
    settings: Settings
    problem: Problem
    designs: Designs | None  # the design with its decomposition, if it is fixed
    estimators: dict[str, EstimatorPlan]
    theories: dict[Problem, Theory]  # for each set of features that they see
    goal: PrecisionGoal | None  # the precision at which it may stop early

    @property
    def name(self) -> str:
        return cell_name(self.levels)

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

    @property
    def with_user_code(self) -> list[str]:
        """The estimators whose numbers depend on code from outside biasvar: the problem's, a metric's or a fit's."""
        in_all = bool(self.settings.functions or self.settings.own_metrics)
        return [
            subject.name
            for subject in self.subjects
            if in_all or any(each.prepared.is_outside for each in (subject, *subject.rivals.values()))
        ]

    def simulate(self, names: Iterable[str], spans: Iterable[ReplicateSpan]) -> list[Tallies]:
        """Return these estimators' totals over each span of replicates. They must have the same batch sizes."""
        return run_spans(self.problem, [self.estimators[name] for name in names], spans)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A whole study, ready to be simulated."""

    study: Study
    cells: list[CellPlan]
    samples: int  # how many of the first replicates are stored whole


def make_plan(study: Study, allowed_modules: Sequence[str] = ()) -> Plan:
    """Return the plan of a study, or raise an `InputError` that names the key at fault."""
    modules = tuple(allowed_modules)
    study = with_users_code(study, modules)
    memory.require_designs_fit(study)

    # How many replicates can be stored depends on every cell's estimators, so those are all prepared first.
    layouts, prepared = Layouts(), []
    for cell in announced(study.cells, "set up"):
        with study.locating(cell.levels):
            preparer = Preparer(cell.settings, modules, layouts)
            subjects = preparer.subjects(study.baseline)
        prepared.append((cell, preparer.problem, preparer.designs, subjects))
        # Cells are padded to the largest, so the result is at least as large as if all were like this one.
        least = memory.result_bytes([subjects], cell.settings.replicates)
        memory.require_result_fits(study, len(study.cells) * least)
    samples = study.cells[0].settings.store.samples
    if samples is None:
        samples = memory.default_samples([subjects for *_, subjects in prepared])

    cells = []
    for cell, problem, designs, subjects in announced(prepared, "ready"):
        with study.locating(cell.levels):
            cells.append(_cell_plan(cell, problem, designs, subjects, samples))
    needed = memory.result_bytes([cell.subjects for cell in cells], max(cell.cap for cell in cells))
    memory.require_result_fits(study, needed, samples)
    with study.locating({}):
        subjects = [subject for cell in cells for subject in cell.subjects]
        require_one_meaning(subjects)
        require_known_labels(study, subjects)
    return Plan(study=study, cells=cells, samples=samples)


def _cell_plan(
    cell: Cell, problem: Problem, designs: Designs, subjects: list[Subject], samples: int
) -> CellPlan:
    """Return a cell's plan, now that it is known how many replicates are stored whole."""
    settings, estimates = cell.settings, cell.settings.store.estimates
    further = _further_metrics(settings, problem, subjects)
    estimates = samples if estimates is None else min(samples, estimates)
    # Every rival gets the same detail, and is then paired with its subjects again.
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
    theories = {seen: theory_of(seen) for seen in dict.fromkeys(each.problem for each in unpaired.values())}
    estimators = {}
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


def _further_metrics(settings: Settings, problem: Problem, subjects: list[Subject]) -> FurtherMetrics:
    """Return the built-in metrics that the config asks for, and the user's own with their shapes."""
    if not settings.metrics:
        return FurtherMetrics()
    own = settings.own_metrics
    return FurtherMetrics(
        built_in=tuple(name for name in settings.metrics if name not in own),
        own=tuple((_tried(name, function, problem, subjects), function) for name, function in own.items()),
    )


def _tried(name: str, function: UserFunction, problem: Problem, subjects: list[Subject]) -> MetricInfo:
    """Describe a user's metric by its first call that does not raise: it gives a number, or one per coefficient."""
    first_error, fitter = "", BatchFitter(problem)
    with seeded_globally(0), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for replicate in range(TRIAL_START, TRIAL_START + TRIAL_REPLICATES):
            for fitted in fitter.fitted(subjects, replicate, replicate + 1).values():
                p = fitted.problem.p
                for _, fit, data in arguments_of(fitted):
                    try:
                        returned = function.function(fit, data)
                        numbers_from(
                            returned, [(), (p,)], f"a number, or one for each of the {p} coefficients"
                        )
                    except WrongReturn as mistake:
                        raise SettingError("metrics", f"{function.name} {mistake}") from None
                    except Exception as error:
                        first_error = first_error or with_own_line(error)
                    else:
                        dims = ("coef",) if np.ndim(returned) and np.size(returned) == p else ()
                        return MetricInfo(name=name, label=name, dims=dims, note=f"{name}_note")
    cause = first_error or "no estimator had a fit to try it on"
    raise SettingError(
        "metrics",
        f"{function.name} raised in every trial call: {cause}. It is called as {function.name}(fit, data).",
    )
